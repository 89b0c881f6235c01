//! The versions of machines that instances run. The store holds the source of each.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{Expr, TransitionId, VariableId};
use vsm_core::source::SourceFile;
use vsm_core::{Machine, Sources};

use super::Error;
use super::claims::{Claim, has_claims, named_keys, unforeseen};
use super::key_order::KeyOrder;
use super::passing::PassedCall;
use crate::digest::short_digest;
use crate::format::{read_record, to_stored};
use crate::lock;
use crate::store::{Record, Store, StoreError};

/// Compiles a machine again from its stored source.
pub type Compile = fn(&Sources) -> Result<Machine, String>;

pub struct Version {
    /// A digest of the source's essence.
    pub id: String,
    pub machine: Arc<Machine>,
    /// Whether this process serves some other version of the machine.
    pub is_superseded: bool,
    pub(super) key_order: KeyOrder,
    /// Whether a step may leave to the proof the keys and the instances that it does not touch. It is also true of
    /// a machine that has neither open collections nor shared variables.
    pub(crate) is_proved: bool,
    pub(super) named_keys: Vec<(VariableId, Expr)>,
    transitions: Vec<TransitionFacts>,
}

struct TransitionFacts {
    footprint: Footprint,
    /// The same without open collections, whose keys are claimed one by one.
    closed: Footprint,
    claim: Claim,
    unforeseen: BTreeSet<VariableId>,
    confirms: bool,
    passed: Option<PassedCall>,
}

pub(crate) struct Versions {
    store: Arc<dyn Store>,
    compile: Compile,
    served: Vec<Arc<Version>>,
    compiled: Mutex<HashMap<String, Result<Arc<Version>, Error>>>,
}

#[derive(Serialize, Deserialize)]
struct StoredSources {
    /// Each file's path and text.
    files: Vec<(String, String)>,
}

impl Versions {
    pub(super) fn new(store: Arc<dyn Store>, compile: Compile) -> Self {
        Self { store, compile, served: Vec::new(), compiled: Mutex::default() }
    }

    pub(super) async fn serve(
        &mut self,
        machine: Arc<Machine>,
        is_proved: bool,
    ) -> Result<Arc<Version>, Error> {
        let version = self.add(machine, is_proved, true).await?;
        self.served.push(version.clone());
        Ok(version)
    }

    /// The version that `machine` is. With `is_kept`, its source is stored, and whether it has been proved.
    pub(super) async fn add(
        &self,
        machine: Arc<Machine>,
        is_proved: bool,
        is_kept: bool,
    ) -> Result<Arc<Version>, Error> {
        let (id, order) = (version_id(&machine), KeyOrder::of(&machine, &*self.store, is_kept).await?);
        if is_kept && self.store.record(&record_name(&id)).await?.is_none() {
            let files = machine.sources.files.iter().map(|file| (file.path.clone(), file.text.clone()));
            let body = to_stored(&StoredSources { files: files.collect() })?;
            self.store.keep(Record::permanent(record_name(&id), body)).await?;
        }
        if is_kept && is_proved && has_claims(&machine) {
            self.store.keep(Record::permanent(proof_name(&id), String::new())).await?;
        }
        let is_proved = is_proved || self.is_proved(&id, &machine).await?;
        Ok(Arc::new(Version::new(id, machine, (false, is_proved), order)))
    }

    async fn is_proved(&self, id: &str, machine: &Machine) -> Result<bool, StoreError> {
        Ok(!has_claims(machine) || self.store.record(&proof_name(id)).await?.is_some())
    }

    pub async fn get(&self, id: &str) -> Result<Arc<Version>, Error> {
        if let Some(version) = self.served.iter().find(|version| version.id == id) {
            return Ok(version.clone());
        }
        if let Some(known) = lock(&self.compiled).get(id) {
            return known.clone();
        }
        let stored: Option<StoredSources> = read_record(&*self.store, &record_name(id)).await?;
        let stored =
            stored.ok_or_else(|| StoreError::Damaged(format!("`{}` is missing", record_name(id))))?;
        let files = stored.files.into_iter().map(|(path, text)| SourceFile { path, text }).collect();
        let sources = Sources { files };
        let version = match (self.compile)(&sources) {
            Ok(machine) if version_id(&machine) != id && whole_text_id(&sources) != id => {
                let problem = format!("the source of version `{id}` has been altered");
                return Err(StoreError::Damaged(problem).into());
            }
            Ok(machine) => {
                let is_superseded = self.served.iter().any(|served| served.machine.name == machine.name);
                let order = KeyOrder::of(&machine, &*self.store, false).await?;
                let is_proved = self.is_proved(id, &machine).await?;
                Ok(Arc::new(Version::new(
                    id.to_owned(),
                    Arc::new(machine),
                    (is_superseded, is_proved),
                    order,
                )))
            }
            Err(cause) => Err(Error::Uncompilable { version: id.to_owned(), cause }),
        };
        lock(&self.compiled).entry(id.to_owned()).or_insert(version).clone()
    }
}

impl Version {
    fn new(
        id: String,
        machine: Arc<Machine>,
        (is_superseded, is_proved): (bool, bool),
        key_order: KeyOrder,
    ) -> Self {
        let is_closed =
            |part: &Part| !matches!(*part, Part::Variable(id) if machine[id].field.ty.as_open().is_some());
        let facts = |id| {
            let footprint = Footprint::of_transition(&machine, id);
            let mut closed = footprint.clone();
            closed.reads.retain(is_closed);
            closed.writes.retain(is_closed);
            let claim = Claim::of_transition(&machine, id, &footprint);
            let unforeseen = if machine.has_open_collections {
                unforeseen(&machine, id, &footprint)
            } else {
                BTreeSet::new()
            };
            let passed = PassedCall::of(&machine, id, &footprint);
            TransitionFacts { footprint, closed, claim, unforeseen, passed, confirms: machine[id].confirms() }
        };
        let (transitions, named_keys) = (machine.transition_ids().map(facts).collect(), named_keys(&machine));
        Self { id, machine, is_superseded, key_order, is_proved, named_keys, transitions }
    }

    pub fn footprint(&self, id: TransitionId) -> &Footprint {
        &self.transitions[id.index()].footprint
    }

    pub(super) fn closed_footprint(&self, id: TransitionId) -> &Footprint {
        &self.transitions[id.index()].closed
    }

    pub(super) fn claim(&self, id: TransitionId) -> &Claim {
        &self.transitions[id.index()].claim
    }

    pub(super) fn unforeseen(&self, id: TransitionId) -> &BTreeSet<VariableId> {
        &self.transitions[id.index()].unforeseen
    }

    pub(super) fn passed(&self, id: TransitionId) -> Option<&PassedCall> {
        self.transitions[id.index()].passed.as_ref()
    }

    /// Whether all that the step does with its host is to pass one query's answer on.
    pub(super) fn only_passes_query(&self, id: TransitionId) -> bool {
        self.passed(id).is_some_and(|passed| passed.is_only_query)
    }

    pub(super) fn confirms(&self, id: TransitionId) -> bool {
        self.transitions[id.index()].confirms
    }
}

/// Moving a project, formatting it, or editing its tests or plain comments makes no new version.
fn version_id(machine: &Machine) -> String {
    short_digest(machine.essence.iter().map(String::as_str))
}

/// The other id that a store may hold for a version.
fn whole_text_id(sources: &Sources) -> String {
    short_digest(sources.files.iter().map(|file| file.text.as_str()))
}

fn record_name(id: &str) -> String {
    format!("version/{id}")
}

fn proof_name(id: &str) -> String {
    format!("proved/{id}")
}
