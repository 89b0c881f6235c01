//! Finds out before a call whether the current data already rules the transition out.
//!
//! The body is run without its arguments, the host, the clock or hidden data. Any statement that needs one of
//! those is skipped. A transition is therefore ruled out only if every call of it would be refused.

use std::collections::BTreeMap;

use super::Configuration;
use super::evaluator::{Evaluator, Stop, Unknown};
use crate::model::{
    Arithmetic, Clause, Comparison, EffectId, Expr, ExprKind, LocalId, Machine, Parameter, Root, Stmt,
    StmtKind, Template, Transition, TransitionId, VariableId,
};
use crate::types::Field;
use crate::value::Value;

/// How many combinations of finite arguments are tried one by one.
const MAX_COMBINATIONS: usize = 64;

/// Why every call of `transition` would be refused in `configuration`, if the visible data shows that.
pub fn obstacle(
    machine: &Machine,
    configuration: &Configuration,
    transition: TransitionId,
) -> Option<String> {
    let transition = &machine[transition];
    Lookahead::new(machine, Some(configuration), transition).obstacle()
}

/// The same for the calls of one caller, who may know the hidden data.
pub fn obstacle_for(
    machine: &Machine,
    configuration: &Configuration,
    transition: TransitionId,
    caller: &str,
    sees_hidden: bool,
) -> Option<String> {
    Lookahead {
        caller: Some(caller),
        sees_hidden,
        ..Lookahead::new(machine, Some(configuration), &machine[transition])
    }
    .obstacle()
}

/// What the guards leave of each number among the parameters that are not `bound`.
pub(crate) fn narrowed(
    machine: &Machine,
    configuration: Option<&Configuration>,
    transition: &Transition,
    bound: &[(LocalId, Value)],
) -> BTreeMap<LocalId, (i128, i128)> {
    let mut preview = Preview::new(Lookahead::new(machine, configuration, transition).evaluator(bound));
    preview.block(&transition.body).ok();
    let Preview { mut bounds, passed, .. } = preview;
    for (parameter, argument) in passed {
        let Some(&(least, most)) = bounds.get(&parameter) else { continue };
        let (min, max) = bounds.entry(argument).or_insert((least, most));
        (*min, *max) = (least.max(*min), most.min(*max));
    }
    bounds
}

struct Lookahead<'a> {
    machine: &'a Machine,
    /// `None` for `start`.
    configuration: Option<&'a Configuration>,
    transition: &'a Transition,
    caller: Option<&'a str>,
    sees_hidden: bool,
}

impl<'a> Lookahead<'a> {
    fn new(
        machine: &'a Machine,
        configuration: Option<&'a Configuration>,
        transition: &'a Transition,
    ) -> Self {
        Self { machine, configuration, transition, caller: None, sees_hidden: false }
    }

    fn obstacle(&self) -> Option<String> {
        self.try_arguments(&self.transition.parameters, &mut Vec::new(), MAX_COMBINATIONS)
    }

    fn try_arguments(
        &self,
        rest: &[Parameter],
        bound: &mut Vec<(LocalId, Value)>,
        room: usize,
    ) -> Option<String> {
        let mut evaluator = self.evaluator(bound);
        let Some((parameter, rest)) = rest.split_first() else {
            return Preview::new(evaluator).block(&self.transition.body).err().flatten();
        };
        let ty = &parameter.field.ty;
        let candidates = match parameter.choices.as_ref().and_then(|choices| evaluator.value(choices).ok()) {
            Some(choices) if choices.parts().is_empty() => {
                return Some(format!("there is no `{}` to choose at present", parameter.field.json_name));
            }
            Some(choices) => choices.parts().to_vec(),
            None => ty.keys().take(room + 1).collect(),
        };
        if !(1..=room).contains(&candidates.len()) {
            return self.try_arguments(rest, bound, room);
        }
        let room = room / candidates.len();
        let mut first = None;
        for candidate in candidates {
            bound.push((parameter.local, candidate));
            let reason = self.try_arguments(rest, bound, room);
            bound.pop();
            first.get_or_insert(reason?);
        }
        first
    }

    fn evaluator(&self, bound: &[(LocalId, Value)]) -> Evaluator<'a> {
        let mut evaluator = Evaluator::outside_steps(self.machine, self.configuration);
        let is_hidden = |field: &Field| field.is_hidden && !self.sees_hidden;
        let is_unknown = |field: &Field| is_hidden(field) || field.ty.tally().is_some();
        let variables = self.machine.variables.iter().enumerate().filter(|(_, it)| is_unknown(&it.field));
        let fields = self.configuration.iter().flat_map(|it| &self.machine[it.state].fields);
        let fields = fields.filter(|field| is_hidden(&field.field));
        let variables = variables.map(|(index, _)| Root::Variable(VariableId::new(index)));
        evaluator.unknown =
            variables.chain(fields.map(|field| Root::Field(field.id))).map(Unknown::Root).collect();
        (evaluator.locals, evaluator.caller) = (bound.to_vec(), self.caller);
        evaluator
    }
}

/// One pass over a body.
struct Preview<'a> {
    evaluator: Evaluator<'a>,
    /// What the guards so far leave of each unknown number.
    bounds: BTreeMap<LocalId, (i128, i128)>,
    /// Each parameter of the effect that is given an unknown number as it is, with that number.
    passed: Vec<(LocalId, LocalId)>,
}

/// `Err` ends the pass: with the reason if the call is ruled out, and without if it may go through.
type PassResult = Result<(), Option<String>>;

/// `factor * unknown + offset`.
#[derive(Clone, Copy)]
struct Line {
    unknown: Option<LocalId>,
    factor: i128,
    offset: i128,
}

impl<'a> Preview<'a> {
    fn new(evaluator: Evaluator<'a>) -> Self {
        Self { evaluator, bounds: BTreeMap::new(), passed: Vec::new() }
    }

    fn block(&mut self, block: &[Stmt]) -> PassResult {
        block.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> PassResult {
        match &stmt.kind {
            StmtKind::Require { condition, message } => return self.require(condition, message),
            StmtKind::Run { effect, arguments, .. } => {
                return self.contract(*effect, arguments).and(Err(None));
            }
            StmtKind::If(condition, then, otherwise) => {
                if let Ok(truth) = self.evaluator.truth(condition) {
                    return self.block(if truth { then } else { otherwise });
                }
            }
            _ => match self.evaluator.stmt(stmt).map_err(|stop| *stop) {
                Ok(None) => return Ok(()),
                Ok(Some(_)) | Err(Stop::Fault(_)) => return Err(None),
                Err(Stop::Refused(refusal)) => return Err(Some(refusal.message)),
                Err(Stop::Ask(_) | Stop::Unknown | Stop::Unvisited) => {}
            },
        }
        self.skip(stmt)
    }

    /// Forgets all that `stmt` might change.
    fn skip(&mut self, stmt: &Stmt) -> PassResult {
        let mut result = Ok(());
        Stmt::walk(std::slice::from_ref(stmt), &mut |inner| match &inner.kind {
            StmtKind::Change(place, _) => self.evaluator.unknown.push(Unknown::Root(place.root)),
            StmtKind::Establish(prop, _) | StmtKind::Revoke(prop) => {
                self.evaluator.unknown.push(Unknown::Prop(*prop))
            }
            StmtKind::Goto(..) | StmtKind::Run { .. } => result = Err(None),
            _ => {}
        });
        result
    }

    fn contract(&mut self, effect: EffectId, arguments: &[Expr]) -> PassResult {
        let effect = &self.evaluator.machine[effect];
        for (parameter, argument) in effect.parameters.iter().zip(arguments) {
            if let Ok(value) = self.evaluator.value(argument) {
                self.evaluator.locals.push((parameter.local, value));
                continue;
            }
            let unfitted = if let ExprKind::Fit(operand) = &argument.kind { operand } else { argument };
            if let ExprKind::Local(local) = unfitted.kind {
                self.passed.push((parameter.local, local));
            }
        }
        effect.clauses.iter().try_for_each(|clause| match clause {
            Clause::Require { condition, message } => self.require(condition, message),
            Clause::Needs(_) | Clause::Spends(..) => Ok(()),
        })
    }

    fn require(&mut self, condition: &Expr, message: &Template) -> PassResult {
        for conjunct in condition.conjuncts() {
            if !self.evaluator.truth(conjunct).unwrap_or_else(|_| self.narrow(conjunct).unwrap_or(true)) {
                let quoted =
                    format!("`{}` cannot hold", self.evaluator.machine.sources.quote(condition.span));
                return Err(Some(self.evaluator.render(message).unwrap_or(quoted)));
            }
        }
        Ok(())
    }

    /// Applies a comparison that is linear in one unknown number, and says whether any value is left.
    fn narrow(&mut self, condition: &Expr) -> Option<bool> {
        let ExprKind::Compare(comparison, left, right) = &condition.kind else { return None };
        let difference = self.line(left)?.plus(self.line(right)?.times(-1)?)?;
        let (below, above) = (Some(difference), difference.times(-1));
        let strictly = |line: Option<Line>| line?.plus(Line::constant(1));
        let at_most_zero = match comparison {
            Comparison::AtMost => [below, None],
            Comparison::Less => [strictly(below), None],
            Comparison::AtLeast => [above, None],
            Comparison::Greater => [strictly(above), None],
            Comparison::Equal => [below, above],
            Comparison::NotEqual => return None,
        };
        let unknown = difference.unknown?;
        let declared = self.evaluator.machine[unknown].ty.as_number()?;
        let (min, max) = self.bounds.entry(unknown).or_insert((declared.min, declared.max));
        for line in at_most_zero.into_iter().flatten() {
            let limit = line.offset.checked_neg()?.checked_div_euclid(line.factor.checked_abs()?)?;
            if line.factor > 0 {
                *max = limit.min(*max);
            } else {
                *min = limit.checked_neg()?.max(*min);
            }
        }
        Some(min <= max)
    }

    fn line(&mut self, expr: &Expr) -> Option<Line> {
        match &expr.kind {
            ExprKind::Widen(operand) => {
                self.line(operand)?.times(operand.ty.as_number()?.unit.factor_to(expr.ty.as_number()?.unit))
            }
            ExprKind::Arithmetic(Arithmetic::Add, left, right) => self.line(left)?.plus(self.line(right)?),
            ExprKind::Arithmetic(Arithmetic::Subtract, left, right) => {
                self.line(left)?.plus(self.line(right)?.times(-1)?)
            }
            ExprKind::Local(id)
                if !self.evaluator.machine[*id].is_mutable && self.evaluator.value(expr).is_err() =>
            {
                Some(Line { unknown: Some(*id), factor: 1, offset: 0 })
            }
            _ => self.evaluator.number(expr).ok().map(Line::constant),
        }
    }
}

impl Line {
    fn constant(offset: i128) -> Self {
        Self { unknown: None, factor: 0, offset }
    }

    fn plus(self, other: Self) -> Option<Self> {
        let unknown = self.unknown.or(other.unknown);
        let (factor, offset) =
            (self.factor.checked_add(other.factor)?, self.offset.checked_add(other.offset)?);
        other.unknown.is_none_or(|theirs| unknown == Some(theirs)).then_some(Self { unknown, factor, offset })
    }

    fn times(self, by: i128) -> Option<Self> {
        Some(Self { factor: self.factor.checked_mul(by)?, offset: self.offset.checked_mul(by)?, ..self })
    }
}
