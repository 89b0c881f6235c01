//! What happens to an instance without its being called: timers fire, and orphaned effects are taken up.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::sleep;
use tracing::Instrument;
use vsm_core::Json;
use vsm_core::model::TransitionId;

use super::call::{MOST_TIMERS_IN_A_ROW, step_span};
use super::instance::{Body, Instance, Sender};
use super::request::{Caller, Dialogue, Request};
use super::slots::Slot;
use super::versions::lock;
use super::{Engine, Error, wall_clock};
use crate::store::{Filter, PAGE_SIZE, Row};

const BETWEEN_SWEEPS: Duration = Duration::from_millis(250);
const SWEEPS_BETWEEN_EXPIRIES: u64 = 2400;
const MOST_AT_ONCE: usize = 64;
/// How long an instance is left alone after attending to it failed.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attention {
    None,
    Timer(TransitionId),
    /// The process that was performing its effect has died.
    Recovery,
}

/// Which instances of its machines a server looks after in the background.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tending {
    All,
    /// For a store that unrelated projects share, where machines of one name may have different hosts.
    ServedFromTheSameFile,
}

struct Sweeper {
    engine: Arc<Engine>,
    tending: Tending,
    in_hand: Mutex<HashSet<String>>,
    permits: Arc<Semaphore>,
}

impl Engine {
    /// Looks after instances in the background until the engine closes.
    pub fn tend(self: &Arc<Self>, tending: Tending) {
        let tending = *self.tending.get_or_init(|| tending);
        let permits = Arc::new(Semaphore::new(MOST_AT_ONCE));
        let sweeper = Arc::new(Sweeper { engine: self.clone(), tending, in_hand: Mutex::default(), permits });
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(sweeper.run()));
    }

    pub(super) async fn needs(&self, instance: &Instance) -> Result<Attention, Error> {
        Ok(match instance.effect.as_ref().map(|effect| &effect.sender) {
            Some(Sender::Runner(runner)) if !self.store.is_running(*runner).await? => Attention::Recovery,
            _ => instance.due_timer(self.now_for(instance)).map_or(Attention::None, Attention::Timer),
        })
    }

    /// Does all that an instance needs.
    pub(super) async fn attend_to(self: &Arc<Self>, id: &str) -> Result<(), Error> {
        for _ in 0..MOST_TIMERS_IN_A_ROW {
            let Some(mut slot) = self.turn(id).await else { break };
            *slot = None;
            let Some(instance) = self.load(id).await? else { break };
            let needs = self.needs(&instance).await?;
            if self.stopping.is_cancelled() || !Box::pin(self.attend(slot, instance, needs)).await? {
                break;
            }
        }
        Ok(())
    }

    /// Does one thing for an instance that has just been read. It gives `false` if there is nothing that
    /// this process can do.
    pub(super) async fn attend(
        self: &Arc<Self>,
        slot: Slot,
        instance: Instance,
        needs: Attention,
    ) -> Result<bool, Error> {
        let timer = match needs {
            Attention::None => return Ok(false),
            Attention::Recovery => return self.recover(slot, instance).await,
            Attention::Timer(timer) => timer,
        };
        let machine = instance.version.machine.clone();
        let request = Request {
            caller: &Caller::operator("timer", Some("host".to_owned())),
            machine: None,
            instance: None,
            call: &machine[timer].json_name,
            arguments: &Json::Null,
            revision: None,
            guards_effects: false,
            request_id: None,
            dialogue: &Dialogue::default(),
        };
        let span = step_span(Some(&machine.name), request.call);
        self.attempt(slot, instance, &request, true, None).instrument(span).await?;
        Ok(!self.stopping.is_cancelled())
    }
}

impl Sweeper {
    async fn run(self: Arc<Self>) {
        let mut was_failing = false;
        for count in 1_u64.. {
            let swept = self.sweep(count.is_multiple_of(SWEEPS_BETWEEN_EXPIRIES)).await;
            match (&swept, was_failing) {
                (Err(error), false) => tracing::warn!(%error, "timers are waiting for the store"),
                (Ok(()), true) => tracing::warn!("the store is back"),
                _ => {}
            }
            was_failing = swept.is_err();
            sleep(BETWEEN_SWEEPS).await;
        }
    }

    async fn sweep(self: &Arc<Self>, expires_records: bool) -> Result<(), Error> {
        let engine = &self.engine;
        if expires_records {
            engine.store.expire(wall_clock()).await?;
        }
        let (mut after, mut has_effects) = (String::new(), false);
        loop {
            let filter = Filter { due_by: Some(engine.now()), after: &after, ..Filter::default() };
            let page = engine.store.list(&filter).await?;
            for row in page.iter().filter(|row| engine.versions.covers(&row.machine)) {
                has_effects |= row.wake_at == Some(0);
                // A row that cannot be read is taken up too, so that the failure is reported.
                if !lock(&self.in_hand).contains(&row.id) && self.is_ours(row).await.unwrap_or(true) {
                    self.take_up(row.id.clone()).await;
                }
            }
            match page.into_iter().nth(PAGE_SIZE - 1) {
                Some(last) => after = last.id,
                None => break,
            }
        }
        if has_effects {
            // Some of them may be ours, and the sign of life is lost when the database restarts.
            engine.store.runner().await?;
        }
        Ok(())
    }

    async fn is_ours(&self, row: &Row) -> Result<bool, Error> {
        let (engine, body) = (&self.engine, Body::of(row)?);
        if let Some(effect) = &body.effect
            && engine.effect_status(effect).await?.doubt.is_none()
        {
            return Ok(false);
        }
        if self.tending == Tending::All {
            return Ok(true);
        }
        // A trial under a fixed clock must not expire instances that run in real time.
        let is_on_our_clock = engine.fixed_time.is_none() || body.fixed_time.is_some();
        Ok(is_on_our_clock && engine.versions.is_own_file(&row.machine, body.bindings.as_deref()).await?)
    }

    async fn take_up(self: &Arc<Self>, id: String) {
        let Ok(permit) = self.permits.clone().acquire_owned().await else { return };
        lock(&self.in_hand).insert(id.clone());
        let sweeper = self.clone();
        self.engine.tasks.spawn(async move {
            let attended = sweeper.engine.attend_to(&id).await;
            drop(permit);
            if let Err(error) = attended {
                tracing::warn!(instance = id, %error, "cannot attend to an instance");
                sweeper.engine.stopping.run_until_cancelled(sleep(REST_AFTER_FAILURE)).await;
            }
            lock(&sweeper.in_hand).remove(&id);
        });
    }
}
