//! One try at a call: it is admitted, evaluated and committed, on the instance as it was read.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio_util::sync::DropGuard;
use vsm_core::Json;
use vsm_core::eval::RefusalCode;
use vsm_core::show::visible;

use super::call::BETWEEN_LOOKS_AT_A_SENDER;
use super::claims::{Claim, has_claims};
use super::conflicts::NotAdmitted;
use super::evaluation::{Ending, Evaluation, Intent, QueryResults, Verdict};
use super::hosting::{FailureKind, HostCall, HostFailure};
use super::instance::{Instance, PendingEffect};
use super::request::{CallContext, Request, Submitted};
use super::results::Submission;
use super::slots::Slot;
use super::versions::Version;
use super::waiting::{Obstacle, Waiter};
use super::{Engine, Error, Outcome, Report};

/// What comes of evaluating a call on the instance as it was read.
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(super) enum Attempt {
    Done(Submitted),
    /// The instance must be read again.
    Refresh,
    /// Another commit came first.
    LostRace,
    Held(Obstacle),
}

/// An instance, and the right to be the next in this process to change it.
pub(super) struct LockedInstance {
    pub slot: Slot,
    pub instance: Instance,
    /// Whether it has just been read. A cached copy may be stale, so no host or person is asked on its basis.
    pub is_fresh: bool,
}

/// The host's answers to a step that has to start again.
#[derive(Default)]
pub(super) struct KeptAnswers {
    /// The version, and unless the step only reads, the instance's sequence. Other instances' steps change neither.
    valid_for: Option<(Arc<Version>, Option<i64>)>,
    results: QueryResults,
    /// The call's place among [reads that change data](super::reads).
    place: Option<DropGuard>,
    /// For such a read, the instance's sequence when its answer was last known to be current.
    read_at: Option<i64>,
}

impl KeptAnswers {
    pub fn of(&mut self, instance: &Instance, only_reads: bool) -> &mut QueryResults {
        let sequence = (!only_reads).then_some(instance.sequence);
        if self
            .valid_for
            .as_ref()
            .is_none_or(|(version, at)| version.id != instance.version.id || *at != sequence)
        {
            (self.valid_for, self.results) =
                (Some((instance.version.clone(), sequence)), QueryResults::default());
        }
        &mut self.results
    }

    pub fn into_results(self) -> QueryResults {
        self.results
    }
}

impl Engine {
    pub(super) async fn attempt(
        self: &Arc<Self>,
        mut locked: LockedInstance,
        submission: &Submission<'_>,
        answers: &mut KeptAnswers,
        waiter: &mut Waiter<'_>,
    ) -> Result<Attempt, Error> {
        let version = locked.instance.version.clone();
        let transition = version.machine.transition_named(&submission.request.call);
        let gated = transition.filter(|_| submission.request.is_gated());
        if let Some(id) = gated.filter(|_| answers.place.is_none()) {
            let ahead = self.slots.reads.ahead_of(&locked.instance, id);
            if !ahead.is_empty() {
                answers.place = Some(self.slots.reads.join(&locked.instance, id));
                drop(locked);
                for call in ahead {
                    call.cancelled().await;
                }
                return Ok(Attempt::Refresh);
            }
        }
        if has_claims(&version.machine) {
            Box::pin(waiter.take_turn(&mut locked)).await?;
            Box::pin(self.load_for_step(&mut locked.instance)).await?;
        }
        let is_timer = transition.is_some_and(|id| version.machine[id].after.is_some());
        if let Some(effect) = locked.instance.effects.iter().find(|it| submission.repeats(it, None)).cloned()
        {
            return Box::pin(self.wait_or_refuse(locked, submission, &effect, None)).await;
        }
        let mut now = self.now_under(locked.instance.fixed_time);
        if let Some(id) = transition {
            let admitted = loop {
                match locked.instance.admit(id, now) {
                    Ok(now) => break Ok(now),
                    Err(NotAdmitted::Effect(effect)) => break Err(effect.clone()),
                    Err(NotAdmitted::Key(key)) => self.load_key(&mut locked.instance, key).await?,
                }
            };
            now = match admitted {
                Ok(now) => now,
                Err(effect) => return Box::pin(self.held_by_own(locked, submission, &effect, None)).await,
            };
            now = match self.admit_among_others(&locked.instance, id, now, waiter).await? {
                Ok(now) => now,
                Err(obstacle) => return Ok(Attempt::Held(obstacle)),
            };
        }
        if let Some(refusal) = self.out_of_date(&locked.instance, submission).await? {
            return self.turn_away(locked, submission, refusal).await;
        }
        // A timer keeps its slot, since no call may overtake it.
        let footprint = transition.filter(|_| !is_timer).map(|id| version.footprint(id));
        let only_reads = footprint.is_some_and(|it| it.effects.is_empty() && !it.changes_data());
        let noted_read = gated.filter(|&id| !only_reads && version.only_passes_query(id));
        if let Some(id) = noted_read {
            answers.place.get_or_insert_with(|| self.slots.reads.join(&locked.instance, id));
            if let Some(sequence) = answers.read_at.replace(locked.instance.sequence)
                && !answers.results.answers.is_empty()
                && Box::pin(self.has_conflict_since(&locked.instance, id, sequence)).await?
            {
                answers.results = QueryResults::default();
            }
        }
        let only_reads = only_reads || noted_read.is_some();
        let (context, results) = (
            self.context_of(&locked.instance, submission.dialogue),
            answers.of(&locked.instance, only_reads),
        );
        let (verdict, claim) = loop {
            let (verdict, claim) =
                self.evaluate(&mut locked.instance, submission, (&context, now), results).await?;
            // What the step has read so far may be all that allows its query.
            if !matches!(verdict, Verdict::Query(..))
                || !locked.is_fresh
                || locked.instance.effect_claiming(&claim).is_some()
                || waiter.obstacle(&locked.instance, &claim).is_some()
            {
                break (verdict, claim);
            }
            waiter.ask_host(&claim).await?;
            let evaluation = Evaluation::new(self, &locked.instance, submission, context.clone(), now);
            if only_reads {
                // A slow read holds up nobody. The call then starts again, with the answers in hand.
                *locked.slot.copy = Some(locked.instance.clone());
                drop(locked.slot);
                return Box::pin(self.run_queries(&evaluation, (verdict, &claim), results))
                    .await
                    .map(|()| Attempt::Refresh);
            }
            // Nor does any query hold up another instance.
            let had_turn = locked.slot.turn.take().is_some();
            Box::pin(self.run_queries(&evaluation, (verdict, &claim), results)).await?;
            if had_turn {
                return Box::pin(self.attempt(locked, submission, answers, waiter)).await;
            }
        };
        if let Some(effect) = locked.instance.effect_claiming(&claim).cloned() {
            let intent = if let Verdict::Perform(intent) = &verdict { Some(&**intent) } else { None };
            return Box::pin(self.held_by_own(locked, submission, &effect, intent)).await;
        }
        if let Some(obstacle) = self.obstacle_to(&locked.instance, (&verdict, &claim), now, waiter).await? {
            return Ok(Attempt::Held(obstacle));
        }
        match verdict {
            Verdict::Ended(ending) => {
                self.finish(locked, submission, ending, results.remainder.clone()).await
            }
            Verdict::Ask(needed) if locked.is_fresh => Ok(Attempt::Done(Submitted::Ask(needed))),
            Verdict::Perform(intent) if locked.is_fresh => {
                // From here on, the stored intent holds up the calls that conflict with it.
                answers.place = None;
                Box::pin(self.begin_effect(locked, submission, *intent)).await
            }
            _ => Ok(Attempt::Refresh),
        }
    }

    /// Evaluates a call with each key that it asks for.
    pub(super) async fn evaluate(
        &self,
        instance: &mut Instance,
        submission: &Submission<'_>,
        (context, now): (&CallContext, i64),
        results: &QueryResults,
    ) -> Result<(Verdict, Claim), Error> {
        loop {
            let evaluated = Evaluation::new(self, instance, submission, context.clone(), now).run(results);
            let (Verdict::Load(key), _) = evaluated else { return Ok(evaluated) };
            self.load_key(instance, key).await?;
        }
    }

    /// A timer that has to wait is not refused, so that it leaves no entry each time that it is tried.
    async fn held_by_own(
        self: &Arc<Self>,
        locked: LockedInstance,
        submission: &Submission<'_>,
        effect: &PendingEffect,
        intent: Option<&Intent>,
    ) -> Result<Attempt, Error> {
        let (instance, machine) = (&locked.instance, locked.instance.machine());
        if has_claims(machine)
            && machine
                .transition_named(&submission.request.call)
                .is_some_and(|id| machine[id].after.is_some())
        {
            return Ok(Attempt::Held(Obstacle::effect(
                &instance.id,
                &effect.key,
                &instance.id,
                &Claim::default(),
            )));
        }
        self.wait_or_refuse(locked, submission, effect, intent).await
    }

    /// Asks the host until the evaluation needs something else, or uses a key beyond the `checked` claim.
    pub(super) async fn run_queries(
        &self,
        evaluation: &Evaluation<'_>,
        (mut verdict, checked): (Verdict, &Claim),
        results: &mut QueryResults,
    ) -> Result<(), Error> {
        while let Verdict::Query(id, arguments, call) = verdict {
            let (version, call) = (evaluation.version, Arc::<HostCall>::from(call));
            let result = match self.route(version, &evaluation.context, &call).await? {
                Ok(route) => self.query(route, version, &call).await?,
                Err(cause) => Err(unbound(version, evaluation.submission.request, cause)?),
            };
            results.answers.insert((id, arguments), result);
            let step = version.machine.transition_named(&evaluation.submission.request.call);
            if step.and_then(|step| version.passed(step)).is_some_and(|passed| passed.name == call.name) {
                // As a rule it is the step's last, and the whole step is evaluated again after this.
                results.remainder = call.remainder();
                break;
            }
            match evaluation.run(results) {
                (next, claim) if claim == *checked => verdict = next,
                _ => break,
            }
        }
        Ok(())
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
                self.finish(locked, submission, ending, None).await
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

    /// The refusal for a call that was meant for the instance as it no longer is, or soon may not be.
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
        match instance.effects.first().filter(|_| request.is_exclusive && message.is_none()) {
            Some(effect) => Ok(Some(self.obstruction(instance, effect, false).await?.into())),
            None => Ok(message.map(|message| Outcome::refused(RefusalCode::Conflict, message))),
        }
    }

    pub(super) async fn turn_away_in_turn(
        self: &Arc<Self>,
        mut locked: LockedInstance,
        submission: &Submission<'_>,
        outcome: Outcome,
        waiter: &mut Waiter<'_>,
    ) -> Result<Attempt, Error> {
        waiter.take_turn(&mut locked).await?;
        self.turn_away(locked, submission, outcome).await
    }

    async fn turn_away(
        self: &Arc<Self>,
        locked: LockedInstance,
        submission: &Submission<'_>,
        outcome: Outcome,
    ) -> Result<Attempt, Error> {
        let ending = Evaluation::on(self, &locked.instance, submission).turn_away(outcome);
        self.finish(locked, submission, ending, None).await
    }

    /// Commits a call that ran no effect.
    async fn finish(
        self: &Arc<Self>,
        locked: LockedInstance,
        submission: &Submission<'_>,
        ending: Ending,
        remainder: Option<Json>,
    ) -> Result<Attempt, Error> {
        let LockedInstance { mut slot, mut instance, .. } = locked;
        let is_lasting = ending.is_lasting(submission);
        let (ending, pass_key) = self.waive(&instance, submission, ending);
        if let Some((transition, outcome)) = &ending.decision {
            instance.advance(*transition, outcome, self.now_under(instance.fixed_time));
        }
        let (request, changes_nothing) =
            (submission.request, changes_nothing(&instance, submission.request, &ending.outcome));
        let mut report = match request.is_gated() && submission.dialogue.asked.is_none() {
            true => Report::without_next(
                &instance,
                ending.outcome,
                request.caller.sees_hidden(instance.machine()),
            ),
            false => Report::for_caller(&instance, ending.outcome, &request.caller),
        };
        report.keep_remainder(remainder);
        let (mut writes, sending) = submission.keep_result(self, &report, is_lasting).await?;
        let question = submission.question_to_store(&report);
        writes.replacing.extend(question.into_iter().flat_map(|(_, records)| records.clone()));
        report.pass_key = pass_key;
        let entry = ending.entry.bounded().with("question", question.map(|(id, _)| id.as_str()));
        let mut change = self.change(instance, entry, writes)?;
        if changes_nothing {
            change.mark_if_only_entry();
        }
        // The delivery is made before the commit, so that a call dropped during it leaves its result owed.
        report.delivery = sending.map(|record| self.delivery(record));
        if !self.commit(&change).await? {
            return Ok(Attempt::LostRace);
        }
        *slot.copy = Some(change.instance);
        Ok(Attempt::Done(Submitted::Done(report)))
    }
}

/// Any other step gives its caller a new revision, which must outlast a power cut. A timer's refusal is remembered.
fn changes_nothing(instance: &Instance, request: &Request, outcome: &Outcome) -> bool {
    let machine = instance.machine();
    machine.transition_named(&request.call).is_none_or(|id| {
        let only_reads = || request.is_gated() && !instance.version.footprint(id).changes_data();
        machine[id].after.is_none() && (outcome.code().is_some() || only_reads())
    })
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
