//! Names and hashes that are stored, so their recipes may never change within a format.

use sha2::{Digest, Sha256};
use vsm_core::eval::Configuration;
use vsm_core::types::{TextFormat, TextType};
use vsm_core::{Json, Machine, Type, Value};

use super::key_order::KeyOrder;

/// SHA-256 in hexadecimal. Each part is preceded by its length, so that no two lists run together alike.
pub fn digest<'p>(parts: impl IntoIterator<Item = &'p str>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let nibbles = hasher.finalize().into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let mut hex = String::with_capacity(64);
    hex.extend(nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)));
    hex
}

/// The record that holds the instance for this configuration's key; `None` if the machine has no key.
///
/// An edit to the machine must not free a key, so the name does not depend on the names or order of the
/// variables, on spellings in JSON, on a number's decimals, or on whether `7` is a number or text.
pub fn key_record(machine: &Machine, configuration: &Configuration, order: &KeyOrder) -> Option<String> {
    let variables = machine.variables.iter().zip(&configuration.variables);
    let keys: Vec<_> = variables.filter(|(variable, _)| variable.is_key).collect();
    let mut parts: Vec<_> = keys
        .iter()
        .map(|(key, value)| (order.place(&key.field.name), essence(value, &key.field.ty)))
        .collect();
    parts.sort();
    let parts = parts.iter().map(|(_, essence)| essence.as_str());
    (!keys.is_empty()).then(|| format!("key/{}/{}", machine.name, digest(parts)))
}

fn essence(value: &Value, ty: &Type) -> String {
    let record = |fields: &[vsm_core::types::Field]| {
        let members = fields.iter().zip(value.parts());
        sorted(members.map(|(field, part)| format!("{}:{}", field.name, essence(part, &field.ty))))
    };
    match (value, ty.base()) {
        (Value::Option(Some(held)), Type::Option(item)) => essence(held, item),
        (Value::Variant(position, _), Type::Enum(declared)) => match declared.variants.get(*position) {
            Some(variant) if variant.fields.is_empty() => Json::from(variant.name.as_str()).to_string(),
            Some(variant) => format!("{}{}", variant.name, record(&variant.fields)),
            None => String::new(),
        },
        (Value::Text(text), Type::Text(TextType { format: Some(TextFormat::Uuid), .. })) => {
            Json::from(text.to_ascii_lowercase()).canonical()
        }
        (_, Type::Struct(declared)) => record(&declared.fields),
        (_, Type::Set(key)) => sorted(value.parts().iter().map(|member| essence(member, key))),
        (_, Type::Map { key, value: item }) => {
            let entries = key.keys().zip(value.parts());
            sorted(entries.map(|(name, part)| format!("{}:{}", essence(&name, key), essence(part, item))))
        }
        (_, Type::List { item, .. }) => list(value.parts().iter().map(|part| essence(part, item))),
        _ => match value.to_json(ty) {
            Json::Number(number) if matches!(value, Value::Number(_)) => {
                let text = number.as_str();
                let plain =
                    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
                Json::from(plain).to_string()
            }
            other => other.canonical(),
        },
    }
}

fn sorted(parts: impl Iterator<Item = String>) -> String {
    let mut parts: Vec<_> = parts.collect();
    parts.sort();
    list(parts.into_iter())
}

fn list(parts: impl Iterator<Item = String>) -> String {
    format!("[{}]", parts.collect::<Vec<_>>().join(","))
}
