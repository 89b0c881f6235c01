//! Performing an effect: commit the intent, send it, commit the outcome.
//!
//! All three happen in a task of the engine's, so no caller can interrupt them. The task gives up only
//! when the process ends, which is why a live runner means an effect that is still in hand.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::Instrument;
use uuid::Uuid;
use vsm_core::Json;

use super::commit::Change;
use super::evaluation::Intent;
use super::hosting::HostCall;
use super::instance::{Instance, PendingEffect, Sender};
use super::journal::{Entry, Event};
use super::slots::Slot;
use super::versions::Hosting;
use super::{Engine, Error, Report, Tending};
use crate::host::Answer;
use crate::store::StoreError;

/// The pauses, in milliseconds, before each further attempt at an idempotent effect.
const BACK_OFF: [u64; 4] = [100, 300, 900, 2000];
/// An effect that keeps killing its sender is left to an operator.
const MOST_TAKEOVERS: u32 = 20;
/// How long a caller waits for the store to take an outcome.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) const SENDER_DIED: &str = "the process that was sending it stopped";

/// Gets the report; `None` if the intent lost a race, so that nothing was sent.
type Waiter = oneshot::Sender<Result<Option<Report>, Error>>;

/// An effect that this process has undertaken to settle.
pub(super) struct Errand {
    pub instance: Arc<str>,
    pub effect: String,
    pub key: String,
    /// The count that the instance shows while nobody else has taken the effect up.
    pub takeovers: u32,
    pub shows_hidden: bool,
}

impl Engine {
    /// `None` if the call must start again.
    pub(super) async fn perform(
        self: &Arc<Self>,
        slot: Slot,
        mut instance: Instance,
        Intent { step, arguments, call }: Intent,
        receipt: Option<String>,
        shows_hidden: bool,
    ) -> Result<Option<Report>, Error> {
        let effect = PendingEffect {
            name: call.name.clone(),
            arguments,
            has_secrets: !call.secrets.is_empty(),
            was_idempotent: call.policy().is_idempotent,
            sent_with: call.origin.clone(),
            key: Uuid::new_v4().to_string(),
            step: step.to_json(),
            sender: Sender::Runner(self.store.runner().await?),
            takeovers: 0,
            receipt,
            shows_hidden,
        };
        let entry = effect.describe(Entry::of_call(Event::Intent, &step, &Vec::new()));
        let errand = effect.errand(&instance);
        instance.effect = Some(Box::new(effect));
        self.dispatch(slot, self.change(instance, entry, Vec::new())?, errand, call).await
    }

    /// Deals with an effect whose sender has died: sends it again if it was and is idempotent, and
    /// otherwise records the doubt. It gives `false` if this process lacks the bindings to tell which.
    pub(super) async fn recover(self: &Arc<Self>, slot: Slot, mut instance: Instance) -> Result<bool, Error> {
        let Some(mut effect) = instance.effect.take() else { return Ok(true) };
        let machine = instance.version.machine.clone();
        let mut repeater = None;
        if effect.was_idempotent && !effect.has_secrets && effect.takeovers < MOST_TAKEOVERS {
            let Some(hosting) = self.host_that_sent(&instance, &effect).await? else { return Ok(false) };
            let policy = hosting.host.policy(&machine.name, &effect.name);
            if policy.is_broken {
                return Ok(false);
            }
            repeater = policy.is_idempotent.then_some(hosting);
        }
        let Some(Hosting { host, origin }) = repeater else {
            let entry = effect.put_in_doubt(SENDER_DIED.to_owned());
            instance.effect = Some(effect);
            self.commit(&self.change(instance, entry, Vec::new())?).await?;
            return Ok(true);
        };
        if self.stopping.is_cancelled() {
            return Ok(false);
        }
        (effect.sender, effect.takeovers) =
            (Sender::Runner(self.store.runner().await?), effect.takeovers + 1);
        let declared = machine.effects.iter().find(|declared| declared.name == effect.name);
        let call = HostCall {
            result: declared.and_then(|declared| declared.result.clone()),
            host,
            origin,
            machine,
            name: effect.name.clone(),
            arguments: effect.arguments.clone(),
            secrets: Vec::new(),
            idempotency_key: None,
            session: instance.owner.to_string(),
            original: None,
        };
        let (entry, errand) = (effect.describe(Entry::new(Event::Takeover)), effect.errand(&instance));
        instance.effect = Some(effect);
        self.dispatch(slot, self.change(instance, entry, Vec::new())?, errand, call).await?;
        Ok(true)
    }

    /// This process's host for the instance, if it is the one that knows the effect's idempotency key.
    ///
    /// Replicas may keep one text at different paths. So may unrelated projects, whose hosts then differ.
    pub(super) async fn host_that_sent(
        &self,
        instance: &Instance,
        effect: &PendingEffect,
    ) -> Result<Option<Hosting>, Error> {
        let is_among_replicas = self.tending.get() == Some(&Tending::All);
        let hosting = self.versions.host(&instance.version, instance.bindings.as_deref()).await?;
        Ok(hosting.ok().filter(|hosting| match (&hosting.origin, &effect.sent_with) {
            (Some(own), Some(theirs)) => {
                own.path == theirs.path || (is_among_replicas && own.text_digest == theirs.text_digest)
            }
            (own, theirs) => own.is_none() && theirs.is_none(),
        }))
    }

    async fn dispatch(
        self: &Arc<Self>,
        slot: Slot,
        intent: Change,
        errand: Errand,
        call: HostCall,
    ) -> Result<Option<Report>, Error> {
        let (engine, (waiter, report)) = (self.clone(), oneshot::channel());
        let call = Arc::new(HostCall { idempotency_key: Some(errand.key.clone()), ..call });
        let effect = errand.effect.clone();
        let run = async move { engine.see_through(slot, intent, errand, call, waiter).await };
        self.tasks.spawn(run.in_current_span());
        report.await.unwrap_or(Err(Error::OutcomeNotStored { effect, cause: "the task ended".to_owned() }))
    }

    async fn see_through(
        &self,
        slot: Slot,
        intent: Change,
        errand: Errand,
        call: Arc<HostCall>,
        waiter: Waiter,
    ) {
        let committed = self.commit(&intent).await;
        drop(slot);
        let mut waiter = Some(waiter);
        // A caller that has gone needs no answer.
        let mut tell = |news| waiter.take().map(|waiter| waiter.send(news).ok());
        let answer = match committed {
            Ok(true) => send(&call, errand.takeovers > 0).await,
            Err(error @ StoreError::Unconfirmed(_)) => {
                // The intent may be there, and would then hold the instance for as long as this process lives.
                tell(Err(error.into()));
                if self.persist(|| self.commit_again(&intent)).await != Ok(true) {
                    return;
                }
                let cause = "the store failed".into();
                if errand.takeovers > 0 { Answer::Unknown(cause) } else { Answer::NotSent(cause) }
            }
            lost_or_failed => {
                tell(lost_or_failed.map(|_| None).map_err(Error::from));
                return;
            }
        };
        let mut settling = std::pin::pin!(self.settle(intent.instance, &errand, &answer));
        let not_stored = |cause: String| {
            // This may be the only record of what the host said.
            let (instance, effect, key) = (&*errand.instance, &errand.effect, &errand.key);
            tracing::error!(instance, effect, key, answer = %answer_json(&answer), "outcome not stored");
            Error::OutcomeNotStored { effect: effect.clone(), cause }
        };
        let settled = match timeout(PATIENCE, &mut settling).await {
            Ok(settled) => settled,
            Err(_) => {
                tell(Err(not_stored("it is not answering, or not accepting writes".to_owned())));
                settling.await
            }
        };
        tell(settled.map(Some).map_err(|error| not_stored(error.to_string())));
    }
}

/// The effect's outcome, with a value as its declared type spells it.
///
/// Once any attempt may have arrived, only success is conclusive: a later rejection may come from a proxy,
/// a rate limit or an expired credential, none of which knows about the first.
async fn send(call: &Arc<HostCall>, mut may_have_arrived: bool) -> Answer {
    let is_repeatable = call.policy().is_idempotent && call.secrets.is_empty();
    let mut pauses = BACK_OFF.into_iter().filter(|_| is_repeatable);
    loop {
        let cause = match call.attempt().await {
            Answer::Value(answer) => {
                let read = |ty| call.read(&answer, ty).map(|value| value.to_json(ty));
                return match call.result.as_ref().map(read).transpose() {
                    Ok(result) => Answer::Value(result.into()),
                    Err(problems) => Answer::unknown(format!("its answer does not fit its type: {problems}")),
                };
            }
            Answer::Rejected(error) if may_have_arrived => {
                return Answer::unknown(format!(
                    "one attempt may have arrived, and a later one was rejected: {error}"
                ));
            }
            rejected @ Answer::Rejected(_) => return rejected,
            Answer::Failed(error) => {
                may_have_arrived = true;
                crate::host::Cause::quoting("its host failed", error)
            }
            Answer::NotSent(cause) => cause,
            Answer::Unknown(cause) => {
                may_have_arrived = true;
                cause
            }
        };
        let Some(pause) = pauses.next() else {
            return if may_have_arrived { Answer::Unknown(cause) } else { Answer::NotSent(cause) };
        };
        tracing::warn!(effect = call.name, %cause, "sending again");
        sleep(Duration::from_millis(pause)).await;
    }
}

pub(super) fn answer_json(answer: &Answer) -> Json {
    Json::object([match answer {
        Answer::Value(value) => ("ok", value.clone()),
        Answer::Rejected(error) => ("err", error.as_str().into()),
        Answer::Failed(error) => ("unknown", error.as_str().into()),
        Answer::NotSent(cause) => ("not_sent", cause.to_string().into()),
        Answer::Unknown(cause) => ("unknown", cause.to_string().into()),
    }])
}

impl PendingEffect {
    pub(super) fn put_in_doubt(&mut self, reason: String) -> Entry {
        self.sender = Sender::InDoubt(reason.clone());
        self.describe(Entry::new(Event::Doubt)).with("reason", reason)
    }

    fn describe(&self, entry: Entry) -> Entry {
        let entry = entry.with("effect", self.name.as_str()).with("effect_args", self.arguments.clone());
        entry.with("key", self.key.as_str())
    }

    fn errand(&self, instance: &Instance) -> Errand {
        Errand {
            instance: instance.id.clone(),
            effect: self.name.clone(),
            key: self.key.clone(),
            takeovers: self.takeovers,
            shows_hidden: self.shows_hidden,
        }
    }
}
