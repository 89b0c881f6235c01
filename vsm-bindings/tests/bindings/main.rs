#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod arguments;
#[cfg(all(unix, feature = "http"))]
mod callers;
#[cfg(unix)]
mod command;
mod file;
#[cfg(feature = "http")]
mod http;
#[cfg(unix)]
mod mcp;
#[cfg(feature = "http")]
mod mcp_remote;
#[cfg(unix)]
mod mcp_sessions;
#[cfg(all(unix, feature = "http", feature = "sqlite"))]
mod mistakes;
#[cfg(feature = "sqlite")]
mod sqlite;

use test_support::bound;
#[cfg(feature = "sqlite")]
use test_support::sql_suite;
