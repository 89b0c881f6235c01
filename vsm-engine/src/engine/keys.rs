//! The record that holds a key. It is stored, so the recipe for its name may never change.

use std::mem::discriminant;

use vsm_core::eval::Configuration;
use vsm_core::json::Reader;
use vsm_core::types::{Field, TextFormat, TextType};
use vsm_core::{Json, Machine, Type, Value};

use super::instance::Instance;
use super::translation::Mapping;
use super::versions::Version;
use super::{Engine, Error};
use crate::digest::digest;

impl Engine {
    /// The instance of a served machine that has this key, which is an object with a member for each key variable.
    pub async fn holder_of_key(&self, machine: &str, key: &Json) -> Result<Option<String>, Error> {
        let deployed = self.served(machine)?;
        let model = &*deployed.version.machine;
        let values = Reader::for_caller(model).fields("key", key, key_fields(model));
        let values = values.map_err(|problems| Error::Impossible(problems.to_string()))?;
        let name = record_for(&deployed.scope(), &deployed.version, &values);
        let name = name.ok_or_else(|| Error::Impossible(format!("`{machine}` has no `#[key]` variable")))?;
        Ok(self.store.record(&name).await?)
    }
}

/// The record that holds the instance for this configuration's key; `None` if the machine has no key.
pub(super) fn key_record(scope: &str, version: &Version, configuration: &Configuration) -> Option<String> {
    record_for(scope, version, &configuration.key(&version.machine))
}

/// The record for the key that an instance has in another version. `None` if no `start` there can give that key.
/// The error says why its key there cannot be told.
pub(super) fn carried_key(
    scope: &str,
    instance: &Instance,
    new: &Version,
    mapping: &Mapping,
) -> Result<Option<String>, String> {
    let (old, machine) = (instance.machine(), &*new.machine);
    let held: Vec<_> =
        old.variables.iter().map(|it| &it.field).zip(&instance.configuration.variables).collect();
    let named = |name: &str| held.iter().find(|(field, _)| mapping.new_name(None, &field.name) == name);
    let is_gone = |field: &&Field| {
        machine.variables.iter().all(|it| it.field.name != mapping.new_name(None, &field.name))
    };
    let gone: Vec<_> = key_fields(old).filter(is_gone).collect();
    let added: Vec<_> = key_fields(machine).filter(|key| named(&key.name).is_none()).collect();
    if key_fields(machine).next().is_none() {
        return Err("the new version has no key".to_owned());
    }
    let mut values = Vec::new();
    for key in key_fields(machine) {
        // One key variable gone and one added is a rename. With more, only their types can tell which is which.
        let is_alike = |field: &&Field| added.len() == 1 || field.ty.is_same_as(&key.ty);
        let candidates: Vec<_> = gone.iter().copied().filter(is_alike).collect();
        let is_clear = |name: &str| {
            added.iter().copied().filter(is_alike).count() == 1
                && matches!(candidates[..], [only] if only.name == name)
        };
        let renamed = || held.iter().find(|(field, _)| is_clear(&field.name));
        let given = match (named(&key.name), mapping.defaults.get(&key.name)) {
            (None, Some(default)) => default.clone(),
            (same, _) => {
                let unknown = || format!("it has no value for the new key variable `{}`", key.name);
                let (field, value) = same.or_else(renamed).ok_or_else(unknown)?;
                let given = mapping.value(value, &field.ty, &key.ty)?;
                let is_same_kind = discriminant(field.ty.base()) == discriminant(key.ty.base())
                    || matches!((field.ty.base(), key.ty.base()), (Type::Number(_), Type::Text(_)));
                if !is_same_kind && Reader::for_caller(machine).value("", &given, &key.ty).is_err() {
                    return Err(format!("its key `{}` is no `{}`", key.name, key.ty));
                }
                given
            }
        };
        match Reader::for_caller(machine).value("", &given, &key.ty) {
            Ok(value) => values.push(value),
            Err(_) => return Ok(None),
        }
    }
    Ok(record_for(scope, new, &values))
}

fn key_fields(machine: &Machine) -> impl Iterator<Item = &Field> {
    machine.variables.iter().filter(|variable| variable.is_key).map(|variable| &variable.field)
}

/// An edit to the machine must not free a key, so the name does not depend on the names or order of the
/// variables, on spellings in JSON, on a number's decimals, or on whether `7` is a number or text.
fn record_for(scope: &str, version: &Version, values: &[Value]) -> Option<String> {
    let keys = key_fields(&version.machine).zip(values);
    let mut parts: Vec<_> =
        keys.map(|(key, value)| (version.key_order.place(&key.name), essence(value, &key.ty))).collect();
    parts.sort();
    (!parts.is_empty())
        .then(|| format!("key/{scope}/{}", digest(parts.iter().map(|(_, essence)| essence.as_str()))))
}

pub(super) fn essence(value: &Value, ty: &Type) -> String {
    let record = |fields: &[Field]| {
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
