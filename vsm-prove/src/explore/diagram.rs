//! A set of rows as a shared decision diagram.

use rustc_hash::FxHashMap;
use vsm_logic::{Formula, Terms, Variable};

use super::packing::{Field, Packing};

/// Runs of a slot's values, ascending, each with what must hold of the later slots.
type Branches = Vec<(i128, i128, Formula)>;

/// Builds the diagrams of several sets, which share their nodes.
pub struct Diagrams<'a> {
    terms: &'a mut Terms,
    slots: &'a [(Variable, Field)],
    /// For each slot, the branches seen so far under the values that the present row gives the slots before it.
    open: Vec<Branches>,
    nodes: FxHashMap<(usize, Branches), Formula>,
}

impl<'a> Diagrams<'a> {
    pub fn new(terms: &'a mut Terms, packing: &'a Packing) -> Self {
        let slots = &packing.order;
        Self { terms, slots, open: vec![Vec::new(); slots.len()], nodes: FxHashMap::default() }
    }

    /// True of exactly these rows, which must be sorted.
    pub fn formula<'r>(&mut self, rows: impl Iterator<Item = &'r [u64]>) -> Formula {
        let (mut rows, mut formula) = (rows.peekable(), Formula::FALSE);
        while let Some(row) = rows.next() {
            let differs =
                |next: &&[u64]| self.slots.iter().position(|(_, field)| field.get(row) != field.get(next));
            let fork = rows.peek().and_then(differs);
            // No later row shares this one's values up to a slot past the fork, so those nodes are complete.
            formula = Formula::TRUE;
            for level in (fork.unwrap_or(0)..self.slots.len()).rev() {
                let value = self.slots[level].1.get(row);
                match self.open[level].last_mut() {
                    Some((_, last, rest)) if *last + 1 == value && *rest == formula => *last = value,
                    _ => self.open[level].push((value, value, formula)),
                }
                if Some(level) != fork {
                    formula = self.close(level);
                }
            }
        }
        formula
    }

    fn close(&mut self, level: usize) -> Formula {
        let (terms, slot) = (&mut *self.terms, self.slots[level].0);
        let branches = std::mem::take(&mut self.open[level]);
        *self.nodes.entry((level, branches)).or_insert_with_key(|(_, branches)| {
            let value = terms.number(slot);
            let branch = |&(first, last, rest): &(i128, i128, Formula)| {
                let is_within = crate::lower::within(terms, value, first, last);
                terms.and(is_within, rest)
            };
            let branches: Vec<_> = branches.iter().map(branch).collect();
            terms.any(branches)
        })
    }
}
