//! The instances of one test, with their names and their timers.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use vsm_core::Machine;
use vsm_core::eval::{Configuration, Instances, Outcome};
use vsm_core::model::{Target, TransitionId};

/// A timer that has not been tried since its state was entered. The order is that of firing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    pub due: i64,
    pub instance: usize,
    pub transition: TransitionId,
}

/// An instance goes by its position, in the order of their starts.
#[derive(Default)]
pub struct Store {
    instances: Instances,
    positions: HashMap<Arc<str>, usize>,
    names: HashMap<usize, Arc<str>>,
    timers: BTreeSet<Timer>,
}

impl Store {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn name(&self, instance: usize) -> Option<&str> {
        self.names.get(&instance).map(|name| &**name)
    }

    pub fn give_name(&mut self, instance: usize, name: Arc<str>) {
        self.positions.insert(name.clone(), instance);
        self.names.insert(instance, name);
    }

    pub fn get(&self, machine: &Machine, instance: Option<usize>) -> Option<Configuration> {
        self.instances.get(machine, Some(instance?))
    }

    /// What a step of `instance` begins with. A `start` takes the shared data from any instance.
    pub fn before(
        &self,
        machine: &Machine,
        transition: TransitionId,
        instance: Option<usize>,
    ) -> Option<Configuration> {
        if transition == TransitionId::START {
            self.instances.get(machine, None)
        } else {
            self.get(machine, instance)
        }
    }

    /// Takes in a step that went to `target`, and gives its instance if it is committed. The outcome becomes a
    /// fault if the step breaks an invariant of another instance.
    pub fn commit(
        &mut self,
        machine: &Machine,
        (transition, instance): (TransitionId, Option<usize>),
        target: Option<Target>,
        outcome: &mut Outcome,
    ) -> Option<usize> {
        let instance = instance.filter(|_| transition != TransitionId::START);
        let (running, count) = (self.timers_of(machine, instance), self.instances.len());
        let stepped = self.instances.commit(machine, instance, outcome)?;
        // A `start` whose key is taken finds that instance, and changes nothing.
        let has_entered = if instance.is_some() { target != Some(Target::Stay) } else { stepped == count };
        if has_entered {
            running.iter().for_each(|timer| _ = self.timers.remove(timer));
            self.timers.extend(self.timers_of(machine, Some(stepped)));
        }
        Some(stepped)
    }

    /// Takes out the first timer, of any instance, that is due by `time`.
    pub fn take_timer(&mut self, time: i64) -> Option<Timer> {
        self.timers.first().filter(|timer| timer.due <= time)?;
        self.timers.pop_first()
    }

    fn timers_of(&self, machine: &Machine, instance: Option<usize>) -> Vec<Timer> {
        let Some((instance, configuration)) = instance.zip(self.get(machine, instance)) else {
            return Vec::new();
        };
        let timer = |transition: TransitionId| {
            Some(Timer {
                due: configuration.entered.saturating_add(machine[transition].after?),
                instance,
                transition,
            })
        };
        machine.transitions_from(configuration.state).filter_map(timer).collect()
    }
}
