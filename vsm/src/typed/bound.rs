//! A generated machine together with its host, for a server to run.
#![cfg_attr(not(feature = "server"), expect(dead_code, reason = "only a server calls a bound host"))]

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use vsm_core::Value;
use vsm_core::types::Field;

use super::encoding::{Decode, Encode, Parts};
use super::step::Key;
use super::{EffectError, QueryError, Source};

type PendingReply = Pin<Box<dyn Future<Output = Option<Reply>> + Send>>;

/// A generated machine and its host, made by the module's `bind` or `bind_async`.
///
/// It can only be served. Nothing else can call the host through it, so a permit still comes only from a step.
#[derive(Clone)]
#[must_use]
pub struct Bound {
    source: &'static Source,
    pub(super) bridge: Bridge,
    pub(super) idempotent: Vec<String>,
    pub(super) timeout: Option<Duration>,
}

/// Calls the host's method that a request names. `None` if it has no such method, or not for these arguments.
#[derive(Clone)]
pub(super) enum Bridge {
    Blocking(Arc<dyn Fn(Request) -> Option<Reply> + Send + Sync>),
    Async(Arc<dyn Fn(Request) -> PendingReply + Send + Sync>),
}

/// A query or an effect that a served step has reached.
pub struct Request {
    pub(super) name: String,
    pub(super) parameters: Vec<Field>,
    pub(super) arguments: Vec<Value>,
    pub(super) key: Key,
    pub(super) origin: Origin,
}

/// The served step that a query or an effect is for.
#[derive(Clone, Debug)]
pub struct Origin {
    pub(super) caller: String,
    pub(super) instance: Option<String>,
}

impl Origin {
    /// Whose step it is, as `caller()` has it.
    pub fn caller(&self) -> &str {
        &self.caller
    }

    /// The instance's handle. It is `None` in `start`, which may make none.
    pub fn instance(&self) -> Option<&str> {
        self.instance.as_deref()
    }
}

/// What a host's method returned.
pub struct Reply(pub(super) Result<Box<dyn Encode + Send>, EffectError>);

pub fn bind(
    source: &'static Source,
    bridge: impl Fn(Request) -> Option<Reply> + Send + Sync + 'static,
) -> Bound {
    Bound::new(source, Bridge::Blocking(Arc::new(bridge)))
}

pub fn bind_async<Pending: Future<Output = Option<Reply>> + Send + 'static>(
    source: &'static Source,
    bridge: impl Fn(Request) -> Pending + Send + Sync + 'static,
) -> Bound {
    Bound::new(source, Bridge::Async(Arc::new(move |request| Box::pin(bridge(request)))))
}

impl Bound {
    fn new(source: &'static Source, bridge: Bridge) -> Self {
        Self { source, bridge, idempotent: Vec::new(), timeout: None }
    }

    /// The machine's text.
    pub fn source(&self) -> &'static Source {
        self.source
    }

    /// Lets `effect` be sent again, with the same idempotency key, when its outcome is unknown.
    pub fn idempotent(mut self, effect: &str) -> Self {
        self.idempotent.push(effect.to_owned());
        self
    }

    /// Sets how long one query or effect may take. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bound").field("source", self.source).finish_non_exhaustive()
    }
}

impl Request {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    pub fn argument<T: Decode>(&self, position: usize) -> Option<T> {
        Parts(&self.arguments, &self.parameters).get(position)
    }
}

impl Reply {
    pub fn of_query(answer: Result<impl Encode + Send + 'static, QueryError>) -> Self {
        Self::of_effect(answer.map_err(|error| EffectError::Rejected(error.0)))
    }

    pub fn of_effect(outcome: Result<impl Encode + Send + 'static, EffectError>) -> Self {
        Self(outcome.map(|result| Box::new(result) as _))
    }
}
