//! Waiting for what a person does elsewhere. Another process may take the step, so the store is polled.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::engine::instance::Body;
use crate::engine::{Engine, Error};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Watch {
    pub engine: Arc<Engine>,
    /// It is over when this instance has left this revision.
    pub instance: Option<(String, i64)>,
    /// It is over when this record exists.
    pub record: Option<String>,
}

impl Watch {
    pub async fn is_over(&self) -> Result<bool, Error> {
        let store = &self.engine.store;
        if let Some(name) = &self.record
            && store.record(name).await?.is_some()
        {
            return Ok(true);
        }
        let Some((id, revision)) = &self.instance else { return Ok(false) };
        let body = store.load(id).await?.as_ref().map(Body::of).transpose()?;
        Ok(body.is_none_or(|body| body.revision != *revision))
    }

    /// Whether it was over within `limit`, and before the engine closed.
    pub async fn wait(&self, limit: Duration) -> Result<bool, Error> {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        while !self.is_over().await? {
            if began.elapsed() >= limit || self.engine.is_closing() {
                return Ok(false);
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        Ok(true)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("instance", &self.instance).finish_non_exhaustive()
    }
}
