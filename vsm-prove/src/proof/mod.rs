//! What a proof by induction consists of, and its checking.
//!
//! This file is trusted, with the lowering and `vsm-logic`: if every obligation of an [`Invariant`] is
//! unsatisfiable, its lemmas hold of every reachable configuration; and if every obligation of a goal is
//! too, no run meets that goal.

mod support;

use std::collections::BTreeSet;

use indexmap::IndexMap;
use rustc_hash::FxHashSet;
pub use support::Support;
use vsm_core::model::StateId;
use vsm_logic::{Formula, Terms};

use crate::budget::Budget;
use crate::solver::relevance::{Decided, conjuncts, decide, is_large};
use crate::solver::{Answer, Certified, Solver, certify};
use crate::system::{EdgeId, Goal, System};

/// Lemmas for each state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invariant(pub Vec<BTreeSet<Formula>>);

/// A step that would spoil the proof, and so must be unsatisfiable.
pub struct Obligation {
    pub edge: EdgeId,
    pub formula: Formula,
}

impl Invariant {
    pub fn empty(system: &System<'_>) -> Self {
        Self(vec![BTreeSet::new(); system.locations.len()])
    }

    /// Each lemma once, with the states in which it holds.
    pub fn by_lemma(&self) -> IndexMap<Formula, Vec<StateId>> {
        let mut lemmas = IndexMap::<_, Vec<_>>::new();
        for (state, own) in self.0.iter().enumerate() {
            own.iter().for_each(|&lemma| lemmas.entry(lemma).or_default().push(StateId::new(state)));
        }
        lemmas
    }

    /// The steps that would lead from a configuration that satisfies the lemmas to one that does not.
    pub fn obligations(&self, system: &System<'_>, terms: &mut Terms) -> Vec<Obligation> {
        let mut obligations = Vec::new();
        for (edge, each) in system.edges.iter().enumerate() {
            for exit in each.exits.iter().filter(|exit| !self.0[exit.target.index()].is_empty()) {
                let lemmas = terms.all(self.0[exit.target.index()].iter().copied());
                let afterwards = exit.substitution().formula(terms, lemmas);
                let breaks = terms.and(exit.commits, !afterwards);
                obligations.push(self.obligation(system, terms, edge, breaks));
            }
        }
        obligations
    }

    /// The steps that would meet `goal` from a configuration that satisfies the lemmas.
    pub fn obligations_of(&self, system: &System<'_>, terms: &mut Terms, goal: &Goal) -> Vec<Obligation> {
        goal.events.iter().map(|&(edge, event)| self.obligation(system, terms, edge, event)).collect()
    }

    fn obligation(&self, system: &System<'_>, terms: &mut Terms, edge: EdgeId, event: Formula) -> Obligation {
        let mut conditions = system.given(edge).to_vec();
        for state in system.edges[edge].assumed_states() {
            let lemmas = Vec::from_iter(self.0[state.index()].iter().copied());
            conditions.extend(system.edges[edge].assumed(terms, state, &lemmas));
        }
        Obligation { edge, formula: terms.all(conditions.into_iter().chain([event])) }
    }
}

/// Decides whether obligations are unsatisfiable, without trusting the built-in solver.
pub struct Checker {
    /// The solver that the user chose, whose word is taken.
    pub outside: Option<Solver>,
    discharged: FxHashSet<Formula>,
}

impl Checker {
    pub fn new(outside: Option<Solver>) -> Self {
        Self { outside, discharged: FxHashSet::default() }
    }

    pub fn discharges(&mut self, terms: &mut Terms, obligations: &[Obligation], budget: &Budget) -> bool {
        obligations.iter().all(|obligation| {
            let formula = obligation.formula;
            self.discharged.contains(&formula)
                || (self.refutes(terms, formula, budget) && self.discharged.insert(formula))
        })
    }

    fn refutes(&mut self, terms: &mut Terms, formula: Formula, budget: &Budget) -> bool {
        let Some(solver) = &mut self.outside else {
            let formula =
                if is_large(terms, formula) { needed_parts(terms, formula, budget) } else { formula };
            return matches!(
                certify(terms, formula, budget),
                Certified::Unsat(certificate) if vsm_logic::check(terms, formula, &certificate).is_ok()
            );
        };
        solver.reset();
        solver.assert(terms, formula);
        solver.check(terms, &[], budget) == Answer::Unsat
    }
}

/// A conjunction of some of the formula's parts, so that the whole is unsatisfiable if it is.
fn needed_parts(terms: &mut Terms, formula: Formula, budget: &Budget) -> Formula {
    let Decided::Unsat(needed) = decide(terms, &[formula], budget) else { return Formula::TRUE };
    let all: FxHashSet<_> = conjuncts(terms, formula).into_iter().collect();
    if conjuncts(terms, needed).iter().all(|part| all.contains(part)) {
        needed
    } else {
        clash(&all).unwrap_or(formula)
    }
}

/// False, if one part is the negation of another.
fn clash(parts: &FxHashSet<Formula>) -> Option<Formula> {
    parts.iter().any(|part| parts.contains(&!*part)).then_some(Formula::FALSE)
}
