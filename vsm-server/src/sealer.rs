//! Lets an interview travel through a client, which can neither read it, nor change it, nor use it twice.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use vsm_engine::digest::digest;
use vsm_engine::engine::{Engine, Error, sealing_key};
use vsm_engine::store::{Record, Store};
use vsm_engine::wall_clock;

use crate::cipher::{decrypt, encrypt};

/// How long a person has to answer.
pub const TIME_TO_ANSWER: Duration = Duration::from_secs(15 * 60);
/// Replicas' clocks may differ, so a ticket is remembered for this much longer than it is good.
const CLOCK_SKEW: i64 = 3_600_000;
/// Part of every binding, so that what another release sealed in another shape is refused.
const FORMAT: &str = "3";

/// Its key and its record of used tickets are in the store, so restarts and replicas share them.
#[derive(Clone)]
pub struct Sealer {
    key: Arc<str>,
    store: Arc<dyn Store>,
    /// How long what it seals is good for.
    pub(crate) lifetime: Duration,
}

pub enum Unsealed<T> {
    /// Genuine, in time, and never seen before.
    Fresh(T),
    Expired(T),
    Replayed(T),
    /// Altered, or sealed for something else.
    Forged,
}

#[derive(Serialize, Deserialize)]
struct Sealed<T> {
    ticket: String,
    expires_at: i64,
    content: T,
}

impl Sealer {
    pub fn new(engine: &Engine, lifetime: Duration) -> Self {
        Self { key: engine.sealing_key().into(), store: engine.store.clone(), lifetime }
    }

    pub async fn open(store: Arc<dyn Store>) -> Result<Self, Error> {
        let key = sealing_key(&*store).await?.into();
        Ok(Self { key, store, lifetime: TIME_TO_ANSWER })
    }

    pub fn digest(&self, text: &str) -> String {
        digest(["note", &*self.key, text])
    }

    /// `binding` names who may bring it back, and for what. If the store's key is damaged, the text is
    /// one that nothing unseals.
    pub fn seal(&self, content: &impl Serialize, binding: &str) -> String {
        let lifetime = i64::try_from(self.lifetime.as_millis()).unwrap_or(i64::MAX);
        let (ticket, expires_at) =
            (Uuid::new_v4().simple().to_string(), wall_clock().saturating_add(lifetime));
        encrypt(&self.key, &[FORMAT, binding].join(" "), &Sealed { ticket, expires_at, content })
            .unwrap_or_default()
    }

    pub async fn unseal<T: DeserializeOwned>(&self, text: &str, binding: &str) -> Result<Unsealed<T>, Error> {
        let opened = decrypt(&self.key, &[FORMAT, binding].join(" "), text);
        let Some(Sealed { ticket, expires_at, content }) = opened else { return Ok(Unsealed::Forged) };
        if wall_clock() > expires_at {
            return Ok(Unsealed::Expired(content));
        }
        let expires_at = Some(expires_at.saturating_add(CLOCK_SKEW));
        let used = Record { expires_at, ..Record::permanent(format!("ticket/{ticket}"), String::new()) };
        Ok(if self.store.keep(used).await? { Unsealed::Fresh(content) } else { Unsealed::Replayed(content) })
    }
}
