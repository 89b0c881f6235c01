//! Expressions and patterns.

use super::evaluator::{Eval, Evaluator, Stop, Unknown};
use super::{Question, Refusal, RefusalCode};
use crate::model::{
    Arithmetic, Arm, Builtin, Comparison, Expr, ExprKind, FunctionId, LocalId, Logic, Pattern, PropId,
    QueryId, Root,
};
use crate::types::Type;
use crate::value::Value;

impl Evaluator<'_> {
    pub fn value(&mut self, expr: &Expr) -> Eval<Value> {
        // Each arm is one call, which keeps this frame small: it is on the stack once for every operand.
        match &expr.kind {
            ExprKind::Literal(value) => Ok(value.clone()),
            ExprKind::Constant(id) => Ok(self.machine[*id].value.clone()),
            ExprKind::Variable(id) => self.read(Root::Variable(*id)),
            ExprKind::Field(id) => self.read(Root::Field(*id)),
            ExprKind::Local(id) => self.read(Root::Local(*id)),
            ExprKind::Logic(logic, left, right) => self.logic(*logic, left, right).map(Value::Bool),
            ExprKind::Arithmetic(operator, left, right) => {
                self.arithmetic(*operator, left, right, expr).map(Value::Number)
            }
            ExprKind::Compare(comparison, left, right) => {
                self.compare(*comparison, left, right).map(Value::Bool)
            }
            ExprKind::If(condition, then, otherwise) => self.choose(condition, then, otherwise),
            ExprKind::Match(subject, arms) => self.in_arm(subject, arms, Self::value),
            ExprKind::Block(lets, value) => self.with_lets(lets, value),
            ExprKind::Index(collection, index) => self.index(collection, index),
            ExprKind::Method(method, receiver, argument) => {
                self.method(*method, receiver, argument.as_deref())
            }
            ExprKind::Fold { fold, collection, item, body } => self.fold(*fold, collection, *item, body),
            ExprKind::Apply(builtin, arguments) => self.apply(builtin, arguments, &expr.ty),
            ExprKind::Entry(variable, key) => self.value(key).and_then(|key| self.entry(*variable, &key)),
            ExprKind::Every(every) => self.every(every),
            ExprKind::Total(id) => {
                self.open(self.machine[*id].variable).map(|open| Value::Number(open.total(*id)))
            }
            ExprKind::Tally(measure, tally) => self.measure(*measure, tally),
            ExprKind::Call(function, arguments) => self.call_function(*function, arguments),
            ExprKind::Query(query, arguments) => self.query(expr, *query, arguments),
            ExprKind::Established(prop, arguments) => self.established(*prop, arguments.as_deref()),
            ExprKind::Old(operand) => self.old(|this| this.value(operand)),
            ExprKind::Widen(operand)
            | ExprKind::Fit(operand)
            | ExprKind::Not(operand)
            | ExprKind::Negate(operand)
            | ExprKind::Abs(operand)
            | ExprKind::Is(operand, _)
            | ExprKind::Some(operand)
            | ExprKind::Repeat(operand)
            | ExprKind::Matches(operand, _)
            | ExprKind::Member(operand, _) => {
                self.value(operand).and_then(|value| self.unary(expr, operand, value))
            }
            ExprKind::Struct(parts)
            | ExprKind::Variant(_, parts)
            | ExprKind::List(parts)
            | ExprKind::Set(parts) => self.build(expr, parts),
            ExprKind::Range { start, end, inclusive } => self.range(start, end, *inclusive),
            ExprKind::At(_) | ExprKind::Now | ExprKind::Caller | ExprKind::Confirmed(_) => {
                self.circumstance(expr)
            }
        }
    }

    /// [`Self::value`] of a condition. The usual ones build no `Value`, which would be half of a step's time.
    pub fn truth(&mut self, expr: &Expr) -> Eval<bool> {
        match &expr.kind {
            ExprKind::Logic(logic, left, right) => self.logic(*logic, left, right),
            ExprKind::Compare(comparison, left, right) => self.compare(*comparison, left, right),
            _ => {
                if let Value::Bool(truth) = self.value(expr)? {
                    Ok(truth)
                } else {
                    Err(Stop::unknown())
                }
            }
        }
    }

    /// Likewise for a number.
    pub fn number(&mut self, expr: &Expr) -> Eval<i128> {
        let number = match &expr.kind {
            ExprKind::Literal(value) => value.as_number(),
            ExprKind::Constant(id) => self.machine[*id].value.as_number(),
            ExprKind::Variable(id) => self.find(Root::Variable(*id)).and_then(Value::as_number),
            ExprKind::Local(id) => self.find(Root::Local(*id)).and_then(Value::as_number),
            ExprKind::Arithmetic(operator, left, right) => {
                return self.arithmetic(*operator, left, right, expr);
            }
            ExprKind::Old(operand) => return self.old(|this| this.number(operand)),
            _ => self.value(expr)?.as_number(),
        };
        number.ok_or_else(Stop::unknown)
    }

    fn logic(&mut self, logic: Logic, left: &Expr, right: &Expr) -> Eval<bool> {
        match (logic, self.truth(left)?) {
            (Logic::And, false) => Ok(false),
            (Logic::Or, true) | (Logic::Implies, false) => Ok(true),
            _ => self.truth(right),
        }
    }

    fn arithmetic(&mut self, operator: Arithmetic, left: &Expr, right: &Expr, whole: &Expr) -> Eval<i128> {
        let (a, b) = (self.number(left)?, self.number(right)?);
        if b == 0 && matches!(operator, Arithmetic::Divide | Arithmetic::Remainder) {
            return Err(self.range_fault(whole.span, "divides by zero", &[left, right]));
        }
        // INVARIANT: static bounds rule out overflow.
        operator.apply(a, b).ok_or_else(Stop::unknown)
    }

    fn compare(&mut self, comparison: Comparison, left: &Expr, right: &Expr) -> Eval<bool> {
        let order = match left.ty.base() {
            Type::Number(_) => self.number(left)?.cmp(&self.number(right)?),
            // Dates are text, whose order is the calendar's.
            _ => self.value(left)?.cmp(&self.value(right)?),
        };
        Ok(match comparison {
            Comparison::Equal => order.is_eq(),
            Comparison::NotEqual => order.is_ne(),
            Comparison::Less => order.is_lt(),
            Comparison::AtMost => order.is_le(),
            Comparison::Greater => order.is_gt(),
            Comparison::AtLeast => order.is_ge(),
        })
    }

    fn choose(&mut self, condition: &Expr, then: &Expr, otherwise: &Expr) -> Eval<Value> {
        let branch = if self.truth(condition)? { then } else { otherwise };
        self.value(branch)
    }

    fn with_lets(&mut self, lets: &[(LocalId, Expr)], value: &Expr) -> Eval<Value> {
        self.scoped(|this| {
            for (local, bound) in lets {
                let value = this.value(bound)?;
                this.locals.push((*local, value));
            }
            this.value(value)
        })
    }

    fn old<T>(&mut self, evaluate: impl FnOnce(&mut Self) -> T) -> T {
        let was_in_old = std::mem::replace(&mut self.is_in_old, true);
        let value = evaluate(self);
        self.is_in_old = was_in_old;
        value
    }

    fn unary(&mut self, whole: &Expr, operand: &Expr, value: Value) -> Eval<Value> {
        let result = match (&whole.kind, value) {
            (ExprKind::Widen(_), value) => Some(value.widen(&operand.ty, &whole.ty)),
            (ExprKind::Fit(_), value) => match self.misfit(&value, &whole.ty) {
                Some(reason) => return Err(self.misfit_fault(whole, &value, &reason)),
                None => Some(value),
            },
            (ExprKind::Not(_), Value::Bool(truth)) => Some(Value::Bool(!truth)),
            (ExprKind::Negate(_), Value::Number(number)) => number.checked_neg().map(Value::Number),
            (ExprKind::Abs(_), Value::Number(number)) => number.checked_abs().map(Value::Number),
            (ExprKind::Is(_, wanted), Value::Variant(variant, _)) => {
                Some(Value::Bool(wanted.contains(&variant)))
            }
            (ExprKind::Matches(_, pattern), Value::Text(text)) => Some(Value::Bool(pattern.matches(&text))),
            (ExprKind::Some(_), value) => Some(Value::option(Some(value))),
            (ExprKind::Repeat(_), value) => {
                whole.ty.map_key().map(|key| Value::items(key.keys().map(|_| value.clone())))
            }
            (ExprKind::Member(_, position), value) => value.parts().get(*position).cloned(),
            _ => None,
        };
        result.ok_or_else(Stop::unknown)
    }

    fn build(&mut self, whole: &Expr, parts: &[Expr]) -> Eval<Value> {
        let parts = self.values(parts)?;
        Ok(match whole.kind {
            ExprKind::Variant(variant, _) => Value::Variant(variant, parts.into()),
            ExprKind::Set(_) => Value::set(parts),
            ExprKind::Struct(_) => {
                let value = Value::Items(parts.into());
                if let Some(reason) = self.broken_refinement(&value, whole.ty.base()) {
                    return Err(self.misfit_fault(whole, &value, &reason));
                }
                value
            }
            _ => Value::Items(parts.into()),
        })
    }

    fn range(&mut self, start: &Expr, end: &Expr, inclusive: bool) -> Eval<Value> {
        let (start, end) = (self.number(start)?, self.number(end)?);
        Ok(Value::items((start..=end).filter(|&number| inclusive || number < end).map(Value::Number)))
    }

    fn circumstance(&self, expr: &Expr) -> Eval<Value> {
        Ok(match &expr.kind {
            ExprKind::At(_) if self.unknown.contains(&Unknown::State) => return Err(Stop::unknown()),
            ExprKind::At(states) => {
                let at = if self.is_in_old { self.before.map(|before| before.state) } else { self.at };
                Value::Bool(at.is_some_and(|state| states.contains(&state)))
            }
            ExprKind::Now => self.call().map(|_| Value::Number(self.time().into()))?,
            ExprKind::Caller => Value::Text(match self.caller {
                Some(name) => name.into(),
                None => self.call()?.caller.clone(),
            }),
            ExprKind::Confirmed(role) => {
                let role = self.machine.confirmer_name(*role);
                self.call()
                    .map(|_| Value::Bool(self.confirmations.iter().any(|it| it.role.as_deref() == role)))?
            }
            _ => return Err(Stop::unknown()),
        })
    }

    fn apply(&mut self, builtin: &Builtin, arguments: &[Expr], result: &Type) -> Eval<Value> {
        let typed: Vec<_> =
            self.values(arguments)?.into_iter().zip(arguments.iter().map(|it| &it.ty)).collect();
        builtin.apply(self.machine, &typed, result).ok_or_else(Stop::unknown)
    }

    fn call_function(&mut self, id: FunctionId, arguments: &[Expr]) -> Eval<Value> {
        let function = &self.machine[id];
        let arguments = self.values(arguments)?;
        self.scoped(|this| {
            this.locals.extend(function.parameters.iter().copied().zip(arguments));
            this.value(&function.body)
        })
    }

    fn query(&mut self, expr: &Expr, query: QueryId, arguments: &[Expr]) -> Eval<Value> {
        let mut asked = (query, self.values(arguments)?);
        if self.machine[self.call()?.transition].passes_on_query(expr) {
            self.await_agreement(|| None)?;
        }
        let answers = &self.answers()?.queries;
        if let Some(answer) = answers.get(&asked) {
            return Ok(answer.clone());
        }
        // The host is asked once, whether the query is used with a `catch`, without one, or both ways.
        if let Some(other) = self.machine[query].error_of.or_else(|| self.machine.error_query(query)) {
            asked.0 = other;
            match answers.get(&asked) {
                Some(_) if self.machine[query].catches() => return Ok(Value::NONE),
                Some(Value::Option(Some(_))) => {
                    let message = format!("`{}` failed", self.machine[query].name);
                    return Err(Stop::refused(Refusal::new(RefusalCode::HostError, message)));
                }
                _ => {}
            }
        }
        Err(Box::new(Stop::Ask(Question::Query(query, asked.1))))
    }

    fn established(&mut self, prop: PropId, arguments: Option<&[Expr]>) -> Eval<Value> {
        if self.unknown.contains(&Unknown::Prop(prop)) {
            return Err(Stop::unknown());
        }
        let arguments = arguments.unwrap_or_default();
        let asked = self.values(arguments)?;
        let held = self.visible().props.get(prop.index()).ok_or_else(Stop::unknown)?;
        let types = self.machine[prop].parameters.iter().zip(arguments);
        Ok(Value::Bool(held.as_ref().is_some_and(|held| {
            let widened =
                held.iter().zip(types).map(|(value, (field, argument))| value.widen(&field.ty, &argument.ty));
            widened.eq(asked)
        })))
    }

    /// Runs `then` on the body of the first arm that matches, with that arm's bindings.
    pub fn in_arm<Body, T>(
        &mut self,
        subject: &Expr,
        arms: &[Arm<Body>],
        then: impl FnOnce(&mut Self, &Body) -> Eval<T>,
    ) -> Eval<T> {
        let subject = self.value(subject)?;
        self.scoped(|this| {
            let depth = this.locals.len();
            for arm in arms {
                this.locals.truncate(depth);
                if this.matches(&arm.pattern, &subject)
                    && arm.guard.as_ref().map_or(Ok(true), |g| this.truth(g))?
                {
                    return then(this, &arm.body);
                }
            }
            Err(Stop::unknown())
        })
    }

    /// Binds as it goes, so a failed match may leave locals that a later alternative covers.
    pub fn matches(&mut self, pattern: &Pattern, value: &Value) -> bool {
        match (pattern, value) {
            (Pattern::Any, _) => true,
            (Pattern::Bind(local), _) => {
                self.locals.push((*local, value.clone()));
                true
            }
            (Pattern::Literal(literal), _) => literal == value,
            (Pattern::Range(min, max), Value::Number(number)) => min <= number && number <= max,
            (Pattern::Or(alternatives), _) => alternatives.iter().any(|pattern| self.matches(pattern, value)),
            (Pattern::Some(inner), Value::Option(Some(held))) => self.matches(inner, held),
            (Pattern::Variant(wanted, _), Value::Variant(variant, _)) if wanted != variant => false,
            (Pattern::Variant(_, fields) | Pattern::Struct(fields), _) => {
                fields.iter().all(|(position, inner)| {
                    value.parts().get(*position).is_some_and(|part| self.matches(inner, part))
                })
            }
            _ => false,
        }
    }
}

impl Arithmetic {
    /// `None` on overflow or a zero divisor.
    pub fn apply(self, a: i128, b: i128) -> Option<i128> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div_euclid(b),
            Self::Remainder => (b != 0).then(|| a.wrapping_rem_euclid(b)),
            Self::Min => Some(a.min(b)),
            Self::Max => Some(a.max(b)),
        }
    }
}
