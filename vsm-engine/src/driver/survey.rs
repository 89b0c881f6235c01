//! Asking for one value of a type, with no machine to step.

use vsm_core::form::{Check, Surveyor};
use vsm_core::types::Field;
use vsm_core::{Machine, Value};

use super::progress::MOST_WRONG_ANSWERS;
use super::{Interview, Kind, Manner, Progress, Question, Turn};
use crate::engine::{Error, Silence};

/// Gives the value, or the reason that there is none.
pub struct Survey<'s> {
    machine: &'s Machine,
    field: &'s Field,
    manner: Manner,
    choices: Option<Vec<(Value, String)>>,
    check: &'s Check<'s>,
    progress: Progress,
}

impl<'s> Survey<'s> {
    /// `machine` is whatever declares the field's type.
    pub fn new(machine: &'s Machine, field: &'s Field, manner: Manner) -> Self {
        Self { machine, field, manner, choices: None, check: &|_| Ok(()), progress: Progress::default() }
    }

    /// Allows only these values, each offered under its title.
    pub fn choices(self, choices: Vec<(Value, String)>) -> Self {
        Self { choices: Some(choices), ..self }
    }

    pub fn check(self, check: &'s Check<'s>) -> Self {
        Self { check, ..self }
    }
}

impl Interview for Survey<'_> {
    type Output = Result<Value, Silence>;

    async fn advance(&mut self) -> Result<Turn<Self::Output>, Error> {
        let step = &mut self.progress.step;
        if let Some(silence) = step.silence {
            return Ok(Turn::Done(Err(silence)));
        }
        if self.choices.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Turn::Done(Err(Silence::Unusable)));
        }
        if crate::engine::evaluation::is_secret(self.field) && !self.manner.takes_secrets {
            return Ok(Turn::Done(Err(Silence::Unreachable)));
        }
        let styles = self.manner.styles(false);
        let surveyor =
            Surveyor { machine: self.machine, configuration: None, styles: &styles, takes_nested: false };
        Ok(match surveyor.value(self.field, self.choices.as_deref(), self.check, &mut step.draft) {
            Ok(value) => Turn::Done(Ok(value)),
            Err(_) if step.draft.wrong_answers() >= MOST_WRONG_ANSWERS => Turn::Done(Err(Silence::Unusable)),
            Err(form) => Turn::Ask(self.progress.put(Question::new(Kind::Survey, form))),
        })
    }

    fn progress(&mut self) -> &mut Progress {
        &mut self.progress
    }
}
