//! Times, durations and dates as text. Nothing here reads a clock.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};

use crate::types::Decimal;

/// The last millisecond of the year 9999.
pub const LAST_TIME: i64 = 253_402_300_799_999;
/// The last millisecond that `now()` can give: the end of the year 8999.
pub const LAST_NOW: i64 = 221_845_391_999_999;
/// The number of 9999-12-31, where 0000-01-01 is day 0.
pub const LAST_DAY: i64 = 3_652_424;
/// The number of 1970-01-01.
pub const EPOCH_DAY: i64 = 719_528;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const FIRST_DAY: Date = Date::constant(0, 1, 1);
const UNITS: [(&str, u32); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    #[error("expected a time such as `2026-01-31T09:00:00Z`")]
    Malformed,
    #[error("the time needs an offset, such as `Z` or `+01:00`")]
    NoOffset,
    /// `rounded` is the nearest millisecond.
    #[error("the time is finer than a millisecond")]
    TooPrecise { rounded: i64 },
    #[error("the time is outside the years 1970 to 9999")]
    OutOfRange,
}

/// Reads an RFC 3339 time as milliseconds since 1970. `assumed_offset`, in seconds east of UTC, is used
/// for a time that has none.
pub fn parse_time(text: &str, assumed_offset: Option<i32>) -> Result<i64, TimeError> {
    let (date, rest) = text.split_at_checked(10).ok_or(TimeError::Malformed)?;
    let rest = rest.strip_prefix(['T', 't', ' ']).ok_or(TimeError::Malformed)?;
    let (clock, offset) = rest.split_at(rest.find(['Z', 'z', '+', '-']).unwrap_or(rest.len()));
    let is_plain_clock = clock.get(2..3) == Some(":") && !clock.contains('[');
    let clock = clock.parse().ok().filter(|_| is_plain_clock).ok_or(TimeError::Malformed)?;
    let local = civil_date(date).ok_or(TimeError::Malformed)?.to_datetime(clock);
    let offset = match offset {
        "" => assumed_offset.ok_or(TimeError::NoOffset)?,
        _ => parse_offset(offset).ok_or(TimeError::Malformed)?,
    };
    let nanoseconds = local.duration_since(EPOCH).as_nanos() - i128::from(offset) * 1_000_000_000;
    let rounded = i64::try_from((nanoseconds + 500_000).div_euclid(1_000_000))
        .ok()
        .filter(|time| (0..=LAST_TIME).contains(time))
        .ok_or(TimeError::OutOfRange)?;
    if nanoseconds % 1_000_000 == 0 { Ok(rounded) } else { Err(TimeError::TooPrecise { rounded }) }
}

/// Reads `Z`, `+05:30`, `-0500` or `+01` as seconds east of UTC.
pub fn parse_offset(text: &str) -> Option<i32> {
    if text.eq_ignore_ascii_case("z") {
        return Some(0);
    }
    let (hours, rest) = text.strip_prefix(['+', '-'])?.split_at_checked(2)?;
    let minutes = if rest.is_empty() { "00" } else { rest.strip_prefix(':').unwrap_or(rest) };
    let (hours, minutes) = (digits(hours, 2).filter(|&n| n < 24)?, digits(minutes, 2).filter(|&n| n < 60)?);
    let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
    Some(if text.starts_with('-') { -seconds } else { seconds })
}

/// Writes a time in UTC, with milliseconds only if they are not zero.
pub fn format_time(milliseconds: i128) -> String {
    let moment =
        i64::try_from(milliseconds).ok().and_then(|n| EPOCH.checked_add(SignedDuration::from_millis(n)).ok());
    match moment {
        Some(moment) if moment.millisecond() == 0 => format!("{moment}Z"),
        Some(moment) => format!("{moment:.3}Z"),
        // Only the middle of a calculation can be off the calendar.
        None => format!("{EPOCH}Z + {}", format_duration(milliseconds)),
    }
}

/// Reads `24h`, `1.5s` or `1h 30m` as milliseconds.
pub fn parse_duration(text: &str) -> Option<i128> {
    let mut rest = text.trim();
    let mut total = None;
    while !rest.is_empty() {
        let (amount, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let after = after.trim_start();
        let (unit, after) =
            after.split_at(after.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(after.len()));
        let (_, size) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let billionths = Decimal::count_of(amount, 9).ok()?.checked_mul(i128::from(*size))?;
        let milliseconds = (billionths % 1_000_000_000 == 0).then_some(billionths / 1_000_000_000)?;
        total = Some(total.unwrap_or(0_i128).checked_add(milliseconds)?);
        rest = after.trim_start();
    }
    total
}

/// Writes a duration in the largest of `h`, `m`, `s` and `ms` that divides it.
pub fn format_duration(milliseconds: i128) -> String {
    let mut units = UNITS.iter().skip(1).map(|&(name, size)| (name, i128::from(size)));
    let (name, size) = units.find(|(_, size)| milliseconds % size == 0).unwrap_or(("ms", 1));
    format!("{}{name}", milliseconds / size)
}

/// Reads `2026-01-31` as a day's number, from 0 to [`LAST_DAY`].
pub fn parse_date(text: &str) -> Option<i64> {
    Some(civil_date(text)?.duration_since(FIRST_DAY).as_hours() / 24)
}

/// The inverse of [`parse_date`].
pub fn format_date(day: i64) -> Option<String> {
    let days = Span::new().try_days(day).ok().filter(|_| day >= 0)?;
    Some(FIRST_DAY.checked_add(days).ok()?.to_string())
}

/// A zone of the time zone database that is built into vsm, so that all replicas read a time alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone(TimeZone);

impl Zone {
    pub fn named(name: &str) -> Option<Self> {
        jiff::tz::TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()).map(Self)
    }

    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }

    /// In milliseconds east of UTC.
    pub fn offset_at(&self, time: i128) -> i128 {
        let moment = Timestamp::from_nanosecond(time.saturating_mul(1_000_000)).unwrap_or(Timestamp::MAX);
        i128::from(self.0.to_offset(moment).seconds()) * 1000
    }

    /// The times from which each offset applies, beginning with 0, and the offsets.
    pub fn offsets(&self) -> impl Iterator<Item = (i128, i128)> {
        let changes =
            self.0.following(Timestamp::UNIX_EPOCH).map(|change| change.timestamp().as_millisecond());
        std::iter::once(0).chain(changes.map(i128::from)).map(|time| (time, self.offset_at(time)))
    }
}

fn civil_date(text: &str) -> Option<Date> {
    let (year, rest) = text.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    Date::new(digits(year, 4)?, digits(month, 2)?.try_into().ok()?, digits(day, 2)?.try_into().ok()?).ok()
}

fn digits(text: &str, count: usize) -> Option<i16> {
    text.parse().ok().filter(|_| text.len() == count && text.bytes().all(|byte| byte.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_are_the_ends_of_their_years() {
        assert_eq!(format_time(LAST_TIME.into()), "9999-12-31T23:59:59.999Z");
        assert_eq!(format_time(LAST_NOW.into()), "8999-12-31T23:59:59.999Z");
        assert_eq!(parse_time("9999-12-31T23:59:59.999Z", None), Ok(LAST_TIME));
        assert_eq!(parse_date("9999-12-31"), Some(LAST_DAY));
        assert_eq!(format_date(0).as_deref(), Some("0000-01-01"));
        assert_eq!(format_date(LAST_DAY + 1), None);
    }

    #[test]
    fn times_take_any_offset_and_are_never_guessed() {
        assert_eq!(parse_time("1970-01-01 05:30:00.25+05:30", None), Ok(250));
        assert_eq!(parse_time("1969-12-31T19:00:01", Some(-5 * 3600)), Ok(1000));
        assert_eq!(parse_time("2026-01-01T09:00:00", None), Err(TimeError::NoOffset));
        assert_eq!(parse_time("1970-01-01T00:00:00.0015Z", None), Err(TimeError::TooPrecise { rounded: 2 }));
        assert_eq!(parse_time("1970-01-01T00:00:00+01:00", None), Err(TimeError::OutOfRange));
        for text in ["2026-02-30T12:00:00Z", "2026-01-01", "2026-01-01T25:00:00Z", "2026-01-01T09:00:00+1"] {
            assert_eq!(parse_time(text, None), Err(TimeError::Malformed), "{text}");
        }
    }

    #[test]
    fn durations_are_exact() {
        assert_eq!(parse_duration("1h 30m"), Some(5_400_000));
        assert_eq!(parse_duration("1.5s"), Some(1500));
        for text in ["", "5", "h", "-1s", "0.5ms", "1y", "1h30"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
        assert_eq!([172_800_000, 5_400_000, 1500].map(format_duration), ["48h", "90m", "1500ms"]);
    }
}
