//! What a schema says and a type cannot. It goes in a doc comment, from which the gate gives it to the agent.

use rmcp::model::JsonObject;
use serde_json::Value;

use crate::gate::keywords::MARK;
use vsm_bindings::mcp::schema::follow;

/// References can make a small schema stand for a vast one.
const MOST_REFERENCES: usize = 64;
const DEEPEST: usize = 40;
/// Their values are data, in which `$ref` is a name like any other.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];

pub(super) fn doc(description: Option<&str>, mut unsaid: JsonObject) -> String {
    unsaid.retain(|keyword, _| {
        !["description", "title", "$schema", "$defs", "definitions"].contains(&keyword.as_str())
    });
    let unsaid = (!unsaid.is_empty()).then(|| format!("{MARK}{}", Value::Object(unsaid)));
    description.map(str::trim).into_iter().chain(unsaid.as_deref()).collect::<Vec<_>>().join("\n")
}

pub(super) fn any_of(schemas: &[&Value]) -> JsonObject {
    match schemas {
        [Value::Object(only)] => only.clone(),
        [] | [_] => JsonObject::new(),
        _ => JsonObject::from_iter([("anyOf".to_owned(), schemas.iter().copied().cloned().collect())]),
    }
}

/// Without references, since the gate's schema has nothing for them to point at. One that recurs allows anything.
pub(super) fn inlined(schema: &JsonObject, root: &JsonObject) -> JsonObject {
    Inliner { root, within: Vec::new(), references_left: MOST_REFERENCES }.object(schema, 0)
}

struct Inliner<'s> {
    root: &'s JsonObject,
    within: Vec<&'s str>,
    references_left: usize,
}

impl<'s> Inliner<'s> {
    fn object(&mut self, schema: &'s JsonObject, depth: usize) -> JsonObject {
        let reference = schema.get("$ref").and_then(Value::as_str);
        let is_followed = |reference: &&str| {
            !self.within.contains(reference) && self.references_left > 0 && depth < DEEPEST
        };
        let mut inlined = JsonObject::new();
        if let Some((reference, target)) =
            reference.filter(is_followed).and_then(|it| Some((it, follow(it, self.root)?)))
        {
            self.references_left -= 1;
            self.within.push(reference);
            inlined = self.object(target, depth);
            self.within.pop();
        }
        for (keyword, value) in schema.iter().filter(|(keyword, _)| reference.is_none() || *keyword != "$ref")
        {
            let value = match value {
                Value::Object(named) if keyword == "properties" => {
                    named.iter().map(|(name, schema)| (name.clone(), self.value(schema, depth + 2))).collect()
                }
                data if DATA.contains(&keyword.as_str()) => data.clone(),
                other => self.value(other, depth + 1),
            };
            inlined.insert(keyword.clone(), value);
        }
        inlined
    }

    fn value(&mut self, value: &'s Value, depth: usize) -> Value {
        match value {
            Value::Object(schema) => self.object(schema, depth).into(),
            Value::Array(items) => items.iter().map(|item| self.value(item, depth + 1)).collect(),
            other => other.clone(),
        }
    }
}
