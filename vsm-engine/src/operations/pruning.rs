//! Deleting instances, without ever freeing a key; and deleting keys of open collections.

use std::sync::Arc;

use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{PredicateKind, TransitionId, VariableId};
use vsm_core::{Json, Machine, Type, Value, eval};

use crate::engine::collections::{ItemWrites, open_variables, read_key};
use crate::engine::commit::Writes;
use crate::engine::group::{Group, configurations};
use crate::engine::journal::{Entry, EntryKind};
use crate::engine::start::gate_instance_name;
use crate::engine::{Admission, Engine, Error, Instance};

/// Which keys of a collection to give their initial value again.
pub enum KeySelection {
    Named(Vec<Json>),
    /// Those whose last change was no later than this.
    UnchangedSince(i64),
}

impl Engine {
    /// Deletes an instance that has ended, and says whether there was anything to delete.
    ///
    /// An instance with a key loses only its history, since `start` must go on finding it. So does one that shares
    /// data, unless [`Engine::remove_sharing`] can spare it. A gate's instance is left alone.
    pub async fn prune(&self, id: &str, is_dry_run: bool) -> Result<bool, Error> {
        let attempt = || async {
            let Some(mut instance) = self.load(id).await? else { return Ok(false) };
            if !instance.is_finished()
                || self.is_pruned(&instance).await?
                || self.is_behind_gate(&instance).await?
            {
                return Ok(false);
            }
            if is_dry_run {
                return Ok(true);
            }
            if !instance.holds_key && instance.shared.is_none() {
                return if self.remove(&instance).await? { Ok(true) } else { Err(Error::LostRace) };
            }
            self.load_own_whole(&mut instance).await?;
            let entry = Entry::checkpoint(EntryKind::Pruning, &instance);
            self.commit_or_retry(&self.change(instance, entry, Writes::default())?).await.map(|()| true)
        };
        self.until_it_wins(None, attempt).await
    }

    /// Deletes an instance if its last step is still the one at `stepped_at`, and says whether it did. It may be
    /// a gate's, or unfinished. It is kept if it has a key or a pending effect, or a timer could still fire.
    pub async fn discard(&self, id: &str, stepped_at: i64, is_dry_run: bool) -> Result<bool, Error> {
        let Some(instance) = self.load(id).await? else { return Ok(false) };
        if !is_dispensable(&instance) || instance.shared.is_some() || instance.stepped_at != stepped_at {
            return Ok(false);
        }
        Ok(is_dry_run || self.remove(&instance).await?)
    }

    /// Deletes the instances that share `shared` and have taken no step after `latest`, and gives their ids.
    ///
    /// A proof may rest on a sum over all instances, ended ones too. Without them, no later version could be shown
    /// to fit. So they go only if the rest still fit the proof.
    pub async fn remove_sharing(
        &self,
        shared: &str,
        (latest, with_unfinished): (i64, bool),
        admission: impl Fn(Arc<Machine>) -> Admission,
        is_dry_run: bool,
    ) -> Result<Vec<String>, Error> {
        let load = || async { self.group_of(self.holder(shared).await?).await };
        let (mut kept, mut old) = (Vec::new(), Vec::new());
        for instance in self.until_it_wins(Some(shared), load).await?.instances {
            let is_old = instance.stepped_at <= latest
                && is_dispensable(&instance)
                && !may_hold_a_share(&instance)
                && (with_unfinished || (instance.is_finished() && !self.is_behind_gate(&instance).await?));
            if is_old { old.push(instance) } else { kept.push(instance) }
        }
        // The shared data can be checked against a proof only as part of an instance.
        if kept.is_empty() {
            kept.extend(old.pop());
        }
        let mut removed = Vec::new();
        if !old.is_empty() && why_not_admitted(&kept, &admission).await.is_none() {
            for instance in old {
                if is_dry_run || self.remove(&instance).await? {
                    removed.push(instance.id.to_string());
                }
            }
        }
        Ok(removed)
    }

    /// Puts a checkpoint in place of the journal of shared data, which has a copy of every instance's entries.
    pub async fn prune_shared_journal(&self, shared: &str) -> Result<(), Error> {
        let attempt = || async {
            let group = self.group_of(self.holder(shared).await?).await?;
            let change = self.rewrite(
                &group,
                group.instances.clone(),
                EntryKind::Pruning,
                |entry, _| entry,
                Writes::default(),
            )?;
            self.commit_or_retry(&change).await
        };
        self.until_it_wins(Some(shared), attempt).await
    }

    /// Deletes each key whose tally has wholly lapsed, which no step can notice, and says how many there were.
    /// `holder` is the id of shared data, or of an instance that shares none.
    pub async fn prune_lapsed_keys(&self, holder: &str, is_dry_run: bool) -> Result<u64, Error> {
        let instance = self.holder(holder).await?;
        let is_sharing = instance.sequence > 0 && instance.shared.is_some();
        if is_sharing || open_variables(instance.machine()).all(|(_, ty)| ty.value.tally().is_none()) {
            return Ok(0);
        }
        let attempt = || async {
            let group = self.group_of(self.holder(holder).await?).await?;
            let (mut after, mut count) = (group.instances.clone(), 0);
            for (position, instance) in after.iter_mut().enumerate() {
                let (version, now) = (instance.version.clone(), instance.configuration.now);
                for (id, ty) in open_variables(&version.machine)
                    .filter(|(id, _)| position == 0 || !version.machine[*id].is_shared)
                {
                    let entries = instance.configuration.variables[id.index()]
                        .as_open()
                        .into_iter()
                        .flat_map(|it| it.entries());
                    let lapsed: Vec<_> = entries
                        .filter(|(_, it)| has_lapsed(it, &ty.value, now))
                        .map(|(key, _)| key.clone())
                        .collect();
                    count += reset(instance, id, lapsed);
                }
            }
            share_first(&mut after);
            self.commit_pruned_keys(&group, after, count, is_dry_run).await
        };
        self.until_it_wins(instance.shared_id(), attempt).await
    }

    /// Gives keys their initial value again, if the proof covers the result, and says how many that changed.
    pub async fn prune_keys(
        &self,
        (holder, variable): (&str, &str),
        selection: &KeySelection,
        admission: impl Fn(Arc<Machine>) -> Admission,
        is_dry_run: bool,
    ) -> Result<u64, Error> {
        let shared = self.holder(holder).await?.shared_id().map(str::to_owned);
        let attempt = || async {
            let (instance, id) = self.open_variable(holder, variable).await?;
            let machine = instance.version.machine.clone();
            let refuse =
                |why: String| Error::Impossible(format!("the keys of `{variable}` must stay: {why}"));
            let mut about_changes =
                machine.predicates.iter().filter(|it| it.kind == PredicateKind::EveryTransition);
            if let Some(it) = about_changes.find(|it| {
                Footprint::of_expression(&machine, &it.condition).reads.contains(&Part::Variable(id))
            }) {
                return Err(refuse(format!("the invariant `{}` says how they may change", it.name)));
            }
            let keys = self.selected_keys(holder, variable, selection).await?;
            let keys = keys
                .iter()
                .map(|key| read_key(&machine, id, key))
                .collect::<Result<_, _>>()
                .map_err(Error::Impossible)?;
            let group = self.group_of(instance).await?;
            if let Some(effect) = group.instances.iter().flat_map(|it| &it.effects).next() {
                return Err(refuse(format!(
                    "the effect `{}` is not settled\nhelp: wait for it, or settle it with `vsm resolve`",
                    effect.name
                )));
            }
            let mut after = group.instances.clone();
            let count = after.first_mut().map_or(0, |first| reset(first, id, keys));
            share_first(&mut after);
            if count > 0
                && let Some(reason) = why_not_admitted(&after, &admission).await
            {
                return Err(refuse(format!("without them, {reason}")));
            }
            self.commit_pruned_keys(&group, after, count, is_dry_run).await
        };
        self.until_it_wins(shared.as_deref(), attempt).await
    }

    async fn selected_keys(
        &self,
        holder: &str,
        variable: &str,
        selection: &KeySelection,
    ) -> Result<Vec<Json>, Error> {
        let latest = match selection {
            KeySelection::Named(keys) => return Ok(keys.clone()),
            KeySelection::UnchangedSince(latest) => *latest,
        };
        let (mut keys, mut next) = (Vec::new(), Some(String::new()));
        while let Some(after) = next {
            let page = self.keys(holder, variable, &after).await?;
            keys.extend(page.keys.into_iter().filter(|it| it.changed_at <= Some(latest)).map(|it| it.key));
            next = page.next;
        }
        Ok(keys)
    }

    async fn commit_pruned_keys(
        &self,
        group: &Group,
        after: Vec<Instance>,
        count: u64,
        is_dry_run: bool,
    ) -> Result<u64, Error> {
        if count > 0 && !is_dry_run {
            let describe = |entry: Entry, _: &Instance| entry.with("pruned_keys", Json::number(count));
            self.commit_or_retry(&self.rewrite(
                group,
                after,
                EntryKind::Migration,
                describe,
                Writes::default(),
            )?)
            .await?;
        }
        Ok(count)
    }

    /// Says whether it was still as it had been read.
    async fn remove(&self, instance: &Instance) -> Result<bool, Error> {
        let is_removed = self.store.remove(&instance.id, instance.sequence).await?;
        let mut dropped = ItemWrites::default();
        dropped.drop_all(instance.collections.clone());
        instance.paged.keys().for_each(|id| dropped.drop_collection(id.clone()));
        for record in dropped.records().filter(|_| is_removed).collect::<Vec<_>>() {
            self.store.put(record).await?;
        }
        Ok(is_removed)
    }

    async fn load_own_whole(&self, instance: &mut Instance) -> Result<(), Error> {
        instance.configuration = instance.own_configuration();
        self.load_whole(instance).await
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

fn is_dispensable(instance: &Instance) -> bool {
    let has_timer = instance.machine().transitions.iter().any(|transition| transition.after.is_some());
    !instance.holds_key && instance.effects.is_empty() && (!has_timer || instance.is_finished())
}

/// Whether it may yet take a step that changes both its own data and shared data, as one that gives back seats does.
fn may_hold_a_share(instance: &Instance) -> bool {
    let machine = instance.machine();
    let mut steps = machine.transition_ids().filter(|&id| id != TransitionId::START);
    !instance.is_finished()
        && steps.any(|id| {
            let writes = Footprint::of_transition(machine, id).writes;
            let (shared, own): (Vec<Part>, Vec<Part>) =
                writes.iter().partition(|part| part.is_shared(machine));
            !shared.is_empty() && !own.is_empty()
        })
}

async fn why_not_admitted(
    instances: &[Instance],
    admission: impl Fn(Arc<Machine>) -> Admission,
) -> Option<String> {
    let version = &instances.first()?.version;
    let machine = version.machine.clone();
    let admission = if version.is_proved { admission(machine) } else { Admission::by_invariants(machine) };
    (admission.check)(configurations(instances)).await.err().map(|(_, reason)| reason)
}

/// Gives the others the first one's shared data.
pub(super) fn share_first(instances: &mut [Instance]) {
    let Some((first, others)) = instances.split_first_mut() else { return };
    others
        .iter_mut()
        .for_each(|other| other.configuration.take_shared(first.machine(), &first.configuration));
}

/// Says how many of the keys were in use.
fn reset(instance: &mut Instance, variable: VariableId, keys: Vec<Value>) -> u64 {
    let Value::Open(open) = &mut instance.configuration.variables[variable.index()] else { return 0 };
    let (open, machine) = (Arc::make_mut(open), &instance.version.machine);
    let (before, initial) = (open.entries().len(), open.initial().clone());
    for key in keys {
        eval::put(machine, variable, open, key, initial.clone());
    }
    (before - open.entries().len()) as u64
}

/// `now` is the time of the last step, before which no later step can be.
fn has_lapsed(value: &Value, ty: &Type, now: i64) -> bool {
    match ty.base() {
        Type::Tally(tally) => tally.count(value, now) == 0,
        Type::Map { value: item, .. } => value.parts().iter().all(|part| has_lapsed(part, item, now)),
        _ => false,
    }
}
