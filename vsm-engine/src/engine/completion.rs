//! The commit that ends a step once its effect has an outcome.

use std::sync::Arc;

use vsm_core::Json;
use vsm_core::eval::{self, Refusal, RefusalCode};

use super::commit::{Change, Writes};
use super::consequence::Consequence;
use super::disclosure::Disclosure;
use super::effects::Dispatch;
use super::handover::reply_record;
use super::hosting::{FailureKind, HostFailure};
use super::instance::{Instance, PendingEffect, Sender};
use super::journal::{Entry, EntryKind};
use super::results::{DeliveryStatus, result_writes};
use super::status::in_doubt;
use super::waiting::Waiter;
use super::{Engine, Error, Outcome, OutcomeKind, Report, Would};
use crate::store::{Record, StoreError};

/// The effect's result as its declared type spells it, or why there is none.
pub(super) type EffectOutcome = Result<Json, HostFailure>;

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
    pub report: Report,
    /// The result's record, if this process is to deliver it.
    sending: Option<Record>,
}

impl Engine {
    /// Stores what came of a dispatch, however long the store takes to accept it. The instance is read again
    /// only if the commit shows that it is no longer as the intent left it.
    ///
    /// While this process was cut off from the store, others may have taken it for dead. They may have
    /// recorded a doubt, which any outcome replaces; sent the effect again, after which only success is
    /// conclusive; or settled it, after which the outcome is only noted.
    pub(super) async fn store_outcome(
        self: &Arc<Self>,
        instance: Instance,
        dispatch: &Dispatch,
        outcome: &EffectOutcome,
    ) -> Result<Report, Error> {
        let (id, shared) = (instance.id.clone(), instance.shared_id().map(str::to_owned));
        let (mut known, mut waiter) = (shared.is_none().then_some(instance), Waiter::new(self));
        waiter.works_on(shared.as_deref());
        loop {
            let turn = if let Some(shared) = &shared { Some(self.slots.turn(shared).await) } else { None };
            let plan = || {
                let (known, id) = (known.take(), &id);
                async move {
                    let instance = if let Some(known) = known { known } else { self.load_known(id).await? };
                    match self.plan_outcome(instance, dispatch, outcome).await {
                        Err(error @ Error::Store(StoreError::Unavailable(_))) => Err(error),
                        planned => Ok(planned),
                    }
                }
            };
            match self.persist_while(plan, |error| !matches!(error, Error::UnknownInstance(_))).await? {
                Ok(Completion { change, mut report, sending }) => {
                    if self.persist(|| self.commit_again(&change)).await? {
                        self.slots.remember(change.instance);
                        report.delivery = sending.map(|record| self.delivery(record));
                        return Ok(report);
                    }
                }
                Err(Error::LostRace) => {}
                Err(error) => return Err(error),
            }
            drop(turn);
            // The outcome must be stored even if a ticket cannot be.
            waiter.lose_race().await.ok();
        }
    }

    async fn plan_outcome(
        &self,
        mut instance: Instance,
        dispatch: &Dispatch,
        outcome: &EffectOutcome,
    ) -> Result<Completion, Error> {
        let reporter = if dispatch.takeovers == 0 { Reporter::FirstSender } else { Reporter::Successor };
        let is_ours = |it: &PendingEffect| {
            it.key == dispatch.key && (it.takeovers == dispatch.takeovers || outcome.is_ok())
        };
        let Some(position) = instance.effects.iter().position(is_ours) else {
            return self.late_outcome(instance, dispatch, outcome);
        };
        let effect =
            PendingEffect { remainder: dispatch.call.remainder(), ..instance.effects.remove(position) };
        self.complete(instance, effect, outcome, reporter).await
    }

    /// Plans the commit that ends the effect's step. The caller has taken `effect` out of `instance`.
    pub(super) async fn complete(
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
        self.load_for_step(&mut instance).await?;
        let consequence = loop {
            match Consequence::of(&instance, &effect, id, outcome) {
                Ok(consequence) => break consequence,
                Err(key) => self.load_key(&mut instance, key).await?,
            }
        };
        let counted =
            |failure, shows_hidden| Disclosure::of_counted(&version, id, &name, failure, shows_hidden);
        let is_report_only = instance.is_report_only();
        let disclosed = |failure, shows_hidden| match is_report_only {
            true => counted(failure, shows_hidden),
            false => Disclosure::new(&version, id, &name, failure, shows_hidden),
        };
        let unconfirmed = |disclosure: Disclosure<'_>, advice: &str| {
            let cause = disclosure.cause();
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
                unconfirmed(counted(failure, shows_hidden), "it counts as done, so do not repeat it")
            }
            Consequence::HandedOn(failure) => {
                unconfirmed(disclosed(failure, shows_hidden), "find out before you repeat it")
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
                Entry::of_call(EntryKind::Step, step, Some(&played))
                    .with("assumed", failure.cause.to_string())
            }
            Consequence::NotSent(_) => Entry::of_call(EntryKind::Step, &begun, Some(&in_full)),
            Consequence::HandedOn(_) => Entry::of_call(EntryKind::UnknownOutcome, &begun, Some(&in_full)),
            Consequence::Stuck(_) if matches!(reporter, Reporter::Operator(_)) => {
                let help = "undo the effect at the host, then settle it with `--err`";
                let message = in_full.message();
                return Err(Error::Impossible(format!("with that result, {message}\nhelp: {help}")));
            }
            Consequence::Doubt(failure) => {
                effect.put_in_doubt(&failure.cause.summary, failure.cause.to_string(), outcome)
            }
            Consequence::Stuck(_) => {
                let reason = format!("it succeeded, but then {}", in_full.message());
                effect.put_in_doubt(&reason, reason.clone(), outcome)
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
        let is_for_gate = effect.original.is_some() && effect.answers.is_empty();
        let about = if is_for_gate { Report::without_next } else { Report::about };
        let mut report = about(&instance, for_caller, effect.shows_hidden);
        let quote = outcome.as_ref().err().and_then(|failure| failure.cause.quote.as_ref());
        let is_withheld =
            matches!(&report.outcome, Outcome::Ok { failed: Some(told), .. } if Some(told) != quote);
        if !is_withheld && version.passed(id).is_some_and(|passed| passed.name == name) {
            match &consequence {
                Consequence::Assumed(.., failure)
                    if counted(failure, effect.shows_hidden).host_error().is_some() =>
                {
                    report.remainder = effect.remainder.take();
                }
                _ => report.keep_remainder(effect.remainder.take()),
            }
        }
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
        (entry.caller, entry.call) = (begun.caller.clone(), Some(begun.call.clone()));
        entry = entry.with_answers(effect.answers.clone());
        if entry.kind != EntryKind::Doubt {
            entry = entry.with("key", effect.key.as_str());
        }
        let may_have_acted =
            |it: &HostFailure| !matches!(it.kind, FailureKind::Rejected | FailureKind::NotSent);
        if effect.leaves_no_doubt(&instance)
            && version.footprint(id).changes_data()
            && outcome.as_ref().is_err_and(may_have_acted)
        {
            entry = entry.with_would(Would::Doubt);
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
        let entry = Entry::new(EntryKind::LateOutcome).with_effect(name).with("key", dispatch.key.as_str());
        let message = format!(
            "`{name}` was sent, but meanwhile an operator or another server took it over; do not repeat the call"
        );
        let report = Report::about(&instance, Outcome::refused(RefusalCode::Conflict, message), false);
        let change = self.change(instance, entry.with("answer", outcome_json(outcome)), Writes::default())?;
        Ok(Completion { change, report, sending: None })
    }
}

impl PendingEffect {
    /// `summary` is for the log, and `reason` for an operator.
    fn put_in_doubt(&mut self, summary: &str, reason: String, outcome: &EffectOutcome) -> Entry {
        self.sender = Sender::InDoubt(reason);
        let mut entry = self.describe(Entry::new(EntryKind::Doubt));
        entry.reason = Some(summary.to_owned());
        entry.outcome = Some((OutcomeKind::Refused, Some(RefusalCode::InDoubt.as_str())));
        entry.with("reason", summary).with("answer", outcome_json(outcome))
    }
}

pub(super) fn outcome_json(outcome: &EffectOutcome) -> Json {
    Json::object([match outcome {
        Ok(value) => ("ok", value.clone()),
        Err(failure) if failure.kind == FailureKind::Rejected => ("err", failure.cause.quote.clone().into()),
        Err(failure) if failure.kind == FailureKind::NotSent => {
            ("not_sent", failure.cause.to_string().into())
        }
        Err(failure) => ("unknown", failure.cause.to_string().into()),
    }])
}
