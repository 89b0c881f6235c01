//! Who has answered what, and how. The journal has it, and so has the inbox's list of what was decided.

use serde::{Deserialize, Serialize};
use vsm_core::Json;
use vsm_core::eval::RefusalCode;
use vsm_core::time::{format_time, parse_time};

use super::evaluation::Evaluation;
use super::facts::Fact;
use super::journal::Entry;
use super::lists::{ListEntry, Tab, entry_name};
use super::{Acting, Caller, Instance, OutcomeKind};
use crate::digest::short_digest;
use crate::format::{ONE_DAY, to_stored};
use crate::store::{Record, StoreError};
use crate::wall_clock;

/// For a decision on a `start` that made no instance. Any other goes with its instance's journal.
const KEPT_WITHOUT_INSTANCE: i64 = 90 * ONE_DAY;

/// One of the `answers` in a journal entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answered {
    #[serde(rename = "answer")]
    pub said: Said,
    pub by: String,
    /// `user` for the caller's own person.
    pub role: String,
    pub at: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What they were asked.
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
    /// The id of the question, if it was stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Yes,
    No,
    /// They filled in the call's arguments.
    Form,
    /// The call is their own.
    Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Client,
    Inbox,
    Command,
}

/// An answer, with what has come of its call so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub answer: Answered,
    pub machine: String,
    pub instance: Option<String>,
    /// Who made the call, or for a person's own step, whose instance it is.
    pub owner: String,
    pub call: String,
    pub sequel: Sequel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sequel {
    Taken,
    UnderWay,
    /// Someone else was to be asked next.
    PassedOn,
    InDoubt,
    NotTaken,
}

impl Answered {
    /// A role's question may hold hidden data, so it is not for the caller's eyes, whatever their roles.
    pub fn may_be_read_by(&self, viewer: &Caller, caller: &str, sees_hidden: bool) -> bool {
        let has_role = viewer.roles.contains(&self.role) && !viewer.roles.iter().any(|role| role == "agent");
        match (self.role.as_str(), self.said) {
            ("user", _) => viewer.name == caller || sees_hidden,
            (_, Said::Step) => has_role || sees_hidden,
            _ => viewer.name != caller && (has_role || sees_hidden),
        }
    }
}

impl Decision {
    /// Of the record that says what became of a stored question.
    pub(crate) fn name_for(question: &str) -> String {
        format!("answered/{question}")
    }
}

impl Evaluation<'_> {
    /// What has been said about the call. A person's own step is an answer too, once it goes ahead.
    pub(super) fn answers(&self, goes_ahead: bool) -> Vec<Answered> {
        let from = self.from;
        let (machine, request, dialogue) =
            (from.machine(), self.submission.request, self.submission.dialogue);
        let mut answers = dialogue.answers.clone();
        let Some(id) = machine.transition_named(&request.call).filter(|_| goes_ahead && from.sequence > 0)
        else {
            return answers;
        };
        let role = match request.caller.acting(machine, id) {
            Some(Acting::As(role)) => role.unwrap_or(&machine[machine[id].roles[0]].name),
            _ => return answers,
        };
        if role != "agent" && (role != "host" || dialogue.via == Some(Via::Inbox) || request.reason.is_some())
        {
            answers.retain(|answer| answer.said != Said::Form);
            let steps = Some(from.steps_of_role(role)).filter(|steps| steps.contains(&id));
            answers.push(Answered {
                said: Said::Step,
                by: request.caller.name.clone(),
                role: role.to_owned(),
                at: format_time(wall_clock().into()),
                via: dialogue.via.filter(|_| dialogue.stored_at.is_none()),
                reason: request.reason.clone(),
                text: from.summary(&steps.unwrap_or_else(|| vec![id])),
                facts: Fact::of(machine, &from.configuration),
                question: None,
            });
        }
        answers
    }
}

impl Entry {
    pub(super) fn with_answers(self, answers: Vec<Answered>) -> Self {
        if answers.is_empty() {
            return self;
        }
        let written: Vec<_> = answers.iter().map(|it| Answered { facts: Vec::new(), ..it.clone() }).collect();
        let json = Json::parse(&serde_json::to_string(&written).unwrap_or_default()).unwrap_or_default();
        let mut entry = self.with("answers", json);
        entry.answers = answers;
        entry
    }

    /// The records of its answers. A later entry of the same call writes them again, under the same names.
    pub(super) fn decisions(&self, instance: &Instance, is_stored: bool) -> Result<Vec<Record>, StoreError> {
        let (mut records, id) = (Vec::<Record>::new(), is_stored.then(|| instance.id.to_string()));
        let has_step = self.answers.iter().any(|answer| answer.said == Said::Step);
        let (machine, call) = (&instance.machine().name, self.call.clone().unwrap_or_default());
        for answer in &self.answers {
            let caller = self.caller.as_deref().unwrap_or(&instance.owner);
            let owner = if answer.said == Said::Step { &instance.owner } else { caller };
            let decision = Decision {
                answer: answer.clone(),
                machine: machine.clone(),
                instance: id.clone(),
                owner: owner.to_owned(),
                call: call.clone(),
                sequel: self.sequel(),
            };
            let expires_at = id.is_none().then(|| wall_clock() + KEPT_WITHOUT_INSTANCE);
            let mut add = |name: String, body| {
                records.retain(|earlier| earlier.name != name);
                records.push(Record { name, body, instance: id.clone(), expires_at });
            };
            if let Some(question) = &answer.question {
                add(Decision::name_for(question), to_stored(&decision)?);
            }
            // Confirming one's own step is no second decision.
            if has_step && answer.role == "user" && answer.said != Said::Step {
                continue;
            }
            let list = Tab::Decided.list(&instance.scope(), &answer.role, caller);
            let unique =
                short_digest([id.as_deref().unwrap_or_default(), caller, &call, &answer.by, &answer.text]);
            let texts = [
                owner,
                machine,
                &call,
                &answer.by,
                answer.reason.as_deref().unwrap_or_default(),
                &answer.text,
            ];
            let entry = ListEntry::new(id.as_deref().unwrap_or_default(), None, &texts, &answer.facts);
            let name = entry_name(&list, parse_time(&answer.at, None).unwrap_or_default(), &unique);
            add(name, to_stored(&ListEntry { decision: Some(decision), ..entry })?);
        }
        Ok(records)
    }

    fn sequel(&self) -> Sequel {
        match self.outcome.map(|(kind, code)| (kind, code.and_then(RefusalCode::from_name))) {
            None => Sequel::UnderWay,
            Some((OutcomeKind::Ok, _)) if self.get("failed").is_none() => Sequel::Taken,
            Some((OutcomeKind::Error, _) | (_, Some(RefusalCode::InDoubt))) => Sequel::InDoubt,
            Some((_, Some(RefusalCode::AwaitingPerson))) => Sequel::PassedOn,
            Some(_) => Sequel::NotTaken,
        }
    }
}
