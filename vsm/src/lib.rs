//! Verified state machines for agents: the language, the prover and the MCP runtime.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | [`Elicit`] types, and machines to run scripts on, with no async runtime, HTTP or database |
//! | `server` | `embed`: proved machines, driven over a channel of your own |
//! | `cli` | The `vsm` command |
//! | `http`, `postgres`, `sqlite` | Bindings and stores of those kinds |
//! | `generate` | Seeded values of any type |
//!
//! Those are on by default. `proptest` adds strategies, and `chrono`, `jiff`, `time`, `url` and `uuid` let
//! the types of those crates be elicited.

pub mod elicit;
#[cfg(feature = "server")]
pub mod embed;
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

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/types.md")]
struct TypesPage;

#[cfg(all(doctest, feature = "server"))]
#[doc = include_str!("../../docs/embedding.md")]
struct EmbeddingPage;
