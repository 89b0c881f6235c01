//! A call's result, as its caller is shown it.

use vsm_core::eval::{Refusal, RefusalCode};
use vsm_core::result::{Members, View, refusal_members};
use vsm_core::show::excerpt;
use vsm_core::{Json, Machine};

use super::instance::Instance;
use crate::store::StoreError;

/// A call's result: its outcome, and the instance as it then stands.
#[derive(Clone, Debug)]
pub struct Report {
    members: Members,
    /// The host's own words, if it rejected the effect or query that the call is about. They are not stored.
    pub rejection: Option<String>,
}

impl Report {
    /// Whether the step was taken.
    pub fn is_ok(&self) -> bool {
        self.members.first().is_some_and(|(_, outcome)| outcome.as_str() == Some("ok"))
    }

    /// A member of the result, such as `state` or `reply`.
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.members.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// A member that is text, such as `code` or `message`.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    /// `None` if the call reached no instance.
    pub fn instance(&self) -> Option<&str> {
        self.text("instance")
    }

    /// The name of the instance's state.
    pub fn state(&self) -> Option<&str> {
        self.text("state")
    }

    /// How many steps the instance has taken.
    pub fn revision(&self) -> Option<i64> {
        if let Json::Number(number) = self.get("revision")? { number.as_str().parse().ok() } else { None }
    }

    #[doc(hidden)]
    pub fn from_json(json: Json) -> Self {
        Self::of(if let Json::Object(members) = json { members } else { Vec::new() })
    }

    /// The whole result, as a tool would give it.
    pub fn into_json(self) -> Json {
        Json::Object(self.members)
    }

    fn of(members: Members) -> Self {
        Self { members, rejection: None }
    }

    pub(super) fn rejected_with(self, rejection: Option<String>) -> Self {
        Self { rejection, ..self }
    }

    /// `members` says how the call ended.
    pub(super) fn about(instance: &Instance, mut members: Members, shows_hidden: bool) -> Self {
        members.extend(instance.view(shows_hidden).members());
        let report = Self::of(members);
        let report = report.with("instance", &*instance.id).with("revision", Json::number(instance.revision));
        if !instance.version.is_superseded {
            return report;
        }
        let note = "this instance runs another version of the machine than the tools describe; \
            `next` has its calls, and a refusal names their arguments";
        report.with("version", instance.version.id.as_str()).with("note", note)
    }

    /// For a call that reached no instance.
    pub fn without_instance(machine: Option<&Machine>, mut members: Members) -> Self {
        let report = match machine {
            Some(machine) => {
                let view = View { machine, configuration: None, shows_hidden: false, is_frozen: false };
                members.extend(view.members());
                Self::of(members)
            }
            None => Self::of(members)
                .with("state", Json::Null)
                .with("data", Json::Object(Vec::new()))
                .with("established", Json::Object(Vec::new()))
                .with("next", Json::Array(Vec::new())),
        };
        report.with("instance", Json::Null).with("revision", Json::Null)
    }

    /// The same whether the instance is missing or belongs to someone else.
    pub(super) fn unknown_instance(machine: Option<&Machine>, id: &str) -> Self {
        let id = excerpt(id);
        let of = machine.map(|machine| format!(" of `{}`", machine.name)).unwrap_or_default();
        let message = format!("there is no instance `{id}`{of}; pass the `instance` that `start` gave");
        Self::without_instance(machine, refused(RefusalCode::UnknownInstance, message))
    }

    pub fn with(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.members.push((name.to_owned(), value.into()));
        self
    }

    pub(super) fn to_stored(&self) -> String {
        Json::Object(self.members.clone()).to_string()
    }

    pub fn from_stored(text: &str) -> Result<Self, StoreError> {
        match Json::parse(text) {
            Ok(Json::Object(members)) => Ok(Self::of(members)),
            _ => Err(StoreError::Damaged("the result kept for a `request_id` is unreadable".to_owned())),
        }
    }
}

pub fn refused(code: RefusalCode, message: impl Into<String>) -> Members {
    refusal_members(&Refusal::new(code, message))
}

pub fn succeeded() -> Members {
    vec![("outcome".to_owned(), "ok".into())]
}

/// So that an embedder's own tool can end with a step's result.
impl rmcp::handler::server::tool::IntoCallToolResult for Report {
    fn into_call_tool_result(self) -> Result<rmcp::model::CallToolResponse, rmcp::ErrorData> {
        use rmcp::model::CallToolResult;
        let result = if self.is_ok() { CallToolResult::structured } else { CallToolResult::structured_error };
        Ok(result(self.into_json().into_serde()).into())
    }
}
