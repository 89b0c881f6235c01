//! One request of a client's, from its step to its report, with all that the host says on the way.
//!
//! A modern client is asked by ending its request. If it is the host that asks, the step cannot wait in the store as it
//! does for vsm's questions, so it is parked in this process until the client comes back.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{InputRequiredResult, InputResponses};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;
use vsm_core::Json;
use vsm_core::footprint::Footprint;
use vsm_core::model::TransitionId;
use vsm_engine::engine::{Outcome, Report, Request};
use vsm_engine::host::OriginalCall;
use vsm_engine::lock;

use super::relaying::{Relaying, closing};
use super::{GateError, GateServer};
use crate::mcp::Conducted;
use crate::wire;

/// No `requestState` of vsm's own questions begins with it.
const STATE_PREFIX: &str = "server:";
const LOOK_AT_PARKED: Duration = Duration::from_secs(1);

pub(super) struct Call {
    pub step: TransitionId,
    /// What the machine reads.
    pub arguments: Json,
    pub original: OriginalCall,
}

/// What a modern client has come back with.
#[derive(Default)]
pub(super) struct Returned {
    pub state: Option<String>,
    pub responses: Option<InputResponses>,
}

#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(super) enum Ended {
    /// Its delivery is yet to be confirmed.
    Done(Report),
    /// The result to return, so that the client asks and calls again.
    Later(InputRequiredResult),
    Failed(String),
}

type Conducting = Pin<Box<dyn Future<Output = Result<Conducted<Report>, ErrorData>> + Send>>;

pub(super) struct Running {
    /// Who called what. Only the same request may take it up again.
    binding: String,
    conducting: Conducting,
    relaying: Relaying,
    /// The request, for as long as it may be made a second time.
    again: Option<Request>,
}

/// By `requestState`.
pub(super) type Parked = Mutex<HashMap<String, Running>>;

impl GateServer {
    pub(super) async fn take_step(
        &self,
        call: Call,
        returned: Returned,
        relaying: Relaying,
        context: &RequestContext<RoleServer>,
    ) -> Result<Ended, ErrorData> {
        let (machine, caller) = (&self.gate.machine, &self.caller);
        let instance = match self.instance(context).await {
            Ok(instance) => instance,
            Err(GateError::Engine(error)) => return Ok(Ended::Failed(error.for_caller().message.to_owned())),
            Err(GateError::CannotStart { reason, .. }) => return Ok(Ended::Failed(reason)),
            Err(error) => return Ok(Ended::Failed(error.to_string())),
        };
        let (transition, roles) = (&machine[call.step], caller.roles.join(" "));
        let sent = call.original.arguments.canonical();
        let binding =
            Json::array(["gate", &caller.name, &roles, &instance, &transition.json_name, &sent]).to_string();
        if let Some(mut running) = self.unpark(&binding, call.step, returned.state.as_deref())? {
            running.relaying.resume(relaying, returned.state.and(returned.responses));
            return self.see_through(running, context).await;
        }
        let request = Request {
            machine: Some(machine.name.clone()),
            arguments: call.arguments,
            asks_arguments: transition.takes_secret(),
            original: Some(call.original),
            link: relaying.link(false),
            ..Request::on(caller.clone(), &instance, &transition.json_name)
        };
        // After vsm's own question, a modern client would only be asked that question again.
        let again = (returned.state.is_none() && !transition.runs_effect()).then(|| request.clone());
        let conducting = self.conduct(request, returned, (&binding, &relaying), context);
        self.see_through(Running { binding, conducting, relaying, again }, context).await
    }

    fn conduct(
        &self,
        request: Request,
        returned: Returned,
        (binding, relaying): (&str, &Relaying),
        context: &RequestContext<RoleServer>,
    ) -> Conducting {
        let (gate, binding, context) = (Arc::clone(&self.gate), binding.to_owned(), context.clone());
        let (abandoned, host_progress, may_ask) =
            (relaying.abandoned.clone(), relaying.has_progress.clone(), relaying.may_ask());
        Box::pin(async move {
            let exchange = || {
                let round = (returned.state.as_deref(), returned.responses.as_ref());
                gate.settings.exchange(round, &context, &gate.sealer, binding).at_gate(host_progress, may_ask)
            };
            let is_new = returned.state.is_none();
            gate.settings
                .interview(&gate.engine, request, (&context, is_new), exchange, abandoned.cancelled())
                .await
        })
    }

    async fn see_through(
        &self,
        mut running: Running,
        context: &RequestContext<RoleServer>,
    ) -> Result<Ended, ErrorData> {
        loop {
            let conducted = {
                let has_ended = CancellationToken::new();
                let mut passing = pin!(running.relaying.pass_on(context, &has_ended));
                tokio::select! {
                    biased;
                    conducted = &mut running.conducting => {
                        has_ended.cancel();
                        passing.await;
                        Some(conducted)
                    }
                    () = &mut passing => None,
                }
            };
            let mut report = match conducted.transpose()? {
                None => return self.park(running, context).map(Ended::Later),
                Some(Conducted::Done(report)) => report,
                Some(Conducted::Later(round)) => return Ok(Ended::Later(round)),
                Some(Conducted::Failed(error)) => {
                    return Ok(Ended::Failed(error.for_caller().message.to_owned()));
                }
            };
            let is_asking =
                running.relaying.take_call_again() && report.is_ok() && !wire::is_abandoned(context);
            let Some(request) = running.again.take().filter(|_| is_asking) else {
                let has_answer =
                    matches!(report.outcome, Outcome::Ok { failed: None, .. }) || report.remainder.is_some();
                running.relaying.finish(has_answer).await;
                return Ok(Ended::Done(report));
            };
            // The step has now noted the read, so the host's question can be put this time.
            report.take_delivery().inspect(|delivery| delivery.confirm());
            let request = Request { link: running.relaying.link(true), ..request };
            running.conducting =
                self.conduct(request, Returned::default(), (&running.binding, &running.relaying), context);
        }
    }

    fn park(
        &self,
        mut running: Running,
        context: &RequestContext<RoleServer>,
    ) -> Result<InputRequiredResult, ErrorData> {
        let state = format!("{STATE_PREFIX}{}", Uuid::new_v4().simple());
        let round = Json::object([
            ("resultType", "input_required".into()),
            ("inputRequests", running.relaying.input_requests()),
            ("requestState", state.as_str().into()),
        ]);
        // Until the client is back, nothing else would take the step on.
        let task = tokio::spawn(running.conducting);
        running.conducting = Box::pin(async {
            task.await.map_err(|_| ErrorData::internal_error("the call has failed", None))?
        });
        lock(&self.gate.parked).insert(state.clone(), running);
        let (gate, key) = (Arc::clone(&self.gate), state.clone());
        tokio::spawn(async move {
            let is_over = async {
                while lock(&gate.parked).contains_key(&key)
                    && timeout(LOOK_AT_PARKED, closing(&gate.engine)).await.is_err()
                {}
            };
            timeout(gate.sealer.lifetime, is_over).await.ok();
            lock(&gate.parked).remove(&key);
        });
        wire::answer_with(round, InputRequiredResult::from_request_state(state), context)
    }

    /// A client that repeats its call without the `requestState` is asked again, where it would otherwise be `busy`.
    fn unpark(
        &self,
        binding: &str,
        step: TransitionId,
        state: Option<&str>,
    ) -> Result<Option<Running>, ErrorData> {
        let mut parked = lock(&self.gate.parked);
        let acts = || {
            let footprint = Footprint::of_transition(&self.gate.machine, step);
            footprint.changes_data() || !footprint.effects.is_empty()
        };
        let is_wanted = |key: &String, running: &mut Running| {
            running.binding == binding && state.map_or_else(acts, |state| state == key)
        };
        match parked.extract_if(is_wanted).next() {
            None if state.is_some_and(|state| state.starts_with(STATE_PREFIX)) => {
                Err(ErrorData::invalid_params(
                    "the server's question is no longer open here; make the call again without the `requestState`",
                    None,
                ))
            }
            found => Ok(found.map(|(_, running)| running)),
        }
    }
}
