//! The methods of texts, options and collections.

use std::sync::Arc;

use vsm_core::model::{Arithmetic, Arm, Expr, ExprKind, Fold, LocalId, Method, Pattern};
use vsm_core::types::NumberType;
use vsm_core::{Span, Type, Value};

use super::Checker;
use super::arithmetic::bounds;
use super::convert::{describe, holding};
use super::expressions::literal;
use super::facts::lengths;
use crate::diagnostic::{Code, listed};
use crate::syntax::ast::{self, ExprKind as Written};

#[derive(Clone, Copy)]
pub enum Operation {
    Plain(Method),
    Fold(Fold),
    /// A closure's verdict on what an option holds, or else this.
    Ask {
        if_none: bool,
    },
}

use Operation::Plain;

const SIZE: &[(&str, Operation)] = &[("len", Plain(Method::Len)), ("is_empty", Plain(Method::IsEmpty))];
const COLLECTION: &[(&str, Operation)] = &[
    ("contains", Plain(Method::Contains)),
    ("all", Operation::Fold(Fold::All)),
    ("any", Operation::Fold(Fold::Any)),
    ("count", Operation::Fold(Fold::Count)),
    ("sum", Operation::Fold(Fold::Sum)),
    ("find", Operation::Fold(Fold::Find)),
    ("map", Operation::Fold(Fold::Map)),
    ("filter", Operation::Fold(Fold::Filter)),
];
const LIST: &[(&str, Operation)] =
    &[("first", Plain(Method::First)), ("last", Plain(Method::Last)), ("get", Plain(Method::Get))];
const SET: &[(&str, Operation)] = &[
    ("union", Plain(Method::Union)),
    ("intersection", Plain(Method::Intersection)),
    ("difference", Plain(Method::Difference)),
    ("is_subset", Plain(Method::IsSubset)),
];
const OPTION: &[(&str, Operation)] = &[
    ("is_some", Plain(Method::IsSome)),
    ("is_none", Plain(Method::IsNone)),
    ("is_some_and", Operation::Ask { if_none: false }),
    ("is_none_or", Operation::Ask { if_none: true }),
    ("unwrap_or", Plain(Method::UnwrapOr)),
];
const MAP: &[(&str, Operation)] = &[("values", Plain(Method::Values))];

pub const UPDATES: [&str; 4] = ["push", "remove", "insert", "clear"];

pub fn operations(ty: &Type) -> impl Iterator<Item = (&'static str, Operation)> + Clone + use<> {
    let groups: &[_] = match ty.base() {
        Type::Text(_) => &[SIZE],
        Type::List { .. } => &[SIZE, COLLECTION, LIST],
        Type::Set(_) => &[SIZE, COLLECTION, SET],
        Type::Option(_) => &[OPTION],
        Type::Map { .. } => &[MAP],
        _ => &[],
    };
    groups.iter().copied().flatten().copied()
}

fn list_like(collection: &Type, item: Type) -> Type {
    let (min, max) = lengths(collection);
    Type::List { item: Arc::new(item), min, max }
}

impl<'a> Checker<'a> {
    /// Where a collection is likely, a type's name comes before a variant that is called the same.
    fn receiver(&mut self, written: &'a ast::Expr, hint: Option<&Type>) -> Option<Expr> {
        match written.as_name().filter(|name| self.names_a_type(&name.text)) {
            Some(name) => self.all_values(name),
            None => self.expr(written, hint),
        }
    }

    /// A list or a set, and the type of its items.
    pub(super) fn collection(&mut self, written: &'a ast::Expr, hint: Option<&Type>) -> Option<(Expr, Type)> {
        let collection = self.receiver(written, hint)?;
        let (Type::List { item, .. } | Type::Set(item)) = collection.ty.base() else {
            return self.mismatch(
                &collection,
                "a list or a set",
                "a range in brackets, a finite type's name and a map's `values()` do too",
            );
        };
        let item = Type::clone(item);
        Some((collection, item))
    }

    pub(super) fn as_list(&mut self, set: Expr, item: &Type) -> Expr {
        let (span, ty) = (set.span, list_like(&set.ty, item.clone()));
        let local = self.new_local("member", span, item.clone());
        let body = Box::new(Expr { kind: ExprKind::Local(local), ty: item.clone(), span });
        Expr {
            kind: ExprKind::Fold { fold: Fold::Map, collection: Box::new(set), item: local, body },
            ty,
            span,
        }
    }

    pub(super) fn method(
        &mut self,
        receiver: &'a ast::Expr,
        name: &ast::Name,
        arguments: &'a [ast::Expr],
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        if UPDATES.contains(&name.text.as_str()) {
            let message = format!("`{}` changes a collection, and gives no value", name.text);
            return self.fail(
                Code::MisplacedStatement,
                name.span,
                message,
                "make it a statement of its own in a body, ending in `;`",
            );
        }
        let receiver = match (&receiver.without_brackets().kind, arguments) {
            // Brackets say nothing of the items, so here the receiver must say whether they are sets.
            (Written::List(_), [argument])
                if name.text == "contains"
                    && matches!(argument.without_brackets().kind, Written::List(_) | Written::Fill(..)) =>
            {
                self.receiver(receiver, None)?
            }
            (Written::List(_), [argument])
                if SET.iter().any(|(known, _)| *known == name.text) || name.text == "contains" =>
            {
                return self.method_of_literal(receiver, name, argument, span);
            }
            _ => self.receiver(receiver, hint.filter(|_| name.text == "filter"))?,
        };
        match self.operation(&receiver, name)? {
            Operation::Fold(fold) => {
                let [closure] = self.exactly_so_many(name, arguments)?;
                self.fold(fold, receiver, closure, hint, span)
            }
            Operation::Ask { if_none } => {
                let [closure] = self.exactly_so_many(name, arguments)?;
                let (held, body) = self.closure(closure, receiver.ty.item()?, Self::truth)?;
                let arm = |pattern, body| Arm { pattern, guard: None, body };
                let arms = vec![
                    arm(Pattern::Some(Box::new(Pattern::Bind(held))), body),
                    arm(Pattern::Any, literal(Value::Bool(if_none), Type::Bool, span)),
                ];
                Some(Expr { kind: ExprKind::Match(Box::new(receiver), arms), ty: Type::Bool, span })
            }
            Plain(
                method @ (Method::Len
                | Method::IsEmpty
                | Method::First
                | Method::Last
                | Method::Values
                | Method::IsSome
                | Method::IsNone),
            ) => {
                let [] = self.exactly_so_many(name, arguments)?;
                let (min, max) = lengths(&receiver.ty);
                let ty = match method {
                    Method::Len => Type::integer(min as i128, max as i128),
                    Method::First | Method::Last => Type::Option(Arc::new(receiver.ty.item()?.clone())),
                    Method::Values => list_like(&receiver.ty, receiver.ty.item()?.clone()),
                    _ => Type::Bool,
                };
                Some(Expr { kind: ExprKind::Method(method, Box::new(receiver), None), ty, span })
            }
            Plain(method) => {
                let [argument] = self.exactly_so_many(name, arguments)?;
                let argument = match (method, receiver.ty.base()) {
                    (Method::Get, _) => self.integer(argument)?.0,
                    (Method::Contains, Type::Set(keys)) => self.key(argument, keys)?,
                    (Method::Contains | Method::UnwrapOr, ty) => self.expr(argument, ty.item())?,
                    (_, ty) => self.expr(argument, Some(ty))?,
                };
                self.with_argument(method, receiver, argument, span)
            }
        }
    }

    /// In `[A, B].contains(x)` and `[1, 2].union(s)`, the argument says what the brackets hold.
    fn method_of_literal(
        &mut self,
        receiver: &'a ast::Expr,
        name: &ast::Name,
        argument: &'a ast::Expr,
        span: Span,
    ) -> Option<Expr> {
        let argument = self.expr(argument, None)?;
        let hint = if name.text == "contains" {
            list_like(&Type::Never, argument.ty.clone())
        } else {
            argument.ty.clone()
        };
        let receiver = self.expr(receiver, Some(&hint))?;
        let Plain(method) = self.operation(&receiver, name)? else { return None };
        self.with_argument(method, receiver, argument, span)
    }

    fn operation(&mut self, receiver: &Expr, name: &ast::Name) -> Option<Operation> {
        let operations = operations(&receiver.ty);
        if let Some((_, operation)) = operations.clone().find(|(known, _)| *known == name.text) {
            return Some(operation);
        }
        let names = operations.map(|(known, _)| known);
        let help = match (name.text.as_str(), listed(names.clone(), "and")) {
            ("iter" | "into_iter" | "clone" | "collect", _) => {
                "leave it out: values are copied, and collections have the folds themselves".to_owned()
            }
            ("unwrap" | "expect", _) => {
                "write `let Some(x) = … else \"why\";`, or use `unwrap_or`".to_owned()
            }
            ("map" | "map_or" | "any" | "all" | "contains", _)
                if matches!(receiver.ty.base(), Type::Option(_)) =>
            {
                "ask about what it holds with `is_some_and(|x| …)`, or take it out with `if let Some(x)`"
                    .to_owned()
            }
            (function @ ("min" | "max" | "abs"), _) => {
                format!("`{function}` is a function of numbers: write `{function}(…)`")
            }
            (_, none) if none.is_empty() => "only texts, options and collections have methods".to_owned(),
            (_, all) => format!("it has {all}"),
        };
        let mut error = self.unknown("method", name, names, &help);
        error.message = format!("{} has no method `{}`", describe(&receiver.ty), name.text);
        self.reject(error)
    }

    fn with_argument(
        &mut self,
        method: Method,
        mut receiver: Expr,
        mut argument: Expr,
        span: Span,
    ) -> Option<Expr> {
        let item = receiver.ty.item()?.clone();
        let ty = match method {
            Method::Get => Type::Option(Arc::new(item)),
            Method::Contains | Method::UnwrapOr => {
                let common = self.meet(&argument, &item)?;
                argument = self.widen(argument, &common)?;
                let like = holding(&receiver.ty, common.clone());
                receiver = self.widen(receiver, &like)?;
                if method == Method::Contains { Type::Bool } else { self.within_limits(common, span)? }
            }
            _ => {
                let both = self.meet(&argument, &receiver.ty)?;
                match method {
                    Method::IsSubset => Type::Bool,
                    Method::Union => self.within_limits(both.base().clone(), span)?,
                    // The result may break a `where` on the receiver, so it keeps no alias.
                    _ => receiver.ty.base().clone(),
                }
            }
        };
        Some(Expr { kind: ExprKind::Method(method, Box::new(receiver), Some(Box::new(argument))), ty, span })
    }

    /// A closure's parameter, and its body as `check` makes it.
    fn closure(
        &mut self,
        written: &'a ast::Expr,
        item: &Type,
        check: impl FnOnce(&mut Self, &'a ast::Expr) -> Option<Expr>,
    ) -> Option<(LocalId, Expr)> {
        let Written::Closure(parameter, body) = &written.kind else {
            let help = "write `|x| …`, where `x` is each item in turn";
            return self.fail(Code::WrongArguments, written.span, "expected a closure", help);
        };
        self.in_inner_scope(|checker| {
            Some((checker.bind_item(parameter, Some(item.clone()))?, check(checker, body)?))
        })
    }

    fn fold(
        &mut self,
        fold: Fold,
        collection: Expr,
        closure: &'a ast::Expr,
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        let item_type = collection.ty.item()?.clone();
        let (item, body) = self.closure(closure, &item_type, |checker, body| match fold {
            Fold::Map => checker.expr(body, hint.and_then(Type::item)),
            Fold::Sum => checker.expr(body, None),
            _ => checker.truth(body),
        })?;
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
