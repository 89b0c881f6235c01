//! Brings a tool's schema close to that of the server behind the gate.
//!
//! A line of a doc comment may hold keywords that say what the type cannot. They only inform the agent. It is
//! the type that a call is held to, so what the type says stays.

use rmcp::model::JsonObject;
use serde_json::Value;

/// What such a line begins with.
pub(crate) const MARK: &str = "JSON Schema: ";
/// The keyword by which an `Option` offers `null`. Otherwise it is only optional, since some clients refuse a
/// schema with two types.
pub(crate) const NULLABLE: &str = "nullable";
/// A number with this many decimals stands for a double, so they are not worth a mention.
pub(crate) const DECIMALS: u8 = 18;
/// What the last line of a transition's doc comment begins with, if it is the tool's title.
pub(crate) const TITLE: &str = "Tool title: ";

/// The title, and the rest of the doc comment.
pub(super) fn titled(doc: &str) -> (Option<&str>, &str) {
    let doc = doc.trim();
    let (rest, last) = doc.rsplit_once('\n').unwrap_or(("", doc));
    last.strip_prefix(TITLE).map_or((None, doc), |title| (Some(title), rest.trim_end()))
}

pub(super) fn apply(schema: &mut JsonObject) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for property in properties.values_mut().filter_map(Value::as_object_mut) {
            let mut keywords = take_keywords(property);
            if keywords.shift_remove(NULLABLE).is_none() {
                drop_null(property);
            }
            apply(property);
            add(property, keywords);
        }
    }
    if let Some(Value::Object(items)) = schema.get_mut("items") {
        let keywords = take_keywords(items);
        apply(items);
        add(items, keywords);
    }
}

fn take_keywords(schema: &mut JsonObject) -> JsonObject {
    let (mut prose, mut keywords) = (Vec::new(), JsonObject::new());
    let decimals = format!("At most {DECIMALS} decimals.");
    for line in schema.get("description").and_then(Value::as_str).unwrap_or_default().lines() {
        match line.strip_prefix(MARK).and_then(|json| serde_json::from_str::<JsonObject>(json).ok()) {
            Some(given) => keywords.extend(given),
            None if line == decimals => {}
            None => prose.push(line),
        }
    }
    match prose.join("\n") {
        prose if prose.is_empty() => schema.shift_remove("description"),
        prose => schema.insert("description".to_owned(), prose.into()),
    };
    keywords
}

fn drop_null(schema: &mut JsonObject) {
    if let Some(kinds) =
        schema.get_mut("type").filter(|kinds| kinds.get(1).is_some_and(|kind| kind == "null"))
    {
        *kinds = kinds[0].take();
    }
    for keyword in ["enum", "anyOf"] {
        if let Some(Value::Array(cases)) = schema.get_mut(keyword) {
            cases.retain(|case| !case.is_null() && case.get("type").is_none_or(|kind| kind != "null"));
        }
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.shift_remove("default");
    }
}

fn add(schema: &mut JsonObject, keywords: JsonObject) {
    for (keyword, given) in keywords {
        match (schema.get_mut(&keyword), given) {
            (None, given) => drop(schema.insert(keyword, given)),
            (Some(Value::Object(items)), Value::Object(given)) if keyword == "items" => add(items, given),
            _ => {}
        }
    }
}
