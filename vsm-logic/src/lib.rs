//! Formulas and the checker of vsm's proof certificates.
//!
//! Formulas are Boolean combinations of comparisons between bounded integers. They live in a [`Terms`]
//! arena, whose constructors simplify as they build. Nothing here searches for a proof.

mod arithmetic;
mod axiom;
mod certificate;
mod comparison;
mod connectives;
mod evaluation;
mod int;
mod linear;
mod propagation;
pub mod smtlib;
mod substitution;
mod terms;
mod traversal;

pub use axiom::Axiom;
pub use certificate::{Certificate, CertificateError, Step, check};
pub use evaluation::{Assignment, Evaluator};
pub use int::Int;
pub use linear::Linear;
pub use substitution::Substitution;
pub use terms::{Atom, AtomView, Formula, FormulaView, Term, Terms, Variable};
pub use traversal::Node;
