//! The types of numbers and texts.

use rmcp::model::JsonObject;
use serde_json::Value;
use vsm_core::types::{Decimal, TextFormat, TextPattern};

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
    let (least, most) = (min.unwrap_or(-LARGEST_NUMBER), max.unwrap_or(LARGEST_NUMBER));
    let default = exact(default).filter(|size| (least..=most).contains(size)).map(|size| size.to_string());
    if min.is_none() && max.is_none() || least > most {
        return Typed { default, ..Typed::new(if is_integer { "Int" } else { "Number" }) };
    }
    let written = if is_integer {
        let (least, most) =
            (min.map_or(i64::MIN + 1, |min| min as i64), max.map_or(i64::MAX, |max| max as i64));
        format!("{least}..={most}")
    } else {
        format!("{}..={most}", with_all_decimals(least))
    };
    Typed { default, ..Typed::new(written) }
}

/// The longer bound of a range sets its decimals.
pub(super) fn with_all_decimals(number: f64) -> String {
    let written = number.to_string();
    let (whole, fraction) = written.split_once('.').unwrap_or((&written, ""));
    format!("{whole}.{fraction:0<0$}", DECIMALS.into())
}

/// `declare` gives a name to a type with a pattern, which must have one.
pub(super) fn text(
    schema: &JsonObject,
    default: Option<&Value>,
    declare: impl FnOnce(String) -> String,
) -> Typed {
    let count = |keyword| schema.get(keyword)?.as_u64();
    let max = count("maxLength").filter(|max| *max < LONGEST_TEXT);
    let lengths = count("minLength").filter(|min| *min <= max.unwrap_or(LONGEST_TEXT)).unwrap_or(0)
        ..=max.unwrap_or(LONGEST_TEXT);
    let sized = format!(
        "Text({}..={})",
        lengths.start(),
        max.map_or("LONGEST_TEXT".to_owned(), |max| max.to_string())
    );
    let default = default.and_then(Value::as_str);
    let sized_default = default.filter(|text| lengths.contains(&(text.chars().count() as u64)));
    // A format or pattern that the default does not fit is left out.
    let allows_default = |format: &TextFormat| default.is_none_or(|text| format.allows(text));
    let pattern = schema.get("pattern").and_then(Value::as_str).and_then(whole_text_pattern);
    let pattern = pattern
        .filter(|it| TextPattern::new(it).is_ok_and(|it| allows_default(&TextFormat::Pattern(it.into()))));
    if let Some(pattern) = pattern.filter(|_| sized_default == default) {
        let name = declare(format!("= {sized} matching {};", string(pattern)));
        return Typed { default: default.map(string), ..Typed::new(name) };
    }
    // A `Url` or `Email` may refuse what the server takes, and so may a `Time`.
    let formats = [("date", "Date", TextFormat::Date), ("uuid", "Uuid", TextFormat::Uuid)];
    let is_given = |name: &str| schema.get("format").is_some_and(|given| given == name);
    if let Some((_, written, _)) =
        formats.iter().find(|(name, _, format)| is_given(name) && allows_default(format))
    {
        return Typed { default: default.map(string), ..Typed::new(*written) };
    }
    let written = if lengths == (0..=LONGEST_TEXT) { "String" } else { &sized };
    Typed { default: sized_default.map(string), ..Typed::new(written) }
}

/// A schema's pattern may match any part of a text, and vsm's must match all of it.
fn whole_text_pattern(pattern: &str) -> Option<&str> {
    let inner = pattern.strip_prefix('^')?.strip_suffix('$')?;
    // `^a|b$` is anchored on one side each. Negated classes are narrower in Unicode than in JavaScript.
    let differs =
        ["|", r"\D", r"\W", r"\S", r"\b", r"\B", "&&", "--", "~~"].iter().any(|part| inner.contains(part))
            || inner.contains("[^") && inner.contains('\\');
    (!differs).then_some(inner)
}
