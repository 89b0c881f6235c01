//! The strongest checks of the exported proofs that can be had without Kani, Verus and Creusot themselves.
//!
//! They cover every example and case, some machines with awkward names and types, and random ones.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test's helpers may panic as it does")]

mod committed;
mod contracts;
mod corpus;
#[path = "../../vsm-prove/tests/prove/differential/generator/mod.rs"]
#[allow(dead_code, reason = "it is shared with the prover's tests")]
mod generator;
mod harnesses;
#[path = "../../vsm-prove/tests/support/random_formula.rs"]
#[allow(dead_code, reason = "it is shared with the prover's tests")]
mod random_formula;
mod rig;
mod solvers;
mod specifications;
mod tape;
#[path = "../../vsm-prove/tests/prove/differential/values.rs"]
#[allow(dead_code, reason = "it is shared with the prover's tests")]
mod values;
#[path = "../../vsm-prove/tests/prove/differential/world.rs"]
#[allow(dead_code, reason = "it is shared with the prover's tests")]
mod world;

use corpus::compile;
