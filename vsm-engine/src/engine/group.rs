//! Changing instances outside a step: in a migration, a rewind or a pruning.
//!
//! A proof speaks of all the instances that share data at once, so those are read together and written in one commit.

use std::sync::Arc;

use vsm_core::Json;
use vsm_core::eval::Configuration;

use super::collections::ItemWrites;
use super::commit::{Change, Writes};
use super::instance::{Instance, Snapshot, variables_to_json};
use super::journal::{Entry, EntryKind};
use super::shared::Shared;
use super::waiting::Waiter;
use super::{Engine, Error};
use crate::store::Commit;

/// One instance, or all that share their data, with every collection whole.
#[derive(Clone, Default)]
pub(crate) struct Group {
    pub shared: Option<Shared>,
    /// Those that have shared variables come first.
    pub instances: Vec<Instance>,
}

impl Engine {
    /// The instance comes first in it, unless it is blank.
    pub(crate) async fn group_of(&self, mut instance: Instance) -> Result<Group, Error> {
        self.load_whole(&mut instance).await?;
        let (shared, others) = (instance.shared.as_deref().cloned(), self.members_beside(&instance).await?);
        Ok(Group {
            shared,
            instances: Some(instance).filter(|it| it.sequence > 0).into_iter().chain(others).collect(),
        })
    }

    pub(crate) async fn group_sharing(&self, shared: Shared) -> Result<Group, Error> {
        let Some(version) = self.sharing_version(&shared).await? else {
            return Ok(Group { shared: Some(shared), instances: Vec::new() });
        };
        self.group_of(self.blank_sharing(version, shared).await?).await
    }

    /// Runs `attempt` until it has not lost a race, which it tells by [`Error::LostRace`].
    pub(crate) async fn until_it_wins<T, Attempt: Future<Output = Result<T, Error>>>(
        &self,
        shared: Option<&str>,
        mut attempt: impl FnMut() -> Attempt,
    ) -> Result<T, Error> {
        let mut waiter = Waiter::new(self);
        waiter.works_on(shared);
        loop {
            match attempt().await {
                Err(Error::LostRace) => waiter.lose_race().await?,
                result => return result,
            }
        }
    }

    pub(crate) async fn commit_or_retry(&self, change: &Change) -> Result<(), Error> {
        if self.commit(change).await? { Ok(()) } else { Err(Error::LostRace) }
    }

    /// The commit that turns the instances of `before` into `after`, which has them in the same order. Each journal
    /// gets a checkpoint of this `kind`, to which `describe` adds, given the instance as it was.
    pub(crate) fn rewrite(
        &self,
        before: &Group,
        mut after: Vec<Instance>,
        kind: EntryKind,
        describe: impl Fn(Entry, &Instance) -> Entry,
        mut writes: Writes,
    ) -> Result<Change, Error> {
        let nothing = || Error::Impossible("there is no instance to change".to_owned());
        let (mut shared, mut items, mut others) = (before.shared.clone(), ItemWrites::default(), Vec::new());
        let now = after.iter().map(|instance| instance.configuration.now).max().unwrap_or(0);
        let is_on_real_time = after.iter().any(|instance| instance.fixed_time.is_none());
        for (position, (old, new)) in before.instances.iter().zip(&mut after).enumerate() {
            let (from, version) = ((old.machine(), &old.configuration), new.version.clone());
            items.note(&mut new.collections, false, from, (&version.machine, &mut new.configuration))?;
            let Some(shared) = &mut shared else {
                let entry = describe(Entry::checkpoint(kind, new), old);
                return Ok(self.change(Instance { unwritten: items, ..new.clone() }, entry, writes)?);
            };
            if version.machine.has_shared_variables() {
                new.configuration.now = now;
                new.fixed_time.take_if(|_| is_on_real_time);
            }
            if position == 0 {
                items.note(
                    &mut shared.body.collections,
                    true,
                    from,
                    (&version.machine, &mut new.configuration),
                )?;
                shared.take_data(new, &mut items)?;
            }
            shared.take_holds(new);
            if old.revision != new.revision
                || old.own_configuration().variables != new.own_configuration().variables
            {
                let entry = describe(Entry::checkpoint(EntryKind::Migration, new), old);
                others.push(self.append(new, &entry, &mut writes, &mut items)?);
            }
        }
        let (Some(mut shared), Some(old), Some(first)) = (shared, before.instances.first(), after.first())
        else {
            return Err(nothing());
        };
        let members =
            after.iter().filter(|instance| instance.machine().has_shared_variables()).map(|instance| {
                let member = [
                    ("configuration", Snapshot::whole(instance).to_json()),
                    ("revision", Json::number(instance.revision)),
                    ("sequence", Json::number(instance.sequence)),
                    ("hash", instance.head.as_str().into()),
                ];
                (&*instance.id, Json::object(member))
            });
        let data = variables_to_json(first.machine(), &first.configuration, |variable| variable.is_shared);
        let entry = describe(Entry::new(kind), old)
            .with("version", first.version.id.as_str())
            .with("data", Json::Object(data))
            .with("now", Json::number(now))
            .with("instances", Json::object(members))
            .with("previous", shared.body.head.as_str());
        let (row, text, hash) = self.append_shared(&mut shared, &entry, first)?;
        writes.replacing.extend(items.records());
        let commit = Commit {
            row,
            entry: text,
            hash,
            records: writes.new,
            replacements: writes.replacing,
            deletions: writes.deleting,
            forgets_history: kind == EntryKind::Pruning,
            others,
            items: items.items,
            is_only_entry: false,
        };
        let shared = first.machine().has_shared_variables().then(|| Arc::new(shared));
        Ok(Change { instance: Instance { shared, ..first.clone() }, commit: Arc::new(commit), entry })
    }
}

pub(crate) fn configurations(instances: &[Instance]) -> Vec<Configuration> {
    instances.iter().map(|instance| instance.configuration.clone()).collect()
}
