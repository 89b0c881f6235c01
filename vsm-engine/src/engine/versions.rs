//! The versions of machines that instances run, and the hosts that they talk to.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use vsm_core::source::SourceFile;
use vsm_core::{Machine, Sources};

use super::Error;
use super::digest::digest;
use super::instance::{FORMAT, from_stored, to_stored};
use super::key_order::KeyOrder;
use crate::host::Host;
use crate::host::{Bind, ConfigSource};
use crate::store::{Record, Store, StoreError};

/// Compiles a machine again from its stored source.
pub type Compile = fn(&Sources) -> Result<Machine, String>;

/// A machine to serve.
pub struct Deployment {
    pub machine: Arc<Machine>,
    pub host: Arc<dyn Host>,
    /// What `host` was made from, with no variable expanded; `None` for a host written in Rust.
    pub bindings: Option<ConfigSource>,
}

pub struct Version {
    /// A digest of the source's essence.
    pub id: String,
    pub machine: Arc<Machine>,
    /// Whether this server makes new instances of some other version.
    pub is_superseded: bool,
}

/// A host, and where its bindings came from unless it is written in Rust.
#[derive(Clone)]
pub(super) struct Hosting {
    pub host: Arc<dyn Host>,
    pub origin: Option<Origin>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub path: String,
    pub text_digest: String,
}

pub struct Versions {
    store: Arc<dyn Store>,
    pub compile: Compile,
    pub bind: Bind,
    deployed: Vec<Deployed>,
    operator_bindings: Option<ConfigSource>,
    compiled: Mutex<HashMap<String, Result<Arc<Version>, Error>>>,
    /// By version and bindings.
    hosts: Mutex<HashMap<(String, String), Hosting>>,
}

struct Deployed {
    version: Arc<Version>,
    hosting: Hosting,
    bindings: Option<(Arc<str>, ConfigSource)>,
    key_order: KeyOrder,
}

#[derive(Serialize, Deserialize)]
struct StoredSources {
    format: i32,
    /// Each file's path and text.
    files: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct StoredBindings {
    format: i32,
    path: String,
    text: String,
}

impl Versions {
    pub(super) async fn open(
        store: Arc<dyn Store>,
        (compile, bind): (Compile, Bind),
        deployments: Vec<Deployment>,
        operator_bindings: Option<ConfigSource>,
    ) -> Result<Self, Error> {
        let (deployed, compiled, hosts) = Default::default();
        let mut versions = Self { store, compile, bind, deployed, operator_bindings, compiled, hosts };
        for Deployment { machine, host, bindings } in deployments {
            if versions.current(&machine.name).is_some() {
                return Err(Error::SameName(machine.name.clone()));
            }
            let version = Version::of(machine);
            versions.keep_source(&version).await?;
            let key_order = KeyOrder::of(&version.machine, &*versions.store, true).await?;
            let hosting = Hosting { host, origin: bindings.as_ref().map(Origin::of) };
            let bindings = match bindings {
                Some(source) => Some((versions.keep_bindings(&source).await?, source)),
                None => None,
            };
            versions.deployed.push(Deployed { version, hosting, bindings, key_order });
        }
        Ok(versions)
    }

    pub(super) fn deployed(&self) -> impl Iterator<Item = &Arc<Version>> {
        self.deployed.iter().map(|deployed| &deployed.version)
    }

    pub(super) fn hosts(&self) -> Vec<Arc<dyn Host>> {
        let deployed = self.deployed.iter().map(|deployed| &deployed.hosting);
        deployed.chain(lock(&self.hosts).values()).map(|hosting| hosting.host.clone()).collect()
    }

    pub(super) fn current(&self, machine: &str) -> Option<&Arc<Version>> {
        self.deployment(machine).map(|deployed| &deployed.version)
    }

    pub(super) fn key_order(&self, machine: &str) -> Option<&KeyOrder> {
        self.deployment(machine).map(|deployed| &deployed.key_order)
    }

    pub(super) fn is_operators(&self) -> bool {
        self.deployed.is_empty()
    }

    pub fn covers(&self, machine: &str) -> bool {
        self.is_operators() || self.current(machine).is_some()
    }

    /// The bindings to note on an instance of `version` that this server has served.
    pub(super) fn bindings_of(&self, version: &Version) -> Option<&Arc<str>> {
        let deployed = self.deployment(&version.machine.name).filter(|_| !version.is_superseded)?;
        deployed.bindings.as_ref().map(|(id, _)| id)
    }

    pub async fn get(&self, id: &str) -> Result<Arc<Version>, Error> {
        if let Some(version) = self.deployed().find(|version| version.id == id) {
            return Ok(version.clone());
        }
        if let Some(known) = lock(&self.compiled).get(id) {
            return known.clone();
        }
        let stored: StoredSources = self.fetch("version", id).await?;
        let files = stored.files.into_iter().map(|(path, text)| SourceFile { path, text }).collect();
        let sources = Sources { files };
        let version = match (self.compile)(&sources) {
            Ok(machine) if version_id(&machine) != id && whole_text_id(&sources) != id => {
                let damage = format!("the source of version `{id}` has been altered");
                return Err(StoreError::Damaged(damage).into());
            }
            Ok(machine) => {
                let current = self.current(&machine.name);
                let is_superseded = current.is_some_and(|current| current.machine.essence != machine.essence);
                Ok(Arc::new(Version { id: id.to_owned(), machine: Arc::new(machine), is_superseded }))
            }
            Err(cause) => Err(Error::Uncompilable { version: id.to_owned(), cause }),
        };
        lock(&self.compiled).entry(id.to_owned()).or_insert(version).clone()
    }

    /// The host for an instance of `version` that was last served with the bindings `served_with`.
    ///
    /// A server prefers its own bindings, since addresses and credentials move on. It falls back on the
    /// stored ones for an old version that needs something which is no longer bound.
    pub(super) async fn host(
        &self,
        version: &Version,
        served_with: Option<&str>,
    ) -> Result<Result<Hosting, String>, Error> {
        let own = match self.deployment(&version.machine.name) {
            Some(Deployed { bindings: Some((_, source)), .. }) if version.is_superseded => Some(source),
            Some(deployed) => return Ok(Ok(deployed.hosting.clone())),
            None => None,
        };
        let key = (version.id.clone(), served_with.unwrap_or_default().to_owned());
        if let Some(hosting) = lock(&self.hosts).get(&key) {
            return Ok(Ok(hosting.clone()));
        }
        let bind = |source| Some(((self.bind)(source, &version.machine, false).ok()?, Origin::of(source)));
        let (bound, origin) = match own.and_then(bind) {
            Some(bound) => bound,
            None => {
                let source = match (&self.operator_bindings, served_with) {
                    (Some(source), _) => source.clone(),
                    (None, Some(id)) => self.stored_bindings(id).await?,
                    (None, None) => {
                        return Ok(Err("the instance was served with a host written in Rust".to_owned()));
                    }
                };
                match (self.bind)(&source, &version.machine, true) {
                    Ok(host) => (host, Origin::of(&source)),
                    Err(error) => return Ok(Err(error)),
                }
            }
        };
        let hosting = Hosting { host: bound, origin: Some(origin) };
        Ok(Ok(lock(&self.hosts).entry(key).or_insert(hosting).clone()))
    }

    /// A stored version with the bindings that it was served with.
    pub(super) async fn redeployment(
        &self,
        id: &str,
        served_with: Option<&str>,
    ) -> Result<Deployment, Error> {
        let version = self.get(id).await?;
        let Hosting { host, .. } = self.host(&version, served_with).await?.map_err(Error::Impossible)?;
        let bindings = match served_with {
            Some(id) => Some(self.stored_bindings(id).await?),
            None => None,
        };
        Ok(Deployment { machine: version.machine.clone(), host, bindings })
    }

    /// Whether `served_with` came from the same file as this server's bindings for `machine`.
    pub(super) async fn is_own_file(&self, machine: &str, served_with: Option<&str>) -> Result<bool, Error> {
        match (self.deployment(machine).and_then(|deployed| deployed.bindings.as_ref()), served_with) {
            (Some((id, _)), Some(theirs)) if **id == *theirs => Ok(true),
            (Some((_, own)), Some(theirs)) => Ok(self.stored_bindings(theirs).await?.path == own.path),
            (own, theirs) => Ok(own.is_none() && theirs.is_none()),
        }
    }

    pub async fn keep_source(&self, version: &Version) -> Result<(), Error> {
        let files = version.machine.sources.files.iter().map(|file| (file.path.clone(), file.text.clone()));
        self.keep("version", &version.id, &StoredSources { format: FORMAT, files: files.collect() }).await
    }

    pub async fn keep_bindings(&self, source: &ConfigSource) -> Result<Arc<str>, Error> {
        let path = source.path.to_string_lossy().into_owned();
        let id = short(digest([path.as_str(), &source.text]));
        self.keep("bindings", &id, &StoredBindings { format: FORMAT, path, text: source.text.clone() })
            .await?;
        Ok(id.into())
    }

    async fn stored_bindings(&self, id: &str) -> Result<ConfigSource, Error> {
        let stored: StoredBindings = self.fetch("bindings", id).await?;
        Ok(ConfigSource { path: PathBuf::from(stored.path), text: stored.text })
    }

    async fn keep(&self, kind: &str, id: &str, body: &impl Serialize) -> Result<(), Error> {
        let name = format!("{kind}/{id}");
        if self.store.record(&name).await?.is_none() {
            self.store.keep(Record::permanent(name, to_stored(body)?)).await?;
        }
        Ok(())
    }

    async fn fetch<T: DeserializeOwned>(&self, kind: &str, id: &str) -> Result<T, Error> {
        let name = format!("{kind}/{id}");
        let body = self.store.record(&name).await?;
        Ok(from_stored(&name, &body.ok_or_else(|| StoreError::Damaged(format!("`{name}` is missing")))?)?)
    }

    fn deployment(&self, machine: &str) -> Option<&Deployed> {
        self.deployed.iter().find(|deployed| deployed.version.machine.name == machine)
    }
}

impl Version {
    pub fn of(machine: Arc<Machine>) -> Arc<Self> {
        Arc::new(Self { id: version_id(&machine), machine, is_superseded: false })
    }
}

impl Origin {
    fn of(source: &ConfigSource) -> Self {
        let path = source.path.to_string_lossy().into_owned();
        Self { path, text_digest: short(digest([source.text.as_str()])) }
    }
}

/// Moving a project, formatting it, or editing its tests or plain comments makes no new version.
fn version_id(machine: &Machine) -> String {
    short(digest(machine.essence.iter().map(String::as_str)))
}

/// The other id that a store may hold for a version.
fn whole_text_id(sources: &Sources) -> String {
    short(digest(sources.files.iter().map(|file| file.text.as_str())))
}

fn short(mut digest: String) -> String {
    digest.truncate(24);
    digest
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
