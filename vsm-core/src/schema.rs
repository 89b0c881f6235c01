//! JSON Schemas of types.
//!
//! Everything is inlined, since some clients drop a tool whose schema has a `$ref`. What JSON Schema
//! cannot say, or validators get wrong, is said in the description.

use schemars::{Schema, json_schema};
use serde_json::{Map, Value as JsonValue};

use crate::model::Machine;
use crate::types::{EnumType, Field, NumberType, TextFormat, TextType, Type, Unit};

/// A map with more keys than this has one schema for all its values, instead of one for each.
const MOST_KEYS_SPELT_OUT: usize = 16;

/// The object that has a member for each field, and no other.
pub fn of_fields<'f>(machine: &Machine, fields: impl IntoIterator<Item = &'f Field>) -> Schema {
    let members = fields.into_iter().map(|field| {
        let is_required = field.default.is_none() && !is_option(&field.ty);
        (field.json_name.clone(), of_field(machine, field), is_required)
    });
    object(members)
}

/// The field's type, with the field's documentation and default.
pub fn of_field(machine: &Machine, field: &Field) -> Schema {
    let mut schema = of_type(machine, &field.ty);
    describe(&mut schema, field.doc.as_deref());
    if let Some(default) = &field.default {
        schema.insert("default".to_owned(), default.to_json(&field.ty).into_serde());
    }
    schema
}

pub fn of_type(machine: &Machine, ty: &Type) -> Schema {
    let (mut schema, doc, refinement) = match ty {
        Type::Alias(alias) => (of_type(machine, &alias.ty), &alias.doc, &alias.refinement),
        Type::Struct(declared) => (of_fields(machine, &declared.fields), &declared.doc, &declared.refinement),
        Type::Enum(declared) => (of_enum(machine, declared), &declared.doc, &None),
        Type::Bool => return json_schema!({"type": "boolean"}),
        Type::Number(number) => return of_number(number),
        Type::Text(text) => return of_text(text),
        Type::Secret => return json_schema!({"type": "string", "writeOnly": true}),
        Type::Json | Type::Open(_) | Type::Tally(_) | Type::Never => return json_schema!({}),
        Type::Option(item) => return or_null(of_type(machine, item)),
        Type::List { item, min, max } => {
            let items = of_type(machine, item);
            return json_schema!({"type": "array", "items": items, "minItems": min, "maxItems": max});
        }
        Type::Set(key) => {
            let (items, most) = (of_type(machine, key), key.key_count().unwrap_or(0));
            return json_schema!({"type": "array", "items": items, "uniqueItems": true, "maxItems": most});
        }
        Type::Map { key, value } => return of_map(machine, key, value),
    };
    if let Some(refinement) = refinement {
        let rule = format!("Must satisfy `{}`.", machine.sources.quote(refinement.condition.span));
        describe(&mut schema, Some(&rule));
    }
    describe(&mut schema, doc.as_deref());
    schema
}

/// Puts `text` before any description that the schema has.
pub fn describe(schema: &mut Schema, text: Option<&str>) {
    let Some(text) = text.map(str::trim) else { return };
    let description = match schema.get("description").and_then(JsonValue::as_str) {
        Some(rest) => format!("{text}\n{rest}"),
        None => text.to_owned(),
    };
    schema.insert("description".to_owned(), description.into());
}

fn object(members: impl Iterator<Item = (String, Schema, bool)>) -> Schema {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, schema, is_required) in members {
        required.extend(is_required.then(|| name.clone()));
        properties.insert(name, schema.into());
    }
    json_schema!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn of_number(number: &NumberType) -> Schema {
    let bound = |count| number.unit.show(count).parse::<serde_json::Number>().ok();
    match number.unit {
        Unit::INTEGER => {
            json_schema!({"type": "integer", "minimum": bound(number.min), "maximum": bound(number.max)})
        }
        // No `multipleOf`: validators that divide doubles find that 0.07 is no multiple of 0.01.
        Unit::Decimals(decimals) => json_schema!({
            "type": "number", "minimum": bound(number.min), "maximum": bound(number.max),
            "description": format!("At most {decimals} decimal{}.", if decimals == 1 { "" } else { "s" }),
        }),
        Unit::Time => json_schema!({"type": "string", "format": "date-time"}),
        Unit::Duration => {
            json_schema!({"type": "string", "description": "A duration, such as 500ms, 90s, 15m, 24h or 7d."})
        }
    }
}

fn of_text(text: &TextType) -> Schema {
    let mut schema = json_schema!({"type": "string", "minLength": text.min, "maxLength": text.max});
    let (keyword, value) = match &text.format {
        None => return schema,
        Some(TextFormat::Email) => ("format", "email".to_owned()),
        Some(TextFormat::Url) => ("format", "uri".to_owned()),
        Some(TextFormat::Uuid | TextFormat::LowerCaseUuid) => ("format", "uuid".to_owned()),
        Some(TextFormat::Date) => ("format", "date".to_owned()),
        Some(TextFormat::Pattern(pattern)) if is_portable(pattern.as_str()) => {
            ("pattern", format!("^(?:{})$", pattern.as_str()))
        }
        Some(TextFormat::Pattern(pattern)) => {
            ("description", format!("Must match the regular expression `{}`.", pattern.as_str()))
        }
    };
    schema.insert(keyword.to_owned(), value.into());
    schema
}

/// Whether validators in JavaScript and Python can compile the pattern. One that cannot drops the tool.
fn is_portable(pattern: &str) -> bool {
    let has_flags = pattern.split("(?").skip(1).any(|rest| !rest.starts_with(':'));
    let rust_only = [r"\A", r"\z", r"\p", r"\P", r"\x{", r"\u{", r"\<", r"\>", "[:", "&&", "--", "~~"];
    !has_flags && !rust_only.iter().any(|syntax| pattern.contains(syntax))
}

fn of_enum(machine: &Machine, declared: &EnumType) -> Schema {
    if !declared.has_fields() {
        let names: Vec<_> = declared.variants.iter().map(|variant| &variant.json_name).collect();
        let mut schema = json_schema!({"type": "string", "enum": names});
        for variant in declared.variants.iter().rev() {
            let line = variant.doc.as_ref().map(|doc| format!("{}: {}", variant.json_name, doc.trim()));
            describe(&mut schema, line.as_deref());
        }
        return schema;
    }
    let variants = declared.variants.iter().map(|variant| {
        let mut schema = of_fields(machine, &variant.fields);
        let tag = json_schema!({"type": "string", "enum": [variant.json_name]});
        if let Some(JsonValue::Object(properties)) = schema.get_mut("properties") {
            *properties =
                [(declared.tag.clone(), tag.into())].into_iter().chain(std::mem::take(properties)).collect();
        }
        if let Some(JsonValue::Array(required)) = schema.get_mut("required") {
            required.insert(0, declared.tag.as_str().into());
        }
        describe(&mut schema, variant.doc.as_deref());
        schema
    });
    json_schema!({"type": "object", "anyOf": variants.collect::<Vec<_>>()})
}

fn of_map(machine: &Machine, key: &Type, value: &Type) -> Schema {
    let names: Vec<_> = key.keys().map(|name| name.to_json_key(key)).collect();
    let (values, is_required) = (of_type(machine, value), !is_option(value));
    if names.len() <= MOST_KEYS_SPELT_OUT {
        return object(names.into_iter().map(|name| (name, values.clone(), is_required)));
    }
    let least = if is_required { names.len() } else { 0 };
    json_schema!({
        "type": "object", "propertyNames": {"enum": names}, "minProperties": least,
        "additionalProperties": values,
    })
}

fn or_null(mut schema: Schema) -> Schema {
    if let Some(kind) = schema.get_mut("type") {
        *kind = JsonValue::Array(vec![kind.take(), "null".into()]);
    }
    if let Some(JsonValue::Array(choices)) = schema.get_mut("enum") {
        choices.push(JsonValue::Null);
    }
    if let Some(JsonValue::Array(variants)) = schema.get_mut("anyOf") {
        variants.push(json_schema!({"type": "null"}).into());
    }
    schema
}

fn is_option(ty: &Type) -> bool {
    matches!(ty.base(), Type::Option(_))
}
