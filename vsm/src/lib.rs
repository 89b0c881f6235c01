//! Verified state machines for agents: the language, the prover and the MCP runtime.
//!
//! The default features build the `vsm` command. A program that embeds vsm turns them off, and names those that it needs.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | [`machine!`], [`Established`] tokens, [`Elicit`] types and scripts, with no async runtime, HTTP or database |
//! | `server` | `embed`: stored machines and questions, in your own rmcp server or program |
//! | `sqlite`, `postgres`, `http` | `server`, with stores and bindings of those kinds |
//! | `web` | `server`, with the MCP endpoint and the inbox for your axum router |
//! | `review` | `review`: a machine's proof and graphs |
//! | `build` | `build`: the code of `machine!`, from a build script |
//! | `generate`, `proptest` | Seeded values of any type, and strategies |
//! | `chrono`, `jiff`, `time`, `url`, `uuid` | The types of those crates in a derive |
//! | `cli` | The `vsm` command |

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod admission;
#[cfg(feature = "build")]
pub mod build;
mod caller;
mod contract;
pub mod elicit;
#[cfg(feature = "server")]
pub mod embed;
mod error;
#[cfg(feature = "generate")]
pub mod generate;
mod machine;
#[cfg(feature = "review")]
pub mod review;
mod script;
mod typed;

pub use caller::Caller;
pub use contract::{And, Checked, Established, Predicate, Prop, ProvableFrom, both};
pub use elicit::Elicit;
pub use error::{Error, ErrorKind};
#[cfg(feature = "generate")]
pub use generate::Generator;
pub use machine::Machine;
pub use script::Script;
pub use typed::{
    Bound, Client, Decimal, Duration, EffectError, Email, InDoubt, Invalid, OpenMap, OpenSet, Origin,
    QueryError, Refusal, RefusalKind, Refused, Source, StepError, Tally, Time, Uuid,
};
pub use vsm_core::Json;
pub use vsm_core::value::Secret;
pub use vsm_macros::{Elicit, Prop, machine};
#[cfg(feature = "server")]
pub use vsm_macros::{host, tools};

/// What generated code calls. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde, serde_json};

    pub use crate::typed::support as rt;
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/types.md")]
struct TypesPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct RustPage;

#[cfg(all(doctest, feature = "server"))]
#[doc = include_str!("../../docs/embedding.md")]
struct EmbeddingPage;

#[cfg(all(doctest, feature = "review", feature = "sqlite", feature = "web"))]
#[doc = include_str!("../../docs/durable.md")]
struct DurablePage;

#[cfg(all(doctest, feature = "server"))]
#[doc = include_str!("../../docs/tool-sets.md")]
struct ToolSetsPage;
