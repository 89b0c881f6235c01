//! The evaluator, which defines what a machine means.
//!
//! A step is a pure function of a configuration, a call and the answers known so far. It either ends or
//! asks one more [`Question`]; the caller finds the answer and steps again from the top. Scripts, trace
//! replay, crash recovery and stateless protocol rounds are all that one loop.

mod builtin;
mod call;
mod collections;
mod confirmation;
mod evaluator;
mod explain;
mod expr;
mod fit;
mod instances;
mod lookahead;
mod observe;
mod open;
mod outcome;
mod place;
mod prompts;
mod stmt;

use std::cell::RefCell;
use std::collections::BTreeMap;

pub use call::{Call, Request};
pub use confirmation::Confirmation;
use evaluator::{Evaluator, Stop, Unknown};
pub use instances::{Instances, breaches_for_other, breaches_for_others};
pub(crate) use lookahead::narrowed;
pub use lookahead::{obstacle, obstacle_for};
pub use observe::{Objection, Observer, Trail, step_with_trail};
pub use open::put;
pub use outcome::{Breach, Commit, Fault, Outcome, Refusal, RefusalCode};
pub(crate) use prompts::choices;
pub use prompts::{address, styled, wording};

use crate::model::{EffectId, Expr, Machine, PredicateKind, QueryId, StateId, VariableId};
use crate::types::{TextType, Type};
use crate::value::{Items, Value};

/// Everything that an instance is, between steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Configuration {
    pub state: StateId,
    /// The state's fields, as declared.
    pub fields: Vec<Value>,
    pub variables: Vec<Value>,
    /// For each prop, the values for which it is established.
    pub props: Vec<Option<Items>>,
    /// When a `goto` last named the state. Timers count from here.
    pub entered: i64,
    /// The time of the last step.
    pub now: i64,
}

/// What the world has said so far in one step. Every value must fit its declared type.
#[derive(Clone, Debug, Default)]
pub struct Answers {
    pub queries: BTreeMap<(QueryId, Vec<Value>), Value>,
    /// The texts that have been agreed to, each by whoever it is for.
    pub agreed: Vec<Confirmation>,
    pub effect: Option<EffectOutcome>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EffectOutcome {
    /// It happened. The result is there exactly when the effect declares one.
    Done(Option<Value>),
    /// The host's word that nothing happened.
    Rejected(String),
}

/// What a step needs before it can go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Ask the host [`Machine::declared_query`], and give what it says to [`Answers::record_query`].
    Query(QueryId, Vec<Value>),
    /// Nothing else stands between this step and its effect, its offered query, or its commit. Unless all of
    /// `texts` are agreed to, the call ends with [`Refusal::declined`].
    Confirm { texts: Vec<Confirmation>, effect: Option<(EffectId, Vec<Value>)> },
    /// No other question follows this one, but for an `Entry`.
    Effect(EffectId, Vec<Value>),
    /// [Load](crate::open::OpenValue::load) this key into the configuration. It is asked only of a partial value.
    Entry(VariableId, Value),
}

/// Runs `call` on `from`, checking every property on the way. `start` takes only the shared data from it.
pub fn step(
    machine: &Machine,
    from: Option<&Configuration>,
    call: &Call,
    answers: &Answers,
) -> Result<Outcome, Question> {
    step_noting(machine, from, call, answers, None)
}

/// [`step`], which adds the way that it takes to `trail`, even if it ends in a question.
pub fn step_noting(
    machine: &Machine,
    from: Option<&Configuration>,
    call: &Call,
    answers: &Answers,
    trail: Option<&RefCell<Trail>>,
) -> Result<Outcome, Question> {
    if let Err(refusal) = call.admit(machine, from.filter(|_| !call.is_start())) {
        return Ok(Outcome::Refused(refusal));
    }
    let mut evaluator = Evaluator::for_step(machine, from, call, answers);
    evaluator.trail = trail;
    match evaluator.run(call).map_err(|stop| *stop) {
        Ok(breaches) => Ok(evaluator.into_outcome(breaches)),
        Err(Stop::Refused(refusal)) => Ok(Outcome::Refused(refusal)),
        Err(Stop::Fault(breach)) => Ok(Outcome::Fault(Fault { breaches: vec![breach], attempted: None })),
        Err(Stop::Ask(question)) => Err(question),
        Err(Stop::Unknown | Stop::Unvisited) => {
            Ok(Outcome::Fault(Fault::internal(&machine[call.transition])))
        }
    }
}

/// Evaluates an expression, and fails if that reads anything but constants. The machine may still lack all that it does not use.
pub fn constant(machine: &Machine, expr: &Expr) -> Result<Value, String> {
    let mut evaluator = Evaluator { unknown: vec![Unknown::State], ..Evaluator::for_constants(machine) };
    evaluator.value(expr).map_err(|stop| match *stop {
        Stop::Fault(breach) => breach.what,
        _ => "this is not a constant".to_owned(),
    })
}

/// Why `value`, which has the shape and decimals of `ty`, is outside its bounds or `where`s.
pub fn misfit(machine: &Machine, value: &Value, ty: &Type) -> Option<String> {
    Evaluator::for_constants(machine).misfit(value, ty)
}

/// Like [`misfit`], but for the `where`s on the value as a whole and nothing else.
pub(crate) fn broken_refinement(machine: &Machine, value: &Value, ty: &Type) -> Option<String> {
    Evaluator::for_constants(machine).broken_refinement(value, ty)
}

/// Whether a predicate's `condition`, which does not use `old`, is true of `configuration`.
pub fn holds(machine: &Machine, configuration: &Configuration, condition: &Expr) -> bool {
    Evaluator::between_steps(machine, configuration).truth(condition).unwrap_or(false)
}

/// Names an invariant that does not hold in `configuration`, if there is one.
pub fn check_invariants(machine: &Machine, configuration: &Configuration) -> Result<(), String> {
    let mut invariants = machine.predicates.iter().filter(|each| each.kind == PredicateKind::Always);
    let broken = invariants
        .find(|each| each.applies_in(configuration.state) && !holds(machine, configuration, &each.condition));
    broken.map_or(Ok(()), |broken| Err(format!("it breaks the invariant `{}`", broken.name)))
}

impl Answers {
    /// Records what the host said to [`Question::Query`]: a value of the declared query's type, or an error.
    /// If no `catch` takes the error, it is given back, and the call is to be refused.
    pub fn record_query(
        &mut self,
        machine: &Machine,
        id: QueryId,
        arguments: Vec<Value>,
        answer: Result<Value, String>,
    ) -> Result<(), String> {
        let (id, value) = match answer {
            Ok(value) => (machine.declared_query(id), value),
            Err(error) if machine[id].catches() => {
                // The proofs take the error to be a `Text`.
                let error: String = error.chars().take(TextType::ANY.max).collect();
                (id, Value::option(Some(Value::text(error))))
            }
            Err(error) => return Err(error),
        };
        self.queries.insert((id, arguments), value);
        Ok(())
    }
}

/// What the host said, if the evaluator has `answer` for the query `id`: a value of the declared query, or an error.
/// It is `None` for the answer that only tells a `catch` that there was no error.
pub fn host_answer<'v>(
    machine: &Machine,
    id: QueryId,
    answer: &'v Value,
) -> Option<Result<&'v Value, &'v str>> {
    match answer {
        _ if !machine[id].catches() => Some(Ok(answer)),
        Value::Option(Some(error)) => {
            if let Value::Text(error) = &**error {
                Some(Err(error))
            } else {
                None
            }
        }
        _ => None,
    }
}

impl Configuration {
    /// The values of the `#[key]` variables; empty if the machine has none.
    pub fn key(&self, machine: &Machine) -> Vec<Value> {
        let variables = machine.variables.iter().zip(&self.variables);
        variables.filter(|(variable, _)| variable.is_key).map(|(_, value)| value.clone()).collect()
    }
}
