//! The journals of all instances in memory. When they outgrow their limit, the oldest entries are dropped.

use std::collections::BTreeMap;

use crate::store::{JournalLine, PAGE_SIZE};

const DEFAULT_MAX_BYTES: usize = 32 << 20;
/// Roughly what the two maps and the allocator spend on one entry.
const OVERHEAD_BYTES: usize = 320;

/// An instance's id and a sequence number.
type Key = (String, i64);

pub(super) struct Journal {
    /// Each line with its place in `by_age`.
    lines: BTreeMap<Key, (u64, JournalLine)>,
    by_age: BTreeMap<u64, Key>,
    bytes: usize,
    max_bytes: usize,
    is_cut: bool,
}

impl Default for Journal {
    fn default() -> Self {
        Self::new(DEFAULT_MAX_BYTES)
    }
}

impl Journal {
    pub fn new(max_bytes: usize) -> Self {
        Self { lines: BTreeMap::new(), by_age: BTreeMap::new(), bytes: 0, max_bytes, is_cut: false }
    }

    /// The new line is kept however long it is, so that its writer can find it again.
    pub fn push(&mut self, id: &str, line: JournalLine) {
        self.bytes += size(id, &line);
        while self.bytes > self.max_bytes
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.remove(&oldest);
            if !std::mem::replace(&mut self.is_cut, true) {
                tracing::warn!(
                    "the memory store's journal is full, so its oldest entries are dropped from now on; \
                     a SQLite or PostgreSQL store keeps them all"
                );
            }
        }
        let age = self.by_age.last_key_value().map_or(0, |(newest, _)| newest + 1);
        let key = (id.to_owned(), line.sequence);
        self.by_age.insert(age, key.clone());
        self.lines.insert(key, (age, line));
    }

    pub fn page(&self, id: &str, from: i64) -> Vec<JournalLine> {
        self.lines_of(id, from).take(PAGE_SIZE).map(|(_, (_, line))| line.clone()).collect()
    }

    pub fn forget(&mut self, id: &str) {
        for key in self.lines_of(id, i64::MIN).map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.remove(&key);
        }
    }

    fn lines_of(&self, id: &str, from: i64) -> impl Iterator<Item = (&Key, &(u64, JournalLine))> {
        self.lines.range((id.to_owned(), from)..=(id.to_owned(), i64::MAX))
    }

    fn remove(&mut self, key: &Key) {
        if let Some((age, line)) = self.lines.remove(key) {
            self.by_age.remove(&age);
            self.bytes -= size(&key.0, &line);
        }
    }
}

fn size(id: &str, line: &JournalLine) -> usize {
    2 * id.len() + line.entry.len() + line.hash.len() + OVERHEAD_BYTES
}
