//! Telling waiters that something has been written, by this process or another.
//!
//! This process's own writes wake their waiters at once. One loop watches the store for all other processes'.

use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Engine, Error, LogEntry};
use crate::store::Store;

const BETWEEN_LOOKS_WITH_WAITERS: Duration = Duration::from_millis(20);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// An instance's new journal entries, whichever process wrote them: its steps, stored questions and doubts.
pub struct Subscription {
    engine: Arc<Engine>,
    instance: String,
    /// The sequence number of the last entry that has been announced.
    seen: i64,
}

/// A journal entry that this process has written.
#[derive(Clone)]
pub struct Committed {
    pub machine: String,
    pub instance: Arc<str>,
    pub sequence: i64,
}

pub(crate) struct Events {
    store: Arc<dyn Store>,
    pub committed: broadcast::Sender<Committed>,
    /// The ids of the instances, and the names of the records, that this process has written.
    written: broadcast::Sender<Arc<str>>,
    store_changed: watch::Sender<()>,
    watcher: Once,
    stopping: CancellationToken,
}

impl Engine {
    /// What this process commits from now on, on any instance.
    pub fn commits(&self) -> broadcast::Receiver<Committed> {
        self.events.committed.subscribe()
    }

    pub async fn closing(&self) {
        self.stopping.cancelled().await;
    }

    /// Begins after the journal entry numbered `seen`.
    pub fn subscribe(self: &Arc<Self>, instance: &str, seen: i64) -> Subscription {
        Subscription { engine: self.clone(), instance: instance.to_owned(), seen }
    }
}

impl Subscription {
    /// `None` if nothing happens within `limit`, or the engine is closing.
    pub async fn next(&mut self, limit: Duration) -> Result<Option<LogEntry>, Error> {
        let Engine { store, events, .. } = &*self.engine;
        let has_moved =
            || async { Ok(store.load(&self.instance).await?.is_none_or(|row| row.sequence > self.seen)) };
        if !events.wait_until(&self.instance, limit, has_moved).await? {
            return Ok(None);
        }
        let entry = self.engine.log(&self.instance, self.seen + 1).await?.into_iter().next();
        let entry = entry.ok_or_else(|| Error::UnknownInstance(self.instance.clone()))?;
        self.seen = entry.sequence;
        Ok(Some(entry))
    }
}

impl Events {
    pub fn new(store: Arc<dyn Store>, stopping: CancellationToken) -> Arc<Self> {
        let (written, store_changed) = (broadcast::Sender::new(1024), watch::Sender::new(()));
        let committed = broadcast::Sender::new(1024);
        Arc::new(Self { store, committed, written, store_changed, watcher: Once::new(), stopping })
    }

    pub fn announce(&self, topic: &str) {
        if self.written.receiver_count() > 0 {
            self.written.send(topic.into()).ok();
        }
    }

    /// Changes whenever any process may have written anything.
    pub fn store_changes(self: &Arc<Self>) -> watch::Receiver<()> {
        let changes = self.store_changed.subscribe();
        self.watcher.call_once(|| drop(tokio::spawn(Self::watch_store(Arc::downgrade(self)))));
        changes
    }

    /// Whether `check` came true within `limit`, and before the engine closed. It is asked at once, and again
    /// whenever the instance or record called `topic` may have been written.
    pub async fn wait_until<Check: Future<Output = Result<bool, Error>>>(
        self: &Arc<Self>,
        topic: &str,
        limit: Duration,
        check: impl Fn() -> Check,
    ) -> Result<bool, Error> {
        let (mut written, mut changes) = (self.written.subscribe(), self.store_changes());
        let deadline = Instant::now() + limit;
        while !check().await? {
            let own_write = async { while written.recv().await.is_ok_and(|name| *name != *topic) {} };
            tokio::select! {
                biased;
                () = self.stopping.cancelled() => return Ok(false),
                () = sleep_until(deadline) => return Ok(false),
                () = own_write => {}
                _ = changes.changed() => {}
            }
        }
        Ok(true)
    }

    async fn watch_store(events: Weak<Self>) {
        let mut last = None;
        while let Some(events) = events.upgrade().filter(|events| !events.stopping.is_cancelled()) {
            // A failure counts as a change, so that waiters learn of it from their own look.
            let marker = events.store.change_marker().await.ok();
            if marker.is_none() || marker != last {
                events.store_changed.send_replace(());
            }
            last = marker;
            let pause =
                if events.written.receiver_count() > 0 { BETWEEN_LOOKS_WITH_WAITERS } else { BETWEEN_LOOKS };
            drop(events);
            sleep(pause).await;
        }
    }
}
