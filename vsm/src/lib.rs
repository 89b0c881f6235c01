//! Verified state machines for agents: the language, the prover and the MCP runtime.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | Machines compiled to Rust types, with no async runtime, HTTP or database |
//! | `build` | The same code from a build script |
//! | `server` | Stored instances, served over MCP |
//! | `http`, `postgres`, `sqlite` | Those bindings and stores, with `server` |
//! | `cli` | The `vsm` command |
//!
//! All are on by default.

/// What generated code calls. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde, serde_json};
}
