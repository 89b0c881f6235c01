//! One attempt at a query or effect, and keeping secrets out of everything else.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use vsm_core::json::{Problem, Problems, ReadOptions, Reader, Secrets, fields_to_json};
use vsm_core::types::Field;
use vsm_core::value::Secret;
use vsm_core::{Json, Machine, Value};

use crate::host::{
    Answer, BoundHost, Cause, HostRequest, OriginalCall, Policy, Relay, TypeCheck, result_type, time_out,
};

/// How long a host gets to report its own time-out.
const GRACE: Duration = Duration::from_secs(2);
/// A host may give any time-out, and a deadline cannot be as far off as that.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// Leaves room for what the store wraps around a value, within the depth that JSON is read to.
const DEEPEST_VALUE: usize = 64;

/// The secrets of one call. The evaluator, and so the journal, only ever has their stand-ins.
#[derive(Clone, Default)]
pub(super) struct Vault(Vec<(Secret, Secret)>);

/// A query or effect that is ready to be sent. It has secrets in plain text.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct HostCall {
    pub name: String,
    pub arguments: Json,
    pub secrets: Vec<String>,
    pub session: String,
    #[serde(default)]
    pub caller: String,
    #[serde(default)]
    pub instance: Option<String>,
    pub original: Option<OriginalCall>,
    #[serde(skip)]
    pub relay: Option<Relay>,
    /// `Some` exactly for an effect.
    pub idempotency_key: Option<String>,
}

/// Why a query or effect gave no value.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct HostFailure {
    pub kind: FailureKind,
    #[serde(flatten)]
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum FailureKind {
    /// The host's word that nothing happened.
    Rejected,
    /// The host's error, which may have come after it acted.
    Failed,
    /// The host answered, but not with a value of the declared type.
    Misfit,
    NotSent,
    Unknown,
}

impl Vault {
    pub fn take_from<'f>(fields: impl Iterator<Item = &'f Field>, arguments: &mut [Value]) -> Self {
        let secrets = fields.zip(arguments).filter_map(|(field, argument)| {
            let Value::Secret(secret) = argument else { return None };
            let stand_in = Secret::new(format!("(secret {})", field.name));
            Some((stand_in.clone(), std::mem::replace(secret, stand_in)))
        });
        Self(secrets.collect())
    }

    /// The arguments as the host gets them, and all the step's secrets, since it may echo one from an earlier query.
    pub fn reveal<'f>(
        &self,
        fields: impl IntoIterator<Item = &'f Field>,
        arguments: &[Value],
    ) -> (Json, Vec<String>) {
        let mut arguments = arguments.to_vec();
        for argument in &mut arguments {
            if let Value::Secret(held) = argument
                && let Some((_, secret)) = self.0.iter().find(|(stand_in, _)| stand_in == held)
            {
                *held = secret.clone();
            }
        }
        let secrets = self.0.iter().map(|(_, secret)| secret.expose().to_owned()).collect();
        (fields_to_json(fields, &arguments, Secrets::Expose), secrets)
    }
}

impl HostCall {
    /// Gives the value, or `None` for an effect without a result.
    ///
    /// It runs as a task of its own, so that a host that panics is only a host that failed.
    pub async fn attempt(
        self: &Arc<Self>,
        bound: &BoundHost,
        machine: &Arc<Machine>,
    ) -> Result<Option<Value>, HostFailure> {
        let Policy { timeout: limit, read_options, .. } = bound.host.policy(&machine.name, &self.name);
        let (call, host, model) = (self.clone(), bound.host.clone(), machine.clone());
        let attempt = tokio::spawn(async move {
            let check = call.type_check(&model, read_options);
            let request = HostRequest { check: Some(&check), ..call.request(&model) };
            let deadline = Instant::now() + limit.min(LONGEST_ATTEMPT) + GRACE;
            request.relay.inspect(|relay| relay.leave_remainder(None));
            tokio::select! {
                biased;
                answer = host.call(&request) => answer,
                () = time_out(request.relay, deadline) => Answer::unknown(format!("no answer in {limit:?}")),
            }
        });
        let answer = attempt.await.unwrap_or_else(|_| Answer::unknown("the host panicked"));
        let (kind, cause) = match answer.without_secrets(&self.request(machine), machine, read_options) {
            Answer::Value(answer) => match read_answer(machine, &self.name, &answer, read_options) {
                Ok(value) => return Ok(value),
                Err(problems) => (FailureKind::Misfit, misfit(machine, &problems)),
            },
            // Undoing the step would forget that the caller has read the host's question.
            Answer::Rejected(error) if self.relay.as_ref().is_some_and(Relay::has_unnoted_question) => {
                (FailureKind::Failed, Cause::quoting("its host gave an error after asking a question", error))
            }
            Answer::Rejected(error) => (FailureKind::Rejected, Cause::quoting("its host rejected it", error)),
            Answer::Failed(error) => (FailureKind::Failed, Cause::quoting("its host gave an error", error)),
            Answer::NotSent(cause) => (FailureKind::NotSent, cause),
            Answer::Unknown(cause) => (FailureKind::Unknown, cause),
        };
        Err(HostFailure::new(kind, cause))
    }

    /// What the last attempt left in the relay, if that is fit to be stored.
    pub fn remainder(&self) -> Option<Json> {
        let remainder = self.relay.as_ref()?.remainder()?;
        (self.secrets.is_empty() && depth(&remainder) <= DEEPEST_VALUE).then_some(remainder)
    }

    fn request<'r>(&'r self, machine: &'r Machine) -> HostRequest<'r> {
        HostRequest {
            machine: &machine.name,
            name: &self.name,
            arguments: &self.arguments,
            secrets: &self.secrets,
            result: result_type(machine, &self.name),
            check: None,
            idempotency_key: self.idempotency_key.as_deref(),
            session: &self.session,
            caller: &self.caller,
            instance: self.instance.as_deref(),
            original: self.original.as_ref(),
            relay: self.relay.as_ref(),
        }
    }

    /// Masks and reads an answer just as will be done once the host has given it.
    fn type_check(self: &Arc<Self>, machine: &Arc<Machine>, options: ReadOptions) -> TypeCheck {
        let (call, machine) = (self.clone(), machine.clone());
        Arc::new(move |answer| {
            match Answer::Value(answer.clone()).without_secrets(&call.request(&machine), &machine, options) {
                Answer::Value(masked) => read_answer(&machine, &call.name, &masked, options)
                    .map(drop)
                    .map_err(|problems| problems.to_string()),
                _ => Ok(()),
            }
        })
    }
}

impl HostFailure {
    /// Whether the host itself gave an error.
    pub fn is_hosts_own(&self) -> bool {
        matches!(self.kind, FailureKind::Rejected | FailureKind::Failed)
    }

    pub fn new(kind: FailureKind, cause: impl Into<Cause>) -> Self {
        Self { kind, cause: cause.into() }
    }

    /// The `error` of a query's `catch`.
    pub fn for_catch(&self) -> String {
        self.cause.quote.clone().filter(|_| self.is_hosts_own()).unwrap_or_else(|| self.cause.to_string())
    }
}

/// Reads what a host gave for `name`.
pub(super) fn read_answer(
    machine: &Machine,
    name: &str,
    answer: &Json,
    options: ReadOptions,
) -> Result<Option<Value>, Problems> {
    let Some(ty) = result_type(machine, name) else { return Ok(None) };
    let value = Reader::for_host(machine, options).value(name, answer, ty)?;
    check_depth(name, std::slice::from_ref(&value), None).map(|()| Some(value))
}

/// The answer to `name` as its declared type spells it.
pub(super) fn write_answer(machine: &Machine, name: &str, value: Option<&Value>) -> Json {
    value.zip(result_type(machine, name)).map(|(value, ty)| value.to_json(ty)).into()
}

/// The summary says where the answer does not fit. It leaves out a path that holds the host's data, such as
/// the key of a map.
fn misfit(machine: &Machine, problems: &Problems) -> Cause {
    let is_declared = |word: &str| {
        word.parse::<u16>().is_ok() || machine.sources.files.iter().any(|file| file.text.contains(word))
    };
    let paths = problems.0.iter().map(|problem| problem.path.as_str());
    let paths: Vec<_> = paths.filter(|path| path.split(['.', '[', ']']).all(is_declared)).collect();
    let place = if paths.is_empty() { String::new() } else { format!(" at {}", paths.join(", ")) };
    Cause::quoting(format!("its answer does not fit its type{place}"), problems.to_string())
}

/// Refuses values, or the members of an `object`, that could be stored but never read back.
pub fn check_depth(name: &str, values: &[Value], object: Option<&Json>) -> Result<(), Problems> {
    fn of_value(value: &Value) -> usize {
        match value {
            Value::Json(json) => depth(json),
            Value::Option(Some(held)) => of_value(held),
            _ => value.parts().iter().map(|part| of_value(part) + 1).max().unwrap_or(0),
        }
    }
    let members = object.iter().flat_map(|object| object.members()).map(|(_, member)| depth(member));
    if values.iter().map(of_value).chain(members).all(|depth| depth <= DEEPEST_VALUE) {
        return Ok(());
    }
    let message = format!("expected JSON that nests at most {DEEPEST_VALUE} deep");
    Err(Problems(vec![Problem { path: name.to_owned(), message }]))
}

fn depth(json: &Json) -> usize {
    let items = json.as_array().unwrap_or_default().iter();
    let parts = items.chain(json.members().iter().map(|(_, member)| member));
    parts.map(|part| depth(part) + 1).max().unwrap_or(0)
}
