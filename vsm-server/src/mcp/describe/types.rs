//! Types: one with its fields and bounds, or all with what each is made of.

use serde_json::{Value, json};
use vsm_core::types::Field;
use vsm_core::{Machine, Type, schema};

use super::merged;

pub(super) fn named<'m>(
    machine: &'m Machine,
    name: &str,
    is_named: fn(&str, &str) -> bool,
) -> Option<&'m Type> {
    machine.types.iter().find(|ty| is_named(&ty.to_string(), name))
}

pub(super) fn describe(machine: &Machine, ty: &Type) -> Value {
    let parts = match ty {
        Type::Alias(alias) => json!({"is": alias.ty.to_string()}),
        Type::Struct(declared) => json!({"fields": fields(&declared.fields)}),
        Type::Enum(declared) => {
            let variants = declared.variants.iter().map(|variant| {
                let about = variant.doc.as_deref().map(str::trim);
                merged(
                    json!({"name": variant.json_name}),
                    json!({"about": about, "fields": fields(&variant.fields)}),
                )
            });
            json!({"variants": variants.collect::<Vec<_>>()})
        }
        _ => Value::Null,
    };
    merged(merged(json!({"type": ty.to_string()}), parts), json!({"schema": schema::of_type(machine, ty)}))
}

/// Hidden fields are left out.
pub(super) fn fields<'f>(fields: impl IntoIterator<Item = &'f Field>) -> Vec<Value> {
    fields.into_iter().filter(|field| !field.is_hidden).map(field).collect()
}

pub(super) fn field(field: &Field) -> Value {
    let is = matches!(field.ty, Type::Alias(_)).then(|| field.ty.base().to_string());
    let default = field.default.as_ref().map(|value| value.to_json(&field.ty).into_serde());
    let about = field.doc.as_deref().map(str::trim);
    merged(
        json!({"name": field.json_name, "type": field.ty.to_string()}),
        json!({"is": is, "default": default, "about": about}),
    )
}

pub(super) fn graph<'t>(types: impl IntoIterator<Item = &'t Type>) -> Value {
    let nodes = types.into_iter().map(|ty| {
        let (kind, parts): (_, Vec<&Type>) = match ty {
            Type::Alias(alias) => (alias.ty.to_string(), vec![&alias.ty]),
            Type::Struct(declared) => {
                ("struct".to_owned(), declared.fields.iter().map(|it| &it.ty).collect())
            }
            Type::Enum(declared) => (
                "enum".to_owned(),
                declared.variants.iter().flat_map(|it| &it.fields).map(|it| &it.ty).collect(),
            ),
            other => (other.to_string(), Vec::new()),
        };
        let mut used = Vec::new();
        parts.into_iter().for_each(|part| names_within(part, &mut used));
        merged(json!({"type": ty.to_string(), "is": kind}), json!({"uses": used}))
    });
    json!({"types": nodes.collect::<Vec<_>>()})
}

fn names_within(ty: &Type, names: &mut Vec<String>) {
    match ty {
        Type::Alias(_) | Type::Struct(_) | Type::Enum(_) => {
            let name = ty.to_string();
            names.extend((!names.contains(&name)).then_some(name));
        }
        _ => ty.map_key().into_iter().chain(ty.item()).for_each(|part| names_within(part, names)),
    }
}
