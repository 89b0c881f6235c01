//! Writing a change, and finding out whether it was written when the store does not say.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use vsm_core::{Json, Machine};

use super::collections::ItemWrites;
use super::instance::Instance;
use super::journal::{Entry, EntryKind, Stamped, link};
use super::shared::Shared;
use super::{Engine, OutcomeKind};
use crate::format::to_stored;
use crate::store::{Commit, Record, Row, StoreError};
use crate::wall_clock;

/// For learning the fate of a write while a caller waits: about three seconds in all.
const WHILE_A_CALLER_WAITS: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(5);
const UNTIL_IT_SUCCEEDS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();
const TRIES_WHILE_CLOSING: u32 = 3;

/// An instance as it will be, with the commit that makes it so.
pub(crate) struct Change {
    pub instance: Instance,
    pub(super) commit: Arc<Commit>,
    pub(super) entry: Entry,
}

impl Change {
    /// For a step that has changed no data. It may still have a record to write, such as a question or a receipt.
    pub(super) fn mark_if_only_entry(&mut self) {
        if let Some(it) = Arc::get_mut(&mut self.commit) {
            it.is_only_entry = it.records.is_empty()
                && it.replacements.is_empty()
                && it.deletions.is_empty()
                && it.items.is_empty();
        }
    }
}

/// The records that go into a commit.
#[derive(Default)]
pub(crate) struct Writes {
    /// The commit fails if the name of one is taken.
    pub new: Vec<Record>,
    pub replacing: Vec<Record>,
    pub deleting: Vec<String>,
}

/// How a call ended. Nothing in it comes from a caller, so there are few distinct values.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'o> {
    pub machine: &'o str,
    /// Empty if the machine has no such transition.
    pub transition: &'o str,
    pub outcome: &'o str,
    /// Empty unless the call was refused.
    pub code: &'o str,
}

pub(super) type Observer = Box<dyn Fn(Observation<'_>) + Send + Sync>;

impl Engine {
    /// Tells `observer` how each of this process's calls and timers ends. The first observer given stays.
    pub fn observe(&self, observer: impl Fn(Observation<'_>) + Send + Sync + 'static) {
        self.observer.get_or_init(|| Box::new(observer));
    }

    pub(crate) fn change(
        &self,
        mut instance: Instance,
        entry: Entry,
        mut writes: Writes,
    ) -> Result<Change, StoreError> {
        if !self.is_operators() {
            instance.fixed_time = self.fixed_time;
        }
        let entry = entry.without_repeats();
        let forgets_history = entry.kind == EntryKind::Pruning;
        // Pruning an instance's journal changes nothing that the others could notice.
        let mut shared = instance.shared.take_if(|_| !forgets_history).map(Arc::unwrap_or_clone);
        let mut items = std::mem::take(&mut instance.unwritten);
        if let Some(before) = instance.before_step.take() {
            let machine = &*instance.version.machine;
            let (before, after) = ((machine, &before), &mut instance.configuration);
            items.note(&mut instance.collections, false, before, (machine, after))?;
            if let Some(shared) = &mut shared {
                items.note(&mut shared.body.collections, true, before, (machine, after))?;
            }
        }
        let (mut main, mut others) =
            (self.append(&mut instance, &entry, &mut writes, &mut items)?, Vec::new());
        if let Some(mut shared) = shared {
            shared.take_data(&mut instance, &mut items)?;
            shared.take_holds(&instance);
            let copy = entry.clone().with("instance", &*instance.id);
            let copy = copy.with("instance_sequence", Json::number(instance.sequence));
            let copy = copy.with("instance_hash", instance.head.as_str());
            others.push(std::mem::replace(&mut main, self.append_shared(&mut shared, &copy, &instance)?));
            instance.shared = Some(Arc::new(shared));
        }
        instance.others.clear();
        if instance.machine().has_open_collections && instance.version.is_proved {
            instance.keep_only_named_keys();
        }
        let ((row, text, hash), Writes { new: records, replacing: mut replacements, deleting: deletions }) =
            (main, writes);
        replacements.extend(items.records());
        let commit = Commit {
            row,
            entry: text,
            hash,
            records,
            replacements,
            deletions,
            forgets_history,
            others,
            items: items.items,
            is_only_entry: false,
        };
        Ok(Change { instance, commit: Arc::new(commit), entry })
    }

    /// Moves the instance on by one journal entry. Gives its row, and the entry's text and hash.
    pub(super) fn append(
        &self,
        instance: &mut Instance,
        entry: &Entry,
        writes: &mut Writes,
        items: &mut ItemWrites,
    ) -> Result<(Row, String, String), StoreError> {
        let text = self.stamp(entry, instance)?;
        instance.sequence += 1;
        instance.update_lists(entry, writes)?;
        if !entry.answers.is_empty() {
            writes.replacing.extend(entry.decisions(instance, true)?);
        }
        instance.head = link(&instance.head, &instance.id, instance.sequence, &text);
        Ok((instance.write_row(items)?, text, instance.head.clone()))
    }

    pub(super) fn append_shared(
        &self,
        shared: &mut Shared,
        entry: &Entry,
        about: &Instance,
    ) -> Result<(Row, String, String), StoreError> {
        let text = self.stamp(entry, about)?;
        shared.sequence += 1;
        shared.body.head = link(&shared.body.head, &shared.id, shared.sequence, &text);
        Ok((shared.to_row()?, text, shared.body.head.clone()))
    }

    fn stamp(&self, entry: &Entry, after: &Instance) -> Result<String, StoreError> {
        to_stored(&Stamped { entry, after, writer: &self.writer, time: wall_clock() })
    }

    /// Whether the change was written; if not, something else got there first.
    pub(crate) async fn commit(&self, change: &Change) -> Result<bool, StoreError> {
        match self.store.commit(&change.commit).await {
            Err(unconfirmed @ StoreError::Unconfirmed(_)) => {
                let again = || self.commit_again(change);
                Box::pin(again.retry(WHILE_A_CALLER_WAITS)).await.or(Err(unconfirmed))
            }
            settled => settled.inspect(|&is_written| self.announce(change, is_written)),
        }
    }

    /// Sending the same commit again is harmless, and once the store has answered, no copy that is still
    /// on its way can be written. The journal then shows whose entry took the place.
    pub(super) async fn commit_again(&self, change: &Change) -> Result<bool, StoreError> {
        let Commit { row, hash, .. } = &*change.commit;
        let is_written = self.store.commit(&change.commit).await?
            || self.store.journal(&row.id, row.sequence).await?.first().is_some_and(|it| it.hash == *hash);
        self.announce(change, is_written);
        Ok(is_written)
    }

    /// Tries until it succeeds, or until the engine has been closing for a few tries.
    pub(super) async fn persist<T, E: std::fmt::Display, Attempt: Future<Output = Result<T, E>>>(
        &self,
        attempt: impl FnMut() -> Attempt,
    ) -> Result<T, E> {
        self.persist_while(attempt, |_| true).await
    }

    pub(super) async fn persist_while<T, E: std::fmt::Display, Attempt: Future<Output = Result<T, E>>>(
        &self,
        attempt: impl FnMut() -> Attempt,
        may_pass: impl Fn(&E) -> bool,
    ) -> Result<T, E> {
        let tries = AtomicU32::new(0);
        let goes_on = |error: &E| {
            tracing::debug!(%error, "waiting for the store");
            may_pass(error)
                && (!self.is_closing() || tries.fetch_add(1, Ordering::Relaxed) < TRIES_WHILE_CLOSING)
        };
        attempt.retry(UNTIL_IT_SUCCEEDS).when(goes_on).await
    }

    fn announce(&self, Change { instance, commit, entry }: &Change, is_written: bool) {
        if !is_written {
            return;
        }
        instance.place.iter().for_each(|place| place.leave(self));
        log(instance, entry);
        self.count(instance.machine(), entry);
        self.events.announce(&instance.id);
        if self.events.committed.receiver_count() > 0 {
            let (machine, id) = (instance.machine().name.clone(), instance.id.clone());
            self.events
                .committed
                .send(super::Committed { machine, instance: id, sequence: instance.sequence })
                .ok();
        }
        commit.replacements.iter().for_each(|record| self.events.announce(&record.name));
    }

    pub(super) fn count(&self, machine: &Machine, entry: &Entry) {
        if let (Some(observer), Some((outcome, code))) = (self.observer.get(), entry.outcome) {
            let call = entry.call.as_deref().filter(|call| machine.transition_named(call).is_some());
            let (transition, code) = (call.unwrap_or_default(), code.unwrap_or_default());
            observer(Observation { machine: &machine.name, transition, outcome: outcome.as_str(), code });
        }
    }
}

/// Neither data nor a host's words are logged, since they may be hidden or personal.
fn log(instance: &Instance, entry: &Entry) {
    let (outcome, code) = entry.outcome.map_or((None, None), |(outcome, code)| (Some(outcome), code));
    macro_rules! log {
        ($level:ident, $message:expr) => {
            tracing::$level!(
                machine = instance.machine().name,
                instance = &*instance.id,
                call = entry.call,
                caller = entry.caller,
                effect = entry.effect,
                outcome = outcome.map(OutcomeKind::as_str),
                code,
                reason = entry.reason,
                rule = entry.get("rule").and_then(Json::as_str),
                report_only = instance.is_report_only().then_some(true),
                state = instance.state(),
                revision = instance.revision,
                "{}",
                $message
            )
        };
    }
    if let Some(would) = entry.would {
        return log!(warn, format_args!("NOT ENFORCED: the rules would {}", would.as_str()));
    }
    match entry.kind {
        EntryKind::Doubt | EntryKind::LateOutcome => log!(error, entry.kind),
        EntryKind::Step if outcome == Some(OutcomeKind::Fault) => log!(error, entry.kind),
        EntryKind::Step if entry.call.as_deref().is_some_and(|call| instance.is_refused_timer(call)) => {
            log!(warn, "a timer was refused; see `vsm instances --stranded`");
        }
        EntryKind::Takeover | EntryKind::UnknownOutcome => log!(warn, entry.kind),
        _ => log!(info, entry.kind),
    }
}
