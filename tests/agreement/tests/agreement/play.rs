//! One step that the evaluator has taken, as the arguments and the host of generated code.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use test_random::world::Taken;
use vsm::__private::rt::{Decode, Encode};
use vsm::{EffectError, QueryError, Refusal, RefusalKind, Refused, Secret, StepError, Time};
use vsm_core::eval::{Confirmation, EffectOutcome, host_answer};
use vsm_core::model::{EffectId, QueryId};
use vsm_core::types::Field;
use vsm_core::{Machine, Type, Value};

pub struct Play<'p> {
    pub machine: &'p Machine,
    pub taken: &'p Taken,
    pub is_async: bool,
    pub trouble: Option<Trouble>,
    pub performed: RefCell<Vec<(EffectId, Vec<Value>)>>,
    pub was_resolved: Cell<bool>,
    key: RefCell<String>,
}

/// What the evaluator leaves to its caller, and so never meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The argument at this position is outside its type.
    Argument(usize),
    Declining,
    /// The query at this place among the evaluator's answers has none, or one outside its type.
    Query(usize),
    /// The effect has no answer, or one outside its type, and is then resolved as the evaluator was told.
    Doubt,
}

/// The instance, unless it is in doubt, and the reply or the refusal.
pub type Ending<State> = (Option<State>, Result<Option<String>, Refusal>);

pub trait Failure<State, Next>: Sized {
    fn split(self) -> (Option<State>, Refusal);

    fn resolve(self, _: &Play<'_>) -> Result<Next, Self> {
        Err(self)
    }
}

/// What a doubt is resolved with.
pub trait Done {
    fn of(play: &Play<'_>, effect: usize) -> Self;
}

impl<T: Decode> Done for T {
    fn of(play: &Play<'_>, effect: usize) -> Self {
        play.result(effect)
    }
}

/// No host here ever waits.
pub fn ready<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("the step waits for nothing"),
    }
}

pub fn has_tallies(machine: &Machine) -> bool {
    machine.variables.iter().any(|variable| variable.field.ty.tally().is_some())
}

pub fn shown(value: &dyn Encode) -> String {
    value.outline().literal()
}

impl<'p> Play<'p> {
    pub fn new(machine: &'p Machine, taken: &'p Taken, is_async: bool, trouble: Option<Trouble>) -> Self {
        let (performed, was_resolved, key) = Default::default();
        Self { machine, taken, is_async, trouble, performed, was_resolved, key }
    }

    pub fn transition(&self) -> usize {
        self.taken.call.transition.index()
    }

    pub fn argument<T: Decode>(&self, position: usize) -> T {
        let call = &self.taken.call;
        let ty = &self.machine[call.transition].parameters[position].field.ty;
        let value = match &call.arguments[position] {
            value if self.trouble == Some(Trouble::Argument(position)) => outside(value, ty).unwrap(),
            Value::Secret(_) => stand_in(position),
            value => value.clone(),
        };
        T::decode(&value, ty).unwrap()
    }

    pub fn answer_query<T: Decode>(
        &self,
        position: usize,
        arguments: &[&dyn Encode],
    ) -> Result<T, QueryError> {
        let (query, answers) = (&self.machine.queries[position], &self.taken.answers.queries);
        let asked = (QueryId::new(position), self.encode(&query.parameters, arguments));
        let error_query = self.machine.error_query(asked.0);
        let caught =
            error_query.and_then(|id| host_answer(self.machine, id, answers.get(&(id, asked.1.clone()))?));
        if let Some(Err(error)) = caught {
            return Err(QueryError::new(error));
        }
        let answer = answers.get(&asked).expect("the evaluator did not ask this");
        let answer = match self.trouble {
            Some(Trouble::Query(place)) if answers.keys().nth(place) == Some(&asked) => {
                &outside(answer, &query.result).ok_or(QueryError::new("no answer"))?
            }
            _ => answer,
        };
        Ok(T::decode(answer, &query.result).unwrap())
    }

    pub fn perform<T: Decode>(
        &self,
        position: usize,
        key: &str,
        arguments: &[&dyn Encode],
    ) -> Result<T, EffectError> {
        assert_eq!(key.len(), 32);
        self.key.replace(key.to_owned());
        let effect = &self.machine.effects[position];
        let arguments = self.encode(effect.parameters.iter().map(|it| &it.field), arguments);
        self.performed.borrow_mut().push((EffectId::new(position), arguments));
        if self.trouble != Some(Trouble::Doubt) {
            return self.outcome(position).map_err(EffectError::Rejected);
        }
        let wrong = match (&self.taken.answers.effect, &effect.result) {
            (Some(EffectOutcome::Done(Some(result))), Some(ty)) => {
                outside(result, ty).and_then(|it| T::decode(&it, ty))
            }
            _ => None,
        };
        wrong.ok_or(EffectError::Unknown("no answer".to_owned()))
    }

    fn outcome<T: Done>(&self, effect: usize) -> Result<T, String> {
        match self.taken.answers.effect.as_ref().expect("the evaluator ran no effect") {
            EffectOutcome::Done(_) => Ok(T::of(self, effect)),
            EffectOutcome::Rejected(reason) => Err(reason.clone()),
        }
    }

    pub fn result<T: Decode>(&self, effect: usize) -> T {
        let Some(EffectOutcome::Done(result)) = &self.taken.answers.effect else {
            panic!("there is no result")
        };
        let ty = self.machine.effects[effect].result.as_ref().unwrap_or(&Type::Never);
        T::decode(result.as_ref().unwrap_or(&Value::NONE), ty).unwrap()
    }

    pub fn is_agreed(&self, texts: &[String]) -> bool {
        self.answer(None, texts)
    }

    /// A no is given as the caller's own yes, which must not count.
    pub fn approver(&self, role: &str, texts: &[String]) -> Option<Arc<str>> {
        let is_agreed = self.answer(Some(role), texts);
        Some(if is_agreed { format!("not {}", self.name()).into() } else { self.name() })
    }

    /// The texts for whoever is asked last. It is they who decline.
    pub fn last_question(&self) -> Vec<Confirmation> {
        let agreed = &self.taken.answers.agreed;
        let last = Confirmation::by_role(agreed).pop().and_then(|(role, _)| role);
        agreed.iter().filter(|it| it.role == last).cloned().collect()
    }

    fn answer(&self, role: Option<&str>, texts: &[String]) -> bool {
        let own = self.taken.answers.agreed.iter().filter(|it| it.role.as_deref() == role);
        assert_eq!(texts, own.map(|it| it.text.clone()).collect::<Vec<_>>());
        self.trouble != Some(Trouble::Declining) || self.last_question()[0].role.as_deref() != role
    }

    /// Without a tally, a step that takes no host does not note the time, so it is raised here as the evaluator
    /// raises it.
    pub fn time(&self) -> Time {
        let (call, from) = (&self.taken.call, self.taken.from.as_ref());
        Time {
            milliseconds: if has_tallies(self.machine) { call.now } else { call.time(self.machine, from) },
        }
    }

    pub fn name(&self) -> Arc<str> {
        self.taken.call.caller.clone()
    }

    pub fn finish<State, Next>(
        &self,
        ended: Result<Next, impl Failure<State, Next>>,
        split: fn(Next) -> (State, Option<String>),
    ) -> Ending<State> {
        match ended.or_else(|failure| failure.resolve(self)).map(split).map_err(Failure::split) {
            Ok((state, reply)) => (Some(state), Ok(reply)),
            Err((state, refusal)) => (state, Err(refusal)),
        }
    }

    fn encode<'f>(&self, fields: impl IntoIterator<Item = &'f Field>, parts: &[&dyn Encode]) -> Vec<Value> {
        let given = &self.taken.call.arguments;
        let restore = |value| match value {
            Value::Secret(_) => given[(0..given.len()).position(|at| stand_in(at) == value).unwrap()].clone(),
            other => other,
        };
        fields.into_iter().zip(parts).map(|(field, part)| restore(part.encode(&field.ty).unwrap())).collect()
    }
}

/// A made-up rejection can repeat a made-up secret. Generated code hides that, and the evaluator leaves it to its caller.
fn stand_in(position: usize) -> Value {
    Value::Secret(Secret::new(format!("\u{e000}{position}")))
}

/// `value` with a part pushed outside `ty`, where no constructor stands in the way.
pub fn outside(value: &Value, ty: &Type) -> Option<Value> {
    let mut parts = value.parts().to_vec();
    match (ty, value) {
        (Type::Number(number), _) => {
            return i64::try_from(number.max).ok()?.checked_add(1).map(|it| Value::Number(it.into()));
        }
        (Type::Text(text), _) => return Some(Value::text("x".repeat(text.max + 1))),
        (Type::Option(item), Value::Option(held)) => {
            return outside(held.as_ref()?, item).map(|it| Value::option(Some(it)));
        }
        (Type::Enum(declared), Value::Variant(position, _)) => {
            *parts.last_mut()? =
                outside(value.parts().last()?, &declared.variants[*position].fields.last()?.ty)?;
            return Some(Value::Variant(*position, parts.into()));
        }
        (Type::List { max, .. }, _) if parts.len() == *max => parts.push(parts.first()?.clone()),
        (Type::Map { .. }, _) if parts.len() % 2 == 1 => drop(parts.pop()),
        (Type::List { item, .. } | Type::Set(item) | Type::Map { value: item, .. }, _) => {
            *parts.last_mut()? = outside(value.parts().last()?, item)?;
        }
        _ => return None,
    }
    Some(Value::items(parts))
}

impl<State, Next> Failure<State, Next> for Refusal {
    fn split(self) -> (Option<State>, Refusal) {
        (None, self)
    }
}

impl<State: From<Token>, Token, Next> Failure<State, Next> for Refused<Token> {
    fn split(self) -> (Option<State>, Refusal) {
        (Some(self.token.into()), self.refusal)
    }
}

impl<State: From<Token>, Token, Next, D: Done> Failure<State, Next> for StepError<Token, Next, D> {
    fn split(self) -> (Option<State>, Refusal) {
        match self {
            Self::Refused(refused) => (Some(refused.token.into()), refused.refusal),
            Self::InDoubt(doubt) => (None, doubt.cause().clone()),
        }
    }

    fn resolve(self, play: &Play<'_>) -> Result<Next, Self> {
        match self {
            Self::InDoubt(doubt) if play.trouble == Some(Trouble::Doubt) => {
                assert_eq!(doubt.cause().kind(), RefusalKind::InDoubt);
                assert_eq!(doubt.idempotency_key(), *play.key.borrow());
                play.was_resolved.set(true);
                let effect = play.performed.borrow()[0].0;
                doubt.resolve(play.outcome(effect.index()))
            }
            other => Err(other),
        }
    }
}
