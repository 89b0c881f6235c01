//! Decides a large conjunction from as few of its parts as it can.
//!
//! It begins with the small parts. A model of those is tried on the rest, and the smallest that it breaks come in next.
//! So a hard part that a question does not depend on is never even encoded.

use rustc_hash::{FxHashMap, FxHashSet};
use vsm_logic::{Assignment, Formula, FormulaView, Node, Terms};

use super::{Answer, Solver};
use crate::budget::Budget;

/// A formula with no more nodes than this is taken whole.
const SMALL_FORMULA: usize = 2_000;
/// A part is small if it has no more nodes than this, counting each as often as it is used.
const SMALL_PART: u64 = 300;

pub enum Decided {
    /// The conjunction of some of the parts is unsatisfiable.
    Unsat(Formula),
    Sat(Assignment),
    Unknown,
}

/// The operands of nested conjunctions, each once.
pub fn conjuncts(terms: &Terms, formula: Formula) -> Vec<Formula> {
    let (mut pending, mut seen, mut parts) = (vec![formula], FxHashSet::default(), Vec::new());
    while let Some(formula) = pending.pop() {
        match terms.view(formula) {
            _ if !seen.insert(formula) => {}
            FormulaView::And(operands) => pending.extend(operands),
            _ => parts.push(formula),
        }
    }
    parts
}

pub fn is_large(terms: &Terms, formula: Formula) -> bool {
    let seen = std::cell::Cell::new(0);
    terms.post_order([Node::Formula(formula)], |_| seen.replace(seen.get() + 1) > 4 * SMALL_FORMULA).len()
        > SMALL_FORMULA
}

pub fn decide(terms: &mut Terms, formulas: &[Formula], budget: &Budget) -> Decided {
    let (whole, mut solver) = (terms.all(formulas.iter().copied()), Solver::new());
    let (mut taken, mut waiting) = (formulas.to_vec(), Vec::new());
    if is_large(terms, whole) {
        let parts = conjuncts(terms, whole);
        let all: FxHashSet<_> = parts.iter().copied().collect();
        // A contract often repeats a guard.
        if parts.iter().any(|&part| conjuncts(terms, !part).iter().all(|it| all.contains(it))) {
            return Decided::Unsat(repeated(terms, &parts, &all));
        }
        let weights = weigh(terms, whole, budget);
        waiting = parts.into_iter().map(|part| (weights[&Node::Formula(part.positive())], part)).collect();
        waiting.sort_unstable();
        taken = waiting.extract_if(.., |(weight, _)| *weight <= SMALL_PART).map(|(_, part)| part).collect();
    }
    taken.iter().for_each(|&part| solver.assert(terms, part));
    let mut most = 1;
    loop {
        let model = match solver.check(terms, &[], budget) {
            Answer::Unsat => return Decided::Unsat(terms.all(taken)),
            Answer::Unknown => return Decided::Unknown,
            Answer::Sat => solver.assignment(),
        };
        let (mut evaluator, mut room) = (model.evaluator(), 0..most);
        let is_next = |(_, part): &mut (u64, Formula)| {
            !room.is_empty() && !evaluator.formula(terms, *part) && room.next().is_some()
        };
        let broken: Vec<_> = waiting.extract_if(.., is_next).map(|(_, part)| part).collect();
        if broken.is_empty() {
            return Decided::Sat(model);
        }
        budget.spend(waiting.len() as u64);
        broken.iter().for_each(|&part| solver.assert(terms, part));
        taken.extend(broken);
        most *= 2;
    }
}

/// A part that denies some others, together with those.
fn repeated(terms: &mut Terms, parts: &[Formula], all: &FxHashSet<Formula>) -> Formula {
    let with_denied = |&part: &Formula| {
        let denied = conjuncts(terms, !part);
        denied.iter().all(|it| all.contains(it)).then(|| [denied, vec![part]].concat())
    };
    let clashing = parts.iter().find_map(with_denied).unwrap_or_default();
    terms.all(clashing)
}

fn weigh(terms: &Terms, whole: Formula, budget: &Budget) -> FxHashMap<Node, u64> {
    let mut weights = FxHashMap::default();
    for node in terms.post_order([Node::Formula(whole)], |_| false) {
        let mut weight = 1_u64;
        terms.for_each_operand(node, |operand| weight = weight.saturating_add(weights[&operand.positive()]));
        weights.insert(node.positive(), weight);
    }
    budget.spend(weights.len() as u64 / 4);
    weights
}
