//! Sums that steps seem to leave as they are, such as all the tokens in a protocol, or a cost and what it is made of.

use vsm_core::model::StateId;
use vsm_core::types::Unit;
use vsm_logic::{Assignment, AtomView, Formula, Int, Node, Substitution, Term, Terms};

use super::affine::Equations;
use super::measures::{Quantities, indicator};
use crate::budget::Budget;
use crate::system::{Exit, Meaning, Scalar, Slot, System, variables_in};

const MAX_FEATURES: usize = 256;
const MAX_BALANCES: usize = 16;

/// `walks` are the configurations of real runs, in order.
pub fn find(
    system: &System<'_>,
    terms: &mut Terms,
    walks: &[Vec<(StateId, Assignment)>],
    budget: &Budget,
) -> Vec<Term> {
    let slots: Vec<&Slot> = system.slots.iter().filter(|slot| slot.is_relevant).collect();
    let exits = || system.edges.iter().filter(|edge| edge.source.is_some()).flat_map(|edge| &edge.exits);
    let quantities = Quantities::of(terms, &slots).0.into_iter();
    let mut features: Vec<_> =
        quantities.filter(|(_, (unit, key))| *unit != Unit::Time && key.is_none()).map(|it| it.0).collect();
    for flag in slots.iter().filter(|slot| slot.key.is_none() && matches!(slot.meaning, Meaning::Truth)) {
        let truth = terms.truth(flag.variable);
        features.push(indicator(terms, truth));
    }
    features.truncate(MAX_FEATURES);

    let mut equations = Equations::new(features.clone());
    equations.cover(|_| Int::ZERO);
    let cost = 1 + (features.len() * features.len()) as u64 / 64;
    for pair in walks.iter().flat_map(|walk| walk.windows(2)).take_while(|_| budget.spend(cost)) {
        let (mut before, mut after) = (pair[0].1.evaluator(), pair[1].1.evaluator());
        equations.cover(|feature| after.term(terms, feature) - before.term(terms, feature));
    }
    // The walks miss many steps of a large machine, but the change that a counting step makes can be read off.
    for exit in exits().take_while(|_| budget.spend(cost)) {
        let (mut before, mut after) = typical_step(system, terms, exit);
        let changes = features.iter().map(|&feature| {
            let (before, after) = (before.term(terms, feature), after.term(terms, feature));
            let change = terms.sub(after, before);
            Some((feature, terms.as_int(change)?.clone()))
        });
        if let Some(changes) = changes.collect::<Option<rustc_hash::FxHashMap<_, _>>>() {
            equations.cover(|feature| changes[&feature].clone());
        }
    }
    let mut balances = equations.sums(terms);
    balances.retain(|&sum| terms.linear(sum).parts.len() > 1);
    balances.truncate(MAX_BALANCES);
    exits().for_each(|exit| balances.extend(accumulated_products(system, terms, exit)));
    balances
}

/// The slots before and after `exit`, if it is for the least key, and each flag that it sets was not so before.
fn typical_step(system: &System<'_>, terms: &mut Terms, exit: &Exit) -> (Substitution, Substitution) {
    let (mut inputs, mut before, mut after) = (Substitution::new(), Substitution::new(), Substitution::new());
    let by_key = exit.updates.iter().filter(|(slot, _)| system.slots[slot.index()].is_by_key);
    for input in variables_in(terms, by_key.map(|(_, update)| update.node()))
        .into_iter()
        .filter(|&it| !system.is_slot(it))
    {
        let least = Assignment::new().get(terms, input);
        Scalar::constant(terms, input, least).replace(input, &mut inputs);
    }
    for &(slot, update) in &exit.updates {
        let update = update.substitute(terms, &mut inputs);
        update.replace(slot, &mut after);
        if let Scalar::Truth(truth @ (Formula::TRUE | Formula::FALSE)) = update {
            before.set_truth(slot, !truth);
        }
    }
    (before, after)
}

/// Where a step adds `input` to `used` and `paid * input / 100` to `refunded`, gives `refunded * 100 - paid * used`.
fn accumulated_products(system: &System<'_>, terms: &mut Terms, exit: &Exit) -> Vec<Term> {
    let (mut changes, mut totals) = (Vec::new(), Substitution::new());
    for &(slot, update) in &exit.updates {
        let (Scalar::Number(after), before) = (update, terms.number(slot)) else { continue };
        let change = terms.sub(after, before);
        let Some(atom) = terms.linear(change).as_atom() else { continue };
        match terms.atom(atom) {
            AtomView::Variable(input) if !system.is_slot(input) => totals.set_number(input, before),
            AtomView::Quotient(product, divisor) => {
                changes.extend(terms.as_constant(divisor).map(|it| (before, it, product)))
            }
            AtomView::Product(..) => changes.push((before, 1, change)),
            _ => {}
        }
    }
    let each = changes.into_iter().filter_map(|(slot, divisor, product)| {
        let (scaled, total) = (terms.scale(slot, divisor), totals.term(terms, product));
        let is_of_slots = variables_in(terms, [Node::Term(total)]).iter().all(|&it| system.is_slot(it));
        is_of_slots.then(|| terms.sub(scaled, total))
    });
    each.collect()
}
