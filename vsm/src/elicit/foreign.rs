//! The types of other crates, each behind the feature of its name.

#![cfg(any(feature = "chrono", feature = "jiff", feature = "time", feature = "url", feature = "uuid"))]
#![allow(unused_imports, reason = "each feature needs some of them")]

use vsm_core::Json;
use vsm_core::json::Problem;

use super::scalars::{displayed, duration_in, duration_json, parsed, scalar, time_in, time_json};
use super::shape::{Format, Kind};
use super::support::problem;
use super::{Elicit, Shape};

#[cfg(feature = "url")]
scalar!(url::Url, Shape::text(Format::Url), parsed, displayed);

#[cfg(feature = "uuid")]
scalar!(uuid::Uuid, Shape::text(Format::Uuid), parsed, displayed);

#[cfg(feature = "chrono")]
const _: () = {
    use chrono::{DateTime, NaiveDate, TimeDelta, Utc};

    scalar!(NaiveDate, Shape::text(Format::Date), parsed, displayed);
    scalar!(
        DateTime<Utc>,
        Shape::of(Kind::Time),
        |json| DateTime::from_timestamp_millis(time_in(json)?),
        |time| time_json(i128::from(time.timestamp_millis()) * 1_000_000)
    );
    scalar!(
        TimeDelta,
        Shape::of(Kind::Duration),
        |json| TimeDelta::try_milliseconds(duration_in(json)?),
        |delta| duration_json(i128::from(delta.num_milliseconds()) * 1_000_000)
    );
};

#[cfg(feature = "jiff")]
const _: () = {
    use jiff::civil::Date;
    use jiff::{SignedDuration, Timestamp};

    scalar!(Date, Shape::text(Format::Date), parsed, displayed);
    scalar!(
        Timestamp,
        Shape::of(Kind::Time),
        |json| Timestamp::from_millisecond(time_in(json)?).ok(),
        |time| { time_json(time.as_nanosecond()) }
    );
    scalar!(
        SignedDuration,
        Shape::of(Kind::Duration),
        |json| duration_in(json).map(SignedDuration::from_millis),
        |duration| duration_json(duration.as_nanos())
    );
};

#[cfg(feature = "time")]
const _: () = {
    use time::{Date, Duration, OffsetDateTime};

    /// The Julian day of 0000-01-01, from which vsm counts dates.
    const FIRST_DAY: i64 = 1_721_060;

    scalar!(
        Date,
        Shape::text(Format::Date),
        |json| {
            let day = FIRST_DAY + vsm_core::time::parse_date(json.as_str()?)?;
            Date::from_julian_day(day.try_into().ok()?).ok()
        },
        displayed
    );
    scalar!(
        OffsetDateTime,
        Shape::of(Kind::Time),
        |json| OffsetDateTime::from_unix_timestamp_nanos(i128::from(time_in(json)?) * 1_000_000).ok(),
        |time| time_json(time.unix_timestamp_nanos())
    );
    scalar!(
        Duration,
        Shape::of(Kind::Duration),
        |json| duration_in(json).map(Duration::milliseconds),
        |duration| { duration_json(duration.whole_nanoseconds()) }
    );
};
