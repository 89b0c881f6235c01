//! The prover and explorer of vsm machines.

pub mod budget;
pub mod solver;
