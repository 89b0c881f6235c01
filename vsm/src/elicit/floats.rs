//! Floats, which the language does not have, as its exact numbers.

use vsm_core::Json;
use vsm_core::json::Problem;

use super::scalars::{parsed, scalar};
use super::shape::{Body, Declared, Field, Kind};
use super::support::problem;
use super::{Elicit, Shape};

/// A float without a `range` has this many decimals. The two types' bounds count the last of them.
const DECIMALS: usize = 18;
pub(super) const MAX_F32: i128 = 10_i128.pow(33);
pub(super) const MAX_F64: i128 = 10_i128.pow(36);
/// Rounding a smaller one would take most of its digits.
const SMALLEST_ROUNDED: f64 = 1e-9;

const fn up_to(max: i128) -> Shape {
    Shape::of(Kind::Number { min: -max, max, decimals: DECIMALS as u32, is_float: true })
}

/// A float that is all but a short decimal is written as that, since the rest is the noise of arithmetic: `1.1 * 3.0` is 3.3.
macro_rules! float {
    ($ty:ty, $max:expr, $sure_digits:expr) => {
        scalar!($ty, up_to($max), parsed, |float| {
            let rounded = |digits: usize| format!("{float:.*e}", digits - 1).parse::<$ty>().unwrap_or(*float);
            let plain = if rounded($sure_digits) == rounded($sure_digits - 2) {
                rounded($sure_digits)
            } else {
                *float
            };
            if plain.is_finite() {
                Json::number(within_decimals(plain.to_string()))
            } else {
                float.to_string().into()
            }
        });
    };
}

float!(f32, MAX_F32, 7);
float!(f64, MAX_F64, 15);

fn within_decimals(text: String) -> String {
    let is_too_fine = text.split_once('.').is_some_and(|(_, decimals)| decimals.len() > DECIMALS);
    match text.parse::<f64>() {
        Ok(float) if is_too_fine && float.abs() >= SMALLEST_ROUNDED => format!("{float:.DECIMALS$}"),
        _ => text,
    }
}

/// Rewrites each number that is for a float without a range, since the reader takes a long one only as exact.
pub(super) fn loosen(shape: &Shape, json: &mut Json) {
    let record = |fields: &[Field], members: &mut [(String, Json)]| {
        for (name, member) in members {
            fields.iter().filter(|field| field.name() == name).for_each(|field| loosen(&field.shape, member));
        }
    };
    match (shape.base().kind, &mut *json) {
        (Kind::Number { max: MAX_F32 | MAX_F64, is_float: true, .. }, Json::Number(number)) => {
            if let Ok(float) = number.as_str().parse::<f64>() {
                *json = Json::number(within_decimals(float.to_string()));
            }
        }
        (Kind::List { item, .. }, Json::Array(items)) => items.iter_mut().for_each(|each| loosen(item, each)),
        (Kind::Map { value, .. }, Json::Object(members)) => {
            members.iter_mut().for_each(|(_, each)| loosen(value, each))
        }
        (Kind::Declared(Declared { body: Body::Struct { fields, .. }, .. }), Json::Object(members)) => {
            record(fields, members)
        }
        (Kind::Declared(Declared { body: Body::Enum { tag, variants }, .. }), Json::Object(members)) => {
            let name = members.iter().find(|(name, _)| name == tag).and_then(|(_, name)| name.as_str());
            if let Some(variant) = variants.iter().find(|variant| Some(variant.name()) == name) {
                record(variant.fields, members);
            }
        }
        _ => {}
    }
}
