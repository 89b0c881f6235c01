//! Which instance a call through the gate works on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use vsm_core::model::{RoleId, Stmt, StmtKind, TransitionId};
use vsm_core::show::visible;
use vsm_core::{Json, Machine, Type};

use super::GateError;
use crate::engine::{Caller, Dialogue, Engine, Error, Reply, Request};

/// The store keeps the first result of a request for as long as its instance, so restarts and replicas all
/// find a caller's instance by asking for it again.
const START_REQUEST: &str = "the gate's instance";
/// Past this many callers, the store is asked again.
const MOST_REMEMBERED: usize = 10_000;

pub enum Sharing {
    /// One caller, who gets a new instance.
    New(Caller),
    /// A stored instance. Where there is only one caller, it is checked to be theirs.
    Stored { id: String, caller: Option<Caller> },
    /// Each caller has one, started by their first call.
    OneForEachCaller,
}

pub(super) enum Instances {
    Only(Arc<str>),
    ByCaller(Mutex<HashMap<String, Arc<str>>>),
}

pub(super) enum NoInstance {
    Refused(String),
    Failed(Error),
}

impl Instances {
    pub async fn open(engine: &Arc<Engine>, machine: &Machine, sharing: Sharing) -> Result<Self, GateError> {
        let cannot_start = |reason| GateError::CannotStart { machine: machine.name.clone(), reason };
        match (sharing, obstacle_to_starting(machine)) {
            (Sharing::Stored { id, caller }, _) => stored(engine, machine, &id, caller).await.map(Self::Only),
            (_, Some(reason)) => Err(cannot_start(reason)),
            (Sharing::OneForEachCaller, None) => Ok(Self::ByCaller(Mutex::default())),
            (Sharing::New(caller), None) => match start(engine, machine, &caller, None).await {
                Ok(id) => Ok(Self::Only(id)),
                Err(NoInstance::Refused(reason)) => Err(cannot_start(reason)),
                Err(NoInstance::Failed(error)) => Err(error.into()),
            },
        }
    }

    pub fn only(&self) -> Option<&str> {
        if let Self::Only(id) = self { Some(id) } else { None }
    }

    pub async fn of(&self, engine: &Arc<Engine>, machine: &Machine, caller: &Caller) -> Result<Arc<str>, NoInstance> {
        let known = match self {
            Self::Only(id) => return Ok(id.clone()),
            Self::ByCaller(known) => known,
        };
        if let Some(id) = locked(known).get(&caller.name) {
            return Ok(id.clone());
        }
        let id = Box::pin(start(engine, machine, caller, Some(START_REQUEST))).await?;
        let mut known = locked(known);
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(caller.name.clone(), id.clone());
        Ok(id)
    }

    /// For when the caller's instance has been pruned.
    pub fn forget(&self, caller: &Caller) {
        if let Self::ByCaller(known) = self {
            locked(known).remove(&caller.name);
        }
    }
}

fn obstacle_to_starting(machine: &Machine) -> Option<String> {
    let start = &machine[TransitionId::START];
    let mut fields = start.parameters.iter().map(|parameter| &parameter.field);
    let needed = fields.find(|field| field.default.is_none() && !matches!(field.ty.base(), Type::Option(_)));
    let mut confirms = false;
    Stmt::walk(&start.body, &mut |stmt| confirms |= matches!(stmt.kind, StmtKind::Confirm(_)));
    match needed {
        Some(field) => Some(format!("`start` needs `{}`", field.json_name)),
        None if confirms => Some("`start` asks the person to confirm".to_owned()),
        None => starting_role(machine).is_none().then(|| "`start` is another role's step".to_owned()),
    }
}

fn starting_role(machine: &Machine) -> Option<&str> {
    let roles = &machine[TransitionId::START].roles;
    [RoleId::AGENT, RoleId::HOST].into_iter().find(|role| roles.contains(role)).map(|role| &*machine[role].name)
}

/// The step is the server's, so that a caller has the same instance whichever roles their token gives them.
async fn start(
    engine: &Arc<Engine>,
    machine: &Machine,
    owner: &Caller,
    request_id: Option<&str>,
) -> Result<Arc<str>, NoInstance> {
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
    let Reply::Done(report) = engine.call(&request).await.map_err(NoInstance::Failed)? else {
        return Err(NoInstance::Refused("`start` has a question for the person".to_owned()));
    };
    let report = report.into_json();
    let text = |name| report.get(name).and_then(Json::as_str);
    text("instance").map(Arc::from).ok_or_else(|| NoInstance::Refused(text("message").unwrap_or_default().to_owned()))
}

async fn stored(engine: &Engine, machine: &Machine, id: &str, caller: Option<Caller>) -> Result<Arc<str>, GateError> {
    let unknown = || GateError::UnknownInstance { id: visible(id), machine: machine.name.clone() };
    let instance = engine.load(id).await?.ok_or_else(unknown)?;
    match caller.filter(|caller| caller.name != *instance.owner) {
        Some(caller) => {
            Err(GateError::AnothersInstance { id: id.to_owned(), owner: visible(&instance.owner), caller: caller.name })
        }
        None => Ok(id.into()),
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
