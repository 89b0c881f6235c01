//! A step's result, as the server behind the gate might have given it.

use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject};
use vsm_bindings::mcp::whole;
use vsm_core::eval::RefusalCode;
use vsm_core::footprint::Footprint;
use vsm_core::model::Transition;
use vsm_core::{Json, Machine, Type};
use vsm_engine::engine::{Error, NoAnswer, Outcome, Refused, Report};

pub(super) fn of_report(report: Report, machine: &Machine, transition: &Transition) -> CallToolResult {
    let (reply, failed) = match report.outcome {
        Outcome::Ok { reply, failed } => (reply.unwrap_or_default(), failed),
        Outcome::Refused(Refused { host_error: Some(error), .. }) => return failure(error),
        _ if machine.states.iter().any(|it| it.is_final && Some(&it.name) == report.state.as_ref()) => {
            let name = &machine.name;
            let help = format!(
                "An operator can begin afresh with `vsm prune --unfinished --older-than 0s --machine {name}`."
            );
            return refusal(&report.with_help(help));
        }
        _ => return refusal(&report),
    };
    match (reply, failed, &transition.reply) {
        // A `catch` that says nothing, or passes the error on, must not pass for success.
        (Json::Null, Some(error), _) => failure(error),
        (Json::String(reply), Some(error), _) if reply == error => failure(error),
        (Json::Null, None, None) => success("ok"),
        (Json::Null, None, Some(ty))
            if !matches!(ty.base(), Type::Option(_) | Type::Json) && catches_query(machine, transition) =>
        {
            failure("the call gave no answer".to_owned())
        }
        (Json::String(reply), ..) => success(&reply),
        (reply, _, ty) => {
            let is_whole = ty.as_ref().is_some_and(whole::is_whole_result);
            is_whole.then(|| whole::from_json(&reply)).flatten().unwrap_or_else(|| of_value(&reply))
        }
    }
}

fn catches_query(machine: &Machine, transition: &Transition) -> bool {
    let id = machine.transition_named(&transition.json_name);
    id.is_some_and(|id| {
        Footprint::of_transition(machine, id).queries.iter().any(|&query| machine[query].catches())
    })
}

pub(super) fn of_error(error: &Error) -> CallToolResult {
    failure(error.for_caller().message.to_owned())
}

pub(super) fn failure(message: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(message)])
}

/// For arguments that are refused before the engine sees them.
pub(super) fn bad_input(problem: String) -> CallToolResult {
    with_code(failure(problem), RefusalCode::BadInput.as_str())
}

fn refusal(report: &Report) -> CallToolResult {
    let message = match (report.code(), report.person()) {
        // The engine's own words speak of an argument that the agent never had.
        (Some(RefusalCode::UnknownInstance), _) => "this caller has no instance here",
        (_, Some(NoAnswer::Replayed)) => {
            "this repeats a call that may have taken effect; find out before you make it again"
        }
        _ => report.outcome.message(),
    };
    let (outcome, code) = report.outcome.kind_and_code();
    let lines: Vec<_> = [message].into_iter().chain(report.help.as_deref()).collect();
    with_code(failure(lines.join("\n")), code.unwrap_or(outcome.as_str()))
}

/// The code is for programs, and tells the gate's refusals from the errors of the server behind it.
fn with_code(mut result: CallToolResult, code: &str) -> CallToolResult {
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
