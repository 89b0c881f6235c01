//! Tests of the built binary.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as it does")]

mod cases;
#[path = "../support/mod.rs"]
mod support;
