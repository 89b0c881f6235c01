//! Tests on text as regular languages, and the automaton that decides them.

mod alphabet;
mod automaton;
pub mod patterns;

pub use automaton::{Automaton, Class, Counts, MANY, Undecidable};
