//! A tool's result as a whole, for a machine that passes it on.

use rmcp::model::CallToolResult;
use vsm_core::types::StructType;
use vsm_core::types::tool_result::{CONTENT, STRUCTURED};
use vsm_core::{Json, Machine, Type};

/// Whether the type is `ToolResult`, or an `Option` of it.
pub fn is_whole_result(ty: &Type) -> bool {
    crate::required(ty).is_tool_result()
}

/// The struct that earlier versions took for the whole result. Read as any other struct, no answer would fit it.
pub fn old_struct(ty: &Type) -> Option<&StructType> {
    let Type::Struct(declared) = crate::required(ty) else { return None };
    let has = |name| declared.fields.iter().any(|field| field.json_name == name);
    (!is_whole_result(ty) && declared.fields.len() == 2 && has(CONTENT) && has(STRUCTURED))
        .then_some(declared)
}

/// What to do about a machine in the form that earlier versions imported.
pub fn upgrade_advice(machine: &Machine) -> String {
    let file = machine.sources.files.first().map_or("", |file| &file.path);
    format!("run `vsm import --upgrade {file}`, which keeps your rules")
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
