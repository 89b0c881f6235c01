//! Steps of several instances that share data.

use std::collections::BTreeSet;

use vsm_core::Machine;
use vsm_core::eval::{self, Configuration, Instances, Outcome};
use vsm_core::model::TransitionId;
use vsm_prove::system::Aim;

use crate::world::{Taken, World, claims_met};

pub const MOST_INSTANCES: usize = 3;

/// One instance's step, and what it does to all of them. Each configuration has the shared data of its moment.
#[derive(Clone, Debug)]
pub struct StoreStep {
    pub before: Vec<Configuration>,
    /// The instance's position. For a `start` it is one past the last.
    pub actor: usize,
    /// With the outcome for that instance alone.
    pub taken: Taken,
    /// `None` unless the step is committed.
    pub after: Option<Vec<Configuration>>,
    /// The observable goals that it meets, for any instance.
    pub aims: BTreeSet<Aim>,
}

impl StoreStep {
    /// `None` for a `start` with the key of an existing instance, which is no step.
    pub fn new(machine: &Machine, before: &[Configuration], actor: usize, taken: Taken) -> Option<Self> {
        let (mut store, mut outcome) = (Instances::of(machine, before.to_vec()), taken.outcome.clone());
        let stepped = store.commit(machine, (actor < before.len()).then_some(actor), &mut outcome);
        if stepped.is_some_and(|stepped| stepped != actor) {
            return None;
        }
        let after: Option<Vec<_>> =
            stepped.map(|_| (0..store.len()).filter_map(|at| store.get(machine, Some(at))).collect());
        let mut aims = Taken { from: None, call: taken.call.clone(), answers: Default::default(), outcome }
            .aims(machine);
        aims.extend(after.iter().flatten().flat_map(|each| claims_met(machine, each, |it| it.binds_others)));
        Some(Self { before: before.to_vec(), actor, taken, after, aims })
    }

    /// Whether the same step is committed by a machine that has other predicates.
    pub fn commits_in(&self, machine: &Machine) -> bool {
        let Taken { from, call, answers, .. } = &self.taken;
        let Ok(Outcome::Ok(commit)) = eval::step(machine, from.as_ref(), call, answers) else { return false };
        let mut others = self.before.iter().enumerate().filter(|(position, _)| *position != self.actor);
        others.all(|(_, other)| eval::breaches_for_other(machine, other, &commit.configuration).is_empty())
    }
}

/// Each call that a store admits: its instance's position, and its transition.
pub fn offered(machine: &Machine, store: &[Configuration]) -> Vec<(usize, TransitionId)> {
    let most = if machine.has_shared_variables() { MOST_INSTANCES } else { 1 };
    let own = store
        .iter()
        .enumerate()
        .flat_map(|(at, it)| machine.transitions_from(it.state).map(move |id| (at, id)));
    own.chain((store.len() < most).then_some((store.len(), TransitionId::START))).collect()
}

impl World<'_> {
    /// Random runs from an empty store, with about `count` steps between them.
    pub fn wander_together(&mut self, count: usize) -> Vec<StoreStep> {
        let (mut store, mut steps) = (Vec::new(), Vec::new());
        for _ in 0..count {
            let step = self.step_together(&store);
            if let Some(after) = step.as_ref().and_then(|step| step.after.clone()) {
                store = after;
            }
            if offered(self.machine, &store).is_empty() || self.random.chance(3) {
                store.clear();
            }
            steps.extend(step);
        }
        steps
    }

    pub fn step_together(&mut self, store: &[Configuration]) -> Option<StoreStep> {
        let (actor, id) = self.random.one_of(&offered(self.machine, store))?;
        let taken = self.call(store.get(actor).or(store.first()), id)?;
        StoreStep::new(self.machine, store, actor, taken)
    }

    /// Instances with any values of the right types, and with different keys.
    pub fn store(&mut self) -> Option<Vec<Configuration>> {
        let machine = self.machine;
        let count = if machine.has_shared_variables() { 1 + self.random.below(MOST_INSTANCES) } else { 1 };
        let mut all = (0..count).map(|_| self.configuration()).collect::<Option<Vec<_>>>()?;
        let latest = all.iter().max_by_key(|each| each.now)?.clone();
        all.iter_mut().for_each(|each| each.take_shared(machine, &latest));
        let mut keys = BTreeSet::new();
        all.retain(|each| each.key(machine).is_empty() || keys.insert(each.key(machine)));
        Some(all)
    }
}
