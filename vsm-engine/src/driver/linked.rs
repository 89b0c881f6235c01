//! Asking for one value on vsm's own page, so that it never passes through the agent's client.
//!
//! The answer goes by the store, since the page may be on another replica. It is encrypted to a key that the asker
//! holds and the store does not.

use std::sync::Arc;

use crypto_box::aead::OsRng;
use crypto_box::{PublicKey, SecretKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use vsm_core::Json;

use super::state::MOST_WRONG_ANSWERS;
use super::{Interview, InterviewState, PromptOptions, Question, Turn, Watch};
use crate::digest::short_digest;
use crate::engine::{Caller, Engine, Error, NoAnswer, is_handle};
use crate::format::{read_record, to_stored};
use crate::store::{Record, StoreError};
use crate::wall_clock;

/// In milliseconds. Each later round of a tool reads the answer again.
const KEPT_FOR: i64 = 2 * 3_600_000;

/// What the page needs to ask.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LinkedQuestion {
    /// Only the person of this name may answer.
    pub owner: String,
    /// The tool that asks.
    pub tool: String,
    /// Each path and text of a machine whose only query has the wanted value as its parameter.
    pub files: Vec<(String, String)>,
    pub prompt: Option<String>,
    pub style: Option<String>,
    /// What was wrong with the answer at the last link.
    pub problem: Option<String>,
    pub public_key: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct LinkedAnswer {
    /// `None` if the person declined.
    sealed: Option<Vec<u8>>,
}

/// Gives the answer, with any secrets exposed, or the reason that there is none.
pub struct LinkedSurvey<'s> {
    pub engine: &'s Arc<Engine>,
    pub question: LinkedQuestion,
    /// A secret that is the same in every round of this question, and in no other question.
    pub key: String,
    /// What the client shows beside the link.
    pub message: String,
    pub options: PromptOptions,
    pub check: &'s (dyn Fn(&Json) -> Result<(), String> + Sync),
    pub state: InterviewState,
    /// The link that is waiting to be answered, once there is one.
    pub url: Option<String>,
}

impl LinkedQuestion {
    /// `None` also if it is someone else's.
    pub async fn open(engine: &Engine, person: &Caller, id: &str) -> Result<Option<Self>, Error> {
        if !is_handle(id) {
            return Ok(None);
        }
        let question: Option<Self> = read_record(&*engine.store, &question_name(id)).await?;
        Ok(question.filter(|it| it.owner == person.name && person.roles.iter().any(|role| role == "user")))
    }

    /// `None` until it is answered, and then whether that was with a value.
    pub async fn outcome(engine: &Engine, id: &str) -> Result<Option<bool>, Error> {
        let answer: Option<LinkedAnswer> = read_record(&*engine.store, &answer_name(id)).await?;
        Ok(answer.map(|answer| answer.sealed.is_some()))
    }

    /// `None` declines. It says whether this is the first answer, which is the one that counts.
    pub async fn answer(&self, engine: &Engine, id: &str, value: Option<&Json>) -> Result<bool, Error> {
        let seal = |value: &Json| {
            PublicKey::from_bytes(self.public_key).seal(&mut OsRng, value.to_string().as_bytes())
        };
        let sealed = value.map(seal).transpose().map_err(|_| damaged(id))?;
        let is_first = engine.store.keep(record(answer_name(id), &LinkedAnswer { sealed })?).await?;
        engine.events.announce(&answer_name(id));
        Ok(is_first)
    }
}

impl Interview for LinkedSurvey<'_> {
    type Output = Result<Json, NoAnswer>;

    async fn advance(&mut self) -> Result<Turn<Self::Output>, Error> {
        let (store, key) = (&*self.engine.store, SecretKey::from_bytes(Sha256::digest(&self.key).into()));
        let (mut attempt, mut question) = (0, self.question.clone());
        question.public_key = key.public_key().to_bytes();
        while attempt < MOST_WRONG_ANSWERS {
            let id = short_digest(["link", &self.key, &attempt.to_string()]);
            if let Some(LinkedAnswer { sealed }) = read_record(store, &answer_name(&id)).await? {
                let Some(sealed) = sealed else { return Ok(Turn::Done(Err(NoAnswer::Declined))) };
                let text = key.unseal(&sealed).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                let value = text.and_then(|text| Json::parse(&text).ok()).ok_or_else(|| damaged(&id))?;
                match (self.check)(&value) {
                    Ok(()) => return Ok(Turn::Done(Ok(value))),
                    Err(problem) => (attempt, question.problem) = (attempt + 1, Some(problem)),
                }
                continue;
            }
            let url = format!("{}/inbox/ask/{id}", self.options.pages.as_deref().unwrap_or_default());
            // Agreeing to open one link says nothing about the next.
            let is_new = store.keep(record(question_name(&id), &question)?).await?;
            let (step, watch) = (&mut self.state.step, Watch::for_record(self.engine, answer_name(&id)));
            step.is_link_open &= !is_new;
            self.url = Some(url.clone());
            if let Some(no_answer) = step.no_answer {
                return Ok(Turn::Done(Err(no_answer)));
            }
            if !step.is_link_open {
                return Ok(Turn::Ask(self.state.put(Question::link(self.message.clone(), url, watch))));
            }
            if !watch.wait(self.options.patience).await? {
                return Ok(Turn::Done(Err(NoAnswer::Unfinished)));
            }
        }
        Ok(Turn::Done(Err(NoAnswer::Unusable)))
    }

    fn state(&mut self) -> &mut InterviewState {
        &mut self.state
    }
}

fn record(name: String, content: &impl Serialize) -> Result<Record, StoreError> {
    Ok(Record { expires_at: Some(wall_clock() + KEPT_FOR), ..Record::permanent(name, to_stored(content)?) })
}

fn question_name(id: &str) -> String {
    format!("linked-question/{id}")
}

fn answer_name(id: &str) -> String {
    format!("linked-answer/{id}")
}

fn damaged(id: &str) -> StoreError {
    StoreError::Damaged(format!("the answer at the link `{id}` is unreadable"))
}
