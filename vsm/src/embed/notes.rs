//! What a tool's call has asked and done so far. A modern client carries it from round to round, and can read it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Error, ErrorKind, Json};

const STEP: &str = "step ";
const NOTED_KINDS: [(&str, ErrorKind); 5] = [
    ("declined", ErrorKind::Declined),
    ("unanswered", ErrorKind::Unanswered),
    ("bad_input", ErrorKind::BadInput),
    ("unconfirmed", ErrorKind::Unconfirmed),
    ("custom", ErrorKind::Custom),
];

/// Shared by the body's `Ask` and the conversation, which outlives it.
#[derive(Clone)]
pub(super) struct Notes(Arc<Mutex<Pages>>);

struct Pages {
    /// Each is a topic, and then its outcome if it has ended.
    all: Vec<Json>,
    /// How many of them this round has come to.
    reached: usize,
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
    pub fn new(all: Vec<Json>) -> Self {
        Self(Arc::new(Mutex::new(Pages { all, reached: 0 })))
    }

    pub fn all(&self) -> Vec<Json> {
        self.pages().all.clone()
    }

    pub fn open(&self, digest: &str, is_step: bool) -> Found {
        let (mut pages, topic) =
            (self.pages(), Json::from(format!("{}{digest}", if is_step { STEP } else { "" })));
        pages.reached += 1;
        match pages.all.get(pages.reached - 1).and_then(Json::as_array) {
            Some([noted, ..]) if *noted != topic => Found::Changed,
            Some([_, outcome]) => Found::Ended(read(outcome)),
            // The body dropped it and went on, so it may have been done, and the answer is a later question's.
            Some(_) if pages.reached < pages.all.len() => Found::Ended(Err(Error::new(
                ErrorKind::Unconfirmed,
                "an earlier round did not wait for this",
            ))),
            Some(_) => Found::Open,
            None => {
                pages.all.push(Json::array([topic]));
                Found::Open
            }
        }
    }

    /// Ends the topic that is open.
    pub fn close(&self, outcome: &Result<Json, Error>) {
        if let Some(Json::Array(note)) = self.pages().all.last_mut() {
            note.push(written(outcome));
        }
    }

    pub fn are_all_reached(&self) -> bool {
        let pages = self.pages();
        pages.reached >= pages.all.len()
    }

    /// The instances that are known to have been called, or `None` if no step was begun.
    pub fn stepped(&self) -> Option<Vec<String>> {
        let pages = self.pages();
        let is_step =
            |note: &&[Json]| note.first().and_then(Json::as_str).is_some_and(|it| it.starts_with(STEP));
        let steps: Vec<_> = pages.all.iter().filter_map(Json::as_array).filter(is_step).collect();
        let instance = |note: &&[Json]| Some(read(note.get(1)?).ok()?.get("instance")?.as_str()?.to_owned());
        let mut instances: Vec<_> = steps.iter().filter_map(instance).collect();
        instances.sort();
        instances.dedup();
        (!steps.is_empty()).then_some(instances)
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn written(outcome: &Result<Json, Error>) -> Json {
    Json::object([match outcome {
        // As text, so that no number loses a digit on its way.
        Ok(value) => ("ok", value.to_string().into()),
        Err(error) => match NOTED_KINDS.iter().find(|(_, kind)| *kind == error.kind()) {
            // What the store said is not for the client to read.
            Some((name, ErrorKind::Unconfirmed)) => (*name, "the store did not confirm a write".into()),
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
