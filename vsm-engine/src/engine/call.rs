//! A call on an instance, from its arrival to its commit.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::Instrument;
use vsm_core::Json;
use vsm_core::eval::{Refusal, RefusalCode};
use vsm_core::json::{Reader, Secrets, fields_to_json};
use vsm_core::model::TransitionId;
use vsm_core::result::Members;
use vsm_core::show::visible;

use super::attention::Attention;
use super::digest::digest;
use super::evaluation::{Ending, Evaluation, Verdict};
use super::instance::{Instance, is_handle};
use super::report::{refused, succeeded};
use super::request::{Caller, Reply, Request};
use super::slots::Slot;
use super::versions::Version;
use super::{Engine, Error, Report};
use crate::store::Record;

/// Every lost race is another's progress, so this is reached only under a crowd on other replicas.
pub(super) const MOST_ATTEMPTS: u32 = 200;
/// Timers without delay can set each other off for ever.
pub(super) const MOST_TIMERS_IN_A_ROW: u32 = 64;
const LONGEST_WAIT_FOR_A_TURN: Duration = Duration::from_secs(20);

impl Engine {
    /// An error means that the store failed, and says whether the step may have been written.
    /// Dropping the future never abandons an effect.
    pub async fn call(self: &Arc<Self>, request: &Request<'_>) -> Result<Reply, Error> {
        let span = step_span(request.machine, request.call);
        match request.instance {
            Some(id) => match self.call_on(id, request).instrument(span).await {
                Err(error @ Error::TimerUnbound { .. }) => self.busy(id, request, &error.to_string()).await,
                reply => reply,
            },
            None => Box::pin(self.start(request)).instrument(span).await,
        }
    }

    /// Where an instance stands, once its due timers have fired.
    pub async fn status(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<Report, Error> {
        self.status_after(caller, id, succeeded()).await
    }

    /// The status, behind an outcome that the transport has decided on.
    pub async fn status_after(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        members: Members,
    ) -> Result<Report, Error> {
        match self.load(id).await?.filter(|found| caller.may_reach(found.machine(), &found.owner)) {
            Some(instance) => self.status_of(instance, caller, members).await,
            None => Ok(Report::unknown_instance(None, id)),
        }
    }

    /// The instance once its due timers have fired, if the caller may reach it.
    pub async fn look(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<Option<Instance>, Error> {
        let found = self.load(id).await?.filter(|found| caller.may_reach(found.machine(), &found.owner));
        match found {
            Some(instance) if self.needs(&instance).await? != Attention::None => {
                match self.attend_to(id).await {
                    Ok(()) | Err(Error::TimerUnbound { .. }) => self.load(id).await,
                    Err(error) => Err(error),
                }
            }
            found => Ok(found),
        }
    }

    pub(super) async fn status_of(
        self: &Arc<Self>,
        mut instance: Instance,
        caller: &Caller,
        members: Members,
    ) -> Result<Report, Error> {
        let mut held_up = None;
        if self.needs(&instance).await? != Attention::None {
            match self.attend_to(&instance.id).await {
                Err(error @ Error::TimerUnbound { .. }) => {
                    held_up = Some(Refusal::new(RefusalCode::Busy, error.to_string()));
                }
                attended => attended?,
            }
            instance = self.load_known(&instance.id).await?;
        }
        let report = Report::about(&instance, members, caller.sees_hidden());
        let report = report.with("machine", instance.machine().name.as_str());
        Ok(match self.obstruction(&instance).await?.or(held_up) {
            Some(refusal) => report.with(refusal.code.as_str(), refusal.message),
            None => report,
        })
    }

    async fn call_on(self: &Arc<Self>, id: &str, request: &Request<'_>) -> Result<Reply, Error> {
        let unknown = || self.unknown(id, request);
        let mut chores = 0;
        for attempt in 0..MOST_ATTEMPTS {
            if !is_handle(id) {
                return Ok(Reply::Done(unknown()));
            }
            let Some(mut slot) = self.turn(id).await else { break };
            let is_fresh = slot.is_none();
            let found = if is_fresh { self.load(id).await? } else { slot.take() };
            let is_wanted =
                |found: &Instance| request.machine.is_none_or(|name| name == found.machine().name);
            let Some(instance) = found.filter(is_wanted) else { return Ok(Reply::Done(unknown())) };
            if !request.caller.may_reach(instance.machine(), &instance.owner) {
                let members = refused(RefusalCode::UnknownInstance, "the instance belongs to another caller");
                let ending = self.evaluation(&instance, request, is_fresh).turn_away(members);
                match self.finish(slot, instance, request, ending, None).await? {
                    Some(_) => return Ok(Reply::Done(unknown())),
                    None => continue,
                }
            }
            // After the instance is read: a twin that commits later than this makes our commit fail.
            let receipt = receipt_name(&instance.version, request);
            if let Some(first) = self.receipt(receipt.as_deref()).await? {
                return Ok(Reply::Done(first));
            }
            let needs = self.needs(&instance).await?;
            let is_asked_for =
                matches!(needs, Attention::Timer(timer) if is_call_of(&instance, timer, request));
            if needs != Attention::None && !is_asked_for && chores < MOST_TIMERS_IN_A_ROW {
                chores += u32::from(is_fresh);
                if is_fresh && !Box::pin(self.attend(slot, instance, needs)).await? {
                    if self.stopping.is_cancelled() {
                        // No call may overtake a due timer.
                        break;
                    }
                    chores = MOST_TIMERS_IN_A_ROW;
                }
                continue;
            }
            if let Some(reply) = self.attempt(slot, instance, request, is_fresh, receipt).await? {
                return Ok(reply);
            }
            if is_fresh && attempt > 2 {
                sleep(Duration::from_millis(u64::from(uuid::Uuid::new_v4().as_fields().0 % 8))).await;
            }
        }
        self.busy(id, request, "the server is crowded or stopping; call again shortly").await
    }

    /// `None` if the call must start again.
    pub(super) async fn attempt(
        self: &Arc<Self>,
        slot: Slot,
        instance: Instance,
        request: &Request<'_>,
        is_fresh: bool,
        receipt: Option<String>,
    ) -> Result<Option<Reply>, Error> {
        let evaluation = self.evaluation(&instance, request, is_fresh);
        let expected = [request.revision, request.dialogue.revision];
        let outdated = expected.into_iter().flatten().find(|&revision| revision != instance.revision);
        let verdict = match (self.obstruction(&instance).await?, outdated) {
            (Some(refusal), _) => {
                Verdict::Ended(evaluation.turn_away(refused(refusal.code, refusal.message)))
            }
            (None, Some(revision)) => {
                let message = format!(
                    "the instance is at revision {}, not {revision}; check from this result whether `{}` is \
                     still wanted, and if so call it with the new revision",
                    instance.revision,
                    visible(request.call)
                );
                Verdict::Ended(evaluation.turn_away(refused(RefusalCode::Conflict, message)))
            }
            (None, None) => evaluation.run().await?,
        };
        let machine = instance.machine();
        if let Some(cause) = evaluation.unbound.get()
            && machine.transition_named(request.call).is_some_and(|id| machine[id].after.is_some())
        {
            return Err(Error::TimerUnbound { timer: request.call.to_owned(), cause: visible(cause) });
        }
        let report = match verdict {
            Verdict::Ended(ending) => {
                let rejection = evaluation.rejection.into_inner();
                let report = self.finish(slot, instance, request, ending, receipt).await?;
                report.map(|report| report.rejected_with(rejection))
            }
            Verdict::Perform(_) if self.stopping.is_cancelled() => {
                let members =
                    refused(RefusalCode::Busy, "the server is stopping; call again once it is back");
                let ending = evaluation.turn_away(members);
                self.finish(slot, instance, request, ending, receipt).await?
            }
            Verdict::Perform(intent) => {
                Box::pin(self.perform(slot, instance, *intent, receipt, request.caller.sees_hidden())).await?
            }
            Verdict::Ask(question) => return Ok(Some(Reply::Ask(question))),
            Verdict::Refresh => None,
        };
        Ok(report.map(Reply::Done))
    }

    /// `None` after too long a wait.
    pub(super) async fn turn(&self, id: &str) -> Option<Slot> {
        let slot = self.slots.of(id);
        match slot.clone().try_lock_owned() {
            Ok(turn) => Some(turn),
            Err(_) => timeout(LONGEST_WAIT_FOR_A_TURN, slot.lock_owned()).await.ok(),
        }
    }

    pub(super) async fn receipt(&self, name: Option<&str>) -> Result<Option<Report>, Error> {
        let Some(name) = name else { return Ok(None) };
        Ok(self.store.record(name).await?.as_deref().map(Report::from_stored).transpose()?)
    }

    async fn finish(
        &self,
        mut slot: Slot,
        mut instance: Instance,
        request: &Request<'_>,
        ending: Ending,
        receipt: Option<String>,
    ) -> Result<Option<Report>, Error> {
        // The person's answers are no part of a receipt's name, and they may give better ones.
        let is_asked_again = request.dialogue.arguments.is_some()
            && matches!(ending.entry.text("code"), Some("guard" | "bad_input"));
        let receipt = receipt.filter(|_| ending.is_lasting() && !is_asked_again);
        if let Some((transition, outcome)) = &ending.decision {
            instance.advance(*transition, outcome, self.now_for(&instance));
        }
        let report = Report::about(&instance, ending.members, request.caller.sees_hidden());
        let records = receipt.map(|name| receipt_record(name, &instance, &report));
        let change = self.change(instance, ending.entry, records.into_iter().collect())?;
        if !self.commit(&change).await? {
            return Ok(None);
        }
        *slot = Some(change.instance);
        Ok(Some(report))
    }

    fn evaluation<'e>(
        &'e self,
        of: &'e Instance,
        request: &'e Request<'e>,
        is_fresh: bool,
    ) -> Evaluation<'e> {
        Evaluation {
            engine: self,
            version: &of.version,
            instance: Some(of),
            request,
            is_fresh,
            now: self.now_for(of),
            unbound: OnceLock::new(),
            rejection: OnceLock::new(),
        }
    }

    async fn busy(&self, id: &str, request: &Request<'_>, message: &str) -> Result<Reply, Error> {
        let (caller, members) = (request.caller, refused(RefusalCode::Busy, message));
        let instance = self.load(id).await?.filter(|found| caller.may_reach(found.machine(), &found.owner));
        let report = instance.map(|instance| Report::about(&instance, members, caller.sees_hidden()));
        Ok(Reply::Done(report.unwrap_or_else(|| self.unknown(id, request))))
    }

    fn unknown(&self, id: &str, request: &Request<'_>) -> Report {
        let served = request.machine.and_then(|name| self.versions.current(name));
        Report::unknown_instance(served.map(|version| &*version.machine), id)
    }
}

/// Span names are fixed at compile time, so exporters take `otel.name` for one that is not.
pub(super) fn step_span(machine: Option<&str>, transition: &str) -> tracing::Span {
    let name = format_args!("{}.{transition}", machine.unwrap_or_default());
    tracing::info_span!("step", otel.name = name, machine, transition)
}

/// The name of the record that holds the result for this `request_id`. The revision is no part of it, so a
/// caller that repeats a call with a newer one still gets the first result.
pub(super) fn receipt_name(version: &Version, request: &Request<'_>) -> Option<String> {
    let (request_id, machine) = (request.request_id?, &*version.machine);
    let arguments = machine.transition_named(request.call).map(|id| {
        let fields = || machine[id].parameters.iter().map(|parameter| &parameter.field);
        match Reader::for_caller(machine).fields("", request.arguments, fields()) {
            Ok(values) => fields_to_json(fields(), &values, Secrets::Withhold),
            Err(_) if fields().any(super::evaluation::is_secret) => Json::Null,
            Err(_) => request.arguments.clone(),
        }
    });
    let arguments = Json::from(arguments).canonical();
    let (caller, instance) = (request.caller, request.instance.unwrap_or_default());
    let roles = caller.roles.join(" ");
    let parts = [&*caller.name, &roles, &machine.name, instance, request.call, &arguments, request_id];
    Some(format!("request/{}", digest(parts)))
}

pub(super) fn receipt_record(name: String, instance: &Instance, report: &Report) -> Record {
    Record { instance: Some(String::from(&*instance.id)), ..Record::permanent(name, report.to_stored()) }
}

/// Whether the request is itself the firing of a due timer, as an operator may ask for.
fn is_call_of(instance: &Instance, timer: TransitionId, request: &Request<'_>) -> bool {
    instance.machine()[timer].json_name == request.call
        && request.caller.acting(instance.machine(), timer).is_some()
}
