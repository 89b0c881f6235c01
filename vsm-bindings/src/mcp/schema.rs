//! Looks things up in a tool's JSON Schema.

use std::sync::LazyLock;

use rmcp::model::JsonObject;
use serde_json::Value;

/// A longer chain of references is taken to be a loop.
pub const MOST_HOPS: usize = 16;
pub const COMBINATIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The schema behind local references and "this or null", and whether null was allowed on the way.
/// `None` if a reference leads nowhere.
pub fn resolve<'s>(mut schema: &'s JsonObject, root: &'s JsonObject) -> Option<(&'s JsonObject, bool)> {
    let mut is_nullable = false;
    for _ in 0..MOST_HOPS {
        if let Some(reference) = schema.get("$ref") {
            schema = follow(reference.as_str()?, root)?;
            continue;
        }
        let cases = COMBINATIONS.iter().find_map(|keyword| schema.get(*keyword)?.as_array());
        let (nulls, others): (Vec<_>, Vec<_>) =
            cases.into_iter().flatten().partition(|case| case.get("type").is_some_and(|kind| kind == "null"));
        is_nullable |= !nulls.is_empty();
        match others[..] {
            [Value::Object(only)] if !schema.contains_key("properties") => schema = only,
            _ => return Some((schema, is_nullable)),
        }
    }
    None
}

/// The schema that a `$ref` points to within `root`. Nothing is ever fetched.
pub fn follow<'s>(reference: &str, root: &'s JsonObject) -> Option<&'s JsonObject> {
    let Some(path) = reference.strip_prefix("#/") else { return (reference == "#").then_some(root) };
    // The root is a bare map and no `Value`, so its member is looked up here.
    let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    root.get(&first.replace("~1", "/").replace("~0", "~"))?.pointer(rest)?.as_object()
}

/// The items of a keyword whose value is an array.
pub fn list<'s>(schema: &'s JsonObject, keyword: &str) -> &'s [Value] {
    schema.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The names in `type`.
pub fn kinds(schema: &JsonObject) -> impl Iterator<Item = &str> {
    list(schema, "type").iter().chain(schema.get("type")).filter_map(Value::as_str)
}

/// An object's schema, and the schemas that it combines under `keywords`.
pub fn cases<'s>(
    object: &'s JsonObject,
    root: &'s JsonObject,
    keywords: &'static [&'static str],
) -> impl Iterator<Item = &'s JsonObject> {
    let combined = keywords.iter().flat_map(move |keyword| list(object, keyword));
    [object].into_iter().chain(combined.filter_map(move |case| Some(resolve(case.as_object()?, root)?.0)))
}

/// What the cases of an object's schema say of its member `name`.
pub fn descriptions<'s>(object: &'s JsonObject, root: &'s JsonObject, name: &str) -> Vec<&'s JsonObject> {
    static ANYTHING: LazyLock<JsonObject> = LazyLock::new(JsonObject::new);
    let described = cases(object, root, &COMBINATIONS).filter_map(|case| case.get("properties")?.get(name));
    described.map(|schema| schema.as_object().unwrap_or(&ANYTHING)).collect()
}

pub fn is_required(object: &JsonObject, root: &JsonObject, name: &str) -> bool {
    cases(object, root, &["allOf"]).flat_map(|case| list(case, "required")).any(|required| required == name)
}

/// The default, unless it is `null`.
pub fn default_of<'s>(schema: &'s JsonObject, root: &'s JsonObject) -> Option<&'s Value> {
    let default = schema.get("default").or_else(|| resolve(schema, root)?.0.get("default"));
    default.filter(|default| !default.is_null())
}

/// Whether the schema says explicitly that it takes `null`.
pub fn allows_null(schema: &JsonObject, root: &JsonObject) -> bool {
    resolve(schema, root).is_some_and(|(schema, is_nullable)| {
        is_nullable
            || kinds(schema).any(|kind| kind == "null")
            || list(schema, "enum").iter().any(Value::is_null)
            || schema.get("nullable").is_some_and(|flag| flag == true)
    })
}
