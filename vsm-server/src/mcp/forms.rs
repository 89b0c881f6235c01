//! A form as an MCP elicitation, cut down to what the client's revision allows.
//!
//! rmcp neither downgrades a schema by revision nor keeps the order of its fields, so both are done here.

use rmcp::model::{ElicitRequestParams, ElicitationSchema, JsonObject};
use serde_json::{Value, json};
use vsm_core::Json;
use vsm_core::form::{Choice, FormField, Input, key_of};
use vsm_core::types::{NumberType, Unit};
use vsm_engine::driver::Question;

use super::definitions::into_object;
use crate::members::TakeMember as _;

/// The largest integer that every client's numbers hold exactly.
const LARGEST_SAFE_INTEGER: i128 = (1 << 53) - 1;

#[derive(Clone, Copy)]
struct Abilities {
    /// From 2025-11-25: defaults, choices with `oneOf`, and many choices at once.
    is_rich: bool,
    /// Some clients draw no field for a number or for many choices.
    is_plain: bool,
}

/// `None` if the question holds a secret, which no form may.
pub(super) fn elicitation(question: &Question, is_rich: bool) -> Option<ElicitRequestParams> {
    let (form, abilities) = (&question.form, Abilities { is_rich, is_plain: question.is_plain });
    let mut properties = JsonObject::new();
    for field in &form.fields {
        properties.insert(field.name.clone(), property(field, abilities)?.into());
    }
    let required: Vec<_> = form.fields.iter().filter(|it| it.is_required).map(|it| &it.name).collect();
    let root = json!({"type": "object", "properties": properties, "required": required});
    let mut requested_schema = ElicitationSchema::from_json_schema(into_object(root)).ok()?;
    requested_schema.property_order = Some(form.fields.iter().map(|field| field.name.clone()).collect());
    let message = match form.problems() {
        Some(problems) => format!("{}\nThat answer could not be used: {problems}", form.message),
        None => form.message.clone(),
    };
    Some(ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema })
}

/// What a form has no field for is typed as text, which is read by its declared type.
fn property(field: &FormField, abilities: Abilities) -> Option<JsonObject> {
    let as_text = |hint: String| (json!({"type": "string"}), Some(hint));
    let (schema, hint) = match &field.input {
        Input::Flag => (json!({"type": "boolean"}), None),
        Input::Number(number @ NumberType { unit: Unit::Decimals(_), .. }) => {
            // A number that was refused may have lost digits in a double on its way here.
            let may_lose_digits = number.min.abs().max(number.max.abs()) >= 10_i128.pow(15);
            match abilities.is_plain || (may_lose_digits && field.problem.is_some()) {
                true => as_text(format!("A number in {number}.")),
                false => (bounded(number), None),
            }
        }
        Input::Number(_) | Input::Text(_) => {
            let mut schema = into_object(field.schema());
            schema.retain(|keyword, value| match keyword.as_str() {
                "format" => *value != "uuid",
                keyword => matches!(keyword, "type" | "minLength" | "maxLength"),
            });
            (schema.into(), None)
        }
        Input::One(choices) => (one_of(choices, "oneOf", abilities), None),
        Input::Many(choices) if abilities.is_rich && !abilities.is_plain => {
            let mut items = into_object(one_of(choices, "anyOf", abilities));
            if items.contains_key("anyOf") {
                items.take_member("type");
            }
            (json!({"type": "array", "items": items}), None)
        }
        Input::Many(choices) => {
            let keys: Vec<_> = choices.iter().map(|choice| choice.key.as_str()).collect();
            as_text(format!("Any of these, with commas between them: {}.", keys.join(", ")))
        }
        Input::Json(schema) if schema.members().is_empty() => as_text("Any JSON.".to_owned()),
        Input::Json(schema) => as_text(format!("JSON of this schema: {schema}")),
        _ => return None,
    };
    let mut schema = into_object(schema);
    let mut lines: Vec<String> = field.description.iter().cloned().chain(hint).collect();
    match (&field.default, schema.get("type").and_then(Value::as_str)) {
        (None, _) => {}
        (Some(default), kind) if abilities.is_rich || kind == Some("boolean") => {
            schema.extend(default_of(default, field, kind).map(|default| ("default".to_owned(), default)));
        }
        (Some(default), _) => lines.push(format!("Left empty, it is {}.", key_of(default))),
    }
    schema.insert("title".to_owned(), field.title.as_str().into());
    schema.extend((!lines.is_empty()).then(|| ("description".to_owned(), lines.join("\n").into())));
    Some(schema)
}

/// The default in the JSON type of the field that shows it. It may be an earlier answer, in any spelling.
fn default_of(default: &Json, field: &FormField, kind: Option<&str>) -> Option<Value> {
    let (text, items) = (key_of(default), default.as_array());
    let keys = || items.unwrap_or_default().iter().map(key_of).collect::<Vec<_>>();
    match (kind?, &field.input) {
        ("array", _) => items.map(|_| keys().into()),
        ("string", Input::Many(_)) if items.is_some() => Some(keys().join(", ").into()),
        ("string", Input::One(choices)) => choices.iter().any(|it| it.key == text).then(|| text.into()),
        ("string", _) => Some(text.into()),
        ("boolean", _) => text.parse::<bool>().ok().map(Into::into),
        ("integer", _) => text.parse::<i64>().ok().map(Into::into),
        _ => Some(Json::parse(&text).ok()?.into_serde()).filter(Value::is_number),
    }
}

/// A bound that a double would round is left out. The answer is checked against it all the same.
fn bounded(number: &NumberType) -> Value {
    let kind = if number.unit == Unit::INTEGER { "integer" } else { "number" };
    let mut schema = into_object(json!({"type": kind}));
    for (keyword, bound) in [("minimum", number.min), ("maximum", number.max)] {
        if bound.abs() <= LARGEST_SAFE_INTEGER {
            let bound = Some(Json::number(number.unit.show(bound)).into_serde()).filter(Value::is_number);
            schema.extend(bound.map(|bound| (keyword.to_owned(), bound)));
        }
    }
    schema.into()
}

fn one_of(choices: &[Choice], keyword: &str, abilities: Abilities) -> Value {
    let keys: Vec<_> = choices.iter().map(|choice| &choice.key).collect();
    if choices.iter().all(|choice| choice.title == choice.key) {
        return json!({"type": "string", "enum": keys});
    }
    if !abilities.is_rich || abilities.is_plain {
        let titles: Vec<_> = choices.iter().map(|choice| &choice.title).collect();
        return json!({"type": "string", "enum": keys, "enumNames": titles});
    }
    let titled: Vec<_> =
        choices.iter().map(|choice| json!({"const": choice.key, "title": choice.title})).collect();
    json!({"type": "string", keyword: titled})
}
