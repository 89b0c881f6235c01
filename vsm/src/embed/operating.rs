//! What an operator does with the `vsm` command, from Rust. None of it asks who is calling, and it shows hidden data.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use vsm_core::show::visible;
use vsm_engine::engine::{Committed, Engine};
use vsm_engine::operations;

use super::{LogEntry, Mapping, Migrated, Selection, Summary, Toolbox, failure};
use crate::{Error, ErrorKind, Json};

const LONG_WAIT: Duration = Duration::from_secs(3600);

/// The instances that a [`Selection`] takes, in order of handle. It reads the store a page at a time.
pub struct Instances<'t>(operations::Instances<'t>);

/// An instance's journal, from its first entry on.
pub struct Journal {
    engine: Arc<Engine>,
    instance: String,
    page: VecDeque<LogEntry>,
    /// The sequence number of the last entry that was given.
    seen: i64,
}

/// The journal entries that this process writes, on any instance.
pub struct Events {
    engine: Arc<Engine>,
    commits: Receiver<Committed>,
}

/// A step, a refusal, a question or a doubt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The machine's name.
    pub machine: String,
    /// The instance's handle.
    pub instance: String,
    /// What its journal says.
    pub entry: LogEntry,
}

impl Toolbox {
    /// As `vsm instances`, for the instances that this toolbox serves.
    pub fn instances<'t>(&'t self, selection: &'t Selection) -> Result<Instances<'t>, Error> {
        let engine = self.engine()?;
        let is_chosen = |machine: &&Arc<vsm_core::Machine>| {
            selection.machine.as_ref().is_none_or(|name| *name == machine.name)
        };
        if engine.machines().find(is_chosen).is_none() {
            let name = visible(selection.machine.as_deref().unwrap_or_default());
            return Err(Error::new(ErrorKind::BadInput, format!("no machine `{name}` is being served")));
        }
        // An earlier version may have had other states, so only a near miss is an error.
        let states =
            || engine.machines().flat_map(|machine| &machine.states).map(|state| state.name.as_str());
        if let Some(state) = selection.state.as_deref().filter(|state| states().all(|known| known != *state))
            && let Some(meant) = vsm_core::spelling::closest(state, states())
        {
            return Err(Error::new(
                ErrorKind::BadInput,
                format!("there is no state `{}`\nhelp: did you mean `{meant}`?", visible(state)),
            ));
        }
        Ok(Instances(engine.instances(selection)))
    }

    /// The handle of the instance with this key, which is an object with a member for each `#[key]` variable.
    pub async fn find(&self, machine: &str, key: impl Into<Json>) -> Result<Option<String>, Error> {
        self.engine()?.holder_of_key(machine, &key.into()).await.map_err(failure)
    }

    /// As `vsm log`.
    pub fn journal(&self, instance: &str) -> Result<Journal, Error> {
        Ok(Journal {
            engine: self.engine()?.clone(),
            instance: instance.to_owned(),
            page: VecDeque::new(),
            seen: 0,
        })
    }

    /// Subscribes to what this process does from now on. For another replica's steps too, [follow](Journal::follow) a journal.
    pub fn events(&self) -> Events {
        Events { engine: self.0.engine.clone(), commits: self.0.engine.commits() }
    }

    /// As `vsm migrate`: moves each instance of `machine` to the version that is served, where its proof covers them.
    pub async fn migrate(&self, machine: &str, mapping: Mapping) -> Result<Vec<(String, Migrated)>, Error> {
        self.migrate_all(machine, mapping, false).await
    }

    /// What [`migrate`](Self::migrate) would do.
    pub async fn preview_migration(
        &self,
        machine: &str,
        mapping: Mapping,
    ) -> Result<Vec<(String, Migrated)>, Error> {
        self.migrate_all(machine, mapping, true).await
    }

    /// Moves on the [test clock](super::Builder::test_clock). A timer that is then due fires soon, and before any look at its instance.
    pub fn advance_clock(&self, by: Duration) -> Result<(), Error> {
        let is_moved = self.0.engine.advance_clock(crate::Duration::from(by).milliseconds);
        is_moved.then_some(()).ok_or_else(|| {
            Error::new(
                ErrorKind::Setup,
                "this toolbox is on real time\nhelp: give the builder a `test_clock`",
            )
        })
    }

    async fn migrate_all(
        &self,
        machine: &str,
        mapping: Mapping,
        is_dry_run: bool,
    ) -> Result<Vec<(String, Migrated)>, Error> {
        let (engine, selection) = (self.engine()?, Selection::default().machine(machine));
        let migration = engine.migration_to_served(machine, mapping, is_dry_run).map_err(failure)?;
        let (mut instances, mut moves) = (self.instances(&selection)?, Vec::new());
        while let Some(Summary { id, .. }) = instances.next().await? {
            match engine.migrate(&migration, &id).await.map_err(failure)? {
                Migrated::AlreadyThere => {}
                migrated => moves.push((id, migrated)),
            }
        }
        Ok(moves)
    }
}

impl Instances<'_> {
    /// After an error about one damaged instance, it can go on to the others.
    pub async fn next(&mut self) -> Result<Option<Summary>, Error> {
        self.0.next().await.and_then(Option::transpose).map_err(failure)
    }
}

impl Journal {
    /// Goes on after the entry with this `sequence`, as a follower does after a restart.
    #[must_use]
    pub fn after(self, sequence: i64) -> Self {
        Self { seen: sequence, page: VecDeque::new(), ..self }
    }

    /// `None` at its end so far.
    pub async fn next(&mut self) -> Result<Option<LogEntry>, Error> {
        if self.page.is_empty() {
            // The log itself reads any project's.
            if self.engine.load(&self.instance).await.map_err(failure)?.is_none() {
                return Err(Error::new(
                    ErrorKind::BadInput,
                    format!("there is no instance `{}`", visible(&self.instance)),
                ));
            }
            self.page =
                self.engine.log(&self.instance, self.seen.saturating_add(1)).await.map_err(failure)?.into();
        }
        Ok(self.page.pop_front().inspect(|entry| self.seen = entry.sequence))
    }

    /// Waits at the end for the next entry, whichever process writes it. `None` once the toolbox is closed.
    pub async fn follow(&mut self) -> Result<Option<LogEntry>, Error> {
        loop {
            let entry = self.next().await?;
            if entry.is_some() || self.engine.is_closing() {
                return Ok(entry);
            }
            self.engine.subscribe(&self.instance, self.seen).next(LONG_WAIT).await.map_err(failure)?;
        }
    }
}

impl Events {
    /// `None` once the toolbox is closed. A reader that falls 1,024 behind gets an error, and can then go on.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        let committed = tokio::select! {
            biased;
            committed = self.commits.recv() => committed,
            () = self.engine.closing() => return Ok(None),
        };
        let Committed { machine, instance, sequence } = match committed {
            Ok(committed) => committed,
            Err(RecvError::Closed) => return Ok(None),
            Err(RecvError::Lagged(count)) => {
                return Err(Error::new(
                    ErrorKind::Store,
                    format!("{count} events were not read in time; the journals have them"),
                ));
            }
        };
        let entry = self.engine.log(&instance, sequence).await.map_err(failure)?.into_iter().next();
        let entry =
            entry.ok_or_else(|| Error::new(ErrorKind::Store, "an event has been pruned from its journal"))?;
        Ok(Some(Event { machine, instance: instance.to_string(), entry }))
    }
}

impl fmt::Debug for Instances<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instances").finish_non_exhaustive()
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("instance", &self.instance).finish_non_exhaustive()
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
