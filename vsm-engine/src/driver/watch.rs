//! Waiting for what a person does behind a link.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::engine::{Engine, EntryKind, Error, Instance, OutcomeKind};

#[derive(Clone)]
pub struct Watch {
    engine: Arc<Engine>,
    until: Until,
}

#[derive(Clone)]
enum Until {
    /// The instance takes a step after the journal entry with this number.
    Step { instance: String, sequence: i64 },
    /// The call has a result later than this one.
    Result { call_id: String, generation: i64 },
    /// The record of this name exists.
    Record(String),
}

impl Watch {
    pub fn for_step(engine: &Arc<Engine>, instance: &Instance) -> Self {
        let until = Until::Step { instance: instance.id.to_string(), sequence: instance.sequence };
        Self { engine: engine.clone(), until }
    }

    pub(super) fn for_result(engine: &Arc<Engine>, call_id: &str, generation: i64) -> Self {
        Self { engine: engine.clone(), until: Until::Result { call_id: call_id.to_owned(), generation } }
    }

    pub(super) fn for_record(engine: &Arc<Engine>, name: String) -> Self {
        Self { engine: engine.clone(), until: Until::Record(name) }
    }

    pub fn is_closing(&self) -> bool {
        self.engine.is_closing()
    }

    /// Whether it was over within `limit`, and before the engine closed.
    pub async fn wait(&self, limit: Duration) -> Result<bool, Error> {
        let (mut events, deadline) = match &self.until {
            Until::Step { instance, sequence } => {
                (self.engine.subscribe(instance, *sequence), Instant::now() + limit)
            }
            Until::Result { call_id, generation } => {
                return self.engine.wait_for_result(call_id, *generation, limit).await;
            }
            Until::Record(name) => {
                let exists = || async { Ok(self.engine.store.record(name).await?.is_some()) };
                return self.engine.events.wait_until(name, limit, exists).await;
            }
        };
        while let Some(entry) = events.next(deadline.saturating_duration_since(Instant::now())).await? {
            if entry.outcome == Some(OutcomeKind::Ok) || entry.kind == EntryKind::Migration {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
