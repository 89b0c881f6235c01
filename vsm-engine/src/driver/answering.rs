//! Answering a stored question.

use std::sync::Arc;

use vsm_core::eval::RefusalCode;
use vsm_core::show::excerpt;

use super::call::CallRound;
use super::stored::StoredQuestion;
use super::{Interview, InterviewState, PromptOptions, Question, Turn};
use crate::engine::{Caller, Engine, Error, NoAnswer, Outcome, Report};

/// Makes the call that was waiting, as the caller who made it, and gives its result. A second answer gets the
/// result of the first.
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
                return Ok(Turn::Ask(self.state.put(Question::affirm(text))));
            }
        }
        let (engine, request, options) = (&self.engine, &question.request, &self.options);
        let stored_at = Some(&question.context);
        let turn =
            CallRound { engine, request, options, stored_at, state: &mut self.state }.advance().await?;
        match &turn {
            // The terms have changed and the person could not be asked again, so the list must show the new ones.
            Turn::Done(report) if report.person() == Some(NoAnswer::Cancelled) => {
                let renewed = StoredQuestion::new(request, self.state.step.set_aside(), false);
                if let Some(renewed) = renewed.filter(|it| it.state.offered.is_some() && it.id != self.id) {
                    engine.store.put(renewed.to_record()?).await?;
                }
            }
            Turn::Done(_) => {
                tracing::info!(question = self.id, person = self.person.name, "answered");
                // It only saves later listings some work, so a failure must not hide the result.
                question.retire(engine).await.ok();
            }
            Turn::Ask(_) => {}
        }
        Ok(turn)
    }

    fn state(&mut self) -> &mut InterviewState {
        &mut self.state
    }
}
