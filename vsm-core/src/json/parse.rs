//! Reads JSON text with every digit. `serde_json` checks the syntax, but has no value that keeps a number as it was written.

use std::collections::HashSet;

use serde::de::{Deserialize, Deserializer, Error as _};
use serde_json::value::RawValue;

use super::{Json, JsonNumber};

const MAX_DEPTH: usize = 128;
/// Up to here, comparing all names with each other is quicker than hashing them.
const FEW_MEMBERS: usize = 16;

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
        Self::from_raw(serde_json::from_str(text.strip_prefix('\u{feff}').unwrap_or(text))?)
    }

    pub fn from_raw(raw: &RawValue) -> Result<Self, JsonError> {
        Checked(raw.get()).value(0)
    }
}

/// Works only with `serde_json`'s own readers, and not inside an untagged or flattened type.
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_raw(&Box::<RawValue>::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// The rest of a text whose syntax is right, so that its separators say nothing.
struct Checked<'t>(&'t str);

impl<'t> Checked<'t> {
    fn value(&mut self, depth: usize) -> Result<Json, JsonError> {
        if depth > MAX_DEPTH {
            return Err(JsonError::TooDeep);
        }
        Ok(match self.peek() {
            Some(b'"') => Json::String(self.string()?),
            Some(b'[') => Json::Array(self.parts(|it| it.value(depth + 1))?),
            Some(b'{') => {
                let members = self.parts(|it| Ok((it.string()?, it.value(depth + 1)?)))?;
                if let Some(name) = repeated(&members) {
                    return Err(JsonError::RepeatedMember(name.clone()));
                }
                Json::Object(members)
            }
            _ => match self.take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte)) {
                "null" => Json::Null,
                "true" => Json::Bool(true),
                "false" => Json::Bool(false),
                number => Json::Number(JsonNumber { text: number.to_owned(), is_suspect: false }),
            },
        })
    }

    fn parts<T>(&mut self, read: impl Fn(&mut Self) -> Result<T, JsonError>) -> Result<Vec<T>, JsonError> {
        let mut parts = Vec::new();
        self.take(1);
        while !matches!(self.peek(), Some(b']' | b'}') | None) {
            parts.push(read(self)?);
        }
        self.take(1);
        Ok(parts)
    }

    fn string(&mut self) -> Result<String, JsonError> {
        let mut reader = serde_json::Deserializer::from_str(self.0).into_iter();
        let text = reader.next().transpose()?.unwrap_or_default();
        self.take(reader.byte_offset());
        Ok(text)
    }

    fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| byte.is_ascii_whitespace() || byte == b',' || byte == b':');
        self.0.bytes().next()
    }

    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'t str {
        self.take(self.0.bytes().take_while(|&byte| is_wanted(byte)).count())
    }

    fn take(&mut self, bytes: usize) -> &'t str {
        let taken;
        (taken, self.0) = self.0.split_at_checked(bytes).unwrap_or((self.0, ""));
        taken
    }
}

fn repeated(members: &[(String, Json)]) -> Option<&String> {
    let mut names = members.iter().map(|(name, _)| name);
    if members.len() <= FEW_MEMBERS {
        return names
            .enumerate()
            .find(|(at, name)| members[..*at].iter().any(|it| it.0 == **name))
            .map(|it| it.1);
    }
    let mut seen = HashSet::new();
    names.find(|name| !seen.insert(*name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_serde_json_on_any_arrangement_of_tokens() {
        let tokens = ["[", "]", "{", "}", ",", " ", "\"é]\\\"\"", "\"k\":", "-1.5e+3", "null", "true"];
        let mut valid = 0;
        for number in 0..tokens.len().pow(5) {
            let token = |place| tokens[number / tokens.len().pow(place) % tokens.len()];
            let text = format!("{{\"a\" :\n[{}], \"b\":false}}", (0..5).map(token).collect::<String>());
            let expected = serde_json::from_str::<serde_json::Value>(&text).ok().map(Json::from);
            valid += usize::from(expected.is_some());
            assert_eq!(Json::parse(&text).ok(), expected, "{text}");
        }
        assert!(valid > 200, "{valid}");
    }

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
