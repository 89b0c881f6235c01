//! Answering a stored question.

use std::sync::Arc;

use vsm_core::eval::RefusalCode;
use vsm_core::show::excerpt;

use super::call::CallRound;
use super::stored::StoredQuestion;
use super::{Interview, InterviewState, PromptOptions, Question, Turn};
use crate::engine::consent::Approver;
use crate::engine::{Caller, Engine, Error, NoAnswer, Outcome, Refused, Report};

/// Makes the call that was waiting, as the caller who made it, and gives its result. A second answer gets the
/// result of the first. Someone who answers for a role learns only how the call ended.
pub struct AnswerInterview {
    engine: Arc<Engine>,
    person: Caller,
    id: String,
    options: PromptOptions,
    state: InterviewState,
}

impl AnswerInterview {
    pub fn new(engine: &Arc<Engine>, person: &Caller, id: &str, options: PromptOptions) -> Self {
        let (engine, person, id) = (engine.clone(), person.clone(), id.to_owned());
        Self { engine, person, id, options, state: InterviewState::default() }
    }

    /// `None` if there is no such question for this person. Otherwise the instance that it is about, if any.
    pub async fn subject(&self) -> Result<Option<Option<String>>, Error> {
        Ok(self.question().await?.map(|question| question.request.instance))
    }

    async fn question(&self) -> Result<Option<StoredQuestion>, Error> {
        Ok(StoredQuestion::with_id(&self.engine, &self.id).await?.filter(|it| it.is_for(&self.person)))
    }

    fn gone(&self) -> Turn<Report> {
        let id = excerpt(&self.id);
        let message =
            format!("there is no open question `{id}`: it has been answered, has changed or has expired");
        Turn::Done(Report::without_instance(None, Outcome::refused(RefusalCode::Conflict, message)))
    }
}

impl Interview for AnswerInterview {
    type Output = Report;

    async fn advance(&mut self) -> Result<Turn<Report>, Error> {
        let Some(question) = self.question().await? else { return Ok(self.gone()) };
        let approver =
            question.state.role.clone().map(|role| Approver { role, name: self.person.name.clone() });
        if self.state.step.asked.is_none() {
            self.state.step = question.state.clone();
        }
        if !self.state.step.has_heard {
            let instance = self.engine.load(question.request.instance.as_deref().unwrap_or_default()).await?;
            if !question.is_open(&self.engine, instance.as_ref()).await? {
                return Ok(self.gone());
            }
            // The yes is to the text that was listed. If that is out of date, the engine asks again.
            if let Some(text) = self.state.step.prompt.clone().filter(|_| self.state.step.offered.is_some()) {
                self.state.step.approver = approver;
                return Ok(Turn::Ask(self.state.put(Question::affirm(text))));
            }
        }
        let (engine, request, options) = (&self.engine, &question.request, &self.options);
        let (answering, approver) = (Some((&question, &*self.person.name)), approver.as_ref());
        let turn = CallRound { engine, request, options, answering, approver, state: &mut self.state }
            .advance()
            .await?;
        match &turn {
            // The terms have changed and the person could not be asked again, so the list must show the new ones.
            Turn::Done(report) if report.person() == Some(NoAnswer::Cancelled) => {
                let renewed = StoredQuestion::new(request, self.state.step.set_aside(), false);
                if let Some(renewed) = renewed.filter(|it| it.state.offered.is_some() && it.id != self.id) {
                    engine.store.put_all(renewed.to_records()?).await?;
                }
            }
            Turn::Done(_) => {
                tracing::info!(question = self.id, person = self.person.name, "answered");
                // It only saves later listings some work, so a failure must not hide the result.
                question.retire(engine).await.ok();
            }
            Turn::Ask(_) => {}
        }
        Ok(match turn {
            Turn::Done(report) if approver.is_some() => Turn::Done(for_approver(report)),
            turn => turn,
        })
    }

    fn state(&mut self) -> &mut InterviewState {
        &mut self.state
    }
}

/// Leaves out what belongs to the caller: the instance's data, the reply, the host's words and their own questions.
fn for_approver(report: Report) -> Report {
    const HOST_FAILED: &str = "the host gave an error, which the caller is told";
    let outcome = match report.outcome {
        Outcome::Ok { failed, .. } => {
            Outcome::Ok { reply: None, failed: failed.map(|_| HOST_FAILED.to_owned()) }
        }
        Outcome::Refused(refused) => {
            let message = match (refused.code, refused.person) {
                (RefusalCode::EffectFailed, _) => HOST_FAILED,
                (RefusalCode::HostError, _) => "the host failed, so nothing has changed; answer again later",
                (RefusalCode::InDoubt, _) => {
                    "the outcome of an effect is unknown, and an operator must settle it"
                }
                (_, Some(NoAnswer::Unreachable)) => {
                    "the call has changed, so its caller must agree to it again first"
                }
                _ => &refused.message,
            };
            Outcome::Refused(Refused { message: message.to_owned(), host_error: None, ..refused })
        }
        Outcome::Unconfirmed { .. } => {
            Outcome::Unconfirmed { message: "the call was sent, and its outcome is unknown".to_owned() }
        }
        fault @ Outcome::Fault { .. } => fault,
    };
    let mut shown = Report::without_instance(None, outcome);
    shown.instance = report.instance;
    shown
}
