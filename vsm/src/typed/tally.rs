//! Amounts that count for a time.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Bound;

use rpds::RedBlackTreeMapSync;
use vsm_core::show::Outline;
use vsm_core::{Type, Value, tally};

use super::encoding::{Decode, Encode};
use super::scalars::LongDuration;
use super::{Decimal, Time};

/// A machine's `Tally`: amounts that each count for `WINDOW` milliseconds. Reading it visits none of them.
#[derive(Clone)]
pub struct Tally<T, const WINDOW: i64> {
    /// By time, and then by how many were added before.
    additions: RedBlackTreeMapSync<(i64, u64), Addition>,
    /// The sum and the count of all that was ever added. The sum may wrap, since only its differences are used.
    sum: i128,
    count: u64,
    unit: PhantomData<T>,
}

struct Addition {
    amount: i128,
    sum_before: i128,
}

/// A number that is wide enough for any sum.
pub trait Amount: Encode {
    fn from_count(count: i128) -> Self;
}

impl<T: Amount, const WINDOW: i64> Tally<T, WINDOW> {
    /// The sum of the amounts that count at `time`, which is no earlier than the last of them.
    pub fn sum(&self, time: Time) -> T {
        T::from_count(self.oldest_at(time).map_or(0, |(_, oldest)| self.sum.wrapping_sub(oldest.sum_before)))
    }

    /// How many amounts count at `time`.
    pub fn count(&self, time: Time) -> u64 {
        self.oldest_at(time).map_or(0, |((_, count_before), _)| self.count - count_before)
    }

    /// Each amount with its time, oldest first. One that no longer counts stays until another is added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Time, T)> {
        self.counts().map(|(milliseconds, amount)| (Time { milliseconds }, T::from_count(amount)))
    }

    #[doc(hidden)]
    pub fn record(&mut self, time: i64, amount: i128) {
        while let Some((&oldest, _)) = self.additions.first()
            && oldest.0 <= time.saturating_sub(WINDOW)
        {
            self.additions.remove_mut(&oldest);
        }
        self.append(time, amount);
    }

    #[doc(hidden)]
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    fn append(&mut self, time: i64, amount: i128) {
        self.additions.insert_mut((time, self.count), Addition { amount, sum_before: self.sum });
        (self.sum, self.count) = (self.sum.wrapping_add(amount), self.count + 1);
    }

    fn oldest_at(&self, time: Time) -> Option<(&(i64, u64), &Addition)> {
        let cutoff = (time.milliseconds.saturating_sub(WINDOW), u64::MAX);
        self.additions.range((Bound::Excluded(cutoff), Bound::Unbounded)).next()
    }

    fn counts(&self) -> impl ExactSizeIterator<Item = (i64, i128)> {
        self.additions.iter().map(|((time, _), addition)| (*time, addition.amount))
    }
}

impl<T, const WINDOW: i64> Default for Tally<T, WINDOW> {
    fn default() -> Self {
        Self { additions: RedBlackTreeMapSync::new_sync(), sum: 0, count: 0, unit: PhantomData }
    }
}

impl<T: Amount, const WINDOW: i64> PartialEq for Tally<T, WINDOW> {
    fn eq(&self, other: &Self) -> bool {
        self.additions.size() == other.additions.size() && self.counts().eq(other.counts())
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
        Some(Value::items(self.counts().map(|(time, amount)| tally::addition(time.into(), amount))))
    }

    fn outline(&self) -> Outline {
        Outline::List(self.iter().map(|(_, amount)| amount.outline()).collect())
    }
}

impl<T: Amount, const WINDOW: i64> Decode for Tally<T, WINDOW> {
    fn decode(value: &Value, _: &Type) -> Option<Self> {
        let mut decoded = Self::default();
        for (time, amount) in tally::additions(value) {
            decoded.append(time.try_into().ok()?, amount);
        }
        Some(decoded)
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
