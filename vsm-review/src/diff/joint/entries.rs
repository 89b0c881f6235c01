//! Relates what the two versions find at each key, and checks that a step keeps that relation.

use vsm_core::Machine;
use vsm_logic::Formula;
use vsm_prove::lower::{Cell, Encoding, EntryInput, Symbolic, constant};
use vsm_prove::system::{Actor, Edge, Exit, System};

use super::Builder;
use super::tallies::positions;
use crate::diff::binding::substituted;
use crate::diff::cells::have_same_clock;
use crate::diff::convert::Origin;
use crate::diff::variables::{OTHER, OWN, Pair, Relation};

impl<'m> Builder<'_, 'm> {
    fn machine(&self, side: usize) -> &'m Machine {
        if side == OWN { self.system.machine } else { self.guest.machine }
    }

    pub(super) fn encoding(&self, side: usize) -> &Encoding {
        if side == OWN { &self.system.encoding } else { &self.guest.encoding }
    }

    fn related_pairs(&self) -> Vec<Pair<'m>> {
        self.pairs.iter().filter(|pair| pair.relation != Relation::None).copied().collect()
    }

    /// A value of either version, over the system's variables.
    pub(super) fn joint_value(&mut self, side: usize, value: &Symbolic) -> Symbolic {
        if side == OWN { value.clone() } else { self.others_value(value) }
    }

    /// The keys that have slots, each with its slots. A variable without keys is one entry.
    fn followed(&mut self, pair: &Pair<'_>, side: usize) -> Vec<(Symbolic, Symbolic)> {
        let (id, encoding) = (pair.ids[side], self.encoding(side));
        let whole = encoding.cells[&Cell::Variable(id)].clone();
        let keys: Vec<_> = match (encoding.key_type_of.get(&id), pair.key_types) {
            (Some(&ty), _) => (0..encoding.extent.size())
                .map(|at| encoding.cells[&Cell::Keys(ty)].part(at).clone())
                .collect(),
            (None, Some(types)) => types[side].keys().map(|key| Symbolic::key(self.terms(), &key)).collect(),
            (None, None) => return vec![(Symbolic::Absent, whole)],
        };
        keys.into_iter().enumerate().map(|(at, key)| (key, whole.part(at).clone())).collect()
    }

    /// Whether the step finds the variable as an earlier step left it.
    fn finds(&self, pair: &Pair<'_>, side: usize, edge: &Edge) -> bool {
        edge.source.is_some()
            && (edge.actor == Actor::Followed || self.machine(side)[pair.ids[side]].is_shared)
    }

    /// All that the step finds in the variable. A sample has none of this among its inputs.
    fn found(&mut self, pair: &Pair<'_>, side: usize, edge: &Edge) -> Vec<EntryInput> {
        let (variable, data) = (pair.ids[side], &edge.inputs.data);
        if !self.finds(pair, side, edge) || self.system.encoding.extent.is_sample() {
            return Vec::new();
        }
        if self.machine(side)[variable].field.ty.as_open().is_some() {
            return data.entries.iter().filter(|entry| entry.variable == variable).cloned().collect();
        }
        let each = self.followed(pair, side).into_iter().enumerate().map(|(at, (key, before))| {
            let aged = data.aged.get(&Cell::Variable(variable));
            let aged = aged.map_or(&before, |all| if pair.key_types.is_some() { all.part(at) } else { all });
            EntryInput { variable, key, is_real: Formula::TRUE, aged: aged.clone(), before }
        });
        each.collect()
    }

    /// That a key of the system and a key of the guest are the same JSON.
    pub(super) fn is_same_key(&mut self, pair: &Pair<'_>, own: &Symbolic, other: &Symbolic) -> Formula {
        let Some([from, to]) = pair.key_types else { return Formula::TRUE };
        let (key, fits) = self.converter(Origin::Machine).value(own, from, to);
        let is_same = key.equals(self.terms(), other);
        self.terms().and(fits, is_same)
    }

    /// Gives the guest's slots for a value the system's value. The result is the condition that it fits.
    fn copy(&mut self, pair: &Pair<'_>, value: &Symbolic, place: &Symbolic) -> Formula {
        let converted = match pair.value_types {
            _ if pair.is_of_tallies() => (value.clone(), Formula::TRUE),
            [from, to] => self.converter(Origin::Store).value(value, from, to),
        };
        if converted.1 == Formula::FALSE { Formula::TRUE } else { self.bind(place, converted) }
    }

    /// In a sample the guest gets the system's keys and values, and has no other instances.
    pub(super) fn bind_sample(&mut self, own: &Edge) {
        for pair in self.related_pairs() {
            for ((key, value), (other_key, place)) in
                self.followed(&pair, OWN).iter().zip(self.followed(&pair, OTHER))
            {
                if let Some([from, to]) = pair.key_types {
                    let converted = self.converter(Origin::Machine).value(key, from, to);
                    self.bind(&other_key, converted);
                }
                let value = match pair.only_shared_in.filter(|_| self.environment.is_second_instance) {
                    Some(OWN) => self.initial(&pair, OWN),
                    Some(_) => self.value_after(own, value),
                    None => value.clone(),
                };
                let fits = self.copy(&pair, &value, &place);
                self.assumed.push(fits);
            }
        }
        let encoding = &self.guest.encoding;
        for (position, &sum) in encoding.compared.iter().flat_map(|it| &it.followed_totals).enumerate() {
            let sum = self.others_value(&Symbolic::Number(sum));
            self.bind(&encoding.cells[&Cell::Total(position)], (sum, Formula::TRUE));
        }
        for other in &encoding.others {
            let not_started = Symbolic::Number(self.terms().constant(0));
            self.bind(&other.state, (not_started, Formula::TRUE));
        }
    }

    fn value_after(&mut self, edge: &Edge, place: &Symbolic) -> Symbolic {
        let each = edge
            .exits
            .iter()
            .map(|exit| (exit.commits, substituted(self.terms(), place, &mut exit.substitution())));
        let cases: Vec<_> = each.collect();
        Symbolic::first_of(self.terms(), &cases)
    }

    /// What is at one key at first. It is absent if there is no initial value.
    fn initial(&mut self, pair: &Pair<'_>, side: usize) -> Symbolic {
        let System { terms, encoding, .. } = self.system;
        match pair.initial[side] {
            _ if pair.is_of_tallies() => {
                let batch = Symbolic::record(vec![Symbolic::Number(terms.constant(0)); 3]);
                Symbolic::record(vec![batch; encoding.extent.size()])
            }
            Some(initial) => constant(terms, &mut encoding.identities, initial, pair.value_types[side]),
            None => Symbolic::Absent,
        }
    }

    /// Where both plainly read the same key, one input serves them, as it does for a query.
    pub(super) fn merge_entries(&mut self, own: &Edge, other: &Edge) {
        for pair in self.related_pairs() {
            let (found, also_found) = (self.found(&pair, OWN, own), self.found(&pair, OTHER, other));
            if found.is_empty() || also_found.is_empty() {
                continue;
            }
            let followed = [OWN, OTHER].map(|side| self.followed(&pair, side));
            if let (Some([from, to]), [(key, _)], [(place, _)]) =
                (pair.key_types, &followed[OWN][..], &followed[OTHER][..])
            {
                let mut converter = self.converter(Origin::Machine);
                if converter.are_alike((key, from), (place, to)) {
                    let converted = converter.value(key, from, to);
                    self.bind(place, converted);
                }
            }
            for also in also_found.iter().filter(|_| pair.relation == Relation::Equal) {
                let key = self.others_value(&also.key);
                if let Some(twin) =
                    found.iter().find(|it| self.is_same_key(&pair, &it.key, &key) == Formula::TRUE)
                {
                    if self.relates_before(&pair) {
                        self.copy(&pair, &twin.before, &also.before);
                    }
                    self.copy(&pair, &twin.aged, &also.aged);
                }
            }
        }
    }

    /// Before a step, a tally is read at the time of the last one.
    fn relates_before(&self, pair: &Pair<'_>) -> bool {
        !pair.is_of_tallies() || have_same_clock(self.system.machine, self.guest.machine)
    }

    pub(super) fn link_entries(&mut self, own: &Edge, other: &Edge) {
        for pair in self.related_pairs() {
            let mut found = [self.found(&pair, OWN, own), self.found(&pair, OTHER, other)];
            for entry in &mut found[OTHER] {
                entry.is_real = self.others(entry.is_real);
                [&mut entry.key, &mut entry.before, &mut entry.aged]
                    .into_iter()
                    .for_each(|it| *it = self.others_value(it));
            }
            for side in [OWN, OTHER] {
                for entry in &found[side] {
                    let holds =
                        [&entry.before, &entry.aged].map(|it| self.holds_alone(&pair, side, &entry.key, it));
                    let holds = self.terms().all(holds);
                    self.facts.push(self.system.terms.implies(entry.is_real, holds));
                }
            }
            for (entry, also) in
                found[OWN].iter().flat_map(|it| found[OTHER].iter().map(move |also| (it, also)))
            {
                let is_same = self.is_same_key(&pair, &entry.key, &also.key);
                let applies = self.terms().all([entry.is_real, also.is_real, is_same]);
                let mut holds = vec![self.are_related(&pair, [&entry.aged, &also.aged])];
                if self.relates_before(&pair) {
                    holds.push(self.are_related(&pair, [&entry.before, &also.before]));
                }
                // Assuming the impossible would make every step look harmless.
                holds.retain(|fact| *fact != Formula::FALSE);
                let holds = self.terms().all(holds);
                self.facts.push(self.system.terms.implies(applies, holds));
            }
            self.link_totals(&pair, found.map(|entries| !entries.is_empty()));
        }
        self.link_exceptions([own, other], OWN);
        self.link_exceptions([own, other], OTHER);
    }

    /// Where a claim of one version is false at some key, the other version's true claims must be tried on that key.
    /// A spare key can be any, so the first exceptions are given one each.
    fn link_exceptions(&mut self, edges: [&Edge; 2], side: usize) {
        let (peer, pairs) = (1 - side, self.related_pairs());
        for ty in 0..self.encoding(peer).key_types.len() {
            let (mut keys, mut conditions) = (Vec::new(), Vec::new());
            for exception in &edges[side].inputs.data.exceptions {
                let is_it = |pair: &&Pair<'_>| {
                    pair.ids[side] == exception.variable
                        && self.encoding(peer).key_type_of.get(&pair.ids[peer]) == Some(&ty)
                };
                let Some(types) = pairs.iter().find(is_it).and_then(|pair| pair.key_types) else { continue };
                let key = self.joint_value(side, &exception.key);
                let (key, fits) = self.converter(Origin::Machine).value(&key, types[side], types[peer]);
                let is_found = self.joint_value(side, &Symbolic::Bool(exception.is_found)).truth();
                keys.push(key);
                conditions.push(self.terms().and(is_found, fits));
            }
            let places = positions(self.terms(), &conditions);
            let spares = edges[peer].inputs.data.spare_keys.iter().filter(|(own, _)| *own == ty);
            for (index, (_, spare)) in spares.enumerate() {
                let spare = self.joint_value(peer, spare);
                let terms = &mut self.system.terms;
                for ((key, &is_found), &place) in keys.iter().zip(&conditions).zip(&places) {
                    let index = terms.constant(index as i128);
                    let (is_there, is_it) = (terms.eq(place, index), key.equals(terms, &spare));
                    let applies = terms.and(is_found, is_there);
                    self.facts.push(terms.implies(applies, is_it));
                }
            }
        }
    }

    /// The followed keys can be any, so what holds of them after the step holds of all. Tallies are compared by
    /// their changes instead.
    pub(super) fn keeps_relations(&mut self, edges: [&Edge; 2], exits: [&Exit; 2]) -> Formula {
        let (mut updates, mut conditions) = (exits.map(Exit::substitution), Vec::new());
        let mut after = |this: &mut Self, side: usize, value: &Symbolic| {
            let value = substituted(&mut this.system.terms, value, &mut updates[side]);
            this.joint_value(side, &value)
        };
        conditions.push(self.pairs.iter().all(|pair| pair.relation != Relation::None).into());
        for pair in self.related_pairs().into_iter().filter(|pair| !pair.is_of_tallies()) {
            let mut entries = [Vec::new(), Vec::new()];
            for side in [OWN, OTHER] {
                for (key, place) in self.followed(&pair, side) {
                    let (key, value) = (after(self, side, &key), after(self, side, &place));
                    conditions.push(self.holds_alone(&pair, side, &key, &value));
                    // The other instances keep what they have, so what is shared may not shrink.
                    if pair.is_added_to_by_others(side) && self.finds(&pair, side, edges[side]) {
                        let before = self.joint_value(side, &place);
                        conditions.push(self.has_all_of(&pair, side, &value, &before));
                    }
                    entries[side].push((key, value));
                }
            }
            for (key, value) in &entries[OWN] {
                for (other_key, also) in &entries[OTHER] {
                    let (is_same, holds) =
                        (self.is_same_key(&pair, key, other_key), self.are_related(&pair, [value, also]));
                    conditions.push(self.terms().implies(is_same, holds));
                }
            }
            for slots in self.common_totals(&pair) {
                let totals = [OWN, OTHER].map(|side| after(self, side, &slots[side]));
                let finds = [OWN, OTHER].map(|side| self.finds(&pair, side, edges[side]));
                conditions.push(self.keeps_total(&pair, &slots, &totals, finds));
            }
        }
        self.terms().all(conditions)
    }

    /// The part of the relation that speaks of one version. A key that the other cannot have is unused, and what only
    /// this one shares has no less than at first.
    fn holds_alone(&mut self, pair: &Pair<'_>, side: usize, key: &Symbolic, value: &Symbolic) -> Formula {
        let is_common = pair.key_types.map_or(Formula::TRUE, |types| {
            self.converter(Origin::Machine).value(key, types[side], types[1 - side]).1
        });
        if pair.is_of_tallies() {
            let is_empty = self.is_empty_tally(value);
            return self.terms().or(is_common, is_empty);
        }
        let initial = self.initial(pair, side);
        let is_unused = value.equals(self.terms(), &initial);
        let mut conditions = vec![self.terms().or(is_common, is_unused)];
        if pair.is_added_to_by_others(side) {
            conditions.push(self.has_all_of(pair, side, value, &initial));
        }
        self.terms().all(conditions)
    }

    fn are_related(&mut self, pair: &Pair<'_>, values: [&Symbolic; 2]) -> Formula {
        match pair.relation {
            Relation::MoreIn(side) => self.has_all_of(pair, side, values[side], values[1 - side]),
            _ if pair.is_of_tallies() => values[OWN].equals(self.terms(), values[OTHER]),
            _ => {
                let [from, to] = pair.value_types;
                let (value, fits) = self.converter(Origin::Store).value(values[OWN], from, to);
                let is_same = value.equals(self.terms(), values[OTHER]);
                self.terms().and(fits, is_same)
            }
        }
    }

    /// `more` is a value of the version at `side`.
    fn has_all_of(&mut self, pair: &Pair<'_>, side: usize, more: &Symbolic, less: &Symbolic) -> Formula {
        if let Some(tally) = pair.value_types[side].tally() {
            return self.includes_tally(tally, more, less);
        }
        let (low, high) = if pair.counts_down(side) { (more, less) } else { (less, more) };
        match (low, high) {
            (Symbolic::Number(low), Symbolic::Number(high)) => self.terms().le(*low, *high),
            _ => self.terms().implies(low.truth(), high.truth()),
        }
    }
}
