//! Chooses sums over keys and over instances that the author did not write, and that a lemma may need.
//!
//! Each gets a slot that every step keeps up to date. No choice here can make a proof wrong.

use vsm_core::model::{ExprKind, StateId};
use vsm_core::types::Unit;
use vsm_logic::{Assignment, Term, Variable};

use super::encoding::{Census, Declarations, KeyTotal, Share, range_of_total};
use super::layout::{Store, constant};
use super::lowering::Cell;
use super::symbolic::{Symbolic, count, within};
use crate::system::Meaning;

const MAX_PER_COLLECTION: usize = 4;
const MAX_CENSUSES: usize = 20;
const MAX_VARIANTS: i128 = 4;

/// Something to add up. `name` is the slot's, or a test of it.
struct Addend {
    name: String,
    share: Term,
    each: (i128, i128),
    unit: Unit,
    is_count: bool,
}

impl Declarations<'_> {
    /// The slots of `place`, with the values that they have for `value`.
    fn slots_of(&mut self, place: &Symbolic, value: &Symbolic) -> Vec<(Variable, i128)> {
        let mut updates = Vec::new();
        Store { terms: self.terms, slots: &self.slots, updates: &mut updates }.put(place, value);
        let nothing = Assignment::new();
        let each = updates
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
            let addends: Vec<_> =
                slots.into_iter().flat_map(|(slot, base)| self.addends(slot, base)).collect();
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
        let (machine, one) = (self.machine, self.terms.constant(1));
        // INVARIANT: the first censuses count the instances in each state, in order.
        for state in machine.state_ids() {
            self.add_census(
                vec![state],
                &Addend {
                    name: String::new(),
                    share: one,
                    each: (1, 1),
                    unit: Unit::INTEGER,
                    is_count: true,
                },
            );
        }
        let mut candidates: Vec<(Vec<StateId>, Addend)> = Vec::new();
        for (cell, place) in self.encoding.cells.clone() {
            let states = match cell {
                Cell::Field(id) => {
                    machine.state_ids().filter(|&it| machine[it].position_of(id).is_some()).collect()
                }
                Cell::Variable(id) if machine[id].is_shared || machine[id].field.ty.is_for_variables() => {
                    continue;
                }
                Cell::Variable(_) | Cell::Prop(_) => machine.state_ids().collect::<Vec<_>>(),
                _ => continue,
            };
            for (slot, _) in self.slots_of(&place, &Symbolic::Absent) {
                candidates.extend(self.addends(slot, 0).into_iter().map(|addend| (states.clone(), addend)));
            }
        }
        candidates.sort_by_key(|(_, addend)| addend.is_count);
        let overall = candidates.iter().map(|(states, addend)| (states.clone(), addend));
        let in_several = candidates.iter().filter(|(states, _)| states.len() > 1);
        let by_state =
            in_several.flat_map(|(states, addend)| states.iter().map(move |&state| (vec![state], addend)));
        overall
            .chain(by_state)
            .take(MAX_CENSUSES)
            .for_each(|(states, addend)| self.add_census(states, addend));
    }

    fn add_census(&mut self, states: Vec<StateId>, addend: &Addend) {
        let names: Vec<&str> = states.iter().map(|&state| self.machine[state].name.as_str()).collect();
        let name = match (addend.name.as_str(), addend.is_count) {
            ("", _) => format!("instances({}).len()", names.join(" | ")),
            (part, is_count) => {
                format!("instances({}).{}({part})", names.join(" | "), if is_count { "count" } else { "sum" })
            }
        };
        let place = self.declare(None, |_, layout| layout.total(&name, addend.unit, addend.each, None));
        self.encoding.cells.insert(Cell::Census(self.encoding.censuses.len()), place);
        self.encoding.censuses.push(Census { states, share: addend.share, each: addend.each });
    }
}
