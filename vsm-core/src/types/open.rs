//! The types that only a variable can have: collections with any number of keys, and tallies.

use std::fmt;

use super::Type;
use crate::time::format_duration;

/// No store can hold more keys of one collection, or more numbers in one tally. Sums are bounded by it.
pub const MAX_ENTRIES: i128 = 1_000_000_000_000_000;

/// The range of a sum of any number of shares. `None` past 128 bits.
pub fn range_of_total((min, max): (i128, i128)) -> Option<(i128, i128)> {
    min.min(0).checked_mul(MAX_ENTRIES).zip(max.max(0).checked_mul(MAX_ENTRIES))
}

/// A map or set whose key type is not finite.
#[derive(Debug)]
pub struct OpenType {
    pub key: Type,
    /// `Bool` for a set, which is a map from its members to `true`.
    pub value: Type,
    pub is_set: bool,
}

#[derive(Debug)]
pub struct TallyType {
    /// A number.
    pub amount: Type,
    /// An amount counts for this many milliseconds.
    pub window: i64,
}

impl Type {
    pub fn as_open(&self) -> Option<&OpenType> {
        if let Self::Open(open) = self.base() { Some(open) } else { None }
    }

    /// The tally that this is, or that this map has for each key.
    pub fn tally(&self) -> Option<&TallyType> {
        match self.base() {
            Self::Tally(tally) => Some(tally),
            Self::Map { value, .. } => value.tally(),
            Self::Open(open) => open.value.tally(),
            _ => None,
        }
    }

    /// Whether only a variable can have this type. Its values are never copied, compared or passed.
    pub fn is_for_variables(&self) -> bool {
        self.as_open().is_some() || self.tally().is_some()
    }
}

impl fmt::Display for OpenType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_set {
            write!(f, "Set<{}>", self.key)
        } else {
            write!(f, "Map<{}, {}>", self.key, self.value)
        }
    }
}

impl fmt::Display for TallyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tally<{}, {}>", self.amount, format_duration(self.window.into()))
    }
}
