//! A tool's result as a whole, for a machine that passes it on.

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

/// The `ToolResult` in a tool's result.
pub(super) fn value(result: &Json) -> Json {
    let content = result.get(CONTENT).filter(|it| !it.is_null()).cloned().unwrap_or(Json::Array(Vec::new()));
    Json::object([(CONTENT, content), (STRUCTURED, result.get(STRUCTURED).cloned().into())])
}

/// What a tool's result has beyond its `ToolResult`. An error has none, so all of it is left.
pub(super) fn remainder(result: &Json) -> Json {
    let is_in_value =
        |(name, value): &(String, Json)| name == CONTENT || (name == STRUCTURED && !value.is_null());
    let is_error = is_error(result);
    Json::object(result.members().iter().filter(|member| is_error || !is_in_value(member)).cloned())
}

/// The tool's result that a `ToolResult` and its remainder came from.
pub fn joined(value: &Json, remainder: Option<&Json>) -> Json {
    let own = value.members().iter().filter(|(_, member)| !member.is_null());
    let others = remainder.map_or(&[][..], Json::members).iter();
    let others = others.filter(|(name, _)| value.get(name).is_none_or(Json::is_null));
    Json::object(own.chain(others).cloned())
}

pub fn is_error(result: &Json) -> bool {
    result.get("isError") == Some(&Json::Bool(true))
}

/// Takes out what only concerns vsm's own connection with the server, and what could pass for vsm's word.
pub(super) fn without_protocol_members(result: Json) -> Json {
    let Json::Object(mut members) = result else { return result };
    members.retain_mut(|(name, value)| match (name.as_str(), value) {
        ("resultType" | "ttlMs" | "cacheScope", _) => false,
        ("_meta", Json::Object(meta)) if !meta.is_empty() => {
            meta.retain(|(key, _)| !key.starts_with("vsm/") && key != "io.modelcontextprotocol/serverInfo");
            !meta.is_empty()
        }
        _ => true,
    });
    Json::Object(members)
}

pub fn first_text(whole: &Json) -> Option<&str> {
    whole.get(CONTENT)?.as_array()?.first()?.get("text")?.as_str()
}
