//! A cap on each caller's open instances, for a server with many callers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use vsm_core::eval::RefusalCode;

use super::{Engine, Error, Outcome};
use crate::lock;

#[derive(Default)]
pub(super) struct Quota {
    most_open_instances: OnceLock<u64>,
    /// For each owner, a token of which every `start` under way holds a copy.
    starting: Mutex<HashMap<String, Arc<()>>>,
}

/// Room for one more instance, which counts as taken until this is dropped.
type Reservation = Option<Arc<()>>;

impl Engine {
    /// Caps the instances, not yet in a final state, that one caller may own. The first cap given stays.
    pub fn limit_open_instances(&self, most: u64) {
        self.quota.most_open_instances.get_or_init(|| most);
    }

    /// The inner error is the refusal for a caller who is at the cap.
    pub(super) async fn reserve_instance(&self, owner: &str) -> Result<Result<Reservation, Outcome>, Error> {
        let Some(&most) = self.quota.most_open_instances.get() else { return Ok(Ok(None)) };
        // Starts that began earlier may not be stored yet. Those that begin later count this one.
        let (token, earlier) = {
            let mut starting = lock(&self.quota.starting);
            starting.retain(|_, token| Arc::strong_count(token) > 1);
            let token = starting.entry(owner.to_owned()).or_default();
            let earlier = Arc::strong_count(token) as u64 - 1;
            (token.clone(), earlier)
        };
        if self.store.count_open(owner).await? + earlier < most {
            return Ok(Ok(Some(token)));
        }
        let message = format!(
            "a caller may have {most} open instances; take one to a final state before starting another"
        );
        Ok(Err(Outcome::refused(RefusalCode::Busy, message)))
    }
}
