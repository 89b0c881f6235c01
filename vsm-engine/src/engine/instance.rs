//! An instance in memory, and the JSON that it is stored as.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use vsm_core::eval::Configuration;
use vsm_core::json::Reader;
use vsm_core::result::View;
use vsm_core::{Json, Machine};

use super::Error;
use super::timers::Timers;
use super::versions::{Origin, Version, Versions};
use crate::store::{Row, StoreError};

/// The version of all JSON in a store.
pub const FORMAT: i32 = 1;

#[derive(Clone)]
pub struct Instance {
    pub id: Arc<str>,
    pub owner: Arc<str>,
    pub version: Arc<Version>,
    /// The bindings that it was last served with.
    pub bindings: Option<Arc<str>>,
    /// The time that its last server was fixed at.
    pub fixed_time: Option<i64>,
    /// Whether a key names it, be that only the key of a version that it has left.
    pub holds_key: bool,
    /// Counts journal entries, refusals among them.
    pub sequence: i64,
    /// The hash of the last journal entry.
    pub head: String,
    /// Counts changes to the configuration.
    pub revision: i64,
    pub configuration: Configuration,
    pub timers: Timers,
    /// While there is one, the instance takes no calls.
    pub effect: Option<Box<PendingEffect>>,
}

/// An effect whose intent is stored and whose outcome is not.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingEffect {
    pub name: String,
    /// With a stand-in for each secret.
    pub arguments: Json,
    pub has_secrets: bool,
    /// Whether its binding was idempotent when it was first sent. A later edit says nothing of that attempt.
    #[serde(default)]
    pub was_idempotent: bool,
    /// Where the bindings that sent it came from; `None` for a host written in Rust.
    #[serde(default)]
    pub sent_with: Option<Origin>,
    pub key: String,
    /// The call with its answers so far, from which the step is finished.
    pub step: Json,
    pub sender: Sender,
    /// How often it has been taken up again after its sender died or gave up.
    pub takeovers: u32,
    /// The record in which to keep the result, for a call with a `request_id`.
    pub receipt: Option<String>,
    pub shows_hidden: bool,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sender {
    /// The process that is performing it, if that is still alive.
    Runner(i64),
    /// Nobody is, and this is why its outcome is unknown.
    InDoubt(String),
}

/// A configuration by names, so that it can be read without the machine.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub state: String,
    pub data: Json,
    pub established: Json,
    pub entered: i64,
    pub now: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Body {
    format: i32,
    pub version: String,
    pub bindings: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixed_time: Option<i64>,
    holds_key: bool,
    pub revision: i64,
    pub head: String,
    pub configuration: Snapshot,
    #[serde(default, skip_serializing_if = "Timers::is_empty")]
    timers: Timers,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<Box<PendingEffect>>,
}

/// One line of `vsm instances`.
#[derive(Clone, Debug)]
pub struct Summary {
    pub id: String,
    pub machine: String,
    pub version: String,
    pub owner: String,
    pub state: String,
    pub is_finished: bool,
    pub revision: i64,
    /// The time of its last step.
    pub stepped_at: i64,
    pub data: Json,
    pub effect: Option<EffectStatus>,
}

#[derive(Clone, Debug)]
pub struct EffectStatus {
    pub name: String,
    pub arguments: Json,
    pub idempotency_key: String,
    /// Why its outcome is unknown; `None` while a live process is performing it.
    pub doubt: Option<String>,
}

impl Instance {
    /// One that has yet to be committed.
    pub(super) fn new(version: Arc<Version>, owner: &str, configuration: Configuration) -> Self {
        Self {
            id: format!("i_{}", Uuid::new_v4().simple()).into(),
            owner: owner.into(),
            version,
            bindings: None,
            fixed_time: None,
            holds_key: false,
            sequence: 0,
            head: String::new(),
            revision: 1,
            configuration,
            timers: Timers::default(),
            effect: None,
        }
    }

    pub async fn read(row: Row, versions: &Versions) -> Result<Self, Error> {
        let body = Body::of(&row)?;
        let version = versions.get(&body.version).await?;
        let configuration = body.configuration.read(&version.machine);
        let configuration = configuration
            .map_err(|problem| StoreError::Damaged(format!("instance `{}`: {problem}", row.id)))?;
        Ok(Self {
            id: row.id.into(),
            owner: row.owner.into(),
            version,
            bindings: body.bindings.map(Into::into),
            fixed_time: body.fixed_time,
            holds_key: body.holds_key,
            sequence: row.sequence,
            head: body.head,
            revision: body.revision,
            configuration,
            timers: body.timers,
            effect: body.effect,
        })
    }

    pub(super) fn to_row(&self) -> Result<Row, StoreError> {
        let wake_at = match &self.effect {
            // Always due, so that the death of its runner is noticed.
            Some(effect) => matches!(effect.sender, Sender::Runner(_)).then_some(0),
            None => self.next_timer().map(|(_, time)| time),
        };
        let body = Body {
            format: FORMAT,
            version: self.version.id.clone(),
            bindings: self.bindings.as_deref().map(str::to_owned),
            fixed_time: self.fixed_time,
            holds_key: self.holds_key,
            revision: self.revision,
            head: self.head.clone(),
            configuration: self.snapshot(),
            timers: self.timers.clone(),
            effect: self.effect.clone(),
        };
        Ok(Row {
            id: String::from(&*self.id),
            machine: self.machine().name.clone(),
            owner: String::from(&*self.owner),
            is_finished: self.machine()[self.configuration.state].is_final,
            sequence: self.sequence,
            wake_at,
            body: to_stored(&body)?,
        })
    }

    pub fn machine(&self) -> &Machine {
        &self.version.machine
    }

    pub fn state(&self) -> &str {
        &self.machine()[self.configuration.state].name
    }

    pub fn view(&self, shows_hidden: bool) -> View<'_> {
        let configuration = Some(&self.configuration);
        View { machine: self.machine(), configuration, shows_hidden, is_frozen: self.effect.is_some() }
    }

    pub fn snapshot(&self) -> Snapshot {
        let (view, Configuration { entered, now, .. }) = (self.view(true), &self.configuration);
        let (data, established) = (view.data(), view.established());
        Snapshot { state: self.state().to_owned(), data, established, entered: *entered, now: *now }
    }
}

impl Body {
    pub fn of(row: &Row) -> Result<Self, StoreError> {
        from_stored(&row.id, &row.body)
    }
}

impl Snapshot {
    /// Checks every value against its type.
    pub fn read(&self, machine: &Machine) -> Result<Configuration, String> {
        let state =
            machine.state_named(&self.state).ok_or_else(|| format!("there is no state `{}`", self.state))?;
        let declared = machine.variables.iter().map(|variable| &variable.field);
        let declared = declared.chain(machine[state].fields.iter().map(|field| &field.field));
        let read = Reader::for_caller(machine).fields("data", &self.data, declared);
        let mut variables = read.map_err(|problems| problems.to_string())?;
        let fields = variables.split_off(machine.variables.len());
        let mut props = Vec::new();
        for prop in &machine.props {
            let read = |held| Reader::for_caller(machine).fields(&prop.name, held, &prop.parameters);
            let held = self.established.get(&prop.name).map(read).transpose();
            props.push(held.map_err(|problems| problems.to_string())?.map(Into::into));
        }
        Ok(Configuration { state, fields, variables, props, entered: self.entered, now: self.now })
    }
}

/// Keeps text that no store would hold away from the store.
pub fn is_handle(id: &str) -> bool {
    id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub fn to_stored(value: &impl Serialize) -> Result<String, StoreError> {
    serde_json::to_string(value).map_err(|error| StoreError::Unavailable(error.to_string()))
}

/// Reads JSON that has a `format`, which is checked first, since a later one may have any shape.
pub fn from_stored<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, StoreError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: i32,
    }
    let damaged = |error: serde_json::Error| StoreError::Damaged(format!("`{name}` is unreadable: {error}"));
    match serde_json::from_str::<Versioned>(text).map_err(damaged)?.format {
        found if found > FORMAT => Err(StoreError::Newer { found, supported: FORMAT }),
        _ => serde_json::from_str(text).map_err(damaged),
    }
}
