#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod catching;
mod effects;
mod rig;
mod steps;
#[path = "../support/store_suite.rs"]
mod store_suite;
#[cfg(feature = "sqlite")]
mod stores;
mod versions;
