//! The world outside a machine: whatever answers its queries and performs its effects.

mod bindings;
pub(crate) mod command;
pub(crate) mod file;
#[cfg(feature = "http")]
pub(crate) mod http;
pub(crate) mod mcp;
mod output;
pub(crate) mod process;
mod secrets;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) mod sql;
pub(crate) mod template;

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use vsm_core::json::ReadOptions;
use vsm_core::{Json, Type};

pub use bindings::Bindings;
pub(crate) use bindings::{Binding, Limits, Statuses, closest};
pub(crate) use output::{decode_text, required};

/// Answers the queries and performs the effects of one or more machines.
pub trait Host: Send + Sync {
    /// Makes exactly one attempt. Whether to try again is the engine's decision.
    fn call<'a>(&'a self, request: &'a Request<'a>) -> PendingAnswer<'a>;

    /// How the engine should treat the query or effect `name` of `machine`.
    fn policy(&self, _machine: &str, _name: &str) -> Policy {
        Policy::default()
    }

    /// Lets go of what the host keeps running, once the last call has ended.
    fn close(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(async {})
    }
}

pub type PendingAnswer<'a> = Pin<Box<dyn Future<Output = Answer> + Send + 'a>>;

/// One query or effect, with its arguments.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub machine: &'a str,
    pub name: &'a str,
    /// An object with a member for each parameter. Secrets are plain text here.
    pub arguments: &'a Json,
    /// The text of each secret among the arguments.
    pub secrets: &'a [String],
    /// `None` for an effect without a result.
    pub result: Option<&'a Type>,
    /// `Some` exactly for an effect. Every attempt at one effect has the same key.
    pub idempotency_key: Option<&'a str>,
}

/// What came of one attempt.
/// Pass it through [`Answer::without_secrets`] before it is stored or shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It succeeded. The value has not been checked against the declared type.
    Value(Json),
    /// The host's word that nothing happened, and why.
    Rejected(String),
    /// This attempt provably did nothing: it never reached the host, or was rolled back.
    /// That says nothing about earlier attempts.
    NotSent(String),
    /// It may or may not have happened.
    Unknown(String),
}

/// What the engine must know about a binding.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Whether an effect may be sent again, with the same key, when its outcome is unknown.
    pub is_idempotent: bool,
    /// Whether the binding could not be made in this process. Each call is then `NotSent`, with the cause.
    pub is_broken: bool,
    /// The longest that one attempt takes. The bindings of `vsm.toml` keep to it themselves, and
    /// need a moment more to clean up and say what happened.
    pub timeout: Duration,
    /// How an answer is read as its declared type.
    pub read_options: ReadOptions,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            is_idempotent: false,
            is_broken: false,
            timeout: Duration::from_secs(30),
            read_options: ReadOptions::default(),
        }
    }
}

/// Leaves out the arguments, which may hold secrets.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("machine", &self.machine)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
