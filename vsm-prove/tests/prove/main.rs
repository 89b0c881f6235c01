//! Tests of the prover that need nothing but Rust.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic as the test itself may")]

mod differential;
mod explorer;
mod solver;
