//! What an operator does to a store, apart from firing and resolving steps.

mod history;
mod migration;
mod translation;

pub use history::{Finding, LogEntry, Replay};
pub use migration::{Migrated, Migration};
pub use translation::Mapping;

use crate::engine::instance::{Body, Instance};
use crate::engine::journal::{Entry, Event};
use crate::engine::{Engine, Error, Summary};
use crate::store::{Filter, Row};

/// Reads the store a page at a time, so that a large one takes no more memory than a small one.
pub struct Instances<'e> {
    engine: &'e Engine,
    machine: Option<&'e str>,
    after: String,
    page: std::vec::IntoIter<Row>,
}

impl Engine {
    /// In order of id.
    pub fn instances<'e>(&'e self, machine: Option<&'e str>) -> Instances<'e> {
        Instances { engine: self, machine, after: String::new(), page: Vec::new().into_iter() }
    }

    /// Deletes an instance that has ended, and says whether there was anything to delete.
    ///
    /// Of one with a key, only the history goes. The instance stays, since `start` must go on finding it.
    pub async fn prune(&self, id: &str, is_dry_run: bool) -> Result<bool, Error> {
        loop {
            let Some(instance) = self.load(id).await? else { return Ok(false) };
            if !instance.machine()[instance.configuration.state].is_final || self.is_pruned(&instance).await?
            {
                return Ok(false);
            }
            let is_pruned = if is_dry_run {
                true
            } else if instance.holds_key {
                let entry = Entry::checkpoint(Event::Pruning, &instance);
                self.commit(&self.change(instance, entry, Vec::new())?).await?
            } else {
                self.store.remove(id, instance.sequence).await?
            };
            if is_pruned {
                return Ok(true);
            }
        }
    }

    /// Deletes an instance that has not ended, if its last step is still the one at `stepped_at`, and says
    /// whether it did. One that has a key, an effect in hand or a machine with timers is kept.
    pub async fn discard(&self, id: &str, stepped_at: i64, is_dry_run: bool) -> Result<bool, Error> {
        let Some(instance) = self.load(id).await? else { return Ok(false) };
        let (machine, configuration) = (instance.machine(), &instance.configuration);
        let has_timer = machine.transitions.iter().any(|transition| transition.after.is_some());
        if instance.holds_key || instance.effect.is_some() || has_timer || configuration.now != stepped_at {
            return Ok(false);
        }
        Ok(is_dry_run || self.store.remove(id, instance.sequence).await?)
    }

    /// Whether its journal is nothing but the entry that pruning leaves.
    async fn is_pruned(&self, instance: &Instance) -> Result<bool, Error> {
        let first = self.store.journal(&instance.id, 1).await?.into_iter().next();
        Ok(instance.sequence > 1 && first.is_some_and(|first| first.sequence == instance.sequence))
    }
}

impl Instances<'_> {
    /// The inner error is that of one instance that cannot be read. The others can still be gone through.
    pub async fn next(&mut self) -> Result<Option<Result<Summary, Error>>, Error> {
        if self.page.as_slice().is_empty() {
            let filter = Filter { machine: self.machine, after: &self.after, ..Filter::default() };
            self.page = self.engine.store.list(&filter).await?.into_iter();
        }
        let Some(row) = self.page.next() else { return Ok(None) };
        self.after.clone_from(&row.id);
        let body = match Body::of(&row) {
            Ok(body) => body,
            Err(error) => return Ok(Some(Err(error.into()))),
        };
        let effect = match &body.effect {
            Some(effect) => Some(self.engine.effect_status(effect).await?),
            None => None,
        };
        Ok(Some(Ok(Summary {
            id: row.id,
            machine: row.machine,
            version: body.version,
            owner: row.owner,
            state: body.configuration.state,
            is_finished: row.is_finished,
            revision: body.revision,
            stepped_at: body.configuration.now,
            data: body.configuration.data,
            effect,
        })))
    }
}
