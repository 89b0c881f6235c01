//! The standard library's numbers, text and times.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use vsm_core::Json;
use vsm_core::json::Problem;
use vsm_core::time::{format_duration, format_time, parse_duration, parse_time};

use super::shape::{Format, Kind};
use super::support::problem;
use super::{Elicit, Shape};
use crate::{Decimal, Secret};

const NANOSECONDS_A_MILLISECOND: i128 = 1_000_000;

/// Implements [`Elicit`] from a shape, a way from JSON that gives an option, and a way back.
macro_rules! scalar {
    ($ty:ty, $shape:expr, $decode:expr, $encode:expr) => {
        impl Elicit for $ty {
            const SHAPE: Shape = $shape;

            fn __decode(json: &Json) -> Result<Self, Problem> {
                let decode: fn(&Json) -> Option<Self> = $decode;
                // The value is not quoted, since it may be a secret.
                decode(json).ok_or_else(|| problem(concat!("a `", stringify!($ty), "` cannot hold this")))
            }

            fn __encode(&self) -> Json {
                let encode: fn(&Self) -> Json = $encode;
                encode(self)
            }
        }
    };
}
pub(super) use scalar;

macro_rules! integers {
    ($($ty:ty),*) => {$(
        scalar!($ty, Shape::integer(<$ty>::MIN as i128, <$ty>::MAX as i128), parsed, |n| Json::number(n));
    )*};
}

macro_rules! positive_integers {
    ($($ty:ty),*) => {$(
        scalar!(NonZero<$ty>, Shape::integer(1, <$ty>::MAX as i128), parsed, |n| Json::number(n));
    )*};
}

macro_rules! ipv4 {
    () => {
        r"((25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
    };
}

/// Parsing decides the rest.
macro_rules! ipv6 {
    () => {
        r"([0-9a-fA-F]{1,4}:){7}[0-9a-fA-F]{1,4}|[0-9a-fA-F:]*:[0-9a-fA-F]*:[0-9a-fA-F.]*"
    };
}

const fn address(pattern: &'static str) -> Shape {
    Shape::of(Kind::Text { min: 2, max: 45, format: Format::Pattern(pattern) })
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
positive_integers!(u8, u16, u32, u64, usize);

impl<const PLACES: u32> Elicit for Decimal<PLACES> {
    const SHAPE: Shape = Shape::of(Kind::Number {
        min: -i64::MAX as i128,
        max: i64::MAX as i128,
        decimals: PLACES,
        is_float: false,
    });

    fn __decode(json: &Json) -> Result<Self, Problem> {
        parsed(json).ok_or_else(|| problem("a `Decimal` cannot hold this"))
    }

    fn __encode(&self) -> Json {
        Json::number(self)
    }
}

scalar!(
    bool,
    Shape::of(Kind::Bool),
    |json| if let Json::Bool(truth) = json { Some(*truth) } else { parsed(json) },
    |truth| Json::Bool(*truth)
);
scalar!(String, Shape::text(Format::Any), parsed, displayed);
scalar!(Arc<str>, Shape::text(Format::Any), |json| json.as_str().map(Arc::from), displayed);
scalar!(char, Shape::of(Kind::Text { min: 1, max: 1, format: Format::Any }), parsed, displayed);
scalar!(PathBuf, Shape::text(Format::Any), parsed, |path| path.to_str().into());
scalar!(Secret, Shape::of(Kind::Secret), |json| json.as_str().map(Secret::new), |_| Json::Null);
scalar!(Json, Shape::of(Kind::Json), |json| Some(json.clone()), Json::clone);
scalar!(crate::Time, Shape::of(Kind::Time), parsed, displayed);
scalar!(crate::Duration, Shape::of(Kind::Duration), parsed, displayed);
scalar!(Ipv4Addr, address(ipv4!()), parsed, displayed);
scalar!(Ipv6Addr, address(ipv6!()), parsed, displayed);
scalar!(IpAddr, address(concat!(ipv4!(), "|", ipv6!())), parsed, displayed);
scalar!(serde_json::Value, Shape::of(Kind::Json), |json| serde_json::to_value(json).ok(), |json| json
    .clone()
    .into());
scalar!(
    Duration,
    Shape::of(Kind::Duration),
    |json| Some(Duration::from_millis(duration_in(json)?.try_into().ok()?)),
    |duration| duration_json(duration.as_nanos().cast_signed())
);
scalar!(
    SystemTime,
    Shape::of(Kind::Time),
    |json| UNIX_EPOCH.checked_add(Duration::from_millis(time_in(json)?.try_into().ok()?)),
    |time| time_json(match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos().cast_signed(),
        Err(before) => -before.duration().as_nanos().cast_signed(),
    })
);

/// A map's key is text, whatever its type.
pub(super) fn parsed<T: FromStr>(json: &Json) -> Option<T> {
    match json {
        Json::Number(number) => number.as_str().parse().ok(),
        _ => json.as_str()?.parse().ok(),
    }
}

pub(super) fn displayed(value: &impl ToString) -> Json {
    value.to_string().into()
}

/// In milliseconds since 1970.
pub(super) fn time_in(json: &Json) -> Option<i64> {
    parse_time(json.as_str()?, None).ok()
}

/// In milliseconds.
pub(super) fn duration_in(json: &Json) -> Option<i64> {
    parse_duration(json.as_str()?)?.try_into().ok()
}

/// A clock's reading is finer than a `Time`, so this gives the millisecond that it falls in.
pub(super) fn time_json(nanoseconds: i128) -> Json {
    format_time(nanoseconds.div_euclid(NANOSECONDS_A_MILLISECOND)).into()
}

pub(super) fn duration_json(nanoseconds: i128) -> Json {
    format_duration(nanoseconds.div_euclid(NANOSECONDS_A_MILLISECOND)).into()
}
