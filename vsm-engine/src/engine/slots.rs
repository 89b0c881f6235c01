//! One call at a time for each instance within this process, and the instance as that call left it.
//!
//! Correctness rests on the store alone. Taking turns only saves calls from losing races to each other,
//! and a kept copy saves a read: if it is out of date, the commit fails and the call starts again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use super::instance::Instance;
use super::versions::lock;

const MOST_IDLE_SLOTS: usize = 1024;

pub(super) type Slot = OwnedMutexGuard<Option<Instance>>;

#[derive(Default)]
pub(super) struct Slots(Mutex<HashMap<String, Arc<AsyncMutex<Option<Instance>>>>>);

impl Slots {
    pub(super) fn of(&self, id: &str) -> Arc<AsyncMutex<Option<Instance>>> {
        let mut slots = lock(&self.0);
        if let Some(slot) = slots.get(id) {
            return slot.clone();
        }
        if slots.len().is_multiple_of(MOST_IDLE_SLOTS) {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        slots.entry(id.to_owned()).or_default().clone()
    }
}
