//! What the client is told when a tool's body fails.

use rmcp::handler::server::tool::IntoCallToolResult;
use rmcp::model::CallToolResult;
use serde_json::json;

use super::conversation::Response;
use super::notes::Notes;
use crate::{Error, ErrorKind};

/// A result with `isError`, in the shape of the machines' own.
impl IntoCallToolResult for Error {
    fn into_call_tool_result(self) -> Response {
        failed(self, &Notes::default())
    }
}

/// What concerns only the operator goes to the log.
pub(super) fn failed(error: Error, notes: &Notes) -> Response {
    let (outcome, code, message) = match error.kind() {
        ErrorKind::BadInput => ("refused", "bad_input", error.to_string()),
        ErrorKind::Declined => ("refused", "declined", error.to_string()),
        ErrorKind::Unanswered => ("refused", "awaiting_person", error.to_string()),
        // Only that one call was refused, and the tool may have made others.
        ErrorKind::Refused => {
            ("error", error.refusal().map_or("failed", |it| it.kind().as_str()), error.to_string())
        }
        ErrorKind::Custom => ("error", "failed", error.to_string()),
        kind => {
            tracing::error!(%error, "a call failed");
            if kind == ErrorKind::Unconfirmed {
                return in_doubt("a step may have been taken", notes);
            }
            ("error", "unavailable", "the call failed; an operator must read the server's log".to_owned())
        }
    };
    match notes.stepped() {
        None => Ok(CallToolResult::structured_error(
            json!({"outcome": outcome, "code": code, "message": message}),
        )
        .into()),
        Some(_) => unfinished(code, &format!("{message}; earlier steps of this call stand"), notes),
    }
}

pub(super) fn in_doubt(message: &str, notes: &Notes) -> Response {
    unfinished("unconfirmed", message, notes)
}

/// Not a refusal, which would promise that nothing has changed.
fn unfinished(code: &str, message: &str, notes: &Notes) -> Response {
    let (message, instances) =
        (format!("{message}; check before calling again"), notes.stepped().unwrap_or_default());
    let result = json!({"outcome": "error", "code": code, "message": message, "instances": instances});
    Ok(CallToolResult::structured_error(result).into())
}
