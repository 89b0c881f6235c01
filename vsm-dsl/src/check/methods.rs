//! The methods of texts, options and collections.

use std::sync::Arc;

use vsm_core::model::{Arm, Expr, ExprKind, Fold, Method, Pattern, TallyMeasure};
use vsm_core::types::Unit;
use vsm_core::{Span, Type, Value};

use super::Checker;
use super::calendar::CalendarPart;
use super::convert::{describe, holding};
use super::expressions::literal;
use super::folds::{OPEN_FOLDS, PAIR_FOLDS, fold_named};
use super::sizes::lengths;
use super::text::TextTest;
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
    Test(TextTest),
    Calendar(CalendarPart),
    Measure(TallyMeasure),
    /// `get::<T>`, written without its type.
    LookUp,
    /// `zip`, written without a fold after it.
    Zip,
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
const LIST: &[(&str, Operation)] = &[
    ("first", Plain(Method::First)),
    ("last", Plain(Method::Last)),
    ("get", Plain(Method::Get)),
    ("zip", Operation::Zip),
];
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
const TEXT: &[(&str, Operation)] = &[
    ("starts_with", Operation::Test(TextTest::StartsWith)),
    ("ends_with", Operation::Test(TextTest::EndsWith)),
    ("contains", Operation::Test(TextTest::Contains)),
    ("matches", Operation::Test(TextTest::Matches)),
    ("glob", Operation::Test(TextTest::Glob)),
    ("is_under", Operation::Test(TextTest::IsUnder)),
    ("has_host", Operation::Test(TextTest::HasHost)),
    ("has_domain", Operation::Test(TextTest::HasDomain)),
];
const TIME: &[(&str, Operation)] = &[
    ("date", Operation::Calendar(CalendarPart::Date)),
    ("hour", Operation::Calendar(CalendarPart::Hour)),
    ("weekday", Operation::Calendar(CalendarPart::Weekday)),
];
const TALLY: &[(&str, Operation)] =
    &[("sum", Operation::Measure(TallyMeasure::Sum)), ("count", Operation::Measure(TallyMeasure::Count))];
const OPEN_SET: &[(&str, Operation)] =
    &[("contains", Plain(Method::Contains)), ("is_subset", Plain(Method::IsSubset))];

pub const UPDATES: [&str; 5] = ["push", "remove", "insert", "clear", "add"];

pub fn operations(ty: &Type) -> impl Iterator<Item = (&'static str, Operation)> + Clone + use<> {
    let is_open_set = ty.as_open().is_some_and(|open| open.is_set);
    let open_folds = OPEN_FOLDS.iter().filter(move |_| is_open_set);
    let groups: &[_] = match ty.base() {
        Type::Text(_) => &[SIZE, TEXT],
        Type::Number(number) if number.unit == Unit::Time => &[TIME],
        Type::Json => &[&[("get", Operation::LookUp)]],
        Type::Tally(_) => &[TALLY],
        Type::Open(open) if open.is_set => &[SIZE, OPEN_SET],
        Type::Open(_) => &[MAP],
        Type::List { .. } => &[SIZE, COLLECTION, LIST],
        Type::Set(_) => &[SIZE, COLLECTION, SET],
        Type::Option(_) => &[OPTION],
        Type::Map { .. } => &[MAP],
        _ => &[],
    };
    groups
        .iter()
        .copied()
        .flatten()
        .copied()
        .chain(open_folds.map(|&(name, fold)| (name, Operation::Fold(fold))))
}

pub fn list_like(collection: &Type, item: Type) -> Type {
    let (min, max) = lengths(collection);
    Type::List { item: Arc::new(item), min, max }
}

impl<'a> Checker<'a> {
    /// Where a collection is likely, a type's name comes before a variant that is called the same.
    pub(super) fn receiver(&mut self, written: &'a ast::Expr, hint: Option<&Type>) -> Option<Expr> {
        match written.as_name().filter(|name| self.names_a_type(&name.text)) {
            Some(name) => self.all_values(name),
            None => self.expr(written, hint),
        }
    }

    /// A list or a set, and the type of its items.
    pub(super) fn collection(&mut self, written: &'a ast::Expr, hint: Option<&Type>) -> Option<(Expr, Type)> {
        let collection = self.receiver(written, hint)?;
        if collection.ty.as_open().is_some() {
            let message =
                format!("`{}` has any number of keys, which cannot be listed", self.quote(collection.span));
            let help = "a step reads single keys; a property can range over them with `all` or `any`";
            return self.fail(Code::OpenKeys, collection.span, message, help);
        }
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
        if let (Some(fold @ (Fold::All | Fold::Any)), Some(keys)) =
            (fold_named(OPEN_FOLDS, name), receiver.as_name().filter(|name| self.names_a_type(&name.text)))
            && let keys = self.named_type(keys)?
            && keys.key_count().is_none()
        {
            let [closure] = self.exactly_so_many(name, arguments)?;
            return self.over_type(fold, keys, closure, span);
        }
        if let Written::Method(left, zip, right) = &receiver.without_brackets().kind
            && zip.text == "zip"
        {
            let Some(fold) = fold_named(PAIR_FOLDS, name) else { return self.lone_zip(name.span) };
            let ([right], [closure]) =
                (self.exactly_so_many(zip, right)?, self.exactly_so_many(name, arguments)?);
            return self.fold_pairs(fold, [left, right], closure, hint, span);
        }
        let receiver = match (&receiver.without_brackets().kind, arguments) {
            // Brackets say nothing of the items, so here the receiver must say whether they are sets.
            (Written::List(_), [argument]) if name.text == "contains" && is_in_square_brackets(argument) => {
                self.receiver(receiver, None)?
            }
            (Written::List(_), [argument])
                if SET.iter().any(|(known, _)| *known == name.text) || name.text == "contains" =>
            {
                return self.method_of_literal(receiver, name, argument, span);
            }
            _ => self.receiver(receiver, hint.filter(|_| name.text == "filter"))?,
        };
        if receiver.ty.as_open().is_some() {
            return self.open_method(receiver, name, arguments, span);
        }
        match self.operation(&receiver, name)? {
            Operation::Test(test) => {
                let [argument] = self.exactly_so_many(name, arguments)?;
                self.text_test(test, receiver, argument)
            }
            Operation::Calendar(part) => {
                let [zone] = self.exactly_so_many(name, arguments)?;
                self.calendar(part, receiver, zone)
            }
            Operation::Measure(measure) => {
                let [] = self.exactly_so_many(name, arguments)?;
                self.measure_tally(measure, receiver)
            }
            Operation::LookUp => {
                let help = "write `get::<Text>(\"/parent/id\")`";
                self.fail(Code::WrongArguments, name.span, "`get` needs the type to look for", help)
            }
            Operation::Zip => self.lone_zip(name.span),
            Plain(Method::Values) if receiver.ty.is_for_variables() => {
                let message = "a map of tallies is read key by key";
                self.fail(
                    Code::TypeMismatch,
                    name.span,
                    message,
                    "range over its keys, as in `Key.all(|k| …)`",
                )
            }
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

    pub(super) fn operation(&mut self, receiver: &Expr, name: &ast::Name) -> Option<Operation> {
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
            (_, none) if none.is_empty() => {
                "only texts, times, options, collections and `Json` have methods".to_owned()
            }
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
}

/// Such as `[1, 2]` or `Some([1, 2])`, which may be a list or a set.
fn is_in_square_brackets(expr: &ast::Expr) -> bool {
    match &expr.without_brackets().kind {
        Written::List(_) | Written::Fill(..) => true,
        Written::Call(path, held) => path.is_option("Some") && held.iter().any(is_in_square_brackets),
        _ => false,
    }
}
