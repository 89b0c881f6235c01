//! What `vsm.toml` puts behind a machine's queries and effects: programs, HTTP, SQL, files and MCP servers.
//!
//! This crate is internal: depend on `vsm`.

mod bindings;
mod command;
pub mod config;
mod file;
#[cfg(feature = "http")]
pub mod http;
pub mod mcp;
mod output;
mod process;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
pub mod stderr;
mod template;

pub use bindings::Bindings;
use bindings::{Binding, Limits, Statuses, closest};
pub use output::{decode_text, required};
use vsm_engine::host::{Answer, Cause, Host, PendingAnswer, Policy, Request};
