#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod bindings;
#[path = "../support/bound.rs"]
mod bound;
mod effects;
mod import;
mod rig;
#[cfg(feature = "sqlite")]
#[path = "../support/sql_suite.rs"]
mod sql_suite;
mod steps;
#[path = "../support/store_suite.rs"]
mod store_suite;
#[cfg(feature = "sqlite")]
mod stores;
mod versions;
