//! Deleting instances, without ever freeing a key.

use crate::engine::commit::Writes;
use crate::engine::journal::{Entry, EntryKind};
use crate::engine::start::gate_instance_name;
use crate::engine::{Engine, Error, Instance};

impl Engine {
    /// Deletes an instance that has ended, and says whether there was anything to delete.
    ///
    /// An instance with a key loses only its history, since `start` must go on finding it. A gate's instance is
    /// left alone.
    pub async fn prune(&self, id: &str, is_dry_run: bool) -> Result<bool, Error> {
        loop {
            let Some(instance) = self.load(id).await? else { return Ok(false) };
            if !instance.is_finished()
                || self.is_pruned(&instance).await?
                || self.is_behind_gate(&instance).await?
            {
                return Ok(false);
            }
            let is_pruned = if is_dry_run {
                true
            } else if instance.holds_key {
                let entry = Entry::checkpoint(EntryKind::Pruning, &instance);
                self.commit(&self.change(instance, entry, Writes::default())?).await?
            } else {
                self.store.remove(id, instance.sequence).await?
            };
            if is_pruned {
                return Ok(true);
            }
        }
    }

    /// Deletes an instance if its last step is still the one at `stepped_at`, and says whether it did. It may be
    /// a gate's, or unfinished. It is kept if it has a key or a pending effect, or a timer could still fire.
    pub async fn discard(&self, id: &str, stepped_at: i64, is_dry_run: bool) -> Result<bool, Error> {
        let Some(instance) = self.load(id).await? else { return Ok(false) };
        let has_timer = instance.machine().transitions.iter().any(|transition| transition.after.is_some());
        if instance.holds_key
            || !instance.effects.is_empty()
            || (has_timer && !instance.is_finished())
            || instance.configuration.now != stepped_at
        {
            return Ok(false);
        }
        Ok(is_dry_run || self.store.remove(id, instance.sequence).await?)
    }

    async fn is_behind_gate(&self, instance: &Instance) -> Result<bool, Error> {
        let name = gate_instance_name(&instance.scope(), &instance.owner);
        Ok(self.store.record(&name).await?.as_deref() == Some(&*instance.id))
    }

    /// Whether its journal is nothing but the entry that pruning leaves.
    async fn is_pruned(&self, instance: &Instance) -> Result<bool, Error> {
        let first = self.store.journal(&instance.id, 1).await?.into_iter().next();
        Ok(instance.sequence > 1 && first.is_some_and(|first| first.sequence == instance.sequence))
    }
}
