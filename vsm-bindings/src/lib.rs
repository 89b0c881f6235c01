//! What `vsm.toml` puts behind a machine's queries and effects: programs, HTTP, SQL, files and MCP servers.
//!
//! This crate is internal: depend on `vsm`.

mod bindings;
mod callers;
mod command;
pub mod config;
mod credentials;
mod file;
#[cfg(feature = "http")]
pub mod http;
mod inherited;
pub mod mcp;
mod notify;
mod output;
mod process;
mod rejections;
#[cfg(feature = "http")]
mod retry_after;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
pub mod stderr;
mod template;

pub use bindings::Bindings;
use bindings::{Binding, Limits};
pub use output::{decode_text, required};
use rejections::{Rejections, StatusClass, Statuses};
#[cfg(feature = "http")]
use retry_after::RetryAfter;
use vsm_core::spelling::closest;
use vsm_engine::host::{Answer, Cause, Host, HostRequest, Policy};
