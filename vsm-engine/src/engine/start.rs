//! Making an instance, or finding the one that has the key.

use std::sync::Arc;

use vsm_core::Json;
use vsm_core::eval::{self, RefusalCode};
use vsm_core::model::TransitionId;

use super::attempt::{Attempt, KeptAnswers};
use super::call::MOST_RACES;
use super::evaluation::{Ending, Evaluation, Verdict};
use super::instance::{Body, Instance};
use super::keys::key_record;
use super::request::{CallContext, Dialogue, Request, Submitted};
use super::results::{EarlierResult, Submission, receipt_record};
use super::slots::Guard;
use super::versions::Version;
use super::waiting::Waiter;
use super::{Engine, Error, NoAnswer, Outcome, Report};
use crate::digest::digest;
use crate::format::record_for_a_day;
use crate::store::{Filter, Record, Rows, StoreError};

struct Starting<'s> {
    request: &'s Request,
    dialogue: &'s Dialogue,
    context: &'s CallContext,
    /// The version to start, unless there is shared data of another.
    version: &'s Arc<Version>,
    gate: Option<&'s str>,
}

impl Engine {
    /// The one instance that `start`'s caller has at a gate, which outlives restarts. The error is `start`'s refusal.
    pub async fn gate_instance(self: &Arc<Self>, start: &Request) -> Result<Result<String, Outcome>, Error> {
        let (machine, owner) = (start.machine.as_deref().unwrap_or_default(), &start.caller.name);
        let name = gate_instance_name(&self.scope_of(machine), owner);
        loop {
            if let Some(id) = self.store.record(&name).await? {
                return Ok(Ok(id));
            }
            // An instance from before the machine stood behind a gate counts too, so that its limits go on.
            let id = match self.latest_open_instance(machine, owner).await? {
                Some(id) => id,
                None => match self.start(start, &Dialogue::default(), Some(&name)).await? {
                    Submitted::Done(Report { instance: Some(id), .. }) => id,
                    // Another replica may have been quicker.
                    Submitted::Done(_) if self.store.record(&name).await?.is_some() => continue,
                    Submitted::Done(report) => return Ok(Err(report.outcome)),
                    Submitted::Ask(_) => return Ok(Err(NoAnswer::Unreachable.refusal(""))),
                },
            };
            self.store.keep(gate_record(&name, &id)).await?;
        }
    }

    /// `gate` names a record that is made with the instance. If it exists, no instance is made.
    pub(super) async fn start(
        self: &Arc<Self>,
        request: &Request,
        dialogue: &Dialogue,
        gate: Option<&str>,
    ) -> Result<Submitted, Error> {
        let name = request.machine.as_deref().unwrap_or_default();
        let Some(context) = dialogue.stored_at.clone().or_else(|| self.start_context(name)) else {
            let outcome = Outcome::refused(RefusalCode::UnknownCall, "no such machine is being served");
            return Ok(Submitted::Done(Report::without_instance(None, outcome)));
        };
        let version = self.version_to_start(name, &context).await?;
        let refused =
            |outcome| Ok(Submitted::Done(Report::without_instance(Some(&version.machine), outcome)));
        let (mut answers, mut waiter, mut races) = (KeptAnswers::default(), Waiter::new(self), 0);
        while races < MOST_RACES {
            let starting = Starting { request, dialogue, context: &context, version: &version, gate };
            match self.try_start(starting, &mut answers, &mut waiter).await {
                Ok(Attempt::Done(submitted)) => return Ok(submitted),
                Ok(Attempt::Refresh) => {}
                Ok(Attempt::Held(obstacle)) => {
                    answers = KeptAnswers::default();
                    let is_patient = gate.is_some() || dialogue.asked.is_some();
                    if let Some(refusal) = waiter.wait(self, obstacle, is_patient).await? {
                        return refused(refusal.into());
                    }
                }
                Ok(Attempt::LostRace) | Err(Error::LostRace) => {
                    if let Some(name) = gate
                        && self.store.record(name).await?.is_some()
                    {
                        break;
                    }
                    races += 1;
                    waiter.lose_race().await?;
                }
                Err(error) => return Err(error),
            }
        }
        refused(Outcome::refused(RefusalCode::Busy, "the instance could not be made; call again shortly"))
    }

    async fn try_start(
        self: &Arc<Self>,
        Starting { request, dialogue, context, version, gate }: Starting<'_>,
        answers: &mut KeptAnswers,
        waiter: &mut Waiter<'_>,
    ) -> Result<Attempt, Error> {
        let (mut instance, turn) = self.blank_to_start(version, context, &request.caller.name).await?;
        let (version, scope) = (instance.version.clone(), instance.scope());
        let machine = &*version.machine;
        let done = |report| Ok(Attempt::Done(Submitted::Done(report)));
        let refused = |outcome| Report::without_instance(Some(machine), outcome);
        if !self.may_touch(&instance) {
            return done(refused(Self::on_real_time(&instance, request).outcome));
        }
        if instance.shared.is_some()
            && version.is_superseded
            && let Some(change) = Box::pin(self.move_to_served_version(&instance)).await?
        {
            return self.commit_or_retry(&change).await.map(|()| Attempt::Refresh);
        }
        let mut submission = Submission::new(self, &version, &scope, request, dialogue, None);
        match self.earlier_result(&mut submission, None).await? {
            EarlierResult::Result(report) => return done(*report),
            EarlierResult::UsedAnswer => return done(refused(NoAnswer::Replayed.refusal(""))),
            EarlierResult::BeingDelivered(_) => return Ok(Attempt::LostRace),
            EarlierResult::Nothing => {}
        }
        waiter.enter(&mut instance).await?;
        self.load_for_step(&mut instance).await?;
        let now = self.now_under(instance.fixed_time);
        let now = match self.admit_among_others(&instance, TransitionId::START, now, waiter).await? {
            Ok(now) => now,
            Err(obstacle) => return Ok(Attempt::Held(obstacle)),
        };
        let results = answers.of(&instance, false);
        let (verdict, claim) = self.evaluate(&mut instance, &submission, (context, now), results).await?;
        if let Some(obstacle) = self.obstacle_to(&instance, (&verdict, &claim), now, waiter).await? {
            return Ok(Attempt::Held(obstacle));
        }
        let evaluation = Evaluation::new(self, &instance, &submission, context.clone(), now);
        let (entry, outcome, decided, key) = match verdict {
            Verdict::Ended(Ending {
                entry, outcome, decision: Some((_, eval::Outcome::Ok(commit))), ..
            }) => {
                let key = key_record(&scope, &version, &commit.configuration);
                (entry, outcome, eval::Outcome::Ok(commit), key)
            }
            Verdict::Ended(ending) => {
                drop(turn);
                let (kind, code) = ending.outcome.kind_and_code();
                // With no instance, there is no journal to hold the host's words.
                let (outcome, host_error) = (kind.as_str(), &ending.host_error);
                tracing::info!(caller = request.caller.name, outcome, code, host_error, "not started");
                self.count(machine, &ending.entry);
                let is_answered = dialogue.asked.is_some() && ending.is_lasting(&submission);
                let report = refused(ending.outcome);
                let decisions = ending.entry.decisions(&instance, false)?;
                self.keep_without_commit(&submission, &report, is_answered, decisions).await?;
                return done(report);
            }
            Verdict::Ask(needed) => return Ok(Attempt::Done(Submitted::Ask(needed))),
            Verdict::Query(..) => {
                waiter.ask_host(&claim).await?;
                drop(turn);
                return self
                    .run_queries(&evaluation, (verdict, &claim), results)
                    .await
                    .map(|()| Attempt::Refresh);
            }
            // INVARIANT: `start` has no `run`, and its keys have been loaded.
            Verdict::Perform(_) | Verdict::Load(_) => return Ok(Attempt::LostRace),
        };
        if let Some(name) = &key
            && let Some(holder) = self.store.record(name).await?
        {
            drop(turn);
            return done(self.resume(&holder, &submission).await?);
        }
        let _reservation = match self.reserve_instance(&request.caller.name).await? {
            Ok(reservation) => reservation,
            Err(outcome) => {
                self.count(machine, &evaluation.turn_away(outcome.clone()).entry);
                return done(refused(outcome));
            }
        };
        instance.advance(TransitionId::START, &decided, now);
        instance.holds_key = key.is_some();
        let report = Report::for_caller(&instance, outcome, &request.caller);
        let (mut writes, _) = submission.keep_result(self, &report, true).await?;
        writes.new.extend(key.map(|name| Record::permanent(name, String::from(&*instance.id))));
        writes.new.extend(gate.map(|name| gate_record(name, &instance.id)));
        // There is no instance for two answers to one question to race on, so they race on this name.
        if let Some((asked, call_id)) = dialogue.asked.as_ref().zip(submission.call_id.as_ref()) {
            let name = format!("used/{call_id}/{}", asked.generation);
            writes.new.push(record_for_a_day(name, None, asked)?);
        }
        let change = self.change(instance, entry.with("version", version.id.as_str()), writes)?;
        self.commit_or_retry(&change).await?;
        self.slots.remember(change.instance);
        done(report)
    }

    /// An instance for `start` to make, with any shared data and the turn on that.
    ///
    /// While there is shared data, its version is the one that starts. Any other would begin with fresh limits.
    async fn blank_to_start(
        &self,
        wanted: &Arc<Version>,
        context: &CallContext,
        owner: &str,
    ) -> Result<(Instance, Option<Guard>), Error> {
        let (name, mut turn) = (&wanted.machine.name, None);
        loop {
            let shared = self.load_shared(name, &context.project).await?;
            let version = match self.sharing_version(&shared).await? {
                Some(version) => version,
                None if shared.sequence > 0
                    && self.is_earlier(wanted, &shared.body.version, context).await? =>
                {
                    self.versions.get(&shared.body.version).await?
                }
                None => wanted.clone(),
            };
            let mut instance = Instance::blank(version, &context.project, owner);
            instance.fixed_time = context.fixed_time;
            if !instance.machine().has_shared_variables() {
                return Ok((instance, None));
            }
            if turn.is_some() {
                self.attach(&mut instance, shared).await?;
                return Ok((instance, turn));
            }
            turn = Some(self.slots.turn(&shared.id).await);
        }
    }

    async fn resume(self: &Arc<Self>, id: &str, submission: &Submission<'_>) -> Result<Report, Error> {
        let missing = || StoreError::Damaged(format!("a key belongs to instance `{id}`, which is missing"));
        let (instance, request) = (self.load(id).await?.ok_or_else(missing)?, submission.request);
        if *instance.owner != request.caller.name {
            let outcome =
                Outcome::refused(RefusalCode::Conflict, "another caller has the instance for this key");
            return Ok(Report::without_instance(Some(instance.machine()), outcome));
        }
        if !self.may_touch(&instance) {
            return Ok(Self::on_real_time(&instance, request));
        }
        let outcome = Outcome::Ok { reply: Some(Json::Null), failed: None };
        let report = self.status_with(&request.caller, id, outcome).await?.with("existing", true);
        self.keep_without_commit(submission, &report, submission.dialogue.asked.is_some(), Vec::new())
            .await?;
        let Some(name) = &submission.receipt else { return Ok(report) };
        self.store.keep(receipt_record(name.clone(), &report)).await?;
        Ok(self.receipt(Some(name)).await?.unwrap_or(report))
    }

    /// Stores the question or the result of a `start` that made no instance.
    async fn keep_without_commit(
        &self,
        submission: &Submission<'_>,
        report: &Report,
        is_answered: bool,
        mut records: Vec<Record>,
    ) -> Result<(), Error> {
        let (writes, _) = submission.keep_result(self, report, is_answered).await?;
        records.extend(writes.replacing);
        records.extend(submission.question_to_store(report).into_iter().flat_map(|(_, all)| all.clone()));
        if !records.is_empty() {
            self.store.put_all(records.clone()).await?;
            records.iter().for_each(|record| self.events.announce(&record.name));
        }
        Ok(())
    }

    async fn latest_open_instance(&self, machine: &str, owner: &str) -> Result<Option<String>, Error> {
        let filter =
            Filter { machine: Some(machine), owner: Some(owner), only_open: true, ..Filter::default() };
        let (mut rows, mut latest) = (Rows::new(&*self.store, filter), None);
        while let Some(row) = rows.next().await? {
            let body = Body::of(&row)?;
            if self.covers(machine, body.project()) && body.fixed_time.is_some() == self.fixed_time.is_some()
            {
                latest = latest.max(Some((body.configuration.now, row.id)));
            }
        }
        Ok(latest.map(|(_, id)| id))
    }
}

fn gate_record(name: &str, id: &str) -> Record {
    Record { instance: Some(id.to_owned()), ..Record::permanent(name.to_owned(), id.to_owned()) }
}

pub(crate) fn gate_instance_name(scope: &str, owner: &str) -> String {
    format!("gate/{}", digest([scope, owner]))
}
