//! Moving an instance to another version of its machine.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use vsm_core::eval::Configuration;
use vsm_core::model::Variable;
use vsm_core::types::Field;
use vsm_core::{Machine, Value};

use super::commit::{Change, Writes};
use super::instance::Instance;
use super::journal::{Entry, EntryKind};
use super::keys::{carried_key, essence, key_record};
use super::rollout::key_carried_name;
use super::translation::{Mapping, translate};
use super::versions::Version;
use super::{Engine, Error};
use crate::host::BindingsFile;
use crate::lock;
use crate::store::Record;

/// Says why a machine's proof does not cover a configuration, if it does not. It must accept only those that satisfy
/// the proof's inductive invariant, since that is all that the proof speaks of.
pub type Admission =
    Arc<dyn Fn(Configuration) -> Pin<Box<dyn Future<Output = Result<(), String>> + Send>> + Send + Sync>;

pub struct Migration {
    version: Arc<Version>,
    /// The project whose instances it can move.
    pub project: String,
    mapping: Mapping,
    admission: Admission,
    /// Whether an operator has asked for it. If not, it comes of serving the version.
    is_operators: bool,
    is_dry_run: bool,
    /// The keys that a dry run would have claimed so far.
    claimed: Mutex<HashMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Migrated {
    /// To this state; in a dry run, it would have been.
    Moved(String),
    AlreadyThere,
    /// It stays as it was, for this reason.
    Left(String),
}

impl Migration {
    pub(super) fn new(version: Arc<Version>, project: String, admission: Admission) -> Self {
        let (mapping, claimed) = Default::default();
        Self { version, project, mapping, admission, is_operators: false, is_dry_run: false, claimed }
    }

    /// The instance's configuration in the new version, or why it cannot move.
    async fn new_configuration(&self, instance: &Instance) -> Result<Configuration, String> {
        let machine = &self.version.machine;
        if let Some(effect) = instance.effects.iter().find(|effect| !effect.is_in_doubt()) {
            return Err(format!("its effect `{}` is not settled", effect.name));
        }
        let configuration = translate(instance.machine(), &instance.configuration, machine, &self.mapping)?;
        if let Some(reason) = changed_initial_value(instance, machine).filter(|_| !self.is_operators) {
            return Err(reason);
        }
        (self.admission)(configuration.clone()).await?;
        Ok(configuration)
    }
}

impl Engine {
    /// Prepares to move instances to `machine`, for an operator. `bindings` tells which project it is of.
    pub async fn migration(
        &self,
        machine: Arc<Machine>,
        bindings: &BindingsFile,
        (mapping, admission): (Mapping, Admission),
        is_dry_run: bool,
    ) -> Result<Migration, Error> {
        mapping.check(&machine).map_err(Error::Impossible)?;
        let version = self.versions.add(machine, !is_dry_run).await?;
        let project = self.find_project(&version, Some(bindings), &self.projects().await?).await?.name;
        if !is_dry_run {
            self.announce_version(&version, &project).await?;
        }
        let migration = Migration::new(version, project, admission);
        Ok(Migration { mapping, is_operators: true, is_dry_run, ..migration })
    }

    /// It is safe beside running servers: like any step, it must follow the instance's last commit.
    pub async fn migrate(&self, migration: &Migration, id: &str) -> Result<Migrated, Error> {
        let machine = &migration.version.machine;
        loop {
            let instance = self.load_known(id).await?;
            if instance.machine().name != machine.name {
                return Ok(Migrated::Left(format!("it is an instance of `{}`", instance.machine().name)));
            }
            if *instance.project != migration.project {
                return Ok(Migrated::Left(format!("it belongs to the project `{}`", instance.project)));
            }
            if instance.version.id == migration.version.id {
                return Ok(Migrated::AlreadyThere);
            }
            match self.plan_move(migration, instance.clone()).await? {
                Ok(change) if migration.is_dry_run || self.commit(&change).await? => {
                    return Ok(Migrated::Moved(change.instance.state().to_owned()));
                }
                Ok(_) => {}
                Err(reason) => {
                    if migration.is_operators && !migration.is_dry_run {
                        self.carry_key_alone(migration, &instance).await?;
                    }
                    return Ok(Migrated::Left(reason));
                }
            }
        }
    }

    /// The inner error is why the instance stays.
    pub(super) async fn plan_move(
        &self,
        migration: &Migration,
        mut instance: Instance,
    ) -> Result<Result<Change, String>, Error> {
        let Migration { version, mapping, .. } = migration;
        let configuration = match migration.new_configuration(&instance).await {
            Ok(configuration) => configuration,
            Err(reason) => return Ok(Err(reason)),
        };
        // The old key stays taken too.
        let mut new = Vec::new();
        if let Some(name) = key_record(&instance.scope(), version, &configuration) {
            match self.store.record(&name).await?.or_else(|| lock(&migration.claimed).get(&name).cloned()) {
                Some(holder) if *holder != *instance.id => {
                    return Ok(Err(format!("its key in the new version belongs to `{holder}`")));
                }
                Some(_) => {}
                None if migration.is_dry_run => {
                    drop(lock(&migration.claimed).insert(name, instance.id.to_string()))
                }
                None => new.push(Record::permanent(name, instance.id.to_string())),
            }
            instance.holds_key = true;
        }
        let from = std::mem::replace(&mut instance.version, version.clone());
        instance.timers = instance.timers.renamed(|name| mapping.new_name(None, name).to_owned());
        (instance.configuration, instance.revision) = (configuration, instance.revision + 1);
        if let Some(effect) = instance.effect_that_differs() {
            return Ok(Err(format!(
                "its effect `{}` is in doubt, and would not run alike in the new version",
                effect.name
            )));
        }
        let entry = Entry::checkpoint(EntryKind::Migration, &instance).with("from", from.id.as_str());
        Ok(Ok(self.change(instance, entry, Writes { new, ..Writes::default() })?))
    }

    /// An instance that stays behind takes its new key all the same, so that the new version can be served.
    async fn carry_key_alone(&self, migration: &Migration, instance: &Instance) -> Result<(), Error> {
        let (version, id) = (&migration.version, instance.id.to_string());
        let scope = instance.scope();
        let has_key = version.machine.variables.iter().any(|variable| variable.is_key);
        match carried_key(&scope, instance, version, &migration.mapping) {
            Ok(Some(name)) => drop(self.store.keep(Record::permanent(name, id.clone())).await?),
            Err(_) if has_key => return Ok(()),
            _ => {}
        }
        Ok(self.store.put(Record::permanent(key_carried_name(instance, version), id)).await?)
    }
}

/// A limit may be written as a variable's first value, which no invariant need mention.
fn changed_initial_value(instance: &Instance, new: &Machine) -> Option<String> {
    let size = |field: &Field, value: &Value| essence(value, &field.ty);
    let mut held = instance.machine().variables.iter().zip(&instance.configuration.variables);
    held.find_map(|(Variable { field: old, .. }, value)| {
        let new = &new.variables.iter().find(|it| it.field.name == old.name)?.field;
        let (before, after) = (size(old, old.default.as_ref()?), size(new, new.default.as_ref()?));
        let is_number = matches!(value, Value::Number(_));
        (is_number && before != after && size(old, value) != after)
            .then(|| format!("`{}` now begins at another value", old.name))
    })
}
