#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod catching;
mod collections;
mod costs;
mod disclosure;
mod doubts;
mod effects;
#[cfg(feature = "sqlite")]
#[path = "../common/interleavings.rs"]
mod interleavings;
mod lists;
mod long_tallies;
mod results;
mod rig;
mod rollouts;
mod sharing;
mod steps;
#[cfg(feature = "sqlite")]
mod stores;
mod tallies;
mod versions;

#[cfg(feature = "sqlite")]
use test_support::store_suite;
