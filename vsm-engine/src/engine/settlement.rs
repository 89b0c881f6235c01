//! Finishing a step once its effect's outcome is known, from the host or from an operator.

use vsm_core::Json;
use vsm_core::eval::{Outcome, Refusal, RefusalCode};
use vsm_core::json::ReadOptions;
use vsm_core::model::TransitionId;
use vsm_core::result::{Members, outcome_members, refusal_members};
use vsm_core::script::{HostEntry, Step};
use vsm_core::show::visible;
use vsm_core::types::TextType;

use super::call::receipt_record;
use super::commit::Change;
use super::effects::{Errand, SENDER_DIED, answer_json};
use super::evaluation::not_sent;
use super::hosting::read_answer;
use super::instance::{EffectStatus, Instance, PendingEffect, Sender};
use super::journal::{Entry, Event};
use super::report::refused;
use super::{Engine, Error, Report};
use crate::host::Answer;
use crate::store::StoreError;

/// What an operator has found out about an effect that is in doubt.
#[derive(Clone, Debug)]
pub struct Resolution {
    /// The effect's result if it happened, or why it did not.
    pub outcome: Result<Json, String>,
    pub operator: String,
    /// Whether to go ahead although the process that is sending the effect seems to be alive.
    pub is_forced: bool,
}

/// A step that has been run to its end with its effect's outcome.
struct Conclusion {
    step: Step,
    transition: TransitionId,
    outcome: Outcome,
    members: Members,
}

impl Engine {
    /// Settles an effect that is in doubt, and gives the result of the step that ran it.
    pub async fn resolve(&self, id: &str, resolution: &Resolution) -> Result<Report, Error> {
        loop {
            let mut instance = self.load_known(id).await?;
            let effect = instance.effect.take().ok_or_else(|| {
                Error::Impossible(format!("`{id}` has no effect in doubt; it is in `{}`", instance.state()))
            })?;
            if !resolution.is_forced && self.effect_status(&effect).await?.doubt.is_none() {
                return Err(Error::Impossible(format!(
                    "a live server is still waiting for `{}`\n\
                     help: wait for its time-out, or pass `--force` if that server is stuck",
                    effect.name
                )));
            }
            let answer = match &resolution.outcome {
                Ok(result) => {
                    Answer::Value(read_result(&instance, &effect, result).map_err(Error::Impossible)?)
                }
                Err(error) => Answer::Rejected(error.clone()),
            };
            let conclusion = conclude(&instance, &effect, &answer)?;
            if let Some(trouble) = conclusion.trouble(&instance, &answer) {
                return Err(Error::Impossible(format!(
                    "with that result, {trouble}\n\
                     help: undo the effect at the host, then settle it with `--err`"
                )));
            }
            let members = conclusion.members.clone();
            let change = self.completion(instance, &effect, conclusion, Some(&resolution.operator))?;
            if self.commit(&change).await? {
                return Ok(Report::about(&change.instance, members, true));
            }
        }
    }

    /// Stores what came of an errand, however long the store takes to accept it. The instance is read again
    /// only if the commit shows that it is no longer as the intent left it.
    pub(super) async fn settle(
        &self,
        intended: Instance,
        errand: &Errand,
        answer: &Answer,
    ) -> Result<Report, Error> {
        let mut intended = Some(intended);
        loop {
            let mut slot = self.slots.of(&errand.instance).lock_owned().await;
            *slot = None;
            let instance = match intended.take() {
                None => self.persist(|| self.load(&errand.instance)).await?,
                kept => kept,
            };
            let instance = instance.ok_or_else(|| Error::UnknownInstance(errand.instance.to_string()))?;
            let (change, members) = self.settlement(instance, errand, answer)?;
            if self.persist(|| self.commit_again(&change)).await? {
                let report = Report::about(&change.instance, members, errand.shows_hidden);
                *slot = Some(change.instance);
                let rejection = if let Answer::Rejected(words) = answer { Some(words.clone()) } else { None };
                return Ok(report.rejected_with(rejection));
            }
        }
    }

    /// Why the instance takes no calls, if it takes none.
    pub(super) async fn obstruction(&self, instance: &Instance) -> Result<Option<Refusal>, Error> {
        let Some(effect) = &instance.effect else { return Ok(None) };
        let mut doubt = self.effect_status(effect).await?.doubt;
        // A sender may have died since the instance was attended to. Recovery decides whether that is a doubt.
        if doubt.is_some()
            && matches!(effect.sender, Sender::Runner(_))
            && self.host_that_sent(instance, effect).await?.is_some()
        {
            doubt = None;
        }
        Ok(Some(match doubt {
            Some(reason) => in_doubt(&effect.name, &reason),
            None => Refusal::new(
                RefusalCode::Busy,
                format!("`{}` is under way for an earlier call; check the status shortly", effect.name),
            ),
        }))
    }

    pub async fn effect_status(&self, effect: &PendingEffect) -> Result<EffectStatus, Error> {
        let doubt = match &effect.sender {
            Sender::Runner(runner) => {
                (!self.store.is_running(*runner).await?).then(|| SENDER_DIED.to_owned())
            }
            Sender::InDoubt(reason) => Some(reason.clone()),
        };
        let (name, arguments) = (effect.name.clone(), effect.arguments.clone());
        Ok(EffectStatus { name, arguments, idempotency_key: effect.key.clone(), doubt })
    }

    /// While this process was cut off from the store, others may have taken it for dead. They may have
    /// recorded a doubt, which any answer replaces; sent the effect again, after which only success is
    /// conclusive; or settled it, after which the answer is only noted.
    fn settlement(
        &self,
        mut instance: Instance,
        errand: &Errand,
        answer: &Answer,
    ) -> Result<(Change, Members), Error> {
        let is_ours = |effect: &mut Box<PendingEffect>| {
            effect.key == errand.key
                && (effect.takeovers == errand.takeovers || matches!(answer, Answer::Value(_)))
        };
        let Some(mut effect) = instance.effect.take_if(is_ours) else {
            let entry = Entry::new(Event::LateOutcome).with("effect", errand.effect.as_str());
            let entry = entry.with("key", errand.key.as_str()).with("answer", answer_json(answer));
            let message = format!(
                "`{}` was sent, but meanwhile an operator or another server took it over; do not repeat the call",
                errand.effect
            );
            return Ok((self.change(instance, entry, Vec::new())?, refused(RefusalCode::Conflict, message)));
        };
        let (reason, members) = match answer {
            Answer::Unknown(cause) => {
                (cause.to_string(), refusal_members(&in_doubt(&effect.name, &cause.to_string())))
            }
            _ => {
                let conclusion = conclude(&instance, &effect, answer)?;
                let members = conclusion.members.clone();
                match conclusion.trouble(&instance, answer) {
                    Some(trouble) => (format!("it succeeded, but then {trouble}"), members),
                    None => return Ok((self.completion(instance, &effect, conclusion, None)?, members)),
                }
            }
        };
        let entry = effect.put_in_doubt(reason).with("answer", answer_json(answer));
        instance.effect = Some(effect);
        Ok((self.change(instance, entry, Vec::new())?, members))
    }

    fn completion(
        &self,
        mut instance: Instance,
        effect: &PendingEffect,
        Conclusion { step, transition, outcome, members }: Conclusion,
        operator: Option<&str>,
    ) -> Result<Change, StoreError> {
        instance.advance(transition, &outcome, self.now_for(&instance));
        let mut entry = Entry::of_call(Event::Step, &step, &members).with("key", effect.key.as_str());
        if let Some(operator) = operator {
            entry = entry.with("resolved_by", operator);
        }
        let was_sent =
            !matches!(&outcome, Outcome::Refused(refusal) if refusal.code == RefusalCode::HostError);
        let receipt = effect.receipt.clone().filter(|_| was_sent).map(|name| {
            receipt_record(name, &instance, &Report::about(&instance, members, effect.shows_hidden))
        });
        self.change(instance, entry, receipt.into_iter().collect())
    }
}

impl Conclusion {
    /// An effect that happened must never be forgotten, or it could be run again. If its step cannot be
    /// committed, which takes a property that was not proved, this says why.
    fn trouble(&self, instance: &Instance, answer: &Answer) -> Option<String> {
        match (answer, &self.outcome) {
            (Answer::Value(_), Outcome::Fault(fault)) => Some(fault.message(instance.machine())),
            (Answer::Value(_), Outcome::Refused(refusal)) => Some(refusal.message.clone()),
            _ => None,
        }
    }
}

fn conclude(instance: &Instance, effect: &PendingEffect, answer: &Answer) -> Result<Conclusion, StoreError> {
    let machine = instance.machine();
    let damaged = || StoreError::Damaged(format!("the pending step of `{}` is unreadable", instance.id));
    let mut step = Step::from_json(&effect.step).map_err(|_| damaged())?;
    let transition = machine.transition_named(&step.call).ok_or_else(damaged)?;
    let mut play = |answer| {
        step.host.push(HostEntry { name: effect.name.clone(), args: Some(effect.arguments.clone()), answer });
        step.play(machine, Some(&instance.configuration), 0)
    };
    let outcome = match answer {
        Answer::Value(result) => play(Ok(result.clone())),
        Answer::Rejected(error) | Answer::Failed(error) => {
            play(Err(error.chars().take(TextType::ANY.max).collect()))
        }
        Answer::NotSent(cause) | Answer::Unknown(cause) => {
            Outcome::Refused(not_sent(&effect.name, &cause.to_string()))
        }
    };
    Ok(Conclusion { members: outcome_members(machine, transition, &outcome), step, transition, outcome })
}

fn read_result(instance: &Instance, effect: &PendingEffect, result: &Json) -> Result<Json, String> {
    let machine = instance.machine();
    let declared = machine.effects.iter().find(|declared| declared.name == effect.name);
    let Some(ty) = declared.and_then(|declared| declared.result.as_ref()) else { return Ok(Json::Null) };
    let value = read_answer(machine, &effect.name, result, ty, ReadOptions::default());
    value.map(|value| value.to_json(ty)).map_err(|problems| problems.to_string())
}

fn in_doubt(effect: &str, reason: &str) -> Refusal {
    let message = format!(
        "the outcome of `{effect}` is in doubt ({}); do not try to repeat it: the instance takes no calls \
         until an operator settles it with `vsm resolve`",
        visible(reason)
    );
    Refusal::new(RefusalCode::InDoubt, message)
}
