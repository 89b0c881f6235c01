//! Group commit: one thread puts all waiting writes in one transaction, so that they share a disk sync.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

use crate::store::StoreError;

/// Bounds how long other processes wait for the file.
const LARGEST_GROUP: usize = 512;

/// Dropping it finishes the waiting writes and closes the connection.
pub(super) struct Writer {
    queue: Option<mpsc::Sender<Write>>,
    thread: Option<JoinHandle<()>>,
}

type Statements = Box<dyn Fn(&Connection) -> rusqlite::Result<bool> + Send>;

struct Write {
    change: Statements,
    done: oneshot::Sender<Result<bool, StoreError>>,
}

impl Writer {
    pub(super) fn start(connection: Connection) -> Result<Self, StoreError> {
        let (queue, waiting) = mpsc::channel();
        let write_groups = move || {
            while let Ok(first) = waiting.recv() {
                let group = std::iter::once(first).chain(waiting.try_iter()).take(LARGEST_GROUP);
                write_group(&connection, group.collect());
            }
        };
        let thread = thread::Builder::new().name("vsm-sqlite".to_owned()).spawn(write_groups);
        let thread = thread.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        Ok(Self { queue: Some(queue), thread: Some(thread) })
    }

    /// Gives what `change` gave, once that is on disk.
    pub(super) async fn write(
        &self,
        change: impl Fn(&Connection) -> rusqlite::Result<bool> + Send + 'static,
    ) -> Result<bool, StoreError> {
        let (done, outcome) = oneshot::channel();
        let write = Write { change: Box::new(change), done };
        if self.queue.as_ref().is_none_or(|queue| queue.send(write).is_err()) {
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

fn write_group(connection: &Connection, group: Vec<Write>) {
    let outcomes = transact(connection, &group);
    if !connection.is_autocommit()
        && let Err(error) = execute(connection, "ROLLBACK")
    {
        tracing::error!(%error, "cannot roll back a failed write");
    }
    match outcomes {
        // One instance's damage must not fail the others.
        Err(StoreError::Damaged(_)) if group.len() > 1 => {
            group.into_iter().for_each(|write| write_group(connection, vec![write]));
        }
        outcomes => {
            for (index, write) in group.into_iter().enumerate() {
                let outcome = outcomes.as_ref().map(|all| all.get(index) == Some(&true));
                // A caller that has stopped waiting needs no answer.
                write.done.send(outcome.map_err(Clone::clone)).ok();
            }
        }
    }
}

fn transact(connection: &Connection, group: &[Write]) -> Result<Vec<bool>, StoreError> {
    execute(connection, "BEGIN IMMEDIATE")?;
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
