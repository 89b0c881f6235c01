#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod catching;
mod effects;
mod rig;
mod steps;
#[cfg(feature = "sqlite")]
mod stores;
mod versions;

#[cfg(feature = "sqlite")]
use test_support::store_suite;
