//! The types of numbers and texts. A format or pattern is left to the server, since no two programs read them alike.

use rmcp::model::JsonObject;
use serde_json::Value;
use vsm_core::types::Decimal;

use super::names::string;
use crate::pins::{DECIMALS, LARGEST_NUMBER, LONGEST_TEXT};

pub(super) struct Typed {
    pub written: String,
    /// How many values it may hold.
    pub values: u64,
    /// The schema's default, as a literal.
    pub default: Option<String>,
}

impl Typed {
    pub fn new(written: impl Into<String>) -> Self {
        Self { written: written.into(), values: 1, default: None }
    }
}

pub(super) fn number(schema: &JsonObject, default: Option<&Value>, is_integer: bool) -> Typed {
    let decimals = if is_integer { 0 } else { DECIMALS };
    let exact = |value: Option<&Value>| {
        let size = value?.as_f64().filter(|size| size.abs() <= LARGEST_NUMBER)?;
        Decimal::count_of(&size.to_string(), decimals.into()).ok().map(|_| size)
    };
    let bound = |keyword| exact(schema.get(keyword));
    let step = if is_integer { 1.0 } else { 0.0 };
    let min = bound("minimum").or_else(|| Some(bound("exclusiveMinimum")? + step));
    let max = bound("maximum").or_else(|| Some(bound("exclusiveMaximum")? - step));
    // A number takes any decimals only if one of its bounds is assumed. The lower one is of more use to a proof.
    let max = max.filter(|max| min.is_none_or(|min| is_integer && min <= *max));
    let is_within = |size: &f64| min.is_none_or(|min| min <= *size) && max.is_none_or(|max| *size <= max);
    let default = exact(default).filter(is_within).map(|size| size.to_string());
    let (name, largest) =
        if is_integer { ("Integer", "LARGEST_INTEGER") } else { ("Number", "LARGEST_NUMBER") };
    let written = match (min, max) {
        (None, None) => name.to_owned(),
        (Some(min), None) => format!("{min}..={largest}"),
        (None, Some(max)) => format!("-{largest}..={max}"),
        (Some(min), Some(max)) => format!("{min}..={max}"),
    };
    Typed { default, ..Typed::new(written) }
}

pub(super) fn text(schema: &JsonObject, default: Option<&Value>) -> Typed {
    let count = |keyword| schema.get(keyword)?.as_u64();
    let max = count("maxLength").filter(|max| *max < LONGEST_TEXT);
    let most = max.unwrap_or(LONGEST_TEXT);
    let min = count("minLength").filter(|min| *min <= most).unwrap_or(0);
    let default =
        default.and_then(Value::as_str).filter(|it| (min..=most).contains(&(it.chars().count() as u64)));
    let written = match (min, max) {
        (0, None) => "String".to_owned(),
        (_, None) => format!("Text({min}..=LONGEST_TEXT)"),
        (_, Some(max)) => format!("Text({min}..={max})"),
    };
    Typed { default: default.map(string), ..Typed::new(written) }
}
