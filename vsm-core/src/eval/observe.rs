//! Support for `vsm test`: records the path that a step took, and evaluates expressions between steps.

use std::cell::RefCell;

use super::evaluator::{Evaluator, Stop};
use super::{Answers, Call, Configuration, Outcome, Question};
use crate::model::{Expr, LocalId, Machine, PropertyId, RoleId, Target, TransitionId, VariableId};
use crate::script::DEFAULT_CALLER;
use crate::source::Span;
use crate::value::Value;

/// The way that one step took through its body.
#[derive(Clone, Debug, Default)]
pub struct Trail {
    /// For each `require` and `let … else` met, the place of its expression and whether it let the call pass.
    pub guards: Vec<(Span, bool)>,
    pub target: Option<Target>,
    /// Each key of an open collection that the body read, or wrote (`true`). What a property reads is left out.
    pub keys: Vec<(VariableId, Value, bool)>,
}

/// [`step`](super::step), and the way that it took.
pub fn step_with_trail(
    machine: &Machine,
    from: Option<&Configuration>,
    call: &Call,
    answers: &Answers,
) -> Result<(Outcome, Trail), Question> {
    let trail = RefCell::default();
    let outcome = super::step_noting(machine, from, call, answers, Some(&trail))?;
    Ok((outcome, trail.into_inner()))
}

/// An instance, a time and some named values, against which expressions are evaluated.
#[derive(Clone, Copy)]
pub struct Observer<'o> {
    pub machine: &'o Machine,
    pub configuration: Option<&'o Configuration>,
    pub now: i64,
    pub locals: &'o [(LocalId, Value)],
}

/// Why an observer got no value, or not the one that it wanted.
#[derive(Clone, Debug)]
pub struct Objection {
    pub what: String,
    /// Parts of the expression, each with the value that it had.
    pub values: Vec<(String, String)>,
}

impl Observer<'_> {
    pub fn value(self, expr: &Expr) -> Result<Value, Objection> {
        self.evaluate(|evaluator| evaluator.value(expr))
    }

    pub fn insist(self, condition: &Expr) -> Result<(), Objection> {
        self.evaluate(|evaluator| match evaluator.truth(condition)? {
            true => Ok(()),
            false => Err(Box::new(Stop::Fault(evaluator.falsehood(PropertyId::new(0), condition)))),
        })
    }

    fn evaluate<T>(
        self,
        evaluate: impl FnOnce(&mut Evaluator<'_>) -> Result<T, Box<Stop>>,
    ) -> Result<T, Objection> {
        let (transition, role, caller) = (TransitionId::START, RoleId::HOST, DEFAULT_CALLER.into());
        let call = Call { transition, arguments: Vec::new(), role, caller, now: self.now };
        let answers = Answers::default();
        let evaluator = Evaluator::outside_steps(self.machine, self.configuration);
        let mut evaluator =
            Evaluator { step: Some((&call, &answers)), locals: self.locals.to_vec(), ..evaluator };
        let plain = |what: &str| Objection { what: what.to_owned(), values: Vec::new() };
        evaluate(&mut evaluator).map_err(|stop| match *stop {
            Stop::Fault(breach) => Objection { what: breach.what, values: breach.values },
            _ if self.configuration.is_none() => plain("this reads the instance, and nothing has started"),
            _ => plain("this reads a field that the present state does not have"),
        })
    }
}
