//! Questions that wait in the store for a person whom the client could not ask.
//!
//! There is one for each call, so asking again replaces it, and any number of different calls can wait at once.

use serde::{Deserialize, Serialize};
use vsm_core::Json;
use vsm_core::eval::obstacle;

use super::state::CallState;
use crate::digest::digest;
use crate::engine::lists::{About, ListEntry, Notice, Tab, entry_name};
use crate::engine::projects::scope;
use crate::engine::repeats::CALL_ID_LENGTH;
use crate::engine::request::CallContext;
use crate::engine::{Caller, Engine, Error, Instance, Request};
use crate::format::{ONE_DAY, from_stored, to_stored};
use crate::store::Record;
use crate::wall_clock;

pub(crate) const QUESTIONS: &str = "question/";
const ID_PREFIX: &str = "q_";
/// In milliseconds.
const KEPT_ONCE_ANSWERED: i64 = 15 * 60_000;

/// A call that is waiting for a person.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredQuestion {
    /// It changes with what is asked, so that an answer by id is an answer to the text that was listed.
    pub id: String,
    pub call_id: String,
    pub machine: String,
    pub request: Request,
    #[serde(rename = "venue")]
    pub context: CallContext,
    pub state: CallState,
    /// Whether the person was in the middle of answering, so that the next call should go on from there.
    pub is_paused: bool,
    pub asked_at: i64,
    /// It is then kept only so that a second answer can be shown what came of the first.
    pub is_answered: bool,
    /// Whether it is not yet on the list of those who can answer it.
    #[serde(skip)]
    pub is_news: bool,
}

impl StoredQuestion {
    pub(super) fn new(request: &Request, mut state: CallState, is_paused: bool) -> Option<Self> {
        let (subject, asked) = (state.subject.clone()?, state.asked.as_ref()?);
        let terms = state.offered.as_ref().map_or("", |consent| &consent.terms);
        let terms = format!("{terms}{}", state.role.as_deref().unwrap_or_default());
        let seal =
            digest([&asked.generation.to_string(), asked.data.as_deref().unwrap_or_default(), &*terms]);
        let (asked_at, listed) = (wall_clock(), state.listed.take().filter(|(role, _)| *role == state.role));
        let is_news = listed.is_none();
        state.listed = listed.or_else(|| Some((state.role.clone(), asked_at)));
        Some(Self {
            id: format!("{ID_PREFIX}{}{seal:.8}", subject.call_id),
            call_id: subject.call_id,
            machine: subject.machine,
            request: Request { revision: None, needs_revision: false, ..request.clone() },
            context: subject.context,
            state,
            is_paused,
            asked_at,
            is_news,
            is_answered: false,
        })
    }

    /// The question of the call whose id is `call_id`. It may have been answered.
    pub(super) async fn of_call(engine: &Engine, call_id: &str) -> Result<Option<Self>, Error> {
        let name = format!("{QUESTIONS}{call_id}");
        let body = engine.store.record(&name).await?;
        Ok(body.map(|body| Self::read(engine, &name, &body)).transpose()?.flatten())
    }

    pub(super) async fn with_id(engine: &Engine, id: &str) -> Result<Option<Self>, Error> {
        let Some(call_id) = call_part(id) else { return Ok(None) };
        Ok(Self::of_call(engine, call_id).await?.filter(|question| question.id == id))
    }

    /// `None` if it has expired, or is for a machine that `engine` does not serve.
    pub(crate) fn read(engine: &Engine, name: &str, body: &str) -> Result<Option<Self>, Error> {
        let question: Self = from_stored(name, body)?;
        let is_current = wall_clock() <= question.asked_at + ONE_DAY;
        Ok((is_current && engine.covers(&question.machine, &question.context.project)).then_some(question))
    }

    /// The question that now stands for the same call as the one called `id`.
    pub(crate) async fn successor_of(engine: &Engine, id: &str) -> Result<Option<Self>, Error> {
        let Some(call_id) = call_part(id) else { return Ok(None) };
        Self::of_call(engine, call_id).await
    }

    /// When those who can answer it now were first asked.
    pub fn since(&self) -> i64 {
        self.state.listed.as_ref().map_or(self.asked_at, |(_, since)| *since)
    }

    pub fn role(&self) -> &str {
        self.state.role.as_deref().unwrap_or("user")
    }

    /// The name of its entry in the inbox.
    pub fn entry_name(&self) -> String {
        let list = Tab::Waiting.list(
            &scope(&self.machine, &self.context.project),
            self.role(),
            &self.request.caller.name,
        );
        entry_name(&list, self.since(), call_part(&self.id).unwrap_or_default())
    }

    /// What the call came with, in full.
    pub fn arguments(&self) -> &Json {
        let original = self.request.original.as_ref().map(|it| &it.arguments);
        original.or(self.state.shown_arguments.as_ref()).unwrap_or(&self.request.arguments)
    }

    /// Its own record, and those by which people learn of it.
    pub fn to_records(&self) -> Result<Vec<Record>, Error> {
        Ok([vec![self.to_record()?], self.list_records()?].concat())
    }

    pub fn list_records(&self) -> Result<Vec<Record>, Error> {
        let (request, prompt) = (&self.request, self.state.prompt.as_deref().unwrap_or_default());
        let texts =
            [&request.caller.name, &self.machine, &request.call, prompt, &self.arguments().to_string()];
        let entry = ListEntry::new(&self.id, None, &texts, &self.state.facts);
        let mut records = vec![Record::permanent(self.entry_name(), to_stored(&entry)?)];
        if self.is_news {
            let (scope, about) =
                (scope(&self.machine, &self.context.project), About::Waiting(self.entry_name()));
            records.push(Notice::record(&scope, (&self.id, 0), about)?);
        }
        let expires_at = Some(self.asked_at + ONE_DAY);
        Ok(records
            .into_iter()
            .map(|it| Record { instance: request.instance.clone(), expires_at, ..it })
            .collect())
    }

    pub fn to_record(&self) -> Result<Record, Error> {
        let name = format!("{QUESTIONS}{}", call_part(&self.id).unwrap_or_default());
        let (instance, expires_at) = (self.request.instance.clone(), Some(self.asked_at + ONE_DAY));
        Ok(Record { name, body: to_stored(self)?, instance, expires_at })
    }

    /// Lets it expire soon, if its call has a result and has not been asked about again.
    pub(super) async fn retire(&self, engine: &Engine) -> Result<(), Error> {
        if self.is_answered || !self.has_result(engine).await? {
            return Ok(());
        }
        let (open, answered) = (self.to_record()?, Self { is_answered: true, ..self.clone() }.to_record()?);
        let answered = Record { expires_at: Some(wall_clock() + KEPT_ONCE_ANSWERED), ..answered };
        Ok(engine.store.swap(&open.name, &open.body, Some(answered)).await.map(drop)?)
    }

    pub(crate) async fn has_result(&self, engine: &Engine) -> Result<bool, Error> {
        let generation = engine.generation(&self.call_id).await?;
        Ok(self.state.asked.as_ref().is_none_or(|asked| generation > asked.generation))
    }

    /// Whether `person` may answer it. A role's question is never for whoever made the call.
    pub(crate) fn is_for(&self, person: &Caller) -> bool {
        self.is_listed_for(person) && (self.state.role.is_none() || person.name != self.request.caller.name)
    }

    /// An agent can never answer, not even a question of its own. An operator sees all that their role could answer.
    pub(crate) fn is_listed_for(&self, person: &Caller) -> bool {
        let asker = &self.request.caller;
        if let Some(role) = &self.state.role {
            let has_role = person.roles.contains(role) && !person.roles.iter().any(|it| it == "agent");
            return if person.is_operator {
                has_role || person.roles.is_empty()
            } else {
                has_role && person.name != asker.name
            };
        }
        let is_theirs = |role: &String| role == "user" || (role != "agent" && asker.roles.contains(role));
        let has_role = person.roles.iter().any(is_theirs);
        if person.is_operator {
            has_role || person.roles.is_empty()
        } else {
            has_role && person.name == asker.name
        }
    }

    /// Whether it has yet to be answered, and has not lapsed as far as can be told without asking the host.
    pub(crate) async fn is_open(&self, engine: &Engine, instance: Option<&Instance>) -> Result<bool, Error> {
        let Some(asked) = &self.state.asked else { return Ok(false) };
        let still_applies = instance.map_or(self.request.instance.is_none(), |instance| {
            let (machine, configuration) = (instance.machine(), &instance.configuration);
            let is_possible = machine.transition_named(&self.request.call).is_some_and(|id| {
                machine[id].sources.contains(&configuration.state)
                    && obstacle(machine, configuration, id).is_none()
            });
            let is_unchanged = |data: &String| *data == engine.data_digest(instance, &self.request.call);
            is_possible
                && asked.data.as_ref().is_none_or(is_unchanged)
                && instance.effects.iter().all(|effect| effect.call_id.as_ref() != Some(&self.call_id))
        });
        // One from an earlier release keeps its id, and so its own record, until its call is asked about again.
        let is_replaced = call_part(&self.id) != Some(&self.call_id)
            && Self::of_call(engine, &self.call_id).await?.is_some();
        Ok(still_applies && !is_replaced && !self.has_result(engine).await?)
    }
}

/// The part of a question's id that names its record.
fn call_part(id: &str) -> Option<&str> {
    id.strip_prefix(ID_PREFIX)?
        .get(..CALL_ID_LENGTH)
        .filter(|part| part.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// If not, it may be an instance's.
pub fn is_question_id(id: &str) -> bool {
    id.starts_with(ID_PREFIX)
}
