//! The value of a tally: what was added, oldest first, each as its time and its amount.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use rpds::VectorSync;

use crate::types::TallyType;
use crate::value::Value;

/// Cloning it, adding to it and reading its sum visit none of the other additions.
///
/// An amount is dropped by the first addition after it has ceased to count.
#[derive(Clone, Default)]
pub struct TallyValue {
    /// Each time, with the sum of all the amounts up to it. The sum may wrap, since only its differences are used.
    sums: VectorSync<(i128, i128)>,
    /// How many of the first have been dropped. They are cleared away when they outnumber the rest.
    dropped: usize,
    /// How many have been cleared away.
    cleared: usize,
    /// A store's name for it, which additions leave in place, so that the store can write only those. It is no part of the value.
    pub stored_as: Option<Arc<str>>,
}

impl TallyValue {
    /// An empty one, whose first addition will have this number.
    pub fn beginning_at(number: usize) -> Self {
        Self { cleared: number, ..Self::default() }
    }

    /// The numbers of its additions. Each keeps its number when earlier ones are dropped.
    pub fn numbers(&self) -> Range<usize> {
        self.cleared + self.dropped..self.cleared + self.sums.len()
    }

    /// The additions that have these of its numbers.
    pub fn between(&self, numbers: Range<usize>) -> impl Iterator<Item = (i128, i128)> + use<> {
        self.clone().starting_at(numbers.start - self.cleared).take(numbers.len())
    }

    /// Each time and amount, whether or not it still counts.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (i128, i128)> + DoubleEndedIterator + use<> {
        self.clone().starting_at(self.dropped)
    }

    /// The sum of what was added after `cutoff`.
    pub fn sum_after(&self, cutoff: i128) -> i128 {
        self.sum_before(self.sums.len()).wrapping_sub(self.sum_before(self.first_after(cutoff)))
    }

    pub fn count_after(&self, cutoff: i128) -> usize {
        self.sums.len() - self.first_after(cutoff)
    }

    /// Drops what was added up to `cutoff`. `time` is no earlier than any other.
    pub fn add(&mut self, cutoff: i128, time: i128, amount: i128) {
        self.dropped = self.first_after(cutoff);
        self.clear_away_dropped();
        self.push(time, amount);
    }

    /// `number` is one of its own.
    pub fn drop_before(&mut self, number: usize) {
        self.dropped = number - self.cleared;
    }

    /// Frees what has been dropped, once that is most of it.
    pub fn clear_away_dropped(&mut self) {
        if 2 * self.dropped > self.sums.len() {
            *self = Self {
                cleared: self.numbers().start,
                stored_as: self.stored_as.take(),
                ..self.iter().collect()
            };
        }
    }

    fn push(&mut self, time: i128, amount: i128) {
        self.sums.push_back_mut((time, self.sum_before(self.sums.len()).wrapping_add(amount)));
    }

    fn starting_at(self, first: usize) -> impl ExactSizeIterator<Item = (i128, i128)> + DoubleEndedIterator {
        (first..self.sums.len()).map(move |position| {
            let (time, sum) = self.sums[position];
            (time, sum.wrapping_sub(self.sum_before(position)))
        })
    }

    fn sum_before(&self, position: usize) -> i128 {
        position.checked_sub(1).map_or(0, |last| self.sums[last].1)
    }

    fn first_after(&self, cutoff: i128) -> usize {
        let (mut low, mut high) = (self.dropped, self.sums.len());
        // Most often nothing has lapsed since the last addition.
        let mut middle = low;
        while low < high {
            (low, high) = if self.sums[middle].0 <= cutoff { (middle + 1, high) } else { (low, middle) };
            middle = low.midpoint(high);
        }
        low
    }
}

impl TallyType {
    /// The times and amounts that count at `now`.
    pub fn recent(&self, tally: &Value, now: i64) -> impl Iterator<Item = (i128, i128)> {
        let tally = TallyValue::from(tally);
        let first = tally.first_after(self.cutoff(now));
        tally.starting_at(first)
    }

    pub fn sum(&self, tally: &Value, now: i64) -> i128 {
        tally.as_tally().map_or(0, |tally| tally.sum_after(self.cutoff(now)))
    }

    pub fn count(&self, tally: &Value, now: i64) -> i128 {
        tally.as_tally().map_or(0, |tally| tally.count_after(self.cutoff(now)) as i128)
    }

    pub fn add(&self, tally: &Value, now: i64, amount: i128) -> Value {
        let mut tally = TallyValue::from(tally);
        tally.add(self.cutoff(now), now.into(), amount);
        tally.into()
    }

    fn cutoff(&self, now: i64) -> i128 {
        i128::from(now) - i128::from(self.window)
    }
}

/// Each time and amount, whether or not it still counts.
pub fn additions(tally: &Value) -> impl DoubleEndedIterator<Item = (i128, i128)> + use<> {
    TallyValue::from(tally).iter()
}

/// The tally of these times and amounts, which are in order of time.
pub fn of(additions: impl IntoIterator<Item = (i128, i128)>) -> Value {
    TallyValue::from_iter(additions).into()
}

impl FromIterator<(i128, i128)> for TallyValue {
    fn from_iter<I: IntoIterator<Item = (i128, i128)>>(additions: I) -> Self {
        let mut tally = Self::default();
        tally.extend(additions);
        tally
    }
}

impl Extend<(i128, i128)> for TallyValue {
    fn extend<I: IntoIterator<Item = (i128, i128)>>(&mut self, additions: I) {
        additions.into_iter().for_each(|(time, amount)| self.push(time, amount));
    }
}

impl From<&Value> for TallyValue {
    fn from(value: &Value) -> Self {
        value.as_tally().cloned().unwrap_or_default()
    }
}

impl From<TallyValue> for Value {
    fn from(tally: TallyValue) -> Self {
        if tally.sums.is_empty() { Self::items([]) } else { Self::Tally(tally.into()) }
    }
}

impl PartialEq for TallyValue {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for TallyValue {}

impl Ord for TallyValue {
    /// From the latest, where two values of one tally differ.
    fn cmp(&self, other: &Self) -> Ordering {
        let (own, others) = (self.iter(), other.iter());
        own.len().cmp(&others.len()).then_with(|| own.rev().cmp(others.rev()))
    }
}

impl PartialOrd for TallyValue {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for TallyValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.iter().for_each(|addition| addition.hash(state));
    }
}

impl fmt::Debug for TallyValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
