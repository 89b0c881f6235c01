//! The entries of several instances, in the order in which they were written.
//!
//! Instances that share data have that order in their shared journal. The others are ordered by their entries' times.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use vsm_core::Machine;
use vsm_core::time::parse_time;

use crate::engine::{Engine, Error, LogEntry};

pub(super) struct MergedJournals<'e> {
    engine: &'e Engine,
    cursors: Vec<Cursor>,
    /// The time of each cursor's next entry, with the cursor's position.
    queue: BinaryHeap<Reverse<(i64, usize)>>,
}

pub(super) struct MergedEntry {
    pub entry: LogEntry,
    /// The id of the journal that it is in.
    pub journal: String,
    /// The version that wrote it.
    pub machine: Arc<Machine>,
}

struct Cursor {
    journal: String,
    is_shared: bool,
    from: i64,
    machine: Option<Arc<Machine>>,
    page: VecDeque<MergedEntry>,
}

impl<'e> MergedJournals<'e> {
    /// `shared` is the id of the data that the instances share, if they ever have.
    pub async fn open(engine: &'e Engine, instances: &[&str], shared: Option<&str>) -> Result<Self, Error> {
        let journals = instances.iter().map(|id| (*id, false)).chain(shared.map(|id| (id, true)));
        let cursor = |(id, is_shared): (&str, bool)| Cursor {
            journal: id.to_owned(),
            is_shared,
            from: 1,
            machine: None,
            page: VecDeque::new(),
        };
        let mut merged = Self { engine, cursors: journals.map(cursor).collect(), queue: BinaryHeap::new() };
        for position in 0..merged.cursors.len() {
            merged.enqueue(position).await?;
        }
        Ok(merged)
    }

    pub async fn next(&mut self) -> Result<Option<MergedEntry>, Error> {
        let Some(Reverse((_, position))) = self.queue.pop() else { return Ok(None) };
        let next = self.cursors[position].page.pop_front();
        self.enqueue(position).await?;
        Ok(next)
    }

    async fn enqueue(&mut self, position: usize) -> Result<(), Error> {
        let cursor = &mut self.cursors[position];
        while cursor.page.is_empty() {
            let page = self.engine.log(&cursor.journal, cursor.from).await?;
            let Some(last) = page.last() else { return Ok(()) };
            cursor.from = last.sequence + 1;
            for entry in page {
                if let Some(version) = &entry.version {
                    cursor.machine = Some(self.engine.machine_of(version).await?);
                }
                // While an instance shares data, each of its entries is in both journals.
                let machine =
                    cursor.machine.clone().filter(|it| it.has_shared_variables() == cursor.is_shared);
                cursor.page.extend(machine.map(|machine| MergedEntry {
                    entry,
                    journal: cursor.journal.clone(),
                    machine,
                }));
            }
        }
        let time = cursor.page.front().and_then(|next| parse_time(&next.entry.at, None).ok());
        self.queue.push(Reverse((time.unwrap_or(0), position)));
        Ok(())
    }
}
