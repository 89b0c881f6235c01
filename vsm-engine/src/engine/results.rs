//! Results that are kept for a repeat of their call.
//!
//! A `request_id` names a receipt, which every repeat gets. A call that asks the person, or acts at a gate, also
//! has a *last result*. It is written in the same commit as the step, so it is what makes a yes work once, and it
//! is owed to the caller until it has been delivered.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_util::task::task_tracker::TaskTrackerToken;
use vsm_core::Json;

use super::commit::Writes;
use super::repeats::{is_unseen, receipt_name};
use super::request::{Dialogue, Request};
use super::versions::Version;
use super::{Acting, Engine, Error, Report};
use crate::format::{ONE_DAY, from_stored, read_record, record_for_a_day};
use crate::store::{Record, StoreError};
use crate::wall_clock;

/// A live process that takes longer than this to say whether it delivered a result is taken to have failed.
const LONGEST_DELIVERY: Duration = Duration::from_secs(10);

/// A request, with the names under which its results are kept.
pub(super) struct Submission<'s> {
    pub request: &'s Request,
    pub dialogue: &'s Dialogue,
    pub receipt: Option<String>,
    /// The same for every repeat of the call. `None` if repeats do not matter to it.
    pub call_id: Option<String>,
    /// That of the call's last result.
    pub generation: i64,
    may_ask: bool,
    has_effect: bool,
    has_last_result: bool,
}

/// How to keep a call's last result, once it is known.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ResultPlan {
    pub call_id: String,
    pub generation: i64,
    pub status: DeliveryStatus,
    /// Whether the call can ask the person. Its result then outlives delivery, to tell that a yes has been used.
    pub may_ask: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DeliveryStatus {
    Owed,
    /// This process is handing it to the caller. If the process is dead, the result is owed.
    Sending(i64),
    Delivered,
}

#[derive(Clone, Serialize, Deserialize)]
struct LastResult {
    plan: ResultPlan,
    report: Json,
    time: i64,
}

/// A result on its way to its caller. If this is dropped unconfirmed, the call's next repeat gets it.
pub struct Delivery {
    engine: Arc<Engine>,
    sending: Record,
    is_confirmed: AtomicBool,
    /// Keeps the engine from closing before the store knows.
    _token: TaskTrackerToken,
}

/// What the store has for a call.
pub(super) enum EarlierResult {
    Nothing,
    Result(Box<Report>),
    /// The person's answer has been used, and its result has been delivered.
    UsedAnswer,
    /// Wait until this record has changed.
    BeingDelivered(Record),
}

impl<'s> Submission<'s> {
    /// `call_id` is the call's id, if that has been worked out already.
    pub fn new(
        engine: &Engine,
        version: &Version,
        scope: &str,
        request: &'s Request,
        dialogue: &'s Dialogue,
        call_id: Option<String>,
    ) -> Self {
        let (machine, id) = (&*version.machine, version.machine.transition_named(&request.call));
        let may_ask = id.is_some_and(|id| {
            let is_for_person = request.caller.acting(machine, id) == Some(Acting::ForPerson);
            request.asks_arguments || is_for_person || version.confirms(id)
        });
        let footprint = id.map(|id| version.footprint(id));
        let has_effect = footprint.is_some_and(|it| !it.effects.is_empty());
        let acts = has_effect || footprint.is_some_and(|it| it.changes_data());
        let has_last_result = may_ask || (request.is_gated() && acts);
        Self {
            request,
            dialogue,
            receipt: receipt_name(version, scope, request),
            call_id: (has_last_result || has_effect)
                .then(|| call_id.unwrap_or_else(|| engine.call_id(version, scope, request))),
            generation: 0,
            may_ask,
            has_effect,
            has_last_result,
        }
    }

    /// Whether the call waits for a conflicting effect, because its caller could do nothing with `busy`.
    pub fn waits(&self) -> bool {
        self.request.is_gated() || self.dialogue.asked.is_some()
    }

    pub async fn result_plan(&self, engine: &Engine) -> Result<Option<ResultPlan>, Error> {
        let Some(call_id) = self.call_id.clone().filter(|_| self.has_last_result) else { return Ok(None) };
        let status = match (&self.dialogue.stored_at, self.request.is_gated()) {
            (Some(_), _) => DeliveryStatus::Owed,
            (None, false) if self.dialogue.asked.is_none() => return Ok(None),
            (None, false) if !self.has_effect => DeliveryStatus::Delivered,
            (None, _) => DeliveryStatus::Sending(engine.store.runner().await?),
        };
        let generation = wall_clock().max(self.generation + 1);
        Ok(Some(ResultPlan { call_id, generation, status, may_ask: self.may_ask }))
    }

    /// For a call that ran no effect. A refusal that cost the person nothing is not worth delivering later.
    pub async fn keep_result(
        &self,
        engine: &Engine,
        report: &Report,
        is_lasting: bool,
    ) -> Result<(Writes, Option<Record>), Error> {
        let is_planned = is_lasting && (report.is_ok() || self.dialogue.asked.is_some());
        let plan = if is_planned { self.result_plan(engine).await? } else { None };
        Ok(result_writes(report, self.receipt.clone().filter(|_| is_lasting), plan)?)
    }

    /// The id and records of the question that `report` leaves open.
    pub fn question_to_store(&self, report: &Report) -> Option<&(String, Vec<Record>)> {
        self.dialogue
            .ending
            .as_ref()
            .filter(|ending| report.person() == Some(ending.reason))?
            .question
            .as_ref()
    }
}

impl Engine {
    /// That of the call's last result, or 0.
    pub(crate) async fn generation(&self, call_id: &str) -> Result<i64, Error> {
        let last: Option<LastResult> = read_record(&*self.store, &last_result_name(call_id)).await?;
        Ok(last.map_or(0, |last| last.plan.generation))
    }

    /// Looks for a result to give in place of taking the step. `revision` is the instance's.
    pub(super) async fn earlier_result(
        self: &Arc<Self>,
        submission: &mut Submission<'_>,
        revision: Option<i64>,
    ) -> Result<EarlierResult, Error> {
        let Submission { request, dialogue, has_effect, .. } = *submission;
        let mut earlier = EarlierResult::Nothing;
        if let Some(name) =
            submission.call_id.as_deref().filter(|_| submission.has_last_result).map(last_result_name)
            && let Some(body) = self.store.record(&name).await?
        {
            let last: LastResult = from_stored(&name, &body)?;
            let record = Record { instance: request.instance.clone(), ..Record::permanent(name, body) };
            submission.generation = last.plan.generation;
            let is_answer_used =
                dialogue.asked.as_ref().is_some_and(|it| it.generation < last.plan.generation);
            earlier = match (&dialogue.stored_at, last.plan.status) {
                // The person has answered twice. They see what came of it, and the caller is still owed that.
                (Some(_), _) if is_answer_used => EarlierResult::Result(Box::new(read_report(last.report)?)),
                (None, DeliveryStatus::Delivered) if is_answer_used => EarlierResult::UsedAnswer,
                (Some(_), _) | (_, DeliveryStatus::Delivered) => EarlierResult::Nothing,
                (_, DeliveryStatus::Sending(runner))
                    if wall_clock() - last.time < LONGEST_DELIVERY.as_millis() as i64
                        && self.store.is_running(runner).await? =>
                {
                    EarlierResult::BeingDelivered(record)
                }
                _ => {
                    let (report, is_recent) =
                        (read_report(last.report.clone())?, wall_clock() < last.time + ONE_DAY);
                    let is_wanted =
                        is_answer_used || (is_recent && is_unseen(request, &report, revision, has_effect));
                    self.collect(request, record, last, is_wanted.then_some(report)).await?
                }
            };
        }
        if matches!(earlier, EarlierResult::Nothing | EarlierResult::UsedAnswer)
            && let Some(first) = self.receipt(submission.receipt.as_deref()).await?
        {
            return Ok(EarlierResult::Result(Box::new(first)));
        }
        Ok(earlier)
    }

    /// Takes a result that is owed, and gives `report` for it.
    async fn collect(
        self: &Arc<Self>,
        request: &Request,
        owed: Record,
        mut last: LastResult,
        report: Option<Report>,
    ) -> Result<EarlierResult, Error> {
        last.time = wall_clock();
        last.plan.status = match request.is_gated() && report.is_some() {
            true => DeliveryStatus::Sending(self.store.runner().await?),
            false => DeliveryStatus::Delivered,
        };
        let taken = record_for_a_day(owed.name.clone(), owed.instance.as_deref(), &last)?;
        if !self.store.swap(&owed.name, &owed.body, Some(taken.clone())).await? {
            return Ok(EarlierResult::BeingDelivered(owed));
        }
        let Some(mut report) = report else { return Ok(EarlierResult::Nothing) };
        report.is_answered_elsewhere = last.plan.may_ask;
        report.delivery = request.is_gated().then(|| self.delivery(taken));
        Ok(EarlierResult::Result(Box::new(report)))
    }

    pub(super) async fn wait_for_delivery(&self, record: &Record) -> Result<(), Error> {
        let has_changed =
            || async { Ok(self.store.record(&record.name).await?.as_ref() != Some(&record.body)) };
        self.events.wait_until(&record.name, Duration::from_secs(1), has_changed).await.map(drop)
    }

    /// Whether a person's answer has left a result for the call, within `limit`.
    pub(crate) async fn wait_for_result(
        &self,
        call_id: &str,
        generation: i64,
        limit: Duration,
    ) -> Result<bool, Error> {
        let has_result = || async { Ok(self.generation(call_id).await? > generation) };
        self.events.wait_until(&last_result_name(call_id), limit, has_result).await
    }

    pub(crate) async fn receipt(&self, name: Option<&str>) -> Result<Option<Report>, Error> {
        let Some(name) = name else { return Ok(None) };
        let body = self.store.record(name).await?;
        body.map(|body| read_report(Json::parse(&body).unwrap_or_default())).transpose()
    }

    /// `sending` is the result's record, as it has been stored.
    pub(super) fn delivery(self: &Arc<Self>, sending: Record) -> Arc<Delivery> {
        let (engine, is_confirmed) = (self.clone(), AtomicBool::new(false));
        Arc::new(Delivery { engine, sending, is_confirmed, _token: self.tasks.token() })
    }

    async fn end_delivery(&self, sending: Record, is_confirmed: bool) -> Result<(), StoreError> {
        let mut last: LastResult = from_stored(&sending.name, &sending.body)?;
        last.plan.status = if is_confirmed { DeliveryStatus::Delivered } else { DeliveryStatus::Owed };
        let kept = (last.plan.may_ask || !is_confirmed)
            .then(|| record_for_a_day(sending.name.clone(), sending.instance.as_deref(), &last))
            .transpose()?;
        self.persist(|| self.store.swap(&sending.name, &sending.body, kept.clone())).await?;
        self.events.announce(&sending.name);
        Ok(())
    }
}

impl Delivery {
    /// Says that the caller has the result, so that the same call again is a new one.
    pub fn confirm(&self) {
        self.is_confirmed.store(true, Ordering::Relaxed);
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let (engine, sending, is_confirmed) =
            (self.engine.clone(), self.sending.clone(), *self.is_confirmed.get_mut());
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let end = async move {
            if let Err(error) = engine.end_delivery(sending, is_confirmed).await {
                tracing::warn!(%error, "the next repeat of a call may get its last result again");
            }
        };
        self.engine.tasks.spawn_on(end, &runtime);
    }
}

/// The records that keep `report`, and the one among them that this process is to deliver.
pub(super) fn result_writes(
    report: &Report,
    receipt: Option<String>,
    plan: Option<ResultPlan>,
) -> Result<(Writes, Option<Record>), StoreError> {
    let is_sending = plan.as_ref().is_some_and(|plan| matches!(plan.status, DeliveryStatus::Sending(_)));
    let last = plan.map(|plan| last_result_record(plan, report)).transpose()?;
    let sending = last.as_ref().filter(|_| is_sending).cloned();
    let new = receipt.map(|name| receipt_record(name, report)).into_iter().collect();
    Ok((Writes { new, replacing: last.into_iter().collect(), deleting: Vec::new() }, sending))
}

pub(crate) fn last_result_record(plan: ResultPlan, report: &Report) -> Result<Record, StoreError> {
    let name = last_result_name(&plan.call_id);
    let last = LastResult { plan, report: report.to_stored(), time: wall_clock() };
    record_for_a_day(name, report.instance.as_deref(), &last)
}

fn last_result_name(call_id: &str) -> String {
    format!("result/{call_id}")
}

pub(super) fn receipt_record(name: String, report: &Report) -> Record {
    Record { instance: report.instance.clone(), ..Record::permanent(name, report.to_stored().to_string()) }
}

pub(crate) fn read_report(stored: Json) -> Result<Report, Error> {
    Report::from_stored(stored)
        .ok_or_else(|| StoreError::Damaged("a kept result is unreadable".to_owned()).into())
}
