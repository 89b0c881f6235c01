//! Conversions between types: the common type of two values, widening decimals, and fitting a value to a type.

use std::sync::Arc;

use vsm_core::model::{Expr, ExprKind};
use vsm_core::types::{NumberType, TextType, Unit};
use vsm_core::{Span, Type, eval};

use super::Checker;
use super::arithmetic::{common_unit, rescale};
use crate::diagnostic::Code;
use crate::syntax::ast;

pub enum Clash {
    Shape,
    TooLarge,
}

/// A type that holds every value of both, once each has been widened to its decimals.
pub fn join(a: &Type, b: &Type) -> Result<Type, Clash> {
    if b.fits_in(a) {
        return Ok(a.clone());
    }
    if a.fits_in(b) {
        return Ok(b.clone());
    }
    let inner = |a: &Type, b: &Type| join(a, b).map(Arc::new);
    Ok(match (a.base(), b.base()) {
        (Type::Number(a), Type::Number(b)) => {
            let unit = common_unit(a.unit, b.unit).ok_or(Clash::Shape)?;
            let (a, b) = rescale(*a, unit).zip(rescale(*b, unit)).ok_or(Clash::TooLarge)?;
            Type::Number(NumberType { unit, min: a.min.min(b.min), max: a.max.max(b.max) })
        }
        (Type::Text(a), Type::Text(b)) => {
            let format = a.format.clone().filter(|_| a.format == b.format);
            Type::Text(TextType { min: a.min.min(b.min), max: a.max.max(b.max), format })
        }
        (Type::Option(a), Type::Option(b)) => Type::Option(inner(a, b)?),
        (Type::Set(a), Type::Set(b)) => Type::Set(inner(a, b)?),
        (Type::List { item: a, min, max }, Type::List { item: b, min: least, max: most }) => {
            Type::List { item: inner(a, b)?, min: *min.min(least), max: *max.max(most) }
        }
        (Type::Map { key, value: a }, Type::Map { key: other, value: b }) if key.is_same_as(other) => {
            Type::Map { key: key.clone(), value: inner(a, b)? }
        }
        (a, b) if a.is_same_as(b) => a.clone(),
        _ => return Err(Clash::Shape),
    })
}

/// An option or collection like `outer`, without its aliases, that holds `item`.
pub fn holding(outer: &Type, item: Type) -> Type {
    let item = Arc::new(item);
    match outer.base() {
        Type::List { min, max, .. } => Type::List { item, min: *min, max: *max },
        Type::Set(_) => Type::Set(item),
        Type::Map { key, .. } => Type::Map { key: key.clone(), value: item },
        _ => Type::Option(item),
    }
}

/// What two types of one shape hold at the bottom of their options and collections.
fn leaves<'t>(a: &'t Type, b: &'t Type) -> (&'t Type, &'t Type) {
    a.item().zip(b.item()).map_or((a, b), |(a, b)| leaves(a, b))
}

fn leaf_decimals(a: &Type, b: &Type) -> Option<(u32, u32)> {
    let (a, b) = leaves(a, b);
    Some((a.as_number()?.unit.decimals(), b.as_number()?.unit.decimals()))
}

pub fn needs_widening(from: &Type, to: &Type) -> bool {
    leaf_decimals(from, to).is_some_and(|(from, to)| from < to)
}

/// `from`, with at least the decimals of `to`. `None` past 128 bits.
pub fn widened(from: &Type, to: &Type) -> Option<Type> {
    if !needs_widening(from, to) {
        return Some(from.clone());
    }
    match from.item().zip(to.item()) {
        Some((item, to)) => Some(holding(from, widened(item, to)?)),
        None => rescale(from.as_number()?, to.as_number()?.unit).map(Type::Number),
    }
}

pub fn wrap(kind: impl FnOnce(Box<Expr>) -> ExprKind, operand: Expr, ty: Type) -> Expr {
    Expr { span: operand.span, kind: kind(Box::new(operand)), ty }
}

/// A type as a message names it. The exact bounds of a literal would only distract.
pub fn describe(ty: &Type) -> String {
    match ty {
        Type::Number(NumberType { unit: Unit::Decimals(decimals), min, max }) if min == max => {
            if *decimals == 0 { "an integer" } else { "a number with decimals" }.to_owned()
        }
        Type::Text(TextType { min, max, format: None }) if min == max => "text".to_owned(),
        _ => format!("`{ty}`"),
    }
}

impl<'a> Checker<'a> {
    pub(super) fn converted(&mut self, written: &'a ast::Expr, wanted: &Type) -> Option<Expr> {
        let expr = self.expr(written, Some(wanted))?;
        self.convert(expr, wanted)
    }

    /// Makes `expr` a value of `wanted`, with a `Fit` wherever its type does not promise that.
    pub(super) fn convert(&mut self, expr: Expr, wanted: &Type) -> Option<Expr> {
        if expr.ty.fits_in(wanted) {
            return Some(expr);
        }
        self.meet(&expr, wanted)?;
        if let Some((has, kept)) = leaf_decimals(&expr.ty, wanted).filter(|(has, kept)| has > kept) {
            let message = format!("`{wanted}` keeps {kept} decimals, and this value has {has}");
            let help = match &expr.kind {
                ExprKind::Local(_) if has >= 18 => {
                    "nothing is rounded unasked; narrow the parameter where it is declared, as in `amount: 0.00..=1_000_000.00`"
                }
                _ => {
                    "nothing is rounded unasked; give the type more decimals, or scale with integers, as in `x * 15 / 100`"
                }
            };
            return self.fail(Code::LostDecimals, expr.span, message, help);
        }
        let expr = self.widen(expr, wanted)?;
        if let ExprKind::Literal(value) = &expr.kind {
            let Some(reason) = eval::misfit(&self.machine, value, wanted) else {
                return Some(Expr { ty: wanted.clone(), ..expr });
            };
            let message = format!("`{}` {reason}", self.quote(expr.span));
            return self.fail(Code::OutOfRange, expr.span, message, "change the value, or widen the type");
        }
        let (from, to) = leaves(&expr.ty, wanted);
        if matches!((from.base(), to.base()), (Type::Text(from), Type::Text(to)) if to.format.is_some() && from.format != to.format)
        {
            let help = format!("only another `{to}`, or a literal that fits, is known to have its form");
            return self.fail(
                Code::TypeMismatch,
                expr.span,
                format!("expected `{to}`, found {}", describe(from)),
                help,
            );
        }
        Some(if expr.ty.fits_in(wanted) { expr } else { wrap(ExprKind::Fit, expr, wanted.clone()) })
    }

    /// Gives `expr` at least the decimals of `like`.
    pub(super) fn widen(&mut self, expr: Expr, like: &Type) -> Option<Expr> {
        if !needs_widening(&expr.ty, like) {
            return Some(expr);
        }
        let Some(ty) = widened(&expr.ty, like) else { return self.too_large(expr.span) };
        Some(match &expr.kind {
            ExprKind::Literal(value) => {
                Expr { kind: ExprKind::Literal(value.widen(&expr.ty, &ty)), ty, span: expr.span }
            }
            _ => wrap(ExprKind::Widen, expr, ty),
        })
    }

    /// The join of `other` and the type of `expr`, which takes the blame if there is none.
    pub(super) fn meet(&mut self, expr: &Expr, other: &Type) -> Option<Type> {
        match join(other, &expr.ty) {
            Ok(joined) => Some(joined),
            Err(Clash::TooLarge) => self.too_large(expr.span),
            Err(Clash::Shape) => self.mismatch(expr, &describe(other), advice(&expr.ty, other)),
        }
    }

    /// Gives all of `exprs` the same decimals, and the type that holds them all.
    pub(super) fn unify(&mut self, exprs: Vec<Expr>, span: Span) -> Option<(Vec<Expr>, Type)> {
        let ty = exprs.iter().try_fold(Type::Never, |so_far, expr| self.meet(expr, &so_far))?;
        let ty = self.within_limits(ty, span)?;
        Some((self.each(exprs, |checker, expr| checker.widen(expr, &ty))?, ty))
    }

    pub(super) fn mismatch<T>(&mut self, found: &Expr, wanted: &str, help: &str) -> Option<T> {
        self.fail(
            Code::TypeMismatch,
            found.span,
            format!("expected {wanted}, found {}", describe(&found.ty)),
            help,
        )
    }

    pub(super) fn too_large<T>(&mut self, span: Span) -> Option<T> {
        let help = "bounds come from types alone; give the operands narrower types, with `let x: 0..=N = …` if need be";
        self.fail(Code::NumberTooLarge, span, "this could need more than 128 bits", help)
    }
}

pub fn advice(found: &Type, wanted: &Type) -> &'static str {
    match (found.base(), wanted.base()) {
        (Type::Option(_), Type::Option(_)) => "the two options must hold the same kind of value",
        (Type::Option(_), _) => {
            "take the value out with `unwrap_or`, `if let` or `let Some(x) = … else \"why\";`"
        }
        (_, Type::Option(_)) => "wrap it in `Some(…)`",
        (_, Type::Bool) => "a condition is a comparison, such as `x > 0`, or another `Bool`",
        (Type::Number(_), Type::Number(_)) => {
            "numbers, times and durations differ; a duration has a unit, as in `30s`"
        }
        (Type::Set(_), Type::List { .. }) => "`.map(|x| x)` makes a list of a set",
        (Type::List { .. }, Type::Set(_)) => "`Key.filter(|k| list.contains(k))` makes a set of a list",
        (Type::List { .. }, Type::Map { .. }) => "`[value; Key]` makes a map",
        (Type::Map { .. }, Type::Map { .. }) => {
            "two maps must have the same keys, and the same kind of value"
        }
        (Type::Text(_), Type::Enum(_)) => "a variant is written without quotes",
        _ => "nothing is converted between kinds of value; change the value or the type",
    }
}
