//! Tests that need PostgreSQL's server programs and `openssl`.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod postgres_binding;

use test_support::{bound, sql_suite};
