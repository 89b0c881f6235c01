//! What effects hold of the shared data while they are under way or in doubt.
//!
//! No step may disturb what an unfinished effect's step reads or writes. That step therefore ends as it would
//! have at once, and every run equals some order of whole steps.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::thread::ThreadId;

use super::{Refusal, RefusalKind};

/// One thing that a step can do to a shared variable.
#[derive(Clone, Copy)]
pub struct Access {
    variable: &'static str,
    /// The hash of the one key that it concerns. Two keys with one hash only make a step wait without need.
    key: Option<u64>,
    is_write: bool,
}

#[derive(Default)]
pub(super) struct Holds {
    table: Mutex<Table>,
    changed: Condvar,
}

#[derive(Default)]
struct Table {
    entries: BTreeMap<u64, Entry>,
    next_id: u64,
}

struct Entry {
    footprint: Vec<Access>,
    /// The thread that runs the effect, unless its host is async.
    thread: Option<ThreadId>,
    is_in_doubt: bool,
    waiting: Vec<Waker>,
}

/// One effect's hold. Dropping it leaves the effect in doubt, since nobody then knows whether it happened.
pub(super) struct Hold(Arc<Holds>, u64);

/// Lasts until another step's hold is released or in doubt.
pub(super) struct Wait(Arc<Holds>, u64);

impl Access {
    pub fn read(variable: &'static str) -> Self {
        Self { variable, key: None, is_write: false }
    }

    pub fn write(variable: &'static str) -> Self {
        Self { variable, key: None, is_write: true }
    }

    #[must_use]
    pub fn at(self, key: &impl Hash) -> Self {
        Self { key: Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(key)), ..self }
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let meets = self.key.zip(other.key).is_none_or(|(own, other)| own == other);
        (self.is_write || other.is_write) && self.variable == other.variable && meets
    }
}

impl Holds {
    /// What a step must wait for, if anything.
    pub fn admit(self: &Arc<Self>, footprint: &[Access], is_async: bool) -> Result<Option<Wait>, Refusal> {
        let (table, mut wait) = (self.lock(), None);
        for (&id, entry) in &table.entries {
            let is_needed = |held: &&Access| footprint.iter().any(|access| access.conflicts_with(held));
            let Some(Access { variable: name, .. }) = entry.footprint.iter().find(is_needed) else {
                continue;
            };
            if entry.is_in_doubt {
                let message = format!("an effect that uses `{name}` is in doubt; resolve that step first");
                return Err(Refusal::new(RefusalKind::InDoubt, message));
            }
            // The effect could never end if it needs the thread that waits for it.
            let advice = match entry.thread {
                None if !is_async => "call the async form of this step, which waits for it",
                Some(thread) if thread == std::thread::current().id() => "take this step after it returns",
                _ => {
                    wait = Some(id);
                    continue;
                }
            };
            let message = format!("an effect that uses `{name}` is under way; {advice}");
            return Err(Refusal::new(RefusalKind::Busy, message));
        }
        Ok(wait.map(|id| Wait(self.clone(), id)))
    }

    pub fn take(self: &Arc<Self>, footprint: Vec<Access>, is_async: bool) -> Hold {
        let (mut table, thread) = (self.lock(), (!is_async).then(|| std::thread::current().id()));
        let id = table.next_id;
        table.next_id += 1;
        table.entries.insert(id, Entry { footprint, thread, is_in_doubt: false, waiting: Vec::new() });
        Hold(self.clone(), id)
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        // No change to the table can stop halfway.
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wake(&self, waiting: Option<Vec<Waker>>) {
        if let Some(waiting) = waiting {
            self.changed.notify_all();
            waiting.into_iter().for_each(Waker::wake);
        }
    }
}

impl Table {
    fn under_way(&mut self, id: u64) -> Option<&mut Entry> {
        self.entries.get_mut(&id).filter(|entry| !entry.is_in_doubt)
    }
}

impl Hold {
    pub fn release(self) {
        let entry = self.0.lock().entries.remove(&self.1);
        self.0.wake(entry.map(|entry| entry.waiting));
    }

    pub fn put_in_doubt(&self) {
        let waiting = self.0.lock().under_way(self.1).map(|entry| {
            entry.is_in_doubt = true;
            std::mem::take(&mut entry.waiting)
        });
        self.0.wake(waiting);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.put_in_doubt();
    }
}

impl Wait {
    pub fn block(self) {
        drop(self.0.changed.wait_while(self.0.lock(), |table| table.under_way(self.1).is_some()));
    }

    pub async fn ended(self) {
        std::future::poll_fn(|context| {
            let mut table = self.0.lock();
            let Some(entry) = table.under_way(self.1) else { return Poll::Ready(()) };
            if !entry.waiting.iter().any(|waker| waker.will_wake(context.waker())) {
                entry.waiting.push(context.waker().clone());
            }
            Poll::Pending
        })
        .await;
    }
}
