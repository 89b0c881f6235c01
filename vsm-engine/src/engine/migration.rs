//! Moving an instance to another version of its machine.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use vsm_core::model::Variable;
use vsm_core::types::Field;
use vsm_core::{Machine, Value};

use super::commit::{Change, Writes};
use super::group::{Group, configurations};
use super::instance::{Body, Instance};
use super::journal::{Entry, EntryKind};
use super::keys::{carried_key, essence, key_record};
use super::rollout::{Rollout, key_carried_name};
use super::shared::shared_id;
use super::translation::{Mapping, translate};
use super::versions::Version;
use super::{Admission, Engine, Error, Misfit};
use crate::host::BindingsFile;
use crate::lock;
use crate::store::{Filter, Record, Rows};

/// What became of each instance, by its id.
pub(super) type Moves = HashMap<String, Migrated>;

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
    /// Of the instances that share data, which are all tried at once.
    moved_together: tokio::sync::Mutex<Moves>,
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
        let (mapping, claimed, moved_together) = Default::default();
        Self {
            version,
            project,
            mapping,
            admission,
            is_operators: false,
            is_dry_run: false,
            claimed,
            moved_together,
        }
    }

    /// The instance in the new version, or why it cannot move. `first` has moved already, with the shared data.
    /// `is_in_use` says that it was there before this migration.
    fn moved(
        &self,
        instance: &Instance,
        first: Option<&Instance>,
        is_in_use: bool,
    ) -> Result<Instance, String> {
        let (machine, mut moved) = (&self.version.machine, instance.clone());
        if instance.version.id == self.version.id {
            return Ok(moved);
        }
        if let Some(effect) = instance.effects.iter().find(|effect| !effect.is_in_doubt()) {
            return Err(format!("its effect `{}` is not settled", effect.name));
        }
        moved.configuration =
            translate(instance.machine(), &instance.configuration, machine, &self.mapping, first.is_none())?;
        if let Some(first) = first {
            let values = moved.configuration.variables.iter().zip(&first.configuration.variables);
            for (Variable { field: Field { name, .. }, is_shared, .. }, (given, held)) in
                machine.variables.iter().zip(values)
            {
                if is_in_use && *is_shared && self.mapping.defaults.contains_key(name) && given != held {
                    return Err(format!(
                        "instances of the new version share `{name}` already, so `--default` cannot set it; \
                         leave that out to go on from the value that `vsm data` shows"
                    ));
                }
            }
            moved.configuration.take_shared(machine, &first.configuration);
        }
        let reason =
            changed_initial_value(instance, machine).or_else(|| longer_window(instance.machine(), machine));
        if let Some(reason) = reason.filter(|_| !self.is_operators) {
            return Err(reason);
        }
        moved.timers = instance.timers.renamed(|name| self.mapping.new_name(None, name).to_owned());
        (moved.version, moved.revision, moved.shared) = (self.version.clone(), instance.revision + 1, None);
        Ok(moved)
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
        let version = self.versions.add(machine, admission.is_proof, !is_dry_run).await?;
        let project = self.find_project(&version, Some(bindings), &self.projects().await?).await?.name;
        if !is_dry_run {
            self.announce_version(&version, &project).await?;
        }
        let migration = Migration::new(version, project, admission);
        Ok(Migration { mapping, is_operators: true, is_dry_run, ..migration })
    }

    /// The same, to the version that is being served.
    pub fn migration_to_served(
        &self,
        machine: &str,
        mapping: Mapping,
        is_dry_run: bool,
    ) -> Result<Migration, Error> {
        let super::Deployed { version, project, admission, .. } = self.served(machine)?;
        if !admission.is_proof {
            let message = format!("`{machine}` is not proved, so no instance can be shown to be safe in it");
            return Err(Error::Impossible(message));
        }
        mapping.check(&version.machine).map_err(Error::Impossible)?;
        let migration = Migration::new(version.clone(), project.clone(), admission.clone());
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
            let mut together = migration.moved_together.lock().await;
            let is_there = instance.version.id == migration.version.id;
            if !is_there
                && !together.contains_key(id)
                && (instance.shared.is_some() || machine.has_shared_variables())
            {
                together.extend(self.move_together(migration, None).await?);
            }
            let earlier = together.get(id).cloned();
            drop(together);
            let migrated = match earlier {
                Some(migrated) => migrated,
                None if is_there => Migrated::AlreadyThere,
                None if instance.shared.is_some() || machine.has_shared_variables() => continue,
                None => match self.plan_move(migration, instance.clone()).await {
                    Ok(Ok(change)) if migration.is_dry_run || self.commit(&change).await? => {
                        Migrated::Moved(change.instance.state().to_owned())
                    }
                    Ok(Ok(_)) | Err(Error::LostRace) => continue,
                    Ok(Err(reason)) => Migrated::Left(reason),
                    Err(error) => return Err(error),
                },
            };
            if matches!(migrated, Migrated::Left(_)) && migration.is_operators && !migration.is_dry_run {
                self.carry_key_alone(migration, &instance).await?;
            }
            return Ok(migrated);
        }
    }

    /// For an instance that shares no data in either version. The inner error is why it stays.
    pub(super) async fn plan_move(
        &self,
        migration: &Migration,
        instance: Instance,
    ) -> Result<Result<Change, String>, Error> {
        let group = self.group_of(instance).await?;
        Ok(self.plan_group(migration, &group).await?.map(|(change, _)| change).map_err(|(_, reason)| reason))
    }

    /// Moves the instances that share data, and those that will. With a `rollout`, only those that it has overtaken.
    pub(super) async fn move_together(
        &self,
        migration: &Migration,
        rollout: Option<&Rollout>,
    ) -> Result<Moves, Error> {
        let attempt = || async {
            let (change, moves) = self.plan_together(migration, rollout).await?;
            if let Some(change) = change.filter(|_| !migration.is_dry_run) {
                self.commit_or_retry(&change).await?;
            }
            Ok(moves)
        };
        self.until_it_wins(Some(&shared_id(&migration.version.machine.name, &migration.project)), attempt)
            .await
    }

    /// Those that share data already move all or none. One that would join them can be left out.
    pub(super) async fn plan_together(
        &self,
        migration: &Migration,
        rollout: Option<&Rollout>,
    ) -> Result<(Option<Change>, Moves), Error> {
        let (version, mut moves) = (&migration.version, Moves::new());
        let is_due = |it: &Instance| {
            it.version.id != version.id
                && rollout.is_none_or(|rollout| {
                    self.may_touch(it) && rollout.is_earlier(&it.version.id, &version.id)
                })
        };
        let mut group =
            self.group_sharing(self.load_shared(&version.machine.name, &migration.project).await?).await?;
        let members = group.instances.len();
        if group.instances.first().is_some_and(|it| it.version.id != version.id && !is_due(it)) {
            return Ok((None, moves));
        }
        let mut rows =
            Rows::new(&*self.store, Filter { machine: Some(&version.machine.name), ..Filter::default() });
        while version.machine.has_shared_variables()
            && let Some(row) = rows.next().await?
        {
            let body = Body::of(&row)?;
            if body.project() != migration.project
                || self.versions.get(&body.version).await?.machine.has_shared_variables()
            {
                continue;
            }
            let mut joiner = self.read_own(&row, body).await?;
            if is_due(&joiner) && (rollout.is_none() || !joiner.is_finished()) {
                self.load_whole(&mut joiner).await?;
                match migration.moved(&joiner, None, false) {
                    Ok(_) => group.instances.push(joiner),
                    Err(reason) => drop(moves.insert(joiner.id.to_string(), Migrated::Left(reason))),
                }
            }
        }
        while group.instances.iter().any(is_due) {
            let (culprit, reason) = match self.plan_group(migration, &group).await? {
                Ok((change, moved)) => {
                    let moved = group.instances.iter().zip(moved).filter(|(old, _)| is_due(old));
                    moves.extend(moved.map(|(old, state)| (old.id.to_string(), Migrated::Moved(state))));
                    return Ok((Some(change), moves));
                }
                Err((position, reason)) if position >= members => {
                    moves.insert(group.instances.remove(position).id.to_string(), Migrated::Left(reason));
                    continue;
                }
                Err((position, reason)) => (group.instances[position].id.clone(), reason),
            };
            let left = |it: &Instance| match it.id == culprit {
                true => (it.id.to_string(), Migrated::Left(reason.clone())),
                false => (
                    it.id.to_string(),
                    Migrated::Left(format!("it shares data with `{culprit}`, which stays: {reason}")),
                ),
            };
            moves.extend(group.instances.iter().filter(|it| is_due(it)).map(left));
            break;
        }
        Ok((None, moves))
    }

    /// The commit that moves them all, and the new state of each.
    async fn plan_group(
        &self,
        migration: &Migration,
        group: &Group,
    ) -> Result<Result<(Change, Vec<String>), Misfit>, Error> {
        let (version, mut moved) = (&migration.version, Vec::<Instance>::new());
        let is_in_use = group.instances.first().is_some_and(|it| it.version.id == version.id);
        for (position, instance) in group.instances.iter().enumerate() {
            match migration.moved(instance, moved.first(), is_in_use) {
                Ok(instance) => moved.push(instance),
                Err(reason) => return Ok(Err((position, reason))),
            }
        }
        let is_shared = version.machine.has_shared_variables();
        let mut now = moved.iter().map(|it| it.configuration.now).max().unwrap_or(0);
        let present = moved.iter().map(|it| self.now_under(it.fixed_time)).min().unwrap_or(0);
        let has_tally = version.machine.variables.iter().any(|it| it.field.ty.tally().is_some());
        loop {
            moved.iter_mut().for_each(|it| it.configuration.now = now);
            match (migration.admission.check)(configurations(&moved)).await {
                Ok(()) => break,
                // Amounts may have lapsed since the last step. The clock moves on, so that they stay lapsed.
                Err(_) if has_tally && now < present => now = present,
                Err(misfit) => return Ok(Err(misfit)),
            }
        }
        let earliest = group.instances.iter().map(Instance::earliest_time).fold(now, i64::max);
        let (mut new, mut names, mut claims) = (Vec::new(), HashSet::new(), Vec::new());
        for (position, instance) in moved.iter_mut().enumerate() {
            // The old key stays taken too.
            if let Some(name) = key_record(&instance.scope(), version, &instance.configuration) {
                match self.store.record(&name).await?.or_else(|| lock(&migration.claimed).get(&name).cloned())
                {
                    Some(holder) if *holder != *instance.id => {
                        return Ok(Err((
                            position,
                            format!("its key in the new version belongs to `{holder}`"),
                        )));
                    }
                    Some(_) => {}
                    None if !names.insert(name.clone()) => {
                        return Ok(Err((
                            position,
                            "another instance has the same key in the new version".to_owned(),
                        )));
                    }
                    None if migration.is_dry_run => {
                        drop(lock(&migration.claimed).insert(name, instance.id.to_string()))
                    }
                    None => new.push(Record::permanent(name, instance.id.to_string())),
                }
                instance.holds_key = true;
            }
            let mut differing = instance.renew_forecasts(earliest).err();
            let own: Vec<_> =
                instance.effects.iter().map(|it| (it.name.clone(), it.forecast.claim.shared())).collect();
            for (name, claim) in own.iter().filter(|_| is_shared) {
                differing = differing
                    .or(claims.iter().any(|other| claim.conflict(other).is_some()).then(|| name.clone()));
            }
            claims.extend(own.into_iter().map(|(_, claim)| claim));
            if let Some(name) = differing {
                return Ok(Err((
                    position,
                    format!("its effect `{name}` is in doubt, and would not run alike in the new version"),
                )));
            }
        }
        let states = moved.iter().map(|it| it.state().to_owned()).collect();
        let describe = |entry: Entry, old: &Instance| entry.with("from", old.version.id.as_str());
        let change =
            self.rewrite(group, moved, EntryKind::Migration, describe, Writes { new, ..Writes::default() })?;
        Ok(Ok((change, states)))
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

/// A tally drops what has lapsed, so a longer window would begin with too little in it.
pub(super) fn longer_window(old: &Machine, new: &Machine) -> Option<String> {
    old.variables.iter().find_map(|Variable { field: old, .. }| {
        let new = &new.variables.iter().find(|it| it.field.name == old.name)?.field;
        (new.ty.tally()?.window > old.ty.tally()?.window).then(|| {
            format!("`{}` now has a longer window, and would lack the amounts that had lapsed", old.name)
        })
    })
}

/// A limit may be written as a variable's first value, which no invariant need mention.
fn changed_initial_value(instance: &Instance, new: &Machine) -> Option<String> {
    let size = |field: &Field, value: &Value| essence(value, &field.ty);
    let mut held = instance.machine().variables.iter().zip(&instance.configuration.variables);
    held.find_map(|(Variable { field: old, .. }, value)| {
        let new = &new.variables.iter().find(|it| it.field.name == old.name)?.field;
        if let (Some(Value::Open(old_value)), Some(Value::Open(new_value))) = (&old.default, &new.default) {
            let before = essence(old_value.initial(), &old.ty.as_open()?.value);
            let is_changed = before != essence(new_value.initial(), &new.ty.as_open()?.value);
            return is_changed.then(|| format!("the keys of `{}` now begin at another value", old.name));
        }
        let (before, after) = (size(old, old.default.as_ref()?), size(new, new.default.as_ref()?));
        let is_number = matches!(value, Value::Number(_));
        (is_number && before != after && size(old, value) != after)
            .then(|| format!("`{}` now begins at another value", old.name))
    })
}
