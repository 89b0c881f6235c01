//! The answers so far.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Form, Input};
use crate::Json;

/// What has been said about one set of values, by field name. Written down, it leaves out any secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Draft {
    pub(super) answers: BTreeMap<String, Json>,
    /// Fields that were asked for and left out.
    pub(super) skipped: BTreeSet<String>,
    /// Answers that were fine alone but refused together. They are the defaults when asking again.
    pub(super) earlier: BTreeMap<String, Json>,
    pub(super) problems: BTreeMap<String, String>,
    pub(super) problem: Option<String>,
    /// The fields of the last form.
    asked: Vec<String>,
    asked_secrets: Vec<String>,
    #[serde(skip)]
    pub(super) secrets: BTreeMap<String, Json>,
    /// Whether defaults stand in their fields, so that a blank one was cleared. Many clients send a blank for a field left alone.
    #[serde(skip)]
    pub shows_defaults: bool,
    wrong_answers: u32,
    is_last_wrong: bool,
}

impl Draft {
    /// Takes the answer to the last form. Members that it did not ask for are ignored.
    pub fn hear(&mut self, answer: &Json) {
        (self.problem, self.is_last_wrong) = (None, false);
        for name in std::mem::take(&mut self.asked_secrets) {
            self.secrets.insert(name.clone(), answer.get(&name).cloned().unwrap_or_default());
        }
        for name in std::mem::take(&mut self.asked) {
            self.problems.remove(&name);
            // A struct or a list may also come whole, under its own name.
            let whole = || answer.members().iter().find(|(key, it)| is_within(&name, key) && is_whole(it));
            let given = answer.members().iter().find(|(key, _)| *key == name).or_else(whole).cloned();
            match given.or_else(|| self.earlier.remove_entry(&name)) {
                Some((name, value)) => drop(self.answers.insert(name, value)),
                None => drop(self.skipped.insert(name)),
            }
        }
    }

    /// Takes answers to any field, from someone who may know the questions to come.
    pub fn hear_ahead(&mut self, answer: &Json) {
        self.hear(answer);
        for (name, value) in answer.members() {
            self.skipped.retain(|skipped| !is_within(name, skipped));
            self.answers.insert(name.clone(), value.clone());
        }
    }

    /// Whether `answer` fills in none of the fields of the last form.
    pub fn is_untouched_by(&self, answer: &Json) -> bool {
        let mut asked = self.asked.iter().chain(&self.asked_secrets);
        !asked.any(|name| answer.members().iter().any(|(key, _)| is_within(name, key)))
    }

    /// Has every field asked for again, because the values were refused together.
    pub fn reopen(&mut self, problem: String) {
        self.reopen_within("", problem);
        self.secrets.clear();
    }

    /// How many answers have had something wrong with them.
    pub fn wrong_answers(&self) -> u32 {
        self.wrong_answers
    }

    pub(super) fn reopen_within(&mut self, whole: &str, problem: String) {
        let all = std::mem::take(&mut self.answers).into_iter();
        let (within, others): (BTreeMap<_, _>, _) = all.partition(|(name, _)| is_within(name, whole));
        self.answers = others;
        self.earlier.extend(within.into_iter().filter(|(_, answer)| !is_blank(answer)));
        self.skipped.retain(|name| !is_within(name, whole));
        self.problem = Some(problem);
        self.count_as_wrong();
    }

    pub(super) fn reject(&mut self, name: &str, problem: String) {
        self.answers.remove(name);
        self.secrets.remove(name);
        self.skipped.remove(name);
        self.earlier.remove(name);
        self.problems.insert(name.to_owned(), problem);
        self.count_as_wrong();
    }

    pub(super) fn put(&mut self, form: &Form) {
        let names = |of_secrets| {
            let fields = form.fields.iter().filter(|it| matches!(it.input, Input::Secret) == of_secrets);
            fields.map(|field| field.name.clone()).collect()
        };
        (self.asked, self.asked_secrets) = (names(false), names(true));
    }

    /// Whether any field within `whole` has been filled in, rightly or not.
    pub(super) fn is_begun(&self, whole: &str) -> bool {
        let filled = self.answers.iter().filter(|(_, answer)| !is_blank(answer)).map(|(name, _)| name);
        filled.chain(self.problems.keys()).any(|name| is_within(name, whole))
    }

    pub(super) fn was_asked(&self, whole: &str) -> bool {
        self.answers.keys().chain(&self.skipped).any(|name| is_within(name, whole))
    }

    fn count_as_wrong(&mut self) {
        self.wrong_answers += u32::from(!std::mem::replace(&mut self.is_last_wrong, true));
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draft").field("answers", &self.answers).finish_non_exhaustive()
    }
}

/// Whether the path `name` is `whole`, or a part of it.
pub fn is_within(name: &str, whole: &str) -> bool {
    whole.is_empty() || name.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub(super) fn is_blank(answer: &Json) -> bool {
    answer.is_null() || answer.as_str() == Some("")
}

/// Whether an answer is an object or an array, be it written as text.
pub(super) fn is_whole(answer: &Json) -> bool {
    match answer {
        Json::String(text) => text.trim_start().starts_with(['{', '[']),
        other => matches!(other, Json::Array(_) | Json::Object(_)),
    }
}
