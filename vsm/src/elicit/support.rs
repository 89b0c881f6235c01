//! What the code written by `#[derive(Elicit)]` and `#[vsm::host]` calls. It is no stable interface.

pub use vsm_core::Json;
pub use vsm_core::json::Problem;

pub use super::fit::{gives_result, takes_argument};
pub use super::shape::{Body, Declared, Format, Kind, Names};

/// A method that `#[vsm::tools]` makes a tool.
#[derive(Clone, Copy)]
pub struct Signature {
    pub name: &'static str,
    /// A struct, with the method's doc comment.
    pub arguments: super::Shape,
    pub result: Option<super::Shape>,
    pub is_query: bool,
    pub is_idempotent: bool,
    pub timeout: Option<std::time::Duration>,
}

pub fn problem(message: impl Into<String>) -> Problem {
    Problem { path: String::new(), message: message.into() }
}

/// Decodes an object's member.
pub fn member<T>(
    json: &Json,
    name: &str,
    decode: impl FnOnce(&Json) -> Result<T, Problem>,
) -> Result<T, Problem> {
    decode(json.get(name).unwrap_or(&Json::Null)).map_err(|problem| in_member(name, problem))
}

pub fn in_member(name: &str, problem: Problem) -> Problem {
    Problem { path: format!(".{name}{}", problem.path), ..problem }
}

/// Passes a value that meets a check written in Rust.
pub fn check<T>(value: T, holds: impl FnOnce(&T) -> bool, rule: &str) -> Result<T, Problem> {
    if holds(&value) { Ok(value) } else { Err(problem(rule)) }
}

/// Passes a number that has kept all its digits. One that was rounded might be outside its range.
pub fn exact<T: super::Elicit>(value: T, json: &Json) -> Result<T, Problem> {
    let is_exact = !matches!(json, Json::Number(_)) || value.__encode() == *json;
    if is_exact {
        Ok(value)
    } else {
        Err(problem(format!("a `{}` cannot hold this", std::any::type_name::<T>())))
    }
}

pub fn converted<Raw, T: TryFrom<Raw, Error: std::fmt::Display>>(raw: Raw) -> Result<T, Problem> {
    T::try_from(raw).map_err(|error| problem(error.to_string()))
}

pub fn converted_back<Raw: super::Elicit, T: Clone + Into<Raw>>(value: &T) -> Json {
    value.clone().into().__encode()
}

pub fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(text: String) -> Result<T, Problem> {
    text.parse().map_err(|error: T::Err| problem(error.to_string()))
}

pub fn variant_name<'j>(json: &'j Json, tag: &str) -> &'j str {
    json.get(tag).unwrap_or(json).as_str().unwrap_or_default()
}

pub fn object<const N: usize>(members: [(&str, Json); N]) -> Json {
    Json::object(members)
}

/// A query's error, whatever its type. A query changes nothing, so it cannot be in doubt.
pub fn rejected(error: impl Into<crate::EffectError>) -> crate::EffectError {
    crate::EffectError::Rejected(error.into().reason().to_owned())
}
