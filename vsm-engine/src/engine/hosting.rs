//! Asking the host, and keeping secrets out of everything else.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use vsm_core::json::{Problem, Problems, ReadOptions, Reader, Secrets, fields_to_json};
use vsm_core::types::Field;
use vsm_core::value::Secret;
use vsm_core::{Json, Machine, Type, Value};

use super::versions::Origin;
use crate::host::{Answer, Host, Policy, Request};

/// How long a host gets to report its own time-out.
const GRACE: Duration = Duration::from_secs(2);
/// Leaves room for what the store wraps around a value, within the depth that JSON is read to.
const DEEPEST_VALUE: usize = 64;

/// The secrets of one call. The evaluator, and so the journal, only ever has their stand-ins.
#[derive(Default)]
pub(super) struct Vault(Vec<(Secret, Secret)>);

/// A query or effect that is ready to be sent.
pub(super) struct HostCall {
    pub host: Arc<dyn Host>,
    pub origin: Option<Origin>,
    pub machine: Arc<Machine>,
    pub name: String,
    pub arguments: Json,
    pub secrets: Vec<String>,
    pub result: Option<Type>,
    pub idempotency_key: Option<String>,
    pub session: String,
    pub original: Option<crate::host::OriginalCall>,
}

impl Vault {
    pub(super) fn take_from<'f>(fields: impl Iterator<Item = &'f Field>, arguments: &mut [Value]) -> Self {
        let secrets = fields.zip(arguments).filter_map(|(field, argument)| {
            let Value::Secret(secret) = argument else { return None };
            let stand_in = Secret::new(format!("(secret {})", field.name));
            Some((stand_in.clone(), std::mem::replace(secret, stand_in)))
        });
        Self(secrets.collect())
    }

    /// The arguments as the host gets them, and the secrets among them.
    pub(super) fn reveal<'f>(
        &self,
        fields: impl IntoIterator<Item = &'f Field>,
        arguments: &[Value],
    ) -> (Json, Vec<String>) {
        let (mut arguments, mut secrets) = (arguments.to_vec(), Vec::new());
        for argument in &mut arguments {
            if let Value::Secret(held) = argument
                && let Some((_, secret)) = self.0.iter().find(|(stand_in, _)| stand_in == held)
            {
                secrets.push(secret.expose().to_owned());
                *held = secret.clone();
            }
        }
        (fields_to_json(fields, &arguments, Secrets::Expose), secrets)
    }
}

impl HostCall {
    /// One attempt. It runs as a task of its own, so that a host that panics is only a host that failed.
    pub(super) async fn attempt(self: &Arc<Self>) -> Answer {
        let call = self.clone();
        let attempt = tokio::spawn(async move {
            let request = Request {
                machine: &call.machine.name,
                name: &call.name,
                arguments: &call.arguments,
                secrets: &call.secrets,
                result: call.result.as_ref(),
                idempotency_key: call.idempotency_key.as_deref(),
                session: &call.session,
                original: call.original.as_ref(),
            };
            let limit = call.policy().timeout;
            let answer = timeout(limit.saturating_add(GRACE), call.host.call(&request)).await;
            let answer = answer.unwrap_or_else(|_| Answer::unknown(format!("no answer in {limit:?}")));
            answer.without_secrets(&request, &call.machine, call.policy().read_options)
        });
        attempt.await.unwrap_or_else(|_| Answer::unknown("the host panicked".to_owned()))
    }

    pub(super) fn policy(&self) -> Policy {
        self.host.policy(&self.machine.name, &self.name)
    }

    /// The error is for any caller, so it quotes nothing that may have been meant for `#[hidden]` data.
    pub(super) fn read(&self, answer: &Json, ty: &Type) -> Result<Value, String> {
        read_answer(&self.machine, &self.name, answer, ty, self.policy().read_options).map_err(|problems| {
            if !has_hidden_data(&self.machine) {
                return problems.to_string();
            }
            tracing::warn!(name = self.name, %problems, "the host's answer does not fit its type");
            let paths: Vec<_> = problems.0.iter().map(|problem| problem.path.as_str()).collect();
            format!("{}: not as declared; the log has the details", paths.join(", "))
        })
    }
}

fn has_hidden_data(machine: &Machine) -> bool {
    let fields = machine.states.iter().flat_map(|state| &state.fields).map(|field| &field.field);
    machine.variables.iter().map(|variable| &variable.field).chain(fields).any(|field| field.is_hidden)
}

/// Reads what a host gave for `name`.
pub(super) fn read_answer(
    machine: &Machine,
    name: &str,
    answer: &Json,
    ty: &Type,
    options: ReadOptions,
) -> Result<Value, Problems> {
    let value = Reader::for_host(machine, options).value(name, answer, ty)?;
    check_depth(name, std::slice::from_ref(&value)).map(|()| value)
}

/// Refuses a value that could be stored but never read back.
pub(super) fn check_depth(name: &str, values: &[Value]) -> Result<(), Problems> {
    fn of_json(json: &Json) -> usize {
        let items = json.as_array().unwrap_or_default().iter();
        let parts = items.chain(json.members().iter().map(|(_, member)| member));
        parts.map(|part| of_json(part) + 1).max().unwrap_or(0)
    }
    fn of_value(value: &Value) -> usize {
        match value {
            Value::Json(json) => of_json(json),
            Value::Option(Some(held)) => of_value(held),
            _ => value.parts().iter().map(|part| of_value(part) + 1).max().unwrap_or(0),
        }
    }
    if values.iter().all(|value| of_value(value) <= DEEPEST_VALUE) {
        return Ok(());
    }
    let message = format!("expected JSON that nests at most {DEEPEST_VALUE} deep");
    Err(Problems(vec![Problem { path: name.to_owned(), message }]))
}
