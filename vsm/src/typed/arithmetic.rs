//! Exact arithmetic on decimals. An operator that overflows panics, in a release build too, and never wraps.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use super::Decimal;

macro_rules! arithmetic {
    ($($units:ty),*) => {$(
        impl<const PLACES: u32> Decimal<PLACES, $units> {
            /// `None` if it overflows.
            pub fn checked_add(self, other: Self) -> Option<Self> {
                self.units.checked_add(other.units).map(|units| Self { units })
            }

            /// `None` if it overflows.
            pub fn checked_sub(self, other: Self) -> Option<Self> {
                self.units.checked_sub(other.units).map(|units| Self { units })
            }

            /// `None` if it overflows.
            pub fn checked_mul(self, count: $units) -> Option<Self> {
                self.units.checked_mul(count).map(|units| Self { units })
            }

            /// One of `parts` equal shares, rounded towards zero, and what is left over. `None` for no parts.
            pub fn checked_div_rem(self, parts: $units) -> Option<(Self, Self)> {
                Some((Self { units: self.units.checked_div(parts)? }, Self { units: self.units.checked_rem(parts)? }))
            }

            /// The product with a rate, rounded to the nearest and halves away from zero. `None` if it overflows.
            pub fn mul_rounded<const FINE: u32>(self, rate: Decimal<FINE, $units>) -> Option<Self> {
                let (exact, one) = (i128::from(self.units).checked_mul(rate.units.into())?, 10_i128.checked_pow(FINE)?);
                let rounded = exact.checked_add(exact.signum() * (one / 2))? / one;
                rounded.try_into().ok().map(|units| Self { units })
            }
        }

        impl<const PLACES: u32> Add for Decimal<PLACES, $units> {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self { units: self.units.strict_add(other.units) }
            }
        }

        impl<const PLACES: u32> Sub for Decimal<PLACES, $units> {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self { units: self.units.strict_sub(other.units) }
            }
        }

        impl<const PLACES: u32> Mul<$units> for Decimal<PLACES, $units> {
            type Output = Self;

            fn mul(self, count: $units) -> Self {
                Self { units: self.units.strict_mul(count) }
            }
        }

        impl<const PLACES: u32> Neg for Decimal<PLACES, $units> {
            type Output = Self;

            fn neg(self) -> Self {
                Self { units: self.units.strict_neg() }
            }
        }

        impl<const PLACES: u32> AddAssign for Decimal<PLACES, $units> {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl<const PLACES: u32> SubAssign for Decimal<PLACES, $units> {
            fn sub_assign(&mut self, other: Self) {
                *self = *self - other;
            }
        }

        impl<const PLACES: u32> Sum for Decimal<PLACES, $units> {
            fn sum<Terms: Iterator<Item = Self>>(terms: Terms) -> Self {
                terms.fold(Self::default(), Add::add)
            }
        }
    )*};
}

arithmetic!(i64, i128);
