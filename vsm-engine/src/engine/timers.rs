//! Which of an instance's timers is next. Each fires at most once for each entry into its state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use vsm_core::eval::{Outcome, RefusalCode};
use vsm_core::model::{Target, TransitionId};

use super::conflicts::NotAdmitted;
use super::instance::{Instance, PendingEffect};

const FIRST_POSTPONEMENT: i64 = 2_000;
const LONGEST_POSTPONEMENT: i64 = 600_000;

/// The timers that have been tried since the state was entered, by name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Timers(BTreeMap<String, Tried>);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tried {
    Spent,
    /// The machine said no, so the instance stays where the timer was meant to take it from.
    Refused,
    /// The host could not be reached, so the machine has not had its say.
    Postponed {
        until: i64,
        by: i64,
    },
}

impl Timers {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names of the timers that the machine refused, or that a host's error postponed.
    pub fn refused(&self) -> Vec<String> {
        let refused = self.0.iter().filter(|(_, tried)| !matches!(tried, Tried::Spent));
        refused.map(|(name, _)| name.clone()).collect()
    }

    /// For when the clock is put back.
    pub fn forget_postponements(&mut self) {
        self.0.retain(|_, tried| !matches!(tried, Tried::Postponed { .. }));
    }

    /// For a new version, in which a timer that was refused gets another try.
    pub fn renamed(&self, rename: impl Fn(&str) -> String) -> Self {
        let spent = self.0.iter().filter(|(_, tried)| matches!(tried, Tried::Spent));
        Self(spent.map(|(name, tried)| (rename(name), *tried)).collect())
    }
}

impl Instance {
    /// The timer with the earliest deadline, and that deadline.
    pub(super) fn next_timer(&self) -> Option<(TransitionId, i64)> {
        let machine = self.machine();
        let timers = machine.transitions.iter().zip(machine.transition_ids());
        let deadlines = timers.filter_map(|(timer, id)| {
            let delay = timer.after.filter(|_| timer.sources.contains(&self.configuration.state))?;
            let due = self.configuration.entered.saturating_add(delay);
            match self.timers.0.get(&timer.name) {
                None => Some((id, due)),
                Some(Tried::Postponed { until, .. }) => Some((id, due.max(*until))),
                Some(Tried::Spent | Tried::Refused) => None,
            }
        });
        deadlines.min_by_key(|&(_, time)| time)
    }

    pub(super) fn due_timer(&self, now: i64) -> Option<TransitionId> {
        self.next_timer().filter(|&(_, time)| time <= now.max(self.configuration.now)).map(|(id, _)| id)
    }

    /// Whether none of the instance's effects is known to hold the timer up, its own from an earlier firing included.
    pub(super) fn may_fire(&self, timer: TransitionId, now: i64) -> bool {
        let is_its_own = |effect: &PendingEffect| effect.transition(self.machine()) == Some(timer);
        !self.effects.iter().any(is_its_own) && !matches!(self.admit(timer, now), Err(NotAdmitted::Effect(_)))
    }

    pub(super) fn is_refused_timer(&self, call: &str) -> bool {
        let timer = self.machine().transition_named(call).map(|id| &self.machine()[id].name);
        timer.is_some_and(|name| {
            matches!(self.timers.0.get(name), Some(Tried::Refused | Tried::Postponed { .. }))
        })
    }

    /// Applies what the evaluator decided about a call of `transition`, to the timers and the configuration.
    pub(super) fn advance(&mut self, transition: TransitionId, outcome: &Outcome, now: i64) {
        if matches!(outcome, Outcome::Ok(_)) {
            self.awaited.open_before = Some(self.open_calls_before(transition));
        }
        let called = &self.version.machine[transition];
        if called.after.is_some() {
            let tried = match (outcome, self.timers.0.get(&called.name)) {
                (Outcome::Refused(refusal), before) if refusal.code == RefusalCode::HostError => {
                    let by = match before {
                        Some(Tried::Postponed { by, .. }) => by.saturating_mul(2).min(LONGEST_POSTPONEMENT),
                        _ => FIRST_POSTPONEMENT,
                    };
                    Tried::Postponed { until: now.max(self.configuration.now).saturating_add(by), by }
                }
                (Outcome::Ok(_), _) => Tried::Spent,
                _ => Tried::Refused,
            };
            self.timers.0.insert(called.name.clone(), tried);
        }
        if let Outcome::Ok(commit) = outcome {
            let (old, new) = (&self.configuration, &commit.configuration);
            // The time of entry alone does not show a second entry within one millisecond.
            let always_enters = !called.targets.contains(&Target::Stay);
            if always_enters || (old.state, old.entered) != (new.state, new.entered) {
                self.timers.0.clear();
            }
            self.before_step = self.version.machine.has_open_collections.then(|| old.clone());
            self.configuration.clone_from(new);
            self.stepped_at = new.now;
            self.revision += 1;
        }
    }
}
