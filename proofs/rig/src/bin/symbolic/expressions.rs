//! Expressions, with the checks that Rust makes of arithmetic and indices.

use syn::{BinOp, Expr, ExprBinary, Lit, Member, UnOp};

use crate::script::{Sort, Term};
use crate::value::Value;
use crate::{Executor, last_name, unsupported};

impl Executor<'_> {
    pub fn value(&mut self, expr: &Expr) -> Value {
        match expr {
            Expr::Lit(it) => Value::Scalar(match &it.lit {
                Lit::Bool(truth) => Term::Truth(truth.value),
                // Only the least `i128` is too large, and it is negated next.
                Lit::Int(number) => Term::Number(number.base10_parse().unwrap_or(i128::MIN)),
                _ => unsupported(it),
            }),
            Expr::Path(it) => {
                let name = last_name(&it.path);
                match (self.locals.get(&name), self.items.constants.get(&name)) {
                    (Some(local), _) => local.clone(),
                    (_, Some(constant)) => self.value(constant),
                    _ if ["None", "Refused"].contains(&name.as_str()) => {
                        Value::variant(&name, Value::Nothing)
                    }
                    _ => unsupported(it),
                }
            }
            Expr::Paren(it) => self.value(&it.expr),
            // Only an index is cast, and that is checked as it was before.
            Expr::Cast(it) => self.value(&it.expr),
            Expr::Unary(it) => Value::Scalar(match (it.op, self.value(&it.expr).term()) {
                (UnOp::Not(_), operand) => self.script.not(operand),
                (_, Term::Number(number)) => Term::Number(number.wrapping_neg()),
                (_, operand) => self.calculate("-", &[operand]),
            }),
            Expr::Binary(it) => self.binary(it),
            Expr::Field(it) => self.value(&it.base).part(&member(&it.member)),
            Expr::Index(it) => {
                let array = self.value(&it.expr);
                let choices = self.choices(&array, &it.index);
                choices.iter().fold(Value::Nothing, |others, (position, is_chosen)| {
                    Value::select(&mut self.script, *is_chosen, &array.part(position), &others)
                })
            }
            Expr::Struct(it) => {
                Value::of(it.fields.iter().map(|field| (member(&field.member), self.value(&field.expr))))
            }
            Expr::Array(it) => {
                Value::of(it.elems.iter().enumerate().map(|(at, item)| (at.to_string(), self.value(item))))
            }
            Expr::Repeat(it) => {
                let item = self.value(&it.expr);
                Value::of((0..self.length(&it.len)).map(|at| (at.to_string(), item.clone())))
            }
            Expr::Assign(it) => {
                let value = self.value(&it.right);
                self.assign(&it.left, value);
                Value::Nothing
            }
            Expr::If(it) => {
                let condition = self.value(&it.cond).term();
                let otherwise = |this: &mut Self| {
                    it.else_branch.as_ref().map_or(Value::Nothing, |(_, it)| this.value(it))
                };
                self.branch(condition, |this| this.block(&it.then_branch), otherwise)
            }
            Expr::Let(it) => {
                let subject = self.value(&it.expr);
                Value::Scalar(self.matches(&it.pat, &subject))
            }
            Expr::Match(it) => {
                let subject = self.value(&it.expr);
                self.arms(&subject, &it.arms)
            }
            Expr::Return(it) => {
                let value = it.expr.as_ref().map_or(Value::Nothing, |value| self.value(value));
                self.leave(value)
            }
            Expr::Block(it) => self.block(&it.block),
            Expr::Call(it) => self.call(it),
            Expr::Macro(it) => self.expand(&it.mac),
            _ => unsupported(expr),
        }
    }

    pub fn length(&mut self, expr: &Expr) -> i128 {
        if let Term::Number(length) = self.value(expr).term() { length } else { unsupported(expr) }
    }

    fn binary(&mut self, it: &ExprBinary) -> Value {
        let (a, right) = (self.value(&it.left).term(), |this: &mut Self| this.value(&it.right));
        let b = match it.op {
            BinOp::And(_) => return self.branch(a, right, |_| Value::Scalar(Term::FALSE)),
            BinOp::Or(_) => return self.branch(a, |_| Value::Scalar(Term::TRUE), right),
            _ => right(self).term(),
        };
        let mut compare = |operator| self.script.apply(operator, Sort::Bool, &[a, b]);
        Value::Scalar(match it.op {
            BinOp::Eq(_) => compare("="),
            BinOp::Ne(_) => compare("distinct"),
            BinOp::Lt(_) => compare("<"),
            BinOp::Le(_) => compare("<="),
            BinOp::Gt(_) => compare(">"),
            BinOp::Ge(_) => compare(">="),
            BinOp::Add(_) => self.calculate("+", &[a, b]),
            BinOp::Sub(_) => self.calculate("-", &[a, b]),
            BinOp::Mul(_) => self.calculate("*", &[a, b]),
            BinOp::Div(_) | BinOp::Rem(_) => {
                // Only here do Rust, SMT-LIB, Verus and Creusot all agree, so anything else counts as a failure.
                for (operand, least) in [(a, 0), (b, 1)] {
                    let is_plain = self.script.apply(">=", Sort::Bool, &[operand, Term::Number(least)]);
                    self.assert(is_plain);
                }
                self.calculate(if matches!(it.op, BinOp::Div(_)) { "div" } else { "mod" }, &[a, b])
            }
            _ => unsupported(it),
        })
    }

    fn calculate(&mut self, operator: &str, operands: &[Term]) -> Term {
        let result = self.script.apply(operator, Sort::Int, operands);
        let fits = self.fits(result);
        self.assert(fits);
        result
    }

    /// Each position that `index` may be, with the condition for that. It must be one of them.
    fn choices(&mut self, array: &Value, index: &Expr) -> Vec<(String, Term)> {
        let index = self.value(index).term();
        let each = (0..)
            .zip(array.parts())
            .map(|(at, _)| (at.to_string(), self.script.equals(index, Term::Number(at))));
        let choices: Vec<_> = each.filter(|(_, is_chosen)| *is_chosen != Term::FALSE).collect();
        let exists = choices.iter().fold(Term::FALSE, |any, (_, is_chosen)| self.script.or(any, *is_chosen));
        self.assert(exists);
        choices
    }

    fn assign(&mut self, place: &Expr, value: Value) {
        let (whole, old, choices) = match place {
            Expr::Path(it) => return drop(self.locals.insert(last_name(&it.path), value)),
            Expr::Field(it) => (&it.base, self.value(&it.base), vec![(member(&it.member), Term::TRUE)]),
            Expr::Index(it) => {
                let array = self.value(&it.expr);
                let choices = self.choices(&array, &it.index);
                (&it.expr, array, choices)
            }
            _ => unsupported(place),
        };
        let changes = choices.into_iter().map(|(name, is_chosen)| {
            let part = Value::select(&mut self.script, is_chosen, &value, &old.part(&name));
            (name, part)
        });
        let new = Value::of(old.parts().map(|(name, part)| (name.clone(), part.clone())).chain(changes));
        self.assign(whole, new);
    }
}

fn member(member: &Member) -> String {
    if let Member::Named(name) = member { name.to_string() } else { unsupported(member) }
}
