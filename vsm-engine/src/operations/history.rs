//! Reading a journal, and running it again to check it.

use std::sync::Arc;

use vsm_core::eval::{Configuration, Outcome};
use vsm_core::model::TransitionId;
use vsm_core::result::outcome_members;
use vsm_core::script::Step;
use vsm_core::{Json, Machine};

use super::SharedReplays;
use crate::engine::instance::Snapshot;
use crate::engine::journal::link;
use crate::engine::versions::Version;
use crate::engine::{Engine, EntryKind, Error, ErrorKind, LogEntry};
use crate::store::{JournalLine, StoreError};

#[derive(Clone, Debug, Default)]
pub struct Replay {
    pub entries: u64,
    pub steps: u64,
    /// The hash of the last entry. A copy kept elsewhere shows later that the journal was not rewritten.
    pub head: String,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub sequence: i64,
    pub problem: String,
}

/// The instance as the entries so far make it.
#[derive(Default)]
struct Rerun {
    version: Option<Arc<Version>>,
    configuration: Option<Configuration>,
    revision: i64,
    chain: Chain,
}

/// How far a journal's hashes have been followed, and what has been found.
#[derive(Default)]
pub(super) struct Chain {
    pub sequence: i64,
    pub replay: Replay,
}

impl Engine {
    /// One page of an instance's journal, from the sequence number `from`; empty at its end.
    pub async fn log(&self, id: &str, from: i64) -> Result<Vec<LogEntry>, Error> {
        if !crate::engine::is_handle(id) || self.store.load(id).await?.is_none() {
            return Err(Error::UnknownInstance(vsm_core::show::visible(id)));
        }
        let read = |line: &JournalLine| {
            let damaged =
                |problem| StoreError::Damaged(format!("entry {} of `{id}`: {problem}", line.sequence));
            LogEntry::read(line).map_err(damaged)
        };
        Ok(self.store.journal(id, from).await?.iter().map(read).collect::<Result<_, _>>()?)
    }

    /// The id of the data that an instance shares, if any. Its journal has every instance's steps.
    pub async fn shared_journal_of(&self, id: &str) -> Result<Option<String>, Error> {
        match self.load(id).await {
            // The journal of a damaged instance can still be read.
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
            found => Ok(found?.and_then(|instance| instance.shared_id().map(str::to_owned))),
        }
    }

    /// The machine that a journal entry names as its `version`.
    pub async fn machine_of(&self, version: &str) -> Result<Arc<Machine>, Error> {
        Ok(self.versions.get(version).await?.machine.clone())
    }

    /// Checks the chain of hashes, runs every step again with its recorded answers, and compares where
    /// that leads with the stored instance. No host is called.
    pub async fn replay(&self, id: &str) -> Result<Replay, Error> {
        self.replay_with(id, &mut SharedReplays::default()).await
    }

    /// The steps of instances that share data are run again all together. `shared` keeps what came of that, so
    /// that it is done once for them all.
    pub async fn replay_with(&self, id: &str, shared: &mut SharedReplays) -> Result<Replay, Error> {
        let load = || async {
            let mut stored = self.load_known(id).await?;
            if stored.shared.is_none() {
                self.load_whole(&mut stored).await?;
            }
            Ok(stored)
        };
        let stored = self.until_it_wins(None, load).await?;
        let mut rerun = Rerun::default();
        // Entries that are added meanwhile are left for the next replay.
        while rerun.chain.sequence < stored.sequence {
            let page = self.store.journal(id, rerun.chain.sequence + 1).await?;
            let page: Vec<_> = page.into_iter().filter(|line| line.sequence <= stored.sequence).collect();
            if page.is_empty() {
                break;
            }
            for line in page {
                let entry = LogEntry::read(&line);
                rerun.chain.follow(id, &line, entry.as_ref().ok());
                let applied = match entry {
                    Ok(entry) => rerun.apply(self, &entry).await?,
                    Err(problem) => Err(problem),
                };
                applied.unwrap_or_else(|problem| rerun.chain.report(problem));
            }
        }
        if (rerun.chain.sequence, &rerun.chain.replay.head) != (stored.sequence, &stored.head) {
            let last = stored.sequence;
            rerun
                .chain
                .report(format!("the chain is broken: it does not end at the instance's entry {last}"));
        }
        if let Some(shared_id) = stored.shared_id() {
            let problems = self.shared_problems(shared_id, id, shared).await?;
            problems.into_iter().for_each(|problem| rerun.chain.report(problem));
            return Ok(rerun.chain.replay);
        }
        let is_same_version = rerun.version.as_ref().is_some_and(|version| version.id == stored.version.id);
        if !is_same_version
            || rerun.configuration.as_ref() != Some(&stored.configuration)
            || rerun.revision != stored.revision
        {
            rerun.chain.report("the stored instance differs from what its journal leads to".to_owned());
        }
        Ok(rerun.chain.replay)
    }
}

impl Chain {
    pub fn report(&mut self, problem: String) {
        self.replay.findings.push(Finding { sequence: self.sequence, problem });
    }

    pub fn follow(&mut self, id: &str, line: &JournalLine, entry: Option<&LogEntry>) {
        let pruning = entry.filter(|entry| self.sequence == 0 && entry.kind == EntryKind::Pruning);
        let previous = pruning.and_then(|entry| entry.previous.as_ref()).unwrap_or(&self.replay.head);
        let is_linked = link(previous, id, line.sequence, &line.entry) == line.hash;
        let is_next = line.sequence == self.sequence + 1 || pruning.is_some();
        self.sequence = line.sequence;
        if !is_next {
            self.report("the chain is broken: entries before this one are missing".to_owned());
        } else if !is_linked {
            self.report("the chain is broken: this entry or the one before it has been altered".to_owned());
        }
        self.replay.head.clone_from(&line.hash);
        self.replay.entries += 1;
    }
}

impl Rerun {
    /// The inner error says how the replay differs from the journal.
    async fn apply(&mut self, engine: &Engine, entry: &LogEntry) -> Result<Result<(), String>, Error> {
        if let Some(id) = &entry.version {
            match engine.versions.get(id).await {
                Ok(version) => self.version = Some(version),
                Err(Error::Store(StoreError::Damaged(problem))) => return Ok(Err(problem)),
                Err(error) => return Err(error),
            }
        }
        let Some(version) = self.version.clone() else { return Ok(Ok(())) };
        Ok(if version.machine.has_shared_variables() {
            self.chain.replay.steps += u64::from(entry.is_step());
            Ok(())
        } else if entry.is_step() {
            self.step(&version, &entry.json)
        } else if entry.is_checkpoint() {
            self.restore(&version, entry)
        } else {
            Ok(())
        })
    }

    fn step(&mut self, version: &Version, entry: &Json) -> Result<(), String> {
        let (machine, step) = (&*version.machine, Step::from_json(entry).map_err(|error| error.to_string())?);
        let outcome = step.play(machine, self.configuration.as_ref(), 0);
        if let Outcome::Ok(commit) = &outcome {
            (self.configuration, self.revision) = (Some(commit.configuration.clone()), self.revision + 1);
        }
        self.chain.replay.steps += 1;
        compare(machine, &step, entry, &outcome, self.configuration.as_ref())
    }

    fn restore(&mut self, version: &Version, entry: &LogEntry) -> Result<(), String> {
        let configuration = snapshot_in(&entry.json)?.read(&version.machine)?;
        (self.configuration, self.revision) = (Some(configuration), entry.revision);
        Ok(())
    }
}

pub(super) fn snapshot_in(checkpoint: &Json) -> Result<Snapshot, String> {
    let written = checkpoint.get("configuration").unwrap_or(&Json::Null).to_string();
    serde_json::from_str(&written).map_err(|error| error.to_string())
}

/// Says how a step that has been run again, and has led to `after`, differs from its entry.
pub(super) fn compare(
    machine: &Machine,
    step: &Step,
    entry: &Json,
    outcome: &Outcome,
    after: Option<&Configuration>,
) -> Result<(), String> {
    let transition = machine.transition_named(&step.call).unwrap_or(TransitionId::START);
    let mut result = outcome_members(machine, transition, outcome);
    result.push(("state".to_owned(), after.map(|after| machine[after.state].name.as_str()).into()));
    let result = Json::Object(result);
    // Messages are left out, since their wording is free to improve.
    for name in ["outcome", "code", "reply", "failed", "properties", "state"] {
        let [recorded, replayed] = [entry, &result].map(|json| json.get(name).unwrap_or(&Json::Null));
        if recorded != replayed {
            let call = &step.call;
            return Err(format!("`{call}` was recorded with {name} {recorded}, and now gives {replayed}"));
        }
    }
    Ok(())
}
