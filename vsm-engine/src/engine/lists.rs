//! The records by which the inbox finds its items, and by which a notice is sent at least once.
//!
//! Each is written in the same commit as what it tells of, under a name that sorts by time. A waiting item's entry and a
//! notice only point: whoever reads one looks at the instance or the question itself.

use serde::{Deserialize, Serialize};

use super::answers::Decision;
use super::facts::Fact;
use crate::digest::short_digest;
use crate::format::to_stored;
use crate::store::{Record, StoreError};

/// A search sees no more characters of an item than this.
const MOST_SEARCHED: usize = 4000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Waiting,
    Decided,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListEntry {
    /// Of an instance or a question.
    pub id: String,
    pub state: Option<String>,
    /// What a search looks in, in lower case.
    pub text: String,
    pub sum: Option<f64>,
    /// Tells this writing from a later one under the same name, so that deleting a stale entry spares a fresh one.
    pub sequence: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
}

/// Something of which people have yet to be told.
#[derive(Serialize, Deserialize)]
pub(crate) struct Notice {
    /// The same in every attempt to send it.
    pub id: String,
    /// Of an instance or a question.
    pub subject: String,
    pub about: About,
    pub attempts: u32,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum About {
    /// The name of its entry.
    Waiting(String),
    /// The effect's key.
    Doubt(String),
    /// The timer's name.
    StrandedTimer(String),
}

impl Tab {
    /// What the names in one role's list begin with. Each `user` has their own, as the person of the caller `owner`.
    pub(crate) fn list(self, scope: &str, role: &str, owner: &str) -> String {
        let tab = if self == Self::Waiting { "waiting" } else { "decided" };
        format!("{tab}/{}/", short_digest([scope, role, if role == "user" { owner } else { "" }]))
    }
}

impl ListEntry {
    pub fn new(id: &str, state: Option<&str>, texts: &[&str], facts: &[Fact]) -> Self {
        let all = [state.unwrap_or_default(), &Fact::in_prose(facts), &texts.join(" ")].join(" ");
        Self {
            id: id.to_owned(),
            state: state.map(str::to_owned),
            text: all.chars().take(MOST_SEARCHED).flat_map(char::to_lowercase).collect(),
            sum: facts.iter().find(|fact| fact.is_sum).and_then(|fact| fact.value.parse().ok()),
            sequence: 0,
            decision: None,
        }
    }
}

impl Notice {
    /// What the names of one machine's notices begin with. Then comes the time when each is due.
    pub fn list(scope: &str) -> String {
        format!("unsent/{}/", short_digest([scope]))
    }

    /// Until the first attempt to send it.
    pub fn first_name(scope: &str, subject: &str, about: &About) -> String {
        let (About::Waiting(detail) | About::Doubt(detail) | About::StrandedTimer(detail)) = about;
        // The end of an entry's name begins with its time, so the oldest is sent first.
        let time = detail.split('/').nth(2).unwrap_or_default();
        entry_name(&Self::list(scope), 0, &format!("{time}{}", short_digest([subject, detail])))
    }

    pub fn record(scope: &str, (subject, sequence): (&str, i64), about: About) -> Result<Record, StoreError> {
        let name = Self::first_name(scope, subject, &about);
        let id = format!("n_{}", short_digest([&*name, &sequence.to_string()]));
        Ok(Record::permanent(name, to_stored(&Self { id, subject: subject.to_owned(), about, attempts: 0 })?))
    }
}

/// `time` is in milliseconds since 1970.
pub(crate) fn entry_name(list: &str, time: i64, id: &str) -> String {
    format!("{list}{time:015}/{id}")
}
