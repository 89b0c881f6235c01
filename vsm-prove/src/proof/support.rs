//! Picks, from all the lemmas that were found, the few that a proof needs.

use std::collections::{BTreeMap, BTreeSet};

use vsm_core::model::StateId;
use vsm_logic::{Formula, Node};

use super::Invariant;
use crate::budget::Budget;
use crate::engines::Workspace;
use crate::solver::relevance::{Decided, conjuncts, decide, is_large};
use crate::solver::{Answer, Solver};
use crate::system::{EdgeId, Goal};

/// Larger cores are taken as they come.
const MAX_MINIMISED: usize = 24;
const UNITS_TO_MINIMISE: u64 = 20_000;

pub struct Support<'w, 's> {
    workspace: &'w mut Workspace<'s>,
    budget: &'w Budget,
    invariant: Invariant,
    /// Chosen lemmas whose own support has not been chosen yet.
    unsupported: BTreeMap<StateId, BTreeSet<Formula>>,
}

impl<'w, 's> Support<'w, 's> {
    pub fn new(workspace: &'w mut Workspace<'s>, invariant: Invariant, budget: &'w Budget) -> Self {
        Self { workspace, budget, invariant, unsupported: BTreeMap::new() }
    }

    /// Adds what rules `goal` out, and says whether that takes any lemma.
    pub fn add(&mut self, goal: &Goal) -> bool {
        let (system, mut takes_lemmas) = (self.workspace.system, false);
        for &(edge, event) in &goal.events {
            let without_lemmas: Vec<_> = system.given(edge).iter().copied().chain([event]).collect();
            let budget = self.budget.child(UNITS_TO_MINIMISE);
            if !matches!(decide(&mut self.workspace.terms, &without_lemmas, &budget), Decided::Unsat(_)) {
                takes_lemmas = true;
                self.rule_out(edge, event);
            }
        }
        takes_lemmas
    }

    /// Adds what keeps the chosen lemmas true, and so on.
    pub fn close(mut self) -> Invariant {
        let arrivals = self.workspace.system.arrivals();
        while let Some((state, lemmas)) = self.unsupported.pop_last() {
            for &(edge, exit) in &arrivals[state.index()] {
                let terms = &mut self.workspace.terms;
                let all = terms.all(lemmas.iter().copied());
                let afterwards = exit.substitution().formula(terms, all);
                let breaks = terms.and(exit.commits, !afterwards);
                self.rule_out(edge, breaks);
            }
        }
        self.invariant
    }

    fn rule_out(&mut self, edge: EdgeId, event: Formula) {
        let system = self.workspace.system;
        if event == Formula::FALSE || system.edges[edge].source.is_none() {
            return;
        }
        // Each lemma that is not chosen yet, by all that it says before this step.
        let (mut facts, mut spare, mut lemmas) = (system.given(edge).to_vec(), Vec::new(), BTreeMap::new());
        for state in system.edges[edge].assumed_states() {
            let (chosen, found) =
                (&self.invariant.0[state.index()], self.workspace.lemmas_of(state).to_vec());
            let terms = &mut self.workspace.terms;
            facts.extend(system.edges[edge].assumed(terms, state, &Vec::from_iter(chosen.iter().copied())));
            for lemma in found.into_iter().filter(|lemma| !chosen.contains(lemma)) {
                let said = system.edges[edge].assumed(terms, state, &[lemma]);
                let said = terms.all(said);
                spare.extend(lemmas.insert(said, (state, lemma)).is_none().then_some(said));
            }
        }
        let (terms, mut solver) = (&mut self.workspace.terms, Solver::new());
        facts.push(event);
        let with_spares = terms.all(facts.iter().chain(&spare).copied());
        if is_large(terms, with_spares)
            && let Decided::Unsat(needed) = decide(terms, &[with_spares], self.budget)
        {
            let needed: BTreeSet<_> = conjuncts(terms, needed).into_iter().collect();
            let is_needed = |part: &Formula| needed.contains(part) || needed.contains(&Formula::FALSE);
            facts = facts.into_iter().flat_map(|fact| conjuncts(terms, fact)).filter(is_needed).collect();
            spare.retain(|&lemma| conjuncts(terms, lemma).iter().any(is_needed));
        }
        facts.into_iter().for_each(|fact| solver.assert(terms, fact));
        if solver.check(terms, &[], &self.budget.child(UNITS_TO_MINIMISE)) == Answer::Unsat {
            return;
        }
        // The solver leans on earlier assumptions, so the simplest go first.
        spare.sort_by_cached_key(|&lemma| terms.post_order([Node::Formula(lemma)], |_| false).len());
        if solver.check(terms, &spare, self.budget) == Answer::Unsat {
            spare = solver.core().to_vec();
        }
        let budget = self.budget.child(UNITS_TO_MINIMISE);
        for lemma in spare.clone().into_iter().rev().take(MAX_MINIMISED) {
            let others: Vec<_> = spare.iter().copied().filter(|&other| other != lemma).collect();
            if others.len() < spare.len() && solver.check(terms, &others, &budget) == Answer::Unsat {
                spare = solver.core().to_vec();
            }
        }
        for &(state, lemma) in spare.iter().filter_map(|said| lemmas.get(said)) {
            self.invariant.0[state.index()].insert(lemma);
            self.unsupported.entry(state).or_default().insert(lemma);
        }
    }
}
