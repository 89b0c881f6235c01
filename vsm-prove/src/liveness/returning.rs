//! `always reachable`. It works backwards from the condition to the configurations that have a way there.
//!
//! A way that takes too many steps to list is given by a rank: it is enough to get, without raising a bounded number, to a
//! step that lowers it. The claim holds if no run leaves the configurations so found. It is refuted by a run to
//! a region without the condition that no step leaves.

use vsm_core::model::StateId;
use vsm_core::time::LAST_NOW;
use vsm_logic::{Formula, Term};

use super::ranking::ranks;
use super::watched::{Watched, lapse};
use super::{Attempt, Decision};
use crate::engines::Workspace;
use crate::lower::Cell;
use crate::report::Method;
use crate::system::{Actor, Goal, System};
use crate::trace::Sequel;

/// How often a state's region may grow, beyond once for each state.
const PASSES: usize = 12;
/// Pairs are made among this many ranks.
const MAX_PAIRED: usize = 6;

/// `is_wanted` says in which states a counterexample may end.
pub fn decide(
    attempt: &Attempt<'_, '_>,
    mut watched: Watched<'_>,
    holds: &[Formula],
    is_wanted: &dyn Fn(StateId) -> bool,
) -> Option<Decision> {
    let system = &mut watched.system;
    system.set_goals(Vec::new());
    system.slice_keeping(holds);
    // Near the end of the calendar no timer is ever due, which is no fault of the machine.
    let clock = system.encoding.cells.get(&Cell::Clock).cloned().map(|clock| clock.term(&mut system.terms));
    let is_early =
        clock.map_or(Formula::TRUE, |clock| system.terms.at_most(clock, i128::from(LAST_NOW / 2).into()));
    let mut terms = std::mem::take(&mut system.terms);
    let singles = ranks(system, &mut terms, system.edges[1..].iter().flat_map(|edge| &edge.exits));
    system.terms = terms;
    let few = || singles.iter().copied().take(MAX_PAIRED).enumerate();
    let pairs =
        few().flat_map(|(i, a)| few().filter(move |(j, _)| i / 2 != j / 2).map(move |(_, b)| vec![a, b]));
    let is_long = system.machine.states.len() * PASSES + (attempt.budget.remaining() / 20_000) as usize;
    let with_ranks = singles.iter().map(|&rank| vec![rank]).chain(pairs).map(|rank| (rank, PASSES));
    let mut tries = [(Vec::new(), PASSES)].into_iter().chain(with_ranks).chain([(Vec::new(), is_long)]);
    tries.find_map(|(rank, passes)| {
        (!attempt.budget.is_exhausted()).then_some(())?;
        let mut workspace = Workspace::new(&watched.system);
        let mut ways = Ways { attempt, workspace: &mut workspace, passes };
        let mut covered = holds.to_vec();
        let is_closed = ways.extend(&mut covered, &rank) && rank.is_empty();
        let mut hopeful = covered.clone();
        let is_closed = is_closed || (!rank.is_empty() && ways.extend(&mut hopeful, &[]));
        let mut terms = std::mem::take(&mut workspace.terms);
        let [uncovered, mut lost] = [covered, hopeful.clone()]
            .map(|all| Vec::from_iter(all.into_iter().map(|it| terms.and(!it, is_early))));
        for (state, region) in attempt.machine.state_ids().zip(&mut lost) {
            *region = if is_closed && is_wanted(state) { *region } else { Formula::FALSE };
        }
        watched.system.terms = terms;
        let goals = [watched.goal_of_entering(&lost), watched.goal_of_entering(&uncovered)];
        settle(attempt, &watched.system, goals, &hopeful)
    })
}

fn settle(
    attempt: &Attempt<'_, '_>,
    system: &System<'_>,
    [lost, uncovered]: [Goal; 2],
    hopeful: &[Formula],
) -> Option<Decision> {
    let mut system = system.clone();
    let is_same = lost.events == uncovered.events;
    system.set_goals(vec![lost]);
    let mut search = attempt.search(&system, 3);
    let mut method = search.method_of(0).filter(|_| is_same);
    if search.trace_of(0).is_some() {
        attempt.shorten(&mut search);
        let (terms, mut escapes) = (&mut search.workspace.terms, Vec::new());
        for (id, edge) in system.edges.iter().enumerate().filter(|(_, edge)| edge.actor != Actor::Successor) {
            let Some(source) = edge.source else { continue };
            for exit in &edge.exits {
                let arrives = exit.substitution().formula(terms, hopeful[exit.target.index()]);
                escapes.push((id, terms.all([!hopeful[source.index()], exit.commits, arrives])));
            }
        }
        let trace = search.trace_of(0)?.clone().followed_by(Sequel::NoWay);
        // The evaluator cannot confirm where a run of an inexact system has got to, unless the state alone decides.
        let is_there = system.is_exact
            || trace.last_configuration().is_some_and(|it| hopeful[it.state.index()] == Formula::FALSE);
        return (is_there && trace.keeps_to(&system) && search.certifies(lapse(escapes).events))
            .then(|| Decision::Broken(Box::new(trace)));
    }
    drop(search);
    if !is_same {
        system.set_goals(vec![uncovered]);
        method = attempt.search(&system, 3).method_of(0);
    }
    method.map(|method| {
        Decision::Holds(if let Method::Enumeration { .. } = method { method } else { Method::Ranking })
    })
}

struct Ways<'w, 's> {
    attempt: &'w Attempt<'w, 'w>,
    workspace: &'w mut Workspace<'s>,
    passes: usize,
}

impl Ways<'_, '_> {
    /// Adds the configurations with a step into `regions`, or one that lowers the `rank`, whose first number counts most.
    /// With a rank, no other step may raise it but one to where the regions began. Says whether no more can be added.
    fn extend(&mut self, regions: &mut [Formula], rank: &[Term]) -> bool {
        let (system, goal) = (self.workspace.system, regions.to_vec());
        let (arrivals, mut is_whole) = (system.arrivals(), true);
        let mut pending: std::collections::BTreeSet<usize> = (0..regions.len()).collect();
        for _ in 0..self.passes + regions.len() {
            for target in std::mem::take(&mut pending).into_iter().rev() {
                for &(id, exit) in &arrivals[target] {
                    let edge = &system.edges[id];
                    let Some(source) =
                        edge.source.filter(|_| edge.actor == Actor::Followed).map(StateId::index)
                    else {
                        continue;
                    };
                    let Some(takes) =
                        self.attempt.takes(system, exit).filter(|_| !self.attempt.budget.is_exhausted())
                    else {
                        return false;
                    };
                    let (terms, mut after) = (&mut self.workspace.terms, exit.substitution());
                    let mut is_nearer = after.formula(terms, regions[target]);
                    for &number in rank.iter().rev() {
                        let next = after.term(terms, number);
                        let (falls, rises) = (terms.lt(next, number), terms.lt(number, next));
                        let is_level = terms.and(!rises, is_nearer);
                        is_nearer = terms.or(falls, is_level);
                    }
                    let is_there = after.formula(terms, goal[target]);
                    let helps = terms.or(is_there, is_nearer);
                    let (helps, before) = (terms.and(takes, helps), regions[source]);
                    is_whole &= self.attempt.add_enabling(self.workspace, id, helps, &mut regions[source]);
                    pending.extend((regions[source] != before).then_some(source));
                }
            }
            if pending.is_empty() {
                return is_whole;
            }
        }
        false
    }
}
