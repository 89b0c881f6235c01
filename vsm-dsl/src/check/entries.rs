//! Reads and changes open collections, one key at a time, and tallies.

use vsm_core::model::{Access, Change, Expr, ExprKind, Method, Place, TallyMeasure, VariableId};
use vsm_core::types::MAX_ENTRIES;
use vsm_core::{Span, Type, Value};

use super::Checker;
use super::convert::wrap;
use super::expressions::literal;
use super::facts::Site;
use super::folds::{OPEN_FOLDS, fold_named};
use super::methods::Operation::{self, Plain};
use super::open::{empty_value, total_of};
use crate::diagnostic::Code;
use crate::syntax::ast;

/// A variable's value, as it is or as it was before the step.
#[derive(Clone, Copy)]
pub struct Source {
    pub variable: VariableId,
    pub is_old: bool,
    pub span: Span,
}

impl Source {
    /// `read`, which reads the variable, at this source's moment.
    pub fn read(self, kind: ExprKind, ty: Type) -> Expr {
        let read = Expr { kind, ty: ty.clone(), span: self.span };
        if self.is_old { wrap(ExprKind::Old, read, ty) } else { read }
    }
}

impl<'a> Checker<'a> {
    /// An open map's `values()` stays in the model only until the fold that follows it is checked.
    pub(super) fn open_method(
        &mut self,
        receiver: Expr,
        name: &ast::Name,
        arguments: &'a [ast::Expr],
        span: Span,
    ) -> Option<Expr> {
        if let ExprKind::Method(Method::Values, map, _) = &receiver.kind {
            let Some(fold) = fold_named(OPEN_FOLDS, name) else {
                let message = format!("the values of an open map have no method `{}`", name.text);
                return self.fail(
                    Code::UnknownName,
                    name.span,
                    message,
                    "they have `all`, `any`, `count` and `sum`",
                );
            };
            let [closure] = self.exactly_so_many(name, arguments)?;
            return self.over_entries(fold, map, closure, span);
        }
        match self.operation(&receiver, name)? {
            Plain(method @ (Method::Values | Method::Len | Method::IsEmpty)) => {
                let [] = self.exactly_so_many(name, arguments)?;
                if method != Method::Values {
                    return self.size(method, &receiver, span);
                }
                let ty = receiver.ty.clone();
                Some(Expr { kind: ExprKind::Method(method, Box::new(receiver), None), ty, span })
            }
            operation => {
                let [argument] = self.exactly_so_many(name, arguments)?;
                match operation {
                    Operation::Fold(fold) => self.over_entries(fold, &receiver, argument, span),
                    Plain(Method::IsSubset) => self.is_subset(&receiver, argument, span),
                    _ => self.entry(receiver, argument),
                }
            }
        }
    }

    /// `whole = written`, which can only clear it.
    pub(super) fn reset(
        &mut self,
        place: Place,
        ty: &Type,
        written: &'a ast::Expr,
    ) -> Option<(Place, Change)> {
        let value = self.initial_value(written, ty)?;
        let initial = match place.root {
            vsm_core::model::Root::Variable(id) if place.path.is_empty() => {
                self.variable(id.index(), written.span)?.field.default
            }
            _ => empty_value(ty),
        };
        if Some(&value) != initial.as_ref() {
            let message = "an open map can only go back to its initial value";
            return self.fail(
                Code::TypeMismatch,
                written.span,
                message,
                "write `.clear()`, or assign single keys",
            );
        }
        Some(self.clearing(place, ty, written.span))
    }

    pub(super) fn clearing(&mut self, place: Place, ty: &Type, span: Span) -> (Place, Change) {
        match empty_value(ty).filter(|_| ty.map_key().is_some()) {
            Some(empty) => (place, Change::Assign(literal(empty, ty.clone(), span))),
            None => (place, Change::Clear),
        }
    }

    /// `insert` or `remove`, as an assignment to one key.
    pub(super) fn change_entry(
        &mut self,
        mut place: Place,
        whole: &Expr,
        is_insertion: bool,
        key: &'a ast::Expr,
    ) -> Option<(Place, Change)> {
        let (source, open) = (self.source(whole)?, whole.ty.as_open()?);
        let key = match open.is_set && !is_insertion {
            true => self.possible_key(key, &open.key)?,
            false => self.converted(key, &open.key)?,
        };
        let value =
            if is_insertion { Value::Bool(true) } else { self.initial_entry(source.variable, key.span)? };
        let value = literal(value, open.value.clone(), key.span);
        place.path.push(Access::Entry(self.admit(key, Site::Body)?));
        Some((place, Change::Assign(value)))
    }

    pub(super) fn initial_entry(&mut self, variable: VariableId, span: Span) -> Option<Value> {
        Some(self.variable(variable.index(), span)?.field.default?.as_open()?.initial().clone())
    }

    /// A value with the key type's shape and decimals, which may be outside its bounds.
    fn possible_key(&mut self, written: &'a ast::Expr, keys: &Type) -> Option<Expr> {
        let key = self.expr(written, Some(keys))?;
        let common = self.meet(&key, keys)?;
        if super::convert::needs_widening(keys, &common) {
            return self.convert(key, keys);
        }
        self.widen(key, keys)
    }

    pub(super) fn source(&mut self, whole: &Expr) -> Option<Source> {
        let (inner, is_old) =
            if let ExprKind::Old(inner) = &whole.kind { (&**inner, true) } else { (whole, false) };
        match inner.kind {
            ExprKind::Variable(variable) => Some(Source { variable, is_old, span: whole.span }),
            _ => self.used_whole(whole),
        }
    }

    pub(super) fn used_whole<T>(&mut self, whole: &Expr) -> Option<T> {
        let help = match whole.ty.base() {
            Type::Tally(_) => "read it with `sum()` or `count()`",
            _ => "read one key at a time, with `[key]` or `contains(key)`",
        };
        let message =
            format!("`{}` is a `{}`, which cannot be used as a whole", self.quote(whole.span), whole.ty);
        self.fail(Code::TypeMismatch, whole.span, message, help)
    }

    /// `whole[key]` of an open map or a map of tallies, or `whole.contains(key)` of an open set.
    pub(super) fn entry(&mut self, whole: Expr, key: &'a ast::Expr) -> Option<Expr> {
        let source = self.source(&whole)?;
        let (key, ty) = match whole.ty.base() {
            Type::Open(open) if open.is_set => (self.possible_key(key, &open.key)?, Type::Bool),
            Type::Open(open) => (self.converted(key, &open.key)?, open.value.clone()),
            map => (self.key(key, map.map_key()?)?, map.item()?.clone()),
        };
        let read = |key: Expr| match whole.ty.as_open() {
            Some(_) => source.read(ExprKind::Entry(source.variable, Box::new(key)), ty.clone()),
            None => {
                let map = Expr { kind: ExprKind::Variable(source.variable), ..whole.clone() };
                source.read(ExprKind::Index(Box::new(map), Box::new(key)), ty.clone())
            }
        };
        if !source.is_old || matches!(key.kind, ExprKind::Local(_)) {
            return Some(read(key));
        }
        // The key is outside the `old`.
        let local = self.new_local("key", key.span, key.ty.clone());
        let value = read(Expr { kind: ExprKind::Local(local), ty: key.ty.clone(), span: key.span });
        Some(Expr { kind: ExprKind::Block(vec![(local, key)], Box::new(value)), ty, span: whole.span })
    }

    pub(super) fn measure_tally(&mut self, measure: TallyMeasure, tally: Expr) -> Option<Expr> {
        let ty = match measure {
            TallyMeasure::Sum => Type::Number(total_of(tally.ty.tally()?.amount.as_number()?)?),
            TallyMeasure::Count => Type::integer(0, MAX_ENTRIES),
        };
        Some(measured(measure, tally, &ty))
    }
}

/// The measure goes inside any `old`, so that the tally is read at the time that it is from.
fn measured(measure: TallyMeasure, tally: Expr, ty: &Type) -> Expr {
    let inside = |inner: Box<Expr>| Box::new(measured(measure, *inner, ty));
    let kind = match tally.kind {
        ExprKind::Old(inner) => ExprKind::Old(inside(inner)),
        ExprKind::Block(lets, inner) => ExprKind::Block(lets, inside(inner)),
        kind => ExprKind::Tally(measure, Box::new(Expr { kind, ..tally })),
    };
    Expr { kind, ty: ty.clone(), span: tally.span }
}

/// The first part of `expr` that is an open collection or a tally, and is not just being read.
pub fn first_whole_use(expr: &Expr) -> Option<&Expr> {
    let (mut pending, mut found) = (vec![expr], None);
    while let Some(expr) = pending.pop().filter(|_| found.is_none()) {
        match &expr.kind {
            _ if expr.ty.is_for_variables() => found = Some(expr),
            ExprKind::Tally(_, tally) => match &tally.kind {
                ExprKind::Variable(_) | ExprKind::Local(_) | ExprKind::Literal(_) => {}
                ExprKind::Entry(_, key) | ExprKind::Index(_, key) => pending.push(key),
                _ => found = Some(tally),
            },
            // A map's `values()` binds each of its tallies to a name.
            ExprKind::Block(lets, value) => {
                let bound = lets.iter().map(|(_, bound)| bound);
                let is_entry = |bound: &&Expr| bound.ty.tally().is_some() && is_entry_at_local(bound);
                pending.extend(bound.filter(|bound| !is_entry(bound)).chain([&**value]));
            }
            _ => pending.extend(expr.operands()),
        }
    }
    found
}

fn is_entry_at_local(expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::Entry(_, key) if matches!(key.kind, ExprKind::Local(_)))
}
