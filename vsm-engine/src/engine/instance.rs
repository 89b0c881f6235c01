//! An instance in memory, and the JSON that it is stored as.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use vsm_core::eval::Configuration;
use vsm_core::json::{Reader, Secrets, fields_to_json};
use vsm_core::model::Variable;
use vsm_core::result::{Members, View};
use vsm_core::time::parse_time;
use vsm_core::{Json, Machine};

use super::awaited::Awaited;
use super::claims::Forecast;
use super::collections::{Collections, ItemWrites, open_variables, read_whole};
use super::projects::{DEFAULT_PROJECT, scope};
use super::results::ResultPlan;
use super::shared::Shared;
use super::tallies::PagedTallies;
use super::timers::Timers;
use super::versions::Version;
use super::waiting::Place;
use super::{Answered, Engine, Error};
use crate::format::{from_stored, to_stored};
use crate::host::{BindingsFile, OriginalCall};
use crate::store::{Row, StoreError};

#[derive(Clone)]
pub struct Instance {
    pub id: Arc<str>,
    pub owner: Arc<str>,
    pub project: Arc<str>,
    pub version: Arc<Version>,
    /// The time that its last server was fixed at; `None` if it runs on real time.
    pub(crate) fixed_time: Option<i64>,
    /// Whether a key names it, in this version or an earlier one.
    pub(crate) holds_key: bool,
    /// Counts journal entries, refusals among them.
    pub sequence: i64,
    /// The hash of the last journal entry.
    pub(crate) head: String,
    /// Counts steps and migrations.
    pub revision: i64,
    /// With the shared data and its clock. Its open collections have only the keys that have been loaded.
    pub configuration: Configuration,
    /// The time of its own last step.
    pub(crate) stepped_at: i64,
    pub(crate) timers: Timers,
    /// Each holds up the steps that conflict with its own.
    pub(crate) effects: Vec<PendingEffect>,
    pub(super) awaited: Awaited,
    /// Its own open collections.
    pub(crate) collections: Collections,
    /// Those of its own variables.
    pub(crate) paged: PagedTallies,
    /// `Some` exactly if its version has shared variables.
    pub(crate) shared: Option<Arc<Shared>>,
    /// What is stored of its configuration, if a step has changed that since. Only with open collections.
    pub(super) before_step: Option<Configuration>,
    pub(super) unwritten: ItemWrites,
    /// The other instances, while a step has to check their invariants.
    pub(super) others: Vec<Configuration>,
    /// That of the call which is about to change it.
    pub(super) place: Option<Arc<Place>>,
}

/// An effect whose intent is stored and whose outcome is not. Format 1 lacks the fields with a default.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PendingEffect {
    pub name: String,
    /// With a stand-in for each secret.
    pub arguments: Json,
    pub has_secrets: bool,
    /// Whether its binding was idempotent when it was first sent. A later edit says nothing of that attempt.
    #[serde(default)]
    pub was_idempotent: bool,
    #[serde(default)]
    pub counts_unknown_as_done: bool,
    /// `None` for a host written in Rust.
    #[serde(default)]
    pub sent_with: Option<BindingsFile>,
    /// Its idempotency key.
    pub key: String,
    /// The call with its answers so far, as a line of a script, from which the step is finished.
    pub step: Json,
    /// Tells a repeat of the call that it belongs to.
    #[serde(default)]
    pub call_id: Option<String>,
    #[serde(default)]
    pub original: Option<OriginalCall>,
    pub sender: Sender,
    /// How often it has been taken up again after its sender died or gave up.
    pub takeovers: u32,
    /// The record in which to keep the result, for a call with a `request_id`.
    pub receipt: Option<String>,
    #[serde(default)]
    pub result_plan: Option<ResultPlan>,
    /// Whether another process than its sender is waiting for the result.
    #[serde(default)]
    pub is_handed_over: bool,
    pub shows_hidden: bool,
    #[serde(default, skip_serializing_if = "Forecast::is_empty")]
    pub forecast: Forecast,
    /// What people said about its call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Answered>,
    /// Only in the store: whether `arguments`, and those of `original`, are left out because the step has the same.
    #[serde(default)]
    pub repeats_step: [bool; 2],
    /// Of the host's reply, once that has come.
    #[serde(skip)]
    pub remainder: Option<Json>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sender {
    /// It has not been sent, and waits for this server. Only that one can read arguments that are `sealed`.
    Queued { server: i64, sealed: Option<Vec<u8>> },
    /// The process that is performing it, if that is still alive.
    Runner(i64),
    /// Nobody is performing it. The text says why its outcome is unknown, and may quote the host.
    InDoubt(String),
}

/// A configuration by names, so that it can be read without the machine. It has no shared variables, and open
/// collections only in a journal's checkpoint. In a row, its tallies lack what is in [pages](super::tallies).
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub state: String,
    pub data: Json,
    pub established: Json,
    pub entered: i64,
    pub now: i64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Body {
    pub version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    project: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixed_time: Option<i64>,
    holds_key: bool,
    pub revision: i64,
    head: String,
    pub configuration: Snapshot,
    #[serde(default, skip_serializing_if = "Timers::is_empty")]
    pub timers: Timers,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<PendingEffect>,
    #[serde(default, skip_serializing_if = "Collections::is_empty")]
    pub collections: Collections,
    #[serde(default, skip_serializing_if = "PagedTallies::is_empty")]
    pub paged: PagedTallies,
    #[serde(default, skip_serializing_if = "Awaited::is_empty")]
    awaited: Awaited,
    /// Format 1 has at most one effect, under this name.
    #[serde(default, skip_serializing)]
    effect: Option<PendingEffect>,
}

impl Instance {
    /// One that has yet to take its `start`.
    pub(crate) fn blank(version: Arc<Version>, project: &str, owner: &str) -> Self {
        let id = format!("i_{}", Uuid::new_v4().simple());
        Self::new(&id, Configuration::initial(&version.machine), version, project, owner)
    }

    fn new(
        id: &str,
        configuration: Configuration,
        version: Arc<Version>,
        project: &str,
        owner: &str,
    ) -> Self {
        Self {
            id: id.into(),
            owner: owner.into(),
            project: project.into(),
            version,
            fixed_time: None,
            holds_key: false,
            sequence: 0,
            head: String::new(),
            revision: 0,
            stepped_at: configuration.now,
            configuration,
            timers: Timers::default(),
            effects: Vec::new(),
            awaited: Awaited::default(),
            collections: Collections::new(),
            paged: PagedTallies::new(),
            shared: None,
            before_step: None,
            unwritten: ItemWrites::default(),
            others: Vec::new(),
            place: None,
        }
    }

    /// `items` gets the changes to its tallies' pages.
    pub(super) fn write_row(&mut self, items: &mut ItemWrites) -> Result<Row, StoreError> {
        let data =
            items.data_for_row((&self.version.machine, &mut self.configuration), false, &mut self.paged)?;
        // An effect that is in hand is always due, so that the death of its sender is noticed.
        let wake_at = match self.next_timer() {
            _ if self.effects.iter().any(|effect| !effect.is_in_doubt()) => Some(0),
            timer => timer.filter(|&(id, _)| self.conflicting_effect(id).is_none()).map(|(_, time)| time),
        };
        let body = Body {
            version: self.version.id.clone(),
            project: (*self.project != *DEFAULT_PROJECT).then(|| self.project.to_string()),
            fixed_time: self.fixed_time,
            holds_key: self.holds_key,
            revision: self.revision,
            head: self.head.clone(),
            configuration: Snapshot::with_variables(self, data),
            timers: self.timers.clone(),
            effects: self.effects.iter().map(PendingEffect::without_repeats).collect(),
            collections: self.collections.clone(),
            paged: self.paged.clone(),
            awaited: self.awaited.clone(),
            effect: None,
        };
        Ok(Row {
            id: String::from(&*self.id),
            machine: self.machine().name.clone(),
            owner: String::from(&*self.owner),
            is_finished: self.is_finished(),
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

    pub fn is_finished(&self) -> bool {
        self.machine()[self.configuration.state].is_final
    }

    pub(super) fn view(&self, shows_hidden: bool) -> View<'_> {
        view_of(self.machine(), Some(&self.configuration), shows_hidden)
    }

    /// The name that its keys and other records are stored under.
    pub(crate) fn scope(&self) -> String {
        scope(&self.machine().name, &self.project)
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot::of(self, |variable| !variable.is_shared && variable.field.ty.as_open().is_none())
    }

    /// Calls with the same name here may share what a host remembers.
    pub(super) fn session(&self) -> &str {
        if self.machine().is_per_session { &self.id } else { &self.owner }
    }
}

impl Engine {
    /// The instance has yet to be given its shared data.
    pub(super) async fn read_own(&self, row: &Row, body: Body) -> Result<Instance, Error> {
        let version = self.versions.get(&body.version).await?;
        let configuration = body.configuration.read(&version.machine);
        let configuration = configuration
            .map_err(|problem| StoreError::Damaged(format!("instance `{}`: {problem}", row.id)))?;
        let new = Instance::new(&row.id, configuration, version.clone(), body.project(), &row.owner);
        let mut instance = Instance {
            fixed_time: body.fixed_time,
            holds_key: body.holds_key,
            sequence: row.sequence,
            head: body.head,
            revision: body.revision,
            timers: body.timers,
            effects: body.effects,
            awaited: body.awaited,
            collections: body.collections,
            paged: body.paged,
            ..new
        };
        let data = (&*version.machine, &mut instance.configuration);
        self.load_tallies((&row.id, row.sequence), &instance.paged, data).await?;
        instance.forget_keys(|id| !version.machine[id].is_shared);
        Ok(instance)
    }
}

impl PendingEffect {
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.sender, Sender::InDoubt(_))
    }

    fn without_repeats(&self) -> Self {
        let (mut stored, given) = (self.clone(), self.step.get("args"));
        stored.repeats_step = stored.copies_of_arguments().map(|copy| {
            copy.filter(|copy| given.is_some_and(|given| given.is_identical(copy)))
                .map(std::mem::take)
                .is_some()
        });
        stored
    }

    fn restore_repeats(&mut self) {
        let (given, repeats) = (self.step.get("args").cloned(), std::mem::take(&mut self.repeats_step));
        for (copy, _) in
            self.copies_of_arguments().into_iter().zip(repeats).filter(|(_, is_repeat)| *is_repeat)
        {
            copy.into_iter().for_each(|copy| *copy = given.clone().into());
        }
    }

    fn copies_of_arguments(&mut self) -> [Option<&mut Json>; 2] {
        [Some(&mut self.arguments), self.original.as_mut().map(|it| &mut it.arguments)]
    }

    /// The time of its step.
    pub fn begun(&self) -> i64 {
        self.step.get("now").and_then(|now| parse_time(now.as_str()?, None).ok()).unwrap_or(0)
    }
}

impl Body {
    pub fn of(row: &Row) -> Result<Self, StoreError> {
        let mut body: Self = from_stored(&row.id, &row.body)?;
        body.effects.extend(body.effect.take());
        body.effects.iter_mut().for_each(PendingEffect::restore_repeats);
        Ok(body)
    }

    pub fn project(&self) -> &str {
        self.project.as_deref().unwrap_or(DEFAULT_PROJECT)
    }
}

impl Snapshot {
    /// With the instance's own open collections, which must be whole.
    pub fn whole(instance: &Instance) -> Self {
        Self::of(instance, |variable| !variable.is_shared)
    }

    fn of(instance: &Instance, is_wanted: impl Fn(&Variable) -> bool) -> Self {
        Self::with_variables(
            instance,
            variables_to_json(instance.machine(), &instance.configuration, is_wanted),
        )
    }

    fn with_variables(instance: &Instance, mut data: Members) -> Self {
        let (machine, configuration) = (instance.machine(), &instance.configuration);
        let fields = machine[configuration.state].fields.iter().map(|field| &field.field);
        data.extend_from_slice(fields_to_json(fields, &configuration.fields, Secrets::Withhold).members());
        Self {
            state: instance.state().to_owned(),
            data: Json::Object(data),
            established: instance.view(true).established(),
            entered: configuration.entered,
            now: if machine.has_shared_variables() { instance.stepped_at } else { configuration.now },
        }
    }

    pub fn to_json(&self) -> Json {
        Json::object([
            ("state", self.state.as_str().into()),
            ("data", self.data.clone()),
            ("established", self.established.clone()),
            ("entered", Json::number(self.entered)),
            ("now", Json::number(self.now)),
        ])
    }

    /// Checks every value against its type. A shared variable or open collection that is left out has its constant.
    pub fn read(&self, machine: &Machine) -> Result<Configuration, String> {
        let state =
            machine.state_named(&self.state).ok_or_else(|| format!("there is no state `{}`", self.state))?;
        let declared = machine.variables.iter().map(|variable| &variable.field);
        let is_open = |name: &str| open_variables(machine).any(|(id, _)| machine[id].field.json_name == name);
        let without_open = machine
            .has_open_collections
            .then(|| Json::object(self.data.members().iter().filter(|(name, _)| !is_open(name)).cloned()));
        let declared = declared.chain(machine[state].fields.iter().map(|field| &field.field));
        let read =
            Reader::for_caller(machine).fields("data", without_open.as_ref().unwrap_or(&self.data), declared);
        let mut variables = read.map_err(|problems| problems.to_string())?;
        let fields = variables.split_off(machine.variables.len());
        for (id, _) in open_variables(machine) {
            if let Some(json) = self.data.get(&machine[id].field.json_name) {
                variables[id.index()] = read_whole(machine, id, json)?;
            }
        }
        let mut props = Vec::new();
        for prop in &machine.props {
            let read = |held| Reader::for_caller(machine).fields(&prop.name, held, &prop.parameters);
            let held = self.established.get(&prop.name).map(read).transpose();
            props.push(held.map_err(|problems| problems.to_string())?.map(Into::into));
        }
        Ok(Configuration { state, fields, variables, props, entered: self.entered, now: self.now })
    }
}

pub(crate) fn variables_to_json(
    machine: &Machine,
    configuration: &Configuration,
    is_wanted: impl Fn(&Variable) -> bool,
) -> Members {
    let wanted = machine.variables.iter().zip(&configuration.variables).filter(|(it, _)| is_wanted(it));
    wanted.map(|(it, value)| (it.field.json_name.clone(), value.to_json(&it.field.ty))).collect()
}

pub(super) fn view_of<'v>(
    machine: &'v Machine,
    configuration: Option<&'v Configuration>,
    shows_hidden: bool,
) -> View<'v> {
    View { machine, configuration, shows_hidden, is_frozen: false }
}

/// Whether `id` could be an instance's. Other text is never sent to the store.
pub fn is_handle(id: &str) -> bool {
    id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
