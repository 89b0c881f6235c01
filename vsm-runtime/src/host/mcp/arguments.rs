//! Spells a call's arguments as the tool's schema wants them.

use rmcp::model::JsonObject;
use serde_json::Value;

/// A longer chain of references is taken to be a loop.
const MOST_HOPS: usize = 16;
/// Past this, a double no longer holds every integer.
const LARGEST_EXACT: f64 = 9_007_199_254_740_991.0;

/// `None` is `null` in vsm's JSON, but many tools take an optional parameter only by its absence. And `250.00`
/// goes as `250`, since some servers refuse a fraction where they want an integer, and others store what they get.
pub(super) fn respell(value: &mut Value, schema: Option<&JsonObject>, root: Option<&JsonObject>) {
    let schema = schema.zip(root).and_then(|(schema, root)| resolve(schema, root)).map(|(schema, _)| schema);
    let part = |name: &str| schema.and_then(|schema| schema.get(name));
    match value {
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|size| size.fract() == 0.0 && size.abs() <= LARGEST_EXACT);
            *value = whole.map_or(value.take(), |whole| Value::from(whole as i64));
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| respell(item, part("items").and_then(Value::as_object), root));
        }
        Value::Object(members) => members.retain(|name, member| {
            let member_schema = part("properties").and_then(|all| all.get(name));
            respell(member, member_schema.and_then(Value::as_object), root);
            let required = part("required").and_then(Value::as_array);
            !member.is_null()
                || member_schema.is_none()
                || required.is_some_and(|names| names.iter().any(|required| required == name))
        }),
        _ => {}
    }
}

/// The schema behind local references and "this or null", and whether null was allowed on the way.
/// `None` if a reference leads nowhere.
pub(crate) fn resolve<'s>(
    mut schema: &'s JsonObject,
    root: &'s JsonObject,
) -> Option<(&'s JsonObject, bool)> {
    let mut is_nullable = false;
    for _ in 0..MOST_HOPS {
        if let Some(reference) = schema.get("$ref") {
            let mut steps = reference.as_str()?.strip_prefix('#')?.split('/').skip(1);
            schema = steps.try_fold(root, |within, step| {
                within.get(&step.replace("~1", "/").replace("~0", "~"))?.as_object()
            })?;
            continue;
        }
        let cases = ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema.get(*keyword)?.as_array());
        let (nulls, others): (Vec<_>, Vec<_>) =
            cases.into_iter().flatten().partition(|case| case.get("type").is_some_and(|kind| kind == "null"));
        match others[..] {
            [Value::Object(only)] if !schema.contains_key("properties") => schema = only,
            _ => return Some((schema, is_nullable)),
        }
        is_nullable |= !nulls.is_empty();
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nulls_go_where_they_are_optional_and_fractions_where_they_are_zero() {
        let schema = json!({
            "properties": {"kept": {}, "gone": true, "legs": {"anyOf": [{"items": {"$ref": "#/$defs/Leg"}}, {"type": "null"}]}},
            "required": ["kept"],
            "$defs": {"Leg": {"properties": {"note": {}}}},
        });
        let mut value = json!({"kept": null, "gone": null, "legs": [{"note": null, "other": null}], "sums": [250.0, 0.5]});
        respell(&mut value, schema.as_object(), schema.as_object());
        assert_eq!(value.to_string(), r#"{"kept":null,"legs":[{"other":null}],"sums":[250,0.5]}"#);
    }
}
