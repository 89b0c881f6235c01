//! One step that the evaluator has taken, as the arguments and the host of generated code.

use std::cell::RefCell;
use std::sync::Arc;

use vsm::__private::rt::{Decode, Encode};
use vsm::{EffectError, QueryError, Refusal, Refused, StepError, Time};
use vsm_core::eval::EffectOutcome;
use vsm_core::model::{EffectId, QueryId};
use vsm_core::types::Field;
use vsm_core::{Machine, Type, Value};

use crate::world::Taken;

pub struct Play<'p> {
    pub machine: &'p Machine,
    pub taken: &'p Taken,
    pub performed: RefCell<Vec<(EffectId, Vec<Value>)>>,
}

/// The instance, unless it is in doubt, and the reply or the refusal.
pub type Ending<State> = (Option<State>, Result<Option<String>, Refusal>);

pub trait Failure<State> {
    fn split(self) -> (Option<State>, Refusal);
}

pub fn shown(value: &dyn Encode) -> String {
    value.show()
}

impl Play<'_> {
    pub fn transition(&self) -> usize {
        self.taken.call.transition.index()
    }

    pub fn argument<T: Decode>(&self, position: usize) -> T {
        let call = &self.taken.call;
        T::decode(&call.arguments[position], &self.machine[call.transition].parameters[position].field.ty)
            .unwrap()
    }

    pub fn answer_query<T: Decode>(
        &self,
        position: usize,
        arguments: &[&dyn Encode],
    ) -> Result<T, QueryError> {
        let (id, query) = (QueryId::new(position), &self.machine.queries[position]);
        let answer = self.taken.answers.queries.get(&(id, encode(&query.parameters, arguments)));
        Ok(T::decode(answer.ok_or(QueryError::new("the evaluator did not ask this"))?, &query.result)
            .unwrap())
    }

    pub fn perform<T: Decode>(
        &self,
        position: usize,
        key: &str,
        arguments: &[&dyn Encode],
    ) -> Result<T, EffectError> {
        assert_eq!(key.len(), 32);
        let effect = &self.machine.effects[position];
        let arguments = encode(effect.parameters.iter().map(|it| &it.field), arguments);
        self.performed.borrow_mut().push((EffectId::new(position), arguments));
        match &self.taken.answers.effect {
            Some(EffectOutcome::Done(result)) => {
                let ty = effect.result.as_ref().unwrap_or(&Type::Never);
                Ok(T::decode(result.as_ref().unwrap_or(&Value::NONE), ty).unwrap())
            }
            Some(EffectOutcome::Rejected(reason)) => Err(EffectError::Rejected(reason.clone())),
            None => Err(EffectError::Unknown("the evaluator ran no effect".to_owned())),
        }
    }

    pub fn is_agreed(&self, texts: &[String]) -> bool {
        texts == self.taken.answers.agreed
    }

    /// A step that takes no host does not note the time, so it is raised here as the evaluator raises it.
    pub fn time(&self) -> Time {
        Time { milliseconds: self.taken.call.time(self.taken.from.as_ref()) }
    }

    pub fn name(&self) -> Arc<str> {
        self.taken.call.caller.clone()
    }

    pub fn finish<State>(
        &self,
        ended: Result<(State, Option<String>), impl Failure<State>>,
    ) -> Ending<State> {
        match ended.map_err(Failure::split) {
            Ok((state, reply)) => (Some(state), Ok(reply)),
            Err((state, refusal)) => (state, Err(refusal)),
        }
    }
}

fn encode<'f>(fields: impl IntoIterator<Item = &'f Field>, parts: &[&dyn Encode]) -> Vec<Value> {
    fields.into_iter().zip(parts).map(|(field, part)| part.encode(&field.ty).unwrap()).collect()
}

impl<State> Failure<State> for Refusal {
    fn split(self) -> (Option<State>, Refusal) {
        (None, self)
    }
}

impl<State: From<Token>, Token> Failure<State> for Refused<Token> {
    fn split(self) -> (Option<State>, Refusal) {
        (Some(self.token.into()), self.refusal)
    }
}

impl<State: From<Token>, Token, Next, Done> Failure<State> for StepError<Token, Next, Done> {
    fn split(self) -> (Option<State>, Refusal) {
        match self {
            Self::Refused(refused) => refused.split(),
            Self::InDoubt(doubt) => (None, doubt.cause().clone()),
        }
    }
}
