//! Asking for one value of a type, with no machine to step.

use vsm_core::form::{Check, Surveyor};
use vsm_core::types::Field;
use vsm_core::{Machine, Value};

use super::{Interview, InterviewState, Kind, PromptOptions, Question, Turn};
use crate::engine::{Error, NoAnswer};

/// Gives the value, or the reason that there is none.
pub struct Survey<'s> {
    machine: &'s Machine,
    field: &'s Field,
    options: PromptOptions,
    choices: Option<Vec<(Value, String)>>,
    check: &'s Check<'s>,
    is_for_agent: bool,
    state: InterviewState,
}

impl<'s> Survey<'s> {
    /// `machine` is whatever declares the field's type.
    pub fn new(machine: &'s Machine, field: &'s Field, options: PromptOptions) -> Self {
        let state = InterviewState::default();
        Self { machine, field, options, choices: None, check: &|_| Ok(()), is_for_agent: false, state }
    }

    pub fn for_agent(self, is_for_agent: bool) -> Self {
        Self { is_for_agent, ..self }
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
    type Output = Result<Value, NoAnswer>;

    async fn advance(&mut self) -> Result<Turn<Self::Output>, Error> {
        let step = &mut self.state.step;
        if let Some(no_answer) = step.no_answer {
            return Ok(Turn::Done(Err(no_answer)));
        }
        if self.choices.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Turn::Done(Err(NoAnswer::Unusable)));
        }
        if self.field.ty.holds_secret() && (self.is_for_agent || !self.options.takes_secrets) {
            return Ok(Turn::Done(Err(NoAnswer::Unreachable)));
        }
        let (styles, is_for_agent) = (self.options.styles(self.is_for_agent), self.is_for_agent);
        step.is_agents = is_for_agent;
        let surveyor = Surveyor {
            machine: self.machine,
            configuration: None,
            styles: &styles,
            takes_nested: is_for_agent,
        };
        Ok(match surveyor.value(self.field, self.choices.as_deref(), self.check, &mut step.draft) {
            Ok(value) => Turn::Done(Ok(value)),
            Err(_) if self.options.has_had_enough_of(&step.draft) => Turn::Done(Err(NoAnswer::Unusable)),
            Err(form) => {
                Turn::Ask(self.state.put(Question { is_for_agent, ..Question::new(Kind::Survey, form) }))
            }
        })
    }

    fn state(&mut self) -> &mut InterviewState {
        &mut self.state
    }
}
