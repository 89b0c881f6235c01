//! Finds the answer in a tool's result, which may hold it as text, as structured content, or as both.

use rmcp::ServiceError;
use vsm_core::types::tool_result::{CONTENT, STRUCTURED};
use vsm_core::{Json, Type};

use super::failure::Failure;
use super::numbers::{pack, unpack};
use super::whole;
use crate::output::read_output;
use crate::{Answer, Limits, required};

/// Fails if it is not a tool's result.
pub(super) fn read(result: &Json, declared: Option<&Type>, limits: &Limits) -> Result<Answer, Failure> {
    if result.get(CONTENT).is_none() && ["task", "taskId"].iter().any(|name| result.get(name).is_some()) {
        return Err(Failure::unknown("began a task instead of answering"));
    }
    let texts = texts(result).ok_or(ServiceError::UnexpectedResponse)?;
    let structured = result.get(STRUCTURED).filter(|it| !it.is_null());
    if whole::is_error(result) {
        let message =
            Some(texts.join("\n")).filter(|text| !text.is_empty()).or(structured.map(Json::to_string));
        return Ok(Answer::Failed(message.unwrap_or_else(|| "the tool reported an error".to_owned())));
    }
    Ok(match declared {
        Some(ty) if whole::is_whole_result(ty) => limited(whole::value(result), limits),
        Some(_) => limited(value_of(&texts, structured.map(pack), declared), limits),
        None => Answer::Value(Json::Null),
    })
}

pub(super) fn limited(value: Json, limits: &Limits) -> Answer {
    if value.to_string().len() > limits.max_answer_bytes {
        return Answer::unknown(limits.too_long());
    }
    Answer::Value(value)
}

/// `None` if the result has not the shape of a tool's.
fn texts(result: &Json) -> Option<Vec<&str>> {
    let given = |name| result.get(name).filter(|value| !value.is_null());
    let is_tools = [CONTENT, STRUCTURED, "isError"].iter().any(|name| result.get(name).is_some())
        || result.members().iter().all(|(name, _)| name == "_meta");
    if !is_tools || !matches!(given("isError"), None | Some(Json::Bool(_))) {
        return None;
    }
    let mut texts = Vec::new();
    for block in given(CONTENT).map_or(Some(&[][..]), Json::as_array)? {
        if block.get("type")?.as_str()? == "text" {
            texts.push(block.get("text")?.as_str()?);
        }
    }
    Some(texts)
}

fn value_of(texts: &[&str], structured: Option<serde_json::Value>, declared: Option<&Type>) -> Json {
    let wanted = declared.map(required);
    let text = texts.join("\n");
    let from_text = || match (wanted, texts) {
        (Some(Type::Text(_)), [_, ..]) => text.as_str().into(),
        // Some servers send a list as one block for each item.
        (Some(Type::List { item, .. } | Type::Set(item)), [] | [_, _, ..]) => {
            Json::array(texts.iter().map(|text| read_output(text, Some(item))))
        }
        _ => read_output(&text, declared),
    };
    let Some(structured) = structured else { return from_text() };
    let value = match unwrapped(structured, wanted) {
        serde_json::Value::String(inner) if inner == text && !texts.is_empty() => return from_text(),
        value => value,
    };
    let is_plain = !matches!(
        wanted,
        Some(
            Type::Json
                | Type::Struct(_)
                | Type::Enum(_)
                | Type::Map { .. }
                | Type::List { .. }
                | Type::Set(_)
        )
    );
    // Where both say the same, the text has digits that the structured copy lost on its way here.
    let is_repeated = serde_json::from_str(&text).is_ok_and(|repeated: serde_json::Value| repeated == value);
    let is_unfit = is_plain && !texts.is_empty() && (value.is_object() || value.is_array());
    if is_repeated && !value.is_string() && !value.is_null() || is_unfit {
        from_text()
    } else {
        unpack(value)
    }
}

/// Structured content had to be an object until 2026, so servers wrap other values as `{"result": …}`.
fn unwrapped(structured: serde_json::Value, wanted: Option<&Type>) -> serde_json::Value {
    let is_meant = matches!(wanted, Some(Type::Struct(declared))
        if declared.fields.iter().any(|field| field.json_name == "result"));
    match structured {
        serde_json::Value::Object(mut members) if members.len() == 1 && !is_meant => {
            members.remove("result").unwrap_or_else(|| members.into())
        }
        other => other,
    }
}
