//! What is waiting for a person or a role.

use vsm_core::form::Surveyor;
use vsm_core::model::{RoleId, TransitionId};
use vsm_core::time::format_time;
use vsm_core::{Json, Machine};

use super::offer::link_of;
use super::stored::{QUESTIONS, StoredQuestion};
use crate::engine::instance::Instance;
use crate::engine::{Caller, Engine, Error, is_at_client};
use crate::store::{Filter, PAGE_SIZE};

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
    /// The names of what is still to be filled in.
    pub parameters: Vec<String>,
    /// The roles that may answer.
    pub by: Vec<String>,
    pub kind: PendingKind,
    pub prompt: String,
    pub url: Option<String>,
    /// In milliseconds since 1970.
    pub since: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
        let kind = match self.kind {
            PendingKind::Confirmation => "confirmation",
            PendingKind::Form => "form",
            PendingKind::Step => "step",
            PendingKind::Link => "link",
        };
        Json::object([
            ("id", self.id.as_str().into()),
            ("kind", kind.into()),
            ("instance", self.instance.clone().into()),
            ("machine", self.machine.as_str().into()),
            ("state", self.state.clone().into()),
            ("revision", self.revision.map(Json::number).into()),
            ("owner", self.owner.as_str().into()),
            ("call", self.call.as_str().into()),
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
        let (mut steps, mut after) = (Vec::new(), String::new());
        let has_named_role = viewer.is_operator || viewer.roles.iter().any(|role| !is_at_client(role));
        let owner = Some(viewer.name.as_str()).filter(|_| !has_named_role);
        loop {
            let filter = Filter { after: &after, owner, only_open: true, ..Filter::default() };
            let page = self.store.list(&filter).await?;
            let next = page.get(PAGE_SIZE - 1).map(|last| last.id.clone());
            for row in page.into_iter().filter(|row| self.versions.covers(&row.machine)) {
                match Instance::read(row, &self.versions).await {
                    Ok(instance) => steps.extend(steps_of(&instance, viewer, &all)),
                    Err(error) => tracing::warn!(%error, "an instance is left out of what is pending"),
                }
            }
            let Some(next) = next else { break };
            after = next;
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
        for (name, body) in self.store.records(QUESTIONS).await? {
            let Some(asked) = StoredQuestion::read(&name, &body)? else { continue };
            let is_wanted = about.is_none_or(|id| asked.id == id || asked.instance.as_deref() == Some(id));
            if !is_wanted || !asked.is_for(viewer) || !self.versions.covers(&asked.machine) {
                continue;
            }
            let instance = match &asked.instance {
                Some(id) => self.load(id).await?,
                None => None,
            };
            if instance.as_ref().map(|instance| instance.revision) != asked.step.revision {
                continue;
            }
            let version = match &instance {
                Some(instance) => instance.version.clone(),
                None => self.versions.get(&asked.version).await?,
            };
            let unfilled =
                version.machine.transition_named(&asked.call).filter(|_| asked.step.offered.is_none());
            all.push(Pending {
                parameters: unfilled.map(|id| parameters_of(&version.machine, id)).unwrap_or_default(),
                id: asked.id,
                instance: asked.instance,
                machine: asked.machine,
                state: instance.map(|instance| instance.state().to_owned()),
                owner: asked.caller,
                revision: asked.step.revision,
                call: asked.call,
                by: vec!["user".to_owned()],
                kind: if asked.step.offered.is_some() {
                    PendingKind::Confirmation
                } else {
                    PendingKind::Form
                },
                prompt: asked.step.prompt.unwrap_or_default(),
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
    let enabled = instance.view(false).next();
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
        parameters: parameters_of(machine, id),
        by: machine.role_names(&machine[id].roles).into_iter().map(str::to_owned).collect(),
        kind: if machine[id].url.is_some() { PendingKind::Link } else { PendingKind::Step },
        prompt: surveyor.invitation(id),
        url: link_of(machine, configuration, id),
        since: configuration.now,
    };
    enabled.iter().copied().filter(waits).map(describe).collect()
}

fn parameters_of(machine: &Machine, id: TransitionId) -> Vec<String> {
    machine[id].parameters.iter().map(|parameter| parameter.field.json_name.clone()).collect()
}
