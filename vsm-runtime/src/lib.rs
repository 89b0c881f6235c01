//! Instances, stores, host bindings and the MCP server of vsm.

pub mod config;
pub mod driver;
pub mod engine;
pub mod gate;
pub mod host;
pub mod import;
pub mod mcp;
pub mod operations;
#[cfg(feature = "postgres")]
mod postgres;
pub mod store;
#[cfg(feature = "web")]
pub mod web;
