//! A call that the program makes, and who it is made for.

use vsm_core::script::DEFAULT_CALLER;
use vsm_engine::engine::{self, Dialogue, Request};

use super::Report;
use crate::Json;

/// Who is calling, and in which roles. Take it from authentication, never from a tool's arguments.
#[derive(Clone, Debug)]
pub struct Caller(pub(super) engine::Caller);

impl Caller {
    /// A model that acts for `name`. It reaches only the instances that were started under that name.
    pub fn agent(name: impl Into<String>) -> Self {
        Self(engine::Caller::agent(name))
    }

    /// A caller with any of `agent`, `user`, `host` and the machine's own roles. One with a role other than
    /// `agent` and `user` reaches everyone's instances.
    pub fn new(name: impl Into<String>, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(engine::Caller {
            roles: roles.into_iter().map(Into::into).collect(),
            ..engine::Caller::agent(name)
        })
    }

    /// What `caller()` gives.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub(super) fn local() -> Self {
        Self::agent(DEFAULT_CALLER)
    }
}

/// One step to take.
#[derive(Clone)]
#[must_use]
pub struct Call {
    machine: Option<String>,
    instance: Option<String>,
    transition: String,
    arguments: Json,
    revision: Option<i64>,
    request_id: Option<String>,
}

impl Call {
    /// The `start` of the machine of this name.
    pub fn start(machine: impl Into<String>) -> Self {
        Self { machine: Some(machine.into()), instance: None, ..Self::on("", "start") }
    }

    /// A transition of an instance, as it now stands.
    pub fn on(instance: impl Into<String>, transition: impl Into<String>) -> Self {
        let (instance, transition) = (Some(instance.into()), transition.into());
        Self { machine: None, instance, transition, arguments: Json::Null, revision: None, request_id: None }
    }

    /// A transition of the instance that `report` is about. It is refused if the instance has moved on since.
    pub fn after(report: &Report, transition: impl Into<String>) -> Self {
        Self { revision: report.revision(), ..Self::on(report.instance().unwrap_or_default(), transition) }
    }

    /// An object with a member for each parameter.
    pub fn arguments(self, arguments: impl Into<Json>) -> Self {
        Self { arguments: arguments.into(), ..self }
    }

    /// Refuses the call with `conflict` unless the instance is at this revision.
    pub fn revision(self, revision: i64) -> Self {
        Self { revision: Some(revision), ..self }
    }

    /// The same caller repeating the call with this id gets the first result again, and nothing runs twice.
    pub fn request_id(self, id: impl Into<String>) -> Self {
        Self { request_id: Some(id.into()), ..self }
    }

    pub(super) fn request<'r>(&'r self, caller: &'r Caller, dialogue: &'r Dialogue) -> Request<'r> {
        Request {
            caller: &caller.0,
            machine: self.machine.as_deref(),
            instance: self.instance.as_deref(),
            call: &self.transition,
            arguments: &self.arguments,
            revision: self.revision,
            guards_effects: false,
            request_id: self.request_id.as_deref(),
            dialogue,
        }
    }

    /// What two rounds of a tool must agree on for this to be the same call.
    pub(super) fn identity(&self) -> String {
        format!("{:?}", (&self.machine, &self.instance, &self.transition, self.arguments.canonical()))
    }
}

/// Leaves out the arguments, which may hold secrets.
impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Call");
        fields.field("instance", &self.instance).field("transition", &self.transition).finish_non_exhaustive()
    }
}
