//! Takes from an agent's arguments the part that the machine reads.
//!
//! A member that no parameter names is taken out if the server's schema allows it, and the binding later sends it
//! from the agent's own call. Any other stays in, and the engine refuses it as unknown.

use rmcp::model::JsonObject;
use serde_json::Value;
use vsm_bindings::mcp::schema::{COMBINATIONS, cases, descriptions, list, resolve};
use vsm_bindings::required;
use vsm_core::model::Transition;
use vsm_core::show::excerpt;
use vsm_core::types::Field;
use vsm_core::{Json, Type};
use vsm_engine::engine::check_depth;

use crate::pins::Pin;

pub(super) fn for_machine(sent: &Json, transition: &Transition, pin: &Pin) -> Result<Json, String> {
    check_depth("args", &[], Some(sent)).map_err(|problems| problems.to_string())?;
    let root = &*pin.definition.input_schema;
    let fields =
        transition.parameters.iter().map(|parameter| (pin.argument(&parameter.field), &parameter.field));
    object(sent, &fields.collect::<Vec<_>>(), resolve(root, root).map_or(root, |(schema, _)| schema), root)
}

/// Each field comes with the agent's name for it.
fn object(
    sent: &Json,
    fields: &[(&str, &Field)],
    schema: &JsonObject,
    root: &JsonObject,
) -> Result<Json, String> {
    let mut named: Vec<&str> = fields.iter().flat_map(|(name, field)| [*name, &field.json_name]).collect();
    for case in cases(schema, root, &COMBINATIONS) {
        let properties = case.get("properties").and_then(Value::as_object);
        named.extend(properties.into_iter().flat_map(|properties| properties.keys().map(String::as_str)));
        named.extend(list(case, "required").iter().filter_map(Value::as_str));
    }
    let mut members = Vec::new();
    for (name, given) in sent.members() {
        if let Some((_, field)) = fields.iter().find(|(own, _)| own == name) {
            let described = descriptions(schema, root, name).first().copied();
            members.push((field.json_name.clone(), value(given, &field.ty, described, root)?));
        } else if let Some((own, _)) = fields.iter().find(|(_, field)| field.json_name == *name) {
            return Err(too_alike(name, own));
        } else if named.contains(&name.as_str()) || name == "__proto__" || !allows_other(schema, root) {
            // In JavaScript, the members of `__proto__` can pass for the object's own.
            members.push((name.clone(), given.clone()));
        } else if let Some(own) = named.iter().find(|own| letters(own).eq(letters(name))) {
            return Err(too_alike(name, own));
        }
    }
    Ok(Json::Object(members))
}

fn value(sent: &Json, ty: &Type, schema: Option<&JsonObject>, root: &JsonObject) -> Result<Json, String> {
    let Some((schema, _)) = schema.and_then(|schema| resolve(schema, root)) else { return Ok(sent.clone()) };
    match (sent, required(ty)) {
        (Json::Object(_), Type::Struct(declared)) => {
            let fields: Vec<_> =
                declared.fields.iter().map(|field| (field.json_name.as_str(), field)).collect();
            object(sent, &fields, schema, root)
        }
        (Json::Array(items), Type::List { item, .. }) => {
            let schema = schema.get("items").and_then(Value::as_object);
            items.iter().map(|it| value(it, item, schema, root)).collect::<Result<_, _>>().map(Json::Array)
        }
        _ => Ok(sent.clone()),
    }
}

/// Whether an object may have a member that its schema does not name. Only the server can say which names its
/// patterns match, since each library reads them in its own way.
fn allows_other(schema: &JsonObject, root: &JsonObject) -> bool {
    let is_open = |case: &JsonObject| {
        let patterns = case.get("patternProperties").and_then(Value::as_object);
        let others = case.get("additionalProperties").or(case.get("unevaluatedProperties"));
        patterns.into_iter().flatten().any(|(_, allowed)| allowed != false)
            || others.is_none_or(|it| it != false)
    };
    let mut alternatives = cases(schema, root, &["anyOf", "oneOf"]).skip(1).peekable();
    cases(schema, root, &["allOf"]).all(is_open)
        && (alternatives.peek().is_none() || alternatives.any(is_open))
}

/// Some servers match names whatever their case or separators, and would take `Force` for the `force` that a
/// rule did not see.
fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

fn too_alike(name: &str, own: &str) -> String {
    format!(
        "`{}` could be taken for `{}`; spell it as the tool does, or leave it out",
        excerpt(name),
        excerpt(own)
    )
}
