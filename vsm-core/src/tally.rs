//! A tally's value is the list of what was added, oldest first, each as its time and its amount.
//!
//! An amount is dropped by the first addition after it has ceased to count.

use crate::types::TallyType;
use crate::value::Value;

impl TallyType {
    /// The times and amounts that count at `now`.
    pub fn recent(&self, tally: &Value, now: i64) -> impl Iterator<Item = (i128, i128)> {
        let cutoff = i128::from(now) - i128::from(self.window);
        additions(tally).filter(move |(time, _)| *time > cutoff)
    }

    pub fn sum(&self, tally: &Value, now: i64) -> i128 {
        self.recent(tally, now).map(|(_, amount)| amount).sum()
    }

    pub fn count(&self, tally: &Value, now: i64) -> i128 {
        self.recent(tally, now).count() as i128
    }

    pub fn add(&self, tally: &Value, now: i64, amount: i128) -> Value {
        let expired = tally.parts().len() - self.recent(tally, now).count();
        Value::items(tally.parts()[expired..].iter().cloned().chain([addition(now.into(), amount)]))
    }
}

pub fn addition(time: i128, amount: i128) -> Value {
    Value::items([Value::Number(time), Value::Number(amount)])
}

/// Each time and amount, whether or not it still counts.
pub fn additions(tally: &Value) -> impl Iterator<Item = (i128, i128)> {
    tally.parts().iter().filter_map(|addition| match addition.parts() {
        [Value::Number(time), Value::Number(amount)] => Some((*time, *amount)),
        _ => None,
    })
}
