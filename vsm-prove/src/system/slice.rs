//! Sets aside the data that no goal depends on.

use rustc_hash::FxHashSet;
use vsm_logic::{Formula, Node};

use super::{System, variables_in};

impl System<'_> {
    /// Keeps the slots that a guard or goal reads, and those that flow into them. The runs are the same as
    /// before, seen through fewer slots.
    pub fn slice(&mut self) {
        self.slice_keeping(&[]);
    }

    /// The same, and keeps what these formulas over the slots read too.
    pub fn slice_keeping(&mut self, kept: &[Formula]) {
        // What must be looked at once a slot turns out to be relevant.
        let mut sources: Vec<Vec<Node>> = vec![Vec::new(); self.slots.len()];
        let exits = || self.edges.iter().flat_map(|edge| &edge.exits);
        for (slot, update) in exits().flat_map(|exit| &exit.updates) {
            sources[slot.index()].push(update.node());
        }
        let given: FxHashSet<_> = self.locations.iter().flat_map(|location| &location.given).collect();
        for &fact in given.into_iter().chain(&self.encoding.holdings) {
            for slot in variables_in(&self.terms, [Node::Formula(fact)]) {
                sources[slot.index()].push(Node::Formula(fact));
            }
        }

        let events = self.goals.iter().flat_map(|goal| &goal.events).map(|(_, event)| *event);
        let mut pending: Vec<Node> = events
            .chain(kept.iter().copied())
            .chain(exits().map(|exit| exit.commits))
            .map(Node::Formula)
            .collect();
        let mut seen = FxHashSet::default();
        let mut is_relevant = vec![false; self.slots.len()];
        while !pending.is_empty() {
            for node in self.terms.post_order(std::mem::take(&mut pending), |node| seen.contains(&node)) {
                seen.insert(node);
                if let Some(slot) = self.terms.as_variable(node).filter(|&variable| self.is_slot(variable)) {
                    is_relevant[slot.index()] = true;
                    pending.append(&mut sources[slot.index()]);
                }
            }
        }

        for exit in self.edges.iter_mut().flat_map(|edge| &mut edge.exits) {
            exit.idle_updates.extend(exit.updates.extract_if(.., |(slot, _)| !is_relevant[slot.index()]));
        }
        self.slots.iter_mut().zip(is_relevant).for_each(|(slot, is_relevant)| slot.is_relevant = is_relevant);
    }
}
