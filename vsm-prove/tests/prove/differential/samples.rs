//! A sample is to have only real runs, so whatever the solver picks in one must replay.

use test_random::Random;
use test_random::world::{Taken, claims_met, is_observable};
use vsm_core::Machine;
use vsm_logic::{Formula, Substitution};
use vsm_prove::budget::Budget;
use vsm_prove::lower::{Extent, lower_to};
use vsm_prove::solver::{Answer, Solver};
use vsm_prove::system::{Aim, Move, Scalar, System};
use vsm_prove::trace::Trace;

use super::{Tally, misses};

const ATTEMPTS: usize = 20;
const UNITS_PER_STEP: u64 = 20_000;

/// Walks through a sample at random. The run is replayed at each fault, and at its end.
pub fn assert_runs_replay(machine: &Machine, random: &mut Random, tally: &mut Tally) {
    let mut system = lower_to(machine, Extent::Sample(2), &Budget::unlimited()).unwrap();
    let (mut state, mut point, mut path, mut last_aim, mut cause) =
        (None, system.origin(), Vec::new(), None, None);
    for _ in 0..ATTEMPTS {
        let Some(edge) = random.one_of(system.edges_from(state)) else { break };
        let events = system.edges[edge].events.iter().map(|&(goal, event)| (system.goals[goal].aim, event));
        let events: Vec<_> =
            events.filter(|(aim, _)| is_observable(machine, *aim) && !matches!(aim, Aim::Fires(_))).collect();
        let Some((aim, event)) = random.one_of(&events) else { continue };
        let Some(step) = pick(&mut system, &point, edge, event) else { continue };
        let excuse =
            cause.or(misses::of_step(&system, &system.edges[edge], &system.assignment(&point, &step.inputs)));
        let next = system.advance(&point, &step);
        path.push(step);
        if let Some((target, after)) = next {
            (state, point, last_aim, cause) = (Some(target), after, Some(aim), excuse);
        } else {
            replay(&system, &path, aim, excuse, tally);
            path.pop();
        }
    }
    last_aim.into_iter().for_each(|aim| replay(&system, &path, aim, cause, tally));
}

fn pick(system: &mut System<'_>, point: &[i128], edge: usize, event: Formula) -> Option<Move> {
    let (terms, mut known, mut solver) = (&mut system.terms, Substitution::new(), Solver::new());
    for (slot, &value) in system.slots.iter().zip(point) {
        Scalar::constant(terms, slot.variable, value).replace(slot.variable, &mut known);
    }
    let event = known.formula(terms, event);
    let answer = solver.check(terms, &[event], &Budget::new(UNITS_PER_STEP));
    (answer == Answer::Sat).then(|| Move { edge, inputs: solver.assignment() })
}

fn replay(system: &System<'_>, path: &[Move], aim: Aim, cause: Option<misses::Cause>, tally: &mut Tally) {
    tally.count("runs of a sample");
    let trace = Trace::of_path(system, path);
    if !trace.as_ref().is_some_and(|trace| meets(system.machine, trace, aim)) {
        let steps =
            trace.map(|trace| trace.steps.iter().map(|it| it.step.to_json().to_string()).collect::<Vec<_>>());
        let calls: Vec<_> = path
            .iter()
            .map(|it| (&system.machine[system.edges[it.edge].transition].name, system.edges[it.edge].actor))
            .collect();
        tally.miss("runs of a sample that do not replay", cause, &format!("{aim:?} by {calls:?}: {steps:?}"));
    }
}

/// Whether the run's last step meets `aim`, for any instance.
pub fn meets(machine: &Machine, trace: &Trace, aim: Aim) -> bool {
    let mut at_end = trace.instances_at_end(machine).flat_map(|end| claims_met(machine, &end, |_| true));
    Taken::last_of(trace).aims(machine).contains(&aim) || at_end.any(|met| met == aim)
}
