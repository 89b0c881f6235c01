//! The set of configurations found, in the order of their discovery.

use std::hash::Hasher;

use hashbrown::HashTable;
use rustc_hash::FxHasher;

/// A parent, and the table's share at its worst: while it doubles, three entries of five bytes at 7/8 load.
const OVERHEAD_BYTES: usize = 4 + 18;

pub struct Visited {
    words: usize,
    rows: Vec<u64>,
    parents: Vec<u32>,
    table: HashTable<u32>,
    most_rows: usize,
}

/// There is no room for another row.
pub struct Full;

impl Visited {
    /// Holds the row before `start`, which is all zeros and its own parent.
    pub fn new(words: usize) -> Self {
        Self {
            words,
            rows: vec![0; words],
            parents: vec![0],
            table: HashTable::new(),
            most_rows: u32::MAX as usize,
        }
    }

    pub fn limit_memory(&mut self, bytes: usize) {
        self.most_rows = (bytes / (self.words * size_of::<u64>() + OVERHEAD_BYTES)).min(u32::MAX as usize);
    }

    pub fn len(&self) -> usize {
        self.parents.len()
    }

    #[inline]
    pub fn row(&self, index: usize) -> &[u64] {
        &self.rows[index * self.words..][..self.words]
    }

    /// The row from which this one was first reached.
    pub fn parent(&self, index: usize) -> usize {
        self.parents[index] as usize
    }

    #[inline]
    pub fn contains(&self, row: &[u64]) -> bool {
        self.table.find(hash(row), |&index| are_equal(self.row(index as usize), row)).is_some()
    }

    /// Says whether the row is new.
    pub fn insert(&mut self, row: &[u64], parent: usize) -> Result<bool, Full> {
        if self.contains(row) {
            return Ok(false);
        }
        let Self { words, rows, parents, table, most_rows } = self;
        if parents.len() >= *most_rows || rows.try_reserve(*words).is_err() || parents.try_reserve(1).is_err()
        {
            return Err(Full);
        }
        let rehash = |&index: &u32| hash(&rows[index as usize * *words..][..*words]);
        table.try_reserve(1, rehash).map_err(|_| Full)?;
        table.insert_unique(hash(row), parents.len() as u32, rehash);
        rows.extend_from_slice(row);
        parents.push(parent as u32);
        Ok(true)
    }
}

/// Rows are a word or two long, for which a call to `memcmp` costs more than the comparison.
#[inline]
pub fn are_equal(first: &[u64], second: &[u64]) -> bool {
    first.iter().zip(second).all(|(a, b)| a == b)
}

#[inline]
fn hash(row: &[u64]) -> u64 {
    let mut hasher = FxHasher::default();
    // Multiplying only carries bits upwards, and a word's data is at its top.
    row.iter().for_each(|word| hasher.write_u64(word ^ word >> 32));
    let mixed = hasher.finish().wrapping_mul(0x9E37_79B9_7F4A_7C15);
    mixed ^ mixed >> 32
}
