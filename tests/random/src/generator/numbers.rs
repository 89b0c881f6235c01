//! Arithmetic, with bounds on every result.

use vsm_core::types::{NumberType, Unit};
use vsm_core::{Type, show};

use super::types::widens;
use super::{Generator, Reach, Typed};

/// Leaves room below 128 bits for widening and sums.
const LARGEST: i128 = 1 << 90;
const MOST_DECIMALS: u32 = 3;
const DURATIONS: [(&str, i128); 5] =
    [("0s", 0), ("500ms", 500), ("30s", 30_000), ("15m", 900_000), ("1d", 86_400_000)];

#[derive(Clone)]
pub struct Number {
    pub text: String,
    pub range: NumberType,
}

impl From<Number> for Typed {
    fn from(number: Number) -> Self {
        Typed { text: number.text, ty: Type::Number(number.range) }
    }
}

impl Generator {
    /// Mostly the unit of something in scope.
    pub(super) fn unit(&mut self) -> Unit {
        let in_scope = self.named(|ty| ty.as_number().is_some()).and_then(|value| value.ty.as_number());
        match (self.random.below(20), in_scope) {
            (0, _) => Unit::Decimals(1),
            (1, _) if self.is_wide => {
                self.random.pick(&[Unit::Duration, Unit::Time, Unit::Decimals(MOST_DECIMALS)])
            }
            (2..=15, Some(number)) => number.unit,
            _ => Unit::INTEGER,
        }
    }

    /// A number in `unit`, or with fewer decimals.
    pub(super) fn number(&mut self, unit: Unit, depth: usize) -> Option<Number> {
        let is_sound = |number: &Number| number.range.min > -LARGEST && number.range.max < LARGEST;
        (0..6).find_map(|_| self.try_number(unit, depth).filter(is_sound))
    }

    /// A number that is kept within `wanted`, unless the generator dares.
    pub(super) fn number_within(&mut self, wanted: &NumberType, depth: usize) -> Option<String> {
        let Number { text, range } = self.number(wanted.unit, depth)?;
        self.confine(text, &range, wanted)
    }

    pub(super) fn confine(
        &mut self,
        mut text: String,
        range: &NumberType,
        wanted: &NumberType,
    ) -> Option<String> {
        let NumberType { min, max, .. } = widened(*range, wanted.unit);
        if max < wanted.min || wanted.max < min {
            return None;
        }
        if self.dares() || (wanted.min <= min && max <= wanted.max) {
            return Some(text);
        }
        if wanted.unit == Unit::INTEGER && wanted.max - wanted.min < 1000 && self.chance(60) {
            let wrapped = format!("({text} % {})", wanted.max - wanted.min + 1);
            return Some(if wanted.min == 0 { wrapped } else { format!("({wrapped} + {})", wanted.min) });
        }
        for (function, bound, is_passed) in
            [("max", wanted.min, min < wanted.min), ("min", wanted.max, wanted.max < max)]
        {
            if is_passed {
                text = format!("{function}({text}, {})", spell(bound, wanted.unit)?);
            }
        }
        Some(text)
    }

    pub(super) fn small_integer(&mut self, depth: usize) -> Option<Number> {
        let Number { text, range } = self.number(Unit::INTEGER, depth)?;
        if -3 <= range.min && range.max <= 5 {
            return Some(Number { text, range });
        }
        Some(Number { text: format!("({text} % 3)"), range: NumberType::integer(0, 2) })
    }

    pub(super) fn small_literal(&mut self) -> Number {
        let value = self.random.pick(&[0, 0, 1, 1, 1, 2, 2, 3, -1, -2]);
        Number { text: value.to_string(), range: NumberType::integer(value, value) }
    }

    fn try_number(&mut self, unit: Unit, depth: usize) -> Option<Number> {
        let inner = depth.saturating_sub(1);
        match self.random.below(if depth == 0 { 10 } else { 24 }) {
            0 | 1 => self.number_literal(unit),
            2..=11 => {
                let found =
                    self.chain(depth, &|ty| ty.as_number().is_some_and(|own| widens(own.unit, unit)))?;
                Some(Number { range: found.ty.as_number()?, text: found.text })
            }
            12..=15 => self.sum(unit, inner),
            16 | 17 if unit != Unit::Time => self.product(unit, inner),
            18 | 19 if unit != Unit::Time => self.quotient(unit, inner),
            20 => {
                let (a, b) = (self.number(unit, inner)?, self.number(unit, inner)?);
                let text = format!("{}({}, {})", self.random.pick(&["min", "max"]), a.text, b.text);
                Some(Number { text, range: cover(a.range, b.range) })
            }
            21 if unit != Unit::Time => {
                let Number { text, range } = self.number(unit, inner)?;
                Some(match self.chance(50) {
                    true => number(format!("(-({text}))"), range.unit, [-range.min, -range.max]),
                    false => {
                        number(format!("abs({text})"), range.unit, [0, range.min.abs(), range.max.abs()])
                    }
                })
            }
            _ => {
                let mut covered = None;
                let text = self.control(depth, &mut |this| {
                    let Number { text, range } = this.number(unit, inner)?;
                    covered = Some(cover(covered.unwrap_or(range), range));
                    Some(text)
                })?;
                Some(Number { text, range: covered? })
            }
        }
    }

    fn number_literal(&mut self, unit: Unit) -> Option<Number> {
        Some(match unit {
            Unit::Time if self.is_wide && self.reach() >= Reach::Step => {
                Number { text: "now()".to_owned(), range: NumberType::NOW }
            }
            Unit::Time => return None,
            Unit::Duration => {
                let (text, count) = self.random.pick(&DURATIONS);
                number(text.to_owned(), unit, [count])
            }
            _ if self.chance(if self.is_wide { 40 } else { 60 }) => self.small_literal(),
            _ => {
                let counts: &[i128] =
                    if self.is_wide { &[1, 5, 10, 99, 100, -100, 5000] } else { &[0, 1, 2, 3, -1] };
                let count = self.random.pick(counts);
                number(unit.show(count), unit, [count])
            }
        })
    }

    fn sum(&mut self, unit: Unit, depth: usize) -> Option<Number> {
        let is_time_apart = unit == Unit::Duration && self.chance(40);
        let (left, right) = match unit {
            Unit::Time => (Unit::Time, Unit::Duration),
            _ if is_time_apart => (Unit::Time, Unit::Time),
            _ => (unit, unit),
        };
        let (a, b) = (self.number(left, depth)?, self.number(right, depth)?);
        let (x, y) = (widened(a.range, b.range.unit), widened(b.range, a.range.unit));
        let unit = if is_time_apart { unit } else { x.unit };
        Some(match is_time_apart || self.chance(40) {
            true => number(format!("({} - {})", a.text, b.text), unit, [x.min - y.max, x.max - y.min]),
            false => number(format!("({} + {})", a.text, b.text), unit, [x.min + y.min, x.max + y.max]),
        })
    }

    fn product(&mut self, unit: Unit, depth: usize) -> Option<Number> {
        let a = self.number(unit, depth)?;
        let spare = Unit::Decimals(unit.decimals() - a.range.unit.decimals());
        let b = if self.chance(50) { self.number_literal(spare)? } else { self.number(spare, depth)? };
        let unit = match a.range.unit {
            Unit::Decimals(decimals) => Unit::Decimals(decimals + b.range.unit.decimals()),
            other => other,
        };
        let (x, y) = (a.range, b.range);
        let corners = [(x.min, y.min), (x.min, y.max), (x.max, y.min), (x.max, y.max)];
        Some(number(format!("({} * {})", a.text, b.text), unit, corners.map(|(x, y)| x.saturating_mul(y))))
    }

    fn quotient(&mut self, unit: Unit, depth: usize) -> Option<Number> {
        let is_ratio = unit == Unit::INTEGER && self.is_wide && self.chance(15);
        let a = self.number(if is_ratio { Unit::Duration } else { unit }, depth)?;
        let divisor_unit = if is_ratio { Unit::Duration } else { Unit::INTEGER };
        let b = if self.chance(50) {
            self.number_literal(divisor_unit)?
        } else {
            self.number(divisor_unit, depth)?
        };
        if (b.range.contains(0) && !self.dares()) || (b.range.min, b.range.max) == (0, 0) {
            return None;
        }
        let unit = if is_ratio { Unit::INTEGER } else { a.range.unit };
        if !is_ratio && self.chance(50) {
            let most = b.range.min.abs().max(b.range.max.abs()) - 1;
            return Some(number(format!("({} % {})", a.text, b.text), unit, [0, most]));
        }
        let size = a.range.min.abs().max(a.range.max.abs());
        let least = if a.range.min >= 0 && b.range.min >= 0 { 0 } else { -size };
        Some(number(format!("({} / {})", a.text, b.text), unit, [least, size]))
    }
}

/// The least range that holds both, with the decimals of the finer.
pub fn cover(a: NumberType, b: NumberType) -> NumberType {
    let (a, b) = (widened(a, b.unit), widened(b, a.unit));
    NumberType { unit: a.unit, min: a.min.min(b.min), max: a.max.max(b.max) }
}

fn widened(range: NumberType, unit: Unit) -> NumberType {
    let factor = range.unit.factor_to(unit);
    if factor == 1 { range } else { NumberType { unit, min: range.min * factor, max: range.max * factor } }
}

fn number<const COUNT: usize>(text: String, unit: Unit, extremes: [i128; COUNT]) -> Number {
    let (min, max) = (*extremes.iter().min().unwrap(), *extremes.iter().max().unwrap());
    Number { text, range: NumberType { unit, min, max } }
}

fn spell(count: i128, unit: Unit) -> Option<String> {
    let ty = Type::Number(NumberType { unit, min: count, max: count });
    (unit != Unit::Time).then(|| show::literal(&vsm_core::Value::Number(count), &ty))
}
