//! Finds the answer in a tool's result, which may hold it as text, as structured content, or as both.

use rmcp::model::CallToolResult;
use vsm_core::{Json, Type};

use super::numbers::unpack;
use super::whole;
use crate::output::read_output;
use crate::{Answer, Limits, required};

pub(super) fn read(result: CallToolResult, declared: Option<&Type>, limits: &Limits) -> Answer {
    let texts: Vec<_> =
        result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str())).collect();
    if result.is_error == Some(true) {
        let details = result.structured_content.map(|details| unpack(details).to_string());
        let message = Some(texts.join("\n")).filter(|text| !text.is_empty()).or(details);
        return Answer::Failed(message.unwrap_or_else(|| "the tool reported an error".to_owned()));
    }
    let value = match declared {
        Some(ty) if whole::is_whole_result(ty) => whole::to_json(result),
        _ => value_of(&texts, result.structured_content, declared),
    };
    if declared.is_some() && value.to_string().len() > limits.max_answer_bytes {
        return Answer::unknown(limits.too_long());
    }
    Answer::Value(value)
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
