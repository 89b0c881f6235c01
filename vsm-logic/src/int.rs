//! Exact integers that are machine words until they overflow.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use dashu_int::IBig;
use dashu_int::ops::{DivEuclid, Gcd, RemEuclid};

/// An integer of any size.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Int(Repr);

// INVARIANT: `Big` never holds a value that fits `Small`, so derived equality is numeric equality.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Repr {
    Small(i64),
    Big(Box<IBig>),
}

impl Int {
    pub const ZERO: Int = Int(Repr::Small(0));
    pub const ONE: Int = Int(Repr::Small(1));
    pub const MINUS_ONE: Int = Int(Repr::Small(-1));

    #[inline]
    pub fn to_i128(&self) -> Option<i128> {
        match &self.0 {
            Repr::Small(value) => Some(i128::from(*value)),
            Repr::Big(value) => i128::try_from(&**value).ok(),
        }
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        matches!(self.0, Repr::Small(0))
    }

    #[inline]
    pub fn is_one(&self) -> bool {
        matches!(self.0, Repr::Small(1))
    }

    #[inline]
    pub fn is_negative(&self) -> bool {
        *self < Int::ZERO
    }

    #[inline]
    pub fn is_positive(&self) -> bool {
        *self > Int::ZERO
    }

    /// How many machine words the number takes, as a measure of what arithmetic on it costs.
    #[inline]
    pub fn word_count(&self) -> usize {
        match &self.0 {
            Repr::Small(_) => 1,
            Repr::Big(value) => 1 + value.as_sign_words().1.len(),
        }
    }

    #[inline]
    pub fn abs(&self) -> Int {
        if self.is_negative() { -self } else { self.clone() }
    }

    /// The quotient that leaves a remainder in `0..|divisor|`, or zero if the divisor is zero.
    #[inline]
    pub fn div_euclid(&self, divisor: &Int) -> Int {
        if divisor.is_zero() {
            return Int::ZERO;
        }
        self.combine(divisor, i64::checked_div_euclid, |left, right| left.div_euclid(right))
    }

    /// The remainder in `0..|divisor|`, or `self` if the divisor is zero.
    #[inline]
    pub fn rem_euclid(&self, divisor: &Int) -> Int {
        if divisor.is_zero() {
            return self.clone();
        }
        self.combine(divisor, i64::checked_rem_euclid, |left, right| left.rem_euclid(right).into())
    }

    /// The greatest common divisor, which is zero only if both numbers are.
    pub fn gcd(&self, other: &Int) -> Int {
        let small = |left: i64, right: i64| {
            let (mut left, mut right) = (left.unsigned_abs(), right.unsigned_abs());
            while right != 0 {
                (left, right) = (right, left % right);
            }
            i64::try_from(left).ok()
        };
        self.combine(other, small, |left, right| left.gcd(right).into())
    }

    #[inline]
    fn combine(
        &self,
        other: &Int,
        small: impl FnOnce(i64, i64) -> Option<i64>,
        big: fn(IBig, IBig) -> IBig,
    ) -> Int {
        if let (Repr::Small(left), Repr::Small(right)) = (&self.0, &other.0)
            && let Some(result) = small(*left, *right)
        {
            return Int(Repr::Small(result));
        }
        self.combine_big(other, big)
    }

    #[cold]
    fn combine_big(&self, other: &Int, big: fn(IBig, IBig) -> IBig) -> Int {
        let result = big(self.to_big(), other.to_big());
        Int(i64::try_from(&result).map_or_else(|_| Repr::Big(Box::new(result)), Repr::Small))
    }

    fn to_big(&self) -> IBig {
        match &self.0 {
            Repr::Small(value) => IBig::from(*value),
            Repr::Big(value) => (**value).clone(),
        }
    }
}

impl Default for Int {
    fn default() -> Int {
        Int::ZERO
    }
}

impl From<i128> for Int {
    #[inline]
    fn from(value: i128) -> Int {
        Int(i64::try_from(value).map_or_else(|_| Repr::Big(Box::new(value.into())), Repr::Small))
    }
}

impl Ord for Int {
    #[inline]
    fn cmp(&self, other: &Int) -> Ordering {
        match (&self.0, &other.0) {
            (Repr::Small(left), Repr::Small(right)) => left.cmp(right),
            (Repr::Big(left), Repr::Big(right)) => left.cmp(right),
            (Repr::Big(left), Repr::Small(_)) => (**left).cmp(&IBig::ZERO),
            (Repr::Small(_), Repr::Big(right)) => IBig::ZERO.cmp(right),
        }
    }
}

impl PartialOrd for Int {
    #[inline]
    fn partial_cmp(&self, other: &Int) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $checked:ident) => {
        operator!($name, $method, $checked, Int, Int);
        operator!($name, $method, $checked, Int, &Int);
        operator!($name, $method, $checked, &Int, Int);
        operator!($name, $method, $checked, &Int, &Int);
    };
    ($name:ident, $method:ident, $checked:ident, $left:ty, $right:ty) => {
        impl $name<$right> for $left {
            type Output = Int;

            #[inline]
            fn $method(self, other: $right) -> Int {
                self.combine(&other, i64::$checked, |left, right| left.$method(right))
            }
        }
    };
}

operator!(Add, add, checked_add);
operator!(Sub, sub, checked_sub);
operator!(Mul, mul, checked_mul);

impl AddAssign<Int> for Int {
    #[inline]
    fn add_assign(&mut self, other: Int) {
        *self = &*self + other;
    }
}

impl SubAssign<Int> for Int {
    #[inline]
    fn sub_assign(&mut self, other: Int) {
        *self = &*self - other;
    }
}

impl Neg for &Int {
    type Output = Int;

    #[inline]
    fn neg(self) -> Int {
        Int::ZERO - self
    }
}

impl Neg for Int {
    type Output = Int;

    #[inline]
    fn neg(self) -> Int {
        -&self
    }
}

impl fmt::Display for Int {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.to_big(), formatter)
    }
}

impl fmt::Debug for Int {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
