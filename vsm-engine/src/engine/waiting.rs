//! Taking turns on shared data, so that no call is starved. Correctness rests on none of this.
//!
//! Within a process, the calls that wait for one part form a queue. A call that has been first in its queue for a
//! while, or keeps losing races, stores a ticket. On every replica, later calls that conflict with it then wait.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use uuid::Uuid;
use vsm_core::eval::{Refusal, RefusalCode};

use super::attempt::LockedInstance;
use super::call::BETWEEN_LOOKS_AT_A_SENDER;
use super::claims::Claim;
use super::instance::{Body, Instance, PendingEffect};
use super::slots::Guard;
use super::{Engine, Error};
use crate::format::{from_stored, to_stored};
use crate::store::Record;
use crate::{lock, wall_clock};

const WAIT_BEFORE_A_TICKET: Duration = Duration::from_millis(50);
const RACES_BEFORE_A_TICKET: u32 = 3;
/// In milliseconds. The ticket of a process that has died holds others up for no longer than this.
const TICKET_LIFE: i64 = 1500;
/// For a caller who can be told to call again.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// One call, or one command of an operator's, through all its tries.
pub(crate) struct Waiter<'e> {
    engine: &'e Engine,
    /// The shared data that it works on, once that is known.
    shared: Option<String>,
    began: Instant,
    /// The same by the wall clock, which decides between tickets.
    since: i64,
    /// When it became first in its queue, or last lost a race.
    first_since: Instant,
    races: u32,
    /// The tickets of earlier calls, by name, as of its present turn.
    earlier: Vec<(String, Ticket)>,
    place: Arc<Place>,
}

/// A call's place in line, which it leaves with its first commit.
#[derive(Default)]
pub(crate) struct Place {
    queue: Mutex<Option<(String, Guard)>>,
    ticket: Mutex<Option<(String, Ticket)>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Ticket {
    since: i64,
    until: i64,
    /// `None` conflicts with every call.
    claim: Option<Claim>,
}

/// What a call must wait for.
pub(super) struct Obstacle {
    /// The part that both need.
    part: String,
    /// That of the call that waits.
    claim: Claim,
    blocker: Blocker,
}

enum Blocker {
    Effect { instance: String, key: String },
    Ticket(String),
}

impl Obstacle {
    pub fn effect(instance: &str, key: &str, part: &str, claim: &Claim) -> Self {
        let blocker = Blocker::Effect { instance: instance.to_owned(), key: key.to_owned() };
        Self { part: part.to_owned(), claim: claim.shared(), blocker }
    }
}

impl<'e> Waiter<'e> {
    pub fn new(engine: &'e Engine) -> Self {
        let (began, since, place) = (Instant::now(), wall_clock(), Arc::default());
        Self { engine, shared: None, began, since, first_since: began, races: 0, earlier: Vec::new(), place }
    }

    pub fn works_on(&mut self, shared: Option<&str>) {
        self.shared = shared.map(str::to_owned);
    }

    /// Waits until no other call in this process is about to change the instance's shared data, and reads that.
    pub(super) async fn take_turn(&mut self, locked: &mut LockedInstance) -> Result<(), Error> {
        self.works_on(locked.instance.shared_id());
        let (Some(id), None) = (self.shared.clone(), &locked.slot.turn) else { return Ok(()) };
        locked.slot.turn = Some(self.engine.slots.turn(&id).await);
        self.engine.refresh_shared(&mut locked.instance).await?;
        locked.is_fresh = true;
        self.enter(&mut locked.instance).await
    }

    /// For an instance whose shared data has been read in this call's turn.
    pub(super) async fn enter(&mut self, instance: &mut Instance) -> Result<(), Error> {
        self.works_on(instance.shared_id());
        let Some(id) = &self.shared else { return Ok(()) };
        instance.place = Some(self.place.clone());
        self.earlier.clear();
        for (name, body) in self.engine.store.records(&tickets_of(id)).await? {
            let ticket: Ticket = from_stored(&name, &body)?;
            if ticket.since < self.since && ticket.until > wall_clock() {
                self.earlier.push((name, ticket));
            }
        }
        Ok(())
    }

    /// Another instance's effect, or an earlier call, that conflicts with `claim`. A doubt comes first, since waiting
    /// would not get past it.
    pub(super) fn obstacle(&self, instance: &Instance, claim: &Claim) -> Option<Obstacle> {
        let holds = instance.holds().filter_map(|hold| Some((hold, claim.conflict(&hold.forecast.claim)?)));
        if let Some((hold, part)) = holds.min_by_key(|(hold, _)| !hold.is_in_doubt) {
            return Some(Obstacle::effect(&hold.instance, &hold.key, part, claim));
        }
        self.earlier.iter().find_map(|(name, ticket)| {
            let part = ticket.claim.as_ref().map_or(Some(""), |theirs| claim.conflict(theirs))?.to_owned();
            Some(Obstacle { part, claim: claim.shared(), blocker: Blocker::Ticket(name.clone()) })
        })
    }

    pub async fn lose_race(&mut self) -> Result<(), Error> {
        self.count_try(None).await
    }

    /// A query's arguments may depend on shared data, so that it has to be asked again whenever that changes.
    pub(super) async fn ask_host(&mut self, claim: &Claim) -> Result<(), Error> {
        self.count_try(Some(claim.shared())).await
    }

    async fn count_try(&mut self, claim: Option<Claim>) -> Result<(), Error> {
        self.races += 1;
        let last_try = std::mem::replace(&mut self.first_since, Instant::now()).elapsed();
        match self.races >= RACES_BEFORE_A_TICKET {
            // A migration or a query may need much longer than a step.
            true => self.store_ticket(claim, 2 * i64::try_from(last_try.as_millis()).unwrap_or(0)).await,
            false => Ok(()),
        }
    }

    /// Waits for a while, after which the call is to be tried again; or gives the refusal that ends it.
    pub(super) async fn wait(
        &mut self,
        engine: &Arc<Engine>,
        Obstacle { part, claim, blocker }: Obstacle,
        is_patient: bool,
    ) -> Result<Option<Refusal>, Error> {
        if let Blocker::Effect { instance, key } = &blocker {
            let Some(effect) = engine.pending_effect(instance, key).await? else { return Ok(None) };
            if effect.is_in_doubt() {
                let message = format!(
                    "the outcome of an earlier `{}` is in doubt, and this call depends on the same data; it is \
                     refused until an operator settles that, as `vsm instances --in-doubt` shows",
                    effect.name
                );
                return Ok(Some(Refusal::new(RefusalCode::InDoubt, message)));
            }
            if engine.doubt(&effect).await?.is_some() {
                // Its sender has died. The sweeper reports any failure.
                Box::pin(engine.catch_up(instance, false)).await.ok();
            }
        }
        if engine.is_closing() || (!is_patient && self.began.elapsed() > LONGEST_WAIT) {
            let message = "earlier calls are still using the same data; call again shortly";
            return Ok(Some(Refusal::new(RefusalCode::Busy, message)));
        }
        let has_ticket = lock(&self.place.ticket).is_some();
        let queue = format!("{}/{part}", self.shared.as_deref().unwrap_or_default());
        let is_first = lock(&self.place.queue)
            .as_ref()
            .is_some_and(|(name, _)| *name == queue || matches!(blocker, Blocker::Ticket(_)));
        if !is_first {
            *lock(&self.place.queue) = None;
        }
        if !is_first && !has_ticket {
            let first = engine.slots.turn(&queue).await;
            *lock(&self.place.queue) = Some((queue, first));
            self.first_since = Instant::now();
            return Ok(None);
        }
        let mut limit = WAIT_BEFORE_A_TICKET;
        if has_ticket || self.first_since.elapsed() >= WAIT_BEFORE_A_TICKET {
            self.store_ticket(Some(claim), 0).await?;
            limit = BETWEEN_LOOKS_AT_A_SENDER;
        }
        let (Blocker::Effect { instance: topic, .. } | Blocker::Ticket(topic)) = &blocker;
        let is_gone = || async {
            Ok(match &blocker {
                Blocker::Effect { instance, key } => {
                    engine.pending_effect(instance, key).await?.is_none_or(|effect| effect.is_in_doubt())
                }
                Blocker::Ticket(name) => engine.store.record(name).await?.is_none(),
            })
        };
        engine.events.wait_until(topic, limit, is_gone).await.map(|_| None)
    }

    async fn store_ticket(&self, claim: Option<Claim>, extra_life: i64) -> Result<(), Error> {
        let Some(shared) = &self.shared else { return Ok(()) };
        let ticket = Ticket { since: self.since, until: wall_clock() + TICKET_LIFE + extra_life, claim };
        let old = lock(&self.place.ticket).clone();
        let name = match old {
            Some((_, old)) if old.claim == ticket.claim && ticket.until - old.until < TICKET_LIFE / 3 => {
                return Ok(());
            }
            Some((name, _)) => name,
            None => format!("{}{}", tickets_of(shared), Uuid::new_v4().simple()),
        };
        let record = Record::permanent(name.clone(), to_stored(&ticket)?);
        let record = Record { expires_at: Some(ticket.until), ..record };
        *lock(&self.place.ticket) = Some((name, ticket));
        Ok(self.engine.store.put(record).await?)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.place.leave(self.engine);
    }
}

impl Place {
    pub(super) fn leave(&self, engine: &Engine) {
        *lock(&self.queue) = None;
        let Some((name, _)) = lock(&self.ticket).take() else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (store, events) = (engine.store.clone(), engine.events.clone());
        let forget = async move {
            // It expires in any case.
            store.forget(&name).await.ok();
            events.announce(&name);
        };
        engine.tasks.spawn_on(forget, &runtime);
    }
}

impl Engine {
    async fn pending_effect(&self, instance: &str, key: &str) -> Result<Option<PendingEffect>, Error> {
        let body = self.store.load(instance).await?.as_ref().map(Body::of).transpose()?;
        Ok(body.into_iter().flat_map(|body| body.effects).find(|effect| effect.key == key))
    }
}

fn tickets_of(shared: &str) -> String {
    format!("ticket/{shared}/")
}
