//! Which instance a call through the gate works on.

use std::sync::Arc;

use tokio::sync::OnceCell;
use vsm_core::model::{RoleId, TransitionId};
use vsm_core::show::{excerpt, visible};
use vsm_core::{Machine, Type};
use vsm_engine::driver::{CallInterview, PromptOptions};
use vsm_engine::engine::{Caller, Engine, Request};

use super::GateError;

/// Whom a gate serves, and on which instance.
#[derive(Default)]
pub struct Audience {
    /// The only caller, whose session lasts as long as the gate.
    pub only_caller: Option<Caller>,
    /// A stored instance for all callers, in place of their own.
    pub instance: Option<String>,
}

/// The instance of a `#[per_session]` machine in one MCP session.
pub(super) type Session = OnceCell<String>;

impl Audience {
    /// The one instance that all calls work on; `None` if each caller has their own.
    pub(super) async fn only_instance(
        self,
        engine: &Arc<Engine>,
        machine: &Machine,
    ) -> Result<Option<String>, GateError> {
        let Some(id) = self.instance else {
            obstacle_to_starting(machine).map_or(Ok(()), |reason| Err(cannot_start(machine, reason)))?;
            return match self.only_caller {
                Some(caller) => instance_of(engine, machine, &caller, Some(&Session::new())).await.map(Some),
                None => Ok(None),
            };
        };
        let Some(instance) = engine.load(&id).await? else {
            return Err(GateError::UnknownInstance { id: excerpt(&id), machine: machine.name.clone() });
        };
        match self.only_caller.filter(|caller| caller.name != *instance.owner) {
            Some(caller) => {
                Err(GateError::AnothersInstance { id, owner: visible(&instance.owner), caller: caller.name })
            }
            None => Ok(Some(id)),
        }
    }
}

/// Finds the caller's instance, or starts it. Without a session, even a `#[per_session]` machine has one for each
/// caller, since one for each request would keep no rule.
pub(super) async fn instance_of(
    engine: &Arc<Engine>,
    machine: &Machine,
    caller: &Caller,
    session: Option<&Session>,
) -> Result<String, GateError> {
    // The step is the server's, so that a caller has the same instance whichever roles their token gives them.
    let starter = Caller::operator(&caller.name, starting_role(machine).map(str::to_owned));
    let start = Request::start(starter, &machine.name);
    let Some(session) = session.filter(|_| machine.is_per_session) else {
        return engine
            .gate_instance(&start)
            .await?
            .map_err(|refusal| cannot_start(machine, refusal.message()));
    };
    let new_instance = async || {
        let report = CallInterview::new(engine, start, PromptOptions::default()).unattended().await?;
        report.instance.ok_or_else(|| cannot_start(machine, report.outcome.message()))
    };
    session.get_or_try_init(new_instance).await.cloned()
}

fn cannot_start(machine: &Machine, reason: impl Into<String>) -> GateError {
    GateError::CannotStart { machine: machine.name.clone(), reason: reason.into() }
}

fn obstacle_to_starting(machine: &Machine) -> Option<String> {
    let start = &machine[TransitionId::START];
    let mut fields = start.parameters.iter().map(|parameter| &parameter.field);
    match fields.find(|field| field.default.is_none() && !matches!(field.ty.base(), Type::Option(_))) {
        Some(field) => Some(format!("`start` needs `{}`", field.json_name)),
        None if start.confirms() => Some("`start` asks the person to confirm".to_owned()),
        None => starting_role(machine).is_none().then(|| "`start` is another role's step".to_owned()),
    }
}

fn starting_role(machine: &Machine) -> Option<&str> {
    let roles = &machine[TransitionId::START].roles;
    [RoleId::AGENT, RoleId::HOST]
        .into_iter()
        .find(|role| roles.contains(role))
        .map(|role| &*machine[role].name)
}
