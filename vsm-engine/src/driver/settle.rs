//! Answering a stored question.

use std::sync::Arc;

use vsm_core::eval::RefusalCode;
use vsm_core::show::excerpt;

use super::step::Taking;
use super::stored::{Slot, StoredQuestion};
use super::{Interview, Manner, Progress, Question, Turn};
use crate::engine::report::refused;
use crate::engine::{Caller, Dialogue, Engine, Error, Report, Request};

/// Finishes the call that was waiting, as the caller who made it, and gives its result.
pub struct Settle<'s> {
    engine: &'s Arc<Engine>,
    person: &'s Caller,
    id: &'s str,
    manner: Manner,
    progress: Progress,
}

impl<'s> Settle<'s> {
    pub fn new(engine: &'s Arc<Engine>, person: &'s Caller, id: &'s str, manner: Manner) -> Self {
        Self { engine, person, id, manner, progress: Progress::default() }
    }

    async fn take(&mut self, asked: &StoredQuestion) -> Result<Turn<Report>, Error> {
        let is_served_here = asked.instance.is_some() || self.engine.served_as(&asked.machine).is_some();
        let stand_in = match is_served_here {
            true => None,
            false => {
                Some(self.engine.serving(&asked.version, asked.bindings.as_deref(), asked.fixed_time).await?)
            }
        };
        let request = Request {
            caller: &asked.asker(),
            machine: Some(&asked.machine),
            instance: asked.instance.as_deref(),
            call: &asked.call,
            arguments: &asked.arguments,
            revision: None,
            guards_effects: false,
            request_id: asked.request_id.as_deref(),
            dialogue: &Dialogue::default(),
        };
        let (engine, manner) = (stand_in.as_ref().unwrap_or(self.engine), &self.manner);
        let mut taking = Taking {
            engine,
            request,
            manner,
            asks_arguments: asked.asks_arguments,
            progress: &mut self.progress,
        };
        let turn = taking.advance().await;
        if let Some(engine) = stand_in {
            engine.close().await;
        }
        turn
    }

    fn gone(&self) -> Turn<Report> {
        let id = excerpt(self.id);
        let message =
            format!("there is no open question `{id}`: it has been answered, has changed or has expired");
        Turn::Done(Report::without_instance(None, refused(RefusalCode::Conflict, message)))
    }
}

impl Interview for Settle<'_> {
    type Output = Report;

    async fn advance(&mut self) -> Result<Turn<Report>, Error> {
        let (engine, Some(slot)) = (self.engine, Slot::named_by(self.id)) else { return Ok(self.gone()) };
        let asked = slot.question(engine).await?.filter(|it| it.id == self.id && it.is_for(self.person));
        let Some(asked) = asked else { return Ok(self.gone()) };
        if self.progress.step.machine.is_none() {
            self.progress.step = asked.step.clone();
        }
        let step = &self.progress.step;
        if !step.has_heard {
            let is_current = match &asked.instance {
                Some(id) => engine.load(id).await?.map(|instance| instance.revision) == step.revision,
                None => true,
            };
            // The yes is to the text that was listed. If that is out of date, the engine asks again.
            return match step.prompt.clone().filter(|_| step.offered.is_some()) {
                _ if !is_current => Ok(self.gone()),
                Some(text) => Ok(Turn::Ask(self.progress.put(Question::affirm(text)))),
                None => self.take(&asked).await,
            };
        }
        // Whoever takes the question out of the store is the only one to act on it.
        if !engine.store.forget(&slot.question_name()).await? {
            return Ok(self.gone());
        }
        let turn = self.take(&asked).await;
        match &turn {
            Ok(Turn::Done(report)) if is_settled(report) => {
                tracing::info!(question = self.id, person = self.person.name, "answered");
                slot.answer(engine, &asked, report).await?;
            }
            Err(Error::OutcomeNotStored { .. } | Error::Store(crate::store::StoreError::Unconfirmed(_))) => {}
            _ => drop(engine.store.keep(asked.to_record(&slot)?).await?),
        }
        turn
    }

    fn progress(&mut self) -> &mut Progress {
        &mut self.progress
    }
}

/// Whether there is nothing more that the person could say about the call.
fn is_settled(report: &Report) -> bool {
    match report.text("person") {
        Some(person) => person == "declined",
        None => !matches!(report.text("code"), Some("guard" | "bad_input" | "host_error" | "busy")),
    }
}
