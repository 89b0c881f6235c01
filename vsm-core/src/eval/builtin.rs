//! What each built-in function gives.

use std::collections::BTreeMap;

use crate::json::{Json, ReadOptions, Reader};
use crate::model::{Builtin, Machine};
use crate::text::patterns::lies_under;
use crate::time::{EPOCH_DAY, format_date};
use crate::{Type, Value, show};

impl Builtin {
    /// Each argument comes with its type. `None` if they are not of the kinds that the function takes.
    pub fn apply(&self, machine: &Machine, arguments: &[(Value, &Type)], result: &Type) -> Option<Value> {
        Some(match (self, arguments) {
            (Self::Format(pieces), _) => {
                let shown = arguments.iter().map(|(value, ty)| match value {
                    Value::Text(text) => text.to_string(),
                    _ => show::in_prose(value, ty),
                });
                let parts = pieces.iter().zip(shown.chain([String::new()]));
                Value::text(parts.map(|(piece, shown)| format!("{piece}{shown}")).collect::<String>())
            }
            (_, [(Value::Text(text), _), (Value::Text(other), _)]) => Value::Bool(match self {
                Self::StartsWith => text.starts_with(&**other),
                Self::EndsWith => text.ends_with(&**other),
                Self::Contains => text.contains(&**other),
                _ => lies_under(text, other),
            }),
            (Self::Get(pointer), [(Value::Json(json), _)]) => {
                let (reader, ty) = (Reader::for_host(machine, ReadOptions::default()), result.item()?);
                let is_json = matches!(ty.base(), Type::Json);
                let found = json.pointer(pointer).map(|it| if is_json { it.clone() } else { normalised(it) });
                Value::option(found.and_then(|found| reader.value("", &found, ty).ok()))
            }
            (Self::Offset(zone), [(Value::Number(time), _)]) => Value::Number(zone.offset_at(*time)),
            (Self::DateOfDay, [(Value::Number(day), _)]) => {
                Value::text(format_date(i64::try_from(*day).ok()? + EPOCH_DAY)?)
            }
            _ => return None,
        })
    }
}

/// Proofs assume that `get` finds the same in equal values. So it must not see the order of members, or whether a
/// number came through a double.
fn normalised(json: &Json) -> Json {
    match json {
        Json::Number(number) => Json::number(number.as_str()),
        Json::Array(items) => Json::array(items.iter().map(normalised)),
        Json::Object(members) => {
            Json::object(members.iter().map(|(name, it)| (name, normalised(it))).collect::<BTreeMap<_, _>>())
        }
        _ => json.clone(),
    }
}
