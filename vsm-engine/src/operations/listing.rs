//! What `vsm instances` shows. No machine is compiled for it, so it works on any instance whose row can be read.

use std::collections::{BTreeSet, HashMap};

use vsm_core::Json;

use crate::engine::instance::Body;
use crate::engine::rollout::Rollout;
use crate::engine::shared::shared_id;
use crate::engine::{Engine, Error, ErrorKind};
use crate::store::{Filter, Row, Rows};

/// Which instances to list. The default is all of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Selection {
    pub machine: Option<String>,
    pub state: Option<String>,
    pub owner: Option<String>,
    pub is_in_doubt: bool,
    pub is_stranded: bool,
    /// Only those with a later id than this.
    pub after: String,
}

/// An instance as an operator sees it, hidden data included.
#[derive(Clone, Debug)]
pub struct Summary {
    pub id: String,
    pub machine: String,
    pub project: String,
    pub version: String,
    pub owner: String,
    pub state: String,
    pub is_finished: bool,
    pub revision: i64,
    /// The time of its last step.
    pub stepped_at: i64,
    /// Its own, without open collections.
    pub data: Json,
    /// How many keys each of its open collections has in use, if any.
    pub keys: Vec<(String, u64)>,
    /// The id of the data that its machine shares, if it has any.
    pub shared: String,
    /// Those in doubt first.
    pub effects: Vec<EffectStatus>,
    /// The timers of its state whose last firing was refused.
    pub refused_timers: Vec<String>,
    /// Whether it has been left on an earlier version, and so runs no effect.
    pub needs_migration: bool,
}

/// An effect that is under way or in doubt.
#[derive(Clone, Debug)]
pub struct EffectStatus {
    pub name: String,
    pub arguments: Json,
    pub idempotency_key: String,
    /// Why its outcome is unknown; `None` while a live process is performing it.
    pub doubt: Option<String>,
}

pub struct Instances<'e> {
    engine: &'e Engine,
    selection: &'e Selection,
    rows: Rows<'e>,
    /// By machine, project and whether the clock is fixed.
    rollouts: HashMap<(String, String, bool), Rollout>,
}

impl Selection {
    /// Only those of this machine.
    pub fn machine(self, name: impl Into<String>) -> Self {
        Self { machine: Some(name.into()), ..self }
    }

    /// Only those in this state.
    pub fn state(self, name: impl Into<String>) -> Self {
        Self { state: Some(name.into()), ..self }
    }

    /// Only those that this caller started.
    pub fn owner(self, name: impl Into<String>) -> Self {
        Self { owner: Some(name.into()), ..self }
    }

    /// Only those with an effect that waits to be resolved.
    pub fn in_doubt(self) -> Self {
        Self { is_in_doubt: true, ..self }
    }

    /// Only those that wait for a migration or a rewind, or have a timer that was refused.
    pub fn stranded(self) -> Self {
        Self { is_stranded: true, ..self }
    }

    fn takes(&self, summary: &Summary) -> bool {
        self.state.as_ref().is_none_or(|state| *state == summary.state)
            && (!self.is_in_doubt || summary.effects.iter().any(|effect| effect.doubt.is_some()))
            && (!self.is_stranded || summary.is_stranded())
    }
}

impl Summary {
    /// Whether it waits for a migration or a rewind, or has a timer that was refused.
    pub fn is_stranded(&self) -> bool {
        self.needs_migration || self.is_ahead() || !self.refused_timers.is_empty()
    }

    /// Whether its clock once jumped ahead, by more than replicas' clocks may differ.
    pub fn is_ahead(&self) -> bool {
        !self.is_finished && self.stepped_at > crate::wall_clock() + 60_000
    }
}

impl Engine {
    /// The roles of the machines that have been served from the store, each in its latest version.
    pub async fn known_roles(&self) -> Result<BTreeSet<String>, Error> {
        let mut roles = BTreeSet::new();
        for project in self.projects().await? {
            let machine = self.machine_of(&project.version).await?;
            roles.extend(machine.roles.iter().map(|role| role.name.clone()));
        }
        Ok(roles)
    }

    /// `None` also for an instance that a server does not serve.
    pub async fn summary_of(&self, id: &str) -> Result<Option<Summary>, Error> {
        let row = if self.load(id).await?.is_some() { self.store.load(id).await? } else { None };
        let Some(row) = row else { return Ok(None) };
        self.instances(&Selection::default()).selected(row).await
    }

    /// In order of id. A server lists only the instances that it serves.
    pub fn instances<'e>(&'e self, selection: &'e Selection) -> Instances<'e> {
        let (machine, owner) = (selection.machine.as_deref(), selection.owner.as_deref());
        let rows =
            Rows::new(&*self.store, Filter { machine, owner, after: &selection.after, ..Filter::default() });
        Instances { engine: self, selection, rows, rollouts: HashMap::new() }
    }
}

impl Instances<'_> {
    /// The inner error is that of one instance that cannot be read. The others can still be gone through.
    pub async fn next(&mut self) -> Result<Option<Result<Summary, Error>>, Error> {
        while let Some(row) = self.rows.next().await? {
            match self.selected(row).await.transpose() {
                None => {}
                Some(Err(error)) if error.kind() != ErrorKind::Damaged => return Err(error),
                found => return Ok(found),
            }
        }
        Ok(None)
    }

    /// `None` if the instance is not wanted, or is gone.
    async fn selected(&mut self, mut row: Row) -> Result<Option<Summary>, Error> {
        loop {
            let mut body = Body::of(&row)?;
            if !self.engine.covers(&row.machine, body.project()) {
                return Ok(None);
            }
            let (paged, sequence) = (std::mem::take(&mut body.paged), row.sequence);
            let mut summary = self.summary(row, body).await?;
            if !self.selection.takes(&summary) {
                return Ok(None);
            }
            match self.engine.add_pages_to_data((&summary.id, sequence), &mut summary.data, &paged).await {
                Err(Error::LostRace) => {}
                added => return added.map(|()| Some(summary)),
            }
            let Some(later) = self.engine.store.load(&summary.id).await? else { return Ok(None) };
            row = later;
        }
    }

    async fn summary(&mut self, row: Row, body: Body) -> Result<Summary, Error> {
        let mut effects = Vec::new();
        for effect in &body.effects {
            effects.push(EffectStatus {
                name: effect.name.clone(),
                arguments: effect.arguments.clone(),
                idempotency_key: effect.key.clone(),
                doubt: self.engine.doubt(effect).await?,
            });
        }
        effects.sort_by_key(|effect| effect.doubt.is_none());
        let key = (row.machine.clone(), body.project().to_owned(), body.fixed_time.is_some());
        if !self.rollouts.contains_key(&key) {
            let stored = self.engine.rollout(&key.0, &key.1, body.fixed_time).await?;
            self.rollouts.insert(key.clone(), stored.rollout);
        }
        let is_outdated = self.rollouts.get(&key).is_some_and(|rollout| rollout.is_outdated(&body.version));
        Ok(Summary {
            shared: shared_id(&key.0, &key.1),
            keys: body.collections.into_iter().map(|(name, it)| (name, it.keys)).collect(),
            id: row.id,
            machine: row.machine,
            project: key.1,
            version: body.version,
            owner: row.owner,
            state: body.configuration.state,
            is_finished: row.is_finished,
            revision: body.revision,
            stepped_at: body.configuration.now,
            data: body.configuration.data,
            effects,
            refused_timers: body.timers.refused(),
            needs_migration: is_outdated && !row.is_finished,
        })
    }
}
