//! Questions that end a tool's call, and that the agent's next call goes on from: its own, and links that it must pass on.
//!
//! Models copy long tokens badly, so the sealed round stays in the store, and the agent gets a short id.

use std::collections::HashMap;
use std::sync::Mutex;

use rmcp::model::CallToolResult;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;
use vsm_core::Json;
use vsm_engine::digest::digest;
use vsm_engine::driver::{Interview, InterviewState, Question, Turn};
use vsm_engine::format::{read_record, record_for_a_day};
use vsm_engine::store::Store;
use vsm_engine::{engine, lock};
use vsm_server::mcp::question_json;
use vsm_server::sealer::TIME_TO_ANSWER;

use super::answerable::ANSWER;
use super::failure;
use crate::Error;
use crate::typed::support::Key;

/// What the call ends with.
pub(super) enum Relayed {
    Question(Box<Question>),
    Link { url: String, message: String },
}

/// By a digest of its call, the id of each link that is waiting, so that the same call finds it again unaided. An id
/// has the key to the link's answer in it, so it stays out of the store.
#[derive(Default)]
pub(super) struct OpenLinks(Mutex<HashMap<String, (Instant, String)>>);

/// Ends an interview at its first question.
pub(super) struct UntilAsked<I>(pub I);

#[derive(Serialize, Deserialize)]
struct SetAside {
    sealed: String,
}

/// Gives the id: the conversation's key, and what tells this round from its others.
pub(super) async fn keep(store: &dyn Store, key: &str, sealed: String) -> Result<String, Error> {
    let id = format!("{key}.{:.8}", Key::default().get());
    let record = record_for_a_day(record_name(&id), None, &SetAside { sealed })
        .map_err(|error| failure(error.into()))?;
    store.put(record).await.map_err(|error| failure(error.into()))?;
    Ok(id)
}

/// The conversation's key, and the sealed round.
pub(super) async fn recall(store: &dyn Store, id: &str) -> Result<Option<(String, String)>, Error> {
    let kept: Option<SetAside> =
        read_record(store, &record_name(id)).await.map_err(|error| failure(error.into()))?;
    Ok(kept.zip(id.rsplit_once('.')).map(|(kept, (key, _))| (key.to_owned(), kept.sealed)))
}

fn record_name(id: &str) -> String {
    format!("relayed/{}", digest([id]))
}

/// The id and the answer. Models send an object as it is or as text, and the answer to a single field bare.
pub(super) fn read_answer(given: &Value) -> Option<(String, Option<Value>)> {
    let object = |value: &Value| match value {
        Value::String(text) => Json::parse(text).ok().map(Json::into_serde).filter(Value::is_object),
        other => other.is_object().then(|| other.clone()),
    };
    let given = object(given)?;
    let answer = given
        .get("answer")
        .filter(|it| !it.is_null())
        .map(|it| object(it).unwrap_or_else(|| json!({"value": it})));
    Some((given.get("id")?.as_str().filter(|id| !id.is_empty())?.trim().to_owned(), answer))
}

impl Relayed {
    pub fn into_result(self, id: &str, is_answerable: bool) -> CallToolResult {
        let again = "call this tool again with the same arguments";
        let result = match self {
            Self::Question(question) => {
                let asked = Json::object([("id", id.into())].into_iter().chain(question_json(&question)))
                    .into_serde();
                let help = format!(
                    "nothing is finished yet; {again}, and `{ANSWER}` with the question's `id` and your `answer`"
                );
                match question.form.problems() {
                    None => json!({"outcome": "ok", "status": "asking", "question": asked, "help": help}),
                    Some(message) => {
                        json!({"outcome": "refused", "code": "bad_input", "message": message, "status": "asking", "question": asked, "help": help})
                    }
                }
            }
            Self::Link { url, message } => {
                let with = if is_answerable {
                    format!(", and `{ANSWER}` with the `id` {id}")
                } else {
                    String::new()
                };
                let help = format!("give the person the `url`; once they have answered there, {again}{with}");
                json!({"outcome": "refused", "code": "awaiting_person", "message": message, "url": url, "help": help})
            }
        };
        if result["outcome"] == "ok" {
            CallToolResult::structured(result)
        } else {
            CallToolResult::structured_error(result)
        }
    }
}

impl OpenLinks {
    pub fn keep(&self, call: String, id: String) {
        let mut all = lock(&self.0);
        all.retain(|_, (since, _)| since.elapsed() < TIME_TO_ANSWER);
        all.insert(call, (Instant::now(), id));
    }

    /// It stays if the call has `named` some other question.
    pub fn take(&self, call: &str, named: Option<&str>) -> Option<String> {
        let mut all = lock(&self.0);
        all.get(call).filter(|(_, id)| named.is_none_or(|named| named == id))?;
        all.remove(call).map(|(_, id)| id)
    }
}

impl<I: Interview> Interview for UntilAsked<I> {
    type Output = Turn<I::Output>;

    async fn advance(&mut self) -> Result<Turn<Self::Output>, engine::Error> {
        self.0.advance().await.map(Turn::Done)
    }

    fn state(&mut self) -> &mut InterviewState {
        self.0.state()
    }
}
