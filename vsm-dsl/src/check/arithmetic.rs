//! Interval arithmetic: the static bounds of numbers. A bound that is too tight would let a false proof through.

use vsm_core::model::Arithmetic;
use vsm_core::types::{NumberType, Unit};

use crate::limits::MAX_DECIMALS;

/// The same numbers, counted in the finer `unit`. `None` past 128 bits.
pub fn rescale(number: NumberType, unit: Unit) -> Option<NumberType> {
    let factor = number.unit.factor_to(unit);
    Some(NumberType { unit, min: number.min.checked_mul(factor)?, max: number.max.checked_mul(factor)? })
}

/// The unit that can count both, if they measure the same kind of thing.
pub fn common_unit(a: Unit, b: Unit) -> Option<Unit> {
    match (a, b) {
        (Unit::Decimals(a), Unit::Decimals(b)) => Some(Unit::Decimals(a.max(b))),
        _ => (a == b).then_some(a),
    }
}

/// The unit of the result, if the operator applies at all.
pub fn result_unit(operator: Arithmetic, left: Unit, right: Unit) -> Option<Unit> {
    use Arithmetic::{Add, Divide, Max, Min, Multiply, Remainder, Subtract};
    use Unit::{Decimals, Duration, Time};
    match (operator, left, right) {
        (Add, Time, Time) => None,
        (Subtract, Time, Time) => Some(Duration),
        (Add | Subtract, Time, Duration) | (Add, Duration, Time) => Some(Time),
        (Add | Subtract | Min | Max, ..) => common_unit(left, right),
        (Multiply, Decimals(a), Decimals(b)) => Some(Decimals(a + b)),
        (Multiply, Duration, Decimals(0))
        | (Multiply, Decimals(0), Duration)
        | (Remainder, Duration, Duration) => Some(Duration),
        (Divide, Duration, Duration) => Some(Unit::INTEGER),
        (Divide | Remainder, Decimals(_) | Duration, Decimals(0)) => Some(left),
        _ => None,
    }
}

/// Bounds on every result of `operator`, in counts of `unit`. `None` past 128 bits.
pub fn bounds(operator: Arithmetic, left: NumberType, right: NumberType, unit: Unit) -> Option<NumberType> {
    if unit.decimals() > u32::from(MAX_DECIMALS) {
        return None;
    }
    if operator == Arithmetic::Remainder {
        let below_divisor = right.min.unsigned_abs().max(right.max.unsigned_abs()).saturating_sub(1);
        let max = i128::try_from(below_divisor).ok()?;
        return Some(NumberType { unit, min: 0, max: if left.min >= 0 { max.min(left.max) } else { max } });
    }
    // Each operator is monotonic in each operand (division, on each side of zero), so the extremes are at corners.
    let mut rights = vec![right.min, right.max];
    if operator == Arithmetic::Divide {
        rights.extend([-1, 1]);
        rights.retain(|&divisor| divisor != 0 && right.contains(divisor));
    }
    let corners = rights.into_iter().flat_map(|b| [left.min, left.max].map(|a| operator.apply(a, b)));
    let corners = corners.collect::<Option<Vec<_>>>()?;
    // A divisor that is always zero leaves no corner, and no result.
    let (min, max) = (corners.iter().copied().min().unwrap_or(0), corners.iter().copied().max().unwrap_or(0));
    Some(NumberType { unit, min, max })
}

pub fn negated(number: NumberType) -> Option<NumberType> {
    Some(NumberType { min: number.max.checked_neg()?, max: number.min.checked_neg()?, ..number })
}

pub fn absolute(number: NumberType) -> Option<NumberType> {
    let mirror = negated(number)?;
    Some(NumberType { min: number.min.max(mirror.min).max(0), max: number.max.max(mirror.max), ..number })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn small_ranges() -> impl Iterator<Item = NumberType> {
        (-5..=5).flat_map(|min| (min..=5).map(move |max| NumberType::integer(min, max)))
    }

    #[test]
    fn bounds_hold_every_result() {
        use Arithmetic::{Add, Divide, Max, Min, Multiply, Remainder, Subtract};
        for (left, right) in small_ranges().flat_map(|left| small_ranges().map(move |right| (left, right))) {
            for operator in [Add, Subtract, Multiply, Divide, Remainder, Min, Max] {
                let bounds = bounds(operator, left, right, Unit::INTEGER).unwrap();
                let pairs = (left.min..=left.max).flat_map(|a| (right.min..=right.max).map(move |b| (a, b)));
                for result in pairs.filter_map(|(a, b)| operator.apply(a, b)) {
                    assert!(bounds.contains(result), "{left} {operator:?} {right} can be {result}");
                }
            }
        }
    }

    #[test]
    fn signs_are_exact() {
        for range in small_ranges() {
            let sizes = (range.min..=range.max).map(i128::abs);
            let exact = NumberType::integer(sizes.clone().min().unwrap(), sizes.max().unwrap());
            assert_eq!(absolute(range), Some(exact));
            assert_eq!(negated(range), Some(NumberType::integer(-range.max, -range.min)));
        }
    }
}
