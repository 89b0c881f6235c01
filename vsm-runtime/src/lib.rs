//! Instances, stores, host bindings and the MCP server of vsm.

pub mod config;
pub mod host;
#[cfg(feature = "postgres")]
mod postgres;
pub mod store;
