//! Where an instance stands, and what is holding it up.

use std::sync::Arc;

use vsm_core::eval::{Refusal, RefusalCode};
use vsm_core::show::visible;

use super::effects::SENDER_DIED;
use super::instance::{Instance, PendingEffect, Sender};
use super::{Caller, Engine, Error, Outcome, Report};

impl Engine {
    /// Where an instance stands, once its due timers have fired.
    pub async fn status(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<Report, Error> {
        self.status_with(caller, id, Outcome::STATUS).await
    }

    /// The status, with an outcome that was decided without a step.
    pub async fn status_with(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        outcome: Outcome,
    ) -> Result<Report, Error> {
        let Some((instance, blocked_timer)) = self.load_caught_up(caller, id).await? else {
            return Ok(Report::unknown_instance(None, id));
        };
        let shows_hidden = caller.sees_hidden(instance.machine());
        let mut report = Report::about(&instance, outcome, shows_hidden);
        report.obstruction = match instance.effects.iter().min_by_key(|effect| !effect.is_in_doubt()) {
            Some(effect) => Some(self.obstruction(&instance, effect, shows_hidden).await?),
            None => blocked_timer,
        };
        Ok(report.with("machine", instance.machine().name.as_str()))
    }

    /// The instance once its due timers have fired, if the caller may reach it.
    pub async fn look(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<Option<Instance>, Error> {
        Ok(self.load_caught_up(caller, id).await?.map(|(instance, _)| instance))
    }

    /// Also says why a timer that is due has not fired.
    async fn load_caught_up(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
    ) -> Result<Option<(Instance, Option<Refusal>)>, Error> {
        let Some(instance) = self.load_for(caller, id).await? else { return Ok(None) };
        if self.next_work(&instance).await?.is_none() {
            return Ok(Some((instance, None)));
        }
        let blocked_timer = match self.catch_up(id, false).await {
            Err(error @ Error::TimerBlocked { .. }) => {
                Some(Refusal::new(RefusalCode::Busy, error.to_string()))
            }
            attended => attended.map(|()| None)?,
        };
        Ok(self.load(id).await?.map(|instance| (instance, blocked_timer)))
    }

    /// The refusal for a call that `effect` holds up.
    pub(super) async fn obstruction(
        &self,
        instance: &Instance,
        effect: &PendingEffect,
        shows_hidden: bool,
    ) -> Result<Refusal, Error> {
        // If the sender of an idempotent effect has died, another server sends it again, so it is not in doubt.
        let is_resent = !effect.is_in_doubt() && effect.was_idempotent && !effect.has_secrets;
        if let Some(reason) = self.doubt(effect).await?.filter(|_| !is_resent) {
            return Ok(in_doubt(instance, effect, shows_hidden.then(|| visible(&reason))));
        }
        let name = &effect.name;
        let message = format!("`{name}` is under way for an earlier call; call again once it has ended");
        Ok(Refusal::new(RefusalCode::Busy, message))
    }

    /// Why the effect's outcome is unknown; `None` while a live process has it in hand.
    pub(crate) async fn doubt(&self, effect: &PendingEffect) -> Result<Option<String>, Error> {
        Ok(match &effect.sender {
            Sender::Queued { .. } => None,
            Sender::Runner(runner) => {
                (!self.store.is_running(*runner).await?).then(|| SENDER_DIED.to_owned())
            }
            Sender::InDoubt(reason) => Some(reason.clone()),
        })
    }
}

pub(super) fn in_doubt(instance: &Instance, effect: &PendingEffect, reason: Option<String>) -> Refusal {
    let (name, id) = (&effect.name, &instance.id);
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let mut message = format!(
        "the outcome of `{name}` is in doubt{reason}; do not try to repeat it. Calls that depend on it are refused \
         until an operator finds out whether it happened, and runs `vsm resolve {id} --ok RESULT` or \
         `vsm resolve {id} --err WHY`."
    );
    if effect.sent_with.is_some() {
        message += " To have fewer doubts, its binding can say which errors mean that nothing happened, with \
            `rejected = \"all\"` or a list of patterns, or count an unknown outcome as done, with `unknown = \"done\"`.";
    }
    Refusal::new(RefusalCode::InDoubt, message)
}
