//! Runs calls on stored instances, whatever carried them here.
//!
//! Every change is one commit that must follow the instance's last, and holds the journal entry that
//! explains it. A call that loses that race starts again from the instance as it now is.

mod admission;
mod answers;
mod attempt;
pub(crate) mod awaited;
mod background;
mod call;
mod caller;
mod claims;
pub(crate) mod collections;
pub(crate) mod commit;
mod completion;
mod conflicts;
pub(crate) mod consent;
pub(crate) mod consequence;
mod disclosure;
mod effects;
mod error;
mod evaluation;
mod events;
mod facts;
pub(crate) mod group;
mod handover;
mod hosting;
pub(crate) mod instance;
pub(crate) mod journal;
mod key_order;
mod keys;
pub(crate) mod lists;
mod migration;
mod passing;
mod pause;
mod payloads;
pub(crate) mod projects;
mod quota;
mod reads;
pub(crate) mod reasons;
pub(crate) mod repeats;
mod report;
mod report_only;
pub(crate) mod request;
mod resolution;
pub(crate) mod results;
pub(crate) mod rollout;
mod routing;
pub(crate) mod shared;
mod slots;
pub(crate) mod start;
mod status;
pub(crate) mod tallies;
mod timers;
pub(crate) mod translation;
pub(crate) mod unchecked;
mod unenforced;
pub(crate) mod versions;
mod waiting;

use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

pub use admission::{Admission, Misfit};
pub use answers::{Answered, Decision, Said, Sequel, Via};
pub(crate) use caller::is_client_role;
pub use caller::{Acting, Caller};
pub use commit::Observation;
pub use disclosure::as_local;
pub use error::{Error, ErrorKind, PublicError};
pub use events::{Committed, Subscription};
pub use facts::Fact;
pub use hosting::check_depth;
pub use instance::{Instance, is_handle};
pub use journal::{EntryKind, LogEntry};
pub use lists::Tab;
pub use migration::{Migrated, Migration};
pub use passing::passed_call;
pub use report::{NoAnswer, Outcome, OutcomeKind, Refused, Report};
pub use report_only::{Would, is_report_only};
pub use request::Request;
pub use resolution::Resolution;
pub use results::Delivery;
pub use rollout::RolloutSummary;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use translation::Mapping;
use uuid::Uuid;
pub use versions::{Compile, Version};
use vsm_core::eval::wording;
use vsm_core::footprint::Part;
use vsm_core::model::{RoleId, TransitionId, VariableId};
use vsm_core::show::visible;
use vsm_core::{Json, Machine};

use self::events::Events;
use self::instance::Body;
use self::versions::Versions;
use crate::digest::digest;
use crate::host::{Bind, BoundHost};
use crate::store::{NO_MACHINE, Record, Row, Store, StoreError};
use crate::wall_clock;

const SEALING_KEY: &str = "sealing-key";

pub struct Engine {
    pub store: Arc<dyn Store>,
    pub(crate) versions: Versions,
    pub(crate) events: Arc<Events>,
    pub(crate) is_default_store: bool,
    deployed: Vec<Deployed>,
    keeps_old_versions: bool,
    named_project: Option<String>,
    fixed_time: Option<i64>,
    /// How far a rehearsal has moved the clock on, in milliseconds.
    skipped_time: AtomicI64,
    hosts: routing::Hosts,
    slots: slots::Slots,
    kept_pages: tallies::KeptPages,
    quota: quota::Quota,
    observer: OnceLock<commit::Observer>,
    /// Set once other processes can hand work over to this one.
    server_key: OnceLock<handover::ServerKey>,
    /// How many outcomes of effects the store is failing to take.
    unstored_outcomes: AtomicUsize,
    /// Shared by every process on the store.
    sealing_key: String,
    /// Marks this process's journal entries, so that it can recognise a write that was never confirmed.
    writer: String,
    pub(crate) tasks: TaskTracker,
    stopping: CancellationToken,
}

#[derive(Clone)]
pub struct Options {
    pub store: Arc<dyn Store>,
    /// For the instances of versions that are not deployed.
    pub compile: Compile,
    pub bind: Bind,
    /// An engine without any is an operator's, and takes calls on every instance in the store.
    pub deployments: Vec<Deployment>,
    /// The `vsm.toml` that an operator uses in place of the one that was served.
    pub bindings: Option<PathBuf>,
    /// What `now()` always gives, in milliseconds since 1970.
    pub fixed_time: Option<i64>,
    /// Says whose instances these are, in place of the machine's folder.
    pub project: Option<String>,
    /// Whether nobody chose the store, so that unrelated projects share it.
    pub is_default_store: bool,
    /// Whether instances stay on the version that they began under, effects and all.
    pub keeps_old_versions: bool,
    /// Whether a gate's calls are all passed on, and what the rules say is only journaled.
    pub is_report_only: bool,
}

/// A machine to serve.
#[derive(Clone)]
pub struct Deployment {
    pub machine: Arc<Machine>,
    pub host: BoundHost,
    pub admission: Admission,
}

struct Deployed {
    version: Arc<Version>,
    project: String,
    host: BoundHost,
    admission: Admission,
    /// At a report-only gate, the machine without its rules.
    unchecked: Option<Machine>,
    summary: OnceLock<RolloutSummary>,
    /// When next to try moving instances that share data, since each try reads them all.
    next_move: Mutex<Instant>,
}

impl Deployed {
    fn scope(&self) -> String {
        projects::scope(&self.version.machine.name, &self.project)
    }
}

impl Options {
    pub fn new(store: Arc<dyn Store>, compile: Compile, bind: Bind) -> Self {
        Self {
            store,
            compile,
            bind,
            deployments: Vec::new(),
            bindings: None,
            fixed_time: None,
            project: None,
            is_default_store: false,
            keeps_old_versions: false,
            is_report_only: false,
        }
    }
}

impl Engine {
    /// Stores the source of each deployment, so that its instances can outlive it.
    pub(crate) async fn open(options: Options) -> Result<Arc<Self>, Error> {
        let (store, stopping) = (options.store, CancellationToken::new());
        let mut engine = Self {
            versions: Versions::new(store.clone(), options.compile),
            events: Events::new(store.clone(), stopping.clone()),
            sealing_key: sealing_key(&*store).await?,
            store,
            is_default_store: options.is_default_store,
            deployed: Vec::new(),
            keeps_old_versions: options.keeps_old_versions,
            named_project: options.project,
            fixed_time: options.fixed_time,
            skipped_time: AtomicI64::new(0),
            hosts: routing::Hosts::new(options.bind, options.bindings),
            slots: Default::default(),
            kept_pages: Default::default(),
            quota: Default::default(),
            observer: OnceLock::new(),
            server_key: OnceLock::new(),
            unstored_outcomes: AtomicUsize::new(0),
            writer: format!("{:08x}", Uuid::new_v4().as_fields().0),
            tasks: TaskTracker::new(),
            stopping,
        };
        for Deployment { machine, host, admission } in options.deployments {
            if engine.deployed(&machine.name).is_some() {
                let help = "instances and keys go by that name, so rename one";
                let name = &machine.name;
                return Err(Error::Setup(format!("two machines are called `{name}`\nhelp: {help}")));
            }
            let version = engine.versions.serve(machine, admission.is_proof).await?;
            let project = match options.is_report_only {
                true => engine.claim_report_only_project(&version, host.file.as_ref()).await?,
                false => engine.claim_project(&version, host.file.as_ref()).await?,
            };
            engine.deployed.push(Deployed {
                unchecked: options.is_report_only.then(|| unchecked::without_rules(&version.machine)),
                version,
                project,
                host,
                admission,
                summary: OnceLock::new(),
                next_move: Mutex::new(Instant::now()),
            });
        }
        let engine = Arc::new(engine);
        for deployed in &engine.deployed {
            let summary = engine.roll_out(deployed).await?;
            deployed.summary.get_or_init(|| summary);
        }
        Ok(engine)
    }

    /// The machines that are served.
    pub fn machines(&self) -> impl Iterator<Item = &Arc<Machine>> {
        self.deployed.iter().map(|deployed| &deployed.version.machine)
    }

    pub fn machine_named(&self, name: &str) -> Option<&Arc<Machine>> {
        self.machines().find(|machine| machine.name == name)
    }

    /// What became of each machine's instances of earlier versions when the engine opened.
    pub fn rollouts(&self) -> impl Iterator<Item = &RolloutSummary> {
        self.deployed.iter().filter_map(|deployed| deployed.summary.get())
    }

    /// The name that sets a served machine apart from other projects' machines of the same name.
    pub fn scope_of(&self, machine: &str) -> String {
        self.deployed(machine).map_or(machine.to_owned(), Deployed::scope)
    }

    /// A secret for signing what a client must bring back unchanged. It survives restarts.
    pub fn sealing_key(&self) -> &str {
        &self.sealing_key
    }

    /// `None` also for an instance of a machine or project that this server does not serve.
    pub async fn load(&self, id: &str) -> Result<Option<Instance>, Error> {
        match if !id.is_empty() && is_handle(id) { self.store.load(id).await? } else { None } {
            Some(row) => self.read(row).await,
            None => Ok(None),
        }
    }

    /// Begins no more effects or timers, and waits for those under way to be stored.
    pub async fn close(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        let own = self.deployed.iter().map(|deployed| deployed.host.clone());
        for bound in own.chain(self.hosts.all()).collect::<Vec<_>>() {
            bound.host.close().await;
        }
    }

    pub fn is_closing(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// `None` also for an instance that the caller may not reach.
    async fn load_for(&self, caller: &Caller, id: &str) -> Result<Option<Instance>, Error> {
        Ok(self.load(id).await?.filter(|found| caller.may_reach(found.machine(), &found.owner)))
    }

    pub(crate) async fn load_known(&self, id: &str) -> Result<Instance, Error> {
        self.load(id).await?.ok_or_else(|| Error::UnknownInstance(visible(id)))
    }

    pub(crate) async fn read(&self, mut row: Row) -> Result<Option<Instance>, Error> {
        loop {
            match self.try_to_read(&row).await {
                Err(Error::LostRace) => {
                    let Some(newer) = self.store.load(&row.id).await? else { return Ok(None) };
                    row = newer;
                }
                read => return read,
            }
        }
    }

    async fn try_to_read(&self, row: &Row) -> Result<Option<Instance>, Error> {
        if row.machine == NO_MACHINE || (!self.is_operators() && self.deployed(&row.machine).is_none()) {
            return Ok(None);
        }
        let body = Body::of(row)?;
        if !self.covers(&row.machine, body.project()) {
            return Ok(None);
        }
        let mut instance = self.read_own(row, body).await?;
        if instance.machine().has_shared_variables() {
            Box::pin(self.refresh_shared(&mut instance)).await?;
        }
        // After a lost race, `next` does without the key. A step loads it again.
        match self.load_named_keys(&mut instance).await {
            Ok(()) | Err(Error::LostRace) => Ok(Some(instance)),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn covers(&self, machine: &str, project: &str) -> bool {
        self.is_operators() || self.deployed(machine).is_some_and(|deployed| deployed.project == project)
    }

    /// Moves a fixed clock on. It says whether the clock is one.
    pub fn advance_clock(&self, milliseconds: i64) -> bool {
        self.fixed_time.inspect(|_| self.skip_to(self.now().saturating_add(milliseconds))).is_some()
    }

    /// Moves the clock on to `time`, unless it is past it.
    pub(crate) fn skip_to(&self, time: i64) {
        self.skipped_time.fetch_add(time.saturating_sub(self.now()).max(0), Ordering::Relaxed);
    }

    /// A digest of the data that a person decides on in `call`, one of their own steps. It covers what the step
    /// reads, and whatever anyone else can change. Shared variables change with other callers'
    /// steps, so those count only as far as the person's prompts show them.
    pub(crate) fn data_digest(&self, instance: &Instance, call: &str) -> String {
        let (version, machine) = (&instance.version, instance.machine());
        let matters = |part: Part| {
            machine.transition_ids().filter(|&id| id != TransitionId::START).any(|id| {
                let (transition, footprint) = (&machine[id], version.footprint(id));
                (transition.json_name == call && footprint.reads.contains(&part))
                    || (transition.roles != [RoleId::USER] && footprint.writes.contains(&part))
            })
        };
        let snapshot = instance.snapshot();
        let is_left_out = |name: &str| {
            let position = machine.variables.iter().position(|it| it.field.json_name == name);
            position.is_some_and(|position| !matters(Part::Variable(VariableId::new(position))))
        };
        let data =
            Json::object(snapshot.data.members().iter().filter(|(name, _)| !is_left_out(name)).cloned());
        let shown = machine.transition_named(call).filter(|_| machine.has_shared_variables()).map(|id| {
            let prompts =
                machine[id].parameters.iter().flat_map(|it| &it.field.prompts).chain(&machine[id].prompts);
            Json::array(prompts.map(|it| wording(machine, Some(&instance.configuration), &[], &it.text)))
                .to_string()
        });
        let (data, established) = (data.to_string(), snapshot.established.to_string());
        digest([&*self.sealing_key, &snapshot.state, &data, &established].into_iter().chain(shown.as_deref()))
    }

    fn deployed(&self, machine: &str) -> Option<&Deployed> {
        self.deployed.iter().find(|deployed| deployed.version.machine.name == machine)
    }

    fn served(&self, machine: &str) -> Result<&Deployed, Error> {
        let unknown = || Error::Impossible(format!("no machine `{}` is being served", visible(machine)));
        self.deployed(machine).ok_or_else(unknown)
    }

    fn is_operators(&self) -> bool {
        self.deployed.is_empty()
    }

    /// A fixed clock would fire the timers of an instance that runs on real time, and put its time wrong for good.
    fn may_touch(&self, instance: &Instance) -> bool {
        self.fixed_time.is_none() || instance.fixed_time.is_some()
    }

    fn now(&self) -> i64 {
        self.fixed_time.unwrap_or_else(wall_clock).saturating_add(self.skipped_time.load(Ordering::Relaxed))
    }

    /// The time for an instance. An operator without `--clock` uses the instance's fixed time, if it has one.
    fn now_under(&self, fixed_time: Option<i64>) -> i64 {
        fixed_time.filter(|_| self.is_operators() && self.fixed_time.is_none()).unwrap_or_else(|| self.now())
    }
}

pub async fn sealing_key(store: &dyn Store) -> Result<String, StoreError> {
    if let Some(key) = store.record(SEALING_KEY).await? {
        return Ok(key);
    }
    let fresh = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    store.keep(Record::permanent(SEALING_KEY.to_owned(), fresh)).await?;
    store.record(SEALING_KEY).await?.ok_or_else(|| StoreError::Damaged("it lost a write".to_owned()))
}
