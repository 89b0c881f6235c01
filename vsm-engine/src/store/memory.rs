//! A store that lasts as long as the process.

mod journal;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;

use super::{
    Commit, Filter, FoundItem, Item, JournalLine, PAGE_SIZE, Record, RecordFilter, Row, Store, StoreError,
};
use crate::lock;
use journal::Journal;

/// Its journal has a limit in bytes for all instances together, so an instance's entries may begin after 1.
#[derive(Default)]
pub struct MemoryStore(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    instances: BTreeMap<String, Row>,
    journal: Journal,
    /// The `wake_at` and id of each row that has one.
    alarms: BTreeSet<(i64, String)>,
    /// How many unfinished instances each owner has, if any.
    open: HashMap<String, u64>,
    records: BTreeMap<String, Record>,
    /// By collection and key.
    items: BTreeMap<(String, String), String>,
    writes: u64,
}

impl MemoryStore {
    pub fn with_journal_limit(max_bytes: usize) -> Self {
        Self(Mutex::new(Contents { journal: Journal::new(max_bytes), ..Contents::default() }))
    }

    fn contents_to_write(&self) -> MutexGuard<'_, Contents> {
        let mut contents = lock(&self.0);
        contents.writes += 1;
        contents
    }
}

impl Contents {
    fn move_alarm(&mut self, id: &str, from: Option<i64>, to: Option<i64>) {
        if from == to {
            return;
        }
        if let Some(time) = from {
            self.alarms.remove(&(time, id.to_owned()));
        }
        self.alarms.extend(to.map(|time| (time, id.to_owned())));
    }

    fn move_count(&mut self, owner: &str, was_open: bool, is_open: bool) {
        if was_open == is_open {
            return;
        }
        let count = self.open.remove(owner).unwrap_or(0) + u64::from(is_open) - u64::from(was_open);
        self.open.extend((count > 0).then(|| (owner.to_owned(), count)));
    }

    fn follows(&self, row: &Row) -> bool {
        self.instances.get(&row.id).map_or(0, |stored| stored.sequence) == row.sequence - 1
    }

    fn write(&mut self, row: &Row, entry: &str, hash: &str) {
        let old = self.instances.insert(row.id.clone(), row.clone());
        self.move_alarm(&row.id, old.as_ref().and_then(|old| old.wake_at), row.wake_at);
        self.move_count(&row.owner, old.is_some_and(|old| !old.is_finished), !row.is_finished);
        let line = JournalLine { sequence: row.sequence, entry: entry.to_owned(), hash: hash.to_owned() };
        self.journal.push(&row.id, line);
    }

    fn page_of_items(&self, collection: &str, after: &str) -> Vec<(String, String)> {
        let first = Bound::Excluded((collection.to_owned(), after.to_owned()));
        let items = self.items.range((first, Bound::Unbounded)).take_while(|((of, _), _)| of == collection);
        items.take(PAGE_SIZE).map(|((_, key), body)| (key.clone(), body.clone())).collect()
    }

    fn forget_history(&mut self, id: &str) {
        self.journal.forget(id);
        self.records.retain(|_, record| record.instance.as_deref() != Some(id));
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn load(&self, id: &str) -> Result<Option<Row>, StoreError> {
        Ok(lock(&self.0).instances.get(id).cloned())
    }

    async fn commit(&self, commit: &Arc<Commit>) -> Result<bool, StoreError> {
        let (mut contents, row) = (self.contents_to_write(), &commit.row);
        let is_taken = commit.records.iter().any(|record| contents.records.contains_key(&record.name));
        if is_taken || !contents.follows(row) || !commit.others.iter().all(|(row, ..)| contents.follows(row))
        {
            return Ok(false);
        }
        if commit.forgets_history {
            contents.forget_history(&row.id);
        }
        contents.write(row, &commit.entry, &commit.hash);
        commit.others.iter().for_each(|(row, entry, hash)| contents.write(row, entry, hash));
        for Item { collection, key, body } in commit.items.iter().cloned() {
            match body {
                Some(body) => contents.items.insert((collection, key), body),
                None => contents.items.remove(&(collection, key)),
            };
        }
        for name in &commit.deletions {
            contents.records.remove(name);
        }
        let records = commit.records.iter().chain(&commit.replacements);
        contents.records.extend(records.map(|record| (record.name.clone(), record.clone())));
        Ok(true)
    }

    async fn list(&self, filter: &Filter<'_>) -> Result<Vec<Row>, StoreError> {
        let contents = lock(&self.0);
        let page = |rows: &mut dyn Iterator<Item = &Row>| {
            let rows = rows.filter(|row| filter.machine.is_none_or(|machine| machine == row.machine));
            let rows = rows.filter(|row| filter.owner.is_none_or(|owner| owner == row.owner));
            let rows = rows.filter(|row| !(filter.only_open && row.is_finished));
            rows.take(PAGE_SIZE).cloned().collect()
        };
        let Some(due_by) = filter.due_by else {
            let later = contents.instances.range::<str, _>((Bound::Excluded(filter.after), Bound::Unbounded));
            return Ok(page(&mut later.map(|(_, stored)| stored)));
        };
        let due = contents.alarms.iter().take_while(|(time, _)| *time <= due_by);
        let ids: BTreeSet<_> = due.map(|(_, id)| id.as_str()).filter(|id| *id > filter.after).collect();
        Ok(page(&mut ids.into_iter().filter_map(|id| contents.instances.get(id))))
    }

    async fn count_open(&self, owner: &str) -> Result<u64, StoreError> {
        Ok(lock(&self.0).open.get(owner).copied().unwrap_or(0))
    }

    async fn journal(&self, id: &str, from: i64) -> Result<Vec<JournalLine>, StoreError> {
        Ok(lock(&self.0).journal.page(id, from))
    }

    async fn remove(&self, id: &str, sequence: i64) -> Result<bool, StoreError> {
        let mut contents = self.contents_to_write();
        let Some(row) = contents.instances.get(id).filter(|row| row.sequence == sequence).cloned() else {
            return Ok(false);
        };
        contents.instances.remove(id);
        contents.move_alarm(id, row.wake_at, None);
        contents.move_count(&row.owner, !row.is_finished, false);
        contents.forget_history(id);
        Ok(true)
    }

    async fn item(&self, holder: &str, collection: &str, key: &str) -> Result<FoundItem, StoreError> {
        let contents = lock(&self.0);
        let body = contents.items.get(&(collection.to_owned(), key.to_owned())).cloned();
        Ok((contents.instances.get(holder).map(|row| row.sequence), body))
    }

    async fn items(&self, collection: &str, after: &str) -> Result<Vec<(String, String)>, StoreError> {
        Ok(lock(&self.0).page_of_items(collection, after))
    }

    async fn drop_items(&self, collection: &str) -> Result<bool, StoreError> {
        let mut contents = self.contents_to_write();
        let page = contents.page_of_items(collection, "");
        for (key, _) in &page {
            contents.items.remove(&(collection.to_owned(), key.clone()));
        }
        Ok(!page.is_empty())
    }

    async fn record(&self, name: &str) -> Result<Option<String>, StoreError> {
        Ok(lock(&self.0).records.get(name).map(|record| record.body.clone()))
    }

    async fn keep(&self, record: Record) -> Result<bool, StoreError> {
        let mut contents = self.contents_to_write();
        let is_new = !contents.records.contains_key(&record.name);
        if is_new {
            contents.records.insert(record.name.clone(), record);
        }
        Ok(is_new)
    }

    async fn put_all(&self, records: Vec<Record>) -> Result<(), StoreError> {
        self.contents_to_write().records.extend(records.into_iter().map(|it| (it.name.clone(), it)));
        Ok(())
    }

    async fn swap(&self, name: &str, expected: &str, new: Option<Record>) -> Result<bool, StoreError> {
        let records = &mut self.contents_to_write().records;
        let is_expected = records.get(name).is_some_and(|record| record.body == expected);
        if is_expected {
            records.remove(name);
            records.extend(new.map(|record| (record.name.clone(), record)));
        }
        Ok(is_expected)
    }

    async fn change_marker(&self) -> Result<String, StoreError> {
        Ok(lock(&self.0).writes.to_string())
    }

    async fn forget(&self, name: &str) -> Result<bool, StoreError> {
        Ok(self.contents_to_write().records.remove(name).is_some())
    }

    async fn find_records(&self, filter: &RecordFilter<'_>) -> Result<Vec<(String, String)>, StoreError> {
        let (contents, [low, high]) = (lock(&self.0), filter.bounds());
        if low >= high {
            return Ok(Vec::new());
        }
        let mut found = (contents.records.range((Bound::Excluded(low), Bound::Excluded(high))))
            .filter(|(_, record)| filter.instance.is_none_or(|id| record.instance.as_deref() == Some(id)));
        let ordered =
            std::iter::from_fn(|| if filter.is_reversed { found.next_back() } else { found.next() });
        Ok(ordered
            .take(filter.limit as usize)
            .map(|(name, record)| (name.clone(), record.body.clone()))
            .collect())
    }

    async fn expire(&self, now: i64) -> Result<(), StoreError> {
        lock(&self.0).records.retain(|_, record| record.expires_at.is_none_or(|time| time >= now));
        Ok(())
    }

    async fn runner(&self) -> Result<i64, StoreError> {
        Ok(0)
    }

    /// No other process can have written here.
    async fn is_running(&self, runner: i64) -> Result<bool, StoreError> {
        Ok(runner == 0)
    }
}
