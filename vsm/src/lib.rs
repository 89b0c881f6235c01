//! Verified state machines for agents: the language, the prover and the MCP runtime.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | [`machine!`], [`Established`] tokens, [`Elicit`] types and scripts, with no async runtime, HTTP or database |
//! | `build` | `build`: the code of `machine!`, from a build script |
//! | `server` | `embed`: stored machines and questions, in your own rmcp server or program |
//! | `cli` | The `vsm` command |
//! | `http`, `postgres`, `sqlite` | Bindings and stores of those kinds |
//! | `generate` | Seeded values of any type |
//!
//! Those are on by default. `proptest` adds strategies, and `chrono`, `jiff`, `time`, `url` and `uuid` let
//! the types of those crates be elicited.

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod admission;
#[cfg(feature = "build")]
pub mod build;
mod contract;
pub mod elicit;
#[cfg(feature = "server")]
pub mod embed;
mod error;
#[cfg(feature = "generate")]
pub mod generate;
mod machine;
mod script;
mod typed;

pub use contract::{And, Checked, Established, Predicate, Prop, ProvableFrom, both};
pub use elicit::Elicit;
pub use error::{Error, ErrorKind};
#[cfg(feature = "generate")]
pub use generate::Generator;
pub use machine::Machine;
pub use script::Script;
pub use typed::{
    Bound, Decimal, Duration, EffectError, InDoubt, Invalid, OpenMap, OpenSet, QueryError, Refusal,
    RefusalKind, Refused, Source, StepError, Tally, Time,
};
pub use vsm_core::Json;
pub use vsm_core::value::Secret;
#[cfg(feature = "server")]
pub use vsm_macros::host;
pub use vsm_macros::{Elicit, Prop, machine};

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
