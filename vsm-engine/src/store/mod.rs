//! Where instances live. A store keeps text and knows nothing of machines.
//!
//! It holds a row and a journal for each instance, named records, and the items of open collections. A machine's
//! shared data has a row and a journal too. A record's name is unique, which is how keys, `request_id`s and consents
//! come to be used only once.

mod address;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::sync::Arc;

pub use address::{IfMissing, StoreAddress};
use async_trait::async_trait;
pub use memory::MemoryStore;

/// The version of the store. One with a later version is refused, and one with an earlier version is upgraded.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
const SCHEMA_VERSION: i32 = 3;

/// What a row of shared data has for its machine.
pub const NO_MACHINE: &str = "";

/// Every write but a [bare journal entry](Commit::is_only_entry) is durable by the time that it returns, and every read sees all writes that have returned.
#[async_trait]
pub trait Store: Send + Sync {
    async fn load(&self, id: &str) -> Result<Option<Row>, StoreError>;

    /// Writes all of `commit` or nothing. It gives `false`, having written nothing, if a stored row's
    /// sequence is not the one before its new row's, or if one of the records' names is taken.
    async fn commit(&self, commit: &Arc<Commit>) -> Result<bool, StoreError>;

    /// One page of the rows that `filter` describes, in order of id.
    async fn list(&self, filter: &Filter<'_>) -> Result<Vec<Row>, StoreError>;

    /// How many of `owner`'s instances are not finished.
    async fn count_open(&self, owner: &str) -> Result<u64, StoreError>;

    /// At most [`PAGE_SIZE`] of an instance's entries, in order, from the sequence number `from`.
    /// If the first of them has a later number, the ones before it have been pruned or dropped.
    async fn journal(&self, id: &str, from: i64) -> Result<Vec<JournalLine>, StoreError>;

    /// Deletes an instance with its journal and its records, unless it has moved on from `sequence`.
    async fn remove(&self, id: &str, sequence: i64) -> Result<bool, StoreError>;

    /// The sequence of the row `holder` and the body of an item, as they were at one moment.
    async fn item(&self, holder: &str, collection: &str, key: &str) -> Result<FoundItem, StoreError>;

    /// The keys and bodies of one page of a collection's items, in order of key.
    async fn items(&self, collection: &str, after: &str) -> Result<Vec<(String, String)>, StoreError>;

    /// Deletes one page of a collection's items, and says whether there were any.
    async fn drop_items(&self, collection: &str) -> Result<bool, StoreError>;

    /// The body of the record called `name`.
    async fn record(&self, name: &str) -> Result<Option<String>, StoreError>;

    /// Writes a record, unless its name is taken, and says whether it did.
    async fn keep(&self, record: Record) -> Result<bool, StoreError>;

    /// Writes all the records or none, each in place of any that has its name. No two have the same.
    async fn put_all(&self, records: Vec<Record>) -> Result<(), StoreError>;

    async fn put(&self, record: Record) -> Result<(), StoreError> {
        self.put_all(vec![record]).await
    }

    /// Replaces or deletes a record if its body is still `expected`, and says whether it did. `new` may have another name.
    async fn swap(&self, name: &str, expected: &str, new: Option<Record>) -> Result<bool, StoreError>;

    /// Deletes a record, and says whether this call was the one that did.
    async fn forget(&self, name: &str) -> Result<bool, StoreError>;

    /// The name and body of each record that `filter` describes, in order of name.
    async fn find_records(&self, filter: &RecordFilter<'_>) -> Result<Vec<(String, String)>, StoreError>;

    async fn records(&self, prefix: &str) -> Result<Vec<(String, String)>, StoreError> {
        self.find_records(&RecordFilter::new(prefix)).await
    }

    /// Deletes the records that expired before `now`.
    async fn expire(&self, now: i64) -> Result<(), StoreError>;

    /// Gives the space of what has been deleted back to the disk, and says how many bytes that was. Writers wait meanwhile.
    async fn compact(&self) -> Result<u64, StoreError> {
        Ok(0)
    }

    /// A value that is different after any process has written. It is cheap enough to ask for often.
    async fn change_marker(&self) -> Result<String, StoreError>;

    /// Whether an earlier release wrote the store, and its upgrade has not been finished.
    async fn needs_upgrade(&self) -> Result<bool, StoreError> {
        Ok(false)
    }

    /// Erases deleted records from the disk, and marks the store so that earlier releases refuse it.
    async fn finish_upgrade(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Registers this process as alive until it ends, and gives its number, which never changes.
    async fn runner(&self) -> Result<i64, StoreError>;

    /// Whether the process known as `runner` is still alive.
    async fn is_running(&self, runner: i64) -> Result<bool, StoreError>;
}

/// The most rows or journal entries in one answer.
pub const PAGE_SIZE: usize = 256;

pub type FoundItem = (Option<i64>, Option<String>);

/// An instance as it is stored. Everything but `body` is there to be searched by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub id: String,
    /// The machine's name, which never changes.
    pub machine: String,
    /// The caller that started it, which never changes.
    pub owner: String,
    pub is_finished: bool,
    /// The number of its last journal entry, from 1.
    pub sequence: i64,
    /// When the engine must next wake it, in milliseconds since 1970.
    pub wake_at: Option<i64>,
    pub body: String,
}

/// One atomic change to an instance: its new row and the journal entry that explains it.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub row: Row,
    pub entry: String,
    pub hash: String,
    /// Records whose names must be free.
    pub records: Vec<Record>,
    /// Records that take the place of any with the same name.
    pub replacements: Vec<Record>,
    /// The names of records to delete. None of them is also written.
    pub deletions: Vec<String>,
    /// Whether to delete the earlier journal entries, and the records that belong to the instance.
    pub forgets_history: bool,
    /// Further rows that change with it, each with the text and hash of its journal entry.
    pub others: Vec<(Row, String, String)>,
    /// No two have the same collection and key.
    pub items: Vec<Item>,
    /// Whether it only adds to a journal. A store need not wait for the disk then, if no process could outlive the loss:
    /// one that did would build on a row that is gone.
    pub is_only_entry: bool,
}

/// One key of an open collection.
#[derive(Clone, Debug)]
pub struct Item {
    pub collection: String,
    pub key: String,
    /// `None` deletes it.
    pub body: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JournalLine {
    pub sequence: i64,
    pub entry: String,
    pub hash: String,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub name: String,
    pub body: String,
    /// The instance with whose history it is deleted.
    pub instance: Option<String>,
    pub expires_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Filter<'f> {
    pub machine: Option<&'f str>,
    pub owner: Option<&'f str>,
    /// Whether to leave out finished instances.
    pub only_open: bool,
    /// Only rows whose `wake_at` is no later than this.
    pub due_by: Option<i64>,
    /// Only rows with a later id than this.
    pub after: &'f str,
}

/// The records whose names are `prefix` and then an ASCII letter or digit.
#[derive(Clone, Copy, Debug)]
pub struct RecordFilter<'f> {
    pub prefix: &'f str,
    /// Only those that belong to this instance.
    pub instance: Option<&'f str>,
    /// Only those that come after the one whose name is `prefix` and then this.
    pub after: Option<&'f str>,
    pub is_reversed: bool,
    pub limit: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Nothing was written.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The write may or may not have happened.
    #[error("the store did not confirm a write: {0}")]
    Unconfirmed(String),
    #[error("the store is damaged: {0}\nhelp: restore it from a backup, or name another with `--store`")]
    Damaged(String),
    #[error(
        "the store was written by a newer vsm: its format is {found}, and this one reads up to {supported}\n\
         help: upgrade vsm, or name another store with `--store`"
    )]
    Newer { found: i32, supported: i32 },
    #[error("{0} holds something other than a vsm store\nhelp: name another with `--store`")]
    Foreign(String),
    #[error("there is no store at {0}\nhelp: pass the `--store` that `vsm serve` was given")]
    Missing(String),
}

/// Goes through the rows that a filter describes, a page at a time, so that a large store takes no more memory than
/// a small one.
pub struct Rows<'r> {
    store: &'r dyn Store,
    filter: Filter<'r>,
    page: std::vec::IntoIter<Row>,
    /// `None` once the last page has been read.
    after: Option<String>,
}

impl<'r> Rows<'r> {
    pub fn new(store: &'r dyn Store, filter: Filter<'r>) -> Self {
        Self { store, filter, page: Vec::new().into_iter(), after: Some(filter.after.to_owned()) }
    }

    /// Rows of shared data come only if the filter asks for [`NO_MACHINE`].
    pub async fn next(&mut self) -> Result<Option<Row>, StoreError> {
        while let Some(after) = self.after.as_deref().filter(|_| self.page.as_slice().is_empty()) {
            let mut page = self.store.list(&Filter { after, ..self.filter }).await?;
            self.after = page.get(PAGE_SIZE - 1).map(|last| last.id.clone());
            page.retain(|row| row.machine != NO_MACHINE || self.filter.machine.is_some());
            self.page = page.into_iter();
        }
        Ok(self.page.next())
    }
}

impl<'f> RecordFilter<'f> {
    pub fn new(prefix: &'f str) -> Self {
        Self { prefix, instance: None, after: None, is_reversed: false, limit: u32::MAX }
    }

    /// The two names between which the records lie.
    fn bounds(&self) -> [String; 2] {
        let ends = match (self.after, self.is_reversed) {
            (None, _) => ["", "~"],
            (Some(after), false) => [after, "~"],
            (Some(after), true) => ["", after],
        };
        ends.map(|end| format!("{}{end}", self.prefix))
    }
}

impl Record {
    /// A record that is never deleted.
    pub fn permanent(name: String, body: String) -> Self {
        Self { name, body, instance: None, expires_at: None }
    }
}

#[cfg(any(feature = "sqlite", feature = "postgres"))]
fn check_schema_version(found: i32) -> Result<(), StoreError> {
    match found {
        1..=SCHEMA_VERSION => Ok(()),
        ..1 => Err(StoreError::Damaged(format!("no vsm writes format {found}"))),
        _ => Err(StoreError::Newer { found, supported: SCHEMA_VERSION }),
    }
}

#[cfg(any(feature = "sqlite", feature = "postgres"))]
fn new_runner() -> i64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    ((high ^ low) >> 1).cast_signed()
}
