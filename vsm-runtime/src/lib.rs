//! Instances, stores, host bindings and the MCP server of vsm.
