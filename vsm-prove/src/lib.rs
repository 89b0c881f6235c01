//! The prover and explorer of vsm machines.

pub mod budget;
pub mod engines;
pub mod explore;
pub mod lower;
pub mod simulate;
pub mod solver;
pub mod system;
pub mod trace;
