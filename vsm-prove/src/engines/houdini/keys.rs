//! What is guessed of the followed key of open collections, apart from all other data.
//!
//! Among the many conditions about totals and censuses, these few would be crowded out, or given up as too hard.

use vsm_logic::{Formula, Node, Terms};

use super::harvest::Harvest;
use super::measures::value_tests;
use crate::system::{Slot, System, variables_in};

const MAX_CONDITIONS: usize = 24;

/// Conditions on the followed key's values, and then that some datum is that key.
pub fn conditions(
    system: &System<'_>,
    terms: &mut Terms,
    harvest: &Harvest,
    slots: &[&Slot],
) -> [Vec<Formula>; 2] {
    let encoding = &system.encoding;
    let values = slots.iter().filter(|slot| encoding.entry_slots.contains(&slot.variable));
    let mut conditions: Vec<_> = values.flat_map(|slot| value_tests(terms, slot)).collect();
    let reads = |formula| variables_in(terms, [Node::Formula(formula)]);
    let is_here = |slot: &_| slots.iter().any(|it| it.variable == *slot && !it.is_total);
    conditions.extend(harvest.all_conditions().filter(|&condition| {
        let read = reads(condition);
        read.iter().all(is_here) && read.iter().any(|slot| encoding.entry_slots.contains(slot))
    }));
    conditions.sort_by_cached_key(|&condition| terms.post_order([Node::Formula(condition)], |_| false).len());
    let mut seen = rustc_hash::FxHashSet::default();
    conditions.retain(|condition| seen.insert(condition.positive()));
    conditions.truncate(MAX_CONDITIONS);
    let holders = encoding.key_tests.iter().copied().filter(|&test| reads(test).iter().all(is_here));
    [conditions, holders.take(MAX_CONDITIONS).collect()]
}
