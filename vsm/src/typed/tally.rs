//! Amounts that count for a time.

use std::fmt;
use std::marker::PhantomData;

use vsm_core::show::Outline;
use vsm_core::tally::TallyValue;
use vsm_core::{Type, Value};

use super::encoding::{Decode, Encode};
use super::scalars::LongDuration;
use super::{Decimal, Time};

/// A machine's `Tally`: amounts that each count for `WINDOW` milliseconds. Reading it visits none of them.
#[derive(Clone)]
pub struct Tally<T, const WINDOW: i64> {
    additions: TallyValue,
    unit: PhantomData<T>,
}

/// A number that is wide enough for any sum.
pub trait Amount: Encode {
    fn from_count(count: i128) -> Self;
}

impl<T: Amount, const WINDOW: i64> Tally<T, WINDOW> {
    /// The sum of the amounts that count at `time`, which is no earlier than the last of them.
    pub fn sum(&self, time: Time) -> T {
        T::from_count(self.additions.sum_after(Self::cutoff(time.milliseconds)))
    }

    /// How many amounts count at `time`.
    pub fn count(&self, time: Time) -> u64 {
        self.additions.count_after(Self::cutoff(time.milliseconds)) as u64
    }

    /// Each amount with its time, oldest first. One that no longer counts stays until another is added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Time, T)> {
        self.additions
            .iter()
            .map(|(time, amount)| (Time { milliseconds: time as i64 }, T::from_count(amount)))
    }

    #[doc(hidden)]
    pub fn record(&mut self, time: i64, amount: i128) {
        self.additions.add(Self::cutoff(time), time.into(), amount);
    }

    #[doc(hidden)]
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    fn cutoff(now: i64) -> i128 {
        i128::from(now) - i128::from(WINDOW)
    }
}

impl<T, const WINDOW: i64> Default for Tally<T, WINDOW> {
    fn default() -> Self {
        Self { additions: TallyValue::default(), unit: PhantomData }
    }
}

impl<T: Amount, const WINDOW: i64> PartialEq for Tally<T, WINDOW> {
    fn eq(&self, other: &Self) -> bool {
        self.additions == other.additions
    }
}

impl<T: Amount, const WINDOW: i64> Eq for Tally<T, WINDOW> {}

impl<T: Amount + fmt::Debug, const WINDOW: i64> fmt::Debug for Tally<T, WINDOW> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<T: Amount, const WINDOW: i64> Encode for Tally<T, WINDOW> {
    fn encode(&self, _: &Type) -> Option<Value> {
        Some(self.additions.clone().into())
    }

    fn outline(&self) -> Outline {
        Outline::List(self.iter().map(|(_, amount)| amount.outline()).collect())
    }
}

impl<T: Amount, const WINDOW: i64> Decode for Tally<T, WINDOW> {
    fn decode(value: &Value, _: &Type) -> Option<Self> {
        Some(Self { additions: value.into(), unit: PhantomData })
    }
}

impl Amount for i128 {
    fn from_count(count: i128) -> Self {
        count
    }
}

impl<const PLACES: u32> Amount for Decimal<PLACES, i128> {
    fn from_count(units: i128) -> Self {
        Self { units }
    }
}

impl Amount for LongDuration {
    fn from_count(milliseconds: i128) -> Self {
        Self { milliseconds }
    }
}
