//! The term language, the built-in solver and the certificate checker.

mod basics;
mod brute_force;
mod certificates;
mod workloads;

use vsm_logic::{Certificate, Formula, Terms};
use vsm_prove::budget::Budget;
use vsm_prove::solver::{Certified, certify};

/// The checked certificate, or `None` with a checked model. The answer must come within so many units.
#[track_caller]
fn refute(terms: &mut Terms, formula: Formula, units: u64) -> Option<Certificate> {
    match certify(terms, formula, &Budget::new(units)) {
        Certified::Unsat(certificate) => {
            vsm_logic::check(terms, formula, &certificate).unwrap();
            Some(certificate)
        }
        Certified::Sat(assignment) => {
            assert!(assignment.evaluator().formula(terms, formula));
            None
        }
        Certified::Unknown => panic!("no answer in {units} units"),
    }
}
