//! Open collections.
//!
//! A configuration has slots for a few keys of each key type, which the first `start` chooses freely. A sample writes no
//! other keys. A proof follows one key, so its lemmas hold of every key. What a step finds at any other key is an input,
//! of which the facts here are known.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use vsm_core::Type;
use vsm_core::model::{Every, Expr, LocalId, VariableId};
use vsm_core::types::OpenType;
use vsm_logic::{Formula, Term};

use super::encoding::Share;
use super::lowering::{Cell, Lowering, Owner, Snapshot};
use super::symbolic::Symbolic;

/// All that one step of a proof has done with open collections.
#[derive(Default)]
pub(super) struct Accesses {
    pub keys: Vec<Key>,
    /// By the key's position: the value before the step, and the same value at the step's time.
    pub found: BTreeMap<(Collection, usize), [Symbolic; 2]>,
    writes: Vec<Write>,
    claims: Vec<Claim>,
}

/// A shared variable has the same owner whoever reads it.
pub type Collection = (Owner, VariableId);

#[derive(Clone)]
pub struct Key {
    /// A position among the encoding's key types.
    pub ty: usize,
    pub value: Symbolic,
    /// The condition under which it is a key of its type that the step works out.
    pub is_real: Formula,
}

struct Write {
    collection: Collection,
    is_reached: Formula,
    /// `None` for every key.
    key: Option<Symbolic>,
    value: Symbolic,
}

/// An `Every` that was evaluated, with all that it could see.
struct Claim {
    every: Every,
    is_true: Formula,
    snapshots: [Snapshot; 2],
    bindings: FxHashMap<LocalId, Symbolic>,
}

impl Accesses {
    pub fn write_count(&self) -> usize {
        self.writes.len()
    }
}

impl<'a> Lowering<'a> {
    fn open_type(&self, variable: VariableId) -> Option<&'a OpenType> {
        self.machine[variable].field.ty.as_open()
    }

    pub fn collection(&self, owner: Owner, variable: VariableId) -> Collection {
        (if self.machine[variable].is_shared { Owner::Followed } else { owner }, variable)
    }

    fn initial_entry(&mut self, variable: VariableId) -> Symbolic {
        let field = &self.machine[variable].field;
        match field.default.as_ref().and_then(|it| it.as_open()).zip(field.ty.as_open()) {
            Some((value, ty)) => self.constant(value.initial(), &ty.value),
            None => Symbolic::Absent,
        }
    }

    /// The keys that have slots, each with its value.
    pub fn followed_entries(&self, variable: VariableId) -> Vec<(Symbolic, Symbolic)> {
        let (keys, values) = (
            self.read(Cell::Keys(self.encoding.key_type_of[&variable])),
            self.read(Cell::Variable(variable)),
        );
        (0..self.encoding.extent.size()).map(|at| (keys.part(at).clone(), values.part(at).clone())).collect()
    }

    pub fn entry(&mut self, variable: VariableId, key: &Expr) -> (Symbolic, Symbolic) {
        let (value, mut is_key) = (self.value(key), Formula::TRUE);
        if let Some(ty) = self.open_type(variable).map(|open| &open.key).filter(|ty| !key.ty.fits_in(ty)) {
            is_key = self.is_of_type(&value, ty);
        }
        let (found, initial) =
            (self.only_if(is_key, |this| this.read_entry(variable, &value)), self.initial_entry(variable));
        (value, Symbolic::select(&mut self.terms, is_key, &found, &initial))
    }

    fn read_entry(&mut self, variable: VariableId, key: &Symbolic) -> Symbolic {
        let mut cases = Vec::new();
        if self.encoding.extent.is_sample() {
            for (own, value) in self.followed_entries(variable) {
                cases.push((own.equals(&mut self.terms, key), value));
            }
            cases.push((Formula::TRUE, self.initial_entry(variable)));
            return Symbolic::first_of(&mut self.terms, &cases);
        }
        let (collection, position) =
            (self.collection(self.now.owner, variable), self.note_key(variable, key));
        let visible = self.now.writes_seen.unwrap_or(self.accesses.writes.len());
        self.budget.spend(visible as u64);
        for write in
            self.accesses.writes[..visible].iter().rev().filter(|write| write.collection == collection)
        {
            let is_same = write.key.as_ref().map_or(Formula::TRUE, |own| own.equals(&mut self.terms, key));
            cases.push((self.terms.and(write.is_reached, is_same), write.value.clone()));
        }
        if cases.iter().all(|(applies, _)| *applies != Formula::TRUE) {
            let [before, aged] = self.found(collection, position);
            cases.push((Formula::TRUE, if self.now.is_before { before } else { aged }));
        }
        Symbolic::first_of(&mut self.terms, &cases)
    }

    fn note_key(&mut self, variable: VariableId, value: &Symbolic) -> usize {
        let (ty, is_real, keys) =
            (self.encoding.key_type_of[&variable], self.is_reached(), &mut self.accesses.keys);
        let position = keys.iter().position(|key| key.ty == ty && key.value == *value).unwrap_or(keys.len());
        match keys.get_mut(position) {
            Some(key) => key.is_real = self.terms.or(key.is_real, is_real),
            None => keys.push(Key { ty, value: value.clone(), is_real }),
        }
        position
    }

    /// What the key at `position` has in a collection before the step, and the same at the step's time.
    pub fn found(&mut self, collection: Collection, position: usize) -> [Symbolic; 2] {
        if let Some(known) = self.accesses.found.get(&(collection, position)) {
            return known.clone();
        }
        let (name, ty) = (
            &self.machine[collection.1].field.name,
            self.open_type(collection.1).map_or(&Type::Never, |it| &it.value),
        );
        let before = self.input(&format!("{name}[]"), ty);
        // Where the key is not real, the initial value will do, so these facts need no condition.
        let aged = self.anywhere(Formula::TRUE, |this| {
            this.validity(&before, ty).into_iter().for_each(|fact| this.fact(fact));
            this.aged(&before, ty)
        });
        self.accesses.found.insert((collection, position), [before.clone(), aged.clone()]);
        [before, aged]
    }

    /// Lets time pass for the followed entries of a collection, which are `entries` before the step.
    pub fn aged_entries(&mut self, collection: Collection, entries: &Symbolic) -> Symbolic {
        let ty = self.open_type(collection.1).map_or(&Type::Never, |open| &open.value);
        let aged: Vec<_> =
            (0..self.encoding.extent.size()).map(|at| self.aged(entries.part(at), ty)).collect();
        // INVARIANT: the first keys are the followed ones, in the order of their types.
        let position = self.encoding.key_type_of[&collection.1];
        self.accesses.found.insert((collection, position), [entries.part(0).clone(), aged[0].clone()]);
        Symbolic::record(aged)
    }

    /// `old` is what `key` has now.
    pub fn write_entry(&mut self, variable: VariableId, key: &Symbolic, old: &Symbolic, new: &Symbolic) {
        let (mut entries, mut is_followed) = (Vec::new(), Vec::new());
        for (own, value) in self.followed_entries(variable) {
            is_followed.push(own.equals(&mut self.terms, key));
            entries.push(Symbolic::select(&mut self.terms, is_followed[entries.len()], new, &value));
        }
        self.write(Cell::Variable(variable), Symbolic::record(entries));
        if self.encoding.extent.is_sample() {
            is_followed.push(new.equals(&mut self.terms, old));
            let has_room = self.terms.any(is_followed);
            self.fact(has_room);
        }
        for total in self.encoding.totals_of(variable) {
            let (gained, lost) = (self.share(total, key, new), self.share(total, key, old));
            let (before, change) =
                (self.read(Cell::Total(total)).term(&mut self.terms), self.terms.sub(gained, lost));
            let after = self.terms.add(before, change);
            self.write(Cell::Total(total), Symbolic::Number(after));
        }
        let collection = self.collection(self.now.owner, variable);
        self.accesses.writes.push(Write {
            collection,
            is_reached: self.path,
            key: Some(key.clone()),
            value: new.clone(),
        });
    }

    pub fn clear_entries(&mut self, variable: VariableId) {
        let value = self.initial_entry(variable);
        self.write(
            Cell::Variable(variable),
            Symbolic::record(vec![value.clone(); self.encoding.extent.size()]),
        );
        for total in self.encoding.totals_of(variable) {
            let zero = self.terms.constant(0);
            self.write(Cell::Total(total), Symbolic::Number(zero));
        }
        let collection = self.collection(self.now.owner, variable);
        self.accesses.writes.push(Write { collection, is_reached: self.path, key: None, value });
    }

    /// What one key adds to a total.
    pub fn share(&mut self, total: usize, key: &Symbolic, value: &Symbolic) -> Term {
        match self.encoding.totals[total].share {
            Share::Written(id) => {
                let total = &self.machine[id];
                self.bindings.extend([(total.key, key.clone()), (total.value, value.clone())]);
                let mut share = self.terms.constant(0);
                self.in_isolation(|this| {
                    share = this.number(&total.share);
                    Formula::TRUE
                });
                share
            }
            Share::Guessed(share) => {
                let place = self.encoding.cells[&Cell::Variable(self.encoding.totals[total].variable)]
                    .part(0)
                    .clone();
                self.substitution(&[(&place, value)]).term(&mut self.terms, share)
            }
        }
    }

    /// In a proof, the verdict is an input. If it is false, some key shows that.
    pub fn every(&mut self, every: &Every) -> Formula {
        let Some(&variable) = every.variables.first() else { return Formula::TRUE };
        let holds_of = |this: &mut Self, key: &Symbolic| {
            this.bindings.insert(every.key, key.clone());
            this.value(&every.body)
        };
        if self.encoding.extent.is_sample() {
            let keys = self.followed_entries(variable).into_iter();
            return keys.fold(Formula::TRUE, |so_far, (key, _)| {
                let holds = self.only_if(so_far, |this| holds_of(this, &key)).truth();
                self.terms.and(so_far, holds)
            });
        }
        let (ty, holds) = (&self.machine[every.key].ty, self.input("all()", &Type::Bool).truth());
        let (is_reached, snapshots) = (self.is_reached(), self.frozen_snapshots());
        let (is_true, bindings) = (self.terms.and(is_reached, holds), self.bindings.clone());
        self.accesses.claims.push(Claim { every: every.clone(), is_true, snapshots, bindings });
        self.only_if(!holds, |this| {
            let key = this.input(&this.machine[every.key].name, ty);
            this.validity(&key, ty).into_iter().for_each(|fact| this.fact(fact));
            let exception = super::Exception { variable, key: key.clone(), is_found: this.is_reached() };
            this.data_inputs().into_iter().for_each(|data| data.exceptions.push(exception.clone()));
            let holds = holds_of(this, &key).truth();
            this.fact(!holds);
            Symbolic::Absent
        });
        holds
    }

    /// A true claim about every key is true of each that the step has met.
    pub fn apply_claims(&mut self) {
        let keys = self.accesses.keys.clone();
        for Claim { every, is_true, snapshots, bindings } in std::mem::take(&mut self.accesses.claims) {
            ([self.now, self.before], self.bindings) = (snapshots, bindings);
            let ty = self.encoding.key_type_of[&every.variables[0]];
            for key in keys.iter().filter(|key| key.ty == ty) {
                self.bindings.insert(every.key, key.value.clone());
                let applies = self.terms.and(is_true, key.is_real);
                self.anywhere(applies, |this| {
                    let holds = this.in_isolation(|this| this.truth(&every.body)).0;
                    this.fact(holds);
                });
            }
        }
    }

    /// Equal keys have equal values, and different keys have their own shares in each total. `totals` gives a
    /// total's value before the step.
    pub fn relate_entries(&mut self, totals: impl Fn(&Self, Owner, usize) -> Symbolic) {
        let mut collections: BTreeMap<Collection, Vec<(Key, Symbolic)>> = BTreeMap::new();
        for (&(collection, position), values) in &self.accesses.found {
            let entry = (self.accesses.keys[position].clone(), Symbolic::record(values.to_vec()));
            collections.entry(collection).or_default().push(entry);
        }
        for ((owner, variable), entries) in collections {
            let mut is_first = Vec::new();
            for (index, (key, values)) in entries.iter().enumerate() {
                let mut conditions = vec![key.is_real];
                for (other, others) in entries[..index].iter().take_while(|_| self.budget.spend(1)) {
                    let is_same =
                        [other.is_real, key.is_real, other.value.equals(&mut self.terms, &key.value)];
                    let (is_same, agree) = (self.terms.all(is_same), others.equals(&mut self.terms, values));
                    self.facts.push(self.terms.implies(is_same, agree));
                    conditions.push(!is_same);
                }
                is_first.push(self.terms.all(conditions));
            }
            for total in self.encoding.totals_of(variable) {
                let (zero, mut rest) =
                    (self.terms.constant(0), totals(self, owner, total).term(&mut self.terms));
                for ((key, values), &counts) in entries.iter().zip(&is_first) {
                    let share = self.anywhere(counts, |this| this.share(total, &key.value, values.part(0)));
                    let share = self.terms.select(counts, share, zero);
                    rest = self.terms.sub(rest, share);
                }
                let (min, max) = self.encoding.totals[total].each;
                self.facts.extend((min >= 0).then(|| self.terms.le(zero, rest)));
                self.facts.extend((max <= 0).then(|| self.terms.le(rest, zero)));
            }
        }
    }
}
