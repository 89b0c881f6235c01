//! The prover and explorer of vsm machines. This crate is internal: depend on `vsm`.
//!
//! [`prove`] lowers a machine to a flat [`system`], has several engines search it side by side, replays
//! every run that they find on the evaluator, and checks the certificate of every proof.

mod admission;
pub mod budget;
mod engines;
pub mod explore;
mod export;
mod liveness;
pub mod lower;
mod mutate;
mod objections;
mod options;
mod proof;
mod prove;
mod reach;
mod recall;
mod repetition;
mod report;
mod samples;
mod search;
pub mod simulate;
pub mod solver;
pub mod system;
pub mod trace;
mod warnings;

pub use export::{Induction, Lemma, horn_clauses};
pub use mutate::{Mutation, MutationKind, mutate};
pub use options::{Options, Progress};
pub use prove::prove;
pub use reach::{Reach, reach};
pub use report::{Doubt, Finding, Method, PropertyReport, Report, Shortage, Verdict, Warning};
