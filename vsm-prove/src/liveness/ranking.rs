//! Narrows down the steps that a waiting run could take again and again.
//!
//! Such a run in the end keeps to one group of steps that lead back to each other. Two arguments narrow a group:
//!
//! - A bounded number that none of its steps raises can fall only so often, so in the end no step changes it.
//! - If none of its steps takes a fair transition or makes it impossible, then in the end it is never possible.

use vsm_core::model::StateId;
use vsm_core::types::Unit;
use vsm_logic::{Formula, Substitution, Term, Terms};

use super::Attempt;
use super::eventually::Fair;
use crate::engines::Workspace;
use crate::search::Search;
use crate::solver::{Answer, Solver};
use crate::system::{Actor, EdgeId, Exit, Meaning, Slot, System};

/// Sums and differences are taken among this many numbers.
const MAX_PAIRED: usize = 6;
const UNITS_PER_CHECK: u64 = 100_000;

/// One exit, as far as it can still be part of an endless wait.
pub struct Step {
    pub edge: EdgeId,
    pub exit: usize,
    pub condition: Formula,
    states: [StateId; 2],
    after: Substitution,
    solver: Solver,
}

struct Narrowing<'n, 's> {
    attempt: &'n Attempt<'n, 'n>,
    workspace: &'n mut Workspace<'s>,
    /// What the arguments so far take never to happen.
    excluded: Vec<(EdgeId, Formula)>,
}

/// Gives the steps that are left, and whether the arguments have been certified.
pub fn endless_steps(
    attempt: &Attempt<'_, '_>,
    search: &mut Search<'_>,
    is_waiting: Formula,
    fair: &[Fair],
) -> (Vec<Step>, bool) {
    let narrow = |search: &mut Search<'_>| {
        let mut narrowing = Narrowing { attempt, workspace: &mut search.workspace, excluded: Vec::new() };
        (narrowing.run(is_waiting, fair), narrowing.excluded)
    };
    let (mut steps, mut excluded) = narrow(search);
    if !steps.is_empty() && search.guess_lemmas(attempt.budget.remaining() / 8) {
        (steps, excluded) = narrow(search);
    }
    (steps, search.certifies(excluded))
}

/// The numbers that some of `exits` change, each in both directions. The clock and the size of a store have bounds
/// that no real run gets near, so they are no measure of progress.
pub fn ranks<'e>(system: &System<'_>, terms: &mut Terms, exits: impl Iterator<Item = &'e Exit>) -> Vec<Term> {
    let changed: std::collections::BTreeSet<_> =
        exits.flat_map(|exit| &exit.updates).map(|(slot, _)| slot.index()).collect();
    let mut slots: Vec<&Slot> = changed.into_iter().map(|slot| &system.slots[slot]).collect();
    slots.retain(|slot| !matches!(slot.meaning, Meaning::Identity | Meaning::Quantity(Unit::Time)));
    slots.sort_by_key(|slot| !matches!(slot.meaning, Meaning::Quantity(_)));
    let (mut ranks, mut numbers) = (Vec::new(), Vec::new());
    for slot in slots {
        let term = terms.number(slot.variable);
        if !slot.is_total {
            ranks.extend([term, terms.neg(term)]);
            numbers.extend(
                (numbers.len() < MAX_PAIRED && matches!(slot.meaning, Meaning::Quantity(_))).then_some(term),
            );
        } else if !terms.bounds(term).0.is_negative() {
            ranks.push(term);
        }
    }
    for (index, &a) in numbers.iter().enumerate() {
        for &b in &numbers[..index] {
            let pair = [terms.add(a, b), terms.sub(a, b)];
            ranks.extend(pair.into_iter().flat_map(|term| [term, terms.neg(term)]));
        }
    }
    ranks
}

impl Narrowing<'_, '_> {
    fn run(&mut self, is_waiting: Formula, fair: &[Fair]) -> Vec<Step> {
        let (system, mut steps) = (self.workspace.system, Vec::new());
        for (id, edge) in system.edges.iter().enumerate().filter(|(_, edge)| edge.actor != Actor::Successor) {
            let Some(source) = edge.source else { continue };
            for (position, exit) in edge.exits.iter().enumerate() {
                let (mut after, terms) = (exit.substitution(), &mut self.workspace.terms);
                let still_waits = after.formula(terms, is_waiting);
                let condition = terms.all([exit.commits, is_waiting, still_waits]);
                let (states, solver) = ([source, exit.target], Solver::new());
                steps.extend((condition != Formula::FALSE).then_some(Step {
                    edge: id,
                    exit: position,
                    condition,
                    states,
                    after,
                    solver,
                }));
            }
        }
        let (mut pending, mut left) = (Vec::new(), Vec::new());
        for mut group in groups(steps) {
            for step in &mut group {
                let known = [self.workspace.known_before(step.edge), vec![step.condition]].concat();
                step.solver = self.workspace.solver_knowing(&known);
            }
            let anywhere = vec![Formula::TRUE; group.len()];
            pending.extend(self.restrict(group, anywhere));
        }
        while let Some(mut group) = pending.pop() {
            match self.by_fairness(&mut group, fair).or_else(|| self.by_rank(&mut group)) {
                Some(conditions) => pending.extend(self.restrict(group, conditions)),
                None => left.extend(group),
            }
        }
        left
    }

    fn can(&mut self, step: &mut Step, event: Formula) -> Answer {
        if event == Formula::FALSE {
            return Answer::Unsat;
        }
        step.solver.check(&mut self.workspace.terms, &[event], &self.attempt.budget.child(UNITS_PER_CHECK))
    }

    fn exclude(&mut self, step: &Step, event: Formula) {
        self.excluded.push((step.edge, self.workspace.terms.and(step.condition, event)));
    }

    /// Has each step keep to its condition, and drops those that cannot.
    fn restrict(&mut self, group: Vec<Step>, conditions: Vec<Formula>) -> Vec<Vec<Step>> {
        let kept = group.into_iter().zip(conditions).filter_map(|(mut step, condition)| {
            if self.can(&mut step, condition) == Answer::Unsat {
                self.exclude(&step, condition);
                return None;
            }
            step.condition = self.workspace.terms.and(step.condition, condition);
            step.solver.assert(&mut self.workspace.terms, condition);
            Some(step)
        });
        groups(kept.collect())
    }

    /// For each step there is an event that would spoil the argument, and one that the argument rules out in the end.
    fn argue(&mut self, group: &mut [Step], events: Vec<[Formula; 2]>) -> Option<Vec<Formula>> {
        let mut each = || {
            group.iter_mut().zip(&events).all(|(step, [spoils, _])| self.can(step, *spoils) == Answer::Unsat)
        };
        let is_sound = events.iter().any(|[_, ends]| *ends != Formula::FALSE) && each();
        (is_sound
            && group.iter_mut().zip(&events).any(|(step, [_, ends])| self.can(step, *ends) == Answer::Sat))
        .then_some(())?;
        group.iter().zip(&events).for_each(|(step, [spoils, _])| self.exclude(step, *spoils));
        Some(events.into_iter().map(|[_, ends]| !ends).collect())
    }

    fn by_rank(&mut self, group: &mut [Step]) -> Option<Vec<Formula>> {
        let system = self.workspace.system;
        let exits = group.iter().map(|step| &system.edges[step.edge].exits[step.exit]);
        let mut ranks = ranks(system, &mut self.workspace.terms, exits).into_iter();
        ranks.find_map(|rank| {
            self.attempt.budget.spend(group.len() as u64).then_some(())?;
            let terms = &mut self.workspace.terms;
            let events = group.iter_mut().map(|step| {
                let after = step.after.term(terms, rank);
                [terms.lt(rank, after), terms.lt(after, rank)]
            });
            let events = events.collect();
            self.argue(group, events)
        })
    }

    fn by_fairness(&mut self, group: &mut [Step], fair: &[Fair]) -> Option<Vec<Formula>> {
        let system = self.workspace.system;
        fair.iter().find_map(|fair| {
            let edge = |step: &Step| &system.edges[step.edge];
            (!group.iter().any(|step| fair.is_served_by(system, edge(step), &edge(step).exits[step.exit])))
                .then_some(())?;
            let terms = &mut self.workspace.terms;
            let events = group.iter_mut().map(|step| {
                let [before, after] = step.states.map(|state| fair.is_possible[state.index()]);
                let after = step.after.formula(terms, after);
                [terms.and(before, !after), terms.or(before, after)]
            });
            let events = events.collect();
            self.argue(group, events)
        })
    }
}

/// The steps within each strongly connected component of the states.
fn groups(steps: Vec<Step>) -> Vec<Vec<Step>> {
    let graph: petgraph::graphmap::DiGraphMap<_, ()> =
        steps.iter().map(|step| (step.states[0], step.states[1])).collect();
    let components = petgraph::algo::kosaraju_scc(&graph);
    let each = components
        .iter()
        .enumerate()
        .flat_map(|(position, states)| states.iter().map(move |state| (*state, position)));
    let component_of: rustc_hash::FxHashMap<_, _> = each.collect();
    let mut groups: Vec<Vec<Step>> = components.iter().map(|_| Vec::new()).collect();
    for step in steps {
        let [from, to] = step.states.map(|state| component_of[&state]);
        groups[from].extend((from == to).then_some(step));
    }
    groups.retain(|group| !group.is_empty());
    groups
}
