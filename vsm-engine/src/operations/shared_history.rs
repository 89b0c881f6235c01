//! Running the journal of shared data again. It has every entry of every instance that shares it, in their order.

use std::collections::HashMap;
use std::sync::Arc;

use vsm_core::eval::{Configuration, Instances, Outcome};
use vsm_core::script::Step;
use vsm_core::{Json, Machine};

use super::history::{Chain, compare, snapshot_in};
use crate::engine::instance::Snapshot;
use crate::engine::versions::Version;
use crate::engine::{Engine, Error, Instance, LogEntry};

/// By the id of the shared data: each problem, with the instance that it is about, unless it is about them all.
#[derive(Default)]
pub struct SharedReplays(HashMap<String, Vec<(Option<String>, String)>>);

/// The instances as the entries so far make them.
#[derive(Default)]
struct Rerun {
    version: Option<Arc<Version>>,
    instances: Instances,
    members: HashMap<String, Member>,
}

struct Member {
    position: usize,
    revision: i64,
    /// The number and hash of the last entry in its own journal.
    last: (Json, Json),
}

impl Engine {
    pub(super) async fn shared_problems(
        &self,
        shared: &str,
        instance: &str,
        known: &mut SharedReplays,
    ) -> Result<Vec<String>, Error> {
        if !known.0.contains_key(shared) {
            known.0.insert(shared.to_owned(), self.replay_shared(shared).await?);
        }
        let all = known.0.get(shared).into_iter().flatten();
        let about_it = all.filter(|(about, _)| about.as_ref().is_none_or(|about| about == instance));
        Ok(about_it.map(|(_, problem)| problem.clone()).collect())
    }

    async fn replay_shared(&self, id: &str) -> Result<Vec<(Option<String>, String)>, Error> {
        let load = || async { self.group_of(self.holder(id).await?).await };
        let group = self.until_it_wins(Some(id), load).await?;
        let (last, head) = group.shared.map(|shared| (shared.sequence, shared.body.head)).unwrap_or_default();
        let (mut chain, mut rerun) = (Chain::default(), Rerun::default());
        // Entries that are added meanwhile are left for the next replay.
        while let page @ [first, ..] = &self.store.journal(id, chain.sequence + 1).await?[..]
            && first.sequence <= last
        {
            for line in page.iter().filter(|line| line.sequence <= last) {
                let entry = LogEntry::read(line);
                chain.follow(id, line, entry.as_ref().ok());
                let version = match entry.as_ref().ok().and_then(|entry| entry.version.as_deref()) {
                    Some(version) => Some(self.versions.get(version).await?),
                    None => None,
                };
                entry
                    .and_then(|entry| rerun.apply(&entry, version))
                    .unwrap_or_else(|problem| chain.report(problem));
            }
        }
        if (chain.sequence, &chain.replay.head) != (last, &head) {
            chain.report(format!("the chain is broken: it does not end at entry {last}"));
        }
        let findings = chain.replay.findings.into_iter();
        let findings = findings.map(|it| (None, format!("entry {} of `{id}`: {}", it.sequence, it.problem)));
        let differing = group.instances.iter().filter(|stored| !rerun.leads_to(stored));
        let problem = format!(
            "the stored instance or its shared data differs from what the journal of `{id}` leads to"
        );
        Ok(findings.chain(differing.map(|it| (Some(it.id.to_string()), problem.clone()))).collect())
    }
}

impl Rerun {
    fn apply(&mut self, entry: &LogEntry, version: Option<Arc<Version>>) -> Result<(), String> {
        if let Some(version) = version.filter(|new| self.version.as_ref().is_none_or(|old| old.id != new.id))
        {
            *self = Self { version: Some(version), ..Self::default() };
        }
        let Some(version) = self.version.clone() else { return Ok(()) };
        let Some(id) = &entry.instance else { return self.restore(&version, &entry.json) };
        let compared = if entry.is_step() { self.step(&version, id, &entry.json) } else { Ok(()) };
        if let Some(member) = self.members.get_mut(id) {
            member.last = (get(&entry.json, "instance_sequence"), get(&entry.json, "instance_hash"));
        }
        compared
    }

    fn step(&mut self, version: &Version, id: &str, entry: &Json) -> Result<(), String> {
        let (machine, step) = (&*version.machine, Step::from_json(entry).map_err(|error| error.to_string())?);
        let position = self.members.get(id).map(|member| member.position);
        let mut outcome = step.play(machine, self.instances.get(machine, position).as_ref(), 0);
        if let (Some(position), Outcome::Ok(_)) =
            (self.instances.commit(machine, position, &mut outcome), &outcome)
        {
            let new = Member { position, revision: 0, last: Default::default() };
            self.members.entry(id.to_owned()).or_insert(new).revision += 1;
        }
        let after =
            self.members.get(id).and_then(|member| self.instances.get(machine, Some(member.position)));
        compare(machine, &step, entry, &outcome, after.as_ref())
    }

    fn restore(&mut self, version: &Version, checkpoint: &Json) -> Result<(), String> {
        self.members.clear();
        for (position, (id, member)) in members_in(checkpoint).iter().enumerate() {
            let last = (get(member, "sequence"), get(member, "hash"));
            self.members.insert(id.clone(), Member { position, revision: number(member, "revision")?, last });
        }
        let all = configurations_in(&version.machine, checkpoint)?.into_iter().map(|(_, it)| it);
        self.instances = Instances::of(&version.machine, all.collect());
        Ok(())
    }

    fn leads_to(&self, stored: &Instance) -> bool {
        let Some(Member { position, revision, last: (sequence, hash) }) = self.members.get(&*stored.id)
        else {
            return false;
        };
        // Pruning an instance's own journal adds an entry to that alone.
        let is_same_entry = *sequence != Json::number(stored.sequence) || hash.as_str() == Some(&stored.head);
        self.version.as_ref().is_some_and(|version| version.id == stored.version.id)
            && self.instances.get(stored.machine(), Some(*position)).as_ref() == Some(&stored.configuration)
            && *revision == stored.revision
            && is_same_entry
    }
}

/// The instances in a checkpoint of shared data. The first has that data.
pub(super) fn configurations_in(
    machine: &Machine,
    checkpoint: &Json,
) -> Result<Vec<(String, Configuration)>, String> {
    let mut all = Vec::new();
    for (id, member) in members_in(checkpoint) {
        let mut snapshot: Snapshot = snapshot_in(member)?;
        if all.is_empty() {
            snapshot.data =
                Json::Object([snapshot.data.members(), get(checkpoint, "data").members()].concat());
            snapshot.now = number(checkpoint, "now")?;
        }
        all.push((id.clone(), snapshot.read(machine)?));
    }
    Ok(all)
}

fn members_in(checkpoint: &Json) -> &[(String, Json)] {
    checkpoint.get("instances").map_or(&[], Json::members)
}

fn number(json: &Json, name: &str) -> Result<i64, String> {
    get(json, name).to_string().parse().map_err(|it| format!("`{name}`: {it}"))
}

fn get(json: &Json, name: &str) -> Json {
    json.get(name).cloned().unwrap_or_default()
}
