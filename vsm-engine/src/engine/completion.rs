//! Finishing a step once its effect has ended, by the word of the host or of an operator.

use std::sync::Arc;

use vsm_core::eval::{self, Refusal, RefusalCode};
use vsm_core::json::ReadOptions;
use vsm_core::model::{Stmt, StmtKind, TransitionId};
use vsm_core::script::Step;
use vsm_core::types::{Field, TextFormat, TextType};
use vsm_core::{Json, Machine, Type, Value};

use super::commit::{Change, Writes};
use super::disclosure::{Disclosure, only_replies_with};
use super::effects::Dispatch;
use super::handover::reply_record;
use super::hosting::{FailureKind, HostFailure, read_answer, result_type, write_answer};
use super::instance::{Instance, PendingEffect, Sender};
use super::journal::{Entry, EntryKind};
use super::results::{DeliveryStatus, result_writes};
use super::status::in_doubt;
use super::{Engine, Error, Outcome, Report};
use crate::host::Cause;
use crate::store::{Record, StoreError};

/// The effect's result as its declared type spells it, or why there is none.
pub(super) type EffectOutcome = Result<Json, HostFailure>;

/// What an operator has found out about an effect that is in doubt.
#[derive(Clone, Debug)]
pub struct Resolution {
    /// The effect's idempotency key. It may be left out if the instance has only one such effect.
    pub key: Option<String>,
    /// The effect's result if it happened, or why it did not.
    pub outcome: Result<Json, String>,
    pub operator: String,
    /// Whether to go ahead although the process that is sending the effect seems to be alive.
    pub is_forced: bool,
}

/// Who brings an effect's outcome.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reporter<'w> {
    /// The process that took the call, or that it was handed over to.
    FirstSender,
    /// A process that has taken the effect over.
    Successor,
    Operator(&'w str),
}

pub(super) struct Completion {
    pub change: Change,
    report: Report,
    /// The result's record, if this process is to deliver it.
    sending: Option<Record>,
}

/// What an effect's outcome means for its step.
enum Consequence<'o> {
    /// The evaluator has run the step to its end. A failure here counts as the host's rejection.
    Played(Step, eval::Outcome, Option<&'o HostFailure>),
    /// The outcome is unknown and the binding counts that as done, so the step was run as a success.
    Assumed(Step, eval::Outcome, &'o HostFailure),
    NotSent(&'o HostFailure),
    /// The outcome is unknown, but no data depends on it, so a gate hands the failure on to its caller.
    HandedOn(&'o HostFailure),
    /// The outcome is unknown, and an operator must settle it.
    Doubt(&'o HostFailure),
    /// It happened, but the step cannot be committed, because it breaks a property that was not proved.
    Stuck(eval::Outcome),
}

impl Engine {
    /// Settles an effect that is in doubt, and gives the result of the step that ran it.
    pub async fn resolve(&self, id: &str, resolution: &Resolution) -> Result<Report, Error> {
        loop {
            let mut instance = self.load_known(id).await?;
            let effect = instance.effects.remove(self.effect_to_resolve(&instance, resolution).await?);
            let (version, name) = (instance.version.clone(), &effect.name);
            let outcome = match &resolution.outcome {
                Ok(result) => match read_answer(&version.machine, name, result, ReadOptions::default()) {
                    Ok(value) => Ok(write_answer(&version.machine, name, value.as_ref())),
                    Err(problems) => return Err(Error::Impossible(problems.to_string())),
                },
                Err(why) => {
                    Err(HostFailure::new(FailureKind::Rejected, Cause::quoting("it did not happen", why)))
                }
            };
            let completion =
                self.complete(instance, effect, &outcome, Reporter::Operator(&resolution.operator))?;
            if self.commit(&completion.change).await? {
                return Ok(completion.report);
            }
        }
    }

    async fn effect_to_resolve(&self, instance: &Instance, resolution: &Resolution) -> Result<usize, Error> {
        let (mut in_doubt, mut under_way) = (Vec::new(), Vec::new());
        for (position, effect) in instance.effects.iter().enumerate() {
            if resolution.key.as_ref().is_none_or(|key| *key == effect.key) {
                let list = if self.doubt(effect).await?.is_some() { &mut in_doubt } else { &mut under_way };
                list.push((position, effect));
            }
        }
        let id = &instance.id;
        let candidates = if resolution.is_forced && in_doubt.is_empty() { &under_way } else { &in_doubt };
        let problem = match (&candidates[..], under_way.first()) {
            ([(position, _)], _) => return Ok(*position),
            ([], Some((_, effect))) => format!(
                "a live server is still waiting for `{}`\n\
                 help: wait for its time-out, or pass `--force` if that server is stuck",
                effect.name
            ),
            ([], None) if resolution.key.is_some() => format!(
                "`{id}` has no effect in doubt with that key\nhelp: `vsm instances --in-doubt` shows the keys"
            ),
            ([], None) => format!("`{id}` has no effect in doubt; it is in `{}`", instance.state()),
            (several, _) => {
                let keys = several.iter().map(|(_, it)| format!("{} for `{}`", it.key, it.name));
                let keys = keys.collect::<Vec<_>>().join(", ");
                format!("`{id}` has several effects in doubt\nhelp: name one with `--key`: {keys}")
            }
        };
        Err(Error::Impossible(problem))
    }

    /// Stores what came of a dispatch, however long the store takes to accept it. The instance is read again
    /// only if the commit shows that it is no longer as the intent left it.
    ///
    /// While this process was cut off from the store, others may have taken it for dead. They may have
    /// recorded a doubt, which any outcome replaces; sent the effect again, after which only success is
    /// conclusive; or settled it, after which the outcome is only noted.
    pub(super) async fn settle(
        self: &Arc<Self>,
        mut instance: Instance,
        dispatch: &Dispatch,
        outcome: &EffectOutcome,
    ) -> Result<Report, Error> {
        let reporter = if dispatch.takeovers == 0 { Reporter::FirstSender } else { Reporter::Successor };
        let is_ours = |it: &PendingEffect| {
            it.key == dispatch.key && (it.takeovers == dispatch.takeovers || outcome.is_ok())
        };
        loop {
            let Completion { change, mut report, sending } = match instance.effects.iter().position(is_ours) {
                Some(position) => {
                    let effect = instance.effects.remove(position);
                    self.complete(instance, effect, outcome, reporter)?
                }
                None => self.late_outcome(instance, dispatch, outcome)?,
            };
            if self.persist(|| self.commit_again(&change)).await? {
                self.slots.remember(change.instance);
                report.delivery = sending.map(|record| self.delivery(record));
                return Ok(report);
            }
            let id = &change.instance.id;
            let found = self.persist(|| self.load(id)).await?;
            instance = found.ok_or_else(|| Error::UnknownInstance(id.to_string()))?;
        }
    }

    /// Plans the commit that ends the effect's step. The caller has taken `effect` out of `instance`.
    pub(super) fn complete(
        &self,
        mut instance: Instance,
        mut effect: PendingEffect,
        outcome: &EffectOutcome,
        reporter: Reporter<'_>,
    ) -> Result<Completion, Error> {
        let (version, name) = (instance.version.clone(), effect.name.clone());
        let damaged = || StoreError::Damaged(format!("the pending step of `{}` is unreadable", instance.id));
        let (id, begun) =
            effect.transition(&version.machine).zip(effect.step_with(None)).ok_or_else(damaged)?;
        let consequence = Consequence::of(&instance, &effect, id, outcome);
        let disclosed = |failure, shows_hidden| Disclosure::new(&version, id, &name, failure, shows_hidden);
        let unconfirmed = |failure, shows_hidden, advice: &str| {
            let cause = disclosed(failure, shows_hidden).cause();
            let message = format!("`{name}` may or may not have happened ({cause}); {advice}");
            Outcome::Unconfirmed { message }
        };
        // What a caller is told, which depends on whether they may read the host's words.
        let told = |shows_hidden| match &consequence {
            Consequence::Played(_, eval::Outcome::Refused(_), Some(failure))
            | Consequence::NotSent(failure) => disclosed(failure, shows_hidden).refusal(true),
            Consequence::Played(_, played, Some(failure)) => {
                let mut outcome = Outcome::of_step(&version.machine, id, played);
                if let Outcome::Ok { failed: Some(error), .. } = &mut outcome {
                    *error =
                        disclosed(failure, shows_hidden).caught(&version.machine, id, std::mem::take(error));
                }
                outcome
            }
            Consequence::Played(_, played, None) | Consequence::Stuck(played) => {
                Outcome::of_step(&version.machine, id, played)
            }
            Consequence::Assumed(.., failure) => {
                unconfirmed(failure, shows_hidden, "it counts as done, so do not repeat it")
            }
            Consequence::HandedOn(failure) => {
                unconfirmed(failure, shows_hidden, "find out before you repeat it")
            }
            Consequence::Doubt(failure) => {
                in_doubt(&instance, &effect, Some(disclosed(failure, shows_hidden).cause())).into()
            }
        };
        let (for_caller, in_full) = (told(effect.shows_hidden), told(true));
        let not_sent = eval::Outcome::Refused(Refusal::new(RefusalCode::HostError, ""));
        let mut entry = match &consequence {
            Consequence::Played(step, ..) => Entry::of_call(EntryKind::Step, step, Some(&in_full)),
            Consequence::Assumed(step, played, failure) => {
                let played = Outcome::of_step(&version.machine, id, played);
                Entry::of_call(EntryKind::Step, step, Some(&played)).with("assumed", failure.in_full())
            }
            Consequence::NotSent(_) => Entry::of_call(EntryKind::Step, &begun, Some(&in_full)),
            Consequence::HandedOn(_) => Entry::of_call(EntryKind::UnknownOutcome, &begun, Some(&in_full)),
            Consequence::Stuck(_) if matches!(reporter, Reporter::Operator(_)) => {
                let help = "undo the effect at the host, then settle it with `--err`";
                let message = in_full.message();
                return Err(Error::Impossible(format!("with that result, {message}\nhelp: {help}")));
            }
            Consequence::Doubt(failure) => {
                effect.put_in_doubt(&begun, &failure.summary, failure.in_full(), outcome)
            }
            Consequence::Stuck(_) => {
                let reason = format!("it succeeded, but then {}", in_full.message());
                effect.put_in_doubt(&begun, &reason, reason.clone(), outcome)
            }
        };
        let now = self.now_under(instance.fixed_time);
        match &consequence {
            Consequence::Played(_, played, _) | Consequence::Assumed(_, played, _) => {
                instance.advance(id, played, now)
            }
            Consequence::NotSent(_) => instance.advance(id, &not_sent, now),
            Consequence::HandedOn(_) => {}
            Consequence::Doubt(_) | Consequence::Stuck(_) => instance.effects.push(effect.clone()),
        }
        let mut report = Report::about(&instance, for_caller, effect.shows_hidden);
        let (mut writes, mut sending) = (Writes::default(), None);
        if let Consequence::Played(..) | Consequence::Assumed(..) | Consequence::HandedOn(_) = consequence {
            let plan = effect.result_plan.clone().map(|mut plan| {
                plan.status = match reporter {
                    Reporter::FirstSender => plan.status,
                    // Nothing happened, so a repeat of the call should be tried afresh.
                    Reporter::Operator(_) if outcome.is_err() => DeliveryStatus::Delivered,
                    _ => DeliveryStatus::Owed,
                };
                plan
            });
            (writes, sending) = result_writes(&report, effect.receipt.clone(), plan)?;
        }
        if effect.is_handed_over {
            writes.replacing.push(reply_record(&effect.key, &report)?);
        }
        if entry.kind != EntryKind::Doubt {
            entry = entry.with("key", effect.key.as_str());
        }
        if let Reporter::Operator(operator) = reporter {
            entry = entry.with("resolved_by", operator);
            report = Report::about(&instance, in_full, true);
        }
        Ok(Completion { change: self.change(instance, entry, writes)?, report, sending })
    }

    fn late_outcome(
        &self,
        instance: Instance,
        dispatch: &Dispatch,
        outcome: &EffectOutcome,
    ) -> Result<Completion, Error> {
        let name = dispatch.call.name.as_str();
        let entry =
            Entry::new(EntryKind::LateOutcome).with("effect", name).with("key", dispatch.key.as_str());
        let message = format!(
            "`{name}` was sent, but meanwhile an operator or another server took it over; do not repeat the call"
        );
        let report = Report::about(&instance, Outcome::refused(RefusalCode::Conflict, message), false);
        let change = self.change(instance, entry.with("answer", outcome_json(outcome)), Writes::default())?;
        Ok(Completion { change, report, sending: None })
    }
}

impl<'o> Consequence<'o> {
    fn of(instance: &Instance, effect: &PendingEffect, id: TransitionId, outcome: &'o EffectOutcome) -> Self {
        let machine = instance.machine();
        let play = |answer| {
            let step = effect.step_with(Some(answer))?;
            let played = step.play(machine, Some(&instance.configuration), 0);
            Some((step, played))
        };
        let failure = match outcome {
            Ok(result) => {
                let lost = Refusal::new(RefusalCode::InDoubt, "its step is lost");
                return match play(Ok(result.clone())) {
                    Some((step, played @ eval::Outcome::Ok(_))) => Self::Played(step, played, None),
                    Some((_, played)) => Self::Stuck(played),
                    None => Self::Stuck(eval::Outcome::Refused(lost)),
                };
            }
            Err(failure) => failure,
        };
        let changes_data = instance.version.footprint(id).changes_data();
        let is_rejection =
            failure.kind == FailureKind::Rejected || (failure.kind == FailureKind::Failed && !changes_data);
        let played = if is_rejection {
            let error = failure.quote.as_deref().unwrap_or(&failure.summary);
            let error = error.chars().take(TextType::ANY.max).collect();
            play(Err(error)).map(|(step, played)| Self::Played(step, played, Some(failure)))
        } else if failure.kind == FailureKind::NotSent {
            Some(Self::NotSent(failure))
        } else if !changes_data && effect.original.is_some() {
            Some(Self::HandedOn(failure))
        } else {
            let result =
                effect.counts_unknown_as_done.then(|| stand_in_result(machine, id, &effect.name)).flatten();
            let played = result.and_then(|result| play(Ok(result)));
            let succeeded = played.filter(|(_, played)| matches!(played, eval::Outcome::Ok(_)));
            succeeded.map(|(step, played)| Self::Assumed(step, played, failure))
        };
        played.unwrap_or(Self::Doubt(failure))
    }
}

impl PendingEffect {
    /// `summary` is for the log, and `reason` for an operator.
    fn put_in_doubt(&mut self, step: &Step, summary: &str, reason: String, outcome: &EffectOutcome) -> Entry {
        self.sender = Sender::InDoubt(reason);
        let mut entry = self.describe(Entry::new(EntryKind::Doubt));
        entry.call = Some(step.call.clone());
        entry.outcome = Some(("refused", Some(RefusalCode::InDoubt.as_str())));
        entry.with("reason", summary).with("answer", outcome_json(outcome))
    }
}

pub(super) fn outcome_json(outcome: &EffectOutcome) -> Json {
    Json::object([match outcome {
        Ok(value) => ("ok", value.clone()),
        Err(failure) if failure.kind == FailureKind::Rejected => ("err", failure.quote.clone().into()),
        Err(failure) if failure.kind == FailureKind::NotSent => ("not_sent", failure.in_full().into()),
        Err(failure) => ("unknown", failure.in_full().into()),
    }])
}

/// A result with which to finish a step whose effect counts as done. Nobody is shown it. There is none if the step
/// keeps or tests the result, since made-up data would then be stored.
fn stand_in_result(machine: &Machine, id: TransitionId, effect: &str) -> Option<Json> {
    let Some(ty) = result_type(machine, effect) else { return Some(Json::Null) };
    let mut statements = Vec::new();
    Stmt::walk(&machine[id].body, &mut |stmt| statements.push(stmt));
    let is_kept = |stmt: &&Stmt| match stmt.kind {
        StmtKind::Run { result: Some(local), .. } => !only_replies_with(&statements, local),
        _ => false,
    };
    least_value(ty).filter(|_| !statements.iter().any(is_kept)).map(|value| value.to_json(ty))
}

fn least_value(ty: &Type) -> Option<Value> {
    let all = |fields: &[Field]| fields.iter().map(|it| least_value(&it.ty)).collect::<Option<Vec<_>>>();
    Some(match ty.base() {
        Type::Bool => Value::Bool(false),
        Type::Number(number) => Value::Number(0.clamp(number.min, number.max)),
        Type::Text(text) => Value::text(match text.format {
            Some(TextFormat::Uuid) => uuid::Uuid::nil().to_string(),
            Some(TextFormat::Date) => "1970-01-01".to_owned(),
            Some(TextFormat::Email) => "unknown@example.com".to_owned(),
            Some(TextFormat::Url) => "https://example.com/".to_owned(),
            _ => "?".repeat(text.min),
        }),
        Type::Json => Value::Json(Arc::default()),
        Type::Option(_) => Value::NONE,
        Type::Enum(declared) => Value::Variant(0, all(&declared.variants.first()?.fields)?.into()),
        Type::Struct(declared) => Value::items(all(&declared.fields)?),
        Type::List { min: 0, .. } | Type::Set(_) => Value::items([]),
        Type::List { item, min, .. } => Value::items(vec![least_value(item)?; *min]),
        Type::Map { key, value } => Value::items(vec![least_value(value)?; key.key_count()?]),
        _ => return None,
    })
}
