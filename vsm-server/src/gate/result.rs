//! A step's result, as the server behind the gate might have given it.

use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject};
use vsm_core::Json;
use vsm_core::model::Transition;

use vsm_bindings::mcp::whole;
use vsm_engine::engine::{Error, Report};
use vsm_engine::store::StoreError;

pub(super) fn of_report(mut report: Report, transition: &Transition, instance: &str) -> CallToolResult {
    match (report.rejection.take(), report.text("code")) {
        (Some(words), Some("effect_failed" | "host_error")) => return failure(words),
        _ if !report.is_ok() => return refusal(&report, instance),
        _ => {}
    }
    match (report.get("reply").unwrap_or(&Json::Null), report.text("failed"), &transition.reply) {
        // A `catch` that says nothing must not pass for success.
        (Json::Null, Some(error), _) => failure(error.to_owned()),
        (Json::Null, None, None) => success("ok"),
        (Json::String(reply), ..) => success(reply),
        (reply, _, ty) => {
            let is_whole = ty.as_ref().is_some_and(whole::is_whole_result);
            is_whole.then(|| whole::from_json(reply)).flatten().unwrap_or_else(|| of_value(reply))
        }
    }
}

/// Not a refusal, which would promise that nothing has changed. The details are for the operator.
pub(super) fn of_error(error: &Error) -> CallToolResult {
    tracing::error!(%error, "a call failed");
    failure(match error {
        Error::Store(StoreError::Unconfirmed(_)) | Error::OutcomeNotStored { .. } => {
            "the call may or may not have taken effect; find out before you repeat it".to_owned()
        }
        _ => "the server is unavailable, so the call was not made; try again later".to_owned(),
    })
}

pub(super) fn failure(message: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(message)])
}

/// For arguments that are refused before the engine sees them.
pub(super) fn bad_input(problem: String) -> CallToolResult {
    let mut result = failure(problem);
    result.meta = Some(MetaObject(JsonObject::from_iter([("vsm/code".to_owned(), "bad_input".into())])));
    result
}

/// The code is for programs, and tells the gate's refusals from the errors of the server behind it.
fn refusal(report: &Report, instance: &str) -> CallToolResult {
    let code = report.text("code").or(report.text("outcome"));
    let message = match code {
        // The engine's own words speak of an argument that the agent never had.
        Some("unknown_instance") => Some("this caller has no instance here"),
        // With no state in the result, "nothing has changed" would pass for the fate of the first copy.
        _ if report.text("person") == Some("replayed") => {
            Some("this repeats a call that may have taken effect; find out before you make it again")
        }
        _ => report.text("message"),
    };
    let way_out = (code == Some("in_doubt")).then(|| {
        format!(
            "Tell the person to find out whether it happened, and then to run `vsm resolve {instance} --ok RESULT` \
             or `vsm resolve {instance} --err WHY`, with this server's `--store` if it has one."
        )
    });
    let help = way_out.as_deref().or(report.text("help"));
    let mut result = failure(message.into_iter().chain(help).collect::<Vec<_>>().join("\n"));
    result.meta = Some(MetaObject(JsonObject::from_iter([("vsm/code".to_owned(), code.into())])));
    result
}

fn success(text: &str) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(text)])
}

/// Before 2026, structured content can only be an object.
fn of_value(reply: &Json) -> CallToolResult {
    let mut result = success(&reply.to_string());
    result.structured_content =
        matches!(reply, Json::Object(_)).then(|| vsm_bindings::mcp::numbers::pack(reply));
    result
}
