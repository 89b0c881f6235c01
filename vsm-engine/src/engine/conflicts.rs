//! Which steps may be taken while an effect is under way or in doubt.
//!
//! The effect's step is finished later, on the instance as it then is. That gives the result of running it whole
//! at that time, provided that no step in between has touched its footprint. So every proof still holds.

use vsm_core::eval::{self, RefusalCode};
use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{Target, TransitionId};
use vsm_core::script::{HostEntry, Step};
use vsm_core::time::parse_time;
use vsm_core::{Json, Machine};

use super::instance::{Instance, PendingEffect};

impl Instance {
    /// The calls that neither the visible data nor a pending effect rules out.
    pub fn next(&self) -> Vec<TransitionId> {
        let mut next = self.view(false).next();
        next.retain(|&id| self.conflicting_effect(id).is_none());
        next
    }

    /// Whether a step must wait for a pending effect: with the code to refuse it by, and the effect's name.
    pub fn held_by(&self, id: TransitionId) -> Option<(RefusalCode, &str)> {
        let effect = self.conflicting_effect(id)?;
        Some((if effect.is_in_doubt() { RefusalCode::InDoubt } else { RefusalCode::Busy }, &effect.name))
    }

    /// A doubt comes first, since waiting would not get past it.
    pub(crate) fn conflicting_effect(&self, id: TransitionId) -> Option<&PendingEffect> {
        let own = self.version.footprint(id);
        let conflicts = |effect: &&PendingEffect| {
            self.footprint_of(effect).is_none_or(|theirs| {
                let takes_turns = effect.original.is_some() && same_tool_without_data(own, theirs);
                own.conflicts_with(theirs)
                    || (!effect.is_in_doubt() && (takes_turns || race_at_the_host(own, theirs)))
            })
        };
        self.effects.iter().filter(conflicts).min_by_key(|effect| !effect.is_in_doubt())
    }

    /// The time at which to take a step when the clock says `now`, or else the effect that it must wait for.
    pub(super) fn admit(&self, id: TransitionId, now: i64) -> Result<i64, &PendingEffect> {
        if self.effects.is_empty() {
            return Ok(now);
        }
        let own = self.version.footprint(id);
        // No call may overtake a due timer that it conflicts with, even if that timer has to wait.
        let timer = self.due_timer(now).filter(|&timer| {
            let mut theirs = self.version.footprint(timer).clone();
            // Entering the same state again only sets its timers back, which nothing but a timer can notice.
            let state = self.configuration.state;
            let stays = |target: &Target| [Target::Stay, Target::State(state)].contains(target);
            if self.machine()[timer].targets.iter().all(stays) && self.machine()[state].fields.is_empty() {
                theirs.writes.remove(&Part::State);
            }
            own.conflicts_with(&theirs)
        });
        if let Some(effect) =
            [Some(id), timer].into_iter().flatten().find_map(|id| self.conflicting_effect(id))
        {
            return Err(effect);
        }
        // A step moves the clock on, and the effect's step will be finished at that time. If it would then come
        // out differently, the clock stands still, and only steps that do not read it can go on.
        let now = now.max(self.earliest_time());
        match self.effects.iter().find(|effect| !self.is_same_at(effect, now)) {
            None => Ok(now),
            Some(effect) if own.reads_clock => Err(effect),
            Some(_) => Ok(self.earliest_time()),
        }
    }

    /// No step may be taken as of an earlier time.
    pub(super) fn earliest_time(&self) -> i64 {
        let begun = self.effects.iter().filter_map(|it| parse_time(it.step.get("now")?.as_str()?, None).ok());
        begun.fold(self.configuration.now, i64::max)
    }

    /// `None` if the stored step is damaged.
    pub(super) fn footprint_of(&self, effect: &PendingEffect) -> Option<&Footprint> {
        Some(self.version.footprint(effect.transition(self.machine())?))
    }

    /// Whether the effect's step, taken at `time`, would still run this effect with these arguments.
    fn is_same_at(&self, effect: &PendingEffect, time: i64) -> bool {
        self.footprint_of(effect).is_some_and(|footprint| !footprint.reads_clock)
            || self.would_run(effect, time)
    }

    /// After a change of version: an effect in doubt whose step could no longer be finished as it was begun.
    pub(super) fn effect_that_differs(&self) -> Option<&PendingEffect> {
        self.effects.iter().find(|effect| {
            let is_apart = |other: &PendingEffect| {
                let both = self.footprint_of(effect).zip(self.footprint_of(other));
                other.key == effect.key || both.is_some_and(|(own, theirs)| !own.conflicts_with(theirs))
            };
            !(self.would_run(effect, self.earliest_time()) && self.effects.iter().all(is_apart))
        })
    }

    fn would_run(&self, effect: &PendingEffect, time: i64) -> bool {
        let Some(step) = effect.step_with(Some(Err(String::new()))) else { return false };
        match (Step { now: Some(time), ..step }).play(self.machine(), Some(&self.configuration), time) {
            eval::Outcome::Ok(commit) => commit.failed.is_some(),
            eval::Outcome::Refused(refusal) => refusal.code == RefusalCode::EffectFailed,
            eval::Outcome::Fault(_) => false,
        }
    }
}

impl PendingEffect {
    pub(super) fn transition(&self, machine: &Machine) -> Option<TransitionId> {
        machine.transition_named(self.step.get("call")?.as_str()?)
    }

    /// Its step, with the host's answer if there is one.
    pub(super) fn step_with(&self, answer: Option<Result<Json, String>>) -> Option<Step> {
        let mut step = Step::from_json(&self.step).ok()?;
        let entry =
            |answer| HostEntry { name: self.name.clone(), args: Some(self.arguments.clone()), answer };
        step.host.extend(answer.map(entry));
        Some(step)
    }
}

/// Whether one step acts on a query's answer that the other's effect may be changing. `theirs` runs an effect.
fn race_at_the_host(own: &Footprint, theirs: &Footprint) -> bool {
    let has_effect = !own.effects.is_empty();
    (!own.queries.is_empty() && (has_effect || own.changes_data()))
        || (!theirs.queries.is_empty() && has_effect)
}

/// The machine knows nothing of what such calls touch, and many servers lose a write when two overlap.
fn same_tool_without_data(own: &Footprint, theirs: &Footprint) -> bool {
    !own.changes_data() && !theirs.changes_data() && !own.effects.is_disjoint(&theirs.effects)
}
