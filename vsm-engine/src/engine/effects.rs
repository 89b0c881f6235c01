//! Performing an effect: commit the intent, send it, commit the outcome.
//!
//! All three happen in a task of the engine's, so no caller can interrupt them. The task gives up only
//! when the process ends, which is why a live runner means an effect that is still in hand.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::Instrument;
use uuid::Uuid;
use vsm_core::Machine;
use vsm_core::footprint::Footprint;

use super::attempt::{Attempt, LockedInstance};
use super::claims::writes_tally;
use super::commit::{Change, Writes};
use super::completion::{EffectOutcome, outcome_json};
use super::evaluation::Intent;
use super::hosting::{FailureKind, HostCall, HostFailure, write_answer};
use super::instance::{PendingEffect, Sender};
use super::journal::{Entry, EntryKind};
use super::request::Submitted;
use super::results::Submission;
use super::routing::Route;
use super::slots::Slot;
use super::{Engine, Error, Report};
use crate::host::{BoundHost, Cause, Relay};
use crate::store::StoreError;

/// The further attempts at an idempotent effect: four, in about three seconds.
const RESENDS: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(4);
/// How long a caller waits for the store to take an outcome.
const LONGEST_WAIT_FOR_THE_STORE: Duration = Duration::from_secs(5);

pub(super) const SENDER_DIED: &str = "the process that was sending it stopped";

/// Gets the report; `None` if the intent lost a race, so that nothing was sent.
pub(super) type FutureReport = oneshot::Receiver<Result<Option<Report>, Error>>;

/// An effect that this process has undertaken to send and to settle.
pub(super) struct Dispatch {
    pub host: BoundHost,
    pub call: Arc<HostCall>,
    pub key: String,
    /// The effect's count of takeovers. If the stored count differs, another process has taken it over.
    pub takeovers: u32,
}

impl Engine {
    pub(super) async fn perform(
        self: &Arc<Self>,
        LockedInstance { slot, mut instance, .. }: LockedInstance,
        submission: &Submission<'_>,
        Intent { step, arguments, call, forecast, asked, answers, .. }: Intent,
        route: Route,
    ) -> Result<Attempt, Error> {
        let mut effect = PendingEffect {
            name: call.name.clone(),
            arguments,
            has_secrets: !call.secrets.is_empty(),
            was_idempotent: false,
            counts_unknown_as_done: false,
            sent_with: None,
            key: Uuid::new_v4().to_string(),
            step: step.to_json(),
            call_id: submission.call_id.clone(),
            original: call.original.clone(),
            sender: Sender::InDoubt(String::new()),
            takeovers: 0,
            receipt: submission.receipt.clone(),
            result_plan: submission.result_plan(self).await?,
            is_handed_over: false,
            shows_hidden: submission.request.caller.sees_hidden(instance.machine()),
            forecast,
            answers: answers.clone(),
            repeats_step: [false; 2],
            remainder: None,
        };
        let entry = effect.describe(Entry::of_call(EntryKind::Intent, &step, None));
        let entry = entry
            .with("asked", asked)
            .with_answers(answers)
            .unasked_if(self.only_reports(submission.request));
        let report = match route {
            Route::Server(server) => self.hand_over(slot, instance, effect, entry, &server, &call).await?,
            Route::Here(host) => {
                let dispatch = effect.claim(instance.machine(), host, call, self.store.runner().await?);
                let name = effect.name.clone();
                instance.effects.push(effect);
                let intent = self.change(instance, entry, Writes::default())?;
                let ended = Error::OutcomeNotStored { effect: name, cause: "the task ended".to_owned() };
                self.dispatch(slot, intent, dispatch).await.unwrap_or(Err(ended))?
            }
        };
        Ok(report.map_or(Attempt::LostRace, |report| Attempt::Done(Submitted::Done(report))))
    }

    /// Commits `intent`, and then sees the effect through whether or not anyone awaits the result.
    pub(super) fn dispatch(self: &Arc<Self>, slot: Slot, intent: Change, dispatch: Dispatch) -> FutureReport {
        let (engine, (waiter, receiver)) = (self.clone(), oneshot::channel());
        let mut waiter = Some(waiter);
        // A caller that has gone needs no answer.
        let tell = move |news| drop(waiter.take().and_then(|waiter| waiter.send(news).err()));
        self.tasks
            .spawn(async move { engine.run_effect(slot, intent, dispatch, tell).await }.in_current_span());
        receiver
    }

    async fn run_effect(
        self: &Arc<Self>,
        slot: Slot,
        intent: Change,
        dispatch: Dispatch,
        mut tell: impl FnMut(Result<Option<Report>, Error>),
    ) {
        let committed = self.commit(&intent).await;
        drop(slot);
        let outcome = match committed {
            Ok(true) => dispatch.send(&intent.instance.version.machine).await,
            Err(error @ StoreError::Unconfirmed(_)) => {
                // The intent may be there, and would then hold the instance for as long as this process lives.
                tell(Err(error.into()));
                if self.persist(|| self.commit_again(&intent)).await != Ok(true) {
                    return;
                }
                let kind = if dispatch.takeovers > 0 { FailureKind::Unknown } else { FailureKind::NotSent };
                Err(HostFailure::new(kind, "the store failed"))
            }
            lost_or_failed => return tell(lost_or_failed.map(|_| None).map_err(Error::from)),
        };
        let (id, effect) = (intent.instance.id.clone(), &dispatch.call.name);
        let mut settling = std::pin::pin!(self.store_outcome(intent.instance, &dispatch, &outcome));
        let not_stored = |cause: String| {
            // This may be the only record of what the host said.
            let (instance, key, answer) = (&*id, &dispatch.key, outcome_json(&outcome));
            tracing::error!(instance, effect, key, %answer, "outcome not stored");
            Error::OutcomeNotStored { effect: effect.clone(), cause }
        };
        let settled = match timeout(LONGEST_WAIT_FOR_THE_STORE, &mut settling).await {
            Ok(settled) => settled,
            Err(_) => {
                tell(Err(not_stored("it is not answering, or not accepting writes".to_owned())));
                self.unstored_outcomes.fetch_add(1, Ordering::Relaxed);
                let settled = settling.await;
                self.unstored_outcomes.fetch_sub(1, Ordering::Relaxed);
                settled
            }
        };
        tell(settled.map(Some).map_err(|error| not_stored(error.to_string())));
    }
}

impl Dispatch {
    /// Once any attempt may have arrived, only success is conclusive: a later rejection may come from a proxy,
    /// a rate limit or an expired credential, none of which knows about the first.
    async fn send(&self, machine: &Arc<Machine>) -> EffectOutcome {
        let (call, mut may_have_arrived) = (&self.call, self.takeovers > 0);
        let is_repeatable =
            self.host.host.policy(&machine.name, &call.name).is_idempotent && call.secrets.is_empty();
        let mut pauses = RESENDS.build().filter(|_| is_repeatable);
        loop {
            let failure = match call.attempt(&self.host, machine).await {
                Ok(value) => return Ok(write_answer(machine, &call.name, value.as_ref())),
                Err(failure) => failure,
            };
            match failure.kind {
                FailureKind::Rejected | FailureKind::Failed if may_have_arrived => {
                    let summary = "one attempt may have arrived, and a later one was rejected".to_owned();
                    let cause = Cause { summary, quote: failure.cause.quote };
                    return Err(HostFailure::new(FailureKind::Unknown, cause));
                }
                FailureKind::Rejected | FailureKind::Failed | FailureKind::Misfit => return Err(failure),
                FailureKind::Unknown => may_have_arrived = true,
                FailureKind::NotSent => {}
            }
            let is_cancelled = call.relay.as_ref().is_some_and(Relay::is_cancelled);
            let Some(pause) = pauses.next().filter(|_| !is_cancelled) else {
                let kind = if may_have_arrived { FailureKind::Unknown } else { failure.kind };
                return Err(HostFailure { kind, ..failure });
            };
            tracing::warn!(effect = call.name, cause = failure.cause.summary, "sending again");
            sleep(pause).await;
        }
    }
}

impl PendingEffect {
    /// Makes the process known as `runner` its sender.
    pub(super) fn claim(
        &mut self,
        machine: &Machine,
        host: BoundHost,
        call: HostCall,
        runner: i64,
    ) -> Dispatch {
        if matches!(self.sender, Sender::Runner(_)) {
            self.takeovers += 1;
        } else {
            let policy = host.host.policy(&machine.name, &self.name);
            // After a crash it would be sent late, and yet count in its tally from the first time.
            let is_counted = |id| writes_tally(machine, &Footprint::of_transition(machine, id));
            self.was_idempotent = policy.is_idempotent && !self.transition(machine).is_some_and(is_counted);
            self.counts_unknown_as_done = policy.counts_unknown_as_done;
            self.sent_with = host.file.clone();
        }
        self.sender = Sender::Runner(runner);
        let call = Arc::new(HostCall { idempotency_key: Some(self.key.clone()), ..call });
        Dispatch { host, call, key: self.key.clone(), takeovers: self.takeovers }
    }

    pub(super) fn describe(&self, entry: Entry) -> Entry {
        let entry = entry.with_effect(&self.name).with("effect_args", self.arguments.clone());
        entry.with("key", self.key.as_str())
    }
}
