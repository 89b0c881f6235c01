//! Deciding formulas: an incremental solver for bounded integer arithmetic.
//!
//! batsat searches the Boolean structure, and an exact simplex checks the comparisons that it asserts.
//! Between searches, a candidate model is refined away if it is fractional or gets a product wrong.
//! None of this is trusted: [`certify`] returns a certificate for `vsm_logic::check`.

mod built_in;
mod encoder;
mod lattice;
mod outside;
mod partial_sums;
mod products;
pub mod relevance;
mod row;
mod shortcuts;
mod simplex;
mod theory;

use vsm_logic::{Assignment, Certificate, Formula, Terms, Variable};

use crate::budget::Budget;
use built_in::BuiltIn;
use outside::Session;
pub use outside::{Outside, OutsideError};

/// An incremental solver. Every call must pass the same arena, or a later clone of it.
pub struct Solver {
    backend: Backend,
}

enum Backend {
    BuiltIn(Box<BuiltIn>),
    Outside(Box<Session>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Sat,
    Unsat,
    /// The budget ran out, or an outside solver gave up or failed.
    Unknown,
}

/// An answer with its evidence.
#[derive(Clone, Debug)]
pub enum Certified {
    Unsat(Certificate),
    Sat(Assignment),
    Unknown,
}

/// Decides one formula with the built-in solver, recording why if it is unsatisfiable.
pub fn certify(terms: &mut Terms, formula: Formula, budget: &Budget) -> Certified {
    let mut solver = BuiltIn::new(true);
    solver.assert_clause(terms, &[formula]);
    match solver.check(terms, &[], budget) {
        Answer::Sat => Certified::Sat(solver.assignment()),
        Answer::Unsat => Certified::Unsat(solver.into_certificate()),
        Answer::Unknown => Certified::Unknown,
    }
}

impl Solver {
    pub fn new() -> Solver {
        Solver { backend: Backend::BuiltIn(Box::new(BuiltIn::new(false))) }
    }

    /// Starts another program, which is killed when the solver is dropped. Its work is charged by the
    /// clock, so its answers within a budget depend on timing.
    pub fn outside(program: Outside) -> Result<Solver, OutsideError> {
        Ok(Solver { backend: Backend::Outside(Box::new(Session::start(program)?)) })
    }

    /// Forgets every assertion, and the arena. An outside solver keeps its process.
    pub fn reset(&mut self) {
        match &mut self.backend {
            Backend::BuiltIn(_) => *self = Solver::new(),
            Backend::Outside(session) => session.reset(),
        }
    }

    pub fn assert(&mut self, terms: &mut Terms, formula: Formula) {
        self.assert_clause(terms, &[formula]);
    }

    pub fn assert_clause(&mut self, terms: &mut Terms, clause: &[Formula]) {
        match &mut self.backend {
            Backend::BuiltIn(solver) => solver.assert_clause(terms, clause),
            Backend::Outside(session) => {
                let formula = terms.any(clause.iter().copied());
                session.assert(terms, formula);
            }
        }
    }

    /// Whether the assertions and the assumptions can all hold.
    pub fn check(&mut self, terms: &mut Terms, assumptions: &[Formula], budget: &Budget) -> Answer {
        match &mut self.backend {
            Backend::BuiltIn(solver) => solver.check(terms, assumptions, budget),
            Backend::Outside(session) => session.check(terms, assumptions, budget),
        }
    }

    /// The model found by a check that answered `Sat`, until the next assertion or check.
    pub fn assignment(&self) -> Assignment {
        match &self.backend {
            Backend::BuiltIn(solver) => solver.assignment(),
            Backend::Outside(session) => session.assignment.clone(),
        }
    }

    /// One variable of [`Solver::assignment`].
    pub fn value(&self, terms: &Terms, variable: Variable) -> i128 {
        match &self.backend {
            Backend::BuiltIn(solver) => {
                solver.value(variable).unwrap_or_else(|| Assignment::new().get(terms, variable))
            }
            Backend::Outside(session) => session.assignment.get(terms, variable),
        }
    }

    /// After `Unsat`, those of the assumptions that suffice for it, in their given order.
    pub fn core(&self) -> &[Formula] {
        match &self.backend {
            Backend::BuiltIn(solver) => solver.core(),
            Backend::Outside(session) => &session.core,
        }
    }
}

impl Default for Solver {
    fn default() -> Solver {
        Solver::new()
    }
}
