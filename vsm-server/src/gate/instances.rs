//! Which instance a call through the gate works on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use vsm_core::model::{RoleId, TransitionId};
use vsm_core::show::{excerpt, visible};
use vsm_core::{Json, Machine, Type};

use super::GateError;
use super::queue::Session;
use crate::mcp::catalogue::confirms;
use vsm_engine::engine::versions::lock;
use vsm_engine::engine::{Caller, Dialogue, Engine, Error, Reply, Request};

/// Past this many callers, those with no call under way are looked up in the store again.
const MOST_REMEMBERED: usize = 10_000;

#[non_exhaustive]
pub enum Sharing {
    /// One caller, who gets a new instance.
    New(Caller),
    /// A stored instance. Where there is only one caller, it is checked to be theirs.
    Stored { id: String, caller: Option<Caller> },
    /// Each caller has one, started by their first call. Gates with another `scope` have other instances.
    EachCaller { scope: String },
}

pub(super) enum Instances {
    Only(Arc<Session>),
    ByCaller {
        /// The store keeps the first result of a request for as long as its instance, so restarts and
        /// replicas all find a caller's instance by starting it again.
        request_id: String,
        known: Mutex<HashMap<String, Arc<Session>>>,
    },
}

pub(super) enum NoInstance {
    Refused(String),
    Failed(Error),
}

impl Instances {
    pub async fn open(engine: &Arc<Engine>, machine: &Machine, sharing: Sharing) -> Result<Self, GateError> {
        let cannot_start = |reason| GateError::CannotStart { machine: machine.name.clone(), reason };
        let (id, caller) = match (sharing, obstacle_to_starting(machine)) {
            (Sharing::Stored { id, caller }, _) => (id, caller),
            (_, Some(reason)) => return Err(cannot_start(reason)),
            (Sharing::EachCaller { scope }, None) => {
                return Ok(Self::ByCaller { request_id: format!("gate {scope}"), known: Mutex::default() });
            }
            (Sharing::New(caller), None) => {
                (start(engine, machine, &caller, None).await?.map_err(cannot_start)?, None)
            }
        };
        session(engine, machine, id, caller).await.map(Self::Only)
    }

    pub fn only(&self) -> Option<&str> {
        if let Self::Only(session) = self { Some(&session.instance) } else { None }
    }

    pub async fn of(
        &self,
        engine: &Arc<Engine>,
        machine: &Machine,
        caller: &Caller,
    ) -> Result<Arc<Session>, NoInstance> {
        let (request_id, known) = match self {
            Self::Only(session) => return Ok(session.clone()),
            Self::ByCaller { request_id, known } => (request_id, known),
        };
        if let Some(session) = lock(known).get(&caller.name) {
            return Ok(session.clone());
        }
        let started = Box::pin(start(engine, machine, caller, Some(request_id))).await;
        let id = started.map_err(NoInstance::Failed)?.map_err(NoInstance::Refused)?;
        let session = session(engine, machine, id, None).await.map_err(|error| match error {
            GateError::Engine(error) => NoInstance::Failed(error),
            error => {
                tracing::error!(caller = caller.name, %error, "a caller is kept out");
                NoInstance::Refused(format!("an operator is needed: {error}"))
            }
        })?;
        let mut known = lock(known);
        if known.len() >= MOST_REMEMBERED {
            known.retain(|_, session| Arc::strong_count(session) > 1);
        }
        Ok(known.entry(caller.name.clone()).or_insert(session).clone())
    }

    /// For when the caller's instance has been pruned.
    pub fn forget(&self, caller: &Caller) {
        if let Self::ByCaller { known, .. } = self {
            lock(known).remove(&caller.name);
        }
    }
}

fn obstacle_to_starting(machine: &Machine) -> Option<String> {
    let start = &machine[TransitionId::START];
    let mut fields = start.parameters.iter().map(|parameter| &parameter.field);
    match fields.find(|field| field.default.is_none() && !matches!(field.ty.base(), Type::Option(_))) {
        Some(field) => Some(format!("`start` needs `{}`", field.json_name)),
        None if confirms(start) => Some("`start` asks the person to confirm".to_owned()),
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

/// Gives the instance's id, or why `start` was refused. The step is the server's, so that a caller has the
/// same instance whichever roles their token gives them.
async fn start(
    engine: &Arc<Engine>,
    machine: &Machine,
    owner: &Caller,
    request_id: Option<&str>,
) -> Result<Result<String, String>, Error> {
    let request = Request {
        caller: &Caller::operator(owner.name.as_str(), starting_role(machine).map(str::to_owned)),
        machine: Some(&machine.name),
        instance: None,
        call: &machine[TransitionId::START].json_name,
        arguments: &Json::Null,
        revision: None,
        guards_effects: false,
        request_id,
        dialogue: &Dialogue::default(),
    };
    Ok(match engine.call(&request).await? {
        Reply::Done(report) => report
            .instance()
            .map(str::to_owned)
            .ok_or_else(|| report.text("message").unwrap_or_default().to_owned()),
        Reply::Ask(_) => Err("`start` has a question for the person".to_owned()),
    })
}

async fn session(
    engine: &Engine,
    machine: &Machine,
    id: String,
    caller: Option<Caller>,
) -> Result<Arc<Session>, GateError> {
    let Some(instance) = engine.load(&id).await? else {
        return Err(GateError::UnknownInstance { id: excerpt(&id), machine: machine.name.clone() });
    };
    if let Some(caller) = caller.filter(|caller| caller.name != *instance.owner) {
        return Err(GateError::AnothersInstance { id, owner: visible(&instance.owner), caller: caller.name });
    }
    // An instance behind a gate may never end, so on an earlier version it would never meet a new rule.
    if instance.version.is_superseded {
        return Err(GateError::OtherVersion { id, machine: machine.name.clone() });
    }
    Ok(Session::new(id))
}
