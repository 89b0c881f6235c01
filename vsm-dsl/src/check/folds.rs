//! Closures, and the methods that take one: folds over a collection, and over the pairs of `zip`.

use std::sync::Arc;

use vsm_core::model::{Arithmetic, Expr, ExprKind, Fold, LocalId, Method};
use vsm_core::types::NumberType;
use vsm_core::{Span, Type, Value};

use super::Checker;
use super::arithmetic::bounds;
use super::convert::wrap;
use super::expressions::literal;
use super::methods::list_like;
use super::sizes::lengths;
use crate::diagnostic::Code;
use crate::syntax::ast::{self, ExprKind as Written};

/// Of an open set, and of an open map's `values()`.
pub const OPEN_FOLDS: &[(&str, Fold)] =
    &[("all", Fold::All), ("any", Fold::Any), ("count", Fold::Count), ("sum", Fold::Sum)];
/// A pair is no value, so nothing can find or filter one.
pub const PAIR_FOLDS: &[(&str, Fold)] =
    &[("all", Fold::All), ("any", Fold::Any), ("count", Fold::Count), ("sum", Fold::Sum), ("map", Fold::Map)];

pub fn fold_named(folds: &[(&str, Fold)], name: &ast::Name) -> Option<Fold> {
    folds.iter().find(|(known, _)| *known == name.text).map(|&(_, fold)| fold)
}

impl<'a> Checker<'a> {
    /// A closure's parameter, and its body as `check` makes it.
    pub(super) fn closure(
        &mut self,
        written: &'a ast::Expr,
        item: &Type,
        check: impl FnOnce(&mut Self, &'a ast::Expr) -> Option<Expr>,
    ) -> Option<(LocalId, Expr)> {
        let ([parameter], body) =
            self.closure_parts(written, "write `|x| …`, where `x` is each item in turn")?;
        self.in_inner_scope(|checker| {
            Some((checker.bind_item(parameter, Some(item.clone()))?, check(checker, body)?))
        })
    }

    fn closure_parts<const COUNT: usize>(
        &mut self,
        written: &'a ast::Expr,
        help: &str,
    ) -> Option<(&'a [ast::Pattern; COUNT], &'a ast::Expr)> {
        let Written::Closure(parameters, body) = &written.kind else {
            return self.fail(Code::WrongArguments, written.span, "expected a closure", help);
        };
        let Ok(parameters) = parameters.as_slice().try_into() else {
            let message =
                format!("this closure must have {COUNT} {}", if COUNT == 1 { "name" } else { "names" });
            return self.fail(Code::WrongArguments, written.span, message, help);
        };
        Some((parameters, body))
    }

    pub(super) fn fold_body(&mut self, fold: Fold, body: &'a ast::Expr, hint: Option<&Type>) -> Option<Expr> {
        match fold {
            Fold::Map => self.expr(body, hint.and_then(Type::item)),
            Fold::Sum => self.expr(body, None),
            _ => self.truth(body),
        }
    }

    pub(super) fn fold(
        &mut self,
        fold: Fold,
        collection: Expr,
        closure: &'a ast::Expr,
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        let (item, body) = self
            .closure(closure, collection.ty.item()?, |checker, body| checker.fold_body(fold, body, hint))?;
        self.typed_fold(fold, collection, item, body, span)
    }

    /// `xs.zip(ys).all(|x, y| …)` is a fold over the positions that both lists have.
    pub(super) fn fold_pairs(
        &mut self,
        fold: Fold,
        lists: [&'a ast::Expr; 2],
        closure: &'a ast::Expr,
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        let [left, right] = lists.map(|written| {
            let list = self.receiver(written, None)?;
            if !matches!(list.ty.base(), Type::List { .. }) {
                return self.mismatch(
                    &list,
                    "a list",
                    "`zip` pairs two lists; `.map(|x| x)` makes a list of a set",
                );
            }
            Some((self.hidden_local("list", list.span, list.ty.clone()), list))
        });
        let lists = vec![left?, right?];
        let (parameters, body) =
            self.closure_parts::<2>(closure, "write `|x, y| …`, with one name for each list")?;
        let [left_length, right_length] = [0, 1].map(|side| {
            let (local, list) = &lists[side];
            let (min, max) = lengths(&list.ty);
            let kind = ExprKind::Method(Method::Len, Box::new(self.read_local(*local, list.span)), None);
            Expr { kind, ty: Type::integer(min as i128, max as i128), span: list.span }
        });
        let end = self.arithmetic(Arithmetic::Min, "min", left_length, right_length)?;
        let NumberType { min, max, .. } = end.ty.as_number()?;
        let position_type = Type::integer(0, (max - 1).max(0));
        let position = self.hidden_local("position", span, position_type.clone());
        let start = Box::new(literal(Value::Number(0), Type::integer(0, 0), span));
        let positions = Expr {
            kind: ExprKind::Range { start, end: Box::new(end), inclusive: false },
            ty: Type::List { item: Arc::new(position_type), min: min as usize, max: max as usize },
            span,
        };
        let (items, body) = self.in_inner_scope(|checker| {
            let items = checker.each(parameters.iter().zip(&lists), |checker, (name, (local, list))| {
                let (ty, span) = (list.ty.item()?.clone(), name.span);
                let [list, position] = [*local, position].map(|it| Box::new(checker.read_local(it, span)));
                let item = Expr { kind: ExprKind::Index(list, position), ty: ty.clone(), span };
                Some((checker.bind_item(name, Some(ty))?, item))
            })?;
            Some((items, checker.fold_body(fold, body, hint)?))
        })?;
        let folded = self.typed_fold(fold, positions, position, with_lets(items, body), span)?;
        Some(with_lets(lists, folded))
    }

    pub(super) fn lone_zip<T>(&mut self, span: Span) -> Option<T> {
        let message = "`zip` must be followed by `all`, `any`, `count`, `sum` or `map`";
        self.fail(Code::WrongArguments, span, message, "write `xs.zip(ys).all(|x, y| …)`")
    }

    fn typed_fold(
        &mut self,
        fold: Fold,
        collection: Expr,
        item: LocalId,
        body: Expr,
        span: Span,
    ) -> Option<Expr> {
        let item_type = collection.ty.item()?.clone();
        let (least, most) = lengths(&collection.ty);
        let ty = match (fold, collection.ty.base()) {
            (Fold::All | Fold::Any, _) => Type::Bool,
            (Fold::Count, _) => Type::integer(0, most as i128),
            (Fold::Find, _) => Type::Option(Arc::new(item_type)),
            (Fold::Map, _) => self.within_limits(list_like(&collection.ty, body.ty.clone()), span)?,
            (Fold::Filter, set @ Type::Set(_)) => set.clone(),
            (Fold::Filter, _) => Type::List { item: Arc::new(item_type), min: 0, max: most },
            (Fold::Sum, _) => {
                let each = self.magnitude(&body)?;
                let total = bounds(
                    Arithmetic::Multiply,
                    each,
                    NumberType::integer(least as i128, most as i128),
                    each.unit,
                );
                Type::Number(total.or_else(|| self.too_large(span))?)
            }
        };
        Some(Expr {
            kind: ExprKind::Fold { fold, collection: Box::new(collection), item, body: Box::new(body) },
            ty,
            span,
        })
    }
}

/// `{ let …; value }`, or just the value.
pub fn with_lets(lets: Vec<(LocalId, Expr)>, value: Expr) -> Expr {
    let ty = value.ty.clone();
    if lets.is_empty() { value } else { wrap(|value| ExprKind::Block(lets, value), value, ty) }
}
