//! Putting an edited machine in force.
//!
//! The store orders a project's versions by when each was put in force. Instances only ever move to a later one, so
//! replicas of two versions never move one back and forth. An instance that is left behind runs no effect.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::commit::Change;
use super::instance::Instance;
use super::keys::{carried_key, key_record};
use super::migration::{Migrated, Migration, Moves, longer_window};
use super::request::CallContext;
use super::versions::Version;
use super::{Deployed, Engine, Error, ErrorKind, Mapping};
use crate::digest::short_digest;
use crate::format::{from_stored, to_stored};
use crate::lock;
use crate::store::{Filter, PAGE_SIZE, Record, Rows};

const BETWEEN_TRIES_TO_MOVE: Duration = Duration::from_secs(1);

/// What became of a machine's unfinished instances of earlier versions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RolloutSummary {
    pub machine: String,
    pub moved: u64,
    pub left: u64,
    /// Whether those that are left go on under their old rules, as the operator asked.
    pub keeps_old_versions: bool,
    /// Whether this version has been replaced by one that is still being served, so that it runs no effect.
    pub is_replaced: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rollout {
    /// The earliest first. A version that is missing is earlier than all of these.
    order: Vec<String>,
    /// The version that is in force. Later ones are those that `vsm migrate` has moved instances to.
    current: String,
    keeps_old_versions: bool,
    /// Whether no instance was left on an earlier version, so that a restart need not look.
    is_complete: bool,
}

/// A rollout, with what is needed to replace it unless another process does so first.
pub(crate) struct StoredRollout {
    name: String,
    body: Option<String>,
    pub rollout: Rollout,
}

impl RolloutSummary {
    /// Whether the machine has been edited in a way that touches any instance.
    pub fn is_news(&self) -> bool {
        self.is_replaced || self.moved + self.left > 0
    }

    fn count(&mut self, migrated: Option<Migrated>) {
        match migrated {
            Some(Migrated::Moved(_) | Migrated::AlreadyThere) => self.moved += 1,
            _ => self.left += 1,
        }
    }
}

impl fmt::Display for RolloutSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { machine, moved, left, .. } = self;
        if self.is_replaced {
            return write!(
                f,
                "{machine}: a later version is being served on this store, so this one runs no effect; to roll back, stop those servers and start this one again"
            );
        }
        write!(f, "{machine}: instances of earlier versions: {moved} moved to this one, {left} left")?;
        match (left, self.keeps_old_versions) {
            (0, _) => Ok(()),
            (_, true) => write!(f, " under their old rules"),
            (_, false) => write!(f, ", which run no effect until `vsm migrate` moves them"),
        }
    }
}

impl Rollout {
    pub(super) fn is_earlier(&self, version: &str, than: &str) -> bool {
        let position = |wanted: &str| self.order.iter().position(|id| id == wanted);
        position(version) < position(than)
    }

    pub fn is_outdated(&self, version: &str) -> bool {
        !self.keeps_old_versions && self.is_earlier(version, &self.current)
    }

    fn put_last(&mut self, version: &str) {
        self.order.retain(|id| id != version);
        self.order.push(version.to_owned());
    }
}

impl Engine {
    /// Why the instance may run no effect, if it may not.
    pub(super) async fn why_outdated(&self, instance: &Instance) -> Result<Option<String>, Error> {
        let name = &instance.machine().name;
        let rollout = self.rollout_for(instance).await?;
        let is_replaced =
            self.deployed(name).and_then(|it| it.summary.get()).is_some_and(|it| it.is_replaced);
        if is_replaced && !rollout.keeps_old_versions {
            return Ok(Some(format!(
                "this server's version of `{name}` had been replaced when it started; \
                 an operator must stop the servers of the other version, and then start this one again"
            )));
        }
        let (id, is_outdated) = (&instance.id, rollout.is_outdated(&instance.version.id));
        Ok(is_outdated.then(|| {
            let served = self.deployed(name).filter(|it| it.version.id == rollout.current);
            let reason = served.and_then(|it| longer_window(instance.machine(), &it.version.machine));
            let way_out = match (instance.effects.is_empty(), reason) {
                (true, Some(reason)) => {
                    format!("{reason}; an operator can accept that with `vsm migrate FILE {id}`")
                }
                (true, None) => format!("an operator can see why, and move it, with `vsm migrate FILE {id}`"),
                (false, _) => {
                    format!("it has an effect that must end first, or be settled with `vsm resolve {id}`")
                }
            };
            format!(
                "`{name}` has been edited, and this instance has not been moved to the new rules; {way_out}"
            )
        }))
    }

    /// A server that has been overtaken starts instances of the version that is in force.
    pub(super) async fn version_to_start(
        &self,
        machine: &str,
        context: &CallContext,
    ) -> Result<Arc<Version>, Error> {
        let StoredRollout { rollout, .. } =
            self.rollout(machine, &context.project, context.fixed_time).await?;
        let id = if rollout.is_outdated(&context.version) { &rollout.current } else { &context.version };
        self.versions.get(id).await
    }

    pub(super) async fn is_earlier(
        &self,
        version: &Version,
        than: &str,
        context: &CallContext,
    ) -> Result<bool, Error> {
        let stored = self.rollout(&version.machine.name, &context.project, context.fixed_time).await?;
        Ok(stored.rollout.is_earlier(&version.id, than))
    }

    /// For an instance that could not be moved when the server started, or that was made since.
    pub(super) async fn move_to_served_version(&self, instance: &Instance) -> Result<Option<Change>, Error> {
        let deployed = self.deployed(&instance.machine().name);
        let Some(deployed) = deployed.filter(|_| instance.shared.is_some() || !instance.is_finished()) else {
            return Ok(None);
        };
        let rollout = self.rollout_for(instance).await?;
        if rollout.current != deployed.version.id || !rollout.is_outdated(&instance.version.id) {
            return Ok(None);
        }
        let (migration, began) = (deployed.migration(), Instant::now());
        let is_shared = instance.shared.is_some() || deployed.version.machine.has_shared_variables();
        let has_effect =
            instance.holds().any(|it| !it.is_in_doubt) || instance.effects.iter().any(|it| !it.is_in_doubt());
        let planned = if !is_shared {
            self.plan_move(&migration, instance.clone()).await.map(Result::ok)
        } else if has_effect || began < *lock(&deployed.next_move) {
            return Ok(None);
        } else {
            self.plan_together(&migration, Some(&rollout)).await.map(|(change, _)| change)
        };
        match planned {
            Ok(None) if is_shared => {
                *lock(&deployed.next_move) = Instant::now() + BETWEEN_TRIES_TO_MOVE + began.elapsed() * 10;
                Ok(None)
            }
            Err(Error::LostRace) => Ok(None),
            planned => planned,
        }
    }

    /// Lets `vsm migrate` move instances to a version that no server has put in force yet.
    pub(super) async fn announce_version(&self, version: &Version, project: &str) -> Result<(), Error> {
        for fixed_time in [None, Some(0)] {
            loop {
                let stored = self.rollout(&version.machine.name, project, fixed_time).await?;
                let mut next = stored.rollout.clone();
                if next.current != version.id {
                    next.put_last(&version.id);
                }
                if self.replace_rollout(&stored, &next).await? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Puts a deployed version in force, and moves the instances that fit it.
    pub(super) async fn roll_out(self: &Arc<Self>, deployed: &Deployed) -> Result<RolloutSummary, Error> {
        let (machine, own) = (&deployed.version.machine.name, &deployed.version.id);
        let keeps_old_versions = self.keeps_old_versions;
        if self.fixed_time.is_none() && deployed.version.machine.has_shared_variables() {
            self.check_shared_clock(machine, &deployed.project).await?;
        }
        let mut summary =
            RolloutSummary { machine: machine.clone(), keeps_old_versions, ..RolloutSummary::default() };
        let next = loop {
            let stored = self.rollout(machine, &deployed.project, self.fixed_time).await?;
            let before = &stored.rollout;
            let servers = self.servers(&deployed.scope(), self.fixed_time).await?;
            // An earlier version is a rollback only if no server has the present one. Otherwise it is an old replica.
            summary.is_replaced = before.order.contains(own)
                && before.is_earlier(own, &before.current)
                && servers.iter().any(|server| server.version == before.current);
            // `vsm migrate` has moved instances to a version that nobody has served since.
            let is_undone = before.order.last() != Some(own) && servers.is_empty();
            let mut next = Rollout { current: own.clone(), keeps_old_versions, ..before.clone() };
            if summary.is_replaced || (next == *before && next.is_complete && !is_undone) {
                return Ok(summary);
            }
            if before.current != *own || is_undone {
                next.put_last(own);
                next.is_complete = false;
                self.carry_keys(deployed, &next).await?;
            }
            if self.replace_rollout(&stored, &next).await? {
                break next;
            }
        };
        self.move_all(deployed, &next, &mut summary).await?;
        let stored = self.rollout(machine, &deployed.project, self.fixed_time).await?;
        if summary.left == 0 && stored.rollout == next {
            self.replace_rollout(&stored, &Rollout { is_complete: true, ..next }).await?;
        }
        Ok(summary)
    }

    /// Makes every instance hold the key that it has in the new version, so that `start` cannot make a second.
    async fn carry_keys(&self, deployed: &Deployed, next: &Rollout) -> Result<(), Error> {
        let (version, mut claims) = (&deployed.version, HashMap::new());
        let scope = deployed.scope();
        let mut rows =
            Rows::new(&*self.store, Filter { machine: Some(&version.machine.name), ..Filter::default() });
        while let Some(instance) = self.next_earlier(&mut rows, next).await? {
            let old_key = key_record(&scope, &instance.version, &instance.configuration);
            let problem = match carried_key(&scope, &instance, version, &Mapping::default()) {
                Ok(Some(name)) if Some(&name) != old_key.as_ref() => {
                    let holder = match self.store.record(&name).await? {
                        Some(holder) => holder,
                        None => claims.entry(name).or_insert(instance.id.to_string()).clone(),
                    };
                    if *holder == *instance.id {
                        continue;
                    }
                    format!("it would have the same key as `{holder}`")
                }
                Ok(_) => continue,
                Err(problem) => problem,
            };
            // If the old version had no key, anyone could begin afresh already, so the edit loses nothing.
            if old_key.is_some() && self.store.record(&key_carried_name(&instance, version)).await?.is_none()
            {
                return Err(Error::Setup(format!(
                    "the edit to the key of `{}` would let the limits of `{}` begin afresh: {problem}\n\
                     help: move the instances with `vsm migrate FILE` first, or pass `--project NAME` to leave them behind",
                    version.machine.name, instance.id
                )));
            }
        }
        for (name, holder) in claims {
            self.store.keep(Record::permanent(name, holder)).await?;
        }
        Ok(())
    }

    async fn move_all(
        self: &Arc<Self>,
        deployed: &Deployed,
        next: &Rollout,
        summary: &mut RolloutSummary,
    ) -> Result<(), Error> {
        let filter =
            Filter { machine: Some(&deployed.version.machine.name), only_open: true, ..Filter::default() };
        let (mut rows, migration) = (Rows::new(&*self.store, filter), Arc::new(deployed.migration()));
        let together = if self.keeps_old_versions {
            Ok(Moves::new())
        } else {
            self.move_together(&migration, Some(next)).await
        };
        let together = match together {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                tracing::warn!(%error, "the instances that share data cannot be moved");
                summary.left += 1;
                Moves::new()
            }
            together => together?,
        };
        together.values().for_each(|migrated| summary.count(Some(migrated.clone())));
        // Many at once, so that their commits share a disk sync.
        let mut moves = JoinSet::new();
        while let Some(instance) = self.next_earlier(&mut rows, next).await? {
            if together.contains_key(&*instance.id) {
                continue;
            }
            if self.keeps_old_versions
                || instance.shared.is_some()
                || deployed.version.machine.has_shared_variables()
            {
                summary.left += 1;
                continue;
            }
            let (engine, migration) = (self.clone(), migration.clone());
            moves.spawn(async move { engine.migrate(&migration, &instance.id).await });
            if moves.len() >= PAGE_SIZE {
                summary.count(moves.join_next().await.and_then(Result::ok).transpose()?);
            }
        }
        while let Some(joined) = moves.join_next().await {
            summary.count(joined.ok().transpose()?);
        }
        Ok(())
    }

    /// The next instance that this server may move to the version that `rollout` puts in force.
    async fn next_earlier(&self, rows: &mut Rows<'_>, rollout: &Rollout) -> Result<Option<Instance>, Error> {
        while let Some(row) = rows.next().await? {
            match self.read(row).await {
                Ok(Some(it))
                    if self.may_touch(&it) && rollout.is_earlier(&it.version.id, &rollout.current) =>
                {
                    return Ok(Some(it));
                }
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    tracing::warn!(%error, "an instance cannot be moved")
                }
                found => drop(found?),
            }
        }
        Ok(None)
    }

    async fn rollout_for(&self, instance: &Instance) -> Result<Rollout, Error> {
        let fixed_time = if self.is_operators() { instance.fixed_time } else { self.fixed_time };
        Ok(self.rollout(&instance.machine().name, &instance.project, fixed_time).await?.rollout)
    }

    /// A trial under a fixed clock has a rollout of its own, so that it puts nothing in force for real instances.
    pub(crate) async fn rollout(
        &self,
        machine: &str,
        project: &str,
        fixed_time: Option<i64>,
    ) -> Result<StoredRollout, Error> {
        let clock = if fixed_time.is_some() { "fixed" } else { "real" };
        let name = format!("rollout/{}", short_digest([machine, project, clock]));
        let body = self.store.record(&name).await?;
        let rollout = body.as_ref().map(|body| from_stored(&name, body)).transpose()?.unwrap_or_default();
        Ok(StoredRollout { name, body, rollout })
    }

    async fn replace_rollout(&self, stored: &StoredRollout, next: &Rollout) -> Result<bool, Error> {
        let record = Record::permanent(stored.name.clone(), to_stored(next)?);
        Ok(match &stored.body {
            _ if *next == stored.rollout => true,
            Some(body) => self.store.swap(&stored.name, body, Some(record)).await?,
            None => self.store.keep(record).await?,
        })
    }
}

impl Deployed {
    fn migration(&self) -> Migration {
        Migration::new(self.version.clone(), self.project.clone(), self.admission.clone())
    }
}

/// The record that says that `vsm migrate` has dealt with the instance's key, for `version`'s key variables.
pub(super) fn key_carried_name(instance: &Instance, version: &Version) -> String {
    let keys = version.machine.variables.iter().filter(|variable| variable.is_key);
    format!("key-carried/{}/{}", instance.id, short_digest(keys.map(|key| key.field.name.as_str())))
}
