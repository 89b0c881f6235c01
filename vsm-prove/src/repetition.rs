//! Finds runs that are too long for any search, by repeating the last few steps of a short one on the evaluator.
//!
//! Where instances share data, the whole short run is also repeated, by one new instance after another.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use vsm_core::eval::{self, Configuration, Outcome};
use vsm_core::model::TransitionId;
use vsm_core::{Machine, Type, Value};

use crate::budget::Budget;
use crate::engines::scout::{Position, Walker};
use crate::system::{Actor, Aim, Path, System};
use crate::trace::{Trace, TraceStep};

const WALKS: usize = 24;
const LONGEST_WALK: usize = 7;
const LONGEST_CYCLE: usize = 3;
/// The most steps that each new instance takes.
const LONGEST_LIFE: usize = 5;
/// Every cycle is taken this far first, so that one that never ends does not keep the others waiting.
const FIRST_STEPS: usize = 2_500;
const MOST_STEPS: usize = 250_000;
/// Each step of a run is checked against all its instances, so one with many must be shorter.
const MOST_STEPS_OF_SEVERAL: usize = 1_000;
const LONGEST_PLAIN_TEXT: usize = 8;

/// How a step changes from one round to the next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Drift {
    None,
    /// Each argument that can be is a text or number that no earlier round had.
    NewArguments,
    /// Each number is the largest of its type, so that few instances reach a limit.
    LargestNumbers,
}

/// A run that goes on with its steps from `from`, again and again. From 0, each round is a new instance's.
struct Cycle<'t> {
    steps: &'t [TraceStep],
    from: usize,
    drift: Drift,
}

/// For each of `aims` that is met, its position there and the run.
pub fn search(system: &System<'_>, aims: &[Aim], budget: &Budget) -> Vec<(usize, Trace)> {
    let (machine, walks) = (system.machine, walks(system, budget));
    let mut seen = FxHashSet::default();
    let endings: Vec<_> =
        walks.iter().flat_map(|it| &it.steps[1..]).filter(|it| seen.insert(it.call.transition)).collect();
    let mut cycles = Vec::new();
    for (length, drift) in (1..=LONGEST_CYCLE).flat_map(|it| [(it, Drift::None), (it, Drift::NewArguments)]) {
        let long_enough = walks.iter().filter(|walk| walk.steps.len() > length);
        cycles.extend(long_enough.map(|it| Cycle { steps: &it.steps, from: it.steps.len() - length, drift }));
    }
    let drifts = [Drift::LargestNumbers, Drift::None, Drift::NewArguments];
    for (drift, length) in
        drifts.into_iter().flat_map(|it| (1..=LONGEST_LIFE).map(move |length| (it, length)))
    {
        let beginnings = walks.iter().filter(|_| machine.has_shared_variables());
        let beginnings = beginnings.filter_map(|it| it.steps.get(..length));
        cycles.extend(beginnings.map(|steps| Cycle { steps, from: 0, drift }));
    }
    let mut found: Vec<(usize, Trace)> = Vec::new();
    for most in [FIRST_STEPS, MOST_STEPS] {
        let mut going_on = FxHashSet::default();
        cycles.retain(|cycle| {
            let open: Vec<_> = (0..aims.len()).filter(|at| found.iter().all(|(own, _)| own != at)).collect();
            if open.is_empty() || going_on.contains(&cycle.transitions()) || budget.is_exhausted() {
                return false;
            }
            let meets = |outcome: &Outcome| open.iter().any(|&at| aims[at].is_met_by(machine, outcome));
            let (length, end) = cycle.follow(machine, most, &meets, budget);
            let ends = |step: &&&TraceStep| {
                end.as_ref().and_then(|it| take(machine, it, step)).is_some_and(|it| meets(&it))
            };
            let last = endings.iter().find(ends).map(|step| TraceStep::clone(step));
            if end.is_none() || last.is_some() {
                let trace =
                    Trace::of_steps(machine, (0..length).map(|at| cycle.step(machine, at)).chain(last));
                let is_met =
                    |at: &&usize| trace.as_ref().is_some_and(|trace| trace.meets(machine, aims[**at]));
                let met: Vec<_> = open.iter().filter(is_met).copied().collect();
                found.extend(met.into_iter().filter_map(|at| Some((at, trace.clone()?))));
                return false;
            }
            length == most && going_on.insert(cycle.transitions())
        });
    }
    for (at, trace) in found.iter_mut().filter(|(_, trace)| trace.steps.len() <= MOST_STEPS_OF_SEVERAL) {
        if let Some(plainer) = with_short_texts(machine, trace).filter(|it| it.meets(machine, aims[*at])) {
            *trace = plainer;
        }
    }
    found
}

/// A walk picks texts of any length, which would fill every line of a long run.
fn with_short_texts(machine: &Machine, trace: &Trace) -> Option<Trace> {
    let mut short = BTreeMap::new();
    let steps = trace.steps.iter().cloned().map(|mut step| {
        for argument in &mut step.call.arguments {
            if matches!(argument, Value::Text(text) if text.len() > LONGEST_PLAIN_TEXT) {
                let next = Value::text(format!("t{}", short.len() + 1));
                *argument = short.entry(argument.clone()).or_insert(next).clone();
            }
        }
        step
    });
    Trace::of_steps(machine, steps)
}

/// Short real runs of one instance.
fn walks(system: &System<'_>, budget: &Budget) -> Vec<Trace> {
    let mut walker = Walker::new(system, 2);
    let each = (0..WALKS).take_while(|_| !budget.is_exhausted()).filter_map(|number| {
        walker.shuffle_preferences();
        let mut position = Position::origin(system);
        let path = (0..2 + number % (LONGEST_WALK - 1)).map_while(|_| walker.step(&mut position, budget));
        let path: Path = path.take_while(|it| system.edges[it.edge].actor == Actor::Followed).collect();
        Trace::of_path(system, &path)
    });
    each.filter(|trace| trace.end().is_some()).collect()
}

impl Cycle<'_> {
    fn transitions(&self) -> Vec<TransitionId> {
        let mut all: Vec<_> = self.steps[self.from..].iter().map(|step| step.call.transition).collect();
        all.dedup();
        all
    }

    fn step(&self, machine: &Machine, position: usize) -> TraceStep {
        let (round, at) = self.round_and_step(position);
        let mut step = self.steps[at].clone();
        self.drift(machine, &mut step.call, round);
        step
    }

    fn round_and_step(&self, position: usize) -> (usize, usize) {
        let (past, length) = (position.saturating_sub(self.from), self.steps.len() - self.from);
        (past / length, position.min(self.from) + past % length)
    }

    fn drift(&self, machine: &Machine, call: &mut eval::Call, round: usize) {
        if round == 0 || self.drift == Drift::None {
            return;
        }
        for (argument, parameter) in call.arguments.iter_mut().zip(&machine[call.transition].parameters) {
            let new = match (&*argument, parameter.field.ty.base()) {
                (_, Type::Number(number)) if self.drift == Drift::LargestNumbers => Value::Number(number.max),
                _ if self.drift == Drift::LargestNumbers => continue,
                (Value::Text(_), Type::Text(text)) if text.format.is_none() => Value::text(round.to_string()),
                (_, Type::Number(number)) => Value::Number(number.min.saturating_add(round as i128 - 1)),
                _ => continue,
            };
            if eval::misfit(machine, &new, &parameter.field.ty).is_none() {
                *argument = new;
            }
        }
    }

    /// Gives how many steps were taken, and where they led, unless the last of them `meets` an aim.
    fn follow(
        &self,
        machine: &Machine,
        most: usize,
        meets: &dyn Fn(&Outcome) -> bool,
        budget: &Budget,
    ) -> (usize, Option<Configuration>) {
        let (begin, most) = match self.from {
            0 => (1, most.min(MOST_STEPS_OF_SEVERAL)),
            from => (from, most),
        };
        let Outcome::Ok(first) = &self.steps[begin - 1].outcome else { return (0, None) };
        let (mut current, mut last_round) = (first.configuration.clone(), None);
        for position in begin..most {
            let (round, at) = self.round_and_step(position);
            let is_over =
                at == self.from && last_round.replace(current.clone()).is_some_and(|it| it == current);
            if is_over || !budget.spend(1 + current.variables.iter().map(size).sum::<u64>() / 8) {
                return (position, Some(current));
            }
            let mut call = self.steps[at].call.clone();
            self.drift(machine, &mut call, round);
            match self.steps[at].again(machine, &current, call) {
                Some(outcome) if meets(&outcome) => return (position + 1, None),
                Some(Outcome::Ok(commit)) => current = commit.configuration,
                _ => return (position, Some(current)),
            }
        }
        (most, Some(current))
    }
}

fn take(machine: &Machine, from: &Configuration, step: &TraceStep) -> Option<Outcome> {
    step.again(machine, from, step.call.clone())
}

/// A step may copy or show any of it, such as a whole tally at one key.
fn size(value: &Value) -> u64 {
    let entries = value.as_open().into_iter().flat_map(|open| open.entries().map(|(_, held)| held));
    let additions = value.as_tally().map_or(0, |tally| tally.iter().len() as u64);
    1 + 3 * additions + value.parts().iter().chain(entries).map(size).sum::<u64>()
}
