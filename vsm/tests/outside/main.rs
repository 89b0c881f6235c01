//! Tests that need other programs. They fail if one is missing.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as it does")]

mod building;
mod dependent;
mod misuse;
mod solvers;

use test_support::cli as support;
