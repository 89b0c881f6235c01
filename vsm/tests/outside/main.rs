//! Tests of the built binary that need other programs. They fail if one is missing.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as it does")]

mod solvers;
#[path = "../support/mod.rs"]
mod support;
