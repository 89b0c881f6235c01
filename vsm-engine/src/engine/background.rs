//! What happens to an instance without its being called: it moves to a new version, its timers fire, and effects
//! that were queued for this server, or whose sender has died, are taken up.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::sleep;
use tracing::Instrument;
use vsm_core::model::TransitionId;

use super::attempt::{Attempt, KeptAnswers, LockedInstance};
use super::call::{MOST_TIMERS_IN_A_ROW, step_span};
use super::claims::writes_tally;
use super::commit::{Change, Writes};
use super::completion::Reporter;
use super::effects::SENDER_DIED;
use super::hosting::{FailureKind, HostCall, HostFailure};
use super::instance::{Instance, PendingEffect, Sender};
use super::journal::{Entry, EntryKind};
use super::request::{Dialogue, Request};
use super::results::Submission;
use super::routing::Route;
use super::waiting::Waiter;
use super::{Caller, Engine, Error};
use crate::host::BoundHost;
use crate::store::{Filter, Rows};
use crate::{lock, wall_clock};

const BETWEEN_SWEEPS: Duration = Duration::from_millis(250);
const SWEEPS_BETWEEN_EXPIRIES: u64 = 2400;
const SWEEPS_BETWEEN_DELETIONS: u64 = 40;
const MOST_AT_ONCE: usize = 64;
/// How long an instance is left alone after attending to it failed.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// An effect that keeps killing its sender is left to an operator.
const MOST_TAKEOVERS: u32 = 20;

pub(super) enum Work {
    Migrate(Box<Change>),
    Timer(TransitionId),
    /// For the effect at this position.
    Recover(usize, Box<Recovery>),
}

#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(super) enum Recovery {
    Send(BoundHost, HostCall),
    Fail(HostFailure),
}

struct Sweeper {
    engine: Arc<Engine>,
    in_hand: Mutex<HashSet<String>>,
    permits: Arc<Semaphore>,
    /// Held while the items of dropped collections are being deleted, which can take long.
    deleting: Arc<Semaphore>,
}

impl Engine {
    /// Looks after the served machines' instances, and takes work from other processes, until the engine closes.
    pub async fn serve_in_background(self: &Arc<Self>) -> Result<(), Error> {
        self.register().await?;
        let permits = Arc::new(Semaphore::new(MOST_AT_ONCE));
        let sweeper = Arc::new(Sweeper {
            engine: self.clone(),
            in_hand: Mutex::default(),
            permits,
            deleting: Arc::new(Semaphore::new(1)),
        });
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(sweeper.run()));
        let (engine, mut changes) = (self.clone(), self.events.store_changes());
        self.tasks.spawn(async move {
            while let Some(Ok(())) = engine.stopping.run_until_cancelled(changes.changed()).await {
                // The sweeper reports a store that is down.
                engine.read_mail().await.ok();
            }
            // A record that stays is removed by the next server.
            engine.unregister().await.ok();
        });
        Ok(())
    }

    /// The first thing that this process can do for the instance.
    pub(super) async fn next_work(&self, instance: &Instance) -> Result<Option<Work>, Error> {
        if !self.may_touch(instance) {
            return Ok(None);
        }
        for (position, effect) in instance.effects.iter().enumerate() {
            if let Some(recovery) = Box::pin(self.recovery(instance, effect)).await? {
                return Ok(Some(Work::Recover(position, Box::new(recovery))));
            }
        }
        if instance.version.is_superseded
            && let Some(change) = Box::pin(self.move_to_served_version(instance)).await?
        {
            return Ok(Some(Work::Migrate(Box::new(change))));
        }
        let now = self.now_under(instance.fixed_time);
        Ok(instance.due_timer(now).filter(|&timer| instance.may_fire(timer, now)).map(Work::Timer))
    }

    /// What this process should do about an effect; `None` if that is for another, or for an operator.
    pub(super) async fn recovery(
        &self,
        instance: &Instance,
        effect: &PendingEffect,
    ) -> Result<Option<Recovery>, Error> {
        let (version, machine) = (&instance.version, instance.machine());
        let fail = |kind, cause: &str| Ok(Some(Recovery::Fail(HostFailure::new(kind, cause))));
        let call = || HostCall {
            name: effect.name.clone(),
            arguments: effect.arguments.clone(),
            secrets: Vec::new(),
            session: instance.session().to_owned(),
            instance: Some(instance.id.to_string()),
            caller: effect
                .step
                .get("caller")
                .and_then(|name| name.as_str())
                .unwrap_or(&instance.owner)
                .to_owned(),
            original: effect.original.clone(),
            relay: effect.original.as_ref().map(|_| Default::default()),
            idempotency_key: None,
        };
        match &effect.sender {
            Sender::Queued { server, sealed } => {
                let is_ours = Some(*server) == self.server_id();
                if !is_ours && self.is_serving(&instance.scope(), *server).await? {
                    return Ok(None);
                }
                let call = sealed.as_ref().map_or_else(|| Some(call()), |sealed| self.unseal(sealed));
                // It may have waited long for a server that has stopped, and a tally would count it from then.
                let is_late =
                    !is_ours && instance.footprint_of(effect).is_some_and(|it| writes_tally(machine, it));
                let Some(call) =
                    call.filter(|_| self.server_id().is_some() && !self.is_closing() && !is_late)
                else {
                    return fail(FailureKind::NotSent, "the server that was to send it has stopped");
                };
                let outdated = self.why_outdated(instance).await?;
                match (outdated, self.own_host(version, "", &Arc::new(call.clone())).await?) {
                    (None, Ok(host)) => Ok(Some(Recovery::Send(host, call))),
                    (Some(cause), _) | (_, Err(cause)) => fail(FailureKind::NotSent, &cause),
                }
            }
            Sender::Runner(runner) if !self.store.is_running(*runner).await? => {
                if !effect.was_idempotent || effect.has_secrets || effect.takeovers >= MOST_TAKEOVERS {
                    return fail(FailureKind::Unknown, SENDER_DIED);
                }
                let context = self.context_of(instance, &Dialogue::default());
                let Ok(Route::Here(host)) = self.route(version, &context, &Arc::new(call())).await? else {
                    return Ok(None);
                };
                // Only the host that got the first attempt knows its key. Replicas may keep the same `vsm.toml`
                // at different paths.
                let is_same_host = match (&host.file, &effect.sent_with) {
                    (Some(own), Some(theirs)) => {
                        own.path == theirs.path || own.text_digest == theirs.text_digest
                    }
                    (own, theirs) => own.is_none() && theirs.is_none(),
                };
                match host.host.policy(&machine.name, &effect.name).is_idempotent {
                    _ if !is_same_host || self.is_closing() => Ok(None),
                    true => Ok(Some(Recovery::Send(host, call()))),
                    false => fail(FailureKind::Unknown, SENDER_DIED),
                }
            }
            _ => Ok(None),
        }
    }

    /// Does all that an instance needs. A timer waits for other instances' effects only if `is_patient`.
    pub(super) async fn catch_up(self: &Arc<Self>, id: &str, is_patient: bool) -> Result<(), Error> {
        let (mut answers, mut waiter, mut jobs) = (KeptAnswers::default(), Waiter::new(self), 0);
        while jobs < MOST_TIMERS_IN_A_ROW {
            let Some(mut slot) = self.slots.acquire(id, false).await else { break };
            *slot.copy = None;
            let Some(instance) = self.load(id).await? else { break };
            let Some(work) = self.next_work(&instance).await?.filter(|_| !self.is_closing()) else { break };
            let locked = LockedInstance { slot, instance, is_fresh: true };
            match Box::pin(self.do_work(locked, work, &mut answers, &mut waiter)).await {
                Ok(Attempt::Held(obstacle)) => {
                    answers = KeptAnswers::default();
                    if !is_patient || Box::pin(waiter.wait(self, obstacle, false)).await?.is_some() {
                        break;
                    }
                    continue;
                }
                Ok(Attempt::LostRace) | Err(Error::LostRace) => waiter.lose_race().await?,
                Ok(Attempt::Done(_) | Attempt::Refresh) => {}
                Err(error) => return Err(error),
            }
            jobs += 1;
        }
        Ok(())
    }

    /// Whatever comes of it, whoever calls this looks again.
    pub(super) async fn do_work(
        self: &Arc<Self>,
        mut locked: LockedInstance,
        work: Work,
        answers: &mut KeptAnswers,
        waiter: &mut Waiter<'_>,
    ) -> Result<Attempt, Error> {
        match work {
            Work::Migrate(change) => drop(self.commit(&change).await?),
            Work::Timer(timer) => {
                let (version, dialogue) = (locked.instance.version.clone(), Dialogue::default());
                let caller = Caller::operator("timer", Some("host".to_owned()));
                let request = Request::on(caller, &*locked.instance.id, &version.machine[timer].json_name);
                let submission = Submission::new(self, &version, "", &request, &dialogue, None);
                let span = step_span(Some(&version.machine.name), &request.call);
                return self.attempt(locked, &submission, answers, waiter).instrument(span).await;
            }
            Work::Recover(position, recovery) => {
                waiter.take_turn(&mut locked).await?;
                self.recover(locked, position, *recovery).await?;
            }
        }
        Ok(Attempt::Refresh)
    }

    async fn recover(
        self: &Arc<Self>,
        locked: LockedInstance,
        position: usize,
        recovery: Recovery,
    ) -> Result<(), Error> {
        let LockedInstance { slot, mut instance, .. } = locked;
        let mut effect = instance.effects.remove(position);
        let (host, call) = match recovery {
            Recovery::Send(host, call) => (host, call),
            Recovery::Fail(failure) => {
                let completion = self.complete(instance, effect, &Err(failure), Reporter::Successor).await?;
                return self.commit_or_retry(&completion.change).await;
            }
        };
        let dispatch = effect.claim(instance.machine(), host, call, self.store.runner().await?);
        let is_takeover = dispatch.takeovers > 0;
        let kind = if is_takeover { EntryKind::Takeover } else { EntryKind::Claim };
        let entry = effect.describe(Entry::new(kind));
        instance.effects.push(effect);
        let receiver = self.dispatch(slot, self.change(instance, entry, Writes::default())?, dispatch);
        // The process that queued an effect waits for it, so nothing here needs to.
        match if is_takeover { receiver.await.ok() } else { None } {
            Some(Err(error)) => Err(error),
            Some(Ok(None)) => Err(Error::LostRace),
            _ => Ok(()),
        }
    }
}

impl Work {
    /// Whether the request is itself the firing of this timer, as an operator may ask for.
    pub fn is_asked_for(&self, instance: &Instance, request: &Request) -> bool {
        let Self::Timer(timer) = *self else { return false };
        instance.machine()[timer].json_name == request.call
            && request.caller.acting(instance.machine(), timer).is_some()
    }

    /// Whether it is a timer that the request may overtake, should it have to wait.
    pub fn is_timer_apart_from(&self, instance: &Instance, request: &Request) -> bool {
        let id = instance.machine().transition_named(&request.call);
        matches!(*self, Self::Timer(timer) if id.is_none_or(|id| !instance.conflicts_with_timer(id, timer)))
    }
}

impl Sweeper {
    async fn run(self: Arc<Self>) {
        let mut was_failing = false;
        for count in 1_u64.. {
            let swept = self.sweep(count).await;
            match (&swept, was_failing) {
                (Err(error), false) => tracing::warn!(%error, "timers are waiting for the store"),
                (Ok(()), true) => tracing::warn!("the store is back"),
                _ => {}
            }
            was_failing = swept.is_err();
            sleep(BETWEEN_SWEEPS).await;
        }
    }

    async fn sweep(self: &Arc<Self>, count: u64) -> Result<(), Error> {
        let engine = &self.engine;
        if count.is_multiple_of(SWEEPS_BETWEEN_EXPIRIES) {
            engine.store.expire(wall_clock()).await?;
        }
        if count % SWEEPS_BETWEEN_DELETIONS == 1
            && let Ok(permit) = self.deleting.clone().try_acquire_owned()
        {
            let deleter = engine.clone();
            engine.tasks.spawn(engine.stopping.clone().run_until_cancelled_owned(async move {
                // The sweep itself reports a store that is down.
                deleter.delete_dropped_items().await.ok();
                drop(permit);
            }));
        }
        let mut rows = Rows::new(&*engine.store, Filter { due_by: Some(engine.now()), ..Filter::default() });
        while let Some(row) = rows.next().await? {
            let id = row.id.clone();
            if lock(&self.in_hand).contains(&id) {
                continue;
            }
            let has_work = match engine.read(row).await {
                Ok(Some(instance)) => engine.next_work(&instance).await.map_or(true, |work| work.is_some()),
                // A row that cannot be read is taken up too, so that the failure is reported.
                found => found.is_err(),
            };
            if has_work {
                self.take_up(id).await;
            }
        }
        Ok(())
    }

    async fn take_up(self: &Arc<Self>, id: String) {
        let Ok(permit) = self.permits.clone().acquire_owned().await else { return };
        lock(&self.in_hand).insert(id.clone());
        let sweeper = self.clone();
        self.engine.tasks.spawn(async move {
            let attended = sweeper.engine.catch_up(&id, true).await;
            drop(permit);
            if let Err(error) = attended {
                tracing::warn!(instance = id, %error, "cannot attend to an instance");
                sweeper.engine.stopping.run_until_cancelled(sleep(REST_AFTER_FAILURE)).await;
            }
            lock(&sweeper.in_hand).remove(&id);
        });
    }
}
