//! Writing a change, and finding out whether it was written when the store does not say.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::instance::{Instance, to_stored};
use super::journal::{Entry, Event, Stamped, link};
use super::{Engine, wall_clock};
use crate::store::{Commit, Record, StoreError};

/// The pauses, in milliseconds, between attempts to learn the fate of a write while a caller waits.
const PAUSES: [u64; 5] = [20, 100, 400, 1000, 1500];

/// An instance as it will be, with the commit that makes it so.
pub struct Change {
    pub instance: Instance,
    commit: Arc<Commit>,
    entry: Entry,
}

impl Engine {
    pub fn change(
        &self,
        mut instance: Instance,
        entry: Entry,
        records: Vec<Record>,
    ) -> Result<Change, StoreError> {
        let text = to_stored(&Stamped {
            entry: &entry,
            after: &instance,
            writer: &self.writer,
            time: wall_clock(),
        })?;
        instance.sequence += 1;
        instance.head = link(&instance.head, &instance.id, instance.sequence, &text);
        // An instance with an effect under way stays with the server that sent it.
        let is_held = instance.effect.is_some() && !matches!(entry.event, Event::Intent | Event::Takeover);
        if !is_held && !self.versions.is_operators() {
            instance.fixed_time = self.fixed_time;
            if let Some(bindings) = self.versions.bindings_of(&instance.version) {
                instance.bindings = Some(bindings.clone());
            }
        }
        let (row, hash) = (instance.to_row()?, instance.head.clone());
        let forgets_history = entry.event == Event::Pruning;
        let commit = Arc::new(Commit { row, entry: text, hash, records, forgets_history });
        Ok(Change { instance, commit, entry })
    }

    /// Whether the change was written; if not, something else got there first.
    pub async fn commit(&self, change: &Change) -> Result<bool, StoreError> {
        let unconfirmed = match self.store.commit(&change.commit).await {
            Err(error @ StoreError::Unconfirmed(_)) => error,
            settled => return settled.inspect(|&is_written| self.announce(change, is_written)),
        };
        for pause in PAUSES {
            sleep(Duration::from_millis(pause)).await;
            if let Ok(is_written) = self.commit_again(change).await {
                return Ok(is_written);
            }
        }
        Err(unconfirmed)
    }

    /// Sending the same commit again is harmless, and once the store has answered, no copy that is still
    /// on its way can be written. The journal then shows whose entry took the place.
    pub(super) async fn commit_again(&self, change: &Change) -> Result<bool, StoreError> {
        let Commit { row, hash, .. } = &*change.commit;
        let is_written = self.store.commit(&change.commit).await?
            || self
                .store
                .journal(&row.id, row.sequence)
                .await?
                .first()
                .is_some_and(|line| line.hash == *hash);
        self.announce(change, is_written);
        Ok(is_written)
    }

    fn announce(&self, change: &Change, is_written: bool) {
        if is_written {
            change.log();
            let Change { instance, entry, .. } = change;
            self.oversight.note_entry(instance.machine(), entry, instance.effect.as_deref());
        }
    }

    /// Tries until it succeeds, or until the engine has been closing for a few tries.
    pub(super) async fn persist<T, E: std::fmt::Display, Attempt: Future<Output = Result<T, E>>>(
        &self,
        mut attempt: impl FnMut() -> Attempt,
    ) -> Result<T, E> {
        let (mut pause, mut last_tries) = (Duration::from_millis(50), 3);
        loop {
            match attempt().await {
                Err(error) if last_tries > 0 => tracing::debug!(%error, "waiting for the store"),
                ended => return ended,
            }
            last_tries -= u32::from(self.stopping.is_cancelled());
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }
}

impl Change {
    /// No data is logged, since some of it may be hidden or personal.
    fn log(&self) {
        let (instance, text) = (&self.instance, |name| self.entry.text(name));
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    machine = instance.machine().name,
                    instance = &*instance.id,
                    call = text("call"),
                    caller = text("caller"),
                    effect = text("effect"),
                    outcome = text("outcome"),
                    code = text("code"),
                    reason = text("reason"),
                    state = instance.state(),
                    revision = instance.revision,
                    "{}",
                    self.entry.event.as_str()
                )
            };
        }
        match self.entry.event {
            Event::Doubt | Event::LateOutcome => log!(error),
            Event::Step if text("outcome") == Some("fault") => log!(error),
            Event::Takeover => log!(warn),
            _ => log!(info),
        }
    }
}
