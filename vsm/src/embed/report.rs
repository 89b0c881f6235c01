//! A call's result, as a program reads it.

use crate::Json;

/// A call's result: its outcome, and the instance as it then stands. It has the members that a tool's result has.
#[derive(Clone, Debug)]
pub struct Report(pub(super) Json);

impl Report {
    pub(super) fn of(report: impl Into<vsm_engine::engine::Report>) -> Self {
        Self(report.into().into_json())
    }

    /// Whether the step was taken.
    pub fn is_ok(&self) -> bool {
        self.text("outcome") == Some("ok")
    }

    /// A member of the result, such as `state` or `reply`.
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.0.get(name)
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

    /// The whole result, as a tool would give it.
    pub fn into_json(self) -> Json {
        self.0
    }
}

/// So that a tool's body can return it.
impl rmcp::handler::server::tool::IntoCallToolResult for Report {
    fn into_call_tool_result(self) -> super::conversation::Response {
        use rmcp::model::CallToolResult;
        let wrap = if self.is_ok() { CallToolResult::structured } else { CallToolResult::structured_error };
        Ok(wrap(self.0.into_serde()).into())
    }
}
