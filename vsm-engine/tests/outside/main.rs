//! Tests that need PostgreSQL's server programs and `openssl`.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

#[path = "../common/interleavings.rs"]
mod interleavings;
mod postgres_liveness;
mod postgres_store;

use test_support::store_suite;
