//! Queries and effects written in Rust.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use vsm_engine::host::{self, Answer, Cause, Policy};

use crate::elicit::Model;
use crate::{EffectError, Elicit, Json};

/// Answers a machine's queries and performs its effects. [`#[vsm::host]`](macro@crate::host) implements it from
/// an `impl` block; implement it yourself for machines that are not known at compile time.
///
/// `()` is the host of a machine that has neither.
pub trait Host: Send + Sync + 'static {
    /// Makes one attempt. The answer is checked against its declared type.
    ///
    /// A query that fails refuses the step. An effect that fails leaves the instance in doubt, unless it is
    /// [`EffectError::Rejected`], which promises that nothing happened. A panic or a time-out promises nothing.
    fn call(&self, call: &HostCall<'_>) -> impl Future<Output = Result<Json, EffectError>> + Send;

    /// Whether it knows this query or effect. A machine is not served with a host that lacks one.
    fn binds(&self, _name: &str) -> bool {
        true
    }

    /// Whether this effect may be sent again, with the same idempotency key, when its outcome is unknown.
    fn is_idempotent(&self, _name: &str) -> bool {
        false
    }

    /// How long one attempt at this query or effect may take. The default is 30 seconds.
    fn timeout(&self, _name: &str) -> Duration {
        Policy::default().timeout
    }
}

/// One query or effect, with its arguments.
pub struct HostCall<'c>(pub(super) &'c host::HostRequest<'c>);

impl HostCall<'_> {
    /// The machine's name.
    pub fn machine(&self) -> &str {
        self.0.machine
    }

    /// The name of the query or effect.
    pub fn name(&self) -> &str {
        self.0.name
    }

    /// Whose step it is, as `caller()` has it.
    pub fn caller(&self) -> &str {
        self.0.caller
    }

    /// The instance's handle. It is `None` in `start`, which may make none.
    pub fn instance(&self) -> Option<&str> {
        self.0.instance
    }

    /// For `#[vsm::tools]`, whose callers gave the arguments and may read what is wrong with them.
    #[doc(hidden)]
    pub fn __arguments<T: Elicit>(&self) -> Result<T, EffectError> {
        let read = Model::of::<T>().and_then(|model| model.read_argument("args", self.arguments()));
        read.map_err(|error| EffectError::Rejected(error.to_string()))
    }

    /// An object with a member for each parameter. A `Secret` is plain text here.
    pub fn arguments(&self) -> &Json {
        self.0.arguments
    }

    /// One argument as a Rust type. Read them before acting: the error says that nothing has happened.
    pub fn argument<T: Elicit>(&self, name: &str) -> Result<T, EffectError> {
        let json = self.arguments().get(name).unwrap_or(&Json::Null);
        let read = Model::of::<T>().and_then(|model| model.read_argument(name, json));
        // The details would quote the value, which may be hidden from the caller.
        read.map_err(|error| {
            if self.0.secrets.is_empty() {
                tracing::warn!(name = self.name(), %error, "an argument does not fit the host's type");
            }
            EffectError::Rejected(format!("the host cannot take this `{name}`"))
        })
    }

    /// The same for every attempt at one effect, and `None` for a query.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.0.idempotency_key
    }
}

/// Leaves out the arguments, which may hold secrets.
impl fmt::Debug for HostCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host::HostRequest { machine, name, .. } = self.0;
        f.debug_struct("HostCall").field("machine", machine).field("name", name).finish_non_exhaustive()
    }
}

impl Host for () {
    async fn call(&self, call: &HostCall<'_>) -> Result<Json, EffectError> {
        Err(EffectError::Rejected(format!("nothing binds `{}`", call.name())))
    }

    fn binds(&self, _name: &str) -> bool {
        false
    }
}

impl<H: Host> Host for Arc<H> {
    fn call(&self, call: &HostCall<'_>) -> impl Future<Output = Result<Json, EffectError>> + Send {
        H::call(self, call)
    }

    fn binds(&self, name: &str) -> bool {
        H::binds(self, name)
    }

    fn is_idempotent(&self, name: &str) -> bool {
        H::is_idempotent(self, name)
    }

    fn timeout(&self, name: &str) -> Duration {
        H::timeout(self, name)
    }
}

/// A host as the engine calls it.
pub(super) struct Served<H>(pub H);

#[async_trait]
impl<H: Host> host::Host for Served<H> {
    async fn call(&self, request: &host::HostRequest<'_>) -> Answer {
        let limit = self.0.timeout(request.name);
        match tokio::time::timeout(limit, self.0.call(&HostCall(request))).await {
            Ok(Ok(value)) => Answer::Value(value),
            Ok(Err(EffectError::Rejected(reason))) => Answer::Rejected(reason),
            Ok(Err(error)) => Answer::unknown(Cause::quoting("the host failed", error.reason())),
            Err(_) => Answer::unknown(format!("no answer in {limit:?}")),
        }
    }

    fn policy(&self, _machine: &str, name: &str) -> Policy {
        Policy {
            is_idempotent: self.0.is_idempotent(name),
            timeout: self.0.timeout(name),
            ..Policy::default()
        }
    }
}
