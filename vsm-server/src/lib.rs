//! The engine as others meet it: as MCP tools, as a gate before another MCP server, and over HTTP.
//!
//! This crate is internal: depend on `vsm`.

mod cipher;
pub mod gate;
pub mod import;
pub mod mcp;
mod members;
mod old_form;
mod pins;
pub mod sealer;
#[cfg(feature = "web")]
pub mod web;
pub mod wire;
