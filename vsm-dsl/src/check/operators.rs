//! Operators, and chains of them.

use vsm_core::model::{Arithmetic, Comparison, Expr, ExprKind, Logic, Method};
use vsm_core::types::{NumberType, TextFormat, Unit};
use vsm_core::{Span, Type, Value};

use super::Checker;
use super::arithmetic::{bounds, common_unit, negated, result_unit};
use super::convert::{advice, describe, wrap};
use super::expressions::{exactly, literal};
use crate::diagnostic::Code;
use crate::syntax::ast::{self, Link, Operator};

fn logic(operator: Logic, left: Expr, right: Expr) -> Expr {
    let span = left.span.through(right.span);
    Expr { kind: ExprKind::Logic(operator, Box::new(left), Box::new(right)), ty: Type::Bool, span }
}

/// `&&` and `||` are associative, in what they skip too, so a chain of any length can be a shallow tree.
fn balanced(operator: Logic, mut operands: Vec<Expr>) -> Option<Expr> {
    if operands.len() <= 1 {
        return operands.pop();
    }
    let right = operands.split_off(operands.len().div_ceil(2));
    Some(logic(operator, balanced(operator, operands)?, balanced(operator, right)?))
}

impl<'a> Checker<'a> {
    pub(super) fn chain(&mut self, first: &'a ast::Expr, links: &'a [Link], span: Span) -> Option<Expr> {
        let operands = std::iter::once(first).chain(links.iter().map(|link| &link.operand));
        let link = links.first()?;
        let comparison = match link.operator {
            Operator::And => return balanced(Logic::And, self.each(operands, Self::truth)?),
            Operator::Or => return balanced(Logic::Or, self.each(operands, Self::truth)?),
            Operator::Implies => {
                self.afford(links.len(), 0, span)?;
                let operands = self.each(operands, Self::truth)?;
                return operands.into_iter().rev().reduce(|right, left| logic(Logic::Implies, left, right));
            }
            Operator::Equal => Comparison::Equal,
            Operator::NotEqual => Comparison::NotEqual,
            Operator::Less => Comparison::Less,
            Operator::LessOrEqual => Comparison::AtMost,
            Operator::Greater => Comparison::Greater,
            Operator::GreaterOrEqual => Comparison::AtLeast,
            _ => {
                self.afford(links.len(), 0, span)?;
                let mut operands =
                    self.each(operands, |checker, operand| checker.expr(operand, None))?.into_iter();
                let first = operands.next()?;
                return operands
                    .zip(links)
                    .try_fold(first, |left, (right, link)| self.operate(link.operator, left, right));
            }
        };
        self.compare(comparison, first, link, span)
    }

    pub(super) fn operate(&mut self, operator: Operator, left: Expr, right: Expr) -> Option<Expr> {
        let arithmetic = match operator {
            Operator::Add => Arithmetic::Add,
            Operator::Subtract => Arithmetic::Subtract,
            Operator::Multiply => Arithmetic::Multiply,
            Operator::Divide => Arithmetic::Divide,
            _ => Arithmetic::Remainder,
        };
        self.arithmetic(arithmetic, operator.spelling(), left, right)
    }

    pub(super) fn number_type_of(&mut self, operand: &Expr) -> Option<NumberType> {
        operand.ty.as_number().or_else(|| {
            let help = match operand.ty.base() {
                Type::Text(_) => {
                    "text is not joined or computed with; a message interpolates it, as in `\"{name}\"`"
                }
                _ => advice(&operand.ty, &Type::integer(0, 0)),
            };
            self.mismatch(operand, "a number", help)
        })
    }

    pub(super) fn arithmetic(
        &mut self,
        operator: Arithmetic,
        spelling: &str,
        mut left: Expr,
        mut right: Expr,
    ) -> Option<Expr> {
        let span = left.span.through(right.span);
        let (a, b) = (self.number_type_of(&left)?.unit, self.number_type_of(&right)?.unit);
        let Some(unit) = result_unit(operator, a, b) else {
            let help = match (a, b) {
                (Unit::Decimals(_), Unit::Decimals(_)) => {
                    "a divisor is an integer; to divide by 2.5, write `x * 10 / 25`"
                }
                _ => {
                    "a time and a duration add, two times subtract, and a duration is multiplied or divided by an integer"
                }
            };
            let message =
                format!("`{spelling}` does not apply to {} and {}", describe(&left.ty), describe(&right.ty));
            return self.fail(Code::TypeMismatch, span, message, help);
        };
        if let (Some(common), Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Min | Arithmetic::Max) =
            (common_unit(a, b), operator)
        {
            (left, right) = (self.widen(left, &exactly(common, 0))?, self.widen(right, &exactly(common, 0))?);
        }
        let Some(range) = bounds(operator, left.ty.as_number()?, right.ty.as_number()?, unit) else {
            return self.too_large(span);
        };
        Some(Expr {
            kind: ExprKind::Arithmetic(operator, Box::new(left), Box::new(right)),
            ty: Type::Number(range),
            span,
        })
    }

    /// The bounds of a number or a duration.
    pub(super) fn magnitude(&mut self, operand: &Expr) -> Option<NumberType> {
        let range = self.number_type_of(operand)?;
        if range.unit == Unit::Time {
            return self.mismatch(
                operand,
                "a number or a duration",
                "subtract another time from it to get a duration",
            );
        }
        Some(range)
    }

    pub(super) fn negate(&mut self, operand: &'a ast::Expr, span: Span) -> Option<Expr> {
        let operand = self.expr(operand, None)?;
        let Some(range) = negated(self.magnitude(&operand)?) else { return self.too_large(span) };
        Some(match operand.kind {
            ExprKind::Literal(Value::Number(count)) => {
                literal(Value::Number(-count), Type::Number(range), span)
            }
            _ => wrap(ExprKind::Negate, operand, Type::Number(range)),
        })
    }

    /// Checks two operands that are to meet, each with the other's type as its hint where that helps.
    pub(super) fn pair(&mut self, left: &'a ast::Expr, right: &'a ast::Expr) -> Option<(Expr, Expr)> {
        let is_constant = |it: &ast::Expr| {
            it.as_name().is_some_and(|name| self.constants.position(&self.qualified(&name.text)).is_some())
        };
        let is_swapped =
            self.wants_hint(left) && (!self.wants_hint(right) || (is_constant(right) && !is_constant(left)));
        let (first, second) = if is_swapped { (right, left) } else { (left, right) };
        let first = self.expr(first, None);
        if first.is_none() && self.wants_hint(second) {
            return None;
        }
        let second = self.expr(second, first.as_ref().map(|first| &first.ty));
        if is_swapped { second.zip(first) } else { first.zip(second) }
    }

    fn compare(
        &mut self,
        comparison: Comparison,
        left: &'a ast::Expr,
        link: &'a Link,
        span: Span,
    ) -> Option<Expr> {
        let (left, right) = self.pair(left, &link.operand)?;
        let is_option = |operand: &Expr| matches!(operand.ty.base(), Type::Option(_));
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        // An option has no order, so there the option is what must change.
        let (blamed, other) =
            if is_option(&left) && !is_equality { (&left, &right) } else { (&right, &left) };
        let common = self.meet(blamed, &other.ty)?;
        let is_ordered = match common.base() {
            Type::Text(text) => text.format == Some(TextFormat::Date),
            other => other.as_number().is_some(),
        };
        if !is_ordered && !is_equality {
            let message = format!("{} and {} have no order", describe(&left.ty), describe(&right.ty));
            return self.fail(
                Code::TypeMismatch,
                link.operator_span,
                message,
                "only numbers, times, durations and dates are ordered",
            );
        }
        let (left, right) = (self.widen(left, &common)?, self.widen(right, &common)?);
        Some(Expr {
            kind: ExprKind::Compare(comparison, Box::new(left), Box::new(right)),
            ty: Type::Bool,
            span,
        })
    }

    pub(super) fn variant_test(&mut self, subject: &'a ast::Expr, paths: &[ast::Path]) -> Option<Expr> {
        let subject = self.expr(subject, None)?;
        let method = match (subject.ty.base(), paths) {
            (Type::Enum(_), _) => {
                let variants =
                    self.each(paths, |checker, path| Some(checker.variant_of(&subject.ty, path)?.1))?;
                return Some(wrap(|subject| ExprKind::Is(subject, variants), subject, Type::Bool));
            }
            (Type::Option(_), [path]) if path.is_option("Some") => Method::IsSome,
            (Type::Option(_), [path]) if path.is_option("None") => Method::IsNone,
            _ => {
                return self.mismatch(
                    &subject,
                    "an enum",
                    "`is` tests a variant; `==` compares other values",
                );
            }
        };
        Some(wrap(|subject| ExprKind::Method(method, subject, None), subject, Type::Bool))
    }

    /// A variant that must belong to `ty`.
    pub(super) fn variant_of(&mut self, ty: &Type, path: &ast::Path) -> Option<super::names::VariantOf> {
        let (declared, position) = self.variant(path, Some(ty))?;
        self.meet(&literal(Value::variant(position), Type::Enum(declared.clone()), path.span), ty)?;
        Some((declared, position))
    }
}
