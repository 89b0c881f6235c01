//! Goes through the changed items, and judges each by its declaration and with the solver.

use std::collections::BTreeSet;
use std::time::Instant;

use vsm_core::Machine;
use vsm_core::model::{EffectId, Predicate, PredicateKind, TransitionId};
use vsm_logic::Formula;
use vsm_prove::budget::Budget;
use vsm_prove::lower::Extent;

use super::comparison::{Answer, Comparison, Effort, OUT_OF_TIME, Question};
use super::items::Versions;
use super::joint::{Joint, Scope};
use super::rules::RuleJudge;
use super::{
    Change, Edit, Judgement, Limits, Shift, assertions, declarations, disclosure, probe, retries, timers,
};
use crate::wording::quoting::{key, key_of};

/// What allows things comes before what it is made of.
const ORDER: [&str; 16] = [
    "machine",
    "rule",
    "transition",
    "effect",
    "invariant",
    "reachable",
    "always_reachable",
    "eventually",
    "state",
    "role",
    "prop",
    "var",
    "query",
    "type",
    "const",
    "fn",
];

struct Judge<'m> {
    old: &'m Machine,
    new: &'m Machine,
    effort: Effort,
    /// Whether an invariant or `reachable` has changed, and so may stop a step that has not.
    has_new_claims: bool,
    /// Whether one of those may stop the steps of other instances, which a comparison of one instance does not show.
    binds_others_anew: bool,
    /// The keys of the items that may not mean what they did.
    changed: &'m BTreeSet<String>,
    /// Of the new version with the old, and of the old with the new. Each is made when it is first needed.
    comparisons: [Option<Option<Comparison<'m>>>; 2],
}

#[derive(Clone, Copy)]
enum Version {
    New,
    Old,
}

pub fn changes(old: &Machine, new: &Machine, limits: Limits) -> Vec<Change> {
    let deadline = limits.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let clock = deadline.into_iter().fold(Budget::unlimited(), Budget::with_deadline);
    let versions = Versions::new(old, new);
    let mut claims = new.syntax.items.iter().filter(|item| matches!(item.kind, "invariant" | "reachable"));
    let has_new_claims = claims.any(|item| !versions.is_unchanged(&key_of(item)));
    let effort = Effort { clock, work: limits.work };
    let keys = versions.old.items.keys().chain(versions.new.items.keys());
    let changed = &keys.clone().filter(|key| !versions.is_unchanged(key)).cloned().collect::<BTreeSet<_>>();
    let binds_others_anew =
        new.predicates.iter().filter(|each| each.binds_others).any(|each| {
            ["invariant", "reachable"].iter().any(|kind| changed.contains(&key(kind, &each.name)))
        });
    let comparisons = [None, None];
    let mut judge = Judge { old, new, effort, has_new_claims, binds_others_anew, changed, comparisons };
    let rank = |key: &str| ORDER.iter().position(|kind| key.split(':').next() == Some(kind));
    let ranked: BTreeSet<_> = keys.map(|key| (rank(key), key)).collect();
    let changes = ranked.into_iter().filter_map(|(_, key)| judge.change(&versions, key)).collect();
    RuleJudge { versions: &versions, machines: [old, new], effort: &judge.effort, changed }.judge(changes)
}

impl<'m> Judge<'m> {
    fn change(&mut self, versions: &Versions<'_>, key: &str) -> Option<Change> {
        let (kind, name) = key.split_once(':')?;
        let edit = match [&versions.old, &versions.new].map(|version| version.items.contains_key(key)) {
            [false, _] => Edit::Added,
            [_, false] => Edit::Removed,
            _ => Edit::Changed,
        };
        let (is_edited, mut causes) = (versions.edited.contains(key), versions.causes(key));
        let mut judgement = Judgement::default();
        let is_affected = is_edited || !causes.is_empty();
        if is_affected {
            declarations::judge(versions, [self.old, self.new], (kind, name), &mut judgement);
            disclosure::judge(versions, [self.old, self.new], (kind, name), &mut judgement);
            match kind {
                "transition" => self.transition(versions, name, &mut judgement),
                "effect" => self.effect(name, &mut judgement),
                "invariant" | "reachable" => self.predicate(kind == "reachable", name, &mut judgement),
                "always_reachable" | "eventually"
                    if edit != Edit::Added
                        && (is_edited || causes.iter().any(|it| !it.starts_with("transition:"))) =>
                {
                    judgement.note(Shift::Unknown, "It may promise less than it did.")
                }
                _ if ORDER.contains(&kind) => {}
                _ => judgement.note(Shift::Unknown, "Items of this kind cannot be compared."),
            }
        }
        if kind == "transition" {
            timers::order(self.old, self.new, name, &mut judgement);
            if is_affected || self.has_new_claims {
                self.new_faults(name, &mut judgement);
            }
        }
        let is_rewritten = is_edited || versions.reworded.contains(key);
        // A rule is judged afterwards, by what it has changed.
        let is_rule = kind == "rule";
        if !is_rewritten && !is_rule && judgement.shift().is_none_or(|shift| shift == Shift::Same) {
            return None;
        }
        causes.retain(|_| edit == Edit::Changed && (is_rule || judgement.shift().is_some()));
        Some(Change {
            kind: kind.to_owned(),
            name: name.to_owned(),
            edit,
            lines: if is_rewritten { versions.lines(key) } else { Vec::new() },
            causes: causes.iter().map(|cause| cause.replacen(':', " ", 1)).collect(),
            judgement,
        })
    }

    fn transition(&mut self, versions: &Versions<'_>, name: &str, judgement: &mut Judgement) {
        let (old, new) = (self.old, self.new);
        let [before, after] =
            [old, new].map(|machine| machine.transition_ids().find(|&id| machine[id].name == name));
        if let Some(id) = after {
            let counterpart = old.transition_named(&new[id].json_name);
            let gains = self.ask(Version::New, id, Question::Gains);
            if matches!(gains, Answer::InNoRun) && counterpart.is_some_and(|id| assertions::has_any(&old[id]))
            {
                judgement.note(Shift::Unknown, "An `assert` in it may claim less than it did.");
            }
            judgement.gain(gains);
            if !judgement.is_looser() {
                judgement.difference(self.ask(Version::New, id, Question::Differs));
            }
            if matches!(judgement.shift(), Some(Shift::Same | Shift::Stricter)) {
                let note = "It may go on without a query whose failure refused the call.";
                self.suspect(Version::New, id, |joint| joint.skips_query, note, judgement);
            }
            if let Some(before) =
                counterpart.filter(|&before| old[before].needs.len() + new[id].needs.len() > 0)
            {
                let (before, after) = (probe::needs(old, before), probe::needs(new, id));
                let gains = self.probe(&after, &before, Scope::Claim, Question::Gains);
                if matches!(gains, Answer::Yes(_)) {
                    judgement.note(Shift::Looser, "Its `needs` asks for less.");
                }
                judgement.gain(gains);
                judgement.loss(self.probe(&before, &after, Scope::Claim, Question::Gains));
            }
        }
        if let Some(id) = before {
            let losses = self.ask(Version::Old, id, Question::Gains);
            if !matches!(losses, Answer::No | Answer::InNoRun) {
                timers::warning(old, new, id)
                    .into_iter()
                    .for_each(|note| judgement.note(Shift::Unknown, note));
                // With a gain as well, it fails the gate already, and the examples say more.
                if !judgement.is_looser() {
                    retries::judge(versions, [old, new], id, judgement);
                }
            }
            judgement.loss(losses);
        }
    }

    /// A fault undoes a step, which is not stricter if the step ended or counted the caller's chances.
    fn new_faults(&mut self, name: &str, judgement: &mut Judgement) {
        let (old, new) = (self.old, self.new);
        let Some(id) = old.transition_ids().find(|&id| old[id].name == name) else { return };
        let stake = timers::warning(old, new, id).or_else(|| {
            retries::keeps_count(old, &old[id]).then(|| "A failed attempt may then go unrecorded.".to_owned())
        });
        if let Some(stake) = stake.filter(|_| !judgement.is_looser()) {
            let note = format!("It may now fault. {stake}");
            if self.binds_others_anew {
                judgement.note(Shift::Unknown, note);
            } else {
                self.suspect(Version::Old, id, |joint| joint.is_stopped, &note, judgement);
            }
        }
    }

    /// An effect that is added or removed allows nothing until a transition runs it.
    fn effect(&mut self, name: &str, judgement: &mut Judgement) {
        let roles = probe::confirming_roles([self.old, self.new]);
        let probes = [self.old, self.new].map(|machine| {
            let position = machine.effects.iter().position(|effect| effect.name == name)?;
            Some(probe::contract(machine, EffectId::new(position), &roles))
        });
        let [Some(old), Some(new)] = probes else { return };
        judgement.gain(self.probe(&new, &old, Scope::Contract, Question::Gains));
        if judgement.newly_allowed.is_none() {
            judgement.difference(self.probe(&new, &old, Scope::Contract, Question::Differs));
        }
        judgement.loss(self.probe(&old, &new, Scope::Contract, Question::Gains));
    }

    /// Each version of it is held against all the predicates of the other version, so that it may be renamed or split.
    fn predicate(&mut self, is_reachable: bool, name: &str, judgement: &mut Judgement) {
        let is_it =
            |each: &Predicate| each.name == name && (each.kind == PredicateKind::Reachable) == is_reachable;
        let [gains, losses] = [(self.new, self.old), (self.old, self.new)].map(|(own, other)| {
            let it = other.predicates.iter().find(|each| is_it(each))?;
            let (all, one) = match it.kind {
                PredicateKind::EveryTransition => {
                    let Some(probes) = probe::steps_under(own, other, it) else {
                        return Some(Answer::Unknown("what it says of this data cannot be compared"));
                    };
                    probes
                }
                _ => (probe::configurations(own, |_| true), probe::configurations(other, is_it)),
            };
            Some(self.probe(&all, &one, Scope::Claim, Question::Gains))
        });
        match (&gains, &losses) {
            (None | Some(Answer::No), None | Some(Answer::No)) if is_reachable => return,
            (Some(Answer::No), None) => {
                judgement.note(Shift::Same, "It follows from the types and the other invariants.")
            }
            (None, Some(Answer::No)) => {
                judgement.note(Shift::Same, "It followed from the types and the other invariants.")
            }
            _ => {}
        }
        gains.into_iter().for_each(|answer| judgement.gain(answer));
        losses.into_iter().for_each(|answer| judgement.loss(answer));
    }

    fn comparison(&mut self, version: Version) -> Option<&mut Comparison<'m>> {
        let (own, other) = match version {
            Version::New => (self.new, self.old),
            Version::Old => (self.old, self.new),
        };
        let lower = || Comparison::new([own, other], Scope::Calls, Extent::Whole, &self.effort, self.changed);
        self.comparisons[version as usize].get_or_insert_with(lower).as_mut()
    }

    fn ask(&mut self, version: Version, transition: TransitionId, question: Question) -> Answer {
        self.comparison(version)
            .map_or(Answer::Unknown(OUT_OF_TIME), |each| each.ask(&[transition], question))
    }

    /// Makes the note unless `event` is ruled out.
    fn suspect(
        &mut self,
        version: Version,
        transition: TransitionId,
        event: fn(&Joint) -> Formula,
        note: &str,
        judgement: &mut Judgement,
    ) {
        if !self.comparison(version).is_some_and(|comparison| comparison.rules_out(transition, event)) {
            judgement.note(Shift::Unknown, note);
        }
    }

    fn probe(&self, own: &Machine, other: &Machine, scope: Scope, question: Question) -> Answer {
        let transitions: Vec<_> = own.transition_ids().filter(|&id| id != TransitionId::START).collect();
        Comparison::new([own, other], scope, Extent::Whole, &self.effort, self.changed)
            .map_or(Answer::Unknown(OUT_OF_TIME), |mut comparison| comparison.ask(&transitions, question))
    }
}

impl Judgement {
    fn gain(&mut self, answer: Answer) {
        match answer {
            Answer::No => self.shifts.push(Shift::Same),
            Answer::InNoRun => self.note(Shift::Same, "It allows more only from data that no run reaches."),
            Answer::Yes(example) => {
                self.shifts.push(Shift::Looser);
                self.newly_allowed.get_or_insert(*example);
            }
            Answer::Unknown(_) if self.is_looser() => {}
            Answer::Unknown(why) => self.note(Shift::Unknown, format!("It may allow more: {why}.")),
        }
    }

    fn difference(&mut self, answer: Answer) {
        match answer {
            Answer::No | Answer::InNoRun => {}
            Answer::Yes(example) => {
                self.note(Shift::Unknown, "It does something else now, which may let later calls do more.");
                self.differs = Some(*example);
            }
            Answer::Unknown(why) => self.note(Shift::Unknown, format!("It may do something else: {why}.")),
        }
    }

    fn loss(&mut self, answer: Answer) {
        match answer {
            Answer::No | Answer::InNoRun => self.shifts.push(Shift::Same),
            Answer::Yes(example) => {
                self.shifts.push(Shift::Stricter);
                // A call says more than a `needs` by itself.
                if self.no_longer_allowed.is_none() || example.scope == Scope::Calls {
                    self.no_longer_allowed = Some(*example);
                }
            }
            Answer::Unknown(_) if self.shift().is_some_and(|shift| shift != Shift::Same) => {}
            Answer::Unknown(why) => self.note(
                Shift::Stricter,
                format!("It allows nothing new, and may allow as much as before: {why}."),
            ),
        }
    }
}
