//! A call that the program makes by name.

use vsm_engine::engine::Request;

use super::Report;
use crate::{Caller, Json};

/// One step to take.
#[derive(Clone)]
#[must_use]
pub struct Call(pub(super) Request);

impl Call {
    /// The `start` of the machine of this name.
    pub fn start(machine: impl Into<String>) -> Self {
        Self(Request::start(Caller::local().for_engine(), machine))
    }

    /// A transition of an instance, as it now stands.
    pub fn on(instance: impl Into<String>, transition: impl Into<String>) -> Self {
        Self(Request::on(Caller::local().for_engine(), instance, transition))
    }

    /// A transition of the instance that `report` is about. It is refused if the instance has moved on since.
    pub fn after(report: &Report, transition: impl Into<String>) -> Self {
        Self(Request {
            revision: report.revision(),
            ..Self::on(report.instance().unwrap_or_default(), transition).0
        })
    }

    /// An object with a member for each parameter.
    pub fn arguments(self, arguments: impl Into<Json>) -> Self {
        Self(Request { arguments: arguments.into(), ..self.0 })
    }

    /// Refuses the call with `conflict` unless the instance is at this revision.
    pub fn revision(self, revision: i64) -> Self {
        Self(Request { revision: Some(revision), ..self.0 })
    }

    /// The same caller repeating the call with this id gets the first result again, and nothing runs twice.
    pub fn request_id(self, id: impl Into<String>) -> Self {
        Self(Request { request_id: Some(id.into()), ..self.0 })
    }

    /// What two rounds of a tool must agree on for this to be the same call.
    pub(super) fn identity(&self) -> String {
        format!("{:?}", (&self.0.machine, &self.0.instance, &self.0.call, self.0.arguments.canonical()))
    }
}

/// Leaves out the arguments, which may hold secrets.
impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Call");
        fields.field("instance", &self.0.instance).field("transition", &self.0.call).finish_non_exhaustive()
    }
}
