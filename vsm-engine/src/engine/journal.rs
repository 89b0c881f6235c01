//! Journal entries. Each is a JSON object, and its hash covers the one before it.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use vsm_core::Json;
use vsm_core::result::Members;
use vsm_core::script::Step;
use vsm_core::time::format_time;

use super::Outcome;
use super::instance::Instance;
use crate::digest::digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryKind {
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
    /// The instance's version, project or clock was changed.
    Migration,
    /// The earlier entries have been deleted.
    Pruning,
}

pub(crate) struct Entry {
    pub kind: EntryKind,
    /// For the log and the metrics: the call that it is about, and the names of its outcome and code.
    pub call: Option<String>,
    pub outcome: Option<(&'static str, Option<&'static str>)>,
    members: Members,
}

/// An entry with all that is added to every one.
pub(super) struct Stamped<'s> {
    pub entry: &'s Entry,
    pub after: &'s Instance,
    pub writer: &'s str,
    pub time: i64,
}

impl EntryKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Step => "step",
            Self::TurnedAway => "turned_away",
            Self::Intent => "intent",
            Self::Claim => "claim",
            Self::Takeover => "takeover",
            Self::Doubt => "doubt",
            Self::UnknownOutcome => "unknown_outcome",
            Self::LateOutcome => "late_outcome",
            Self::Migration => "migration",
            Self::Pruning => "pruning",
        }
    }

    pub fn is_of(self, stored: &Json) -> bool {
        stored.get("event").and_then(Json::as_str) == Some(self.as_str())
    }
}

impl Entry {
    pub fn new(kind: EntryKind) -> Self {
        Self { kind, call: None, outcome: None, members: Vec::new() }
    }

    pub(super) fn of_call(kind: EntryKind, step: &Step, outcome: Option<&Outcome>) -> Self {
        let mut members = if let Json::Object(members) = step.to_json() { members } else { Vec::new() };
        let ending = outcome.cloned().into_iter().flat_map(Outcome::into_members);
        members.extend(ending.filter(|(_, value)| !value.is_null()));
        Self { kind, call: Some(step.call.clone()), outcome: outcome.map(Outcome::names), members }
    }

    /// An entry from which a replay can go on without the entries before it.
    pub fn checkpoint(kind: EntryKind, instance: &Instance) -> Self {
        let snapshot = instance.snapshot();
        let configuration = Json::object([
            ("state", snapshot.state.into()),
            ("data", snapshot.data),
            ("established", snapshot.established),
            ("entered", Json::number(snapshot.entered)),
            ("now", Json::number(snapshot.now)),
        ]);
        Self::new(kind)
            .with("version", instance.version.id.as_str())
            .with("configuration", configuration)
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

    /// For the log.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.members.iter().find(|(key, _)| key == name).and_then(|(_, value)| value.as_str())
    }
}

impl Serialize for Stamped<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("event", self.entry.kind.as_str())?;
        for (name, value) in &self.entry.members {
            map.serialize_entry(name, value)?;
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
