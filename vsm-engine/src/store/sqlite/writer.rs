//! Group commit: one thread puts all waiting writes in one transaction, so that they share a disk sync.
//!
//! Waking that thread and being woken by it costs as much as a quick disk's sync. So a small write that comes alone
//! is made on its caller's thread, for as long as the disk is quick and nobody else has the file.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

use super::opening::wait_for_lock;
use crate::lock;
use crate::store::StoreError;

/// Bounds how long other processes wait for the file.
const LARGEST_GROUP: usize = 512;
/// For how long a write may hold up the other tasks of its caller's thread.
const QUICK: Duration = Duration::from_millis(1);

/// Dropping it finishes the waiting writes and closes the connection.
pub(super) struct Writer {
    database: Arc<Mutex<Database>>,
    /// Each write holds a copy until it has been made, so that none overtakes another.
    under_way: Arc<()>,
    queue: Option<mpsc::Sender<Write>>,
    thread: Option<JoinHandle<()>>,
}

struct Database {
    connection: Connection,
    /// Whether the connection is set to sync each commit.
    syncs: bool,
    /// Whether the last transaction was quick: one without a sync, and one with.
    was_quick: [bool; 2],
}

type Statements = Box<dyn Fn(&Connection) -> rusqlite::Result<bool> + Send>;
type Outcome = oneshot::Receiver<Result<bool, StoreError>>;

struct Write {
    change: Statements,
    needs_sync: bool,
    done: oneshot::Sender<Result<bool, StoreError>>,
    under_way: Arc<()>,
}

impl Writer {
    pub(super) fn start(connection: Connection) -> Result<Self, StoreError> {
        let database = Arc::new(Mutex::new(Database { connection, syncs: true, was_quick: [false; 2] }));
        let ((queue, waiting), shared) = (mpsc::channel(), database.clone());
        let write_groups = move || {
            while let Ok(first) = waiting.recv() {
                let group = std::iter::once(first).chain(waiting.try_iter()).take(LARGEST_GROUP);
                lock(&shared).write_group(group.collect());
            }
        };
        let thread = thread::Builder::new().name("vsm-sqlite".to_owned()).spawn(write_groups);
        let thread = thread.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        Ok(Self { database, under_way: Arc::default(), queue: Some(queue), thread: Some(thread) })
    }

    /// Gives what `change` gave, once that is on disk.
    pub(super) async fn write(
        &self,
        change: impl Fn(&Connection) -> rusqlite::Result<bool> + Send + 'static,
    ) -> Result<bool, StoreError> {
        let (write, outcome) = self.prepare(Box::new(change), true);
        self.hand_over(Some(write), outcome).await
    }

    /// Without a sync, the write outlasts the process, and the next sync makes it outlast the computer.
    pub(super) async fn write_small(
        &self,
        change: impl Fn(&Connection) -> rusqlite::Result<bool> + Send + 'static,
        needs_sync: bool,
    ) -> Result<bool, StoreError> {
        let (write, outcome) = self.prepare(Box::new(change), needs_sync);
        if needs_sync && self.has_only_one_write() {
            // Other tasks may be about to write, and could share the sync.
            tokio::task::yield_now().await;
        }
        let left = match self.database.try_lock().ok().filter(|_| self.has_only_one_write()) {
            Some(mut database) => database.write_if_quick(write),
            None => Some(write),
        };
        self.hand_over(left, outcome).await
    }

    fn prepare(&self, change: Statements, needs_sync: bool) -> (Write, Outcome) {
        let (done, outcome) = oneshot::channel();
        (Write { change, needs_sync, done, under_way: self.under_way.clone() }, outcome)
    }

    fn has_only_one_write(&self) -> bool {
        Arc::strong_count(&self.under_way) == 2
    }

    async fn hand_over(&self, write: Option<Write>, outcome: Outcome) -> Result<bool, StoreError> {
        if write.is_some_and(|write| self.queue.as_ref().is_none_or(|queue| queue.send(write).is_err())) {
            return Err(StoreError::Unavailable("its writer has stopped".to_owned()));
        }
        outcome.await.unwrap_or_else(|_| Err(StoreError::Unconfirmed("its writer has stopped".to_owned())))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.queue = None;
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the SQLite writer panicked");
        }
    }
}

impl Database {
    /// Gives the write back if it might have to wait.
    fn write_if_quick(&mut self, write: Write) -> Option<Write> {
        if !self.was_quick[usize::from(write.needs_sync)]
            || self.connection.busy_handler(None::<fn(i32) -> bool>).is_err()
        {
            return Some(write);
        }
        let begun = self.begin(write.needs_sync);
        self.connection.busy_handler(Some(wait_for_lock)).ok();
        if begun.is_err() {
            return Some(write);
        }
        self.finish(vec![write], begun);
        None
    }

    fn write_group(&mut self, group: Vec<Write>) {
        let begun = self.begin(group.iter().any(|write| write.needs_sync));
        self.finish(group, begun);
    }

    fn begin(&mut self, syncs: bool) -> rusqlite::Result<()> {
        if syncs != self.syncs {
            self.connection.pragma_update(None, "synchronous", if syncs { "FULL" } else { "NORMAL" })?;
            self.syncs = syncs;
        }
        execute(&self.connection, "BEGIN IMMEDIATE")
    }

    fn finish(&mut self, group: Vec<Write>, begun: rusqlite::Result<()>) {
        let began = Instant::now();
        let outcomes = begun.map_err(StoreError::from).and_then(|()| transact(&self.connection, &group));
        self.was_quick[usize::from(self.syncs)] = began.elapsed() < QUICK;
        if !self.connection.is_autocommit()
            && let Err(error) = execute(&self.connection, "ROLLBACK")
        {
            tracing::error!(%error, "cannot roll back a failed write");
        }
        match outcomes {
            // One instance's damage must not fail the others.
            Err(StoreError::Damaged(_)) if group.len() > 1 => {
                group.into_iter().for_each(|write| self.write_group(vec![write]));
            }
            outcomes => {
                for (index, Write { done, under_way, .. }) in group.into_iter().enumerate() {
                    let outcome = outcomes.as_ref().map(|all| all.get(index) == Some(&true));
                    drop(under_way);
                    // A caller that has stopped waiting needs no answer.
                    done.send(outcome.map_err(Clone::clone)).ok();
                }
            }
        }
    }
}

fn transact(connection: &Connection, group: &[Write]) -> Result<Vec<bool>, StoreError> {
    let outcomes = group.iter().map(|write| (write.change)(connection)).collect::<Result<_, _>>();
    let outcomes = outcomes.map_err(|error| match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation) => StoreError::Damaged(error.to_string()),
        _ => error.into(),
    })?;
    execute(connection, "COMMIT").map_err(|error| match error.sqlite_error() {
        // Until its last frame is written, a transaction is not in the log. After that, a failed sync
        // does not take it out again.
        Some(cause)
            if cause.code == ErrorCode::DiskFull
                || cause.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_WRITE =>
        {
            error.into()
        }
        _ => StoreError::Unconfirmed(error.to_string()),
    })?;
    Ok(outcomes)
}

fn execute(connection: &Connection, statement: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(statement)?.execute([]).map(drop)
}
