//! Instances that share data.
//!
//! A proof follows one instance, which can be any, so its lemmas hold of every instance. Between its steps come steps of
//! other instances, whose own data are inputs. Their own faults need no goals, since any of them could be the followed
//! one. A sample has slots for each of a few instances instead.

use std::collections::BTreeMap;

use vsm_core::model::{StateId, TransitionId};
use vsm_core::types::Unit;
use vsm_logic::{Formula, Term};

use super::lowering::{Cell, Lowering, Owner, Snapshot};
use super::open::Key;
use super::symbolic::{Symbolic, is_at};
use super::tally::sum_is_possible;
use crate::system::{Actor, Scalar, View};

pub type Cells = BTreeMap<Cell, Symbolic>;

/// An instance that does not take the step.
pub struct Bystander {
    /// Its data before the step.
    pub snapshot: Snapshot,
    /// The states that it can be in, each with the condition for that.
    pub states: Vec<(StateId, Formula)>,
    /// Those of its own cells that change as time passes.
    pub aged: Cells,
}

impl Lowering<'_> {
    /// The places of an instance's own cells. A proof has none for another instance.
    pub fn places_of(&self, owner: Owner) -> Cells {
        match owner {
            Owner::Other(position) => {
                self.encoding.others.get(position).map(|it| it.cells.clone()).unwrap_or_default()
            }
            Owner::Followed => {
                let own =
                    self.encoding.cells.iter().filter(|(cell, _)| self.encoding.is_own(self.machine, **cell));
                own.map(|(cell, place)| (*cell, place.clone())).collect()
            }
        }
    }

    /// An instance that is in `state` before the step.
    pub fn snapshot_of(&mut self, owner: Owner, state: Option<StateId>) -> Snapshot {
        let (machine, at) = (self.machine, state.map(|state| self.terms.constant(state.index() as i128)));
        let mut changed = if owner == Owner::Followed { Cells::new() } else { self.places_of(owner) };
        if let (Owner::Other(_), Some(state), false) = (owner, state, self.encoding.extent.is_sample()) {
            let encoding = self.encoding.clone();
            for cell in self.places_of(Owner::Followed).into_keys() {
                let exists = !matches!(cell, Cell::Field(id) if machine[state].position_of(id).is_none());
                let value = exists
                    .then(|| self.lay_out_input(|layout| encoding.lay_out(machine, layout, cell, "other.")));
                changed.insert(cell, value.unwrap_or(Symbolic::Absent));
            }
        }
        Snapshot { at, changed, owner, ..Snapshot::default() }
    }

    /// In a sample, that another instance is in `state`, or for `None` that it has not started.
    pub fn other_is_in(&mut self, position: usize, state: Option<StateId>) -> Formula {
        let own = self.encoding.others[position].state.term(&mut self.terms);
        is_at(&mut self.terms, own, state.map_or(0, |state| state.index() + 1))
    }

    pub fn bystanders(&mut self, actor: Actor, location: Option<StateId>) -> Vec<Bystander> {
        let mut all = Vec::new();
        if let (Actor::Other { .. }, Some(state)) = (actor, location) {
            let snapshot = self.snapshot_of(Owner::Followed, location);
            all.push(Bystander { snapshot, states: vec![(state, Formula::TRUE)], aged: Cells::new() });
        }
        let others = (0..self.encoding.others.len()).filter(|_| location.is_some());
        for position in others.filter(|&position| actor.owner() != Owner::Other(position)).collect::<Vec<_>>()
        {
            let states = self
                .machine
                .state_ids()
                .map(|state| (state, self.other_is_in(position, Some(state))))
                .collect();
            all.push(Bystander {
                snapshot: self.snapshot_of(Owner::Other(position), None),
                states,
                aged: Cells::new(),
            });
        }
        all
    }

    /// That two instances have different keys, as they must if the machine has any.
    pub fn have_different_keys(&mut self, first: &Cells, second: &Cells) -> Formula {
        let keys = self.machine.variable_ids().filter(|&id| self.machine[id].is_key).map(Cell::Variable);
        let value = |cells: &Cells, cell| cells.get(&cell).or(self.encoding.cells.get(&cell)).cloned();
        let pairs: Vec<_> = keys.filter_map(|cell| value(first, cell).zip(value(second, cell))).collect();
        let are_same: Vec<_> = pairs.iter().map(|(a, b)| a.equals(&mut self.terms, b)).collect();
        if pairs.is_empty() { Formula::TRUE } else { !self.terms.all(are_same) }
    }

    /// What an instance adds to each census. `cells` are those that differ from the followed instance's and keys' slots.
    pub fn census_shares(&mut self, state: Option<StateId>, cells: &Cells) -> Vec<Term> {
        let places = self.encoding.cells.clone();
        let pairs: Vec<_> =
            cells.iter().filter_map(|(cell, value)| Some((places.get(cell)?, value))).collect();
        let mut substitution = self.substitution(&pairs);
        let each = self.encoding.censuses.iter().map(|census| match state {
            Some(state) if census.states.contains(&state) => substitution.term(&mut self.terms, census.share),
            _ => self.terms.constant(0),
        });
        each.collect()
    }

    /// That each census has room for these instances, each of which is given by its shares. `censuses` has those that
    /// differ from their slots.
    pub fn census_facts(&mut self, censuses: &Cells, instances: &[Vec<Term>]) -> Vec<Formula> {
        let mut rests = Vec::new();
        for position in 0..self.encoding.censuses.len() {
            let cell = Cell::Census(position);
            let whole = censuses.get(&cell).unwrap_or(&self.encoding.cells[&cell]).term(&mut self.terms);
            rests.push(instances.iter().fold(whole, |rest, shares| self.terms.sub(rest, shares[position])));
        }
        let each = self.encoding.censuses.iter().zip(&rests).map(|(census, &rest)| {
            let count = self.terms.sum(census.states.iter().map(|state| rests[state.index()]));
            sum_is_possible(&mut self.terms, rest, count, census.each)
        });
        each.collect()
    }

    /// The key's cell, and each census by key of its type, as they would be if `key` were the followed one.
    fn censuses_at(&mut self, key: &Key, instances: &[(Owner, StateId, Cells)]) -> Cells {
        let mut cells = Cells::from([(Cell::Keys(key.ty), Symbolic::record(vec![key.value.clone()]))]);
        for (position, census) in self.encoding.censuses.clone().into_iter().enumerate() {
            if census.key.is_some_and(|(_, ty)| ty == key.ty) {
                let total = self
                    .lay_out_input(|layout| layout.total("instances()", Unit::INTEGER, census.each, None));
                cells.insert(Cell::Census(position), total);
            }
        }
        if cells.len() > 1 {
            let with_key = |own: &Cells| own.clone().into_iter().chain(cells.clone()).collect::<Cells>();
            let shares: Vec<_> = instances
                .iter()
                .map(|(_, state, own)| self.census_shares(Some(*state), &with_key(own)))
                .collect();
            let facts = self.census_facts(&cells, &shares);
            let facts = self.terms.all(facts);
            self.facts.push(self.terms.implies(key.is_real, facts));
        }
        cells
    }

    /// The lemmas hold whichever instance and keys are followed. So they also hold of each instance and key that this
    /// step meets. `instances` have the cells that differ from the followed instance's slots.
    pub fn views(&mut self, instances: &[(Owner, StateId, Cells)]) -> Vec<View> {
        let (places, mut views) = (self.places_of(Owner::Followed), Vec::new());
        let met = self.accesses.keys.clone().into_iter().enumerate().skip(self.encoding.key_types.len());
        for key in std::iter::once(None).chain(met.map(Some)) {
            let at_key = key.as_ref().map(|(_, key)| self.censuses_at(key, instances)).unwrap_or_default();
            for (owner, state, cells) in
                instances.iter().filter(|it| it.0 != Owner::Followed || key.is_some())
            {
                let mut values: Cells = cells
                    .iter()
                    .filter(|it| places.contains_key(it.0))
                    .map(|(c, v)| (*c, v.clone()))
                    .collect();
                if let Some((position, key)) = &key {
                    values.extend(at_key.clone());
                    for (variable, _) in
                        self.encoding.key_type_of.clone().into_iter().filter(|it| it.1 == key.ty)
                    {
                        let [found, _] = self.found(self.collection(*owner, variable), *position);
                        values.insert(Cell::Variable(variable), Symbolic::record(vec![found]));
                    }
                }
                let cells = self.encoding.cells.clone();
                let pairs: Vec<_> = values.iter().map(|(cell, value)| (&cells[cell], value)).collect();
                let (values, applies): (Vec<(_, Scalar)>, _) =
                    (self.scalars(&pairs), key.as_ref().map(|it| it.1.is_real));
                views.push(View { state: *state, applies: applies.unwrap_or(Formula::TRUE), values });
            }
        }
        views
    }

    /// The steps that can come between those of the followed instance.
    pub fn steps_of_others(&self) -> Vec<(TransitionId, Actor)> {
        let machine = self.machine;
        if !machine.has_shared_variables() {
            return Vec::new();
        }
        let is_sample = self.encoding.extent.is_sample();
        let mut steps = Vec::from_iter((!is_sample).then_some((TransitionId::START, Actor::Successor)));
        for position in 0..if is_sample { self.encoding.others.len() } else { 1 } {
            steps.push((TransitionId::START, Actor::Other { position, source: None }));
            for id in machine.transition_ids() {
                steps.extend(
                    machine[id].sources.iter().map(|&it| (id, Actor::Other { position, source: Some(it) })),
                );
            }
        }
        steps
    }
}

impl Actor {
    /// Whose data the step changes.
    pub(super) fn owner(self) -> Owner {
        match self {
            Self::Followed => Owner::Followed,
            Self::Successor => Owner::Other(0),
            Self::Other { position, .. } => Owner::Other(position),
        }
    }
}
