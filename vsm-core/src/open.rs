//! The value of an open map or set, of which a step may be given only the keys that it asks for.

use std::collections::BTreeMap;

use rpds::RedBlackTreeMapSync;

use crate::model::TotalId;
use crate::value::Value;

/// Cloning it and changing one key take the same time at any size.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OpenValue {
    initial: Value,
    /// Of a whole value, the keys that do not have the initial value. Of a partial one, the keys that are known.
    entries: RedBlackTreeMapSync<Value, Value>,
    /// Over all the keys, known or not. Those that are zero are left out.
    totals: BTreeMap<TotalId, i128>,
    is_partial: bool,
}

impl OpenValue {
    /// Every key has the value `initial`.
    pub fn new(initial: Value) -> Self {
        Self { initial, entries: RedBlackTreeMapSync::new_sync(), totals: BTreeMap::new(), is_partial: false }
    }

    /// No key is known yet. The evaluator asks for each with [`Question::Entry`](crate::eval::Question::Entry).
    /// A step that clears the collection leaves it whole.
    pub fn partial(initial: Value, totals: impl IntoIterator<Item = (TotalId, i128)>) -> Self {
        let totals = totals.into_iter().filter(|(_, total)| *total != 0).collect();
        Self { totals, is_partial: true, ..Self::new(initial) }
    }

    pub fn initial(&self) -> &Value {
        &self.initial
    }

    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// `None` if the key is not known.
    pub fn get(&self, key: &Value) -> Option<&Value> {
        self.entries.get(key).or((!self.is_partial).then_some(&self.initial))
    }

    /// In key order. A partial value lists every key that is known, even if it has the initial value.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&Value, &Value)> {
        self.entries.iter()
    }

    pub fn total(&self, id: TotalId) -> i128 {
        self.totals.get(&id).copied().unwrap_or(0)
    }

    /// Records a key's value and leaves the totals alone, as is right for a key that was not known.
    /// [`eval::put`](crate::eval::put) changes a key.
    pub fn load(&mut self, key: Value, value: Value) {
        if value == self.initial && !self.is_partial {
            self.entries.remove_mut(&key);
        } else {
            self.entries.insert_mut(key, value);
        }
    }

    pub(crate) fn add_to_total(&mut self, id: TotalId, change: i128) {
        match self.total(id).saturating_add(change) {
            0 => self.totals.remove(&id),
            total => self.totals.insert(id, total),
        };
    }
}
