//! Numbers that stand for texts and JSON values, of which a machine can only ask whether two are equal.
//!
//! There are always more identities than a configuration and a step can hold at once, so every real run has
//! a counterpart among the flat system's runs.

use std::collections::BTreeMap;

use vsm_core::Value;
use vsm_core::time::{LAST_DAY, format_date, parse_date};
use vsm_core::types::{TextFormat, TextType};

use super::language::Language;

/// The number of 1970-01-01. Counting dates from it makes the solver's favourite, zero, a plain example.
const EPOCH: i128 = 719_528;
/// A date's identity is its day, so that identities are in calendar order.
const DATES: (i128, i128) = (-EPOCH, LAST_DAY as i128 - EPOCH);
pub const ANY: (i128, i128) = (DATES.0, 1 << 48);

/// The values that have been given identities: at first, the texts written in the machine.
#[derive(Clone, Debug, Default)]
pub struct Identities {
    by_value: BTreeMap<Value, i128>,
}

impl Identities {
    pub fn of(&mut self, value: &Value) -> i128 {
        let day = if let Value::Text(text) = value { parse_date(text) } else { None };
        let next = day.map_or(DATES.1 + 1 + self.by_value.len() as i128, |day| i128::from(day) - EPOCH);
        *self.by_value.entry(value.clone()).or_insert(next)
    }

    pub fn texts(&self) -> impl Iterator<Item = (&str, i128)> {
        self.by_value.iter().filter_map(|(value, identity)| match value {
            Value::Text(text) => Some((&**text, *identity)),
            _ => None,
        })
    }

    pub fn date(identity: i128) -> Option<String> {
        format_date(i64::try_from(identity + EPOCH).ok()?)
    }

    pub fn range(ty: &TextType) -> (i128, i128) {
        if ty.format == Some(TextFormat::Date) { DATES } else { ANY }
    }
}

pub fn language_of(ty: &TextType) -> Option<Language> {
    Language::of(ty.format.as_ref()?.pattern()?)
}
