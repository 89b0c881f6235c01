//! Guesses many lemmas, then drops each one that some step can break until the rest hold each other up.
//!
//! Every state begins as unreachable. Each configuration that the solver finds just outside a state's
//! guesses weakens them, so they only ever grow to cover what a step from covered ground can reach.

mod affine;
mod guesses;
mod harvest;
mod measures;

use std::collections::BTreeSet;

use guesses::Guesses;
use harvest::Harvest;
use rustc_hash::FxHashSet;
use vsm_core::model::StateId;
use vsm_logic::{Formula, Terms};

use super::{Board, Engine, Findings, Lemma, Ration, Workspace};
use crate::budget::Budget;
use crate::solver::{Answer, Solver};
use crate::system::{EdgeId, Exit, System};

/// A check that needs more work than this is given up, along with the guesses that made it hard.
const UNITS_PER_CHECK: u64 = 150_000;

/// How much is guessed. Each level starts afresh from the lemmas of those before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// The machine's own conditions, and implications between related flags and variants.
    Conditions,
    /// Bounds, remainders and equations among numbers.
    Numbers,
    /// Implications and equations that mix the two.
    Mixtures,
}

pub struct Houdini<'s> {
    workspace: Workspace<'s>,
    levels: std::array::IntoIter<Level, 3>,
    attempt: Option<Attempt>,
}

struct Attempt {
    level: Level,
    harvest: Harvest,
    /// For each state; `None` while nothing reaches it.
    guesses: Vec<Option<Guesses>>,
    /// The edges whose sources have changed since they were last checked.
    unchecked: BTreeSet<EdgeId>,
    last_checked: EdgeId,
}

impl<'s> Houdini<'s> {
    pub fn new(system: &'s System<'s>) -> Self {
        let levels = [Level::Conditions, Level::Numbers, Level::Mixtures].into_iter();
        Self { workspace: Workspace::new(system), levels, attempt: None }
    }
}

impl Engine for Houdini<'_> {
    fn advance(&mut self, board: &Board<'_>, ration: &Ration) -> Findings {
        self.workspace.catch_up(board);
        let (workspace, mut findings) = (&mut self.workspace, Findings::default());
        if self.attempt.is_none() && !board.open.is_empty() {
            self.attempt = self.levels.next().map(|level| Attempt {
                level,
                harvest: Harvest::gather(workspace, board.open, &ration.budget),
                guesses: workspace.system.locations.iter().map(|_| None).collect(),
                unchecked: [0].into(),
                last_checked: 0,
            });
        }
        while let Some(attempt) = &mut self.attempt
            && !ration.is_spent()
        {
            // Going round the edges in turn lets a change travel far before any edge is checked again.
            let next = attempt.unchecked.range(attempt.last_checked + 1..).chain(&attempt.unchecked).next();
            if let Some(&edge) = next {
                attempt.check(workspace, edge, &ration.budget);
            } else {
                findings.lemmas = attempt.lemmas(workspace);
                self.attempt = None;
            }
        }
        findings.is_finished = self.attempt.is_none() && self.levels.len() == 0;
        findings
    }

    fn terms(&self) -> &Terms {
        &self.workspace.terms
    }
}

impl Attempt {
    fn check(&mut self, workspace: &mut Workspace<'_>, id: EdgeId, budget: &Budget) {
        self.unchecked.remove(&id);
        self.last_checked = id;
        let edge = &workspace.system.edges[id];
        let mut solver = workspace.solver_at(edge.source);
        let assumed = edge.source.map(|state| self.claims(&mut workspace.terms, state)).unwrap_or_default();
        assumed.iter().for_each(|&claim| solver.assert(&mut workspace.terms, claim));
        let assumed = assumed.into_iter().chain(workspace.known(edge.source).iter().copied()).collect();
        for exit in &edge.exits {
            if self.cover(workspace, &mut solver, &assumed, exit, budget) {
                self.unchecked.extend(workspace.system.edges_from(Some(exit.target)));
            }
        }
    }

    /// Weakens the target's guesses until `exit` keeps them all. Says whether any changed.
    fn cover(
        &mut self,
        workspace: &mut Workspace<'_>,
        solver: &mut Solver,
        assumed: &FxHashSet<Formula>,
        exit: &Exit,
        budget: &Budget,
    ) -> bool {
        let (mut substitution, mut has_changed) = (exit.substitution(), false);
        while !budget.is_exhausted() {
            let terms = &mut workspace.terms;
            let claims = self.claims(terms, exit.target);
            budget.spend(claims.len() as u64 / 2);
            let afterwards = claims.into_iter().map(|claim| substitution.formula(terms, claim));
            let afterwards: Vec<_> = afterwards.filter(|claim| !assumed.contains(claim)).collect();
            let is_broken = !terms.all(afterwards);
            let answer = solver.check(terms, &[exit.commits, is_broken], &budget.child(UNITS_PER_CHECK));
            if answer == Answer::Unsat {
                break;
            }
            has_changed = true;
            let guesses = self.guesses[exit.target.index()].get_or_insert_with(|| {
                Guesses::new(workspace, &self.harvest, exit.target, self.level, budget)
            });
            if answer == Answer::Unknown {
                guesses.give_up_hardest();
                continue;
            }
            let before = solver.assignment();
            let (mut after, mut evaluator) = (before.clone(), before.evaluator());
            for (slot, update) in &exit.updates {
                after.set(*slot, update.value(&workspace.terms, &mut evaluator).unwrap_or_default());
            }
            guesses.cover(&workspace.terms, &after, budget);
        }
        has_changed
    }

    fn claims(&mut self, terms: &mut Terms, state: StateId) -> Vec<Formula> {
        self.guesses[state.index()]
            .as_mut()
            .map_or_else(|| vec![Formula::FALSE], |guesses| guesses.claims(terms).to_vec())
    }

    fn lemmas(&mut self, workspace: &mut Workspace<'_>) -> Vec<Lemma> {
        let states = workspace.system.machine.state_ids();
        let each = states.map(|state| (state, self.claims(&mut workspace.terms, state)));
        each.flat_map(|(state, claims)| claims.into_iter().map(move |formula| Lemma { state, formula }))
            .collect()
    }
}
