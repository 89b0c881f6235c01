//! Questions that wait in the store for a person whom the client could not ask, and their answers.
//!
//! A caller has at most one for each transition of an instance, so asking again replaces it.

use serde::{Deserialize, Serialize};
use vsm_core::Json;

use super::progress::StepProgress;
use crate::engine::digest::digest;
use crate::engine::instance::{FORMAT, from_stored, to_stored};
use crate::engine::{Caller, Engine, Error, Report, Request, wall_clock};
use crate::store::Record;

pub(super) const QUESTIONS: &str = "question/";
/// How long a question, or an answer that nobody fetches, is kept, in milliseconds.
const LIFETIME: i64 = 24 * 3_600_000;
const SLOT_LENGTH: usize = 20;

/// A call that is waiting for a person.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredQuestion {
    format: i32,
    /// It changes with what is asked, so that an answer by id is an answer to the text that was listed.
    pub id: String,
    pub caller: String,
    pub roles: Vec<String>,
    pub is_operator: bool,
    pub machine: String,
    /// For a `start`, which has no instance to say so: the version and bindings that it was served with.
    pub version: String,
    pub bindings: Option<String>,
    pub fixed_time: Option<i64>,
    pub instance: Option<String>,
    pub call: String,
    pub arguments: Json,
    pub asks_arguments: bool,
    pub request_id: Option<String>,
    pub step: StepProgress,
    /// Whether the person was in the middle of answering, so that the next call should go on from there.
    pub is_paused: bool,
    pub asked_at: i64,
}

#[derive(Serialize, Deserialize)]
struct StoredAnswer {
    format: i32,
    arguments: Json,
    report: Json,
}

/// Where the question and the answer of one caller's call are kept.
pub(super) struct Slot(String);

impl Slot {
    pub(super) fn of(engine: &Engine, request: &Request<'_>) -> Self {
        let subject = match request.instance {
            Some(id) => id.to_owned(),
            None => format!("{} {}", request.machine.unwrap_or_default(), canonical(request.arguments)),
        };
        let key = String::from_utf8_lossy(engine.sealing_key());
        Self(
            digest([&*key, &request.caller.name, &subject, request.call]).chars().take(SLOT_LENGTH).collect(),
        )
    }

    pub(super) fn named_by(id: &str) -> Option<Self> {
        let slot = id.strip_prefix("q_")?.get(..SLOT_LENGTH)?;
        slot.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| Self(slot.to_owned()))
    }

    pub(super) fn question_name(&self) -> String {
        format!("{QUESTIONS}{}", self.0)
    }

    pub(super) fn answer_name(&self) -> String {
        format!("answer/{}", self.0)
    }

    pub(super) async fn question(&self, engine: &Engine) -> Result<Option<StoredQuestion>, Error> {
        let name = self.question_name();
        let body = engine.store.record(&name).await?;
        Ok(body.map(|body| StoredQuestion::read(&name, &body)).transpose()?.flatten())
    }

    /// Stores the call's open question, and gives its id.
    pub(super) async fn ask(
        &self,
        engine: &Engine,
        request: &Request<'_>,
        (machine, asks_arguments): (&str, bool),
        step: StepProgress,
        is_paused: bool,
    ) -> Result<String, Error> {
        let (version, bindings) = engine.served_as(machine).unwrap_or_default();
        let terms = step.offered.as_ref().map_or("", |consent| &consent.terms);
        let seal = digest([&format!("{:?}", step.revision), terms]);
        let question = StoredQuestion {
            format: FORMAT,
            id: format!("q_{}{}", self.0, seal.chars().take(8).collect::<String>()),
            caller: request.caller.name.clone(),
            roles: request.caller.roles.clone(),
            is_operator: request.caller.is_operator,
            machine: machine.to_owned(),
            version,
            bindings,
            fixed_time: engine.fixed_time,
            instance: request.instance.map(str::to_owned),
            call: request.call.to_owned(),
            arguments: request.arguments.clone(),
            asks_arguments,
            request_id: request.request_id.map(str::to_owned),
            step,
            is_paused,
            asked_at: wall_clock(),
        };
        engine.store.put(question.to_record(self)?).await?;
        Ok(question.id)
    }

    /// Keeps the result for the caller, who learns of it by making the same call again.
    pub(super) async fn answer(
        &self,
        engine: &Engine,
        asked: &StoredQuestion,
        report: &Report,
    ) -> Result<(), Error> {
        let answer = StoredAnswer {
            format: FORMAT,
            arguments: asked.arguments.clone(),
            report: report.clone().into_json(),
        };
        let (name, body) = (self.answer_name(), to_stored(&answer)?);
        let expires_at = Some(wall_clock() + LIFETIME);
        Ok(engine.store.put(Record { name, body, instance: asked.instance.clone(), expires_at }).await?)
    }

    /// The result of this very call, once. One that no longer `fits` is dropped.
    pub(super) async fn take_answer(
        &self,
        engine: &Engine,
        request: &Request<'_>,
        fits: impl FnOnce(&Report) -> bool,
    ) -> Result<Option<Report>, Error> {
        let name = self.answer_name();
        let Some(body) = engine.store.record(&name).await? else { return Ok(None) };
        let answer: StoredAnswer = from_stored(&name, &body)?;
        let report = Report::from_stored(&answer.report.to_string())?;
        let is_wanted = canonical(&answer.arguments) == canonical(request.arguments) && fits(&report);
        Ok((engine.store.forget(&name).await? && is_wanted).then(|| report.with("answered_elsewhere", true)))
    }
}

impl StoredQuestion {
    /// `None` if it has expired.
    pub(super) fn read(name: &str, body: &str) -> Result<Option<Self>, Error> {
        let question: Self = from_stored(name, body)?;
        Ok((wall_clock() <= question.asked_at + LIFETIME).then_some(question))
    }

    pub(super) fn to_record(&self, slot: &Slot) -> Result<Record, Error> {
        let (name, expires_at) = (slot.question_name(), Some(self.asked_at + LIFETIME));
        Ok(Record { name, body: to_stored(self)?, instance: self.instance.clone(), expires_at })
    }

    pub(super) fn asker(&self) -> Caller {
        let mut caller = Caller::agent(self.caller.as_str());
        (caller.roles, caller.is_operator) = (self.roles.clone(), self.is_operator);
        caller
    }

    /// An agent can never answer, not even a question of its own.
    pub(super) fn is_for(&self, person: &Caller) -> bool {
        let is_theirs = |role: &String| role == "user" || (role != "agent" && self.roles.contains(role));
        let has_role = person.roles.iter().any(is_theirs);
        if person.is_operator {
            has_role || person.roles.is_empty()
        } else {
            has_role && person.name == self.caller
        }
    }
}

fn canonical(arguments: &Json) -> String {
    if arguments.members().is_empty() { String::new() } else { arguments.canonical() }
}
