//! Reads at a gate that change data, such as one that a rule notes.
//!
//! Such a step does not hold its instance while the host is asked. In this process, the calls that conflict with it
//! wait in a queue. If another process has taken a conflicting step meanwhile, the host is asked again.

use std::sync::{Arc, Mutex};

use tokio_util::sync::{CancellationToken, DropGuard};
use vsm_core::model::TransitionId;

use super::instance::Instance;
use super::journal::{EntryKind, LogEntry};
use super::versions::Version;
use super::{Engine, Error};
use crate::lock;

/// The reads under way, and the calls that wait for them.
#[derive(Default)]
pub(super) struct ReadQueue(Mutex<Vec<Queued>>);

struct Queued {
    instance: Arc<str>,
    version: Arc<Version>,
    step: TransitionId,
    ended: CancellationToken,
}

impl ReadQueue {
    /// The place is given up when the guard is dropped.
    pub fn join(&self, instance: &Instance, step: TransitionId) -> DropGuard {
        let ended = CancellationToken::new();
        let (instance, version) = (instance.id.clone(), instance.version.clone());
        lock(&self.0).push(Queued { instance, version, step, ended: ended.clone() });
        ended.drop_guard()
    }

    /// A token for each call in the queue that the step must wait for. It is cancelled when that call ends.
    pub fn ahead_of(&self, instance: &Instance, step: TransitionId) -> Vec<CancellationToken> {
        let mut queue = lock(&self.0);
        queue.retain(|queued| !queued.ended.is_cancelled());
        let conflicts = |queued: &&Queued| {
            queued.instance == instance.id
                && (queued.version.id != instance.version.id
                    || conflict(&instance.version, step, queued.step))
        };
        queue.iter().filter(conflicts).map(|queued| queued.ended.clone()).collect()
    }
}

impl Engine {
    /// Whether a step that conflicts with `step` may have been taken after the entry `sequence`.
    pub(super) async fn has_conflict_since(
        &self,
        instance: &Instance,
        step: TransitionId,
        mut sequence: i64,
    ) -> Result<bool, Error> {
        let is_apart = |entry: LogEntry| {
            let other = entry.call.and_then(|call| instance.machine().transition_named(&call));
            entry.kind == EntryKind::TurnedAway
                || entry.code.as_deref() == Some("guard")
                || other.is_some_and(|other| !conflict(&instance.version, step, other))
        };
        while sequence < instance.sequence {
            let lines = self.store.journal(&instance.id, sequence + 1).await?;
            if lines.first().is_none_or(|line| line.sequence != sequence + 1) {
                return Ok(true);
            }
            for line in lines {
                sequence = line.sequence;
                if !LogEntry::read(&line).is_ok_and(is_apart) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Two reads that only set the same variable need not wait for each other, since neither's answer depends on it.
fn conflict(version: &Version, one: TransitionId, other: TransitionId) -> bool {
    let (own, theirs) = (version.footprint(one), version.footprint(other));
    if version.only_passes_query(one) && version.only_passes_query(other) {
        !own.writes.is_disjoint(&theirs.reads) || !theirs.writes.is_disjoint(&own.reads)
    } else {
        own.conflicts_with(theirs)
    }
}
