//! The world outside a machine: whatever answers its queries and performs its effects.

mod relay;
mod secrets;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use vsm_core::json::ReadOptions;
use vsm_core::types::Field;
use vsm_core::{Json, Machine, Type};

pub use self::relay::{Access, Link, Message, Pause, Relay, time_out};
use crate::digest::short_digest;

/// Answers the queries and performs the effects of one or more machines.
#[async_trait]
pub trait Host: Send + Sync {
    /// Makes exactly one attempt. Whether to try again is the engine's decision.
    async fn call(&self, request: &HostRequest<'_>) -> Answer;

    /// How the engine should treat the query or effect `name` of `machine`.
    fn policy(&self, _machine: &str, _name: &str) -> Policy {
        Policy::default()
    }

    /// Lets go of what the host keeps running, once the last call has ended.
    async fn close(&self) {}
}

/// One query or effect, with its arguments. They may hold secrets, so it has no `Debug`.
#[derive(Clone, Copy)]
pub struct HostRequest<'a> {
    pub machine: &'a str,
    pub name: &'a str,
    /// An object with a member for each parameter. Secrets are plain text here.
    pub arguments: &'a Json,
    /// The text of each secret among the arguments.
    pub secrets: &'a [String],
    /// `None` for an effect without a result.
    pub result: Option<&'a Type>,
    /// Lets a host find out whether an answer fits `result` while it can still undo its work.
    pub check: Option<&'a TypeCheck>,
    /// `Some` exactly for an effect. Every attempt at one effect has the same key.
    pub idempotency_key: Option<&'a str>,
    /// Calls with different sessions must not see each other through a host that keeps state.
    pub session: &'a str,
    /// Whose step it is, as `caller()` has it.
    pub caller: &'a str,
    /// `None` in `start`, which may make none.
    pub instance: Option<&'a str>,
    /// At a gate, the agent's call of which this query or effect is a part.
    pub original: Option<&'a OriginalCall>,
    /// At a gate, the way back to that agent.
    pub relay: Option<&'a Relay>,
}

/// Says what the engine would find wrong with an answer. The error may quote the answer.
pub type TypeCheck = Arc<dyn Fn(&Json) -> Result<(), String> + Send + Sync>;

/// A call as an agent sent it to a gate, before any argument was read by its type.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct OriginalCall {
    pub tool: String,
    pub arguments: Json,
    /// Whether the tool was imported, and so has a schema that may give defaults.
    #[serde(default)]
    pub is_pinned: bool,
}

/// What came of one attempt.
/// Pass it through [`Answer::without_secrets`] before it is stored or shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It succeeded. The value has not been checked against the declared type.
    Value(Json),
    /// The host's word that nothing happened, and why.
    Rejected(String),
    /// The host's own error, which does not say whether it acted first.
    Failed(String),
    /// This attempt provably did nothing: it never reached the host, or was rolled back.
    /// That says nothing about earlier attempts.
    NotSent(Cause),
    /// It may or may not have happened.
    Unknown(Cause),
}

/// Why an attempt gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Cause {
    /// vsm's own words, which any caller may read.
    pub summary: String,
    /// The host's words. They may hold data that the caller must not see.
    pub quote: Option<String>,
}

/// A host, and the `vsm.toml` that it was made from unless it is written in Rust.
#[derive(Clone)]
pub struct BoundHost {
    pub host: Arc<dyn Host>,
    pub file: Option<BindingsFile>,
}

/// All that a store knows of a `vsm.toml`. The text is left out, since any part of it may be a credential.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct BindingsFile {
    pub path: PathBuf,
    pub text_digest: String,
}

/// Reads a `vsm.toml` and makes a machine's host from it. What cannot be bound is never sent.
pub type Bind = fn(&Path, &Machine) -> Result<BoundHost, String>;

/// The result type of the query or effect called `name`.
pub(crate) fn result_type<'m>(machine: &'m Machine, name: &str) -> Option<&'m Type> {
    match machine.effects.iter().find(|effect| effect.name == name) {
        Some(effect) => effect.result.as_ref(),
        None => machine.queries.iter().find(|query| query.name == name).map(|query| &query.result),
    }
}

/// The parameters of the query or effect called `name`; `None` if there is none.
pub fn parameters<'m>(machine: &'m Machine, name: &str) -> Option<Vec<&'m Field>> {
    match machine.effects.iter().find(|effect| effect.name == name) {
        Some(effect) => Some(effect.parameters.iter().map(|parameter| &parameter.field).collect()),
        None => Some(machine.queries.iter().find(|query| query.name == name)?.parameters.iter().collect()),
    }
}

impl BindingsFile {
    pub fn new(path: &Path, text: &str) -> Self {
        Self { path: path.to_string_lossy().into_owned().into(), text_digest: short_digest([text]) }
    }
}

impl Cause {
    pub fn quoting(summary: impl Into<String>, quote: impl Into<String>) -> Self {
        Self { summary: summary.into(), quote: Some(quote.into()).filter(|quote| !quote.trim().is_empty()) }
    }
}

impl From<String> for Cause {
    fn from(summary: String) -> Self {
        Self { summary, quote: None }
    }
}

impl From<&str> for Cause {
    fn from(summary: &str) -> Self {
        summary.to_owned().into()
    }
}

/// With the host's words, so it is for an operator.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.quote {
            Some(quote) => write!(f, "{}: {quote}", self.summary),
            None => f.write_str(&self.summary),
        }
    }
}

impl Answer {
    /// With a cause that is all vsm's own words, unless it is a [`Cause`].
    pub fn not_sent(cause: impl Into<Cause>) -> Self {
        Self::NotSent(cause.into())
    }

    /// With a cause that is all vsm's own words, unless it is a [`Cause`].
    pub fn unknown(cause: impl Into<Cause>) -> Self {
        Self::Unknown(cause.into())
    }
}

/// What the engine must know about a binding.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Whether an effect may be sent again, with the same key, when its outcome is unknown.
    pub is_idempotent: bool,
    /// Whether an effect whose outcome stays unknown is taken to have happened.
    pub counts_unknown_as_done: bool,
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
            counts_unknown_as_done: false,
            is_broken: false,
            timeout: Duration::from_secs(30),
            read_options: ReadOptions::default(),
        }
    }
}
