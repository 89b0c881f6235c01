//! A tool's result as a whole, for a machine that passes it on.

use rmcp::model::CallToolResult;
use vsm_core::{Json, Type};

const CONTENT: &str = "content";
const STRUCTURED: &str = "structuredContent";

/// Whether the type is a struct with just the members of a tool's result.
pub fn is_whole_result(ty: &Type) -> bool {
    let Type::Struct(declared) = crate::required(ty) else { return false };
    let has = |name| declared.fields.iter().any(|field| field.json_name == name);
    declared.fields.len() == 2 && has(CONTENT) && has(STRUCTURED)
}

pub(super) fn to_json(result: CallToolResult) -> Json {
    let content = serde_json::to_value(result.content).unwrap_or_default();
    let structured = result.structured_content.map(super::numbers::unpack);
    Json::object([(CONTENT, content.into()), (STRUCTURED, structured.into())])
}

/// `None` if the value is not of that shape after all.
pub fn from_json(whole: &Json) -> Option<CallToolResult> {
    let mut result = CallToolResult::success(serde_json::from_str(&whole.get(CONTENT)?.to_string()).ok()?);
    result.structured_content =
        Some(whole.get(STRUCTURED)?).filter(|it| !it.is_null()).map(super::numbers::pack);
    Some(result)
}

pub fn first_text(whole: &Json) -> Option<&str> {
    whole.get(CONTENT)?.as_array()?.first()?.get("text")?.as_str()
}
