//! Which steps may be taken while an effect is under way or in doubt.
//!
//! The effect's step is finished later, on the instance as it then is. That gives the result of running it whole
//! at that time, provided that no step in between has touched its footprint. So every proof still holds.
//!
//! Within an instance, footprints are compared here. Shared variables and the keys of open collections are compared
//! as [claims](super::claims).

use vsm_core::eval::RefusalCode;
use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{Target, TransitionId};
use vsm_core::script::Step;
use vsm_core::{Json, Machine};

use super::claims::{Claim, answered};
use super::collections::MissingKey;
use super::evaluation::Verdict;
use super::instance::{Body, Instance, PendingEffect};
use super::waiting::{Obstacle, Waiter};
use super::{Engine, Error};

pub(super) enum NotAdmitted<'i> {
    Effect(&'i PendingEffect),
    /// It cannot be told without this key.
    Key(MissingKey),
}

impl Engine {
    /// The time at which to take a step when the clock says `now`, or what it must wait for in other instances.
    pub(super) async fn admit_among_others(
        &self,
        instance: &Instance,
        id: TransitionId,
        now: i64,
        waiter: &Waiter<'_>,
    ) -> Result<Result<i64, Obstacle>, Error> {
        let transition = &instance.machine()[id];
        let is_possible =
            id == TransitionId::START || transition.sources.contains(&instance.configuration.state);
        if instance.shared.is_none() || !is_possible {
            return Ok(Ok(now));
        }
        if let Some(obstacle) = waiter.obstacle(instance, instance.version.claim(id)) {
            return Ok(Err(obstacle));
        }
        // The instances move to the new version together, once the last effect has ended.
        if let Some(hold) = instance.holds().find(|hold| !hold.is_in_doubt)
            && instance.version.is_superseded
            && self.why_outdated(instance).await?.is_some()
        {
            return Ok(Err(Obstacle::effect(&hold.instance, &hold.key, "", &Claim::default())));
        }
        Ok(match self.effect_changed_by(instance, now).await? {
            None => Ok(now.max(instance.earliest_time())),
            Some(obstacle) if instance.needs_clock(id) => Err(obstacle),
            Some(_) => Ok(instance.earliest_time()),
        })
    }

    /// What a step that has been evaluated must wait for in other instances. `admitted` is the time that it was given.
    pub(super) async fn obstacle_to(
        &self,
        instance: &Instance,
        (verdict, claim): (&Verdict, &Claim),
        admitted: i64,
        waiter: &Waiter<'_>,
    ) -> Result<Option<Obstacle>, Error> {
        match (waiter.obstacle(instance, claim), verdict.time()) {
            // A step that a person has agreed to may be taken as of the time when they were asked.
            (None, Some(time)) if time < admitted => self.effect_changed_by(instance, time).await,
            (obstacle, _) => Ok(obstacle),
        }
    }

    /// An effect of another instance whose step would come out differently if the shared clock moved on to `time`.
    async fn effect_changed_by(&self, instance: &Instance, time: i64) -> Result<Option<Obstacle>, Error> {
        let moves = time > instance.earliest_time();
        let unsteady: Vec<_> =
            instance.holds().filter(|hold| moves && time >= hold.forecast.steady_until).collect();
        for hold in unsteady {
            let row = self.store.load(&hold.instance).await?.ok_or(Error::LostRace)?;
            let body = Body::of(&row)?;
            let mut other = self.read_beside(instance, row, body).await?;
            let effect =
                other.effects.iter().find(|it| it.key == hold.key).cloned().ok_or(Error::LostRace)?;
            loop {
                match other.is_same_at(&effect, time) {
                    Ok(true) => break,
                    Ok(false) => {
                        return Ok(Some(Obstacle::effect(&hold.instance, &hold.key, "", &Claim::default())));
                    }
                    Err(key) => self.load_key(&mut other, key).await?,
                }
            }
        }
        Ok(None)
    }
}

impl Instance {
    /// The calls that neither the visible data nor a pending effect rules out.
    pub fn next(&self) -> Vec<TransitionId> {
        let mut next = self.view(false).next();
        next.retain(|&id| self.held_by(id).is_none());
        next
    }

    /// Whether a step is refused because of a pending effect: with the code to refuse it by, and the effect's name.
    /// A step is not refused for another instance's effect that is under way, but waits for it.
    pub fn held_by(&self, id: TransitionId) -> Option<(RefusalCode, &str)> {
        let Some(effect) = self.conflicting_effect(id) else {
            let mut doubts = self.holds().filter(|hold| hold.is_in_doubt);
            let doubt =
                doubts.find(|hold| self.version.claim(id).conflict(&hold.forecast.claim).is_some())?;
            return Some((RefusalCode::InDoubt, &doubt.name));
        };
        Some((if effect.is_in_doubt() { RefusalCode::InDoubt } else { RefusalCode::Busy }, &effect.name))
    }

    /// One of its own effects that needs a key of `claim`.
    pub(super) fn effect_claiming(&self, claim: &Claim) -> Option<&PendingEffect> {
        let conflicting =
            self.effects.iter().filter(|effect| claim.conflict(&effect.forecast.claim).is_some());
        conflicting.min_by_key(|effect| !effect.is_in_doubt())
    }

    /// A doubt comes first, since waiting would not get past it.
    pub(crate) fn conflicting_effect(&self, id: TransitionId) -> Option<&PendingEffect> {
        let own = self.version.footprint(id);
        let conflicts = |effect: &&PendingEffect| {
            self.footprint_of(effect).is_none_or(|theirs| {
                // An answer that is only passed on decides nothing, so it may be out of date.
                let may_race = effect.original.is_none() || !self.version.only_passes_query(id);
                self.version.closed_footprint(id).conflicts_with(theirs)
                    || (!effect.is_in_doubt() && may_race && race_at_the_host(own, theirs))
            })
        };
        self.effects.iter().filter(conflicts).min_by_key(|effect| !effect.is_in_doubt())
    }

    /// The time at which to take a step when the clock says `now`, as far as the instance's own effects go.
    pub(super) fn admit(&self, id: TransitionId, now: i64) -> Result<i64, NotAdmitted<'_>> {
        if self.effects.is_empty() {
            return Ok(now);
        }
        let timer = self.due_timer(now).filter(|&timer| self.conflicts_with_timer(id, timer));
        if let Some(effect) =
            [Some(id), timer].into_iter().flatten().find_map(|id| self.conflicting_effect(id))
        {
            return Err(NotAdmitted::Effect(effect));
        }
        // A step moves the clock on, and the effect's step will be finished at that time. If it would then come
        // out differently, the clock stands still, and only steps that do not read it can go on.
        let now = now.max(self.earliest_time());
        for effect in &self.effects {
            match self.is_same_at(effect, now).map_err(NotAdmitted::Key)? {
                true => {}
                false if self.needs_clock(id) => return Err(NotAdmitted::Effect(effect)),
                false => return Ok(self.earliest_time()),
            }
        }
        Ok(now)
    }

    /// Whether the step reads the clock, or may start a timer, which runs from the step's time.
    fn needs_clock(&self, id: TransitionId) -> bool {
        let machine = self.machine();
        let has_timer = |target: &Target| match *target {
            Target::State(state) => machine.transitions_from(state).any(|it| machine[it].after.is_some()),
            Target::Stay => false,
        };
        self.version.footprint(id).reads_clock || machine[id].targets.iter().any(has_timer)
    }

    /// No call may overtake a due timer that it conflicts with, even if that timer has to wait.
    pub(super) fn conflicts_with_timer(&self, id: TransitionId, timer: TransitionId) -> bool {
        let mut theirs = self.version.footprint(timer).clone();
        // Entering the same state again only sets its timers back, which nothing but a timer can notice.
        let state = self.configuration.state;
        let stays = |target: &Target| [Target::Stay, Target::State(state)].contains(target);
        if self.machine()[timer].targets.iter().all(stays) && self.machine()[state].fields.is_empty() {
            theirs.writes.remove(&Part::State);
        }
        self.version.footprint(id).conflicts_with(&theirs)
    }

    /// No step may be taken as of an earlier time.
    pub(super) fn earliest_time(&self) -> i64 {
        let begun = self.effects.iter().map(PendingEffect::begun).chain(self.holds().map(|hold| hold.begun));
        begun.fold(self.configuration.now, i64::max)
    }

    /// `None` if the stored step is damaged.
    pub(super) fn footprint_of(&self, effect: &PendingEffect) -> Option<&Footprint> {
        Some(self.version.footprint(effect.transition(self.machine())?))
    }

    /// Whether the effect's step, taken at `time`, would still run this effect with these arguments.
    fn is_same_at(&self, effect: &PendingEffect, time: i64) -> Result<bool, MissingKey> {
        match Step::from_json(&effect.step) {
            _ if self.footprint_of(effect).is_some_and(|footprint| !footprint.reads_clock) => Ok(true),
            Ok(step) => {
                self.would_run(step, (&effect.name, &effect.arguments), time, Some(&effect.forecast.claim))
            }
            Err(_) => Ok(false),
        }
    }

    /// After a change of version, with whole collections: makes each effect's forecast again. The error names an
    /// effect in doubt whose step could no longer be finished as it was begun.
    pub(super) fn renew_forecasts(&mut self, time: i64) -> Result<(), String> {
        for position in 0..self.effects.len() {
            let PendingEffect { name, arguments, step, .. } = &self.effects[position];
            let step = Step::from_json(step).map_err(|_| name.clone())?;
            let step = Step { now: Some(time), ..step };
            let forecast = self.forecast(&step, name, arguments).map_err(|_| name.clone())?;
            if self.would_run(step, (name, arguments), time, None) != Ok(true) {
                return Err(name.clone());
            }
            self.effects[position].forecast = forecast;
        }
        let is_apart = |one: &PendingEffect, other: &PendingEffect| {
            let both = one.transition(self.machine()).zip(self.footprint_of(other));
            one.key == other.key
                || (both
                    .is_some_and(|(own, theirs)| !self.version.closed_footprint(own).conflicts_with(theirs))
                    && one.forecast.claim.conflict(&other.forecast.claim).is_none())
        };
        let mut effects = self.effects.iter();
        effects
            .find(|one| !self.effects.iter().all(|other| is_apart(one, other)))
            .map_or(Ok(()), |it| Err(it.name.clone()))
    }
}

impl PendingEffect {
    pub(super) fn transition(&self, machine: &Machine) -> Option<TransitionId> {
        machine.transition_named(self.step.get("call")?.as_str()?)
    }

    /// Its step, with the host's answer if there is one.
    pub(super) fn step_with(&self, answer: Option<Result<Json, String>>) -> Option<Step> {
        let step = Step::from_json(&self.step).ok()?;
        Some(match answer {
            Some(answer) => answered(step, &self.name, &self.arguments, answer),
            None => step,
        })
    }
}

/// Whether one step acts on a query's answer that the other's effect may be changing. `theirs` runs an effect.
fn race_at_the_host(own: &Footprint, theirs: &Footprint) -> bool {
    let has_effect = !own.effects.is_empty();
    (!own.queries.is_empty() && (has_effect || own.changes_data()))
        || (!theirs.queries.is_empty() && has_effect)
}
