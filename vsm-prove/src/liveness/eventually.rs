//! `eventually`. A run that waits for ever either comes to rest or goes on without end, so the proof rules out both.
//!
//! It rests where no timer is set and no assumed transition stays possible.

use vsm_core::eval::{self, Outcome};
use vsm_core::footprint::Footprint;
use vsm_core::model::{Liveness, StateId, TransitionId};
use vsm_core::time::LAST_NOW;
use vsm_logic::Formula;

use super::watched::Watched;
use super::{Attempt, Decision, loops, ranking};
use crate::engines::Workspace;
use crate::report::Method;
use crate::system::{Actor, Edge, Exit, Scalar, System};
use crate::trace::{Sequel, Trace};

/// A transition stays possible if it is possible in the calendar's last year, when every deadline has passed.
const LATE: i64 = LAST_NOW - 366 * 86_400_000;

/// A transition that a run does not pass over for ever.
pub struct Fair {
    pub transition: TransitionId,
    /// For each state, where it is surely possible.
    pub is_possible: Vec<Formula>,
}

impl Fair {
    /// A timer's wait is also over when its state is entered anew.
    pub fn is_served_by(&self, system: &System<'_>, edge: &Edge, exit: &Exit) -> bool {
        let is_restarted = exit.enters && system.machine[self.transition].after.is_some();
        edge.actor == Actor::Followed && (edge.transition == self.transition || is_restarted)
    }
}

pub fn decide(
    attempt: &Attempt<'_, '_>,
    mut watched: Watched<'_>,
    claim: &Liveness,
    holds: &[Formula],
) -> Option<Decision> {
    let (fair, knows_all_calls) = fair_transitions(attempt, &mut watched, claim);
    keep_waiting(&mut watched, claim, holds);
    let terms = &mut watched.system.terms;
    let is_waiting = terms.truth(watched.is_waiting);
    let rests = |state: usize| terms.all(fair.iter().map(|it| !it.is_possible[state]).chain([is_waiting]));
    let rests: Vec<_> = (0..holds.len()).map(rests).collect();
    let goal = watched.goal_of_entering(&rests);
    watched.system.set_goals(vec![goal]);
    watched
        .system
        .slice_keeping(&rests.iter().chain(holds).chain([&is_waiting]).copied().collect::<Vec<_>>());

    let (system, machine) = (&watched.system, attempt.machine);
    // Time alone can make a condition on a tally true.
    let can_refute = knows_all_calls && !Footprint::of_expression(machine, &claim.condition).reads_clock;
    let refuted = |trace: Trace| {
        (can_refute && waits(system, claim, &trace)).then(|| Decision::Broken(Box::new(trace)))
    };
    let mut search = attempt.search(system, 2);
    if search.trace_of(0).is_some() {
        attempt.shorten(&mut search);
        return refuted(search.trace_of(0)?.clone().followed_by(Sequel::Rest));
    }
    let (steps, is_checked) = ranking::endless_steps(attempt, &mut search, is_waiting, &fair);
    let mut methods = vec![search.method_of(0), is_checked.then_some(Method::Ranking)];
    if !steps.is_empty() {
        match loops::decide(attempt, &watched, &search, &steps, &fair)? {
            Decision::Broken(trace) => return refuted(*trace),
            Decision::Holds(method) => methods.push(Some(method)),
        }
    }
    let methods: Vec<_> = methods.into_iter().collect::<Option<_>>()?;
    let enumerated = methods.into_iter().find(|method| matches!(method, Method::Enumeration { .. }));
    Some(Decision::Holds(enumerated.unwrap_or(Method::Ranking)))
}

/// Also says whether the assumed transitions are possible nowhere else.
fn fair_transitions(
    attempt: &Attempt<'_, '_>,
    watched: &mut Watched<'_>,
    claim: &Liveness,
) -> (Vec<Fair>, bool) {
    let (machine, system) = (attempt.machine, &watched.system);
    let (mut workspace, mut fair, mut knows_all) = (Workspace::new(system), Vec::new(), true);
    for &transition in &claim.assumed {
        let mut is_possible = vec![Formula::FALSE; machine.states.len()];
        for (id, edge) in system.edges.iter().enumerate() {
            let is_its =
                edge.transition == transition && edge.actor == Actor::Followed && edge.failure.is_none();
            let Some(state) = edge.source.filter(|_| is_its) else { continue };
            let ways: Option<Vec<_>> = edge.exits.iter().map(|exit| attempt.takes(system, exit)).collect();
            let terms = &mut workspace.terms;
            let is_late = edge.inputs.now.filter(|_| machine[transition].after.is_none());
            let is_late = is_late.map_or(Formula::TRUE, |now| !terms.at_most(now, i128::from(LATE).into()));
            let succeeds = ways.map(|ways| terms.any(ways)).map(|it| terms.and(it, is_late));
            knows_all &= succeeds.is_some_and(|it| {
                attempt.add_enabling(&mut workspace, id, it, &mut is_possible[state.index()])
            });
        }
        fair.push(Fair { transition, is_possible });
    }
    let terms = std::mem::take(&mut workspace.terms);
    let System { edges, terms: own, .. } = &mut watched.system;
    *own = terms;
    // A timer that is assumed to succeed fails only where it must.
    for Fair { transition, is_possible } in fair.extract_if(.., |it| machine[it.transition].after.is_some()) {
        for edge in edges.iter_mut().filter(|edge| edge.transition == transition && edge.failure.is_some()) {
            for exit in &mut edge.exits {
                exit.commits = own.and(exit.commits, !is_possible[exit.target.index()]);
            }
        }
    }
    for (&transition, &slot) in &watched.is_set {
        let is_set = own.truth(slot);
        let in_state = |state: StateId| {
            if machine[transition].sources.contains(&state) { is_set } else { Formula::FALSE }
        };
        fair.push(Fair { transition, is_possible: machine.state_ids().map(in_state).collect() });
    }
    (fair, knows_all)
}

/// The wait begins with `start`, or in one of the claim's states, and ends where its condition holds.
fn keep_waiting(watched: &mut Watched<'_>, claim: &Liveness, holds: &[Formula]) {
    let System { edges, terms, .. } = &mut watched.system;
    let was_waiting = terms.truth(watched.is_waiting);
    for edge in edges {
        let is_start = edge.source.is_none() || edge.actor == Actor::Successor;
        for exit in &mut edge.exits {
            let begins = claim.states.as_ref().map_or(is_start, |states| states.contains(&exit.target));
            let is_owed = if begins || is_start { begins.into() } else { was_waiting };
            let is_met = exit.substitution().formula(terms, holds[exit.target.index()]);
            exit.updates.push((watched.is_waiting, Scalar::Truth(terms.and(is_owed, !is_met))));
        }
    }
}

/// Whether the evaluator agrees that the condition is owed at the end of the run, and has been throughout any loop.
fn waits(system: &System<'_>, claim: &Liveness, trace: &Trace) -> bool {
    let (mut since, machine) = (None, system.machine);
    for (position, step) in trace.steps.iter().enumerate() {
        let Outcome::Ok(commit) = &step.outcome else { continue };
        let now = &commit.configuration;
        let begins = claim.states.as_ref().map_or(position == 0, |states| states.contains(&now.state));
        since = since.or(begins.then_some(position)).filter(|_| !eval::holds(machine, now, &claim.condition));
    }
    let loop_start = if let Some(Sequel::Loop(from)) = trace.sequel { from } else { trace.steps.len() };
    trace.keeps_to(system) && since.is_some_and(|since| since < loop_start)
}
