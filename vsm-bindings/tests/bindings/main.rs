#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod arguments;
#[path = "../support/bound.rs"]
mod bound;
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
#[path = "../support/sql_suite.rs"]
mod sql_suite;
#[cfg(feature = "sqlite")]
mod sqlite;
