//! Exact numbers, times and durations, as whole counts of their units.

use std::fmt;
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use vsm_core::time;

use super::Invalid;

/// A number with `PLACES` decimals, such as `"12.50".parse::<Decimal<2>>()`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Decimal<const PLACES: u32, Units = i64> {
    /// A count of the last decimal: 1250 for 12.50.
    pub units: Units,
}

/// A moment, to the millisecond. It is written and parsed as RFC 3339.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Time {
    /// Since the start of 1970, in UTC.
    pub milliseconds: i64,
}

/// A length of time, to the millisecond. It is written and parsed as in `90s` and `24h`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Duration {
    /// The length.
    pub milliseconds: i64,
}

/// A time in the middle of a calculation that could pass 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LongTime {
    pub milliseconds: i128,
}

/// A duration in the middle of a calculation that could pass 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LongDuration {
    pub milliseconds: i128,
}

/// What `None` and `[]` hold when nothing says more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Never {}

impl Never {
    pub fn into_any<T>(self) -> T {
        match self {}
    }
}

impl Time {
    /// The system's clock.
    pub fn now() -> Self {
        SystemTime::now().into()
    }
}

/// Drops what is finer than a millisecond. A time before 1970 becomes its start.
impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        let since = Duration::from(time.duration_since(UNIX_EPOCH).unwrap_or_default());
        Self { milliseconds: since.milliseconds }
    }
}

/// Drops what is finer than a millisecond.
impl From<std::time::Duration> for Duration {
    fn from(duration: std::time::Duration) -> Self {
        Self { milliseconds: duration.as_millis().try_into().unwrap_or(i64::MAX) }
    }
}

/// A time before 1970 becomes its start.
impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        let since =
            std::time::Duration::from(Duration { milliseconds: time.milliseconds.min(time::LAST_TIME) });
        UNIX_EPOCH + since
    }
}

/// A negative one becomes zero.
impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        Self::from_millis(duration.milliseconds.try_into().unwrap_or(0))
    }
}

impl std::ops::Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration { milliseconds: self.milliseconds.saturating_sub(earlier.milliseconds) }
    }
}

impl std::ops::Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self { milliseconds: self.milliseconds.saturating_add(duration.milliseconds) }
    }
}

impl<const PLACES: u32, Units: TryFrom<i128>> FromStr for Decimal<PLACES, Units> {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let count = vsm_core::types::Decimal::count_of(text, PLACES).ok();
        let units = count.and_then(|count| count.try_into().ok());
        units.map(|units| Self { units }).ok_or_else(|| {
            Invalid::new(format!("expected a number with at most {PLACES} decimals, got {text:?}"))
        })
    }
}

impl FromStr for Time {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let milliseconds = time::parse_time(text, None).map_err(|error| Invalid::new(error.to_string()))?;
        Ok(Self { milliseconds })
    }
}

impl FromStr for Duration {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let milliseconds = time::parse_duration(text).and_then(|count| count.try_into().ok());
        milliseconds
            .map(|milliseconds| Self { milliseconds })
            .ok_or_else(|| Invalid::new(format!("expected a duration such as `90s` or `24h`, got {text:?}")))
    }
}

impl<const PLACES: u32, Units: Copy + Into<i128>> fmt::Display for Decimal<PLACES, Units> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        vsm_core::types::Decimal { count: self.units.into(), decimals: PLACES }.fmt(f)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&time::format_time(self.milliseconds.into()))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&time::format_duration(self.milliseconds.into()))
    }
}

impl<const PLACES: u32, Units: Copy + Into<i128>> fmt::Debug for Decimal<PLACES, Units> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
