//! What several test programs share. Random machines are in `test-random`.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

#[cfg(feature = "bindings")]
pub mod bound;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(unix)]
pub mod postgres;
#[cfg(feature = "bindings")]
pub mod sql_suite;
#[cfg(feature = "store")]
pub mod store_suite;
