//! Each caller's own session with a server, so that no caller sees another through the server's state.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use vsm_engine::lock;

use super::connection::Connection;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SessionSettings {
    /// Whether all callers use one session.
    pub is_shared: bool,
    pub max_sessions: usize,
    pub idle_timeout: Duration,
}

/// A session's connection is made on first use, and made again when it is lost.
pub(super) type Slot = tokio::sync::Mutex<Option<Arc<Connection>>>;

pub(super) struct Sessions {
    pub settings: SessionSettings,
    table: Mutex<Table>,
    released: Notify,
}

#[derive(Default)]
struct Table {
    by_caller: HashMap<String, Session>,
    has_sweeper: bool,
}

struct Session {
    slot: Arc<Slot>,
    leases: usize,
    last_used: Instant,
}

/// Keeps a session open while a call uses it.
pub(super) struct Lease<'s> {
    sessions: &'s Sessions,
    caller: &'s str,
    pub slot: Arc<Slot>,
}

impl Sessions {
    pub fn new(settings: SessionSettings) -> Arc<Self> {
        Arc::new(Self { settings, table: Mutex::default(), released: Notify::new() })
    }

    /// At the cap, the session that has been idle longest is closed. If all are in use, this waits.
    pub async fn lease<'s>(self: &'s Arc<Self>, caller: &'s str) -> Lease<'s> {
        let caller = if self.settings.is_shared { "" } else { caller };
        loop {
            let mut released = pin!(self.released.notified());
            released.as_mut().enable();
            match self.try_lease(caller) {
                Some((lease, evicted)) => {
                    close(evicted).await;
                    return lease;
                }
                None => released.await,
            }
        }
    }

    fn try_lease<'s>(self: &'s Arc<Self>, caller: &'s str) -> Option<(Lease<'s>, Option<Session>)> {
        let (mut table, mut evicted) = (lock(&self.table), None);
        if !table.by_caller.contains_key(caller) {
            // The idle time begins to count with the second caller, so a lone user never loses a session.
            if !table.by_caller.is_empty() && !std::mem::replace(&mut table.has_sweeper, true) {
                tokio::spawn(sweep(Arc::downgrade(self), self.settings.idle_timeout / 4));
            }
            if table.by_caller.len() >= self.settings.max_sessions {
                let idle = table.by_caller.iter().filter(|(_, session)| session.leases == 0);
                let longest_idle = idle.min_by_key(|(_, session)| session.last_used)?.0.clone();
                evicted = table.by_caller.remove(&longest_idle);
                tracing::warn!(
                    caller = longest_idle,
                    "closed an idle MCP session to stay within `max_sessions`"
                );
            }
        }
        let new = || Session { slot: Arc::default(), leases: 0, last_used: Instant::now() };
        let session = table.by_caller.entry(caller.to_owned()).or_insert_with(new);
        session.leases += 1;
        Some((Lease { sessions: self, caller, slot: session.slot.clone() }, evicted))
    }

    /// Closes the sessions that have not been used for `time`.
    pub async fn close_idle(&self, time: Duration) {
        let is_idle = |_: &String, it: &mut Session| it.leases == 0 && it.last_used.elapsed() >= time;
        let idle: Vec<_> = lock(&self.table).by_caller.extract_if(is_idle).map(|(_, it)| it).collect();
        close(idle).await;
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(session) = lock(&self.sessions.table).by_caller.get_mut(self.caller) {
            session.leases -= 1;
            session.last_used = Instant::now();
        }
        self.sessions.released.notify_waiters();
    }
}

async fn sweep(sessions: Weak<Sessions>, interval: Duration) {
    loop {
        sleep(interval).await;
        let Some(sessions) = sessions.upgrade() else { return };
        sessions.close_idle(sessions.settings.idle_timeout).await;
    }
}

async fn close(sessions: impl IntoIterator<Item = Session>) {
    let connections =
        sessions.into_iter().filter_map(|session| Arc::into_inner(session.slot.try_lock().ok()?.take()?));
    let mut closing: JoinSet<_> = connections.map(Connection::close).collect();
    while closing.join_next().await.is_some() {}
}
