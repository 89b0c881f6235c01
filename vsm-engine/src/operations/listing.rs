//! What `vsm instances` shows. No machine is compiled for it, so it works on any instance whose row can be read.

use std::collections::HashMap;

use vsm_core::Json;

use crate::engine::instance::Body;
use crate::engine::rollout::Rollout;
use crate::engine::shared::shared_id;
use crate::engine::{Engine, Error};
use crate::store::{Filter, Rows};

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
    rows: Rows<'e>,
    /// By machine, project and whether the clock is fixed.
    rollouts: HashMap<(String, String, bool), Rollout>,
}

impl Engine {
    /// In order of id.
    pub fn instances<'e>(&'e self, machine: Option<&'e str>) -> Instances<'e> {
        let rows = Rows::new(&*self.store, Filter { machine, ..Filter::default() });
        Instances { engine: self, rows, rollouts: HashMap::new() }
    }
}

impl Instances<'_> {
    /// The inner error is that of one instance that cannot be read. The others can still be gone through.
    pub async fn next(&mut self) -> Result<Option<Result<Summary, Error>>, Error> {
        let Some(row) = self.rows.next().await? else { return Ok(None) };
        let body = match Body::of(&row) {
            Ok(body) => body,
            Err(error) => return Ok(Some(Err(error.into()))),
        };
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
        Ok(Some(Ok(Summary {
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
        })))
    }
}
