//! What the code written by `#[derive(Elicit)]` and `#[vsm::host]` calls. It is no stable interface.

pub use vsm_core::Json;
pub use vsm_core::json::Problem;

pub use super::fit::{gives_result, takes_argument};
pub use super::shape::{Body, Declared, Format, Kind, Names};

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

pub fn variant_name<'j>(json: &'j Json, tag: &str) -> &'j str {
    json.get(tag).unwrap_or(json).as_str().unwrap_or_default()
}

pub fn object<const N: usize>(members: [(&str, Json); N]) -> Json {
    Json::object(members)
}

/// A query's error, whatever its type. A query changes nothing, so it cannot be in doubt.
pub fn rejected(error: impl std::fmt::Display) -> crate::EffectError {
    crate::EffectError::Rejected(error.to_string())
}

/// An effect's error, whatever its type. Only an `EffectError` can say that nothing happened.
pub fn failed(error: impl std::fmt::Display + 'static) -> crate::EffectError {
    let own = (&error as &dyn std::any::Any).downcast_ref().cloned();
    own.unwrap_or_else(|| crate::EffectError::Unknown(error.to_string()))
}
