//! A generated machine's host as the engine's.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use tokio::task::AbortHandle;
use vsm_core::json::Reader;
use vsm_core::types::Field;
use vsm_core::{Json, Machine, Type};
use vsm_engine::host::{self, Answer, Cause, Host, Policy};

use super::bound::{Bridge, Reply, Request};
use super::step::Key;
use super::{Bound, EffectError, Origin};

/// Private, since whoever can call it can have a permit made.
struct Served(Bound);

/// Ends a host's task when the engine stops waiting for it.
struct AbortOnDrop(AbortHandle);

impl Bound {
    pub(crate) fn idempotent_effects(&self) -> &[String] {
        &self.idempotent
    }

    pub(crate) fn into_host(self) -> Arc<dyn Host> {
        Arc::new(Served(self))
    }
}

#[async_trait]
impl Host for Served {
    async fn call(&self, asked: &host::HostRequest<'_>) -> Answer {
        let unbound = || Answer::not_sent(format!("the host has no `{}` for these arguments", asked.name));
        let Some((request, result)) = read(self.0.source().model(), asked) else { return unbound() };
        // On a task of its own, so that a panic in the host is an unknown outcome and nothing worse.
        let task = match self.0.bridge.clone() {
            Bridge::Blocking(call) => tokio::task::spawn_blocking(move || call(request)),
            Bridge::Async(call) => tokio::spawn(call(request)),
        };
        let _abort = AbortOnDrop(task.abort_handle());
        let limit = self.policy(asked.machine, asked.name).timeout;
        match tokio::time::timeout(limit, task).await {
            Ok(Ok(Some(reply))) => answer(reply, asked.name, result),
            Ok(Ok(None)) => unbound(),
            Ok(Err(_)) => Answer::unknown(format!("the host's `{}` panicked", asked.name)),
            Err(_) => Answer::unknown(format!("no answer in {limit:?}")),
        }
    }

    fn policy(&self, _machine: &str, name: &str) -> Policy {
        let default = Policy::default();
        Policy {
            is_idempotent: self.0.idempotent.iter().any(|effect| effect == name),
            timeout: self.0.timeout.unwrap_or(default.timeout),
            ..default
        }
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The request and the type of its answer, as the generated machine declares them. The instance may run an
/// earlier version, whose fields and variants have other positions, so the two meet only in JSON.
fn read<'m>(machine: &'m Machine, asked: &host::HostRequest<'_>) -> Option<(Request, Option<&'m Type>)> {
    let (parameters, result): (Vec<Field>, _) = match asked.idempotency_key {
        None => {
            let query = machine.queries.iter().find(|query| query.name == asked.name)?;
            (query.parameters.clone(), Some(&query.result))
        }
        Some(_) => {
            let effect = machine.effects.iter().find(|effect| effect.name == asked.name)?;
            (effect.parameters.iter().map(|it| it.field.clone()).collect(), effect.result.as_ref())
        }
    };
    let arguments = Reader::for_caller(machine).fields("", asked.arguments, &parameters).ok()?;
    let key = Key(asked.idempotency_key.map_or_else(OnceLock::new, |key| key.to_owned().into()));
    let origin = Origin { caller: asked.caller.to_owned(), instance: asked.instance.map(str::to_owned) };
    Some((Request { name: asked.name.to_owned(), parameters, arguments, key, origin }, result))
}

fn answer(reply: Reply, name: &str, ty: Option<&Type>) -> Answer {
    match (reply.0, ty) {
        (Ok(_), None) => Answer::Value(Json::Null),
        (Ok(result), Some(ty)) => match result.encode(ty) {
            Some(value) => Answer::Value(value.to_json(ty)),
            None => Answer::unknown(format!("the answer of `{name}` is no `{ty}`")),
        },
        (Err(EffectError::Rejected(reason)), _) => Answer::Rejected(reason),
        (Err(error), _) => Answer::unknown(Cause::quoting("the host failed", error.reason())),
    }
}
