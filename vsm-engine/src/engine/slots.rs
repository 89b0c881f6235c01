//! One call at a time for each instance within this process, and the instance as that call left it.
//!
//! Correctness rests on the store alone. Taking turns only saves calls from losing races to each other,
//! and a kept copy saves a read: if it is out of date, the commit fails and the call starts again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio::time::timeout;

use super::instance::Instance;
use super::reads::ReadQueue;
use crate::lock;

const MOST_IDLE_SLOTS: usize = 1024;
const LONGEST_WAIT: Duration = Duration::from_secs(20);

pub(super) type Guard = OwnedMutexGuard<Option<Instance>>;

pub(super) struct Slot {
    pub copy: Guard,
    /// Held from reading the instance's shared data until the commit, and never while a host or person is asked.
    pub turn: Option<Guard>,
}

#[derive(Default)]
pub(super) struct Slots {
    by_name: Mutex<HashMap<String, Arc<AsyncMutex<Option<Instance>>>>>,
    pub reads: ReadQueue,
}

impl Slots {
    /// `None` after too long a wait, unless the caller `is_patient`.
    pub async fn acquire(&self, id: &str, is_patient: bool) -> Option<Slot> {
        let slot = self.of(id);
        let copy = match slot.clone().try_lock_owned() {
            Ok(free) => Some(free),
            Err(_) if is_patient => Some(slot.lock_owned().await),
            Err(_) => timeout(LONGEST_WAIT, slot.lock_owned()).await.ok(),
        };
        copy.map(|copy| Slot { copy, turn: None })
    }

    /// For shared data, or a queue. Those who wait get it in the order of their coming.
    pub async fn turn(&self, name: &str) -> Guard {
        self.of(name).lock_owned().await
    }

    /// `None` if a call with this id is under way in this process. No instance has the same id.
    pub fn begin_call(&self, call_id: &str) -> Option<Guard> {
        self.of(call_id).try_lock_owned().ok()
    }

    /// Keeps a copy for the next call, unless a call is under way.
    pub fn remember(&self, instance: Instance) {
        if let Ok(mut slot) = self.of(&instance.id).try_lock() {
            *slot = Some(instance);
        }
    }

    fn of(&self, id: &str) -> Arc<AsyncMutex<Option<Instance>>> {
        let mut slots = lock(&self.by_name);
        if let Some(slot) = slots.get(id) {
            return slot.clone();
        }
        if slots.len().is_multiple_of(MOST_IDLE_SLOTS) {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        slots.entry(id.to_owned()).or_default().clone()
    }
}
