//! A step's result, as the server behind the gate might have given it.

use rmcp::model::{CallToolResult, ContentBlock, ErrorCode, JsonObject, MetaObject};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::json;
use vsm_bindings::mcp::whole;
use vsm_core::eval::RefusalCode;
use vsm_core::footprint::Footprint;
use vsm_core::model::Transition;
use vsm_core::{Json, Machine, Type};
use vsm_engine::engine::{NoAnswer, Outcome, Refused, Report};

use super::questions::{with, with_marked_message, with_own_link_id};
use crate::wire;

/// The error by which a legacy server asks for links to be opened first.
const LINKS_REQUIRED: i32 = -32042;
/// The member of `_meta`, or of an error's `data`, that tells the gate's refusals from the errors of a server.
const CODE: &str = "vsm/code";
/// The member beside it that names the `rule` which refused.
const RULE: &str = "vsm/rule";

type Context = RequestContext<RoleServer>;

/// Fails with the server's own error, if that is what the step passed on.
pub(super) fn of_report(
    mut report: Report,
    (machine, transition): (&Machine, &Transition),
    context: &Context,
) -> Result<CallToolResult, ErrorData> {
    let remainder = report.remainder.take();
    let remainder = remainder.as_ref();
    let rest = remainder.and_then(|remainder| remainder.get("result"));
    let hosts_error =
        |text: String| match (server_error(remainder, context), rest.filter(|it| whole::is_error(it))) {
            (Some(error), _) => Err(error),
            (_, Some(result)) => as_written(result.clone(), context),
            _ => Ok(failure(text)),
        };
    let (reply, failed) = match report.outcome {
        Outcome::Ok { reply, failed } => (reply.unwrap_or_default(), failed),
        Outcome::Refused(Refused { host_error: Some(error), message, .. }) => {
            return hosts_error(if error.is_empty() { message } else { error });
        }
        Outcome::Unconfirmed { message } if remainder.is_some() => return hosts_error(message),
        _ => {
            let is_final =
                machine.states.iter().any(|it| it.is_final && Some(&it.name) == report.state.as_ref());
            let name = &machine.name;
            let help = format!(
                "An operator can begin afresh with `vsm prune --unfinished --older-than 0s --machine {name}`."
            );
            let report = if is_final { report.with_help(help) } else { report };
            let (message, code) = refusal(&report);
            let mut result = failure(message);
            result.meta = Some(MetaObject(cause(&report, code)));
            return Ok(result);
        }
    };
    match (reply, failed, &transition.reply) {
        // A `catch` that says nothing, or passes the error on, must not pass for success.
        (Json::Null, Some(error), _) => hosts_error(error),
        (Json::String(reply), Some(error), _) if reply == error => hosts_error(error),
        (Json::Null, None, None) => Ok(success("ok")),
        (Json::Null, None, Some(ty))
            if !matches!(ty.base(), Type::Option(_) | Type::Json) && catches_query(machine, transition) =>
        {
            Ok(failure("the call gave no answer".to_owned()))
        }
        (Json::String(reply), ..) => Ok(success(&reply)),
        (reply, failed, Some(ty)) if whole::is_whole_result(ty) && has_blocks(&reply) => as_written(
            whole::joined(&reply, rest.filter(|it| failed.is_none() && !whole::is_error(it))),
            context,
        ),
        (reply, ..) => as_written(of_value(reply), context),
    }
}

/// The result of a request for resources, prompts or completions. These have no `isError`, so a refusal is an error.
pub(super) fn of_request(report: Report, context: &Context) -> Result<Json, ErrorData> {
    match report.outcome {
        Outcome::Ok { reply: Some(result @ Json::Object(_)), failed: None } => Ok(result),
        Outcome::Ok { failed: Some(error), .. }
        | Outcome::Refused(Refused { host_error: Some(error), .. }) => {
            Err(server_error(report.remainder.as_ref(), context)
                .unwrap_or_else(|| ErrorData::internal_error(error, None)))
        }
        Outcome::Ok { .. } => Err(ErrorData::internal_error("the step did not reply with a result", None)),
        _ => {
            let (message, code) = refusal(&report);
            let is_invalid = code == RefusalCode::BadInput.as_str();
            let number = if is_invalid { ErrorCode::INVALID_PARAMS } else { ErrorCode::INTERNAL_ERROR };
            Err(ErrorData::new(number, message, Some(json!(cause(&report, code)))))
        }
    }
}

pub(super) fn is_legacy(context: &Context) -> bool {
    context.protocol_version().is_none_or(|version| version.has_initialize())
}

/// `None` if the remainder is not of a JSON-RPC error, or of one that this client must not be sent.
fn server_error(remainder: Option<&Json>, context: &Context) -> Option<ErrorData> {
    let (error, server) = (remainder?.get("error")?, remainder?.get("server")?.as_str()?);
    let code = error.get("code")?.to_string().parse().ok()?;
    let mut data = error.get("data").map(|data| with(data.clone(), CODE, None));
    if code == LINKS_REQUIRED {
        let links = data.as_ref().filter(|_| is_legacy(context))?.get("elicitations")?.as_array()?.iter();
        let links =
            Json::array(links.map(|link| with_own_link_id(with_marked_message(link.clone(), server))));
        data = data.map(|data| with(data, "elicitations", Some(links)));
    }
    let data = data.map(|data| wire::value(data, context));
    Some(ErrorData::new(ErrorCode(code), error.get("message")?.as_str()?.to_owned(), data))
}

fn as_written(mut result: Json, context: &Context) -> Result<CallToolResult, ErrorData> {
    // Before 2026, structured content can only be an object.
    let is_unfit = |structured: &&Json| !matches!(structured, Json::Object(_)) && is_legacy(context);
    if let Some(structured) = result.get("structuredContent").filter(is_unfit).cloned() {
        let blocks = result.get("content").and_then(Json::as_array).unwrap_or_default();
        let content = if blocks.is_empty() && !structured.is_null() {
            text_blocks(&structured)
        } else {
            Json::Array(blocks.to_vec())
        };
        result = with(with(result, "structuredContent", None), "content", Some(content));
    }
    wire::answer_with(result, CallToolResult::success(Vec::new()), context)
}

/// A `ToolResult` that the machine has put together may hold anything.
fn has_blocks(reply: &Json) -> bool {
    let is_block = |block: &Json| block.get("type").and_then(Json::as_str).is_some();
    reply.get("content").and_then(Json::as_array).is_some_and(|blocks| blocks.iter().all(is_block))
}

fn catches_query(machine: &Machine, transition: &Transition) -> bool {
    let id = machine.transition_named(&transition.json_name);
    id.is_some_and(|id| {
        Footprint::of_transition(machine, id).queries.iter().any(|&query| machine[query].catches())
    })
}

pub(super) fn failure(message: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(message)])
}

/// For arguments that are refused before the engine sees them.
pub(super) fn bad_input(problem: String) -> CallToolResult {
    with_code(failure(problem), RefusalCode::BadInput.as_str())
}

pub(super) fn unknown_tool(message: String) -> CallToolResult {
    with_code(failure(message), RefusalCode::UnknownCall.as_str())
}

/// The message and the code.
fn refusal(report: &Report) -> (String, &'static str) {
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
    (lines.join("\n"), code.unwrap_or(outcome.as_str()))
}

fn cause(report: &Report, code: &str) -> JsonObject {
    let rule = report.outcome.rule().map(|rule| (RULE.to_owned(), rule.into()));
    [(CODE.to_owned(), code.into())].into_iter().chain(rule).collect()
}

fn with_code(mut result: CallToolResult, code: &str) -> CallToolResult {
    result.meta = Some(MetaObject(JsonObject::from_iter([(CODE.to_owned(), code.into())])));
    result
}

fn success(text: &str) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(text)])
}

fn of_value(reply: Json) -> Json {
    let content = ("content", text_blocks(&reply));
    let structured = matches!(reply, Json::Object(_)).then_some(("structuredContent", reply));
    Json::object([content].into_iter().chain(structured).chain([("isError", false.into())]))
}

fn text_blocks(value: &Json) -> Json {
    Json::array([Json::object([("type", "text".into()), ("text", value.to_string().into())])])
}
