//! Lowers two machines into one arena, so that a single formula can speak of both.
//!
//! A system has inputs that stand for data without slots, such as the value at a key that is not followed. To compare
//! two machines is to relate those inputs, so here each step also lists them.

use std::collections::BTreeMap;

use vsm_core::Machine;
use vsm_core::model::{Access, Change, ExprKind, Place, Root, VariableId};
use vsm_logic::{Formula, Term, Terms};

use super::encoding::written_texts;
use super::lowering::{Cell, Lowering, Owner, Snapshot};
use super::open::Key;
use super::{Encoding, Extent, Identities, Symbolic, lower_encoded, within};
use crate::budget::Budget;
use crate::system::{Edge, Location, Slot, System};

const MAX_SPARE_KEYS: usize = 3;
/// An example lists each addition to a tally, so a batch in it has no more than this many.
pub const MAX_ADDITIONS: i128 = 10_000;

/// A machine whose formulas are in the arena of another machine's [`System`], over variables of their own.
pub struct Guest<'m> {
    pub machine: &'m Machine,
    pub slots: Vec<Slot>,
    pub locations: Vec<Location>,
    pub edges: Vec<Edge>,
    pub encoding: Encoding,
    pub is_exact: bool,
}

/// The part of an encoding that only a comparison has.
#[derive(Clone, Debug, Default)]
pub struct Compared {
    spare_keys: usize,
    /// For each total that the author wrote, what the keys that have slots add to it.
    pub followed_totals: Vec<Term>,
    /// In a sample, what it takes for the slots to spell out real data.
    pub is_real: Vec<Formula>,
}

/// What one step does with the data that is not all in slots. It is empty unless machines are compared.
#[derive(Clone, Debug, Default)]
pub struct DataInputs {
    /// What is true of the inputs of every real step. The edge's `proceeds` and `commits` include it.
    pub facts: Vec<Formula>,
    /// The variables that hold tallies, as they are at the step's time.
    pub aged: BTreeMap<Cell, Symbolic>,
    pub entries: Vec<EntryInput>,
    /// In order.
    pub tally_changes: Vec<TallyChange>,
    pub exceptions: Vec<Exception>,
    /// Keys that can be any, each with the position of its type. A true claim about every key is applied to them.
    pub spare_keys: Vec<(usize, Symbolic)>,
}

/// What the instance that takes a step finds at one key.
#[derive(Clone, Debug)]
pub struct EntryInput {
    pub variable: VariableId,
    pub key: Symbolic,
    /// The condition under which the step works the key out.
    pub is_real: Formula,
    pub before: Symbolic,
    /// The same value at the step's time.
    pub aged: Symbolic,
}

#[derive(Clone, Debug)]
pub struct TallyChange {
    pub variable: VariableId,
    /// `None` for the whole variable.
    pub key: Option<Symbolic>,
    /// What is added. `None` if it is cleared.
    pub amount: Option<Symbolic>,
    pub is_reached: Formula,
}

/// The key that shows a claim about every key of `variable` to be false, if it is.
#[derive(Clone, Debug)]
pub struct Exception {
    pub variable: VariableId,
    pub key: Symbolic,
    pub is_found: Formula,
}

/// Both keep time, whether or not they read the clock, and they give each text the same identity. `None` if
/// the budget ran out.
pub fn lower_with_guest<'m>(
    machine: &'m Machine,
    guest: &'m Machine,
    extent: Extent,
    budget: &Budget,
) -> Option<(System<'m>, Guest<'m>)> {
    let mut terms = Terms::new();
    let (mut encoding, slots) =
        Encoding::new(machine, &mut terms, Identities::for_machines(&[machine, guest]), extent, true);
    encoding.written.extend(written_texts(guest));
    encoding.compared = Some(Compared::with(guest, extent));
    let mut system = lower_encoded(machine, terms, encoding, slots, budget)?;

    let mut terms = std::mem::take(&mut system.terms);
    let (mut encoding, slots) =
        Encoding::new(guest, &mut terms, system.encoding.identities.clone(), extent, true);
    encoding.written.clone_from(&system.encoding.written);
    encoding.compared = Some(Compared::with(machine, extent));
    let System { terms, slots, locations, edges, encoding, is_exact, .. } =
        lower_encoded(guest, terms, encoding, slots, budget)?;
    system.terms = terms;
    system.encoding.identities.clone_from(&encoding.identities);
    Some((system, Guest { machine: guest, slots, locations, edges, encoding, is_exact }))
}

impl Compared {
    /// Each claim of the other machine can have an exception, which takes a spare key here.
    fn with(other: &Machine, extent: Extent) -> Self {
        let mut claims = 0;
        other.walk_expressions(&mut |expr| claims += usize::from(matches!(expr.kind, ExprKind::Every(_))));
        Self {
            spare_keys: if extent.is_sample() { 0 } else { claims.min(MAX_SPARE_KEYS) },
            ..Self::default()
        }
    }
}

impl Lowering<'_> {
    /// `None` unless machines are compared.
    pub(super) fn data_inputs(&mut self) -> Option<&mut DataInputs> {
        self.encoding.compared.as_ref().map(|_| &mut self.inputs.data)
    }

    pub(super) fn add_spare_keys(&mut self) {
        let count = self.encoding.compared.as_ref().map_or(0, |compared| compared.spare_keys);
        for (ty, key_type) in self.encoding.key_types.clone().iter().enumerate() {
            for _ in 0..count {
                let value = self.input("spare()", key_type);
                self.inputs.data.spare_keys.push((ty, value.clone()));
                self.accesses.keys.push(Key { ty, value, is_real: Formula::TRUE });
            }
        }
    }

    pub(super) fn note_tally_change(&mut self, place: &Place, change: &Change, operand: &Symbolic) {
        let Root::Variable(variable) = place.root else { return };
        if self.encoding.compared.is_some() && self.machine[variable].field.ty.tally().is_some() {
            let key = match place.path.first() {
                Some(Access::Index(key) | Access::Entry(key)) => Some(self.value(key)),
                _ => None,
            };
            let amount = matches!(change, Change::Add(_)).then(|| operand.clone());
            self.inputs.data.tally_changes.push(TallyChange { variable, key, amount, is_reached: self.path });
        }
    }

    /// At the end of a step of `owner`.
    pub(super) fn note_entries_and_facts(&mut self, owner: Owner) {
        if self.encoding.compared.is_none() {
            return;
        }
        let found = self.accesses.found.iter().filter(|((it, _), _)| *it == self.collection(owner, it.1));
        let entries = found.map(|(&((_, variable), position), [before, aged])| {
            let Key { value, is_real, .. } = self.accesses.keys[position].clone();
            EntryInput { variable, key: value, is_real, before: before.clone(), aged: aged.clone() }
        });
        self.inputs.data.entries = entries.collect();
        self.inputs.data.facts.clone_from(&self.facts);
    }

    pub(super) fn describe_slots(&mut self) {
        let Some(mut compared) = self.encoding.compared.clone() else { return };
        self.begin(Snapshot::default());
        for (position, total) in self.machine.totals.iter().enumerate() {
            let (entries, zero) = (self.followed_entries(total.variable), self.terms.constant(0));
            let mut sum = zero;
            for (index, (key, value)) in entries.iter().enumerate() {
                let is_repeat = self.is_one_of(key, entries[..index].iter().map(|(earlier, _)| earlier));
                let share = self.share(position, key, value);
                let share = self.terms.select(is_repeat, zero, share);
                sum = self.terms.add(sum, share);
            }
            let slot = self.read(Cell::Total(position)).term(&mut self.terms);
            compared.followed_totals.push(sum);
            compared.is_real.push(self.terms.eq(slot, sum));
        }
        for (position, ty) in self.encoding.key_types.clone().iter().enumerate() {
            let keys = self.read(Cell::Keys(position));
            for index in 0..self.encoding.extent.size() {
                compared.is_real.extend(self.validity(keys.part(index), ty));
                compared.is_real.push(!self.is_one_of(keys.part(index), (0..index).map(|it| keys.part(it))));
            }
        }
        for id in self.machine.variable_ids() {
            if let Some(tally) = self.machine[id].field.ty.tally() {
                compared.is_real.push(self.is_recent(&self.read(Cell::Variable(id)), tally.window));
            }
        }
        self.encoding.compared = Some(compared);
    }

    fn is_one_of<'k>(&mut self, key: &Symbolic, others: impl Iterator<Item = &'k Symbolic>) -> Formula {
        let each: Vec<_> = others.map(|other| other.equals(&mut self.terms, key)).collect();
        self.terms.any(each)
    }

    /// That each batch in `value` is empty, or counted at the time of the last step and is small enough to list.
    fn is_recent(&mut self, value: &Symbolic, window: i64) -> Formula {
        let Symbolic::Record(parts) = value else { return Formula::TRUE };
        let [_, Symbolic::Number(count), Symbolic::Number(latest)] = parts[..] else {
            let each: Vec<_> = parts.iter().map(|part| self.is_recent(part, window)).collect();
            return self.terms.all(each);
        };
        let clock = self.read(Cell::Clock).term(&mut self.terms);
        let terms = &mut self.terms;
        let age = terms.sub(clock, latest);
        let counts = [within(terms, count, 1, MAX_ADDITIONS), within(terms, age, 0, i128::from(window) - 1)];
        let (counts, is_empty) = (terms.all(counts), within(terms, count, 0, 0));
        terms.or(is_empty, counts)
    }
}
