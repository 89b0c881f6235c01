//! Values as JSON.

use super::Json;
use crate::tally;
use crate::time::format_time;
use crate::types::{Field, Type, Unit};
use crate::value::Value;

/// What stands in for a secret wherever one is written down.
const WITHHELD: &str = "(secret)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    /// Only for a host binding, and for traces, whose secrets are made up.
    Expose,
    Withhold,
}

impl Value {
    /// This value of type `ty`, with any secret withheld.
    pub fn to_json(&self, ty: &Type) -> Json {
        self.to_json_with(ty, Secrets::Withhold)
    }

    pub fn to_json_with(&self, ty: &Type, secrets: Secrets) -> Json {
        match (self, ty.base()) {
            (Self::Bool(truth), _) => Json::Bool(*truth),
            (Self::Number(count), Type::Number(number)) => match number.unit {
                Unit::Decimals(_) => Json::number(number.unit.show(*count)),
                Unit::Time | Unit::Duration => Json::String(number.unit.show(*count)),
            },
            (Self::Text(text), _) => Json::from(&**text),
            (Self::Json(json), _) => Json::clone(json),
            (Self::Secret(secret), _) if secrets == Secrets::Expose => secret.expose().into(),
            (Self::Secret(_), _) => WITHHELD.into(),
            (Self::Option(Some(held)), Type::Option(item)) => held.to_json_with(item, secrets),
            (Self::Variant(position, parts), Type::Enum(declared)) if *position < declared.variants.len() => {
                let variant = &declared.variants[*position];
                let name = Json::from(variant.json_name.as_str());
                if !declared.has_fields() {
                    return name;
                }
                let fields = members(&variant.fields, parts, secrets);
                Json::object(std::iter::once((declared.tag.clone(), name)).chain(fields))
            }
            (Self::Items(parts), Type::Struct(declared)) => fields_to_json(&declared.fields, parts, secrets),
            (Self::Items(items), Type::List { item, .. } | Type::Set(item)) => {
                Json::array(items.iter().map(|value| value.to_json_with(item, secrets)))
            }
            (Self::Items(items), Type::Map { key, value: item }) => Json::object(
                key.keys()
                    .zip(items.iter())
                    .map(|(name, value)| (name.to_json_key(key), value.to_json_with(item, secrets))),
            ),
            (_, Type::Tally(ty)) => Json::array(tally::additions(self).map(|(time, amount)| {
                let amount = Self::Number(amount).to_json(&ty.amount);
                Json::object([("at", format_time(time).into()), ("amount", amount)])
            })),
            (Self::Open(open), Type::Open(ty)) => {
                let used = open.entries().filter(|(_, value)| *value != open.initial());
                Json::array(used.map(|(key, value)| match ty.is_set {
                    true => key.to_json(&ty.key),
                    false => {
                        Json::object([("key", key.to_json(&ty.key)), ("value", value.to_json(&ty.value))])
                    }
                }))
            }
            _ => Json::Null,
        }
    }

    /// This key of type `ty`, as the name of an object's member.
    pub fn to_json_key(&self, ty: &Type) -> String {
        match self.to_json(ty) {
            Json::String(name) => name,
            other => other.to_string(),
        }
    }
}

/// The object with a member for each field, such as the arguments of a call.
pub fn fields_to_json<'f>(
    fields: impl IntoIterator<Item = &'f Field>,
    values: &[Value],
    secrets: Secrets,
) -> Json {
    Json::object(members(fields, values, secrets))
}

fn members<'f>(
    fields: impl IntoIterator<Item = &'f Field>,
    values: &[Value],
    secrets: Secrets,
) -> impl Iterator<Item = (String, Json)> {
    fields
        .into_iter()
        .zip(values)
        .map(move |(field, value)| (field.json_name.clone(), value.to_json_with(&field.ty, secrets)))
}
