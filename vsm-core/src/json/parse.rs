//! Reads JSON text through `serde_json`'s raw values, which keep a number's digits.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Json;

const MAX_DEPTH: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error(transparent)]
    Syntax(#[from] serde_json::Error),
    #[error("the JSON nests more than {MAX_DEPTH} deep")]
    TooDeep,
    /// Readers disagree on which of the two counts, so neither does.
    #[error("the member `{0}` is given twice")]
    RepeatedMember(String),
}

impl Json {
    /// Reads one JSON value, after any byte-order mark.
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        from_raw(serde_json::from_str(text.strip_prefix('\u{feff}').unwrap_or(text))?, 0)
    }
}

/// Works only with `serde_json`'s own readers, and not inside an untagged or flattened type.
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_raw(&Box::<RawValue>::deserialize(deserializer)?, 0).map_err(D::Error::custom)
    }
}

fn from_raw(raw: &RawValue, depth: usize) -> Result<Json, JsonError> {
    if depth > MAX_DEPTH {
        return Err(JsonError::TooDeep);
    }
    let text = raw.get();
    Ok(match text.as_bytes().first() {
        Some(b'n') => Json::Null,
        Some(b't') => Json::Bool(true),
        Some(b'f') => Json::Bool(false),
        Some(b'"') => Json::String(serde_json::from_str(text)?),
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            Json::Array(items.into_iter().map(|item| from_raw(item, depth + 1)).collect::<Result<_, _>>()?)
        }
        Some(b'{') => {
            let members = serde_json::Deserializer::from_str(text).deserialize_map(Members)?;
            let mut seen = HashSet::new();
            if let Some((name, _)) = members.iter().find(|(name, _)| !seen.insert(name)) {
                return Err(JsonError::RepeatedMember(name.clone()));
            }
            let members = members.into_iter().map(|(name, value)| Ok((name, from_raw(value, depth + 1)?)));
            Json::Object(members.collect::<Result<_, JsonError>>()?)
        }
        _ => Json::number(text),
    })
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_what_is_ambiguous_or_too_deep() {
        assert!(
            matches!(Json::parse(r#"{"a":1,"a":2}"#), Err(JsonError::RepeatedMember(name)) if name == "a")
        );
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Json::parse(&nested(MAX_DEPTH)).is_ok());
        assert!(matches!(Json::parse(&nested(20_000)), Err(JsonError::TooDeep)));
    }
}
