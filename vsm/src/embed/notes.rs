//! What a tool's call has asked and done so far.
//!
//! Between rounds the notes stay in the store, since they may hold what the client must not read. A modern client
//! carries only the name of their record.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use vsm_engine::format::{read_record, to_stored};
use vsm_engine::store::{Record, Store};
use vsm_engine::wall_clock;

use super::failure;
use crate::typed::support::Key;
use crate::{Error, ErrorKind, Json};

const STEP: &str = "step ";
/// In milliseconds. It is longer than answers are good for, so that a late one is told which steps were taken.
const KEPT_FOR: i64 = 2 * 3_600_000;
const NOTED_KINDS: [(&str, ErrorKind); 6] = [
    ("declined", ErrorKind::Declined),
    ("unanswered", ErrorKind::Unanswered),
    ("bad_input", ErrorKind::BadInput),
    ("unconfirmed", ErrorKind::Unconfirmed),
    ("refused", ErrorKind::Refused),
    ("custom", ErrorKind::Custom),
];

/// Shared by the body's `Ask` and the conversation, which outlives it.
#[derive(Clone, Default)]
pub(super) struct Notes(Arc<Mutex<Contents>>);

#[derive(Serialize, Deserialize)]
struct Saved {
    all: Vec<Json>,
    #[serde(default)]
    typed_steps: Vec<String>,
}

#[derive(Default)]
struct Contents {
    /// The name under which this round saves them.
    name: Key,
    /// Each is a topic, and then its outcome if it has ended.
    all: Vec<Json>,
    /// How many of them this round has come to.
    reached: usize,
    /// The instances on which typed calls have taken steps. They know nothing of the conversation, and leave no note.
    typed_steps: Vec<String>,
    /// Whether one of them was outside `once`, so that another round would take it again.
    would_repeat_a_step: bool,
}

tokio::task_local! {
    static OF_THIS_TASK: Notes;
}

/// What an earlier round made of the body's next topic.
pub(super) enum Found {
    /// It is new, or it is the question that the client has just answered.
    Open,
    Ended(Result<Json, Error>),
    /// Another topic stood in its place.
    Changed,
}

impl Notes {
    /// The notes that an earlier round saved, given what the client carried. `None` if they have expired.
    pub async fn load(carried: &[Json], store: &dyn Store) -> Result<Option<Self>, Error> {
        let Some(name) = carried.first() else { return Ok(Some(Self::default())) };
        let saved = read_record(store, name.as_str().unwrap_or_default()).await;
        let Some(Saved { all, typed_steps }) = saved.map_err(|error| failure(error.into()))? else {
            return Ok(None);
        };
        Ok(Some(Self(Arc::new(Mutex::new(Contents { all, typed_steps, ..Contents::default() })))))
    }

    pub async fn save(&self, store: &dyn Store) -> Result<(), Error> {
        let saved = {
            let contents = self.contents();
            Saved { all: contents.all.clone(), typed_steps: contents.typed_steps.clone() }
        };
        let body = to_stored(&saved).map_err(|error| failure(error.into()))?;
        let expires_at = Some(wall_clock() + KEPT_FOR);
        let record = Record { expires_at, ..Record::permanent(self.record_name(), body) };
        store.put(record).await.map_err(|error| failure(error.into()))
    }

    /// Runs a tool's body, and hears of its typed steps.
    pub async fn watching<T>(&self, body: impl Future<Output = T>) -> T {
        OF_THIS_TASK.scope(self.clone(), body).await
    }

    pub fn note_typed_step(instance: &str) {
        let noted = OF_THIS_TASK.try_with(|notes| {
            let mut contents = notes.contents();
            // Only `once` leaves its note open while the body's own code runs.
            let is_in_once = contents.reached == contents.all.len()
                && contents.all.last().and_then(Json::as_array).is_some_and(|note| note.len() == 1);
            contents.would_repeat_a_step |= !is_in_once;
            contents.typed_steps.push(instance.to_owned());
        });
        noted.ok();
    }

    pub fn would_repeat_a_step(&self) -> bool {
        self.contents().would_repeat_a_step
    }

    /// What the client carries to the next round.
    pub fn carried(&self) -> Vec<Json> {
        vec![self.record_name().into()]
    }

    fn record_name(&self) -> String {
        format!("notes/{}", self.contents().name.get())
    }

    pub fn open(&self, digest: &str, is_step: bool) -> Found {
        let (mut contents, topic) =
            (self.contents(), Json::from(format!("{}{digest}", if is_step { STEP } else { "" })));
        contents.reached += 1;
        match contents.all.get(contents.reached - 1).and_then(Json::as_array) {
            Some([noted, ..]) if *noted != topic => Found::Changed,
            Some([_, outcome]) => Found::Ended(read(outcome)),
            // The body dropped it and went on, so it may have been done, and the answer is a later question's.
            Some(_) if contents.reached < contents.all.len() => Found::Ended(Err(Error::new(
                ErrorKind::Unconfirmed,
                "an earlier round did not wait for this",
            ))),
            Some(_) => Found::Open,
            None => {
                contents.all.push(Json::array([topic]));
                Found::Open
            }
        }
    }

    /// Ends the topic that is open.
    pub fn close(&self, outcome: &Result<Json, Error>) {
        if let Some(Json::Array(note)) = self.contents().all.last_mut() {
            note.push(written(outcome));
        }
    }

    /// How many topics this round has come to.
    pub fn reached(&self) -> usize {
        self.contents().reached
    }

    pub fn are_all_reached(&self) -> bool {
        let contents = self.contents();
        contents.reached >= contents.all.len()
    }

    /// The instances that are known to have been called, or `None` if no step was begun.
    pub fn stepped(&self) -> Option<Vec<String>> {
        let contents = self.contents();
        let is_step =
            |note: &&[Json]| note.first().and_then(Json::as_str).is_some_and(|it| it.starts_with(STEP));
        let steps: Vec<_> = contents.all.iter().filter_map(Json::as_array).filter(is_step).collect();
        let instance = |note: &&[Json]| Some(read(note.get(1)?).ok()?.get("instance")?.as_str()?.to_owned());
        let mut instances: Vec<_> =
            steps.iter().filter_map(instance).chain(contents.typed_steps.clone()).collect();
        instances.sort();
        instances.dedup();
        (!steps.is_empty() || !instances.is_empty()).then_some(instances)
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn written(outcome: &Result<Json, Error>) -> Json {
    Json::object([match outcome {
        // As text, so that no number loses a digit on its way.
        Ok(value) => ("ok", value.to_string().into()),
        Err(error) => match NOTED_KINDS.iter().find(|(_, kind)| *kind == error.kind()) {
            Some((name, _)) => (*name, error.to_string().into()),
            None => ("store", "the store failed".into()),
        },
    }])
}

fn read(outcome: &Json) -> Result<Json, Error> {
    let (name, text) =
        outcome.members().first().map_or(("", ""), |(name, text)| (name, text.as_str().unwrap_or("")));
    match NOTED_KINDS.iter().find(|(known, _)| *known == name) {
        _ if name == "ok" => Json::parse(text).map_err(|error| Error::new(ErrorKind::BadInput, error)),
        known => Err(Error::new(known.map_or(ErrorKind::Store, |(_, kind)| *kind), text)),
    }
}
