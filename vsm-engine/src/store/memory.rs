//! A store that lasts as long as the process.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::{Commit, Filter, JournalLine, PAGE_SIZE, Record, Row, Store, StoreError};

#[derive(Default)]
pub struct MemoryStore(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    instances: BTreeMap<String, Stored>,
    /// The `wake_at` and id of each row that has one.
    alarms: BTreeSet<(i64, String)>,
    /// How many unfinished instances each owner has, if any.
    open: HashMap<String, u64>,
    records: HashMap<String, Record>,
}

struct Stored {
    /// The last commit, which holds the row.
    last: Arc<Commit>,
    journal: Vec<JournalLine>,
}

impl MemoryStore {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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

    fn forget_records_of(&mut self, id: &str) {
        self.records.retain(|_, record| record.instance.as_deref() != Some(id));
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn load(&self, id: &str) -> Result<Option<Row>, StoreError> {
        Ok(self.contents().instances.get(id).map(|stored| stored.last.row.clone()))
    }

    async fn commit(&self, commit: &Arc<Commit>) -> Result<bool, StoreError> {
        let (mut contents, row) = (self.contents(), &commit.row);
        if commit.records.iter().any(|record| contents.records.contains_key(&record.name)) {
            return Ok(false);
        }
        let line =
            JournalLine { sequence: row.sequence, entry: commit.entry.clone(), hash: commit.hash.clone() };
        let (old_alarm, was_open) = match contents.instances.get_mut(&row.id) {
            Some(stored) if stored.last.row.sequence == row.sequence - 1 => {
                if commit.forgets_history {
                    stored.journal = Vec::new();
                }
                stored.journal.push(line);
                let old = std::mem::replace(&mut stored.last, commit.clone());
                (old.row.wake_at, !old.row.is_finished)
            }
            None if row.sequence == 1 => {
                let stored = Stored { last: commit.clone(), journal: vec![line] };
                contents.instances.insert(row.id.clone(), stored);
                (None, false)
            }
            _ => return Ok(false),
        };
        contents.move_alarm(&row.id, old_alarm, row.wake_at);
        contents.move_count(&row.owner, was_open, !row.is_finished);
        if commit.forgets_history {
            contents.forget_records_of(&row.id);
        }
        contents.records.extend(commit.records.iter().map(|record| (record.name.clone(), record.clone())));
        Ok(true)
    }

    async fn list(&self, filter: &Filter<'_>) -> Result<Vec<Row>, StoreError> {
        let contents = self.contents();
        let page = |stored: &mut dyn Iterator<Item = &Stored>| {
            let rows = stored.map(|stored| &stored.last.row);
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
        Ok(self.contents().open.get(owner).copied().unwrap_or(0))
    }

    async fn journal(&self, id: &str, from: i64) -> Result<Vec<JournalLine>, StoreError> {
        let contents = self.contents();
        let journal = contents.instances.get(id).map_or(&[][..], |stored| &stored.journal);
        let earlier = journal.partition_point(|line| line.sequence < from);
        Ok(journal.iter().skip(earlier).take(PAGE_SIZE).cloned().collect())
    }

    async fn remove(&self, id: &str, sequence: i64) -> Result<bool, StoreError> {
        let mut contents = self.contents();
        let last = contents.instances.get(id).map(|stored| stored.last.clone());
        let Some(last) = last.filter(|last| last.row.sequence == sequence) else {
            return Ok(false);
        };
        contents.instances.remove(id);
        contents.move_alarm(id, last.row.wake_at, None);
        contents.move_count(&last.row.owner, !last.row.is_finished, false);
        contents.forget_records_of(id);
        Ok(true)
    }

    async fn record(&self, name: &str) -> Result<Option<String>, StoreError> {
        Ok(self.contents().records.get(name).map(|record| record.body.clone()))
    }

    async fn keep(&self, record: Record) -> Result<bool, StoreError> {
        let mut contents = self.contents();
        let is_new = !contents.records.contains_key(&record.name);
        if is_new {
            contents.records.insert(record.name.clone(), record);
        }
        Ok(is_new)
    }

    async fn put(&self, record: Record) -> Result<(), StoreError> {
        self.contents().records.insert(record.name.clone(), record);
        Ok(())
    }

    async fn forget(&self, name: &str) -> Result<bool, StoreError> {
        Ok(self.contents().records.remove(name).is_some())
    }

    async fn records(&self, prefix: &str) -> Result<Vec<(String, String)>, StoreError> {
        let contents = self.contents();
        let found = contents.records.values().filter(|record| record.name.starts_with(prefix));
        Ok(found.map(|record| (record.name.clone(), record.body.clone())).collect())
    }

    async fn expire(&self, now: i64) -> Result<(), StoreError> {
        self.contents().records.retain(|_, record| record.expires_at.is_none_or(|time| time >= now));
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
