//! The host that `vsm.toml` describes, and what its kinds of binding have in common.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use vsm_core::time::format_duration;
use vsm_core::{Json, Type};

use super::credentials::Credentials;
use super::mcp::{Server, whole};
use super::{Answer, Host, HostRequest, Policy};

/// A binding for each query and effect of some machines.
#[derive(Default)]
pub struct Bindings {
    by_machine: HashMap<String, HashMap<String, Binding>>,
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) servers: Vec<Arc<Server>>,
}

pub(crate) struct Binding {
    /// Or why it could not be made.
    pub host: Result<Box<dyn Host>, String>,
    pub policy: Policy,
    /// A text answer that begins with this is a rejection.
    pub error_prefix: Option<String>,
    /// A query's error that begins with this is the answer `None`.
    pub absent_prefix: Option<String>,
}

/// The bounds of one attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub timeout: Duration,
    pub max_answer_bytes: usize,
}

impl Bindings {
    /// Asks each imported server for its tools in the background, and warns of those that have changed.
    /// Every call is checked whether or not this is done. It needs a Tokio runtime.
    pub fn compare_pins(&self) {
        self.servers.iter().for_each(Server::compare_pins);
    }

    pub(crate) fn insert(&mut self, machine: &str, name: &str, binding: Binding) {
        self.by_machine.entry(machine.to_owned()).or_default().insert(name.to_owned(), binding);
    }

    fn get(&self, machine: &str, name: &str) -> Option<&Binding> {
        self.by_machine.get(machine)?.get(name)
    }
}

#[async_trait]
impl Host for Bindings {
    async fn call(&self, request: &HostRequest<'_>) -> Answer {
        let Some(binding) = self.get(request.machine, request.name) else {
            return Answer::not_sent(format!("`{}` has no binding", request.name));
        };
        let answer = match &binding.host {
            Ok(host) => host.call(request).await,
            Err(reason) => Answer::not_sent(reason.as_str()),
        };
        let answer = match binding.error_in(&answer, request).map_or(answer, Answer::Rejected) {
            Answer::Rejected(text) | Answer::Failed(text) if binding.is_absence(&text, request) => {
                Answer::Value(Json::Null)
            }
            Answer::Value(_) if request.result.is_none() => Answer::Value(Json::Null),
            answer => answer,
        };
        self.credentials.mask(answer)
    }

    fn policy(&self, machine: &str, name: &str) -> Policy {
        self.get(machine, name).map(|binding| binding.policy).unwrap_or_default()
    }

    async fn close(&self) {
        for binding in self.by_machine.values().flat_map(HashMap::values).collect::<Vec<_>>() {
            if let Ok(host) = &binding.host {
                host.close().await;
            }
        }
    }
}

impl Binding {
    pub fn broken(reason: &str, policy: Policy) -> Self {
        let policy = Policy { is_broken: true, ..policy };
        Self { host: Err(reason.to_owned()), policy, error_prefix: None, absent_prefix: None }
    }

    fn error_in(&self, answer: &Answer, request: &HostRequest) -> Option<String> {
        let (Answer::Value(value), Some(prefix)) = (answer, &self.error_prefix) else { return None };
        let is_whole = request.result.is_some_and(whole::is_whole_result);
        let text = if is_whole { whole::first_text(value) } else { value.as_str() };
        text.filter(|text| text.starts_with(prefix)).map(str::to_owned)
    }

    /// An effect's error never becomes an answer, since the step would then go on as if it had happened.
    fn is_absence(&self, error: &str, request: &HostRequest) -> bool {
        request.idempotency_key.is_none()
            && request.result.is_some_and(|ty| matches!(ty.base(), Type::Option(_)))
            && self.absent_prefix.as_ref().is_some_and(|prefix| error.starts_with(prefix))
    }
}

impl Limits {
    pub fn too_slow(&self, who: &str) -> String {
        let timeout = format_duration(self.timeout.as_millis().try_into().unwrap_or(i128::MAX));
        format!("{who} gave no answer within the `timeout` of {timeout}")
    }

    pub fn too_long(&self) -> String {
        format!("the answer is longer than the `max_answer_bytes` of {}", self.max_answer_bytes)
    }
}
