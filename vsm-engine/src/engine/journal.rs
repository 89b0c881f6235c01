//! Journal entries. Each is a JSON object, and its hash covers the one before it.

use std::fmt;

use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};
use vsm_core::Json;
use vsm_core::result::Members;
use vsm_core::script::Step;
use vsm_core::time::format_time;

use super::instance::{Instance, Snapshot};
use super::payloads::{leave_out_repeats, with_repeats};
use super::{Answered, Outcome, OutcomeKind, Would};
use crate::digest::digest;
use crate::format::FORMAT;
use crate::store::JournalLine;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// A call that the evaluator decided. The entry is a line of a script.
    Step,
    /// A call that the server refused for a reason outside the machine.
    TurnedAway,
    /// An effect is about to be sent.
    Intent,
    /// A server is about to send an effect that another process has queued for it.
    Claim,
    /// An idempotent effect is about to be sent again.
    Takeover,
    /// An effect's outcome is unknown, or cannot be committed.
    Doubt,
    /// An effect's outcome is unknown, and no data depends on it.
    UnknownOutcome,
    /// An effect's outcome arrived after it had been settled.
    LateOutcome,
    /// A report-only gate has passed on a call that it would have refused. The entry has the host's answers.
    Passed,
    /// It could not tell what such a call would send, so the refusal stood.
    NotPassed,
    /// The instance's version, project or clock was changed, or keys were pruned from its collections.
    Migration,
    /// The earlier entries have been deleted.
    Pruning,
}

/// An entry to be written. Its public fields repeat some of its members, for the log and the metrics.
#[derive(Clone)]
pub(crate) struct Entry {
    pub kind: EntryKind,
    pub call: Option<String>,
    pub caller: Option<String>,
    pub effect: Option<String>,
    /// With the outcome's code.
    pub outcome: Option<(OutcomeKind, Option<&'static str>)>,
    /// Why an effect is in doubt.
    pub reason: Option<String>,
    pub would: Option<Would>,
    pub answers: Vec<Answered>,
    members: Members,
}

/// An entry that has been read back.
#[derive(Clone, Debug, Deserialize)]
pub struct LogEntry {
    #[serde(skip)]
    pub sequence: i64,
    #[serde(skip)]
    pub hash: String,
    /// The whole entry. For a step, it is also a line of a script.
    #[serde(skip)]
    pub json: Json,
    #[serde(rename = "event")]
    pub kind: EntryKind,
    pub at: String,
    /// The instance's state and revision after it.
    pub state: String,
    pub revision: i64,
    pub call: Option<String>,
    pub caller: Option<String>,
    pub role: Option<String>,
    pub outcome: Option<OutcomeKind>,
    pub code: Option<String>,
    /// The rule that refused the call.
    pub rule: Option<String>,
    /// The version that the instance runs from here on.
    pub version: Option<String>,
    /// An effect's idempotency key.
    pub key: Option<String>,
    /// The id of the question that was stored with it.
    pub question: Option<String>,
    /// In the journal of shared data, the instance that it is about.
    pub instance: Option<String>,
    /// At a report-only gate, what an enforcing one would have done.
    pub would: Option<Would>,
    /// What people said about the call.
    #[serde(default)]
    pub answers: Vec<Answered>,
    /// In a checkpoint, the hash of the entry before it.
    pub(crate) previous: Option<String>,
}

/// An entry with all that is added to every one.
pub(super) struct Stamped<'s> {
    pub entry: &'s Entry,
    pub after: &'s Instance,
    pub writer: &'s str,
    pub time: i64,
}

impl fmt::Display for EntryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl LogEntry {
    pub(crate) fn read(line: &JournalLine) -> Result<Self, String> {
        let json = Json::parse(&line.entry).map_err(|error| format!("it is not JSON: {error}"))?;
        if !(1..=FORMAT).any(|known| json.get("format") == Some(&Json::number(known))) {
            return Err("it is in a format that this vsm does not know".to_owned());
        }
        let json = with_repeats(json).ok_or("it refers to a value that it does not have")?;
        let entry =
            serde_json::from_str(&line.entry).map_err(|error| format!("it is unreadable: {error}"))?;
        Ok(Self { sequence: line.sequence, hash: line.hash.clone(), json, ..entry })
    }

    /// Whether the evaluator decided it, so that a script can play it.
    pub fn is_step(&self) -> bool {
        self.kind == EntryKind::Step
    }

    /// Whether it sets the configuration outright.
    pub fn is_checkpoint(&self) -> bool {
        matches!(self.kind, EntryKind::Migration | EntryKind::Pruning)
    }
}

impl Entry {
    pub fn new(kind: EntryKind) -> Self {
        Self {
            kind,
            call: None,
            caller: None,
            effect: None,
            outcome: None,
            reason: None,
            would: None,
            answers: Vec::new(),
            members: Vec::new(),
        }
    }

    pub(super) fn of_call(kind: EntryKind, step: &Step, outcome: Option<&Outcome>) -> Self {
        let mut members = if let Json::Object(members) = step.to_json() { members } else { Vec::new() };
        let ending = outcome.cloned().into_iter().flat_map(Outcome::into_members);
        members.extend(ending.filter(|(_, value)| !value.is_null()));
        let (call, caller) = (Some(step.call.clone()), step.caller.clone());
        Self { call, caller, outcome: outcome.map(Outcome::kind_and_code), members, ..Self::new(kind) }
    }

    /// An entry from which a replay can go on without the entries before it. The instance's collections must be whole.
    pub fn checkpoint(kind: EntryKind, instance: &Instance) -> Self {
        Self::new(kind)
            .with("version", instance.version.id.as_str())
            .with("configuration", Snapshot::whole(instance).to_json())
            .with("previous", instance.head.as_str())
    }

    /// Leaves out a `null`.
    pub fn with(mut self, name: &str, value: impl Into<Json>) -> Self {
        let value: Json = value.into();
        if !value.is_null() {
            self.members.push((name.to_owned(), value));
        }
        self
    }

    /// Its last change before it is stored.
    pub(super) fn without_repeats(mut self) -> Self {
        leave_out_repeats(&mut self.members);
        self
    }

    pub(super) fn without(mut self, names: &[&str]) -> Self {
        self.members.retain(|(name, _)| !names.contains(&name.as_str()));
        self
    }

    pub(super) fn get(&self, name: &str) -> Option<&Json> {
        self.members.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub(super) fn with_effect(self, name: &str) -> Self {
        Self { effect: Some(name.to_owned()), ..self.with("effect", name) }
    }
}

impl Serialize for Stamped<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("event", &self.entry.kind)?;
        for (name, value) in &self.entry.members {
            map.serialize_entry(name, value)?;
        }
        if self.after.is_report_only() {
            map.serialize_entry("report_only", &true)?;
        }
        map.serialize_entry("state", self.after.state())?;
        map.serialize_entry("revision", &self.after.revision)?;
        map.serialize_entry("at", &format_time(self.time.into()))?;
        map.serialize_entry("writer", self.writer)?;
        map.end()
    }
}

/// `previous` is empty for an instance's first entry.
pub(crate) fn link(previous: &str, instance: &str, sequence: i64, entry: &str) -> String {
    digest([previous, instance, &sequence.to_string(), entry])
}
