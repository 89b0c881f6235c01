//! Integers, fixed-point numbers, times and durations: all whole counts of some unit.

use std::fmt;

use crate::time;

/// An inclusive range of counts of `unit`. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberType {
    pub unit: Unit,
    pub min: i128,
    pub max: i128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A plain number with this many decimals, at most 38.
    Decimals(u32),
    /// Milliseconds since 1970.
    Time,
    /// Milliseconds.
    Duration,
}

impl NumberType {
    pub const INT: Self = Self::integer(i64::MIN as i128, i64::MAX as i128);
    pub const TIME: Self = Self { unit: Unit::Time, min: 0, max: time::LAST_TIME as i128 };
    /// The type of `now()`.
    pub const NOW: Self = Self { max: time::LAST_NOW as i128, ..Self::TIME };
    /// The durations that can be stored.
    pub const DURATION: Self = Self { unit: Unit::Duration, ..Self::TIME };

    pub const fn integer(min: i128, max: i128) -> Self {
        Self { unit: Unit::INTEGER, min, max }
    }

    pub fn contains(&self, count: i128) -> bool {
        self.min <= count && count <= self.max
    }
}

impl Unit {
    pub const INTEGER: Self = Self::Decimals(0);

    pub fn decimals(self) -> u32 {
        if let Self::Decimals(decimals) = self { decimals } else { 0 }
    }

    /// What a count of this unit is multiplied by to count the finer unit `wider`.
    pub fn factor_to(self, wider: Unit) -> i128 {
        10_i128.saturating_pow(wider.decimals().saturating_sub(self.decimals()))
    }

    /// A count of this unit as people read it: `12.50`, `2026-01-31T09:00:00Z` or `24h`.
    pub fn show(self, count: i128) -> String {
        match self {
            Self::Decimals(decimals) => Decimal { count, decimals }.to_string(),
            Self::Time => time::format_time(count),
            Self::Duration => time::format_duration(count),
        }
    }
}

impl fmt::Display for NumberType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unit {
            Unit::Time => f.write_str("Time"),
            Unit::Duration => f.write_str("Duration"),
            _ if *self == Self::INT => f.write_str("Int"),
            unit => write!(f, "{}..={}", unit.show(self.min), unit.show(self.max)),
        }
    }
}

/// An exact number: `count` divided by ten to the power of `decimals`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub count: i128,
    pub decimals: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalError {
    NotANumber,
    TooLarge,
    /// It has more decimals than were asked for. `rounded` is the nearest count, with halves away from zero.
    TooPrecise {
        rounded: i128,
    },
}

impl Decimal {
    /// Reads `-12.5` or `1.25e1` exactly, as a count with `decimals` decimals.
    pub fn count_of(text: &str, decimals: u32) -> Result<i128, DecimalError> {
        let written = Scientific::parse(text).ok_or(DecimalError::NotANumber)?;
        let shift = written.exponent.saturating_add(i64::from(decimals));
        let dropped = usize::try_from(shift.min(0).unsigned_abs()).unwrap_or(usize::MAX);
        let (kept, rest) = written.digits.split_at(written.digits.len().saturating_sub(dropped));
        let sign = if written.is_negative { -1 } else { 1 };
        let count = kept
            .bytes()
            .try_fold(0_i128, |count, digit| {
                count.checked_mul(10)?.checked_add(sign * i128::from(digit - b'0'))
            })
            .and_then(|count| count.checked_mul(10_i128.checked_pow(u32::try_from(shift.max(0)).ok()?)?))
            .ok_or(DecimalError::TooLarge)?;
        if rest.is_empty() {
            return Ok(count);
        }
        let rounds_up = rest.len() == dropped && rest >= "5";
        Err(DecimalError::TooPrecise { rounded: count.saturating_add(sign * i128::from(rounds_up)) })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = self.decimals as usize;
        if decimals == 0 {
            return write!(f, "{}", self.count);
        }
        let digits = format!("{:0width$}", self.count.unsigned_abs(), width = decimals + 1);
        let (whole, fraction) = digits.split_at(digits.len() - decimals);
        write!(f, "{}{whole}.{fraction}", if self.count < 0 { "-" } else { "" })
    }
}

/// A written number of any size, in the one form that all its spellings share.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Scientific {
    is_negative: bool,
    /// Without leading or trailing zeros, so empty for zero.
    digits: String,
    exponent: i64,
}

impl Scientific {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let magnitude = exponent.strip_prefix(['-', '+']).unwrap_or(exponent);
        let has_digits = whole.len() + fraction.len() > 0 && !magnitude.is_empty();
        if !has_digits || ![whole, fraction, magnitude].into_iter().all(is_digits) {
            return None;
        }
        let exponent =
            exponent.parse().unwrap_or(if exponent.starts_with('-') { i64::MIN } else { i64::MAX });
        let all = format!("{whole}{fraction}");
        let significant = all.trim_end_matches('0');
        let digits = significant.trim_start_matches('0').to_owned();
        if digits.is_empty() {
            return Some(Self { is_negative: false, digits, exponent: 0 });
        }
        let exponent = exponent.saturating_add(whole.len() as i64 - significant.len() as i64);
        Some(Self { is_negative: text.starts_with('-'), digits, exponent })
    }

    pub(crate) fn significant_digits(&self) -> usize {
        self.digits.len()
    }
}

impl fmt::Display for Scientific {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:0>1}e{}", if self.is_negative { "-" } else { "" }, self.digits, self.exponent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_exactly() {
        for text in ["12.5", "12.50", "+12.500", "1.25e1", "1250E-2", "0012.5", ".125e+2"] {
            assert_eq!(Decimal::count_of(text, 2), Ok(1250), "{text}");
        }
        assert_eq!(Decimal::count_of("-0.0e999999999999999999999", 2), Ok(0));
        assert_eq!(Decimal::count_of(&i128::MIN.to_string(), 0), Ok(i128::MIN));
    }

    #[test]
    fn says_why_a_number_does_not_fit() {
        for text in ["", "-", ".", "1e", "1,5", "1_000", "NaN", "0x10", "1.2.3", "--1", "١"] {
            assert_eq!(Decimal::count_of(text, 2), Err(DecimalError::NotANumber), "{text}");
        }
        assert_eq!(Decimal::count_of("1e40", 0), Err(DecimalError::TooLarge));
        for (text, rounded) in
            [("1.005", 101), ("-1.005", -101), ("1.0049", 100), ("0.0009", 0), ("9e-99", 0)]
        {
            assert_eq!(Decimal::count_of(text, 2), Err(DecimalError::TooPrecise { rounded }), "{text}");
        }
    }

    #[test]
    fn shows_every_decimal() {
        assert_eq!(Decimal { count: -5, decimals: 2 }.to_string(), "-0.05");
        assert_eq!(Decimal { count: 6000, decimals: 2 }.to_string(), "60.00");
    }
}
