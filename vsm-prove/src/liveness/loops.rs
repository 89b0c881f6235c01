//! Looks for a fair loop among the steps that ranking has left, or proves that there is none.
//!
//! A step may save its configuration, and the goal is to come back to that one, having been fair on the way. The compared
//! slots have finitely many values, so every endless fair wait has such a stretch.

use vsm_core::eval::Configuration;
use vsm_core::types::Unit;
use vsm_logic::{Formula, Node, Variable};

use super::eventually::Fair;
use super::ranking::Step;
use super::watched::{Watched, lapse};
use super::{Attempt, Decision};
use crate::search::Search;
use crate::system::{Meaning, Scalar, System, variables_in};
use crate::trace::{Sequel, Trace};

/// Whole weeks, so that a loop that keeps to office hours still does.
const CENTURY: i128 = 5_218 * 7 * 86_400_000;

pub fn decide(
    attempt: &Attempt<'_, '_>,
    watched: &Watched<'_>,
    earlier: &Search<'_>,
    steps: &[Step],
    fair: &[Fair],
) -> Option<Decision> {
    let mut system = System { terms: earlier.workspace.terms.clone(), ..watched.system.clone() };
    let (spares, terms) = (&watched.spares, &mut system.terms);
    let is_compared = |slot: &&crate::system::Slot| {
        slot.is_relevant && !slot.is_total && !matches!(slot.meaning, Meaning::Quantity(Unit::Time))
    };
    let pairs = system.slots.iter().zip(&spares.copies);
    let pairs: Vec<(Variable, Variable)> =
        pairs.filter(|(slot, _)| is_compared(slot)).map(|(slot, copy)| (slot.variable, *copy)).collect();
    let (was_saved, saves) = (terms.truth(spares.is_saved), terms.boolean("saves()"));
    let wants_saving = terms.truth(saves);
    let wants_saving = terms.or(was_saved, wants_saving);
    let mut events = Vec::new();
    for (id, edge) in system.edges.iter_mut().enumerate() {
        let mut ways = Vec::new();
        for position in 0..edge.exits.len() {
            let step = steps.iter().find(|step| (step.edge, step.exit) == (id, position));
            let is_saved = terms.and(step.map_or(Formula::FALSE, |step| step.condition), wants_saving);
            let (exit, source) = (&edge.exits[position], edge.source.map_or(0, |state| state.index()));
            let [source_state, target_state] =
                [source, exit.target.index()].map(|it| Scalar::Number(terms.constant(it as i128)));
            let mut kept = vec![(spares.saved_state, source_state, target_state)];
            let mut after = exit.substitution();
            for &(slot, copy) in &pairs {
                let value = Scalar::of(terms, slot);
                kept.push((copy, value, value.substitute(terms, &mut after)));
            }
            let (mut updates, mut closes) =
                (vec![(spares.is_saved, Scalar::Truth(is_saved))], vec![exit.commits, is_saved]);
            for (copy, before, after) in kept {
                let (own, rest) =
                    (Scalar::of(terms, copy), Scalar::constant(terms, copy, system.slots[copy.index()].rest));
                let saved = Scalar::select(terms, was_saved, own, before);
                closes.push(saved.equals(terms, after));
                updates.push((copy, Scalar::select(terms, is_saved, saved, rest)));
            }
            for each in fair {
                let slot = spares.is_fair[each.transition.index()];
                let is_served = each.is_served_by(&watched.system, edge, exit).into();
                let is_fair = [terms.truth(slot), is_served, !each.is_possible[source]];
                closes.push(terms.any(is_fair));
                updates.push((slot, Scalar::Truth(terms.and(is_saved, closes[closes.len() - 1]))));
            }
            ways.push(terms.all(closes));
            edge.exits[position].updates.extend(updates);
        }
        events.push((id, terms.any(ways)));
    }
    system.set_goals(vec![lapse(events)]);
    system.slice();

    let mut search = attempt.search(&system, 1);
    if let Some(method) = search.method_of(0) {
        return Some(Decision::Holds(method));
    }
    attempt.shorten(&mut search);
    let trace = search.trace_of(0)?;
    let (mut point, mut from) = (system.origin(), 0);
    for (position, step) in trace.path.iter().enumerate() {
        from = if point[spares.is_saved.index()] == 0 { position } else { from };
        point = system.advance(&point, step)?.1;
    }
    goes_round_again(&system, trace, from)
        .then(|| Decision::Broken(Box::new(trace.clone().followed_by(Sequel::Loop(from)))))
}

/// Times were not compared, so the loop is run again a century later. An inexact system leaves out other data too, and
/// there the evaluator must come back to the very same.
fn goes_round_again(system: &System<'_>, trace: &Trace, from: usize) -> bool {
    let mut path = trace.path.clone();
    path.extend_from_within(from..);
    for step in &mut path[trace.path.len()..] {
        for now in variables_in(&system.terms, system.edges[step.edge].inputs.now.map(Node::Term)) {
            step.inputs.set(now, step.inputs.get(&system.terms, now) + CENTURY);
        }
    }
    let Some(twice) = Trace::of_path(system, &path).filter(|twice| twice.keeps_to(system)) else {
        return false;
    };
    let timeless =
        |it: Option<&Configuration>| it.map(|it| Configuration { now: 0, entered: 0, ..it.clone() });
    let [first, second] =
        [from, trace.path.len()].map(|position| timeless(twice.steps[position].before.as_ref()));
    let is_same_way = |at: usize| {
        twice.steps[at].call.transition == twice.steps[at + trace.path.len() - from].call.transition
            && twice.steps[at].before.as_ref().map(|it| it.state)
                == twice.steps[at + trace.path.len() - from].before.as_ref().map(|it| it.state)
    };
    (from..trace.path.len()).all(is_same_way) && (system.is_exact || first == second)
}
