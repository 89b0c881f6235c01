//! Running the calls in journals through another version of their machine, to see which it decides differently.

use std::collections::{BTreeMap, HashMap};

use vsm_core::script::Step;
use vsm_core::{Json, Machine};

use super::Summary;
use super::history::snapshot_in;
use super::merged_journals::{MergedEntry, MergedJournals};
use super::shared_history::configurations_in;
use super::what_if::{Decision, Played, WhatIf};
use crate::engine::reasons::AskedQuestion;
use crate::engine::{Engine, EntryKind, Error, LogEntry, OutcomeKind, Would};
use crate::store::StoreError;

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub calls: u64,
    /// How many calls are taken to have succeeded, though their host never got them.
    pub assumed: u64,
    /// The calls of each project are in their order.
    pub changes: BTreeMap<ChangeKey, Vec<ChangedCall>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChangeKey {
    pub change: ChangeKind,
    /// The rule that refuses or asks, in whichever version does. `None` if no `rule` is the cause.
    pub rule: Option<String>,
    /// A refusal's code, or the role that is asked. Empty if the decision is unknown.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeKind {
    NewlyRefused,
    NewlyAllowed,
    NewlyAsked,
    NoLongerAsked,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct ChangedCall {
    pub instance: String,
    /// The number of its entry in the instance's journal.
    pub sequence: i64,
    pub at: String,
    pub caller: Option<String>,
    pub call: String,
    pub arguments: Json,
    /// The refusal or the question, or why the decision is unknown.
    pub message: String,
}

/// One run through the instances that must be taken together.
struct Run<'r> {
    engine: &'r Engine,
    what_if: WhatIf<'r>,
    is_wanted: &'r dyn Fn(&str) -> bool,
    comparison: &'r mut Comparison,
    /// The questions of each effect that is under way, by its key. Only the entry of its intent has them.
    asked: HashMap<String, Vec<AskedQuestion>>,
}

impl ChangeKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NewlyRefused => "newly_refused",
            Self::NewlyAllowed => "newly_allowed",
            Self::NewlyAsked => "newly_asked",
            Self::NoLongerAsked => "no_longer_asked",
            Self::Unknown => "unknown",
        }
    }
}

impl Engine {
    /// `instances` are all those of the machine, since the calls of one can decide another's. Only those that
    /// `is_wanted` are reported on. Nothing is written, and no host is called.
    pub async fn compare(
        &self,
        new: &Machine,
        instances: &[Summary],
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Comparison, Error> {
        let (mut comparison, mut projects) = (Comparison::default(), BTreeMap::<&str, Vec<&str>>::new());
        instances.iter().for_each(|it| projects.entry(&it.shared).or_default().push(&it.id));
        for (shared, ids) in projects {
            let shared = self.store.load(shared).await?.map(|_| shared);
            let together = if shared.is_some() || new.has_shared_variables() { ids.len() } else { 1 };
            for ids in ids.chunks(together).filter(|ids| ids.iter().any(|id| is_wanted(id))) {
                let (what_if, comparison) = (WhatIf::new(new), &mut comparison);
                let mut run = Run { engine: self, what_if, is_wanted, comparison, asked: HashMap::new() };
                let mut journals = MergedJournals::open(self, ids, shared).await?;
                while let Some(next) = journals.next().await? {
                    run.follow(&next).await?;
                }
            }
        }
        Ok(comparison)
    }
}

impl Run<'_> {
    async fn follow(&mut self, next: &MergedEntry) -> Result<(), Error> {
        let MergedEntry { entry, journal, machine: old } = next;
        let id = entry.instance.as_ref().unwrap_or(journal);
        let damaged = |problem: String| {
            StoreError::Damaged(format!("entry {} of `{journal}`: {problem}", entry.sequence))
        };
        match entry.kind {
            _ if entry.is_checkpoint() && old.has_shared_variables() => {
                let all = configurations_in(old, &entry.json).map_err(damaged)?;
                all.iter().for_each(|(id, configuration)| self.what_if.adopt(id, old, configuration));
            }
            _ if entry.is_checkpoint() => {
                let configuration = snapshot_in(&entry.json).and_then(|it| it.read(old)).map_err(damaged)?;
                self.what_if.adopt(id, old, &configuration);
            }
            EntryKind::Intent => {
                self.asked.extend(entry.key.clone().zip(AskedQuestion::in_entry(&entry.json)))
            }
            EntryKind::Step | EntryKind::TurnedAway | EntryKind::UnknownOutcome => {
                let step = Step::from_json(&entry.json).map_err(|error| damaged(error.to_string()))?;
                self.what_if.fire_timers(id, &step);
                let is_timer = old.transition_named(&step.call).is_some_and(|id| old[id].after.is_some());
                if let Some(recorded) = self.recorded(entry, old).filter(|_| !is_timer) {
                    self.judge(next, id, step, recorded).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// What the rules made of the call at the time. `None` if it was turned away before they saw it.
    fn recorded(&mut self, entry: &LogEntry, old: &Machine) -> Option<Decision> {
        let text = |name| entry.json.get(name).and_then(Json::as_str).map(str::to_owned);
        let code = entry.code.as_deref().or((entry.outcome == Some(OutcomeKind::Fault)).then_some("fault"));
        let is_refused = match code {
            _ if entry.would == Some(Would::Refuse) => true,
            None | Some("effect_failed" | "host_error" | "unconfirmed" | "declined" | "awaiting_person") => {
                false
            }
            Some("guard" | "wrong_state" | "wrong_role" | "unknown_call" | "bad_input" | "fault") => true,
            Some(_) => return None,
        };
        if is_refused {
            let (code, message) = (code?.to_owned(), text("message").unwrap_or_default());
            return Some(Decision::Refused { code, rule: text("rule"), message });
        }
        let asked = entry.key.as_ref().and_then(|key| self.asked.remove(key));
        let may_ask = old.transition_named(entry.call.as_deref()?).is_some_and(|id| old[id].confirms());
        Some(Decision::Allowed(
            asked.or_else(|| AskedQuestion::in_entry(&entry.json)).or((!may_ask).then(Vec::new)),
        ))
    }

    async fn judge(
        &mut self,
        next: &MergedEntry,
        id: &str,
        mut step: Step,
        recorded: Decision,
    ) -> Result<(), Error> {
        let MergedEntry { entry, machine: old, .. } = next;
        let is_unknown = |played: &Played| matches!(played.decision, Decision::Unknown(_));
        let mut played = self.what_if.play(id, &step, false);
        if is_unknown(&played) && entry.would == Some(Would::Refuse) {
            step.host.extend(self.passed(next).await?.into_iter().flat_map(|passed| passed.host));
            played = self.what_if.play(id, &step, false);
        }
        if is_unknown(&played) {
            played = self.what_if.play(id, &step, true);
        }
        let mut decision = played.decision.clone();
        let needs_no_arguments =
            matches!(&decision, Decision::Refused { code, .. } if code != "bad_input" && code != "guard");
        if lacks_arguments(entry, old) && !needs_no_arguments {
            decision = Decision::Unknown("the journal does not have its arguments".to_owned());
        }

        // A host's failure would have come all the same, and a question that waits leads to a call of its own.
        let has_failed = entry.would != Some(Would::Refuse)
            && matches!(entry.code.as_deref(), Some("host_error" | "unconfirmed" | "awaiting_person"));
        let is_declined = entry.code.as_deref() == Some("declined")
            && matches!(&decision, Decision::Allowed(Some(asked)) if !asked.is_empty());
        let is_taken = !has_failed && !is_declined && matches!(decision, Decision::Allowed(_));
        let is_assumed = is_taken && played.is_assumed;
        if is_taken {
            self.what_if.commit(id, played);
        } else if has_failed && entry.code.as_deref() == Some("host_error") {
            self.what_if.commit_failure(id, &step);
        }
        let was_handed_on = matches!(entry.code.as_deref(), Some("effect_failed" | "unconfirmed"))
            && !super::what_if::changes_data_by_effect(old, &step.call);
        if was_handed_on && matches!(decision, Decision::Allowed(_)) && self.what_if.may_doubt(&step.call) {
            decision = Decision::Unknown(
                "its effect failed, which may now leave a doubt or count as done".to_owned(),
            );
        }
        if !(self.is_wanted)(id) {
            return Ok(());
        }
        self.comparison.calls += 1;
        self.comparison.assumed += u64::from(is_assumed);
        let sequence = entry.json.get("instance_sequence").and_then(|it| it.to_string().parse().ok());
        for (key, message) in differences(recorded, decision) {
            self.comparison.changes.entry(key).or_default().push(ChangedCall {
                instance: id.to_owned(),
                sequence: sequence.unwrap_or(entry.sequence),
                at: entry.at.clone(),
                caller: step.caller.clone(),
                call: step.call.clone(),
                arguments: step.args.clone(),
                message,
            });
        }
        Ok(())
    }

    /// The entry with the host's answers to a call that a report-only gate passed on.
    async fn passed(&self, MergedEntry { entry, journal, .. }: &MergedEntry) -> Result<Option<Step>, Error> {
        let mut from = entry.sequence + 1;
        while let page @ [.., last] = &self.engine.log(journal, from).await?[..] {
            if let Some(passed) = page.iter().find(|later| later.key == entry.key) {
                return Ok(Step::from_json(&passed.json).ok());
            }
            from = last.sequence + 1;
        }
        Ok(None)
    }
}

/// Whether the call was refused with arguments that were not written down.
fn lacks_arguments(entry: &LogEntry, old: &Machine) -> bool {
    let code = entry.code.as_deref();
    let is_unread = entry.kind == EntryKind::TurnedAway
        || matches!(code, Some("wrong_state" | "wrong_role" | "unknown_call"));
    let transition = entry.call.as_deref().and_then(|call| old.transition_named(call));
    let had_any = code == Some("bad_input") || transition.is_none_or(|id| !old[id].parameters.is_empty());
    is_unread && had_any && entry.json.get("args").is_none()
}

fn differences(old: Decision, new: Decision) -> Vec<(ChangeKey, String)> {
    let one = |change, rule, detail, message| vec![(ChangeKey { change, rule, detail }, message)];
    let only_in = |change, asked: &[AskedQuestion], other: &[AskedQuestion]| {
        let added = asked.iter().filter(|it| other.iter().all(|other| other.role != it.role)).cloned();
        let mut added: Vec<_> =
            added.map(|it| (ChangeKey { change, rule: it.rule, detail: it.role }, it.text)).collect();
        added.dedup_by(|one, other| one.0 == other.0);
        added
    };
    match (old, new) {
        (_, Decision::Unknown(reason)) => one(ChangeKind::Unknown, None, String::new(), reason),
        (Decision::Allowed(_), Decision::Refused { code, rule, message }) => {
            one(ChangeKind::NewlyRefused, rule, code, message)
        }
        // The server's trouble at the time says nothing about the rules.
        (Decision::Refused { code, .. }, Decision::Allowed(_)) if code == "in_doubt" => Vec::new(),
        (Decision::Refused { code, rule, message }, Decision::Allowed(_)) => {
            one(ChangeKind::NewlyAllowed, rule, code, message)
        }
        (Decision::Allowed(Some(old)), Decision::Allowed(Some(new))) => {
            [only_in(ChangeKind::NewlyAsked, &new, &old), only_in(ChangeKind::NoLongerAsked, &old, &new)]
                .concat()
        }
        _ => Vec::new(),
    }
}
