//! Numbers, with the intervals that decide how wide the model's integers must be.

use super::{Code, Kind, Operator, Range};

impl Code {
    pub fn bounds(&self) -> Range {
        self.range.unwrap_or((0, 0))
    }

    pub fn is_surely_within(&self, (min, max): Range) -> bool {
        min <= self.bounds().0 && self.bounds().1 <= max
    }

    /// Of two numbers, or for equality also of two Booleans.
    pub fn compare(&self, operator: Operator, other: &Code) -> Self {
        for (side, rest) in [(self, other), (other, self)] {
            if let Some(value) = side.as_truth() {
                return if value == (operator == Operator::Equal) { rest.clone() } else { rest.not() };
            }
        }
        let Some(order) = self.as_number().zip(other.as_number()).map(|(a, b)| a.cmp(&b)) else {
            return Self::new(Kind::Binary(operator, self.clone(), other.clone()), None);
        };
        Self::truth(match operator {
            Operator::Less => order.is_lt(),
            Operator::AtMost => order.is_le(),
            Operator::Greater => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
            Operator::NotEqual => order.is_ne(),
            _ => order.is_eq(),
        })
    }

    pub fn equals(&self, other: &Code) -> Self {
        if self == other { Self::truth(true) } else { self.compare(Operator::Equal, other) }
    }

    /// Leaves out a bound that the interval settles.
    pub fn within(&self, (min, max): Range) -> Self {
        let (least, greatest) = self.bounds();
        let unless = |is_settled, test| if is_settled { Self::truth(true) } else { test };
        match () {
            () if greatest < min || max < least || max < min => Self::truth(false),
            () if min == max => unless(least == greatest, self.equals(&Self::number(min))),
            () => unless(min <= least, Self::number(min).compare(Operator::AtMost, self))
                .and(&unless(greatest <= max, self.compare(Operator::AtMost, &Self::number(max)))),
        }
    }

    pub fn is_at(&self, position: usize) -> Self {
        self.within((position as i128, position as i128))
    }

    /// `self < other`, or a constant where the intervals settle it.
    pub fn is_below(&self, other: &Code) -> Self {
        match (self.bounds(), other.bounds()) {
            ((_, greatest), (least, _)) if greatest < least => Self::truth(true),
            ((least, _), (_, greatest)) if greatest <= least => Self::truth(false),
            _ => self.compare(Operator::Less, other),
        }
    }

    /// Whether a collection of this length has an item at `position`.
    pub fn exceeds(&self, position: usize) -> Self {
        Self::position(position).is_below(self)
    }

    /// One if this holds, else zero.
    pub fn count(&self) -> Self {
        self.select(&Self::number(1), &Self::number(0))
    }

    pub fn sum(shares: impl IntoIterator<Item = Code>) -> Self {
        shares.into_iter().fold(Self::number(0), |sum, share| sum.add(&share))
    }

    pub fn add(&self, other: &Code) -> Self {
        match (&self.kind, &other.kind) {
            (Kind::Number(0), _) => other.clone(),
            (_, Kind::Number(0)) => self.clone(),
            _ => self.calculate(Operator::Add, other, i128::checked_add, i128::saturating_add),
        }
    }

    pub fn subtract(&self, other: &Code) -> Self {
        match other.kind {
            Kind::Number(0) => self.clone(),
            _ => self.calculate(Operator::Subtract, other, i128::checked_sub, i128::saturating_sub),
        }
    }

    pub fn multiply(&self, other: &Code) -> Self {
        match (&self.kind, &other.kind) {
            (Kind::Number(1), _) => other.clone(),
            (_, Kind::Number(1)) => self.clone(),
            _ => self.calculate(Operator::Multiply, other, i128::checked_mul, i128::saturating_mul),
        }
    }

    fn calculate(
        &self,
        operator: Operator,
        other: &Code,
        checked: fn(i128, i128) -> Option<i128>,
        saturating: fn(i128, i128) -> i128,
    ) -> Self {
        if let Some(value) = self.as_number().zip(other.as_number()).and_then(|(a, b)| checked(a, b)) {
            return Self::number(value);
        }
        let ((a, b), (c, d)) = (self.bounds(), other.bounds());
        let corners = [(a, c), (a, d), (b, c), (b, d)];
        let mut values = corners.map(|(left, right)| saturating(left, right));
        values.sort_unstable();
        Self::new(Kind::Binary(operator, self.clone(), other.clone()), Some((values[0], values[3])))
            .partial_if(corners.iter().any(|&(left, right)| checked(left, right).is_none()))
    }

    pub fn negate(&self) -> Self {
        let (min, max) = self.bounds();
        match self.as_number().and_then(i128::checked_neg) {
            Some(value) => Self::number(value),
            None => Self::new(Kind::Negate(self.clone()), Some((max.saturating_neg(), min.saturating_neg())))
                .partial_if(min == i128::MIN),
        }
    }

    pub fn abs(&self) -> Self {
        self.is_negative().select(&self.negate(), self)
    }

    fn is_negative(&self) -> Self {
        self.is_below(&Self::number(0))
    }

    /// The Euclidean quotient and remainder. Rust and Pearlite truncate while Verus's specifications do
    /// not, so the signs are taken apart here.
    pub fn divide(&self, divisor: &Code) -> (Self, Self) {
        let (size, one) = (divisor.abs(), Self::number(1));
        let mirrored = self.add(&one).negate();
        let quotient = self.is_negative().select(
            &mirrored.unsigned(Operator::Divide, &size).negate().subtract(&one),
            &self.unsigned(Operator::Divide, &size),
        );
        let remainder = self.is_negative().select(
            &size.subtract(&one).subtract(&mirrored.unsigned(Operator::Remainder, &size)),
            &self.unsigned(Operator::Remainder, &size),
        );
        (divisor.is_negative().select(&quotient.negate(), &quotient), remainder)
    }

    fn unsigned(&self, operator: Operator, divisor: &Code) -> Self {
        let ((_, dividend), (least, greatest)) = (self.bounds(), divisor.bounds());
        let is_quotient = operator == Operator::Divide;
        let most = if is_quotient { dividend / least.max(1) } else { dividend.min(greatest.max(1) - 1) };
        match (self.as_number(), divisor.as_number()) {
            (_, Some(..=0)) => Self::number(0),
            (Some(a), Some(b)) => Self::number(if is_quotient { a / b } else { a % b }),
            _ => Self::new(Kind::Binary(operator, self.clone(), divisor.clone()), Some((0, most.max(0))))
                .partial_if(least <= 0),
        }
    }

    /// Whether this very operator multiplies or divides by a number that is not constant.
    pub fn is_nonlinear(&self) -> bool {
        match &self.kind {
            Kind::Binary(Operator::Multiply, a, b) => a.as_number().or(b.as_number()).is_none(),
            Kind::Binary(Operator::Divide | Operator::Remainder, _, b) => b.as_number().is_none(),
            _ => false,
        }
    }
}
