//! Whether a proof holds onwards from configurations that some other version's runs have left.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use vsm_core::eval::{self, Configuration};
use vsm_core::model::PropId;
use vsm_core::{Type, Value, tally};
use vsm_logic::{Assignment, Formula, Node, Substitution};

use crate::budget::Budget;
use crate::export::Phrase;
use crate::lower::{Cell, Identities, Share, Symbolic, constant, updates};
use crate::proof::{Checker, Obligation};
use crate::report::{Evidence, Report};
use crate::system::{Point, Scalar, System, variables_in};

/// A fact about the keys that are not in use is checked for all but this many of those that are.
const MAX_EXCLUDED_KEYS: usize = 256;
const UNITS_PER_FACT: u64 = 1_000_000;

impl Report<'_> {
    /// Checks that the proofs hold for every run onwards from `configuration`, however it came about. Its
    /// values must fit their types, and the report must have been made [`with_invariant`](crate::Options::with_invariant).
    ///
    /// Instances that share data must be checked together, with [`Report::admits_all`].
    pub fn admits(&mut self, configuration: &Configuration) -> Result<(), String> {
        self.admits_all(std::slice::from_ref(configuration)).map_err(|(_, reason)| reason)
    }

    /// The same for all the instances of a store, each with the shared data and with its open collections whole.
    /// The error has the position of the first that does not fit.
    pub fn admits_all(&mut self, configurations: &[Configuration]) -> Result<(), (usize, String)> {
        if !self.has_invariant() {
            return Err((0, "the proof has no inductive invariant to check against".to_owned()));
        }
        self.evidence.iter_mut().try_for_each(|evidence| evidence.admits_all(configurations))
    }
}

impl Evidence<'_> {
    fn admits_all(&mut self, configurations: &[Configuration]) -> Result<(), (usize, String)> {
        let Self { system, invariant, .. } = self;
        let machine = system.machine;
        // Each key adds to the arena, and the report may be asked again and again.
        let mut scratch = system.machine.has_open_collections.then(|| system.clone());
        let system = scratch.as_mut().unwrap_or(system);
        let mut identities = system.encoding.identities.clone();
        let mut points: Vec<Point> =
            configurations.iter().map(|it| system.flatten(it, &mut identities)).collect();
        let by_key = system.take_censuses(configurations, &mut points, &mut identities);
        let mut checker = Admission { system, identities, by_key, settled: FxHashSet::default() };
        for (position, (configuration, point)) in configurations.iter().zip(&points).enumerate() {
            let state = configuration.state.index();
            eval::check_invariants(machine, configuration).map_err(|reason| (position, reason))?;
            let given = checker.system.locations[state].given.clone();
            let mut facts = given.into_iter().chain(invariant.0[state].iter().copied());
            if let Some(fact) = facts.find(|&fact| !checker.holds(fact, configuration, point)) {
                let fact = Phrase::of(checker.system, fact);
                return Err((position, format!("it breaks `{fact}`, which the proof rests on")));
            }
        }
        Ok(())
    }
}

/// For each census by key, its key type and its value for each key that some instance holds.
type CensusesByKey = BTreeMap<Cell, (usize, BTreeMap<Value, i128>)>;

struct Admission<'a, 'm> {
    system: &'a mut System<'m>,
    identities: Identities,
    by_key: CensusesByKey,
    /// Facts about shared collections alone, which hold for every instance if they hold for one.
    settled: FxHashSet<Formula>,
}

impl Admission<'_, '_> {
    fn holds(&mut self, fact: Formula, configuration: &Configuration, point: &[i128]) -> bool {
        let system = &mut *self.system;
        let (keyed, own) = system.keyed_slots();
        let slots =
            if keyed.is_empty() { Vec::new() } else { variables_in(&system.terms, [Node::Formula(fact)]) };
        let types: BTreeSet<usize> = slots.iter().filter_map(|slot| keyed.get(slot).copied()).collect();
        if types.is_empty() {
            return system.assignment(point, &Assignment::new()).evaluator().formula(&system.terms, fact);
        }
        let mut known = Substitution::new();
        for &slot in slots.iter().filter(|slot| !keyed.contains_key(slot)) {
            Scalar::constant(&mut system.terms, slot, point[slot.index()]).replace(slot, &mut known);
        }
        let (fact, is_shared) =
            (known.formula(&mut system.terms, fact), slots.iter().all(|it| !own.contains(it)));
        let holds = (is_shared && self.settled.contains(&fact))
            || self.holds_for_keys(fact, &Vec::from_iter(types), configuration);
        self.settled.extend((holds && is_shared).then_some(fact));
        holds
    }

    /// Tries each key in use of the first of `types`, and then any other.
    fn holds_for_keys(&mut self, fact: Formula, types: &[usize], configuration: &Configuration) -> bool {
        let Some((&ty, later)) = types.split_first().filter(|_| fact != Formula::TRUE) else {
            let obligation = [Obligation { edge: 0, formula: !fact }];
            return fact == Formula::TRUE
                || Checker::new(None).discharges(
                    &mut self.system.terms,
                    &obligation,
                    &Budget::new(UNITS_PER_FACT),
                );
        };
        let (machine, encoding) = (self.system.machine, self.system.encoding.clone());
        let variables = encoding.key_type_of.iter().filter(|(_, own)| **own == ty).map(|(id, _)| *id);
        let collections: Vec<_> =
            variables.filter_map(|id| Some((id, configuration.variables[id.index()].as_open()?))).collect();
        let keys: BTreeSet<&Value> =
            collections.iter().flat_map(|(_, open)| open.entries().map(|(key, _)| key)).collect();
        let censuses: Vec<_> = self.by_key.clone().into_iter().filter(|(_, (own, _))| *own == ty).collect();
        let keys: BTreeSet<&Value> =
            keys.into_iter().chain(censuses.iter().flat_map(|(_, (_, it))| it.keys())).collect();
        let mut excluded: Vec<&Value> = keys.iter().copied().collect();
        excluded.sort_by_cached_key(|key| !self.identities.has(key));
        excluded.truncate(MAX_EXCLUDED_KEYS);

        let (key_place, key_type) = (encoding.cells[&Cell::Keys(ty)].part(0), &encoding.key_types[ty]);
        keys.into_iter().map(Some).chain([None]).all(|key| {
            let mut pairs = Vec::from_iter(key.map(|key| (key_place, self.constant(key, key_type, 0))));
            for (id, open) in &collections {
                let value = key.and_then(|key| open.get(key)).unwrap_or(open.initial());
                let ty = machine[*id].field.ty.as_open().map_or(&Type::Never, |open| &open.value);
                pairs.push((
                    encoding.cells[&Cell::Variable(*id)].part(0),
                    self.constant(value, ty, configuration.now),
                ));
            }
            for (cell, (_, totals)) in &censuses {
                let total = key.and_then(|key| totals.get(key)).copied().unwrap_or(0);
                pairs.push((&encoding.cells[cell], Symbolic::Number(self.system.terms.constant(total))));
            }
            let mut substitution = Substitution::new();
            self.system
                .scalars(&pairs)
                .into_iter()
                .for_each(|(slot, value)| value.replace(slot, &mut substitution));
            let mut cases = vec![substitution.formula(&mut self.system.terms, fact)];
            for used in excluded.iter().filter(|_| key.is_none()) {
                cases.push(self.constant(used, key_type, 0).equals(&mut self.system.terms, key_place));
            }
            let fact = self.system.terms.any(cases);
            self.holds_for_keys(fact, later, configuration)
        })
    }

    fn constant(&mut self, value: &Value, ty: &Type, now: i64) -> Symbolic {
        self.system.constant(value, ty, now, &mut self.identities)
    }
}

impl System<'_> {
    /// The slots of a configuration, but for those of followed keys and of other instances. Texts that the machine
    /// does not spell out get identities from `identities`, which begins as a copy of the encoding's.
    pub fn flatten(&mut self, configuration: &Configuration, identities: &mut Identities) -> Point {
        let (machine, now, mut values) = (self.machine, configuration.now, Vec::new());
        for (id, value) in machine.variable_ids().zip(&configuration.variables) {
            values.push((Cell::Variable(id), self.constant(value, &machine[id].field.ty, now, identities)));
        }
        for (value, shared) in configuration.fields.iter().zip(&machine[configuration.state].fields) {
            values.push((Cell::Field(shared.id), self.constant(value, &shared.field.ty, now, identities)));
        }
        for (index, (held, prop)) in configuration.props.iter().zip(&machine.props).enumerate() {
            if let Some(held) = held {
                let parts = held
                    .iter()
                    .zip(&prop.parameters)
                    .map(|(it, field)| self.constant(it, &field.ty, now, identities));
                values.push((
                    Cell::Prop(PropId::new(index)),
                    Symbolic::some(Symbolic::record(parts.collect())),
                ));
            }
        }
        let mut numbers = vec![(Cell::Clock, now.into()), (Cell::Entered, configuration.entered.into())];
        for position in 0..self.encoding.totals.len() {
            numbers.push((Cell::Total(position), self.total(position, configuration, identities)));
        }
        values
            .extend(numbers.into_iter().map(|(cell, it)| (cell, Symbolic::Number(self.terms.constant(it)))));

        let cells = self.encoding.cells.clone();
        let pairs: Vec<_> =
            values.into_iter().filter_map(|(cell, value)| Some((cells.get(&cell)?, value))).collect();
        self.changed(self.origin(), &pairs)
    }

    fn changed(&mut self, mut point: Point, pairs: &[(&Symbolic, Symbolic)]) -> Point {
        let nothing = Assignment::new();
        for (slot, update) in self.scalars(pairs) {
            point[slot.index()] = update.value(&self.terms, &mut nothing.evaluator()).unwrap_or_default();
        }
        point
    }

    fn total(&mut self, position: usize, configuration: &Configuration, identities: &mut Identities) -> i128 {
        let (variable, share) =
            (self.encoding.totals[position].variable, self.encoding.totals[position].share);
        let ty = self.machine[variable].field.ty.as_open().map_or(&Type::Never, |open| &open.value);
        let place = self.encoding.cells[&Cell::Variable(variable)].part(0).clone();
        match (configuration.variables[variable.index()].as_open(), share) {
            (None, _) => 0,
            (Some(open), Share::Written(id)) => open.total(id),
            (Some(open), Share::Guessed(share)) => (open.entries())
                .map(|(_, value)| {
                    let value = self.constant(value, ty, configuration.now, identities);
                    let point = self.changed(self.origin(), &[(&place, value)]);
                    self.value_at(&point, share)
                })
                .sum(),
        }
    }

    /// Puts each census in every point, but for those by key, which it gives.
    fn take_censuses(
        &mut self,
        configurations: &[Configuration],
        points: &mut [Point],
        identities: &mut Identities,
    ) -> CensusesByKey {
        let mut by_key = CensusesByKey::new();
        for (position, census) in self.encoding.censuses.clone().into_iter().enumerate() {
            let counted =
                configurations.iter().zip(&*points).filter(|(it, _)| census.states.contains(&it.state));
            let Some((reading, ty)) = census.key else {
                let total = counted.map(|(_, point)| self.value_at(point, census.share)).sum();
                let place = self.encoding.cells[&Cell::Census(position)].term(&mut self.terms);
                for slot in variables_in(&self.terms, [Node::Term(place)]) {
                    points.iter_mut().for_each(|point| point[slot.index()] = total);
                }
                continue;
            };
            let (place, key_type) =
                (self.encoding.cells[&Cell::Keys(ty)].part(0).clone(), self.encoding.key_types[ty].clone());
            let (_, totals) = by_key.entry(Cell::Census(position)).or_insert((ty, BTreeMap::new()));
            for (configuration, point) in counted {
                let Some(key) = reading.value_in(self.machine, configuration) else { continue };
                let followed = self.constant(&key, &key_type, 0, identities);
                let point = self.changed(point.clone(), &[(&place, followed)]);
                *totals.entry(key).or_default() += self.value_at(&point, census.share);
            }
        }
        by_key
    }

    fn value_at(&self, point: &[i128], term: vsm_logic::Term) -> i128 {
        self.assignment(point, &Assignment::new())
            .evaluator()
            .term(&self.terms, term)
            .to_i128()
            .unwrap_or_default()
    }

    /// Every slot of each instance of a store, when that instance and `keys` are the followed ones. There is one key
    /// for each key type. Tests compare the steps of the system with real ones through this.
    pub fn flatten_all(
        &mut self,
        all: &[Configuration],
        keys: &[Value],
        identities: &mut Identities,
    ) -> Vec<Point> {
        let mut points: Vec<Point> = all.iter().map(|it| self.flatten(it, identities)).collect();
        for (id, position) in self.encoding.key_type_of.clone() {
            let Some((key, ty)) = keys.get(position).zip(self.machine[id].field.ty.as_open()) else {
                continue;
            };
            let places =
                [Cell::Keys(position), Cell::Variable(id)].map(|it| self.encoding.cells[&it].part(0).clone());
            for (each, point) in all.iter().zip(&mut points) {
                let Some(value) = each.variables[id.index()].as_open().and_then(|it| it.get(key)) else {
                    continue;
                };
                let key = self.constant(key, &ty.key, each.now, identities);
                let value = self.constant(value, &ty.value, each.now, identities);
                self.overwrite(point, &[(&places[0], key), (&places[1], value)]);
            }
        }
        for (position, census) in self.encoding.censuses.clone().into_iter().enumerate() {
            let counted = all.iter().zip(&points).filter(|(it, _)| census.states.contains(&it.state));
            let total: i128 = counted.map(|(_, point)| self.value_at(point, census.share)).sum();
            let (place, total) =
                (self.encoding.cells[&Cell::Census(position)].clone(), self.terms.constant(total));
            points.iter_mut().for_each(|point| self.overwrite(point, &[(&place, Symbolic::Number(total))]));
        }
        points
    }

    fn overwrite(&mut self, point: &mut [i128], pairs: &[(&Symbolic, Symbolic)]) {
        let nothing = Assignment::new();
        for (slot, update) in self.scalars(pairs) {
            point[slot.index()] = update.value(&self.terms, &mut nothing.evaluator()).unwrap_or_default();
        }
    }

    /// A tally becomes one batch, of what counts at `now`. An open collection becomes nothing.
    fn constant(&mut self, value: &Value, ty: &Type, now: i64, identities: &mut Identities) -> Symbolic {
        match ty.base() {
            Type::Open(_) => Symbolic::Absent,
            Type::Tally(ty) => {
                let latest = tally::additions(value)
                    .next_back()
                    .filter(|_| ty.count(value, now) > 0)
                    .map_or(0, |it| it.0);
                let parts = [ty.sum(value, now), ty.count(value, now), latest];
                Symbolic::record(vec![Symbolic::record(
                    parts.map(|it| Symbolic::Number(self.terms.constant(it))).to_vec(),
                )])
            }
            Type::Map { value: item, .. } if ty.tally().is_some() => Symbolic::record(
                value.parts().iter().map(|part| self.constant(part, item, now, identities)).collect(),
            ),
            _ => constant(&mut self.terms, identities, value, ty),
        }
    }

    fn scalars(&mut self, pairs: &[(&Symbolic, Symbolic)]) -> Vec<(vsm_logic::Variable, Scalar)> {
        updates(&mut self.terms, &self.slots, pairs.iter().map(|(place, value)| (*place, value)))
    }

    /// The slots of the followed keys and their values, each with its key type; and those of them that are not shared.
    fn keyed_slots(&mut self) -> (BTreeMap<vsm_logic::Variable, usize>, BTreeSet<vsm_logic::Variable>) {
        let (mut keyed, mut own) = (BTreeMap::new(), BTreeSet::new());
        for (id, ty) in self.encoding.key_type_of.clone() {
            let censuses = self
                .encoding
                .censuses
                .iter()
                .enumerate()
                .filter(|(_, it)| it.key.as_ref().is_some_and(|it| it.1 == ty));
            let censuses: Vec<_> = censuses.map(|(position, _)| Cell::Census(position)).collect();
            for cell in [Cell::Keys(ty), Cell::Variable(id)].into_iter().chain(censuses) {
                let place = self.encoding.cells[&cell].clone();
                for (slot, _) in self.scalars(&[(&place, Symbolic::Absent)]) {
                    keyed.insert(slot, ty);
                    own.extend((cell == Cell::Variable(id) && !self.machine[id].is_shared).then_some(slot));
                }
            }
        }
        (keyed, own)
    }
}
