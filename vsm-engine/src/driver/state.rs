//! What an interview has learnt so far, and how an answer adds to it.

use serde::{Deserialize, Serialize};
use vsm_core::Json;
use vsm_core::form::{Draft, Form, FormField, Input};

use super::question::{CALL, CONFIRM};
use super::{Answer, Kind, Question};
use crate::engine::consent::{Approver, Consent};
use crate::engine::request::{Asked, CallContext};
use crate::engine::{Answered, Fact, NoAnswer, Report, Said};

/// How often one step's values may be answered wrongly.
pub(super) const MOST_WRONG_ANSWERS: u32 = 3;
const MOST_BLANKS: u32 = 2;

/// The driver believes it, so whoever lets it leave the process must seal it. Written down, it holds no
/// secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InterviewState {
    /// The instance that a drive is on.
    pub(super) instance: Option<String>,
    /// What a drive has done so far, for its result.
    pub(super) steps: Vec<TakenStep>,
    pub(super) step: CallState,
    is_plain: bool,
    #[serde(skip)]
    pub(super) unreported: Vec<(String, Report)>,
}

/// One of the `steps` in a drive's result.
#[derive(Clone, Serialize, Deserialize)]
pub struct TakenStep {
    pub call: String,
    pub state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_elsewhere: Option<bool>,
}

/// The part that is forgotten when a step ends.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CallState {
    awaited: Option<Awaited>,
    /// The revision that the questions are about.
    pub revision: Option<i64>,
    /// The last question's message.
    pub prompt: Option<String>,
    /// The transition that a drive is taking.
    pub call: Option<String>,
    /// Whether the person picked it, which for a step of their own is their consent.
    pub is_persons_choice: bool,
    /// Whether the agent is the one that gives the arguments.
    pub is_agents: bool,
    pub draft: Draft,
    /// What a yes to the last question would agree to.
    pub offered: Option<Consent>,
    pub agreed: Option<Consent>,
    /// The role that the last question is for. `None` is the caller's own person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// Who is being asked in that role.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<Approver>,
    /// The arguments that the role is shown, wherever they came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown_arguments: Option<Json>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
    /// The last answer, until it is known whose it is and it joins the `answers`.
    #[serde(skip)]
    pub said: Option<Said>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Answered>,
    /// The `role` for which the question has been stored, and since when. A repeat of the call leaves it in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed: Option<(Option<String>, i64)>,
    /// How many confirmations have been asked for.
    pub confirmations: u32,
    /// Both are set when the engine first has a question for the person.
    pub subject: Option<CallSubject>,
    pub asked: Option<Asked>,
    /// What the agent has filled in, once it is complete.
    pub arguments: Option<Json>,
    pub is_link_open: bool,
    pub has_heard: bool,
    blanks: u32,
    /// Choices of a transition that was not on offer.
    pub wrong_choices: u32,
    #[serde(skip)]
    pub no_answer: Option<NoAnswer>,
}

/// What is needed to store a question about a call.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CallSubject {
    pub call_id: String,
    pub machine: String,
    #[serde(rename = "venue")]
    pub context: CallContext,
    /// `false` if the call came with a secret.
    pub may_be_stored: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Awaited {
    Choice { calls: Vec<String>, is_for_agent: bool },
    Values { asks_to_confirm: bool },
    Consent,
    Link,
}

impl InterviewState {
    pub fn hear(&mut self, answer: Answer) {
        let content = match answer {
            Answer::Accept(content) => content,
            Answer::Decline => return self.give_up(NoAnswer::Declined),
            Answer::Cancel => return self.give_up(NoAnswer::Cancelled),
            Answer::Silence => return self.give_up(NoAnswer::Unanswered),
            Answer::Unreachable => return self.give_up(NoAnswer::Unreachable),
        };
        let step = &mut self.step;
        step.has_heard = true;
        match (step.awaited.take(), flag(&content)) {
            (None, _) => return,
            (Some(Awaited::Link), _) => step.is_link_open = true,
            (Some(Awaited::Consent), Some(true)) => {
                (step.agreed, step.said) = (step.offered.take(), Some(Said::Yes));
                step.agreed.iter_mut().for_each(|agreed| agreed.approvals.extend(step.approver.take()));
            }
            (Some(Awaited::Consent), Some(false)) => return self.give_up(NoAnswer::Declined),
            (Some(Awaited::Consent), None) => return self.hear_blank(),
            (Some(Awaited::Choice { calls, is_for_agent }), _) => match content.get(CALL) {
                None if !is_for_agent => return self.hear_blank(),
                given => step.choose(&calls, given.and_then(Json::as_str), is_for_agent),
            },
            (Some(Awaited::Values { .. }), _) if step.is_agents => step.draft.hear_ahead(&content),
            (Some(Awaited::Values { asks_to_confirm }), is_confirmed) => {
                match (step.draft.is_untouched_by(&content), is_confirmed.filter(|_| asks_to_confirm)) {
                    (_, Some(false)) => return self.give_up(NoAnswer::Declined),
                    (true, None) => return self.hear_blank(),
                    _ => step.draft.hear(&content),
                }
                step.said = Some(Said::Form);
            }
        }
        self.step.blanks = 0;
    }

    /// Ends the asking. The interview then finishes without a yes, for this reason.
    pub fn give_up(&mut self, no_answer: NoAnswer) {
        let step = &mut self.step;
        step.said = (no_answer == NoAnswer::Declined).then_some(Said::No);
        (step.no_answer, step.agreed, step.awaited, step.has_heard) = (Some(no_answer), None, None, true);
    }

    /// The revision that the open question is about.
    pub fn revision(&self) -> Option<i64> {
        self.step.revision
    }

    /// The transition that a drive is asking about.
    pub fn call(&self) -> Option<&str> {
        self.step.call.as_deref()
    }

    /// Fit to be taken up by a later call, which must get its own consent.
    pub fn set_aside(&self) -> Self {
        let step = CallState { call: self.step.call.clone(), ..self.step.set_aside() };
        Self { step, steps: Vec::new(), unreported: Vec::new(), ..self.clone() }
    }

    /// Drops the transition that was being asked about.
    pub fn start_over(&mut self) {
        self.step = CallState::default();
    }

    /// Notes that `question` is being asked.
    pub(super) fn put(&mut self, mut question: Question) -> Question {
        let step = &mut self.step;
        step.awaited = Some(match &question.kind {
            Kind::Select => {
                Awaited::Choice { calls: keys(&question.form), is_for_agent: question.is_for_agent }
            }
            Kind::Survey => {
                // Where every field may be left out, only a tick tells a person's blank from a client's.
                let is_in_the_way = |field: &FormField| field.is_required || field.name == CONFIRM;
                let asks_to_confirm = step.blanks > 0 && !question.form.fields.iter().any(is_in_the_way);
                let tick = FormField::new(CONFIRM, "Go ahead with these values", Input::Flag);
                question.form.fields.extend(asks_to_confirm.then_some(tick));
                Awaited::Values { asks_to_confirm }
            }
            Kind::Affirm => Awaited::Consent,
            Kind::Link { .. } => Awaited::Link,
        });
        step.prompt = Some(question.form.message.clone());
        Question { is_plain: self.is_plain, ..question }
    }

    /// Clients send an empty answer when they approve everything, or cannot draw a field.
    fn hear_blank(&mut self) {
        self.is_plain = true;
        self.step.blanks += 1;
        if self.step.blanks >= MOST_BLANKS {
            self.give_up(NoAnswer::Unusable);
        }
    }
}

impl CallState {
    /// Fit to be stored, and taken up by whoever answers.
    pub(super) fn set_aside(&self) -> Self {
        let (agreed, no_answer, call) = (None, None, None);
        Self {
            agreed,
            no_answer,
            call,
            approver: None,
            is_link_open: false,
            has_heard: false,
            blanks: 0,
            confirmations: 0,
            ..self.clone()
        }
    }

    /// What has been agreed so far. A role is offered only terms that those before it have agreed to.
    pub(super) fn consent(&self) -> Option<&Consent> {
        self.agreed.as_ref().or(self.offered.as_ref().filter(|_| self.role.is_some()))
    }

    fn choose(&mut self, calls: &[String], given: Option<&str>, is_for_agent: bool) {
        self.call = calls.iter().find(|call| Some(call.as_str()) == given.map(str::trim)).cloned();
        self.is_persons_choice = self.call.is_some() && !is_for_agent;
        self.wrong_choices += u32::from(self.call.is_none());
    }
}

fn flag(content: &Json) -> Option<bool> {
    match content.get(CONFIRM)? {
        Json::Bool(truth) => Some(*truth),
        other => other.as_str()?.to_ascii_lowercase().parse().ok(),
    }
}

fn keys(form: &Form) -> Vec<String> {
    let choices = form.fields.iter().flat_map(|field| match &field.input {
        Input::One(choices) => &choices[..],
        _ => &[],
    });
    choices.map(|choice| choice.key.clone()).collect()
}
