//! Proofs and formulas as text.

mod horn;
mod phrase;
mod smt;

pub use horn::horn_clauses;
pub use phrase::Phrase;
