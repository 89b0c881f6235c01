//! Several instances of a machine, and the data that they share.

use std::collections::HashMap;

use super::evaluator::Evaluator;
use super::{Breach, Commit, Configuration, Fault, Outcome};
use crate::model::{Machine, StateId};
use crate::value::Value;

/// All the instances of one store, numbered in the order of their starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instances {
    /// The shared data is up to date only in the one that took the last step.
    all: Vec<Configuration>,
    last: usize,
    by_key: HashMap<Vec<Value>, usize>,
}

impl Instances {
    /// The first of `all` has the shared data.
    pub fn of(machine: &Machine, all: Vec<Configuration>) -> Self {
        let keys = all.iter().enumerate().map(|(position, each)| (each.key(machine), position));
        Self { by_key: keys.filter(|(key, _)| !key.is_empty()).collect(), all, last: 0 }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// An instance with the shared data as it is now. For `None`, what `start` takes that data from.
    pub fn get(&self, machine: &Machine, position: Option<usize>) -> Option<Configuration> {
        let mut configuration = self.all.get(position.unwrap_or(self.last))?.clone();
        configuration.take_shared(machine, self.all.get(self.last)?);
        Some(configuration)
    }

    /// Takes in the outcome of a step of the instance at `position`, or for `None` of a `start`. Gives the instance's
    /// position if the outcome is still `Ok`.
    ///
    /// A step that breaks an invariant of another instance becomes a fault. A `start` with the key of an existing
    /// instance changes nothing, and gives that instance.
    pub fn commit(
        &mut self,
        machine: &Machine,
        position: Option<usize>,
        outcome: &mut Outcome,
    ) -> Option<usize> {
        let Outcome::Ok(commit) = outcome else { return None };
        let key = if position.is_none() { commit.configuration.key(machine) } else { Vec::new() };
        if let Some(&existing) = self.by_key.get(&key) {
            *commit = Commit { configuration: self.get(machine, Some(existing))?, reply: None, failed: None };
            return Some(existing);
        }
        let after = commit.configuration.clone();
        let others = (0..self.all.len()).filter(|&other| Some(other) != position);
        if machine.predicates.iter().any(|predicate| predicate.binds_others) {
            let others: Vec<_> = others.filter_map(|other| self.get(machine, Some(other))).collect();
            let breaches = breaches_for_others(machine, &others, &after);
            if !breaches.is_empty() {
                *outcome = Outcome::Fault(Fault { breaches, attempted: Some(after) });
                return None;
            }
        }
        self.last = position.unwrap_or(self.all.len());
        match self.all.get_mut(self.last) {
            Some(configuration) => *configuration = after,
            None => self.all.push(after),
        }
        self.by_key.extend((!key.is_empty()).then_some((key, self.last)));
        Some(self.last)
    }
}

/// One breach for each property that [`breaches_for_other`] finds broken in any of `others`.
pub fn breaches_for_others(
    machine: &Machine,
    others: &[Configuration],
    stepped: &Configuration,
) -> Vec<Breach> {
    let mut breaches: Vec<_> =
        others.iter().flat_map(|other| breaches_for_other(machine, other, stepped)).collect();
    breaches.sort_by_key(|breach| breach.property);
    breaches.dedup_by_key(|breach| breach.property);
    breaches
}

/// The invariants of `other` that a step of another instance breaks, which has led that one to `stepped`.
/// `other` has the shared data from before the step.
pub fn breaches_for_other(machine: &Machine, other: &Configuration, stepped: &Configuration) -> Vec<Breach> {
    let mut after = other.clone();
    after.take_shared(machine, stepped);
    let mut evaluator = Evaluator::between_steps(machine, &after);
    evaluator.before = Some(other);
    let mut breaches = evaluator.judge_predicates(|predicate| predicate.binds_others).unwrap_or_default();
    breaches.iter_mut().for_each(|breach| breach.what += " for another instance");
    breaches
}

impl Configuration {
    /// What `start` begins with if it is the first: each variable's initial value, in no state yet.
    pub fn initial(machine: &Machine) -> Self {
        // INVARIANT: the compiler has checked that no variable is read before it is assigned.
        let variables = machine.variables.iter().map(|it| it.field.default.clone().unwrap_or(Value::NONE));
        Self { variables: variables.collect(), props: vec![None; machine.props.len()], ..Self::empty() }
    }

    pub(super) fn empty() -> Self {
        let (fields, variables, props) = Default::default();
        Self { state: StateId::new(0), fields, variables, props, entered: 0, now: 0 }
    }

    /// Takes the shared variables of `other`. Instances that share data also share the time of the last step.
    pub fn take_shared(&mut self, machine: &Machine, other: &Self) {
        for ((variable, own), value) in
            machine.variables.iter().zip(&mut self.variables).zip(&other.variables)
        {
            if variable.is_shared {
                own.clone_from(value);
                self.now = self.now.max(other.now);
            }
        }
    }
}
