//! JSON that keeps every digit and the order of members, and the passage of values into and out of it.
//!
//! `serde_json` can keep digits too, but only with a feature that would change how every other crate in
//! an embedder's program reads numbers.

mod parse;
mod read;
mod write;

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};

pub use parse::JsonError;
pub use read::{Problem, Problems, ReadOptions, Reader};
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;
pub use write::{Secrets, fields_to_json};

use crate::types::Scientific;

/// A JSON value. Equality ignores the spelling of numbers and the order of members.
#[derive(Clone, Debug, Default)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    Number(JsonNumber),
    String(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

/// A number as it was written.
#[derive(Clone, Debug)]
pub struct JsonNumber {
    text: String,
    /// It passed through a double that may have changed its last digits.
    is_suspect: bool,
}

/// Every decimal of up to this many significant digits survives a trip through a double.
const DIGITS_OF_A_DOUBLE: usize = 15;

impl Json {
    /// The number that `number` displays as, which must be in JSON's syntax.
    pub fn number(number: impl fmt::Display) -> Self {
        Self::Number(JsonNumber { text: number.to_string(), is_suspect: false })
    }

    pub fn object<Name: Into<String>>(members: impl IntoIterator<Item = (Name, Json)>) -> Self {
        Self::Object(members.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }

    pub fn array<Item: Into<Json>>(items: impl IntoIterator<Item = Item>) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }

    /// An object's member.
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.members().iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// What a JSON pointer (RFC 6901), such as `/parent/id`, leads to.
    pub fn pointer(&self, pointer: &str) -> Option<&Json> {
        Self::pointer_names(pointer).try_fold(self, |json, name| match json {
            Self::Array(items) => items.get(name.parse().ok().filter(|at: &usize| at.to_string() == name)?),
            _ => json.get(&name),
        })
    }

    pub fn pointer_mut(&mut self, pointer: &str) -> Option<&mut Json> {
        Self::pointer_names(pointer).try_fold(self, |json, name| match json {
            Self::Array(items) => items.get_mut(name.parse::<usize>().ok()?),
            Self::Object(members) => members.iter_mut().find(|(key, _)| *key == name).map(|(_, value)| value),
            _ => None,
        })
    }

    /// The names that a JSON pointer goes through.
    pub fn pointer_names(pointer: &str) -> impl DoubleEndedIterator<Item = String> {
        let names: Vec<_> = pointer.split('/').skip(1).collect();
        names.into_iter().map(|name| name.replace("~1", "/").replace("~0", "~"))
    }

    /// An object's members; nothing for any other value.
    pub fn members(&self) -> &[(String, Json)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_array(&self) -> Option<&[Json]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// For peers that read numbers as doubles: a number that a double cannot hold becomes a string.
    pub fn into_serde(self) -> serde_json::Value {
        use serde_json::Value;
        match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => Value::Bool(truth),
            Self::Number(number) => number.as_double().map_or(Value::String(number.text), Value::Number),
            Self::String(text) => Value::String(text),
            Self::Array(items) => items.into_iter().map(Self::into_serde).collect(),
            Self::Object(members) => {
                Value::Object(members.into_iter().map(|(name, value)| (name, value.into_serde())).collect())
            }
        }
    }

    /// Spells its numbers as [`Json::into_serde`] does.
    pub fn fit_to_doubles(&mut self) {
        match self {
            Self::Number(number) => {
                *self = number.as_double().map_or_else(|| number.text.as_str().into(), Self::number);
            }
            Self::Array(items) => items.iter_mut().for_each(Self::fit_to_doubles),
            Self::Object(members) => members.iter_mut().for_each(|(_, value)| value.fit_to_doubles()),
            _ => {}
        }
    }

    /// Whether the two would be written alike.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(own), Self::Number(other)) => own.text == other.text,
            (Self::Array(own), Self::Array(other)) => {
                own.len() == other.len() && own.iter().zip(other).all(|(own, other)| own.is_identical(other))
            }
            (Self::Object(own), Self::Object(other)) => {
                own.len() == other.len()
                    && own.iter().zip(other).all(|(a, b)| a.0 == b.0 && a.1.is_identical(&b.1))
            }
            _ => self == other,
        }
    }

    /// A text that two values share exactly when they are equal. It is stored, so it may never change.
    pub fn canonical(&self) -> String {
        match self.meaning() {
            Meaning::Number(Some(number)) => number.to_string(),
            Meaning::Array(items) => {
                format!("[{}]", items.iter().map(Self::canonical).collect::<Vec<_>>().join(","))
            }
            Meaning::Object(members) => {
                let member = |(name, value): (&String, &Json)| {
                    format!("{}:{}", Json::from(name.as_str()), value.canonical())
                };
                format!("{{{}}}", members.into_iter().map(member).collect::<Vec<_>>().join(","))
            }
            _ => self.to_string(),
        }
    }

    fn meaning(&self) -> Meaning<'_> {
        match self {
            Self::Null => Meaning::Null,
            Self::Bool(truth) => Meaning::Bool(*truth),
            Self::Number(number) => Meaning::Number(Scientific::parse(&number.text)),
            Self::String(text) => Meaning::String(text),
            Self::Array(items) => Meaning::Array(items),
            Self::Object(members) => {
                Meaning::Object(members.iter().map(|(name, value)| (name, value)).collect())
            }
        }
    }
}

impl JsonNumber {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn as_double(&self) -> Option<serde_json::Number> {
        if let Ok(integer) = self.text.parse::<i64>() {
            return (integer.unsigned_abs() < 1 << 53).then(|| integer.into());
        }
        let double = serde_json::Number::from_f64(self.text.parse().ok()?)?;
        let is_safe =
            double.as_f64().is_some_and(|size| size.abs() < (1_u64 << 53) as f64 || self.is_suspect);
        (is_safe && Scientific::parse(&double.to_string()) == Scientific::parse(&self.text)).then_some(double)
    }
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Meaning<'j> {
    Null,
    Bool(bool),
    Number(Option<Scientific>),
    String(&'j str),
    Array(&'j [Json]),
    Object(BTreeMap<&'j String, &'j Json>),
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.meaning() == other.meaning()
    }
}

impl Eq for Json {}

impl Hash for Json {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.meaning().hash(state);
    }
}

impl PartialOrd for Json {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Json {
    fn cmp(&self, other: &Self) -> Ordering {
        self.meaning().cmp(&other.meaning())
    }
}

impl From<bool> for Json {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<String> for Json {
    fn from(text: String) -> Self {
        Self::String(text)
    }
}

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        use serde_json::Value;
        match value {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(truth),
            Value::Number(number) => {
                let text = number.to_string();
                let is_long =
                    Scientific::parse(&text).is_some_and(|n| n.significant_digits() > DIGITS_OF_A_DOUBLE);
                let is_huge = number.as_f64().is_some_and(|size| size.abs() >= (1_u64 << 53) as f64);
                Self::Number(JsonNumber { text, is_suspect: number.is_f64() && (is_long || is_huge) })
            }
            Value::String(text) => Self::String(text),
            Value::Array(items) => Self::array(items),
            Value::Object(members) => {
                Self::object(members.into_iter().map(|(name, value)| (name, value.into())))
            }
        }
    }
}

/// Numbers keep their digits, which only `serde_json`'s own writers can do.
impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(truth) => serializer.serialize_bool(*truth),
            Self::Number(number) => serde_json::from_str::<&RawValue>(&number.text)
                .map_err(S::Error::custom)?
                .serialize(serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Object(members) => {
                serializer.collect_map(members.iter().map(|(name, value)| (name, value)))
            }
        }
    }
}

/// Compact text; with `{:#}`, indented.
impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text =
            if f.alternate() { serde_json::to_string_pretty(self) } else { serde_json::to_string(self) };
        f.write_str(&text.map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_keeps_its_digits_and_order() {
        let text = r#"{"b":[0.10,12345678901234567890123.5,1e400],"a":"é\n"}"#;
        assert_eq!(Json::parse(text).unwrap().to_string(), text);
    }

    #[test]
    fn equality_is_by_meaning() {
        let parse = |text| Json::parse(text).unwrap();
        assert_eq!(parse(r#"{"a":1,"b":[2.50]}"#), parse(r#"{"b":[25e-1],"a":1.0}"#));
        assert_ne!(parse("9007199254740993"), parse("9007199254740992"));
        assert_ne!(parse("1"), parse("\"1\""));
    }

    #[test]
    fn a_number_too_long_for_a_double_becomes_a_string() {
        let sent = Json::parse("[12.50,9007199254740991,9007199254740993,123456789012345678.91]").unwrap();
        let expected = r#"[12.5,9007199254740991,"9007199254740993","123456789012345678.91"]"#;
        assert_eq!(sent.into_serde().to_string(), expected);
    }
}
