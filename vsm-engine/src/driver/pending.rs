//! What is waiting for a person or a role.

use vsm_core::form::Surveyor;
use vsm_core::model::{RoleId, TransitionId};
use vsm_core::time::format_time;
use vsm_core::{Json, Machine};

use super::menu::link_of;
use super::stored::{QUESTIONS, StoredQuestion, is_question_id};
use crate::engine::{Caller, Engine, Error, Instance, is_client_role};
use crate::store::{Filter, Rows};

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
            ("url", self.url.clone().into()),
            ("since", format_time(self.since.into()).into()),
        ])
    }
}

impl Engine {
    /// What `viewer` can answer, with the stored questions first, and otherwise the oldest.
    pub async fn pending(&self, viewer: &Caller) -> Result<Vec<Pending>, Error> {
        let mut all = self.questions(viewer, None).await?;
        let has_named_role = viewer.is_operator || viewer.roles.iter().any(|role| !is_client_role(role));
        let owner = Some(viewer.name.as_str()).filter(|_| !has_named_role);
        let (mut rows, mut steps) =
            (Rows::new(&*self.store, Filter { owner, only_open: true, ..Filter::default() }), Vec::new());
        while let Some(row) = rows.next().await? {
            match self.read(row).await {
                Ok(instance) => {
                    steps.extend(instance.iter().flat_map(|instance| steps_of(instance, viewer, &all)))
                }
                Err(error) => tracing::warn!(%error, "an instance is left out of what is pending"),
            }
        }
        steps.sort_by_key(|step| step.since);
        all.extend(steps);
        Ok(all)
    }

    /// The part of [`Engine::pending`] that is about one instance, or is one stored question.
    pub async fn pending_on(&self, viewer: &Caller, id: &str) -> Result<Vec<Pending>, Error> {
        let mut all = self.questions(viewer, Some(id)).await?;
        let steps = self.load(id).await?.map(|instance| steps_of(&instance, viewer, &all));
        all.extend(steps.into_iter().flatten());
        Ok(all)
    }

    async fn questions(&self, viewer: &Caller, about: Option<&str>) -> Result<Vec<Pending>, Error> {
        let mut all = Vec::new();
        let stored = match about.filter(|id| is_question_id(id)) {
            Some(id) => vec![StoredQuestion::with_id(self, id).await],
            None => {
                let records = self.store.records(QUESTIONS).await?;
                records.iter().map(|(name, body)| StoredQuestion::read(self, name, body)).collect()
            }
        };
        for asked in stored {
            let Some(asked) = asked?.filter(|it| !it.is_answered) else { continue };
            let is_wanted =
                about.is_none_or(|id| asked.id == id || asked.request.instance.as_deref() == Some(id));
            if !is_wanted || !asked.is_for(viewer) {
                continue;
            }
            let instance = self.load(asked.request.instance.as_deref().unwrap_or_default()).await?;
            if !asked.is_open(self, instance.as_ref()).await? {
                continue;
            }
            let version = match &instance {
                Some(instance) => instance.version.clone(),
                None => self.versions.get(&asked.context.version).await?,
            };
            let (request, is_form) = (asked.request, asked.state.offered.is_none());
            let unfilled = version.machine.transition_named(&request.call).filter(|_| is_form);
            all.push(Pending {
                parameters: unfilled.map(|id| parameters_of(&version.machine, id)).unwrap_or_default(),
                id: asked.id,
                instance: request.instance,
                machine: asked.machine,
                state: instance.as_ref().map(|instance| instance.state().to_owned()),
                owner: request.caller.name,
                revision: instance.map(|instance| instance.revision),
                call: request.call,
                arguments: request.original.map_or(request.arguments, |original| original.arguments),
                by: vec!["user".to_owned()],
                kind: if is_form { PendingKind::Form } else { PendingKind::Confirmation },
                prompt: asked.state.prompt.unwrap_or_default(),
                has_own_prompt: true,
                url: None,
                since: asked.asked_at,
            });
        }
        all.sort_by_key(|question| question.since);
        Ok(all)
    }
}

/// The enabled transitions that no agent can take. A way out that is open in `any` state waits for nobody,
/// unless it is the only way on.
fn steps_of(instance: &Instance, viewer: &Caller, questions: &[Pending]) -> Vec<Pending> {
    let (machine, configuration) = (instance.machine(), &instance.configuration);
    let enabled = instance.next();
    let has_particular = enabled.iter().any(|&id| !machine[id].from_any);
    let holds = |role: &RoleId| {
        let is_held = viewer.roles.iter().any(|held| *held == machine[*role].name);
        match *role {
            _ if viewer.is_operator => is_held || viewer.roles.is_empty(),
            RoleId::USER => is_held && viewer.name == *instance.owner,
            _ => is_held,
        }
    };
    let waits = |&id: &TransitionId| {
        let transition = &machine[id];
        let is_asked =
            |it: &Pending| it.instance.as_deref() == Some(&instance.id) && it.call == transition.json_name;
        transition.after.is_none()
            && !(transition.from_any && has_particular)
            && !transition.roles.contains(&RoleId::AGENT)
            && (transition.roles.iter().any(holds) || (transition.url.is_some() && holds(&RoleId::USER)))
            && !questions.iter().any(is_asked)
    };
    let surveyor =
        Surveyor { machine, configuration: Some(configuration), styles: &["human"], takes_nested: false };
    let describe = |id: TransitionId| Pending {
        id: instance.id.to_string(),
        instance: Some(instance.id.to_string()),
        machine: machine.name.clone(),
        state: Some(instance.state().to_owned()),
        owner: instance.owner.to_string(),
        revision: Some(instance.revision),
        call: machine[id].json_name.clone(),
        arguments: Json::Null,
        parameters: parameters_of(machine, id),
        by: machine.role_names(&machine[id].roles).into_iter().map(str::to_owned).collect(),
        kind: if machine[id].url.is_some() { PendingKind::Link } else { PendingKind::Step },
        prompt: surveyor.invitation(id),
        has_own_prompt: machine[id].doc.is_some() || surveyor.wording(&machine[id].prompts).is_some(),
        url: link_of(machine, configuration, id),
        since: instance.stepped_at,
    };
    enabled.iter().copied().filter(waits).map(describe).collect()
}

fn parameters_of(machine: &Machine, id: TransitionId) -> Vec<String> {
    machine[id].parameters.iter().map(|parameter| parameter.field.json_name.clone()).collect()
}
