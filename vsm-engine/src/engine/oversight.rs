//! What a server with many callers adds: a cap on each one's open instances, and a count of all calls.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use vsm_core::Machine;
use vsm_core::eval::RefusalCode;
use vsm_core::result::Members;

use super::instance::PendingEffect;
use super::journal::{Entry, Event};
use super::report::refused;
use super::versions::lock;
use super::{Engine, Error};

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

type Observer = Box<dyn Fn(Observation<'_>) + Send + Sync>;

#[derive(Default)]
pub(super) struct Oversight {
    most_open_instances: OnceLock<u64>,
    /// For each owner, a token of which every `start` under way holds a copy.
    starting: Mutex<HashMap<String, Arc<()>>>,
    observer: OnceLock<Observer>,
}

/// Room for one more instance, which counts as taken until this is dropped.
pub(super) struct Room {
    _token: Option<Arc<()>>,
}

impl Engine {
    /// Caps the instances, not yet in a final state, that one caller may own. The first cap given stays.
    pub fn limit_open_instances(&self, most: u64) {
        self.oversight.most_open_instances.get_or_init(|| most);
    }

    /// Tells `observer` how each call and timer ends. The first observer given stays.
    pub fn observe(&self, observer: impl Fn(Observation<'_>) + Send + Sync + 'static) {
        self.oversight.observer.get_or_init(|| Box::new(observer));
    }

    pub fn is_closing(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// The inner error is the refusal for a caller who is at the cap.
    pub(super) async fn room_for(&self, owner: &str) -> Result<Result<Room, Members>, Error> {
        let Some(&most) = self.oversight.most_open_instances.get() else {
            return Ok(Ok(Room { _token: None }));
        };
        // Starts that began earlier may not be stored yet. Those that begin later count this one.
        let (token, earlier) = {
            let mut starting = lock(&self.oversight.starting);
            starting.retain(|_, token| Arc::strong_count(token) > 1);
            let token = starting.entry(owner.to_owned()).or_default();
            let earlier = Arc::strong_count(token) as u64 - 1;
            (token.clone(), earlier)
        };
        if self.store.count_open(owner).await? + earlier < most {
            return Ok(Ok(Room { _token: Some(token) }));
        }
        let message = format!(
            "a caller may have {most} open instances; take one to a final state before starting another"
        );
        Ok(Err(refused(RefusalCode::Busy, message)))
    }
}

impl Oversight {
    pub(super) fn note_entry(&self, machine: &Machine, entry: &Entry, effect: Option<&PendingEffect>) {
        if self.observer.get().is_none() {
            return;
        }
        let text = |name| entry.text(name).unwrap_or_default();
        match entry.event {
            Event::Step | Event::TurnedAway => {
                self.note(machine, text("call"), text("outcome"), text("code"))
            }
            Event::Doubt => {
                let call = effect.and_then(|effect| effect.step.get("call")?.as_str()).unwrap_or_default();
                self.note(machine, call, "refused", RefusalCode::InDoubt.as_str());
            }
            _ => {}
        }
    }

    pub(super) fn note(&self, machine: &Machine, call: &str, outcome: &str, code: &str) {
        if let Some(observer) = self.observer.get() {
            let transition = if machine.transition_named(call).is_some() { call } else { "" };
            observer(Observation { machine: &machine.name, transition, outcome, code });
        }
    }
}
