//! A call on an instance, from its arrival to its commit.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backon::{BackoffBuilder, ConstantBuilder};
use tokio::time::sleep;
use tracing::Instrument;
use vsm_core::eval::RefusalCode;
use vsm_core::show::visible;

use super::evaluation::{Ending, Evaluation, Intent, QueryResults, Verdict};
use super::hosting::{FailureKind, HostFailure};
use super::instance::{Instance, PendingEffect, is_handle};
use super::request::{Dialogue, Request, Submitted};
use super::results::{EarlierResult, Submission};
use super::slots::Slot;
use super::versions::Version;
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

/// What comes of evaluating a call on the instance as it was read.
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(super) enum Attempt {
    Done(Submitted),
    /// The instance must be read again.
    Refresh,
    /// Another commit came first.
    LostRace,
}

/// An instance, and the right to be the next in this process to change it.
pub(super) struct LockedInstance {
    pub slot: Slot,
    pub instance: Instance,
    /// Whether it has just been read. A cached copy may be stale, so no host or person is asked on its basis.
    pub is_fresh: bool,
}

/// The host's answers to a step that only reads. They stay good however often it has to start again.
#[derive(Default)]
pub(super) struct KeptAnswers(Option<(Arc<Version>, QueryResults)>);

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
            return Box::pin(self.start(request, dialogue)).instrument(span).await;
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
        let (mut races, mut jobs) = (0, 0);
        let mut answers = KeptAnswers::default();
        while races < MOST_RACES && is_handle(id) {
            let Some(mut slot) = self.slots.acquire(id, request.is_gated()).await else { break };
            let is_fresh = slot.is_none();
            let found = if is_fresh { self.load(id).await? } else { slot.take() };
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
                match self.turn_away(locked, &submission, outcome).await? {
                    Attempt::Done(_) => return Ok(unknown()),
                    _ => races += 1,
                }
                continue;
            }
            // The instance was read first, so if a repeat of this call commits from now on, our commit fails.
            let attempt = match self.earlier_result(&mut submission, Some(locked.instance.revision)).await? {
                EarlierResult::Result(report) => return Ok(Submitted::Done(*report)),
                EarlierResult::UsedAnswer => {
                    self.turn_away(locked, &submission, NoAnswer::Replayed.refusal("")).await?
                }
                EarlierResult::BeingDelivered(record) => {
                    drop(locked);
                    self.wait_for_delivery(&record).await?;
                    races += u32::from(self.is_closing());
                    continue;
                }
                EarlierResult::Nothing => match self.next_work(&locked.instance).await? {
                    Some(work)
                        if jobs < MOST_TIMERS_IN_A_ROW && !work.is_asked_for(&locked.instance, request) =>
                    {
                        // No call may overtake a due timer.
                        if self.is_closing() {
                            break;
                        }
                        if is_fresh {
                            jobs += 1;
                            Box::pin(self.do_work(locked, work)).await?;
                        }
                        continue;
                    }
                    _ => self.attempt(locked, &submission, &mut answers).await?,
                },
            };
            match attempt {
                Attempt::Done(reply) => return Ok(reply),
                Attempt::Refresh => {}
                Attempt::LostRace => {
                    races += 1;
                    if is_fresh && races > 3 {
                        sleep(AFTER_A_LOST_RACE.build().next().unwrap_or_default()).await;
                    }
                }
            }
        }
        self.busy(id, request, "the server is crowded or stopping; call again shortly").await
    }

    pub(super) async fn attempt(
        self: &Arc<Self>,
        mut locked: LockedInstance,
        submission: &Submission<'_>,
        answers: &mut KeptAnswers,
    ) -> Result<Attempt, Error> {
        let instance = &locked.instance;
        let transition = instance.machine().transition_named(&submission.request.call);
        let repeated = instance.effects.iter().find(|effect| submission.repeats(effect, None));
        let now = self.now_under(instance.fixed_time);
        let admit = || transition.map_or(Ok(now), |id| instance.admit(id, now));
        let now = match repeated.map_or_else(admit, Err).map_err(PendingEffect::clone) {
            Ok(now) => now,
            Err(effect) => return Box::pin(self.wait_or_refuse(locked, submission, &effect, None)).await,
        };
        if let Some(refusal) = self.out_of_date(instance, submission).await? {
            return self.turn_away(locked, submission, refusal).await;
        }
        let version = instance.version.clone();
        // A timer keeps its turn, since no call may overtake it.
        let footprint =
            transition.filter(|&id| version.machine[id].after.is_none()).map(|id| version.footprint(id));
        let only_reads = footprint.is_some_and(|it| it.effects.is_empty() && !it.changes_data());
        let mut results =
            answers.0.take().filter(|(of, _)| of.id == version.id).map(|kept| kept.1).unwrap_or_default();
        let evaluation = Evaluation { now, ..Evaluation::on(self, instance, submission) };
        let mut verdict = evaluation.run(&results);
        if matches!(verdict, Verdict::Query(..)) && locked.is_fresh {
            if only_reads {
                // A slow read holds up nobody. The call then starts again, with the answers in hand.
                *locked.slot = Some(instance.clone());
                drop(locked.slot);
                Box::pin(self.run_queries(&evaluation, verdict, &mut results)).await?;
                answers.0 = Some((version.clone(), results));
                return Ok(Attempt::Refresh);
            }
            verdict = Box::pin(self.run_queries(&evaluation, verdict, &mut results)).await?;
        }
        answers.0 = only_reads.then(|| (version.clone(), results));
        match verdict {
            Verdict::Ended(ending) => self.finish(locked, submission, ending).await,
            Verdict::Ask(needed) if locked.is_fresh => Ok(Attempt::Done(Submitted::Ask(needed))),
            Verdict::Perform(intent) if locked.is_fresh => {
                Box::pin(self.begin_effect(locked, submission, *intent)).await
            }
            _ => Ok(Attempt::Refresh),
        }
    }

    /// Asks the host until the evaluation has no more queries.
    pub(super) async fn run_queries(
        &self,
        evaluation: &Evaluation<'_>,
        mut verdict: Verdict,
        results: &mut QueryResults,
    ) -> Result<Verdict, Error> {
        while let Verdict::Query(id, arguments, call) = verdict {
            let (version, call) = (evaluation.version, Arc::from(call));
            let result = match self.route(version, &evaluation.context, &call).await? {
                Ok(route) => self.query(route, version, &call).await?,
                Err(cause) => Err(unbound(version, evaluation.submission.request, cause)?),
            };
            results.insert((id, arguments), result);
            verdict = evaluation.run(results);
        }
        Ok(verdict)
    }

    async fn begin_effect(
        self: &Arc<Self>,
        locked: LockedInstance,
        submission: &Submission<'_>,
        intent: Intent,
    ) -> Result<Attempt, Error> {
        let (instance, request) = (&locked.instance, submission.request);
        if let Some(effect) =
            instance.effects.iter().find(|it| submission.repeats(it, Some(&intent))).cloned()
        {
            return self.wait_or_refuse(locked, submission, &effect, Some(&intent)).await;
        }
        if self.is_closing() {
            let outcome =
                Outcome::refused(RefusalCode::Busy, "the server is stopping; call again once it is back");
            return self.turn_away(locked, submission, outcome).await;
        }
        if let Some(reason) = self.why_outdated(instance).await? {
            block_timer(&instance.version, request, &reason)?;
            let outcome = Outcome::refused(RefusalCode::NeedsMigration, reason);
            return self.turn_away(locked, submission, outcome).await;
        }
        let (version, context) = (&instance.version, self.context_of(instance, submission.dialogue));
        match self.route(version, &context, &Arc::new(intent.call.clone())).await? {
            Ok(route) => self.perform(locked, submission, intent, route).await,
            Err(cause) => {
                let failure = unbound(version, request, cause)?;
                let evaluation = Evaluation::on(self, instance, submission);
                let ending =
                    evaluation.fail(intent.transition, &intent.step, &intent.call.name, &failure, true);
                self.finish(locked, submission, ending).await
            }
        }
    }

    /// For a call that `effect` holds up.
    async fn wait_or_refuse(
        self: &Arc<Self>,
        locked: LockedInstance,
        submission: &Submission<'_>,
        effect: &PendingEffect,
        intent: Option<&Intent>,
    ) -> Result<Attempt, Error> {
        let shows_hidden = submission.request.caller.sees_hidden(locked.instance.machine());
        let refusal = self.obstruction(&locked.instance, effect, shows_hidden).await?;
        // A person's second answer waits to see the result of the first. A caller's repeat is told at once.
        let waits = submission.waits()
            && (!submission.repeats(effect, intent) || submission.dialogue.asked.is_some());
        let will_end = !self.is_closing() && self.unstored_outcomes.load(Ordering::Relaxed) == 0;
        if refusal.code != RefusalCode::Busy || !waits || !will_end {
            return self.turn_away(locked, submission, refusal.into()).await;
        }
        let mut events = self.subscribe(&locked.instance.id, locked.instance.sequence);
        drop(locked);
        events.next(BETWEEN_LOOKS_AT_A_SENDER).await.map(|_| Attempt::Refresh)
    }

    /// The refusal for a call that was meant for the instance as it no longer is.
    async fn out_of_date(
        &self,
        instance: &Instance,
        submission: &Submission<'_>,
    ) -> Result<Option<Outcome>, Error> {
        let Submission { request, dialogue, .. } = submission;
        // Behind a gate, even a read must keep the present rules.
        if request.is_gated()
            && instance.version.is_superseded
            && !instance.is_finished()
            && let Some(reason) = self.why_outdated(instance).await?
        {
            return Ok(Some(Outcome::refused(RefusalCode::NeedsMigration, reason)));
        }
        let (present, call) = (instance.revision, &request.call);
        let message = match &dialogue.asked {
            // Once the person has been asked, their answer outlasts other steps.
            Some(asked) => asked.data.as_ref().filter(|data| **data != self.data_digest(instance, call)).map(|_| {
                format!("the instance has changed since the person was asked about `{}`", visible(call))
            }),
            None => [request.revision, dialogue.revision].into_iter().flatten().find(|it| *it != present).map(|meant| {
                format!(
                    "the instance is at revision {present}, not {meant}; check from this result whether `{}` is \
                     still wanted, and if so call it with the new revision",
                    visible(call)
                )
            }),
        };
        Ok(message.map(|message| Outcome::refused(RefusalCode::Conflict, message)))
    }

    async fn turn_away(
        self: &Arc<Self>,
        locked: LockedInstance,
        submission: &Submission<'_>,
        outcome: Outcome,
    ) -> Result<Attempt, Error> {
        let ending = Evaluation::on(self, &locked.instance, submission).turn_away(outcome);
        self.finish(locked, submission, ending).await
    }

    /// Commits a call that ran no effect.
    async fn finish(
        self: &Arc<Self>,
        locked: LockedInstance,
        submission: &Submission<'_>,
        ending: Ending,
    ) -> Result<Attempt, Error> {
        let LockedInstance { mut slot, mut instance, .. } = locked;
        let is_lasting = ending.is_lasting(submission);
        if let Some((transition, outcome)) = &ending.decision {
            instance.advance(*transition, outcome, self.now_under(instance.fixed_time));
        }
        let mut report = Report::for_caller(&instance, ending.outcome, &submission.request.caller);
        let (mut writes, sending) = submission.keep_result(self, &report, is_lasting).await?;
        let question = submission.question_to_store(&report);
        writes.replacing.extend(question.map(|(_, record)| record.clone()));
        let entry = ending.entry.with("question", question.map(|(id, _)| id.as_str()));
        let change = self.change(instance, entry, writes)?;
        // The delivery is made before the commit, so that a call dropped during it leaves its result owed.
        report.delivery = sending.map(|record| self.delivery(record));
        if !self.commit(&change).await? {
            return Ok(Attempt::LostRace);
        }
        *slot = Some(change.instance);
        Ok(Attempt::Done(Submitted::Done(report)))
    }

    async fn busy(&self, id: &str, request: &Request, message: &str) -> Result<Submitted, Error> {
        let (caller, outcome) = (&request.caller, Outcome::refused(RefusalCode::Busy, message));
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

/// The failure of a query or effect that no process can send.
fn unbound(version: &Version, request: &Request, cause: String) -> Result<HostFailure, Error> {
    block_timer(version, request, &cause).map(|()| HostFailure::new(FailureKind::NotSent, cause))
}

/// A timer that this process cannot run is not refused, since it would then never fire.
fn block_timer(version: &Version, request: &Request, cause: &str) -> Result<(), Error> {
    match version.machine.transition_named(&request.call).and_then(|id| version.machine[id].after) {
        Some(_) => Err(Error::TimerBlocked { timer: request.call.clone(), cause: visible(cause) }),
        None => Ok(()),
    }
}

/// Span names are fixed at compile time, so exporters take `otel.name` for one that is not.
pub(super) fn step_span(machine: Option<&str>, transition: &str) -> tracing::Span {
    let name = format_args!("{}.{transition}", machine.unwrap_or_default());
    tracing::info_span!("step", otel.name = name, machine, transition)
}
