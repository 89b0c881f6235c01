//! Gives each changed `rule` the verdict on the transitions and effects that it has changed.
//!
//! Where a rule is the only cause, it takes their place in the list, so that one edit is told once and not for every tool.

use std::collections::{BTreeMap, BTreeSet};

use vsm_core::Machine;
use vsm_core::model::{Catch, Stmt, StmtKind};
use vsm_prove::lower::Extent;

use super::comparison::{Answer, Comparison, Effort, OUT_OF_TIME, Question};
use super::items::Versions;
use super::joint::Scope;
use super::{Change, Edit, Judgement, Shift};
use crate::wording::quoting::key;

/// A longer list of names is cut short.
const MOST_NAMES: usize = 8;

/// What one rule has changed.
#[derive(Default)]
struct Findings {
    judgement: Judgement,
    /// The transitions and effects that nothing else has changed.
    own: Vec<String>,
    /// Those that other edits bear on too.
    shared: Vec<SharedChange>,
}

struct SharedChange {
    key: String,
    name: String,
    shifts: Vec<Shift>,
}

pub struct RuleJudge<'m> {
    pub versions: &'m Versions<'m>,
    pub machines: [&'m Machine; 2],
    pub effort: &'m Effort,
    pub changed: &'m BTreeSet<String>,
}

impl RuleJudge<'_> {
    /// `changes` has an entry for every rule. Those that have changed nothing are dropped.
    pub fn judge(&self, changes: Vec<Change>) -> Vec<Change> {
        let (mut findings, mut kept) = (BTreeMap::<&String, Findings>::new(), Vec::new());
        for change in changes {
            let item = key(&change.kind, &change.name);
            let rules = self.versions.changed_rules(&item);
            let is_judged = change.edit == Edit::Changed && change.judgement.shift().is_some();
            match rules.first().filter(|_| is_judged) {
                Some(rule)
                    if rules.len() == 1
                        && change.lines.is_empty()
                        && self.is_changed_only_by_rules(&item) =>
                {
                    let is_dropped = !self.versions.new.rules_of(&item).contains(rule);
                    findings.entry(rule).or_default().absorb(change, is_dropped);
                    continue;
                }
                Some(_) => {
                    for rule in rules {
                        let (key, name, shifts) =
                            (item.clone(), change.name.clone(), change.judgement.shifts.clone());
                        findings.entry(rule).or_default().shared.push(SharedChange { key, name, shifts });
                    }
                }
                None => {}
            }
            kept.push(change);
        }
        kept.retain_mut(|change| {
            if change.kind != "rule" {
                return true;
            }
            let rule = key("rule", &change.name);
            match findings.remove(&rule) {
                Some(found) => change.judgement = self.conclude(&rule, change.edit, found),
                None if self.versions.edited.contains(&rule) => change.judgement.shifts.push(Shift::Same),
                None => return !change.lines.is_empty(),
            }
            true
        });
        kept
    }

    fn is_changed_only_by_rules(&self, item: &str) -> bool {
        !self.versions.edited.contains(item) && self.versions.causes_but_rules(item).is_empty()
    }

    fn conclude(
        &self,
        rule: &str,
        edit: Edit,
        Findings { mut judgement, own, shared }: Findings,
    ) -> Judgement {
        if !own.is_empty() {
            judgement.notes.insert(0, format!("It changes {}.", listed(own.iter())));
        }
        if shared.is_empty() {
            return judgement;
        }
        let with = |shift| shared.iter().filter(move |it| it.shifts.contains(&shift));
        let note = format!("It changes {}, as other edits do too.", listed(shared.iter().map(|it| &it.name)));
        judgement
            .note(if with(Shift::Unknown).next().is_some() { Shift::Unknown } else { Shift::Same }, note);
        let [old, new] = self.machines.map(|machine| self.without_other_guards(machine, rule));
        if edit != Edit::Added {
            let is_certain =
                edit == Edit::Removed || with(Shift::Looser).all(|it| self.is_changed_only_by_rules(&it.key));
            judgement.shifts.push(match self.gains([&new, &old], with(Shift::Looser)) {
                Answer::No | Answer::InNoRun => Shift::Same,
                Answer::Yes(_) if is_certain => Shift::Looser,
                _ => Shift::Unknown,
            });
        }
        if edit != Edit::Removed
            && !matches!(self.gains([&old, &new], with(Shift::Stricter)), Answer::No | Answer::InNoRun)
        {
            judgement.shifts.push(Shift::Stricter);
        }
        judgement
    }

    /// Whether the first machine allows more than the second in any of these transitions.
    fn gains<'s>(
        &self,
        [own, other]: [&Machine; 2],
        changes: impl Iterator<Item = &'s SharedChange>,
    ) -> Answer {
        let find =
            |it: &SharedChange| own.transition_ids().find(|&id| key("transition", &own[id].name) == it.key);
        match changes.map(find).collect::<Option<Vec<_>>>() {
            None => Answer::Unknown("several edits bear on one contract"),
            Some(transitions) if transitions.is_empty() => Answer::No,
            Some(transitions) => {
                Comparison::new([own, other], Scope::Calls, Extent::Whole, self.effort, self.changed)
                    .map_or(Answer::Unknown(OUT_OF_TIME), |mut it| it.ask(&transitions, Question::Gains))
            }
        }
    }

    /// The machine without the `require`s and `confirm`s of the changed rules other than `rule`.
    fn without_other_guards(&self, machine: &Machine, rule: &str) -> Machine {
        let mut copy = machine.clone();
        for transition in &mut copy.transitions {
            let changed = self.versions.changed_rules(&key("transition", &transition.name));
            remove_guards(&mut transition.body, &|stmt| {
                let owner = machine.rule_at(stmt.span).map(|it| key("rule", &it.name));
                owner.is_some_and(|owner| owner != rule && changed.contains(&owner))
            });
        }
        copy
    }
}

impl Findings {
    /// `is_dropped` says that the rule no longer applies there.
    fn absorb(&mut self, Change { name, judgement: other, .. }: Change, is_dropped: bool) {
        let own = &mut self.judgement;
        // The solver sees only that the data now differs. What a rule notes is there to hold later calls back.
        if is_dropped && other.differs.is_some() {
            own.note(Shift::Looser, "Its `then` no longer runs where it did.");
        }
        own.shifts.extend(other.shifts);
        for note in other.notes {
            own.notes.extend((!own.notes.contains(&note)).then_some(note));
        }
        own.newly_allowed = own.newly_allowed.take().or(other.newly_allowed);
        own.no_longer_allowed = own.no_longer_allowed.take().or(other.no_longer_allowed);
        own.differs = own.differs.take().or(other.differs);
        self.own.extend((!self.own.contains(&name)).then_some(name));
    }
}

fn remove_guards(block: &mut Vec<Stmt>, is_unwanted: &dyn Fn(&Stmt) -> bool) {
    block.retain(|stmt| {
        !(matches!(stmt.kind, StmtKind::Require { .. } | StmtKind::Confirm(..)) && is_unwanted(stmt))
    });
    for stmt in block {
        match &mut stmt.kind {
            StmtKind::If(_, then, otherwise) => {
                [then, otherwise].into_iter().for_each(|it| remove_guards(it, is_unwanted))
            }
            StmtKind::Match(_, arms) => {
                arms.iter_mut().for_each(|arm| remove_guards(&mut arm.body, is_unwanted))
            }
            StmtKind::Run { catch: Some(Catch { body, .. }), .. } => remove_guards(body, is_unwanted),
            _ => {}
        }
    }
}

fn listed<'n>(names: impl ExactSizeIterator<Item = &'n String>) -> String {
    let more = names.len().saturating_sub(MOST_NAMES);
    let quoted: Vec<_> = names.take(MOST_NAMES).map(|name| format!("`{name}`")).collect();
    if more == 0 { quoted.join(", ") } else { format!("{} and {more} more", quoted.join(", ")) }
}
