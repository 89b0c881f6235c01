//! A store in one SQLite file, which any number of processes on one computer may share.

mod opening;
mod runners;
mod writer;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use rusqlite::{Connection, ErrorCode, OptionalExtension, params};

use self::runners::Runners;
use self::writer::Writer;
use super::{
    Commit, Filter, FoundItem, IfMissing, Item, JournalLine, PAGE_SIZE, Record, RecordFilter, Row,
    SCHEMA_VERSION, Store, StoreError,
};
use crate::lock;

pub(super) struct SqliteStore {
    /// Apart from the writer's connection, so that reading never waits for a disk sync.
    reader: Arc<Mutex<Connection>>,
    writer: Writer,
    runners: Runners,
}

/// Writing the file anew holds up the servers, so it is done only once one part in so many is unused.
const SHARE_WORTH_COMPACTING: i64 = 20;

const SELECT_ROWS: &str = "SELECT id, machine, owner, is_finished, sequence, wake_at, body FROM instances";
const UPDATE_BODY: &str = "UPDATE instances SET sequence = ?3, body = ?5
    WHERE id = ?1 AND sequence = ?3 - 1 AND is_finished = ?2 AND wake_at IS ?4";
const UPDATE_ROW: &str = "UPDATE instances SET is_finished = ?2, sequence = ?3, wake_at = ?4, body = ?5
    WHERE id = ?1 AND sequence = ?3 - 1";

impl SqliteStore {
    pub(super) async fn open(path: PathBuf, if_missing: IfMissing) -> Result<Self, StoreError> {
        off_thread(move || {
            let (path, connection) = opening::open(&path, if_missing)?;
            Ok(Self {
                reader: Arc::new(Mutex::new(opening::connect(&path)?)),
                writer: Writer::start(connection)?,
                runners: Runners::beside(&path),
            })
        })
        .await
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let reader = self.reader.clone();
        off_thread(move || Ok(query(&lock(&reader))?)).await
    }

    /// For one row by its key, which takes less time than waking another thread.
    async fn look_up<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        tokio::task::consume_budget().await;
        if let Ok(reader) = self.reader.try_lock() {
            return Ok(query(&reader)?);
        }
        self.read(query).await
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn load(&self, id: &str) -> Result<Option<Row>, StoreError> {
        let id = id.to_owned();
        self.look_up(move |db| {
            db.prepare_cached(&format!("{SELECT_ROWS} WHERE id = ?"))?.query_row([id], read_row).optional()
        })
        .await
    }

    async fn commit(&self, commit: &Arc<Commit>) -> Result<bool, StoreError> {
        let (commit, needs_sync) = (commit.clone(), !commit.is_only_entry);
        match commit.forgets_history || commit.items.len() > PAGE_SIZE {
            true => self.writer.write(move |db| apply(db, &commit)).await,
            false => self.writer.write_small(move |db| apply(db, &commit), needs_sync).await,
        }
    }

    async fn list(&self, filter: &Filter<'_>) -> Result<Vec<Row>, StoreError> {
        let (machine, after) = (filter.machine.map(str::to_owned), filter.after.to_owned());
        let (due_by, owner) = (filter.due_by, filter.owner.map(str::to_owned));
        // Left to itself, the planner would walk the whole table to save a sort.
        let due = if due_by.is_some() { "INDEXED BY alarms WHERE wake_at <= ?1" } else { "WHERE ?1 IS NULL" };
        let owned = if owner.is_some() { "owner = ?4" } else { "?4 IS NULL" };
        let open = if filter.only_open { "AND NOT is_finished" } else { "" };
        let query = format!(
            "{SELECT_ROWS} {due} AND id > ?2 AND (?3 IS NULL OR machine = ?3) AND {owned} {open}
             ORDER BY id LIMIT {PAGE_SIZE}"
        );
        self.read(move |db| {
            db.prepare_cached(&query)?.query_map(params![due_by, after, machine, owner], read_row)?.collect()
        })
        .await
    }

    async fn count_open(&self, owner: &str) -> Result<u64, StoreError> {
        let (query, owner) =
            ("SELECT count(*) FROM instances WHERE owner = ? AND NOT is_finished", owner.to_owned());
        self.read(move |db| {
            db.prepare_cached(query)?.query_row([owner], |row| row.get(0)).map(i64::unsigned_abs)
        })
        .await
    }

    async fn journal(&self, id: &str, from: i64) -> Result<Vec<JournalLine>, StoreError> {
        let id = id.to_owned();
        let query = format!(
            "SELECT sequence, entry, hash FROM journal WHERE instance = ? AND sequence >= ?
             ORDER BY sequence LIMIT {PAGE_SIZE}"
        );
        let read_line = |line: &rusqlite::Row<'_>| {
            Ok(JournalLine { sequence: line.get(0)?, entry: line.get(1)?, hash: line.get(2)? })
        };
        self.read(move |db| db.prepare_cached(&query)?.query_map(params![id, from], read_line)?.collect())
            .await
    }

    async fn remove(&self, id: &str, sequence: i64) -> Result<bool, StoreError> {
        let id = id.to_owned();
        let remove = move |db: &Connection| {
            let mut delete = db.prepare_cached("DELETE FROM instances WHERE id = ? AND sequence = ?")?;
            let is_removed = delete.execute(params![id, sequence])? == 1;
            if is_removed {
                forget_history(db, &id)?;
            }
            Ok(is_removed)
        };
        self.writer.write(remove).await
    }

    async fn item(&self, holder: &str, collection: &str, key: &str) -> Result<FoundItem, StoreError> {
        let query = "SELECT (SELECT sequence FROM instances WHERE id = ?),
            (SELECT body FROM items WHERE collection = ? AND key = ?)";
        let arguments = [holder, collection, key].map(str::to_owned);
        self.look_up(move |db| db.prepare_cached(query)?.query_row(arguments, |row| row.try_into())).await
    }

    async fn items(&self, collection: &str, after: &str) -> Result<Vec<(String, String)>, StoreError> {
        let query = format!(
            "SELECT key, body FROM items WHERE collection = ? AND key > ? ORDER BY key LIMIT {PAGE_SIZE}"
        );
        let arguments = [collection, after].map(str::to_owned);
        self.read(move |db| db.prepare_cached(&query)?.query_map(arguments, |row| row.try_into())?.collect())
            .await
    }

    async fn drop_items(&self, collection: &str) -> Result<bool, StoreError> {
        let delete = format!(
            "DELETE FROM items WHERE collection = ?1 AND key IN (SELECT key FROM items WHERE collection = ?1 LIMIT {PAGE_SIZE})"
        );
        let collection = collection.to_owned();
        self.writer.write(move |db| Ok(db.prepare_cached(&delete)?.execute([&collection])? > 0)).await
    }

    async fn record(&self, name: &str) -> Result<Option<String>, StoreError> {
        let name = name.to_owned();
        self.look_up(move |db| record_body(db, &name)).await
    }

    async fn keep(&self, record: Record) -> Result<bool, StoreError> {
        self.writer.write(move |db| insert_record(db, &record)).await
    }

    async fn put_all(&self, records: Vec<Record>) -> Result<(), StoreError> {
        let put = move |db: &Connection| records.iter().try_for_each(|record| replace_record(db, record));
        self.writer.write(move |db| put(db).map(|()| true)).await.map(drop)
    }

    async fn swap(&self, name: &str, expected: &str, new: Option<Record>) -> Result<bool, StoreError> {
        let (name, expected) = (name.to_owned(), expected.to_owned());
        let swap = move |db: &Connection| {
            let mut delete = db.prepare_cached("DELETE FROM records WHERE name = ? AND body = ?")?;
            match (delete.execute([&name, &expected])? == 1, &new) {
                (true, Some(record)) => insert_record(db, record),
                (is_deleted, _) => Ok(is_deleted),
            }
        };
        self.writer.write(swap).await
    }

    async fn change_marker(&self) -> Result<String, StoreError> {
        let marker =
            self.read(|db| db.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0)));
        marker.await.map(|marker: i64| marker.to_string())
    }

    async fn needs_upgrade(&self) -> Result<bool, StoreError> {
        Ok(self.read(opening::version).await? < SCHEMA_VERSION)
    }

    async fn finish_upgrade(&self) -> Result<(), StoreError> {
        // Deleted text can stay in a page's unused space, and in the earlier copies that the file and its log hold.
        self.read(|db| db.execute_batch("VACUUM")).await?;
        let erase = "PRAGMA wal_checkpoint(TRUNCATE)";
        let checkpoint = || async {
            let is_blocked =
                self.read(move |db| db.query_row(erase, [], |row| row.get::<_, bool>(0))).await?;
            let blocked =
                || StoreError::Unavailable("another program keeps it from being upgraded".to_owned());
            if is_blocked && self.needs_upgrade().await? { Err(blocked()) } else { Ok(()) }
        };
        // SQLite does not wait for another process's checkpoint, and that process may be upgrading too.
        checkpoint
            .retry(ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(20))
            .await?;
        let mark = |db: &Connection| db.pragma_update(None, "user_version", SCHEMA_VERSION).map(|()| true);
        self.writer.write(mark).await.map(drop)
    }

    async fn forget(&self, name: &str) -> Result<bool, StoreError> {
        let name = name.to_owned();
        let forget =
            move |db: &Connection| db.prepare_cached("DELETE FROM records WHERE name = ?")?.execute([&name]);
        self.writer.write(move |db| forget(db).map(|deleted| deleted > 0)).await
    }

    async fn find_records(&self, filter: &RecordFilter<'_>) -> Result<Vec<(String, String)>, StoreError> {
        let ([low, high], instance, limit) =
            (filter.bounds(), filter.instance.map(str::to_owned), filter.limit);
        let owned = if instance.is_some() {
            "INDEXED BY records_of_instances WHERE instance = ?3"
        } else {
            "WHERE ?3 IS NULL"
        };
        let order = if filter.is_reversed { "DESC" } else { "ASC" };
        let query = format!(
            "SELECT name, body FROM records {owned} AND name > ?1 AND name < ?2 ORDER BY name {order} LIMIT {limit}"
        );
        self.read(move |db| {
            db.prepare_cached(&query)?
                .query_map(params![low, high, instance], |row| row.try_into())?
                .collect()
        })
        .await
    }

    async fn compact(&self) -> Result<u64, StoreError> {
        let sizes = "SELECT page_count * page_size, freelist_count * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let measure = move |db: &Connection| db.query_row(sizes, [], |row| <(i64, i64)>::try_from(row));
        self.read(move |db| {
            let (before, unused) = measure(db)?;
            if unused * SHARE_WORTH_COMPACTING < before {
                return Ok(0);
            }
            db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?;
            Ok((before - measure(db)?.0).max(0).unsigned_abs())
        })
        .await
    }

    async fn expire(&self, now: i64) -> Result<(), StoreError> {
        let expire = move |db: &Connection| db.execute("DELETE FROM records WHERE expires_at < ?", [now]);
        self.writer.write(move |db| expire(db).map(|deleted| deleted > 0)).await.map(drop)
    }

    async fn runner(&self) -> Result<i64, StoreError> {
        self.runners.register()
    }

    async fn is_running(&self, runner: i64) -> Result<bool, StoreError> {
        self.runners.is_running(runner)
    }
}

/// Every check comes before the first write, so a commit that loses leaves its neighbours in the
/// transaction undisturbed without a savepoint.
fn apply(db: &Connection, commit: &Commit) -> rusqlite::Result<bool> {
    for record in &commit.records {
        if record_body(db, &record.name)?.is_some() {
            return Ok(false);
        }
    }
    for (row, ..) in &commit.others {
        let mut select = db.prepare_cached("SELECT sequence FROM instances WHERE id = ?")?;
        if select.query_row([&row.id], |found| found.get(0)).optional()?.unwrap_or(0_i64) != row.sequence - 1
        {
            return Ok(false);
        }
    }
    if !write_row(db, &commit.row)? {
        return Ok(false);
    }
    if commit.forgets_history {
        forget_history(db, &commit.row.id)?;
    }
    let mut append = db.prepare_cached("INSERT INTO journal VALUES (?, ?, ?, ?)")?;
    append.execute(params![commit.row.id, commit.row.sequence, commit.hash, commit.entry])?;
    for (row, entry, hash) in &commit.others {
        write_row(db, row)?;
        append.execute(params![row.id, row.sequence, hash, entry])?;
    }
    for Item { collection, key, body } in &commit.items {
        match body {
            Some(body) => {
                db.prepare_cached("REPLACE INTO items VALUES (?, ?, ?)")?.execute([collection, key, body])?
            }
            None => db
                .prepare_cached("DELETE FROM items WHERE collection = ? AND key = ?")?
                .execute([collection, key])?,
        };
    }
    for name in &commit.deletions {
        db.prepare_cached("DELETE FROM records WHERE name = ?")?.execute([name])?;
    }
    for record in &commit.records {
        insert_record(db, record)?;
    }
    for record in &commit.replacements {
        replace_record(db, record)?;
    }
    Ok(true)
}

/// Whether the stored row was the one before it.
fn write_row(db: &Connection, row: &Row) -> rusqlite::Result<bool> {
    let Row { id, machine, owner, is_finished, sequence, wake_at, body } = row;
    let changed = if *sequence == 1 {
        db.prepare_cached("INSERT INTO instances VALUES (?, ?, ?, ?, 1, ?, ?) ON CONFLICT DO NOTHING")?
            .execute(params![id, machine, owner, is_finished, wake_at, body])?
    } else {
        let update = |statement| {
            db.prepare_cached(statement)?.execute(params![id, is_finished, sequence, wake_at, body])
        };
        // Setting a column rewrites a page of each index on it, even if its value stays.
        match update(UPDATE_BODY)? {
            0 => update(UPDATE_ROW)?,
            changed => changed,
        }
    };
    Ok(changed > 0)
}

fn forget_history(db: &Connection, id: &str) -> rusqlite::Result<()> {
    db.prepare_cached("DELETE FROM journal WHERE instance = ?")?.execute([id])?;
    db.prepare_cached("DELETE FROM records WHERE instance = ?")?.execute([id]).map(drop)
}

fn record_body(db: &Connection, name: &str) -> rusqlite::Result<Option<String>> {
    let mut select = db.prepare_cached("SELECT body FROM records WHERE name = ?")?;
    select.query_row([name], |row| row.get(0)).optional()
}

fn insert_record(db: &Connection, record: &Record) -> rusqlite::Result<bool> {
    let mut insert = db.prepare_cached("INSERT INTO records VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING")?;
    Ok(insert.execute(params![record.name, record.instance, record.expires_at, record.body])? == 1)
}

fn replace_record(db: &Connection, record: &Record) -> rusqlite::Result<()> {
    let mut replace = db.prepare_cached("REPLACE INTO records VALUES (?, ?, ?, ?)")?;
    replace.execute(params![record.name, record.instance, record.expires_at, record.body]).map(drop)
}

fn read_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    Ok(Row {
        id: row.get(0)?,
        machine: row.get(1)?,
        owner: row.get(2)?,
        is_finished: row.get(3)?,
        sequence: row.get(4)?,
        wake_at: row.get(5)?,
        body: row.get(6)?,
    })
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Unavailable(error.to_string()))?
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
                Self::Damaged(error.to_string())
            }
            Some(_) => Self::Unavailable(error.to_string()),
        }
    }
}
