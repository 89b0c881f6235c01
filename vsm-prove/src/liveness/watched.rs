//! A machine's system with what liveness must see besides: which timers have yet to fire, and how one can fail.
//!
//! A timer fires once for each entry into its state. If it is refused it is dropped, and if a query fails it is tried again.

use std::collections::BTreeMap;

use vsm_core::model::{PropertyId, StateId, TransitionId};
use vsm_core::types::Unit;
use vsm_logic::{Formula, Node, Terms, Variable};

use super::Attempt;
use crate::lower::lower_with_slots;
use crate::proof::Checker;
use crate::search::{Plan, Search};
use crate::system::{
    Actor, Aim, Edge, EdgeId, Exit, Failure, Goal, Meaning, Scalar, Slot, System, variables_in,
};

const UNITS_TO_SHORTEN: u64 = 60_000;

pub struct Watched<'m> {
    pub system: System<'m>,
    /// For each timer, that it has yet to fire.
    pub is_set: BTreeMap<TransitionId, Variable>,
    /// That a claim's condition is owed. Until it is given updates it is false.
    pub is_waiting: Variable,
    pub spares: Spares,
}

/// Slots that only the search for loops uses.
pub struct Spares {
    pub is_saved: Variable,
    pub saved_state: Variable,
    /// For each slot before these.
    pub copies: Vec<Variable>,
    /// For each transition, that the loop has been fair to it.
    pub is_fair: Vec<Variable>,
}

impl<'m> Watched<'m> {
    pub fn new(attempt: &Attempt<'_, 'm>) -> Option<Self> {
        let machine = attempt.machine;
        let declare = |terms: &mut Terms, slots: &mut Vec<Slot>| {
            let own_slots = slots.len();
            let timers = machine.transition_ids().filter(|&id| machine[id].after.is_some());
            let is_set: BTreeMap<_, _> = timers.map(|id| (id, add_slot(terms, slots, None, 0))).collect();
            let is_waiting = add_slot(terms, slots, None, 0);
            let originals: Vec<_> =
                slots.iter().map(|slot| (terms.range(slot.variable), slot.rest)).collect();
            let spares = Spares {
                copies: originals
                    .into_iter()
                    .map(|(range, rest)| add_slot(terms, slots, range, rest))
                    .collect(),
                is_saved: add_slot(terms, slots, None, 0),
                saved_state: add_slot(terms, slots, Some((0, machine.states.len() as i128)), 0),
                is_fair: machine.transitions.iter().map(|_| add_slot(terms, slots, None, 0)).collect(),
            };
            (own_slots, is_set, is_waiting, spares)
        };
        let (system, (own_slots, is_set, is_waiting, spares)) =
            lower_with_slots(machine, attempt.identities.clone(), attempt.extent, &attempt.budget, declare)?;
        let mut watched = Self { system, is_set, is_waiting, spares };
        (0..watched.system.edges.len()).for_each(|edge| watched.keep_timers(edge));
        watched.free_in_views(own_slots);
        Some(watched)
    }

    /// A lemma holds of another instance with that instance's own timers and wait, which can be any. `own_slots` is how
    /// many slots the machine itself has.
    fn free_in_views(&mut self, own_slots: usize) {
        let System { terms, slots, edges, .. } = &mut self.system;
        let mut by_position: Vec<Vec<(Variable, Scalar)>> = Vec::new();
        for (position, view) in edges.iter_mut().flat_map(|edge| edge.views.iter_mut().enumerate()) {
            if position == by_position.len() {
                let unknown = |slot: &Slot| {
                    let input = match terms.range(slot.variable) {
                        Some((min, max)) => terms.integer("watched()", min, max),
                        None => terms.boolean("watched()"),
                    };
                    (slot.variable, Scalar::of(terms, input))
                };
                by_position.push(slots[own_slots..].iter().map(unknown).collect());
            }
            view.values.extend(&by_position[position]);
        }
    }

    /// For each state, where the claim at `position` is met. `None` if the slots do not say.
    pub fn truths_of(&self, position: usize) -> Option<Vec<Formula>> {
        let truths: Vec<_> =
            self.system.locations.iter().map(|location| location.liveness[position]).collect();
        let read = variables_in(&self.system.terms, truths.iter().copied().map(Node::Formula));
        read.iter().all(|&variable| self.system.is_slot(variable)).then_some(truths)
    }

    fn keep_timers(&mut self, id: EdgeId) {
        let System { machine, terms, edges, locations, .. } = &mut self.system;
        let edge = &mut edges[id];
        if matches!(edge.actor, Actor::Other { .. }) {
            return;
        }
        let is_of = |timer: TransitionId, state: Option<StateId>| {
            state.is_some_and(|it| machine[timer].sources.contains(&it))
        };
        for exit in edge.exits.iter_mut().filter(|exit| exit.enters) {
            let timers = self.is_set.iter().filter(|(it, _)| {
                edge.source.is_none() || is_of(**it, edge.source) || is_of(**it, Some(exit.target))
            });
            let updates: Vec<_> = timers
                .map(|(it, slot)| (*slot, Scalar::Truth(is_of(*it, Some(exit.target)).into())))
                .collect();
            exit.updates.extend(updates);
        }
        let (Some(&slot), Some(state)) = (self.is_set.get(&edge.transition), edge.source) else { return };
        // A server takes timers in the order of their deadlines, but goes past one that waits for its host.
        let is_earlier = |timer: TransitionId| {
            let footprint = vsm_core::footprint::Footprint::of_transition(machine, timer);
            is_of(timer, edge.source)
                && machine[timer].after < machine[edge.transition].after
                && footprint.queries.is_empty()
                && footprint.effects.is_empty()
        };
        let mut is_next: Vec<_> =
            self.is_set.iter().filter(|(it, _)| is_earlier(**it)).map(|(_, it)| !terms.truth(*it)).collect();
        is_next.push(terms.truth(slot));
        let (is_next, spent) = (terms.all(is_next), (slot, Scalar::Truth(Formula::FALSE)));
        for exit in &mut edge.exits {
            (exit.commits, exit.finishes) =
                (terms.and(exit.commits, is_next), terms.and(exit.finishes, is_next));
            exit.updates.extend((!exit.enters).then_some(spent));
        }
        let timer = edge.clone();
        for (failure, updates) in [(Failure::Dropped, vec![spent]), (Failure::Retried, Vec::new())] {
            let commits = terms.and(timer.failures[failure as usize], is_next);
            if commits != Formula::FALSE {
                let (guards, finishes, idle_updates) = (commits, commits, Vec::new());
                let exit =
                    Exit { target: state, commits, guards, finishes, enters: false, updates, idle_updates };
                locations[state.index()].edges.push(edges.len());
                edges.push(Edge {
                    exits: vec![exit],
                    proceeds: commits,
                    failure: Some(failure),
                    ..timer.clone()
                });
            }
        }
    }

    /// The steps into a region, which has a formula for each state.
    pub fn goal_of_entering(&mut self, region: &[Formula]) -> Goal {
        let terms = &mut self.system.terms;
        let events = self.system.edges.iter().enumerate().map(|(id, edge)| {
            let ways = edge.exits.iter().map(|exit| {
                let arrives = exit.substitution().formula(terms, region[exit.target.index()]);
                terms.and(exit.commits, arrives)
            });
            let ways: Vec<_> = ways.collect();
            (id, terms.any(ways))
        });
        lapse(events.collect())
    }
}

pub fn lapse(mut events: Vec<(EdgeId, Formula)>) -> Goal {
    events.retain(|(_, event)| *event != Formula::FALSE);
    Goal { aim: Aim::Lapse(PropertyId::new(0)), events }
}

fn add_slot(terms: &mut Terms, slots: &mut Vec<Slot>, range: Option<(i128, i128)>, rest: i128) -> Variable {
    let (variable, meaning) = match range {
        Some((min, max)) => (terms.integer("watched()", min, max), Meaning::Quantity(Unit::INTEGER)),
        None => (terms.boolean("watched()"), Meaning::Truth),
    };
    let (field, key, family, is_by_key, is_total) = Default::default();
    slots.push(Slot { variable, meaning, rest, field, key, family, is_by_key, is_total, is_relevant: true });
    variable
}

impl Attempt<'_, '_> {
    /// Pursues the system's goals, with this share of the work that is left, until one is met or all are ruled out.
    pub fn search<'s>(&self, system: &'s System<'s>, share: u64) -> Search<'s> {
        let mut search = Search::new(system, &self.budget, Checker::new(None), self.options.enumerates);
        let until = self.budget.spent() + self.budget.remaining() / share;
        let goes_on =
            &|search: &Search<'_>| (0..system.goals.len()).all(|goal| search.trace_of(goal).is_none());
        let plan =
            Plan { pursues: &|_| true, shortens: &|_| false, until, trusts_enumeration: true, goes_on };
        search.pursue(&plan);
        search
    }

    pub fn shorten(&self, search: &mut Search<'_>) {
        let (pursues, until) =
            (&|_| false, self.budget.spent() + UNITS_TO_SHORTEN.min(self.budget.remaining() / 2));
        search.pursue(&Plan {
            pursues,
            shortens: &|_| true,
            until,
            trusts_enumeration: true,
            goes_on: &|_| true,
        });
    }
}
