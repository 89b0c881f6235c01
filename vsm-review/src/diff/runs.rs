//! The run that leads up to an example, as steps that either version can be given.

use vsm_core::Machine;
use vsm_core::eval::{Configuration, Outcome};
use vsm_core::script::Step;
use vsm_prove::trace::Trace;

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
    let (mut steps, mut current) = (steps_of(machine, run), None::<Configuration>);
    for (step, taken) in steps.iter_mut().zip(&run.steps) {
        let timer = machine[taken.call.transition].after.zip(current.as_ref());
        step.now = timer.map(|(delay, from)| from.entered.saturating_add(delay).max(from.now));
        current = after(machine, current.as_ref(), step);
    }
    steps
}

/// `None` unless every step is committed.
pub fn end_of(machine: &Machine, steps: &[Step]) -> Option<Configuration> {
    steps.iter().try_fold(None, |current, step| after(machine, current.as_ref(), step).map(Some))?
}

fn after(machine: &Machine, from: Option<&Configuration>, step: &Step) -> Option<Configuration> {
    match step.play(machine, from, from.map_or(0, |from| from.now)) {
        Outcome::Ok(commit) => Some(commit.configuration),
        _ => None,
    }
}
