//! Lets each step of a sample choose the keys that hold nothing yet.
//!
//! The first `start` of a sample chooses all its keys. A solver that sees the whole run chooses well, but a random
//! walk would seldom guess a key that a later guard accepts.

use vsm_logic::{Formula, Substitution, Terms, Variable};

use super::{Scalar, System};
use crate::lower::{Cell, Symbolic, constant, updates, within};

impl System<'_> {
    /// The runs are still real: a key whose entries are all initial is like any key that has no slots.
    pub fn free_spare_keys(&mut self) {
        let (mut updates, mut substitution, mut clashes) = (Vec::new(), Substitution::new(), Vec::new());
        for ty in 0..self.encoding.key_types.len() {
            let keys = self.encoding.cells[&Cell::Keys(ty)].clone();
            let are_spare: Vec<_> =
                (0..self.encoding.extent.size()).map(|at| self.is_spare(ty, at)).collect();
            for (at, &is_spare) in are_spare.iter().enumerate() {
                for (slot, _) in self.slots_of(keys.part(at)) {
                    updates.push((slot, self.chosen_if(is_spare, slot)));
                }
                // A spare key must not hide the entries of one that is in use.
                for (other, &is_also_spare) in are_spare.iter().enumerate().filter(|(other, _)| *other != at)
                {
                    let are_same = keys.part(at).equals(&mut self.terms, keys.part(other));
                    clashes.push(self.terms.all([is_spare, !is_also_spare, are_same]));
                }
            }
        }
        updates.iter().for_each(|(slot, value)| value.replace(*slot, &mut substitution));
        let terms = &mut self.terms;
        let clash = terms.any(clashes);
        let mut restate = |terms: &mut Terms, formula| {
            let both = terms.and(formula, !clash);
            substitution.formula(terms, both)
        };
        let mut goals = std::mem::take(&mut self.goals);
        for (edge, event) in goals.iter_mut().flat_map(|goal| &mut goal.events) {
            if self.edges[*edge].source.is_some() {
                *event = restate(terms, *event);
            }
        }
        for edge in self.edges.iter_mut().filter(|edge| edge.source.is_some()) {
            edge.proceeds = restate(terms, edge.proceeds);
            edge.exits.iter_mut().for_each(|exit| exit.commits = restate(terms, exit.commits));
        }
        for exit in self.edges.iter_mut().filter(|edge| edge.source.is_some()).flat_map(|it| &mut it.exits) {
            for (_, update) in exit.updates.iter_mut().chain(&mut exit.idle_updates) {
                *update = update.substitute(terms, &mut substitution);
            }
            exit.updates.extend(&updates);
        }
        self.set_goals(goals);
    }

    /// That no collection of any instance holds anything for the key at `position` among those of type `ty`.
    fn is_spare(&mut self, ty: usize, position: usize) -> Formula {
        let (machine, encoding, mut conditions) = (self.machine, self.encoding.clone(), Vec::new());
        for (&id, _) in encoding.key_type_of.iter().filter(|(_, own)| **own == ty) {
            let (cell, field) = (Cell::Variable(id), &machine[id].field);
            let others =
                encoding.others.iter().filter_map(|it| Some((it.cells.get(&cell)?, Some(&it.state))));
            for (entries, state) in others.chain([(&encoding.cells[&cell], None)]) {
                let open = field.default.as_ref().and_then(|it| it.as_open()).zip(field.ty.as_open());
                let is_initial = match open.filter(|_| field.ty.tally().is_none()) {
                    Some((value, open)) => {
                        let identities = &mut self.encoding.identities;
                        let initial = constant(&mut self.terms, identities, value.initial(), &open.value);
                        entries.part(position).equals(&mut self.terms, &initial)
                    }
                    None => self.is_at_rest(entries.part(position)),
                };
                let is_unstarted = state.map_or(Formula::FALSE, |state| {
                    let state = state.term(&mut self.terms);
                    within(&mut self.terms, state, 0, 0)
                });
                conditions.push(self.terms.or(is_unstarted, is_initial));
            }
        }
        self.terms.all(conditions)
    }

    /// An empty tally's slots are.
    fn is_at_rest(&mut self, place: &Symbolic) -> Formula {
        let (slots, terms) = (self.slots_of(place), &mut self.terms);
        let each: Vec<_> =
            slots.into_iter().map(|(slot, rest)| Scalar::of(terms, slot).equals(terms, rest)).collect();
        terms.all(each)
    }

    /// Each with its value at rest.
    fn slots_of(&mut self, place: &Symbolic) -> Vec<(Variable, Scalar)> {
        updates(&mut self.terms, &self.slots, [(place, &Symbolic::Absent)])
    }

    /// A new input where `condition` holds, and elsewhere the slot's own value.
    fn chosen_if(&mut self, condition: Formula, slot: Variable) -> Scalar {
        let (name, terms) = (self.terms.name(slot).to_owned(), &mut self.terms);
        match terms.range(slot) {
            Some((min, max)) => {
                let [input, own] = [terms.integer(name, min, max), slot].map(|it| terms.number(it));
                Scalar::Number(terms.select(condition, input, own))
            }
            None => {
                let [input, own] = [terms.boolean(name), slot].map(|it| terms.truth(it));
                Scalar::Truth(terms.ite(condition, input, own))
            }
        }
    }
}
