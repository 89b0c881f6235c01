//! Tests that need PostgreSQL's server programs and `openssl`.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

#[path = "../support/bound.rs"]
mod bound;
mod postgres_binding;
#[path = "../support/sql_suite.rs"]
mod sql_suite;
