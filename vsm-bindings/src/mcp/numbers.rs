//! Carries numbers through `rmcp` with every digit.
//!
//! `rmcp` holds JSON as a `serde_json::Value`, which rounds. So a number that a `Value` would change travels
//! in it as a string with a random mark, and vsm's transports write it out as a number again. A packed value
//! means nothing outside this process: never store one.

use std::sync::LazyLock;

use serde_json::{Map, Number, Value};
use vsm_core::Json;

/// No peer ever sees it, so no peer's string can be taken for a number. A search for a longer one is much slower.
static MARK: LazyLock<String> =
    LazyLock::new(|| format!("{:.31}#", uuid::Uuid::new_v4().simple().to_string()));

pub fn pack(json: &Json) -> Value {
    match json {
        Json::Number(number) => match number.as_str().parse::<Number>() {
            Ok(plain) if plain.to_string() == number.as_str() => Value::Number(plain),
            _ => Value::String(format!("{}{}", *MARK, number.as_str())),
        },
        Json::Array(items) => items.iter().map(pack).collect(),
        Json::Object(_) => Value::Object(pack_members(json)),
        other => other.clone().into_serde(),
    }
}

pub fn pack_members(object: &Json) -> Map<String, Value> {
    object.members().iter().map(|(name, value)| (name.clone(), pack(value))).collect()
}

pub fn unpack(value: Value) -> Json {
    match value {
        Value::Number(number) => Json::number(number),
        Value::String(text) => match text.strip_prefix(&*MARK) {
            Some(number) => Json::number(number),
            None => Json::String(text),
        },
        Value::Array(items) => Json::array(items.into_iter().map(unpack)),
        Value::Object(members) => Json::object(members.into_iter().map(|(name, it)| (name, unpack(it)))),
        other => other.into(),
    }
}

/// Unpacks the numbers in a message that has been written as text.
pub fn unpack_text(text: String) -> String {
    if !text.contains(&*MARK) {
        return text;
    }
    let mut parts = text.split(&*MARK);
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit() || "+-.eE".contains(c));
        match rest.strip_prefix('"').filter(|_| plain.ends_with('"')) {
            Some(after_quote) => {
                plain.pop();
                plain.extend([&part[..part.len() - rest.len()], after_quote]);
            }
            // It is not a string of its own, as in a header, so only the mark goes.
            None => plain.push_str(part),
        }
    }
    plain
}
