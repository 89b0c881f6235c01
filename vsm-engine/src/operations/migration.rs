//! Moving instances to another version of their machine.

use std::collections::HashMap;
use std::sync::Arc;

use vsm_core::Machine;
use vsm_core::eval::Configuration;

use super::translation::{Mapping, translate};
use crate::engine::digest::key_record;
use crate::engine::journal::{Entry, Event};
use crate::engine::key_order::KeyOrder;
use crate::engine::versions::Version;
use crate::engine::{Engine, Error};
use crate::host::ConfigSource;
use crate::store::Record;

/// Why the new version's proof does not cover a configuration, if it does not.
type Admission<'m> = &'m mut dyn FnMut(&Configuration) -> Result<(), String>;

pub struct Migration<'m> {
    engine: &'m Engine,
    version: Arc<Version>,
    bindings: Option<Arc<str>>,
    key_order: KeyOrder,
    mapping: &'m Mapping,
    admits: Admission<'m>,
    is_dry_run: bool,
    /// The keys that a dry run would have claimed so far.
    claimed: HashMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Migrated {
    /// To this state; in a dry run, it would have been.
    Moved(String),
    AlreadyThere,
    /// It stays as it was, for this reason.
    Left(String),
}

impl Engine {
    /// Prepares to move instances to `machine`. `admits` must accept only configurations that satisfy the
    /// inductive invariant of its proof, since that is all that the proof speaks of.
    pub async fn migration<'m>(
        &'m self,
        machine: Arc<Machine>,
        bindings: &ConfigSource,
        mapping: &'m Mapping,
        admits: Admission<'m>,
        is_dry_run: bool,
    ) -> Result<Migration<'m>, Error> {
        mapping.check(&machine).map_err(Error::Impossible)?;
        let key_order = KeyOrder::of(&machine, &*self.store, !is_dry_run).await?;
        let version = Version::of(machine);
        let bindings = if is_dry_run {
            None
        } else {
            self.versions.keep_source(&version).await?;
            Some(self.versions.keep_bindings(bindings).await?)
        };
        Ok(Migration {
            engine: self,
            version,
            bindings,
            key_order,
            mapping,
            admits,
            is_dry_run,
            claimed: Default::default(),
        })
    }
}

impl Migration<'_> {
    /// It is safe beside running servers: like any step, it must follow the instance's last commit.
    pub async fn apply(&mut self, id: &str) -> Result<Migrated, Error> {
        let (engine, machine) = (self.engine, &*self.version.machine);
        loop {
            let mut instance = engine.load_known(id).await?;
            if instance.version.id == self.version.id {
                return Ok(Migrated::AlreadyThere);
            }
            if instance.machine().name != machine.name {
                return Ok(Migrated::Left(format!("it is an instance of `{}`", instance.machine().name)));
            }
            if let Some(effect) = &instance.effect {
                return Ok(Migrated::Left(format!("its effect `{}` is not settled", effect.name)));
            }
            let translated = translate(instance.machine(), &instance.configuration, machine, self.mapping);
            let configuration = match translated.and_then(|new| (self.admits)(&new).map(|()| new)) {
                Ok(configuration) => configuration,
                Err(reason) => return Ok(Migrated::Left(reason)),
            };
            // The old key stays taken too.
            let mut records = Vec::new();
            if let Some(name) = key_record(machine, &configuration, &self.key_order) {
                match engine.store.record(&name).await?.or_else(|| self.claimed.get(&name).cloned()) {
                    Some(holder) if holder != id => {
                        return Ok(Migrated::Left(format!(
                            "its key in the new version belongs to `{holder}`"
                        )));
                    }
                    Some(_) => {}
                    None => records.push(Record::permanent(name, id.to_owned())),
                }
                instance.holds_key = true;
            }
            let moved = Migrated::Moved(machine[configuration.state].name.clone());
            if self.is_dry_run {
                self.claimed.extend(records.into_iter().map(|record| (record.name, record.body)));
                return Ok(moved);
            }
            let from = std::mem::replace(&mut instance.version, self.version.clone());
            instance.timers = instance.timers.renamed(|name| self.mapping.new_name(None, name).to_owned());
            (instance.configuration, instance.bindings) = (configuration, self.bindings.clone());
            instance.revision += 1;
            let entry = Entry::checkpoint(Event::Migration, &instance).with("from", from.id.as_str());
            if engine.commit(&engine.change(instance, entry, records)?).await? {
                return Ok(moved);
            }
        }
    }
}
