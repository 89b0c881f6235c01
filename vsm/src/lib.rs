//! Verified state machines for agents: the language, the prover and the MCP runtime.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | Machines compiled to Rust types, with no async runtime, HTTP or database |
//! | `build` | The same code from a build script |
//! | `server` | Stored instances, served over MCP |
//! | `http`, `postgres`, `sqlite` | Those bindings and stores, with `server` |
//! | `cli` | The `vsm` command |
//! | `generate` | Seeded values of any type |
//!
//! Those are on by default. `proptest` adds strategies, and `chrono`, `jiff`, `time`, `url` and `uuid` let
//! the types of those crates be elicited.

pub mod elicit;
mod error;
#[cfg(feature = "generate")]
pub mod generate;
mod machine;
mod script;

pub use elicit::Elicit;
pub use error::{Error, ErrorKind};
#[cfg(feature = "generate")]
pub use generate::Generator;
pub use machine::Machine;
pub use script::Script;
pub use vsm_core::Json;
pub use vsm_macros::Elicit;

/// What generated code calls. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde, serde_json};
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/types.md")]
struct TypesPage;
