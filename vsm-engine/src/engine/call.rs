//! A call on an instance, from its arrival to its commit.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ConstantBuilder};
use tokio::time::sleep;
use tracing::Instrument;
use vsm_core::eval::RefusalCode;

use super::attempt::{Attempt, KeptAnswers, LockedInstance};
use super::instance::{Instance, is_handle};
use super::request::{Dialogue, Request, Submitted};
use super::results::{EarlierResult, Submission};
use super::waiting::Waiter;
use super::{Engine, Error, NoAnswer, Outcome, Report};

/// A call loses a race only when another commits, so only a crowd on other replicas gets it this far.
pub(super) const MOST_RACES: u32 = 200;
/// Its jitter keeps replicas from racing in step.
const AFTER_A_LOST_RACE: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(3)).with_jitter();
/// Timers without delay can set each other off for ever.
pub(super) const MOST_TIMERS_IN_A_ROW: u32 = 64;
/// A process that dies writes nothing, so a call that waits for its effect looks again this often.
pub(super) const BETWEEN_LOOKS_AT_A_SENDER: Duration = Duration::from_millis(500);

impl Engine {
    /// Takes a call as far as the dialogue allows. An error means that the store failed, and says whether the
    /// step may have been written. Dropping the future never abandons an effect.
    pub(crate) async fn submit(
        self: &Arc<Self>,
        request: &Request,
        dialogue: &Dialogue,
    ) -> Result<Submitted, Error> {
        let span = step_span(request.machine.as_deref(), &request.call);
        let Some(id) = &request.instance else {
            return Box::pin(self.start(request, dialogue, None)).instrument(span).await;
        };
        match self.call_on(id, request, dialogue).instrument(span).await {
            Err(error @ Error::TimerBlocked { .. }) => self.busy(id, request, &error.to_string()).await,
            reply => reply,
        }
    }

    async fn call_on(
        self: &Arc<Self>,
        id: &str,
        request: &Request,
        dialogue: &Dialogue,
    ) -> Result<Submitted, Error> {
        let call_id = self.exclusive_call_id(request, dialogue);
        let call_lock = call_id.as_deref().map(|call_id| self.slots.begin_call(call_id));
        if matches!(call_lock, Some(None)) {
            return self.busy(id, request, "the same call is under way; call again once it has ended").await;
        }
        let unknown = || Submitted::Done(self.unknown(id, request));
        let (mut races, mut jobs, mut is_first_try) = (0, 0, true);
        let (mut answers, mut timer_answers) = (KeptAnswers::default(), KeptAnswers::default());
        let (mut waiter, mut may_pass_timer) = (Waiter::new(self), false);
        while races < MOST_RACES && is_handle(id) {
            let Some(mut slot) = self.slots.acquire(id, request.is_gated()).await else { break };
            if std::mem::take(&mut is_first_try) {
                slot.copy.take_if(|copy| asks_host(copy, request));
            }
            let is_fresh = slot.copy.is_none();
            let found = if is_fresh { self.load(id).await? } else { slot.copy.take() };
            let is_wanted =
                |found: &Instance| request.machine.as_ref().is_none_or(|name| *name == found.machine().name);
            let Some(instance) = found.filter(is_wanted) else { return Ok(unknown()) };
            let may_reach = request.caller.may_reach(instance.machine(), &instance.owner);
            if !self.may_touch(&instance) {
                let report = may_reach.then(|| Self::on_real_time(&instance, request));
                return Ok(report.map_or_else(unknown, Submitted::Done));
            }
            let scope = instance.scope();
            let mut submission =
                Submission::new(self, &instance.version, &scope, request, dialogue, call_id.clone());
            let locked = LockedInstance { slot, instance, is_fresh };
            if !may_reach {
                let outcome =
                    Outcome::refused(RefusalCode::UnknownInstance, "the instance belongs to another caller");
                match self.turn_away_in_turn(locked, &submission, outcome, &mut waiter).await {
                    Ok(Attempt::Done(_)) => return Ok(unknown()),
                    Ok(_) | Err(Error::LostRace) => races += 1,
                    Err(error) => return Err(error),
                }
                continue;
            }
            // The instance was read first, so if a repeat of this call commits from now on, our commit fails.
            let attempt = match self.earlier_result(&mut submission, Some(locked.instance.revision)).await? {
                EarlierResult::Result(report) => return Ok(Submitted::Done(*report)),
                EarlierResult::UsedAnswer => {
                    self.turn_away_in_turn(locked, &submission, NoAnswer::Replayed.refusal(""), &mut waiter)
                        .await
                }
                EarlierResult::BeingDelivered(record) => {
                    drop(locked);
                    self.wait_for_delivery(&record).await?;
                    races += u32::from(self.is_closing());
                    continue;
                }
                EarlierResult::Nothing => match self.next_work(&locked.instance).await? {
                    Some(work)
                        if jobs < MOST_TIMERS_IN_A_ROW
                            && !work.is_asked_for(&locked.instance, request)
                            && !(may_pass_timer && work.is_timer_apart_from(&locked.instance, request)) =>
                    {
                        // No call may overtake a due timer.
                        if self.is_closing() {
                            break;
                        }
                        if !is_fresh {
                            continue;
                        }
                        let is_apart = work.is_timer_apart_from(&locked.instance, request);
                        match Box::pin(self.do_work(locked, work, &mut timer_answers, &mut waiter)).await {
                            Ok(Attempt::Done(_) | Attempt::Refresh) => {
                                jobs += 1;
                                continue;
                            }
                            Ok(Attempt::Held(_)) if is_apart => {
                                may_pass_timer = true;
                                continue;
                            }
                            unfinished => unfinished,
                        }
                    }
                    _ => self.attempt(locked, &submission, &mut answers, &mut waiter).await,
                },
            };
            match attempt {
                Ok(Attempt::Done(Submitted::Done(refused))) if refused.pass_key.is_some() => {
                    drop(waiter);
                    let passed = self.pass(refused, (request, dialogue), answers.into_results(), call_lock);
                    return Box::pin(passed).await.map(Submitted::Done);
                }
                Ok(Attempt::Done(reply)) => return Ok(reply),
                Ok(Attempt::Refresh) => {}
                Ok(Attempt::Held(obstacle)) => {
                    // The effect that it waits for may change what the host would say.
                    (answers, timer_answers) = Default::default();
                    if let Some(refusal) = Box::pin(waiter.wait(self, obstacle, submission.waits())).await? {
                        if self.only_reports(request) {
                            drop(waiter);
                            let refused = Box::pin(self.waive_hold(id, &submission, refusal.into())).await?;
                            let passed =
                                self.pass(refused, (request, dialogue), Default::default(), call_lock);
                            return Box::pin(passed).await.map(Submitted::Done);
                        }
                        return self.refuse_outright(id, request, refusal.into()).await;
                    }
                }
                Ok(Attempt::LostRace) | Err(Error::LostRace) => {
                    races += 1;
                    waiter.lose_race().await?;
                    if is_fresh && races > 3 {
                        sleep(AFTER_A_LOST_RACE.build().next().unwrap_or_default()).await;
                    }
                }
                Err(error) => return Err(error),
            }
        }
        self.busy(id, request, "the server is crowded or stopping; call again shortly").await
    }

    async fn busy(&self, id: &str, request: &Request, message: &str) -> Result<Submitted, Error> {
        self.refuse_outright(id, request, Outcome::refused(RefusalCode::Busy, message)).await
    }

    /// Writes nothing to the journal.
    async fn refuse_outright(
        &self,
        id: &str,
        request: &Request,
        outcome: Outcome,
    ) -> Result<Submitted, Error> {
        let caller = &request.caller;
        let report = self.load_for(caller, id).await?.map(|it| Report::for_caller(&it, outcome, caller));
        Ok(Submitted::Done(report.unwrap_or_else(|| self.unknown(id, request))))
    }

    pub(super) fn on_real_time(instance: &Instance, request: &Request) -> Report {
        let message = "the instance runs on real time, so a process with `--clock` leaves it alone; \
            give the trial a `--store` or `--project` of its own";
        Report::for_caller(instance, Outcome::refused(RefusalCode::Conflict, message), &request.caller)
    }

    fn unknown(&self, id: &str, request: &Request) -> Report {
        let served = request.machine.as_deref().and_then(|name| self.machine_named(name));
        Report::unknown_instance(served.map(|machine| &**machine), id)
    }
}

/// No host is asked on the basis of a kept copy, so evaluating such a call on one would be wasted.
fn asks_host(instance: &Instance, request: &Request) -> bool {
    let footprint =
        instance.machine().transition_named(&request.call).map(|id| instance.version.footprint(id));
    footprint.is_some_and(|it| !it.queries.is_empty() || !it.effects.is_empty())
}

/// Span names are fixed at compile time, so exporters take `otel.name` for one that is not.
pub(super) fn step_span(machine: Option<&str>, transition: &str) -> tracing::Span {
    let name = format_args!("{}.{transition}", machine.unwrap_or_default());
    tracing::info_span!("step", otel.name = name, machine, transition)
}
