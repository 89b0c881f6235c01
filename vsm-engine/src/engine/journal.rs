//! Journal entries. Each is a JSON object, and its hash covers the one before it.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use vsm_core::Json;
use vsm_core::result::Members;
use vsm_core::script::Step;
use vsm_core::time::format_time;

use super::digest::digest;
use super::instance::{FORMAT, Instance};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A call that the evaluator decided. The entry is a line of a script.
    Step,
    /// A call that the server refused for a reason outside the machine.
    TurnedAway,
    /// An effect is about to be sent.
    Intent,
    /// An idempotent effect is about to be sent again.
    Takeover,
    /// An effect's outcome is unknown, or cannot be committed.
    Doubt,
    /// An effect's outcome arrived after it had been settled.
    LateOutcome,
    Migration,
    /// The earlier entries have been deleted.
    Pruning,
}

pub struct Entry {
    pub event: Event,
    members: Members,
}

/// An entry with all that is added to every one.
pub(super) struct Stamped<'s> {
    pub entry: &'s Entry,
    pub after: &'s Instance,
    pub writer: &'s str,
    pub time: i64,
}

impl Event {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Step => "step",
            Self::TurnedAway => "turned_away",
            Self::Intent => "intent",
            Self::Takeover => "takeover",
            Self::Doubt => "doubt",
            Self::LateOutcome => "late_outcome",
            Self::Migration => "migration",
            Self::Pruning => "pruning",
        }
    }
}

impl Entry {
    pub fn new(event: Event) -> Self {
        Self { event, members: Vec::new() }
    }

    /// `ending` is the outcome with its code, message or reply.
    pub(super) fn of_call(event: Event, step: &Step, ending: &Members) -> Self {
        let mut members = if let Json::Object(members) = step.to_json() { members } else { Vec::new() };
        members.extend(ending.iter().filter(|(_, value)| !value.is_null()).cloned());
        Self { event, members }
    }

    /// One from which a replay can go on without the entries before it.
    pub fn checkpoint(event: Event, instance: &Instance) -> Self {
        let snapshot = instance.snapshot();
        let configuration = Json::object([
            ("state", snapshot.state.into()),
            ("data", snapshot.data),
            ("established", snapshot.established),
            ("entered", Json::number(snapshot.entered)),
            ("now", Json::number(snapshot.now)),
        ]);
        Self::new(event)
            .with("version", instance.version.id.as_str())
            .with("configuration", configuration)
            .with("previous", instance.head.as_str())
    }

    pub fn with(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.members.push((name.to_owned(), value.into()));
        self
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.members.iter().find(|(key, _)| key == name).and_then(|(_, value)| value.as_str())
    }
}

impl Serialize for Stamped<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("format", &FORMAT)?;
        map.serialize_entry("event", self.entry.event.as_str())?;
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
pub fn link(previous: &str, instance: &str, sequence: i64, entry: &str) -> String {
    digest([previous, instance, &sequence.to_string(), entry])
}
