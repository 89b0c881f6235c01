//! The data that a machine's instances share, with their clock and their pending effects.
//!
//! It has a row and a journal of its own. Every commit of such an instance is also a commit of that row, so all
//! their steps have one order, and each has seen the one before.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vsm_core::eval::{self, Configuration, Fault};
use vsm_core::json::Reader;
use vsm_core::{Json, Machine};

use super::claims::Forecast;
use super::collections::{Collections, ItemWrites};
use super::instance::{Body, Instance};
use super::projects::scope;
use super::tallies::PagedTallies;
use super::versions::Version;
use super::{Engine, Error};
use crate::digest::short_digest;
use crate::format::{from_stored, to_stored};
use crate::store::{Filter, NO_MACHINE, Row, Rows, StoreError};

/// In milliseconds: how far the clocks of replicas may differ without a warning.
const LARGEST_CLOCK_SKEW: i64 = 60_000;

#[derive(Clone)]
pub(crate) struct Shared {
    pub id: String,
    /// 0 until it is first written.
    pub sequence: i64,
    pub body: SharedBody,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SharedBody {
    pub machine: String,
    pub project: String,
    /// Every instance that has shared variables is on this version. It may be one that has none.
    pub version: String,
    pub fixed_time: Option<i64>,
    pub head: String,
    /// The time of the last step of any instance.
    pub now: i64,
    /// The shared variables that are not open collections.
    pub data: Json,
    pub collections: Collections,
    #[serde(default, skip_serializing_if = "PagedTallies::is_empty")]
    pub paged: PagedTallies,
    pub holds: Vec<Hold>,
}

/// A pending effect, as the other instances see it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub instance: String,
    /// The effect's idempotency key.
    pub key: String,
    pub name: String,
    pub is_in_doubt: bool,
    pub begun: i64,
    pub forecast: Forecast,
}

pub(crate) fn shared_id(machine: &str, project: &str) -> String {
    format!("shared_{}", short_digest([scope(machine, project).as_str()]))
}

impl Shared {
    pub fn of(row: Row) -> Result<Self, StoreError> {
        Ok(Self { body: from_stored(&row.id, &row.body)?, id: row.id, sequence: row.sequence })
    }

    /// Takes in the instance's shared variables and its clock.
    pub(super) fn take_data(
        &mut self,
        instance: &mut Instance,
        items: &mut ItemWrites,
    ) -> Result<(), StoreError> {
        let (data, body) = ((&*instance.version.machine, &mut instance.configuration), &mut self.body);
        body.data = Json::Object(items.data_for_row(data, true, &mut body.paged)?);
        (body.now, body.fixed_time) = (instance.configuration.now, instance.fixed_time);
        body.version.clone_from(&instance.version.id);
        Ok(())
    }

    pub(super) fn take_holds(&mut self, instance: &Instance) {
        self.body.holds.retain(|hold| hold.instance != *instance.id);
        let effects = instance.effects.iter().filter(|_| instance.machine().has_shared_variables());
        self.body.holds.extend(effects.map(|effect| Hold {
            instance: instance.id.to_string(),
            key: effect.key.clone(),
            name: effect.name.clone(),
            is_in_doubt: effect.is_in_doubt(),
            begun: effect.begun(),
            forecast: Forecast { claim: effect.forecast.claim.shared(), ..effect.forecast },
        }));
    }

    pub(super) fn to_row(&self) -> Result<Row, StoreError> {
        let (id, machine, body) = (self.id.clone(), NO_MACHINE.to_owned(), to_stored(&self.body)?);
        Ok(Row { id, machine, is_finished: true, sequence: self.sequence, body, ..Row::default() })
    }
}

impl Instance {
    /// The id of the journal that has the steps of all instances that share data with this one.
    pub fn shared_id(&self) -> Option<&str> {
        self.shared.as_ref().map(|shared| shared.id.as_str())
    }

    /// The pending effects of the other instances.
    pub(super) fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.shared.iter().flat_map(|shared| &shared.body.holds).filter(|hold| hold.instance != *self.id)
    }

    /// Its configuration with constants in place of the shared data, which may be large.
    pub(crate) fn own_configuration(&self) -> Configuration {
        let mut own = self.configuration.clone();
        own.take_shared(self.machine(), &Configuration::initial(self.machine()));
        own
    }

    /// `outcome`, or a fault if it breaks an invariant of one of the `others` that have been loaded.
    pub(super) fn judge_for_others(&self, outcome: eval::Outcome) -> eval::Outcome {
        let eval::Outcome::Ok(commit) = &outcome else { return outcome };
        let breaches = eval::breaches_for_others(self.machine(), &self.others, &commit.configuration);
        if breaches.is_empty() { outcome } else { eval::Outcome::Fault(Fault { breaches, attempted: None }) }
    }
}

impl Engine {
    pub(crate) async fn load_shared(&self, machine: &str, project: &str) -> Result<Shared, Error> {
        let id = shared_id(machine, project);
        let Some(row) = self.store.load(&id).await? else {
            let body =
                SharedBody { machine: machine.into(), project: project.into(), ..SharedBody::default() };
            return Ok(Shared { id, sequence: 0, body });
        };
        Ok(Shared::of(row)?)
    }

    /// An instance that has not started, and only carries the shared data.
    pub(crate) async fn blank_sharing(
        &self,
        version: Arc<Version>,
        shared: Shared,
    ) -> Result<Instance, Error> {
        let mut blank = Instance::blank(version, &shared.body.project, "");
        self.attach(&mut blank, shared).await.map(|()| blank)
    }

    /// Gives the instance the shared data as it is stored. The variables have their constants if none is.
    pub(super) async fn attach(&self, instance: &mut Instance, shared: Shared) -> Result<(), Error> {
        let version = instance.version.clone();
        let machine = &*version.machine;
        let stored = || {
            machine
                .variable_ids()
                .filter(|&id| machine[id].is_shared && machine[id].field.ty.as_open().is_none())
        };
        let values = Reader::for_caller(machine).fields(
            "data",
            &shared.body.data,
            stored().map(|id| &machine[id].field),
        );
        let values =
            values.map_err(|problems| StoreError::Damaged(format!("`{}`: {problems}", shared.id)))?;
        stored().zip(values).for_each(|(id, value)| instance.configuration.variables[id.index()] = value);
        let data = (machine, &mut instance.configuration);
        self.load_tallies((&shared.id, shared.sequence), &shared.body.paged, data).await?;
        instance.configuration.now = instance.stepped_at.max(shared.body.now);
        if shared.body.version == version.id {
            instance.fixed_time = shared.body.fixed_time;
        }
        instance.shared = Some(Arc::new(shared));
        instance.forget_keys(|id| machine[id].is_shared);
        Ok(())
    }

    /// For a server on real time. While the shared clock is in the future, no tally lapses and no timer is due.
    pub(super) async fn check_shared_clock(&self, machine: &str, project: &str) -> Result<(), Error> {
        let body = self.load_shared(machine, project).await?.body;
        let help = "put it back with `vsm rewind` on any of the instances";
        match body.fixed_time {
            _ if body.now <= self.now().saturating_add(LARGEST_CLOCK_SKEW) => {}
            Some(_) => {
                return Err(Error::Setup(format!(
                    "a trial with `--clock` has left the shared clock of `{machine}` in the future\n\
                     help: begin afresh with another `--store` or `--project`, or {help}"
                )));
            }
            // Real instances must still be served, and their limits err on the strict side.
            None => {
                tracing::warn!(machine, "the shared clock is in the future, so time stands still; {help}")
            }
        }
        Ok(())
    }

    /// The version of the instances that share this data; `None` if none do.
    pub(crate) async fn sharing_version(&self, shared: &Shared) -> Result<Option<Arc<Version>>, Error> {
        let version =
            if shared.sequence > 0 { Some(self.versions.get(&shared.body.version).await?) } else { None };
        Ok(version.filter(|version| version.machine.has_shared_variables()))
    }

    /// Gives a stored instance the shared data as it is now, unless the instance itself has changed.
    pub(super) async fn refresh_shared(&self, instance: &mut Instance) -> Result<(), Error> {
        let shared = self.load_shared(&instance.machine().name, &instance.project).await?;
        self.check_unchanged(&instance.id, instance.sequence).await?;
        if shared.body.version != instance.version.id {
            let problem = format!("the shared data of `{}` is missing, or of another version", instance.id);
            return Err(StoreError::Damaged(problem).into());
        }
        self.attach(instance, shared).await
    }

    /// One of the other instances, with the shared data that `beside` has.
    pub(super) async fn read_beside(
        &self,
        beside: &Instance,
        row: Row,
        body: Body,
    ) -> Result<Instance, Error> {
        let mut other = self.read_own(&row, body).await?;
        if other.version.id != beside.version.id {
            return Err(Error::LostRace);
        }
        other.configuration.take_shared(beside.machine(), &beside.configuration);
        (other.shared, other.fixed_time) = (beside.shared.clone(), beside.fixed_time);
        Ok(other)
    }

    /// All the other instances that share its data, with their own collections whole.
    pub(crate) async fn members_beside(&self, instance: &Instance) -> Result<Vec<Instance>, Error> {
        let Some(shared) = &instance.shared else { return Ok(Vec::new()) };
        let (machine, mut members): (&Machine, _) = (instance.machine(), Vec::new());
        let mut rows = Rows::new(&*self.store, Filter { machine: Some(&machine.name), ..Filter::default() });
        while let Some(row) = rows.next().await? {
            let body = Body::of(&row)?;
            if row.id != *instance.id
                && body.version == instance.version.id
                && body.project() == &*instance.project
            {
                let mut member = self.read_beside(instance, row, body).await?;
                self.load_whole(&mut member).await?;
                members.push(member);
            }
        }
        self.check_unchanged(&shared.id, shared.sequence).await?;
        Ok(members)
    }
}
