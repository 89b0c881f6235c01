//! Making or checking the file, which other processes may be doing at the same moment.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::store::{IfMissing, SCHEMA_VERSION, StoreError, check_schema_version};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"vsm\0");
/// Up to this many bytes, every page is checked on opening. Damage to a larger file shows when it is read.
const LARGEST_FILE_TO_CHECK: u64 = 64 << 20;
/// How many milliseconds to wait for another process's lock.
const LONGEST_WAIT: i32 = 10_000;

const SCHEMA: &str = "
    CREATE TABLE instances (
        id TEXT PRIMARY KEY, machine TEXT NOT NULL, owner TEXT NOT NULL, is_finished INTEGER NOT NULL,
        sequence INTEGER NOT NULL, wake_at INTEGER, body TEXT NOT NULL
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX alarms ON instances (wake_at) WHERE wake_at IS NOT NULL;
    CREATE INDEX owners ON instances (owner) WHERE NOT is_finished;
    CREATE TABLE journal (
        instance TEXT, sequence INTEGER, hash TEXT NOT NULL, entry TEXT NOT NULL,
        PRIMARY KEY (instance, sequence)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE records (
        name TEXT PRIMARY KEY, instance TEXT, expires_at INTEGER, body TEXT NOT NULL
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX records_of_instances ON records (instance) WHERE instance IS NOT NULL;
    CREATE INDEX expiring_records ON records (expires_at) WHERE expires_at IS NOT NULL;";

/// Format 3 added this to format 2, and changed nothing else.
const ITEMS: &str = "
    CREATE TABLE IF NOT EXISTS items (
        collection TEXT, key TEXT, body TEXT NOT NULL, PRIMARY KEY (collection, key)
    ) STRICT, WITHOUT ROWID";

/// Gives the file's real path, and a connection for writing.
pub(super) fn open(path: &Path, if_missing: IfMissing) -> Result<(PathBuf, Connection), StoreError> {
    let shown = format!("`{}`", path.display());
    let unavailable = |error: io::Error| StoreError::Unavailable(format!("{shown}: {error}"));
    if !path.try_exists().map_err(unavailable)? {
        match if_missing {
            IfMissing::Create => create_private_file(path).map_err(unavailable)?,
            IfMissing::Fail => return Err(StoreError::Missing(shown)),
        }
    }
    let path = path.canonicalize().map_err(unavailable)?;
    let size = fs::metadata(&path).map_err(unavailable)?.len();
    match prepare(&path, &shown, size, if_missing) {
        Ok(connection) => Ok((path, connection)),
        Err(StoreError::Damaged(cause)) => Err(StoreError::Damaged(format!("{shown}: {cause}"))),
        Err(StoreError::Unavailable(cause)) => Err(StoreError::Unavailable(format!("{shown}: {cause}"))),
        Err(error) => Err(error),
    }
}

pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    Ok(connection)
}

/// SQLite's own handler sleeps ever longer, so that a busy neighbour can starve it.
pub(super) fn wait_for_lock(tries: i32) -> bool {
    thread::sleep(Duration::from_millis(1));
    tries < LONGEST_WAIT
}

fn prepare(path: &Path, shown: &str, size: u64, if_missing: IfMissing) -> Result<Connection, StoreError> {
    let mut connection = connect(path)?;
    // Closing would fold the log into a file that may yet be refused.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let is_new = is_empty(&connection, shown)?;
    if is_new && if_missing == IfMissing::Fail {
        return Err(StoreError::Missing(shown.to_owned()));
    }
    if !is_new {
        check_for_damage(&connection, size)?;
    }
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    use_write_ahead_log(&connection)?;
    connection
        .execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")?;
    if version(&connection)? < SCHEMA_VERSION {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if is_empty(&transaction, shown)? {
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        }
        transaction.execute_batch(ITEMS)?;
        // Format 1 has more to upgrade, and is marked after that.
        if matches!(version(&transaction)?, 0 | 2) {
            transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
        }
        transaction.commit()?;
    }
    Ok(connection)
}

pub(super) fn version(connection: &Connection) -> rusqlite::Result<i32> {
    connection.query_row("PRAGMA user_version", [], |row| row.get(0))
}

/// An error if the file is neither empty nor a store that this release can use.
fn is_empty(connection: &Connection, shown: &str) -> Result<bool, StoreError> {
    let marks: (i32, i32, i64) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match marks {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, version, _) => check_schema_version(version).map(|()| false),
        _ => Err(StoreError::Foreign(shown.to_owned())),
    }
}

fn check_for_damage(connection: &Connection, size: u64) -> Result<(), StoreError> {
    let items = (version(connection)? == SCHEMA_VERSION).then_some("items");
    for table in ["instances", "journal", "records"].into_iter().chain(items) {
        if !connection.table_exists(None, table)? {
            return Err(StoreError::Damaged(format!("the table `{table}` is missing")));
        }
    }
    if size > LARGEST_FILE_TO_CHECK {
        return Ok(());
    }
    let finding: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if finding == "ok" { Ok(()) } else { Err(StoreError::Damaged(finding.replace('\n', " "))) }
}

/// Changing the mode skips the busy handler when two processes try it together.
fn use_write_ahead_log(connection: &Connection) -> Result<(), StoreError> {
    let switch = || connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get::<_, String>(0));
    let is_busy = |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
    let delays = ConstantBuilder::new().with_delay(Duration::from_millis(1)).with_max_times(100);
    if switch.retry(delays).sleep(thread::sleep).when(is_busy).call()? != "wal" {
        return Err(StoreError::Unavailable("its file system cannot share a log".to_owned()));
    }
    Ok(())
}

/// Only its owner may read the file, since it holds hidden data and the key that seals consents.
fn create_private_file(path: &Path) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
