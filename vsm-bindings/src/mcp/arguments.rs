//! Spells a call's arguments as the tool's schema wants them.

use rmcp::model::JsonObject;
use serde_json::Value;
use vsm_core::types::{Decimal, Field};
use vsm_core::{Json, Type};

use super::schema::{COMBINATIONS, kinds, list, resolve};
use crate::required;

/// The parameter that holds an object of the arguments that no other parameter names.
pub const OTHERS: &str = "vsm/others";
/// The parameter that lists those to be sent as `null`, and not left out, if they are `None`.
pub const NULLS: &str = "vsm/nulls";

/// `None` is `null` in vsm's JSON, but many tools take an optional parameter only by its absence. And `250.00`
/// goes as `250`, since some servers refuse a fraction where they want an integer, and others store what they get.
pub(super) fn spell(arguments: &Json, parameters: &[Field], schema: Option<&JsonObject>) -> JsonObject {
    let speller = Speller { root: schema };
    let mut spelt = speller.members(arguments, parameters, speller.resolved(schema));
    let [others, nulls] = [OTHERS, NULLS].map(|name| spelt.shift_remove(name));
    // Neither can change a value that the machine's rules have seen.
    if let Some(Value::Object(others)) = others {
        spelt.extend(others.into_iter().filter(|(name, _)| arguments.get(name).is_none()));
    }
    if let Some(Value::Array(nulls)) = nulls {
        let names = nulls.iter().filter_map(Value::as_str);
        let empty = names.filter(|name| arguments.get(name).is_some_and(Json::is_null));
        spelt.extend(empty.map(|name| (name.to_owned(), Value::Null)));
    }
    spelt
}

struct Speller<'s> {
    root: Option<&'s JsonObject>,
}

impl<'s> Speller<'s> {
    fn members(&self, object: &Json, fields: &[Field], schema: Option<&'s JsonObject>) -> JsonObject {
        let members = object.members().iter().filter_map(|(name, member)| {
            let described = schema.and_then(|schema| schema.get("properties")?.get(name));
            let is_required = |schema| list(schema, "required").iter().any(|required| required == name);
            if member.is_null()
                && schema.is_some_and(|schema| !is_required(schema) && self.knows(schema, name))
            {
                return None;
            }
            let ty = fields.iter().find(|field| field.json_name == *name).map(|field| &field.ty);
            Some((name.clone(), self.value(member, ty, described.and_then(Value::as_object))))
        });
        members.collect()
    }

    fn value(&self, json: &Json, ty: Option<&Type>, schema: Option<&'s JsonObject>) -> Value {
        let (ty, schema) = (ty.map(required), self.resolved(schema));
        match (json, ty) {
            // The machine never looked into it, so it goes as it came.
            (_, Some(Type::Json)) => super::numbers::pack(json),
            (Json::Number(number), _) => {
                let whole =
                    Decimal::count_of(number.as_str(), 0).ok().and_then(|whole| i64::try_from(whole).ok());
                let wants_number =
                    schema.is_some_and(|it| kinds(it).any(|kind| matches!(kind, "integer" | "number")));
                match (json.clone().into_serde(), whole) {
                    (spelt, Some(whole)) if spelt.is_number() || wants_number => whole.into(),
                    (spelt, _) => spelt,
                }
            }
            (Json::Array(items), _) => {
                let schema = schema.and_then(|schema| schema.get("items")?.as_object());
                items.iter().map(|item| self.value(item, ty.and_then(Type::item), schema)).collect()
            }
            (Json::Object(_), Some(Type::Struct(declared))) => {
                self.members(json, &declared.fields, schema).into()
            }
            (Json::Object(_), _) => self.members(json, &[], schema).into(),
            _ => json.clone().into_serde(),
        }
    }

    /// Whether the schema, or one of its cases, has this property.
    fn knows(&self, schema: &'s JsonObject, name: &str) -> bool {
        let cases = COMBINATIONS.iter().flat_map(|keyword| list(schema, keyword));
        let mut all = [schema].into_iter().chain(cases.filter_map(|case| self.resolved(case.as_object())));
        all.any(|case| case.get("properties").is_some_and(|properties| properties.get(name).is_some()))
    }

    fn resolved(&self, schema: Option<&'s JsonObject>) -> Option<&'s JsonObject> {
        Some(resolve(schema?, self.root?)?.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nulls_go_where_they_are_optional_and_fractions_where_they_are_zero() {
        let schema = json!({
            "properties": {
                "kept": {}, "gone": true, "id": {"type": "integer"},
                "legs": {"anyOf": [{"items": {"$ref": "#/$defs/Leg"}}, {"type": "null"}]},
            },
            "required": ["kept"],
            "$defs": {"Leg": {"properties": {"note": {}}}},
        });
        let given = r#"{"kept":null,"gone":null,"legs":[{"note":null,"other":null}],"id":9007199254740993,
            "sums":[250.00,0.5,9007199254740993]}"#;
        let spelt = Value::from(spell(&Json::parse(given).unwrap(), &[], schema.as_object()));
        let expected = r#"{"kept":null,"legs":[{"other":null}],"id":9007199254740993,"sums":[250,0.5,"9007199254740993"]}"#;
        assert_eq!(spelt.to_string(), expected);
    }

    #[test]
    fn other_arguments_and_nulls_never_replace_a_parameter() {
        let schema = json!({"properties": {"force": {}, "owner": {}, "sum": {}}});
        let given = r#"{"force":null,"owner":null,"sum":1,
            "vsm/others":{"force":true,"sum":9,"tag":"a"},"vsm/nulls":["owner","sum","new"]}"#;
        let spelt = Value::from(spell(&Json::parse(given).unwrap(), &[], schema.as_object()));
        assert_eq!(spelt, json!({"sum": 1, "tag": "a", "owner": null}));
    }
}
