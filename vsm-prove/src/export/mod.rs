//! Proofs and formulas as text.

mod horn;
mod induction;
mod phrase;
mod smt;
mod text_classes;

pub use horn::horn_clauses;
pub use induction::{Induction, Lemma};
pub use phrase::Phrase;
