//! The strongest checks of the exported proofs that can be had without Kani, Verus and Creusot themselves.
//!
//! They cover every example and case, some machines with awkward names and types, and random ones.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test's helpers may panic as it does")]

mod committed;
mod contracts;
mod corpus;
mod harnesses;
mod refusals;
mod rig;
mod solvers;
mod specifications;
mod tape;
