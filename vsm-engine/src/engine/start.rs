//! Making an instance, or finding the one that has the key.

use std::sync::Arc;

use vsm_core::Json;
use vsm_core::eval::{self, RefusalCode};

use super::call::MOST_RACES;
use super::evaluation::{Ending, Evaluation, QueryResults, Verdict};
use super::instance::{Body, Instance};
use super::keys::key_record;
use super::projects::scope;
use super::request::{Dialogue, Request, Submitted};
use super::results::{EarlierResult, Submission, receipt_record};
use super::{Engine, Error, NoAnswer, Outcome, Report};
use crate::digest::digest;
use crate::format::record_for_a_day;
use crate::store::{Filter, Record, Rows, StoreError};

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
            let (id, is_new) = match self.latest_open_instance(machine, owner).await? {
                Some(id) => (id, false),
                None => match self.start(start, &Dialogue::default()).await? {
                    Submitted::Done(Report { instance: Some(id), .. }) => (id, true),
                    Submitted::Done(report) => return Ok(Err(report.outcome)),
                    Submitted::Ask(_) => return Ok(Err(NoAnswer::Unreachable.refusal(""))),
                },
            };
            let record = Record { instance: Some(id.clone()), ..Record::permanent(name.clone(), id.clone()) };
            if !self.store.keep(record).await?
                && is_new
                && self.store.record(&name).await? != Some(id.clone())
            {
                // Another replica was quicker, so ours is not needed. With a key, both would have got the same one.
                self.store.remove(&id, 1).await?;
            }
        }
    }

    pub(super) async fn start(
        self: &Arc<Self>,
        request: &Request,
        dialogue: &Dialogue,
    ) -> Result<Submitted, Error> {
        let name = request.machine.as_deref().unwrap_or_default();
        let Some(context) = dialogue.stored_at.clone().or_else(|| self.start_context(name)) else {
            let outcome = Outcome::refused(RefusalCode::UnknownCall, "no such machine is being served");
            return Ok(Submitted::Done(Report::without_instance(None, outcome)));
        };
        let (version, scope) = (self.version_to_start(name, &context).await?, scope(name, &context.project));
        let machine = &*version.machine;
        let refused = |outcome| Report::without_instance(Some(machine), outcome);
        for _ in 0..MOST_RACES {
            let mut submission = Submission::new(self, &version, &scope, request, dialogue, None);
            match self.earlier_result(&mut submission, None).await? {
                EarlierResult::Result(report) => return Ok(Submitted::Done(*report)),
                EarlierResult::UsedAnswer => {
                    return Ok(Submitted::Done(refused(NoAnswer::Replayed.refusal(""))));
                }
                EarlierResult::BeingDelivered(_) => continue,
                EarlierResult::Nothing => {}
            }
            let (now, mut results) = (self.now_under(context.fixed_time), QueryResults::new());
            let evaluation = Evaluation {
                engine: self,
                version: &version,
                instance: None,
                submission: &submission,
                context: context.clone(),
                now,
            };
            let verdict = self.run_queries(&evaluation, evaluation.run(&results), &mut results).await?;
            let (entry, outcome, configuration) = match verdict {
                Verdict::Ended(Ending {
                    entry,
                    outcome,
                    decision: Some((_, eval::Outcome::Ok(commit))),
                    ..
                }) => (entry, outcome, commit.configuration),
                Verdict::Ended(ending) => {
                    let (kind, code) = ending.outcome.kind_and_code();
                    // With no instance, there is no journal to hold the host's words.
                    let (outcome, host_error) = (kind.as_str(), &ending.host_error);
                    tracing::info!(caller = request.caller.name, outcome, code, host_error, "not started");
                    self.count(machine, &ending.entry);
                    let is_answered = dialogue.asked.is_some() && ending.is_lasting(&submission);
                    let report = refused(ending.outcome);
                    self.keep_without_commit(&submission, &report, is_answered).await?;
                    return Ok(Submitted::Done(report));
                }
                Verdict::Ask(needed) => return Ok(Submitted::Ask(needed)),
                // INVARIANT: `start` has no `run`, and its queries have been answered.
                Verdict::Perform(_) | Verdict::Query(..) => break,
            };
            let key = key_record(&scope, &version, &configuration);
            if let Some(name) = &key
                && let Some(holder) = self.store.record(name).await?
            {
                return self.resume(&holder, &submission).await.map(Submitted::Done);
            }
            let _reservation = match self.reserve_instance(&request.caller.name).await? {
                Ok(reservation) => reservation,
                Err(outcome) => {
                    self.count(machine, &evaluation.turn_away(outcome.clone()).entry);
                    return Ok(Submitted::Done(refused(outcome)));
                }
            };
            let mut instance =
                Instance::new(version.clone(), &context.project, &request.caller.name, configuration);
            (instance.holds_key, instance.fixed_time) = (key.is_some(), context.fixed_time);
            let report = Report::for_caller(&instance, outcome, &request.caller);
            let (mut writes, _) = submission.keep_result(self, &report, true).await?;
            writes.new.extend(key.map(|name| Record::permanent(name, String::from(&*instance.id))));
            // There is no instance for two answers to one question to race on, so they race on this name.
            if let Some((asked, call_id)) = dialogue.asked.as_ref().zip(submission.call_id.as_ref()) {
                let name = format!("used/{call_id}/{}", asked.generation);
                writes.new.push(record_for_a_day(name, None, asked)?);
            }
            let change = self.change(instance, entry.with("version", version.id.as_str()), writes)?;
            if self.commit(&change).await? {
                self.slots.remember(change.instance);
                return Ok(Submitted::Done(report));
            }
        }
        let message = "the instance could not be made; call again shortly";
        Ok(Submitted::Done(refused(Outcome::refused(RefusalCode::Busy, message))))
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
        self.keep_without_commit(submission, &report, submission.dialogue.asked.is_some()).await?;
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
    ) -> Result<(), Error> {
        let (writes, _) = submission.keep_result(self, report, is_answered).await?;
        let question = submission.question_to_store(report).map(|(_, record)| record);
        for record in writes.replacing.iter().chain(question) {
            self.store.put(record.clone()).await?;
            self.events.announce(&record.name);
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

pub(crate) fn gate_instance_name(scope: &str, owner: &str) -> String {
    format!("gate/{}", digest([scope, owner]))
}
