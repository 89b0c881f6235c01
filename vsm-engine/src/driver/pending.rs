//! What is waiting for a person or a role.

use std::collections::HashMap;

use vsm_core::form::Surveyor;
use vsm_core::model::TransitionId;
use vsm_core::time::format_time;
use vsm_core::{Json, Machine};

use super::menu::link_of;
use super::stored::{QUESTIONS, StoredQuestion, is_question_id};
use crate::engine::{Caller, Engine, Error, Fact, Instance, is_client_role};
use crate::store::{Filter, RecordFilter, Rows};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pending {
    /// A stored question's id, which begins `q_`; otherwise the instance.
    pub id: String,
    /// `None` for a `start`.
    pub instance: Option<String>,
    pub machine: String,
    pub state: Option<String>,
    /// The caller whose instance or call it is.
    pub owner: String,
    pub revision: Option<i64>,
    pub call: String,
    /// What a waiting call came with, in full. A prompt may shorten it, or leave some of it out.
    pub arguments: Json,
    /// The names of what is still to be filled in.
    pub parameters: Vec<String>,
    /// The roles that may answer.
    pub by: Vec<String>,
    pub kind: PendingKind,
    pub prompt: String,
    /// `false` for a step with neither a `#[prompt]` nor a doc comment, whose `prompt` only repeats its name.
    pub has_own_prompt: bool,
    /// What is asked, in a sentence. The steps of one instance have the same.
    pub summary: String,
    /// The instance's key, and the sums at stake.
    pub facts: Vec<Fact>,
    pub url: Option<String>,
    /// In milliseconds since 1970.
    pub since: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PendingKind {
    /// A call is waiting for a yes.
    Confirmation,
    /// A call is waiting for its arguments.
    Form,
    /// The instance is in a state from which this role has a transition.
    Step,
    /// The person is to open `url`, and the host to report the outcome.
    Link,
}

impl Pending {
    /// Whether a call is waiting for it. If not, it is a step that nobody has asked for.
    pub fn is_question(&self) -> bool {
        matches!(self.kind, PendingKind::Confirmation | PendingKind::Form)
    }

    /// Whether it is a `confirm by`, which only someone other than `owner` can answer.
    pub fn is_approval(&self) -> bool {
        self.is_question() && self.by != ["user"]
    }

    pub fn to_json(&self) -> Json {
        Json::object([
            ("id", self.id.as_str().into()),
            ("kind", serde_json::to_value(self.kind).unwrap_or_default().into()),
            ("instance", self.instance.clone().into()),
            ("machine", self.machine.as_str().into()),
            ("state", self.state.clone().into()),
            ("revision", self.revision.map(Json::number).into()),
            ("owner", self.owner.as_str().into()),
            ("call", self.call.as_str().into()),
            ("args", self.arguments.clone()),
            ("parameters", Json::array(self.parameters.clone())),
            ("by", Json::array(self.by.clone())),
            ("prompt", self.prompt.as_str().into()),
            ("summary", self.summary.as_str().into()),
            ("url", self.url.clone().into()),
            ("since", format_time(self.since.into()).into()),
        ])
    }
}

/// Which of the steps that a person can take are meant.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    /// Those that are awaited, but not a lone one if the person has made their choice and it was another.
    Listed,
    Awaited,
    Open,
}

/// An instance's open questions that matter to one viewer.
#[derive(Default)]
struct OpenCalls {
    calls: Vec<String>,
    /// Whether one is the viewer's own call, which someone else must approve.
    has_own: bool,
}

impl Engine {
    /// What waits for `viewer`, with the stored questions first, and otherwise the oldest.
    pub async fn pending(&self, viewer: &Caller) -> Result<Vec<Pending>, Error> {
        let (mut all, open) = self.questions(viewer, None).await?;
        let has_named_role = viewer.is_operator || viewer.roles.iter().any(|role| !is_client_role(role));
        let owner = Some(viewer.name.as_str()).filter(|_| !has_named_role);
        let (mut rows, mut steps) =
            (Rows::new(&*self.store, Filter { owner, only_open: true, ..Filter::default() }), Vec::new());
        while let Some(row) = rows.next().await? {
            match self.read(row).await {
                Ok(Some(instance)) => {
                    steps.extend(steps_of(&instance, viewer, open.get(&*instance.id), Extent::Listed))
                }
                Ok(None) => {}
                Err(error) => tracing::warn!(%error, "an instance is left out of what is pending"),
            }
        }
        steps.sort_by_key(|step| step.since);
        all.extend(steps);
        Ok(all)
    }

    /// All that `viewer` can answer on one instance, even after having had their say; or one stored question.
    pub async fn pending_on(&self, viewer: &Caller, id: &str) -> Result<Vec<Pending>, Error> {
        self.answerable(viewer, id, Extent::Awaited).await
    }

    /// The same, with the ways out that are open in `any` state, and so wait for nobody.
    pub async fn offered_on(&self, viewer: &Caller, id: &str) -> Result<Vec<Pending>, Error> {
        self.answerable(viewer, id, Extent::Open).await
    }

    async fn answerable(&self, viewer: &Caller, id: &str, extent: Extent) -> Result<Vec<Pending>, Error> {
        if is_question_id(id) {
            let asked = StoredQuestion::with_id(self, id).await?.filter(|it| it.is_listed_for(viewer));
            return Ok(match asked {
                Some(asked) => Vec::from_iter(self.if_open(&asked).await?),
                None => Vec::new(),
            });
        }
        let Some(instance) = self.load(id).await? else { return Ok(Vec::new()) };
        let (mut all, open) = self.questions(viewer, Some(id)).await?;
        all.extend(steps_of(&instance, viewer, open.get(id), extent));
        Ok(all)
    }

    /// The steps for which the instance is on `viewer`'s list.
    pub(crate) async fn listed_steps(
        &self,
        viewer: &Caller,
        instance: &Instance,
    ) -> Result<Vec<Pending>, Error> {
        let (_, open) = self.questions(viewer, Some(&instance.id)).await?;
        Ok(steps_of(instance, viewer, open.get(&*instance.id), Extent::Listed))
    }

    /// Those that `viewer` can answer, and by instance, those that stand in for a step.
    async fn questions(
        &self,
        viewer: &Caller,
        instance: Option<&str>,
    ) -> Result<(Vec<Pending>, HashMap<String, OpenCalls>), Error> {
        let (mut all, mut open) = (Vec::new(), HashMap::<_, OpenCalls>::new());
        for (name, body) in
            self.store.find_records(&RecordFilter { instance, ..RecordFilter::new(QUESTIONS) }).await?
        {
            let Some(asked) = StoredQuestion::read(self, &name, &body)? else { continue };
            let (is_listed, caller) = (asked.is_listed_for(viewer), &asked.request.caller);
            let is_own = !is_listed && caller.name == viewer.name;
            let Some(pending) = (if is_listed || is_own { self.if_open(&asked).await? } else { None }) else {
                continue;
            };
            let of_instance = open.entry(pending.instance.clone().unwrap_or_default()).or_default();
            of_instance.calls.push(pending.call.clone());
            of_instance.has_own |= is_own && !caller.roles.iter().any(|role| role == "agent");
            all.extend(is_listed.then_some(pending));
        }
        all.sort_by_key(|question| question.since);
        Ok((all, open))
    }

    pub(crate) async fn if_open(&self, asked: &StoredQuestion) -> Result<Option<Pending>, Error> {
        if asked.is_answered {
            return Ok(None);
        }
        let request = &asked.request;
        let instance = self.load(request.instance.as_deref().unwrap_or_default()).await?;
        if !asked.is_open(self, instance.as_ref()).await? {
            return Ok(None);
        }
        let version = match &instance {
            Some(instance) => instance.version.clone(),
            None => self.versions.get(&asked.context.version).await?,
        };
        let (is_form, prompt) =
            (asked.state.offered.is_none(), asked.state.prompt.clone().unwrap_or_default());
        let unfilled = version.machine.transition_named(&request.call).filter(|_| is_form);
        Ok(Some(Pending {
            parameters: unfilled.map(|id| parameters_of(&version.machine, id)).unwrap_or_default(),
            id: asked.id.clone(),
            instance: request.instance.clone(),
            machine: asked.machine.clone(),
            state: instance.as_ref().map(|instance| instance.state().to_owned()),
            owner: request.caller.name.clone(),
            revision: instance.map(|instance| instance.revision),
            call: request.call.clone(),
            arguments: asked.arguments().clone(),
            by: vec![asked.role().to_owned()],
            kind: if is_form { PendingKind::Form } else { PendingKind::Confirmation },
            summary: prompt.clone(),
            facts: asked.state.facts.clone(),
            prompt,
            has_own_prompt: true,
            url: None,
            since: asked.since(),
        }))
    }
}

fn steps_of(instance: &Instance, viewer: &Caller, open: Option<&OpenCalls>, extent: Extent) -> Vec<Pending> {
    let (machine, configuration) = (instance.machine(), &instance.configuration);
    let mut steps = instance.steps_of(viewer, extent == Extent::Open);
    steps.retain(|&id| open.is_none_or(|open| !open.calls.contains(&machine[id].json_name)));
    let has_had_say = |left| open.is_some_and(|open| open.has_own) || instance.has_passed_over(viewer, left);
    if steps.is_empty()
        || (extent == Extent::Listed
            && !viewer.is_operator
            && matches!(steps[..], [left] if has_had_say(left)))
    {
        return Vec::new();
    }
    let surveyor =
        Surveyor { machine, configuration: Some(configuration), styles: &["human"], takes_nested: false };
    let (summary, facts, lists) =
        (instance.summary(&steps), Fact::of(machine, configuration), instance.lists());
    let describe = |id: TransitionId| {
        let by: Vec<_> = machine.role_names(&machine[id].roles).into_iter().map(str::to_owned).collect();
        let since = lists.iter().find(|it| by.contains(&it.role)).map_or(instance.stepped_at, |it| it.since);
        Pending {
            id: instance.id.to_string(),
            instance: Some(instance.id.to_string()),
            machine: machine.name.clone(),
            state: Some(instance.state().to_owned()),
            owner: instance.owner.to_string(),
            revision: Some(instance.revision),
            call: machine[id].json_name.clone(),
            arguments: Json::Null,
            parameters: parameters_of(machine, id),
            by,
            kind: if machine[id].url.is_some() { PendingKind::Link } else { PendingKind::Step },
            prompt: surveyor.invitation(id),
            has_own_prompt: machine[id].doc.is_some() || surveyor.wording(&machine[id].prompts).is_some(),
            summary: summary.clone(),
            facts: facts.clone(),
            url: link_of(machine, configuration, id),
            since,
        }
    };
    steps.iter().copied().map(describe).collect()
}

fn parameters_of(machine: &Machine, id: TransitionId) -> Vec<String> {
    machine[id].parameters.iter().map(|parameter| parameter.field.json_name.clone()).collect()
}
