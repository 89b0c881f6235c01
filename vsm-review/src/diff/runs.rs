//! The run that leads up to an example, as steps that either version can be given.

use std::collections::HashMap;

use vsm_core::Machine;
use vsm_core::eval::{Configuration, Instances, Outcome};
use vsm_core::model::TransitionId;
use vsm_core::script::Step;
use vsm_prove::trace::Trace;

/// The instances that a run has started, by the names that its steps give them.
#[derive(Clone)]
pub struct Store<'m> {
    machine: &'m Machine,
    instances: Instances,
    positions: HashMap<Option<String>, usize>,
    now: i64,
}

/// Each names its role, since the first role of a transition may differ between versions.
pub fn steps_of(machine: &Machine, run: &Trace) -> Vec<Step> {
    let each = run
        .steps
        .iter()
        .map(|each| Step { role: Some(machine[each.call.role].name.clone()), ..each.step.clone() });
    each.collect()
}

/// The same steps, each as early as it may be. They may then be refused, or end elsewhere.
pub fn hurried(machine: &Machine, run: &Trace) -> Vec<Step> {
    let (mut steps, mut store) = (steps_of(machine, run), Store::new(machine));
    for (step, taken) in steps.iter_mut().zip(&run.steps) {
        let timer = machine[taken.call.transition].after.zip(store.before(step));
        step.now = timer.map(|(delay, from)| from.entered.saturating_add(delay).max(from.now));
        store.play(step);
    }
    steps
}

/// Gives names to the instances of a run and its last step, if there are several. A step without a name is of the first
/// instance, unless it starts another.
pub fn name_instances(machine: &Machine, run: &mut [Step], last: &mut Step) {
    let starts = run.iter().filter(|step| is_start(machine, step)).count();
    if starts + usize::from(is_start(machine, last)) > 1 {
        let name = |position| ('a'..='z').nth(position).map(String::from);
        run.iter_mut().for_each(|step| step.instance = step.instance.take().or_else(|| name(0)));
        last.instance =
            last.instance.take().or_else(|| name(if is_start(machine, last) { starts } else { 0 }));
    }
}

pub fn is_start(machine: &Machine, step: &Step) -> bool {
    machine.transition_named(&step.call) == Some(TransitionId::START)
}

impl<'m> Store<'m> {
    fn new(machine: &'m Machine) -> Self {
        Self { machine, instances: Instances::default(), positions: HashMap::new(), now: 0 }
    }

    /// `None` unless every step is committed.
    pub fn after(machine: &'m Machine, steps: &[Step]) -> Option<Self> {
        let mut store = Self::new(machine);
        steps.iter().all(|step| matches!(store.play(step), Outcome::Ok(_))).then_some(store)
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    pub fn instance(&self, name: Option<String>) -> Option<Configuration> {
        self.instances.get(self.machine, Some(*self.positions.get(&name)?))
    }

    /// The step's instance, or what a `start` takes the shared data from.
    pub fn before(&self, step: &Step) -> Option<Configuration> {
        match is_start(self.machine, step) {
            true => self.instances.get(self.machine, None),
            false => self.instance(step.instance.clone()),
        }
    }

    /// A step that breaks an invariant of another instance is a fault.
    pub fn play(&mut self, step: &Step) -> Outcome {
        self.now = step.now.unwrap_or(self.now);
        let mut outcome = step.play(self.machine, self.before(step).as_ref(), self.now);
        let position = self.positions.get(&step.instance).copied().filter(|_| !is_start(self.machine, step));
        let stepped = self.instances.commit(self.machine, position, &mut outcome);
        self.positions.extend(stepped.map(|position| (step.instance.clone(), position)));
        outcome
    }
}
