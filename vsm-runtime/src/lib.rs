//! Instances, stores, host bindings and the MCP server of vsm.

pub mod host;
