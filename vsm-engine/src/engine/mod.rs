//! Runs calls on stored instances, whatever carried them here.
//!
//! Every change is one commit that must follow the instance's last, and holds the journal entry that
//! explains it. A call that loses that race starts again from the instance as it now is.

mod attention;
mod call;
pub mod commit;
pub mod digest;
mod effects;
pub mod evaluation;
mod hosting;
pub mod instance;
pub mod journal;
pub mod key_order;
mod oversight;
pub mod report;
mod request;
mod settlement;
mod slots;
mod start;
mod timers;
pub mod versions;

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

pub use attention::Tending;
pub use instance::{EffectStatus, Summary};
pub use oversight::Observation;
pub use report::Report;
pub use request::{Acting, Consent, is_at_client};
pub use request::{Caller, Dialogue, Question, Reply, Request, Silence, Topic};
pub use settlement::Resolution;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;
pub use versions::{Compile, Deployment};
use vsm_core::Machine;

use self::instance::Instance;
use self::oversight::Oversight;
use self::slots::Slots;
use self::versions::Versions;
use crate::host::ConfigSource;
use crate::store::{Record, Store, StoreError};

const SEALING_KEY: &str = "sealing-key";

pub struct Engine {
    pub store: Arc<dyn Store>,
    pub versions: Versions,
    slots: Slots,
    oversight: Oversight,
    pub fixed_time: Option<i64>,
    /// How far a rehearsal has moved the clock on, in milliseconds.
    skipped_time: AtomicI64,
    tending: OnceLock<Tending>,
    /// Shared by every process on the store.
    sealing_key: String,
    /// Marks this process's journal entries, so that it can recognise a write that was never confirmed.
    writer: String,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

pub struct Options {
    pub store: Arc<dyn Store>,
    /// For the instances of versions that are not deployed.
    pub compile: Compile,
    pub bind: crate::host::Bind,
    /// An engine without any is an operator's, and takes calls on every instance in the store.
    pub deployments: Vec<Deployment>,
    /// Used by an operator in place of the bindings that each instance was served with.
    pub bindings: Option<ConfigSource>,
    /// What `now()` always gives, in milliseconds since 1970.
    pub fixed_time: Option<i64>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("two machines are called `{0}`\nhelp: instances and keys go by that name, so rename one")]
    SameName(String),
    #[error("the stored source of version `{version}` does not compile with this vsm:\n{cause}")]
    Uncompilable { version: String, cause: String },
    #[error("there is no instance `{0}`\nhelp: `vsm instances` lists those in a store")]
    UnknownInstance(String),
    #[error(
        "`{effect}` was sent, but the store has not taken its outcome: {cause}\n\
         help: do not repeat the call; the server keeps trying, and the instance's status will show the result"
    )]
    OutcomeNotStored { effect: String, cause: String },
    /// Nothing is stored, so the timer stays due for a process that can run it.
    #[error("the timer `{timer}` is due and must fire first, but this process cannot run it: {cause}")]
    TimerUnbound { timer: String, cause: String },
    /// An operator asked for something that cannot be done.
    #[error("{0}")]
    Impossible(String),
}

impl Engine {
    /// Stores the source and the bindings of each deployment, so that its instances can outlive it.
    pub async fn open(options: Options) -> Result<Arc<Self>, Error> {
        let Options { store, compile, bind, deployments, bindings, fixed_time } = options;
        Ok(Arc::new(Self {
            versions: Versions::open(store.clone(), (compile, bind), deployments, bindings).await?,
            sealing_key: sealing_key(&*store).await?,
            store,
            slots: Slots::default(),
            oversight: Oversight::default(),
            fixed_time,
            skipped_time: AtomicI64::new(0),
            tending: OnceLock::new(),
            writer: format!("{:08x}", Uuid::new_v4().as_fields().0),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        }))
    }

    /// The machines that new instances are made of.
    pub fn machines(&self) -> impl Iterator<Item = &Arc<Machine>> {
        self.versions.deployed().map(|version| &version.machine)
    }

    /// A secret for signing what a client must bring back unchanged. It survives restarts.
    pub fn sealing_key(&self) -> &[u8] {
        self.sealing_key.as_bytes()
    }

    pub fn machine_named(&self, name: &str) -> Option<&Arc<Machine>> {
        self.machines().find(|machine| machine.name == name)
    }

    /// The version that new instances of `machine` get, and the bindings that they are served with.
    pub fn served_as(&self, machine: &str) -> Option<(String, Option<String>)> {
        let version = self.versions.current(machine)?;
        Some((version.id.clone(), self.versions.bindings_of(version).map(|id| id.to_string())))
    }

    /// An engine on the same store that serves a machine as another process did, to `start` it in its place.
    pub async fn serving(
        &self,
        version: &str,
        bindings: Option<&str>,
        fixed_time: Option<i64>,
    ) -> Result<Arc<Self>, Error> {
        let deployments = vec![self.versions.redeployment(version, bindings).await?];
        let (store, compile, bind) = (self.store.clone(), self.versions.compile, self.versions.bind);
        Self::open(Options { store, compile, bind, deployments, bindings: None, fixed_time }).await
    }

    /// Moves the clock on to `time`, unless it is past it.
    pub fn skip_to(&self, time: i64) {
        self.skipped_time.fetch_add(time.saturating_sub(self.now()).max(0), Ordering::Relaxed);
    }

    /// Begins no more effects or timers, and waits for those under way to be stored.
    pub async fn close(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        for host in self.versions.hosts() {
            host.close().await;
        }
    }

    fn now(&self) -> i64 {
        self.fixed_time.unwrap_or_else(wall_clock).saturating_add(self.skipped_time.load(Ordering::Relaxed))
    }

    /// An operator without a clock of their own goes by the one that the instance was served under.
    fn now_for(&self, instance: &Instance) -> i64 {
        let served_under = instance.fixed_time.filter(|_| self.versions.is_operators());
        served_under.filter(|_| self.fixed_time.is_none()).unwrap_or_else(|| self.now())
    }

    /// `None` also for an instance of a machine that this server does not serve.
    pub async fn load(&self, id: &str) -> Result<Option<Instance>, Error> {
        let row = if instance::is_handle(id) { self.store.load(id).await? } else { None };
        match row.filter(|row| self.versions.covers(&row.machine)) {
            Some(row) => Ok(Some(Instance::read(row, &self.versions).await?)),
            None => Ok(None),
        }
    }

    pub async fn load_known(&self, id: &str) -> Result<Instance, Error> {
        self.load(id).await?.ok_or_else(|| Error::UnknownInstance(vsm_core::show::visible(id)))
    }
}

/// Milliseconds since 1970.
pub fn wall_clock() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(elapsed.as_millis()).unwrap_or(i64::MAX)
}

pub async fn sealing_key(store: &dyn Store) -> Result<String, StoreError> {
    if let Some(key) = store.record(SEALING_KEY).await? {
        return Ok(key);
    }
    let fresh = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    store.keep(Record::permanent(SEALING_KEY.to_owned(), fresh)).await?;
    store.record(SEALING_KEY).await?.ok_or_else(|| StoreError::Damaged("it lost a write".to_owned()))
}
