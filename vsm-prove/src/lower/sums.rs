//! Chooses sums over keys and over instances that the author did not write, and that a lemma may need.
//!
//! Each gets a slot that every step keeps up to date. No choice here can make a proof wrong.

use std::collections::BTreeSet;

use vsm_core::model::{ExprKind, StateId};
use vsm_core::types::{Unit, range_of_total};
use vsm_logic::{Assignment, Term, Variable};

use super::encoding::{Census, Declarations, KeyTotal, Reading, Share};
use super::layout::{constant, updates};
use super::lowering::Cell;
use super::symbolic::{Symbolic, count, within};
use crate::system::Meaning;

const MAX_PER_COLLECTION: usize = 6;
/// Differences are taken among this many numbers.
const MAX_PAIRED: usize = 3;
const MAX_CENSUSES: usize = 20;
const MAX_VARIANTS: i128 = 4;

/// Something to add up. `name` is an expression over the slots.
#[derive(Clone)]
pub(super) struct Addend {
    pub name: String,
    pub share: Term,
    pub each: (i128, i128),
    pub unit: Unit,
    pub is_count: bool,
}

impl Declarations<'_> {
    /// The slots of `place`, with the values that they have for `value`.
    pub(super) fn slots_of(&mut self, place: &Symbolic, value: &Symbolic) -> Vec<(Variable, i128)> {
        let nothing = Assignment::new();
        let each = updates(self.terms, &self.slots, [(place, value)])
            .into_iter()
            .map(|(slot, value)| (slot, value.value(self.terms, &mut nothing.evaluator())));
        each.map(|(slot, value)| (slot, value.unwrap_or_default())).collect()
    }

    /// What can be added up of a slot, such that the value `base` adds nothing.
    fn addends(&mut self, variable: Variable, base: i128) -> Vec<Addend> {
        let slot = &self.slots[variable.index() - self.slots[0].variable.index()];
        let (name, terms) = (self.terms.name(variable).to_owned(), &mut *self.terms);
        let counted = |terms: &mut _, name: String, test| Addend {
            name,
            share: count(terms, [test]),
            each: (0, 1),
            unit: Unit::INTEGER,
            is_count: true,
        };
        match (&slot.meaning, terms.range(variable)) {
            _ if slot.is_total || slot.key.is_some() || name.ends_with(".len()") => Vec::new(),
            (_, None) => {
                let differs = terms.truth(variable).negated_if(base != 0);
                vec![counted(terms, format!("{}{name}", if base != 0 { "!" } else { "" }), differs)]
            }
            (Meaning::Variant(declared), Some((min, max))) if max < MAX_VARIANTS => {
                let each = (min..=max).filter(|&variant| variant != base).map(|variant| {
                    let position = terms.number(variable);
                    let is_it = within(terms, position, variant, variant);
                    counted(terms, format!("{name} is {}", declared.variants[variant as usize].name), is_it)
                });
                each.collect()
            }
            (&Meaning::Quantity(unit), Some((min, max))) if unit != Unit::Time => {
                let number = terms.number(variable);
                let each = min
                    .checked_sub(base)
                    .zip(max.checked_sub(base))
                    .filter(|&it| range_of_total(it).is_some());
                let name = if base == 0 { name } else { format!("{name} - {}", unit.show(base)) };
                let share = terms.offset(number, (-base).into());
                each.map(|each| Addend { name, share, each, unit, is_count: false }).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// By how much each number exceeds each other. Unlike a plain difference, that is never negative, so the sum
    /// bounds each share: what is left to refund on one order is at most what is left on all.
    fn excesses(&mut self, addends: &[&Addend]) -> Vec<Addend> {
        let numbers: Vec<_> = addends.iter().filter(|it| !it.is_count).take(MAX_PAIRED).collect();
        let pairs = numbers.iter().flat_map(|a| numbers.iter().map(move |b| (a, b)));
        let each = pairs.filter(|(a, b)| a.share != b.share && a.unit == b.unit).filter_map(|(a, b)| {
            let each = (0, a.each.1.checked_sub(b.each.0).filter(|&most| most > 0)?);
            range_of_total(each)?;
            let (difference, zero) = (self.terms.sub(a.share, b.share), self.terms.constant(0));
            let exceeds = self.terms.le(zero, difference);
            let (name, share) =
                (format!("max({} - ({}), 0)", a.name, b.name), self.terms.select(exceeds, difference, zero));
            let name = if b.name.contains(' ') { name } else { format!("max({} - {}, 0)", a.name, b.name) };
            Some(Addend { name, share, each, unit: a.unit, is_count: false })
        });
        each.collect()
    }

    pub fn guessed_totals(&mut self) {
        let machine = self.machine;
        for variable in machine.variable_ids() {
            let field = &machine[variable].field;
            let (Some(ty), Some(open)) =
                (field.ty.as_open(), field.default.as_ref().and_then(|it| it.as_open()))
            else {
                continue;
            };
            let mut written = machine.totals_of(variable).map(|(_, total)| total);
            let is_plain_sum =
                |total: &vsm_core::model::Total| matches!(total.share.kind, ExprKind::Local(_));
            if ty.value.tally().is_some()
                || written.any(|total| is_plain_sum(total) || total.text.ends_with(".len()"))
            {
                continue;
            }
            let place = self.encoding.cells[&Cell::Variable(variable)].part(0).clone();
            let initial = constant(self.terms, &mut self.encoding.identities, open.initial(), &ty.value);
            let slots = self.slots_of(&place, &initial);
            let mut addends: Vec<_> =
                slots.into_iter().flat_map(|(slot, base)| self.addends(slot, base)).collect();
            addends.sort_by_key(|addend| addend.is_count);
            let numbers = addends.partition_point(|addend| !addend.is_count);
            addends.splice(numbers..numbers, self.excesses(&Vec::from_iter(&addends)));
            for Addend { name, share, each, unit, is_count } in addends.into_iter().take(MAX_PER_COLLECTION) {
                let part = name.replace(&format!("{}[any({})]", field.name, ty.key), "each");
                let name = match (ty.is_set, is_count) {
                    (true, _) => format!("{}.len()", field.name),
                    (false, true) => format!("{}.values().count(|each| {part})", field.name),
                    (false, false) => format!("{}.values().sum(|each| {part})", field.name),
                };
                let place = self.declare(None, |_, layout| layout.total(&name, unit, each, None));
                self.encoding.cells.insert(Cell::Total(self.encoding.totals.len()), place);
                self.encoding.totals.push(KeyTotal { variable, share: Share::Guessed(share), each });
            }
        }
    }

    pub fn censuses(&mut self) {
        let (machine, share) = (self.machine, self.terms.constant(1));
        let one = Addend { name: String::new(), share, each: (1, 1), unit: Unit::INTEGER, is_count: true };
        // INVARIANT: the first censuses count the instances in each state, in order.
        machine.state_ids().for_each(|state| _ = self.add_census(vec![state], &one, None));

        let mut candidates = self.own_addends();
        self.holdings(&candidates);
        for states in candidates.iter().map(|(states, _)| states.clone()).collect::<BTreeSet<_>>() {
            let are_there = |own: &[StateId]| states.iter().all(|state| own.contains(state));
            let mut there: Vec<_> = candidates.iter().filter(|(own, _)| are_there(own)).collect();
            there.sort_by_key(|(own, _)| own.len());
            let there: Vec<_> =
                there.into_iter().map(|(_, it)| it).filter(|it| !it.name.starts_with("max(")).collect();
            candidates.extend(self.excesses(&there).into_iter().map(|excess| (states.clone(), excess)));
        }
        candidates.sort_by_key(|(_, addend)| addend.is_count);
        let overall = candidates.iter().map(|(states, addend)| (states.clone(), addend));
        let in_several = candidates.iter().filter(|(states, _)| states.len() > 1);
        let by_state =
            in_several.flat_map(|(states, addend)| states.iter().map(move |&state| (vec![state], addend)));
        overall
            .chain(by_state)
            .take(MAX_CENSUSES)
            .for_each(|(states, addend)| _ = self.add_census(states, addend, None));
    }

    /// What can be added up of an instance's own data, each with the states in which it exists.
    fn own_addends(&mut self) -> Vec<(Vec<StateId>, Addend)> {
        let mut all = Vec::new();
        for (cell, states) in self.own_data() {
            for (slot, _) in self.slots_of(&self.encoding.cells[&cell].clone(), &Symbolic::Absent) {
                all.extend(self.addends(slot, 0).into_iter().map(|addend| (states.clone(), addend)));
            }
        }
        all
    }

    /// The cells of an instance's own plain data, each with the states in which it exists.
    fn own_data(&self) -> Vec<(Cell, Vec<StateId>)> {
        self.encoding.cells.keys().filter_map(|&cell| Some((cell, self.states_with_own(cell)?))).collect()
    }

    /// `None` unless the cell is an instance's own plain data.
    pub(super) fn states_with_own(&self, cell: Cell) -> Option<Vec<StateId>> {
        let machine = self.machine;
        let exists =
            |&state: &StateId| !matches!(cell, Cell::Field(id) if machine[state].position_of(id).is_none());
        let is_plain = match cell {
            Cell::Variable(id) => !machine[id].is_shared && !machine[id].field.ty.is_for_variables(),
            _ => matches!(cell, Cell::Field(_) | Cell::Prop(_)),
        };
        is_plain.then(|| machine.state_ids().filter(exists).collect())
    }

    /// Gives its slot.
    pub(super) fn add_census(
        &mut self,
        states: Vec<StateId>,
        addend: &Addend,
        key: Option<(Reading, usize)>,
    ) -> Term {
        let is_same = |it: &Census| (&it.states, it.share) == (&states, addend.share);
        if let Some(position) = self.encoding.censuses.iter().position(is_same) {
            return self.encoding.cells[&Cell::Census(position)].term(self.terms);
        }
        let names: Vec<&str> = states.iter().map(|&state| self.machine[state].name.as_str()).collect();
        let name = match (addend.name.as_str(), addend.is_count) {
            ("", _) => format!("instances({}).len()", names.join(" | ")),
            (part, is_count) => {
                format!("instances({}).{}({part})", names.join(" | "), if is_count { "count" } else { "sum" })
            }
        };
        let place = self.declare(None, |_, layout| layout.total(&name, addend.unit, addend.each, None));
        let slot = place.term(self.terms);
        self.encoding.cells.insert(Cell::Census(self.encoding.censuses.len()), place);
        self.encoding.censuses.push(Census { states, share: addend.share, each: addend.each, key });
        slot
    }
}
