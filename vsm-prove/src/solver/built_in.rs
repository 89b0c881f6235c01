//! The loop that alternates searching and refining.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use batsat::{Lit, SolverInterface, lbool};
use vsm_logic::{Assignment, Axiom, Certificate, Formula, Terms, Variable};

use super::encoder::{Encoder, Home};
use super::shortcuts::Shortcuts;
use super::theory::Search;
use super::{Answer, lattice, products};
use crate::budget::Budget;

/// The first search of a check pauses for shortcuts after this many long conflicts.
const FIRST_PAUSE: usize = 32;
/// Later pauses are further apart, up to this many.
const LAST_PAUSE: usize = 512;
/// A guess at the factors of products is given up after this many splits.
const SPLITS_PER_GUESS: usize = 16;

/// The factors of products are guessed at one refinement in this many.
const GUESS_PERIOD: usize = 4;
/// Lemmas bring in new products only after this many refinements.
const REFINEMENTS_BEFORE_GROWTH: usize = 4;

pub(super) struct BuiltIn {
    encoder: Encoder,
    must_stop: Arc<AtomicBool>,
    shortcuts: Shortcuts,
    /// The literals of the asserted clauses, and where each clause ends.
    assertions: (Vec<Formula>, Vec<usize>),
    nonlinear_atoms_with_columns: usize,
    core: Vec<Formula>,
}

/// What one check has tried so far.
struct Effort {
    long_conflict_limit: usize,
    splits: usize,
    splits_at_guess: usize,
    refinements: usize,
}

/// How one search ended.
enum Outcome {
    Unsat,
    Paused,
    /// The model is fractional, and this comparison or its negation excludes it.
    Split(Formula),
    /// The model gets a product wrong. The guesses would make those products linear.
    Refine {
        lemmas: Vec<Axiom>,
        guesses: Vec<Formula>,
    },
    Sat,
}

impl BuiltIn {
    pub fn new(wants_certificate: bool) -> BuiltIn {
        let must_stop = Arc::new(AtomicBool::new(false));
        BuiltIn {
            encoder: Encoder::new(Arc::clone(&must_stop), wants_certificate),
            must_stop,
            shortcuts: Shortcuts::default(),
            assertions: (Vec::new(), Vec::new()),
            nonlinear_atoms_with_columns: 0,
            core: Vec::new(),
        }
    }

    pub fn assert_clause(&mut self, terms: &mut Terms, clause: &[Formula]) {
        self.assertions.0.extend(clause);
        self.assertions.1.push(self.assertions.0.len());
        self.encoder.assert_clause(terms, clause);
    }

    pub fn check(&mut self, terms: &mut Terms, assumptions: &[Formula], budget: &Budget) -> Answer {
        self.core.clear();
        self.encoder.arithmetic.long_conflicts.clear();
        let given = assumptions.len();
        let mut literals: Vec<Lit> =
            assumptions.iter().map(|each| self.encoder.assumption(terms, *each)).collect();
        let mut effort =
            Effort { long_conflict_limit: FIRST_PAUSE, splits: 0, splits_at_guess: 0, refinements: 0 };
        while !budget.is_exhausted() {
            let outcome = self.search(terms, assumptions, &literals, &effort, budget);
            self.encoder.arithmetic.charge(budget);
            match outcome {
                Outcome::Sat => return Answer::Sat,
                Outcome::Unsat if literals[given..].iter().any(|guess| self.is_in_core(*guess)) => {
                    literals.truncate(given);
                }
                Outcome::Unsat => {
                    let used =
                        assumptions.iter().zip(&literals).filter(|(_, literal)| self.is_in_core(**literal));
                    self.core = used.map(|(assumption, _)| *assumption).collect();
                    return Answer::Unsat;
                }
                Outcome::Paused => {
                    self.shortcuts.learn(terms, &mut self.encoder);
                    effort.long_conflict_limit = LAST_PAUSE.min(effort.long_conflict_limit * 9 / 8);
                }
                Outcome::Split(comparison) => {
                    self.encoder.split_on(terms, comparison);
                    effort.splits += 1;
                    if effort.splits > effort.splits_at_guess + SPLITS_PER_GUESS {
                        literals.truncate(given);
                    }
                }
                Outcome::Refine { lemmas, guesses } => {
                    let added =
                        lemmas.into_iter().filter(|lemma| self.encoder.add_axiom(terms, *lemma)).count();
                    if added == 0 {
                        break;
                    }
                    literals.truncate(given);
                    literals.extend(guesses.into_iter().map(|guess| self.encoder.assumption(terms, guess)));
                    effort.splits_at_guess = effort.splits;
                    effort.refinements += 1;
                }
            }
        }
        Answer::Unknown
    }

    fn search(
        &mut self,
        terms: &mut Terms,
        assumptions: &[Formula],
        literals: &[Lit],
        effort: &Effort,
        budget: &Budget,
    ) -> Outcome {
        let Effort { long_conflict_limit, splits, refinements, .. } = *effort;
        self.nonlinear_atoms_with_columns =
            self.encoder.add_nonlinear_columns(terms, self.nonlinear_atoms_with_columns);
        self.must_stop.store(false, Ordering::Relaxed);
        let must_stop = Arc::clone(&self.must_stop);
        let Encoder { sat, arithmetic, .. } = &mut self.encoder;
        let mut search = Search { arithmetic, budget, long_conflict_limit, must_stop: &must_stop };
        let result = sat.solve_limited_preserving_trail_th(&mut search, literals);
        // Refinement looks at the bounds in force, so it comes before backtracking.
        let outcome = if result == lbool::FALSE {
            Outcome::Unsat
        } else if must_stop.load(Ordering::Relaxed) {
            Outcome::Paused
        } else if let Some(comparison) = lattice::split(terms, &mut self.encoder.arithmetic.simplex, splits) {
            Outcome::Split(comparison)
        } else {
            self.check_products(terms, assumptions, refinements)
        };
        let Encoder { sat, arithmetic, .. } = &mut self.encoder;
        sat.pop_model(&mut Search { arithmetic, budget, long_conflict_limit, must_stop: &must_stop });
        outcome
    }

    fn check_products(&mut self, terms: &mut Terms, assumptions: &[Formula], refinements: usize) -> Outcome {
        let wrong = products::wrong_products(terms, &self.encoder);
        if wrong.is_empty() || self.holds_regardless(terms, assumptions) {
            return Outcome::Sat;
        }
        let (guesses, mut lemmas) = if refinements % GUESS_PERIOD == 1 {
            products::guess(terms, &self.encoder, refinements / GUESS_PERIOD)
        } else {
            (Vec::new(), Vec::new())
        };
        lemmas.extend(products::refine(
            terms,
            &mut self.encoder,
            &wrong,
            refinements >= REFINEMENTS_BEFORE_GROWTH,
        ));
        Outcome::Refine { lemmas, guesses }
    }

    /// Whether the variables' values are a model even so, as they are when the wrong products do not matter.
    fn holds_regardless(&mut self, terms: &Terms, assumptions: &[Formula]) -> bool {
        self.encoder.arithmetic.simplex.work += 8 * self.encoder.sat.num_vars() as usize;
        let assignment = self.assignment();
        let mut evaluator = assignment.evaluator();
        let (literals, ends) = &self.assertions;
        let clauses = std::iter::once(&0).chain(ends).zip(ends).map(|(start, end)| &literals[*start..*end]);
        let mut clauses = assumptions.chunks(1).chain(clauses);
        clauses.all(|clause| clause.iter().any(|formula| evaluator.formula(terms, *formula)))
    }

    fn is_in_core(&self, assumption: Lit) -> bool {
        self.encoder.sat.unsat_core_contains_lit(!assumption)
    }

    pub fn assignment(&self) -> Assignment {
        let mut assignment = Assignment::new();
        for variable in self.encoder.variables.keys() {
            if let Some(value) = self.value(*variable) {
                assignment.set(*variable, value);
            }
        }
        assignment
    }

    /// `None` for a variable that the solver has not met.
    pub fn value(&self, variable: Variable) -> Option<i128> {
        match self.encoder.variables.get(&variable)? {
            Home::Literal(literal) => Some((self.encoder.sat.value_lit(*literal) == lbool::TRUE).into()),
            Home::Term(term) => self.encoder.atom_value(*term)?.to_i128(),
        }
    }

    pub fn core(&self) -> &[Formula] {
        &self.core
    }

    pub fn into_certificate(self) -> Certificate {
        self.encoder.into_certificate()
    }
}
