//! Expressions: the dispatch, literals, collections and access.
//!
//! A `hint` is the type that the context would like. It picks among variants, sets and text formats, and promises nothing.

use std::sync::Arc;

use vsm_core::model::{Expr, ExprKind, Template, TemplatePart};
use vsm_core::types::{MAX_ELEMENTS, NumberType, TextType, Unit};
use vsm_core::{Span, Type, Value};

use super::convert::{advice, describe, join, wrap};
use super::facts::Site;
use super::{Checker, field_names};
use crate::diagnostic::{Code, listed};
use crate::syntax::ast::{self, ExprKind as Written};

pub fn literal(value: Value, ty: Type, span: Span) -> Expr {
    Expr { kind: ExprKind::Literal(value), ty, span }
}

pub fn exactly(unit: Unit, count: i128) -> Type {
    Type::Number(NumberType { unit, min: count, max: count })
}

/// The type of one known text. It has the format of `hint` if it fits that.
pub fn type_of_text(text: &str, hint: Option<&Type>) -> Type {
    let format = match hint.map(Type::base) {
        Some(Type::Text(wanted)) if wanted.allows(text) => wanted.format.clone(),
        _ => None,
    };
    let length = text.chars().count();
    Type::Text(TextType { min: length, max: length, format })
}

impl<'a> Checker<'a> {
    pub(super) fn expr(&mut self, written: &'a ast::Expr, hint: Option<&Type>) -> Option<Expr> {
        let span = written.span;
        let number = |unit, count| Some(literal(Value::Number(count), exactly(unit, count), span));
        let expr = match &written.kind {
            Written::Bool(truth) => Some(literal(Value::Bool(*truth), Type::Bool, span)),
            Written::Number { digits, decimals } => number(Unit::Decimals((*decimals).into()), *digits),
            Written::Duration { milliseconds } => number(Unit::Duration, *milliseconds),
            Written::Text(text) => {
                let is_time = |ty: &Type| ty.as_number().is_some_and(|number| number.unit == Unit::Time);
                let spelt = hint.filter(|ty| self.scope.is_in_test || is_time(ty));
                let spelt = spelt.and_then(|ty| self.spelt_value(text, ty, span));
                spelt.unwrap_or_else(|| {
                    self.warn_of_missing_format(text, span);
                    Some(literal(Value::text(text.as_str()), type_of_text(text, hint), span))
                })
            }
            Written::Path(path) => self.path(path, hint),
            Written::Call(path, arguments) => self.call(path, arguments, hint, span),
            Written::Struct(path, fields, None) => self.struct_literal(path, fields, hint, span),
            Written::Struct(path, fields, Some(base)) => self.struct_update(path, fields, base, hint, span),
            Written::List(items) => self.list(items, hint, span),
            Written::Fill(value, key) => self.fill(value, key, hint, span),
            Written::Range(range) => self.range(range, span),
            Written::Bracketed(inner) => self.expr(inner, hint),
            Written::Not(operand) => {
                self.truth(operand).map(|operand| wrap(ExprKind::Not, operand, Type::Bool))
            }
            Written::Negate(operand) => self.negate(operand, span),
            Written::Chain(first, links) => self.chain(first, links, span),
            Written::Is(subject, variants) => self.variant_test(subject, variants),
            Written::At(states) => self.each(states, Self::state_id).map(|states| Expr {
                kind: ExprKind::At(states),
                ty: Type::Bool,
                span,
            }),
            Written::Field(base, name) => self.member(base, name),
            Written::Index(base, index) => self.index(base, index, span),
            Written::Method(receiver, name, arguments) => self.method(receiver, name, arguments, hint, span),
            Written::TypedMethod(receiver, name, ty, arguments) => {
                self.look_up(receiver, name, ty, arguments)
            }
            Written::Format(call, template) => self.format(call, template, hint),
            // A block keeps the span of its value, which is the text to change if the value is wrong.
            Written::Block(block) => return self.value_block(block, hint),
            Written::If(branches, otherwise) => self.if_value(branches, otherwise.as_ref(), hint, span),
            Written::Match(subject, arms) => self.match_value(subject, arms, hint, span),
            Written::Closure(..) => self.fail(
                Code::WrongArguments,
                span,
                "a closure cannot go here",
                "only methods such as `all` and `map` take one",
            ),
            Written::Run(_) => self.fail(
                Code::MisplacedStatement,
                span,
                "`run` cannot be part of an expression",
                "write `let result = run …;` in a body first, or `reply run …;`",
            ),
        };
        expr.map(|expr| Expr { span, ..expr }).inspect(|expr| self.note_type(expr))
    }

    pub(super) fn truth(&mut self, written: &'a ast::Expr) -> Option<Expr> {
        self.converted(written, &Type::Bool)
    }

    /// A whole expression that is a `Bool`.
    pub(super) fn condition(&mut self, written: &'a ast::Expr, site: Site) -> Option<Expr> {
        let condition = self.truth(written)?;
        self.admit(condition, site)
    }

    pub(super) fn integer(&mut self, written: &'a ast::Expr) -> Option<(Expr, NumberType)> {
        let expr = self.expr(written, None)?;
        match expr.ty.as_number().filter(|number| number.unit == Unit::INTEGER) {
            Some(range) => Some((expr, range)),
            None => {
                self.mismatch(&expr, "an integer", "positions and counts are whole numbers, without decimals")
            }
        }
    }

    pub(super) fn template(&mut self, written: &'a ast::Template, site: Site) -> Option<Template> {
        let parts = self.each(&written.parts, |checker, part| match part {
            ast::TemplatePart::Text(text) => Some(TemplatePart::Text(text.clone())),
            ast::TemplatePart::Value(value) => {
                let value = checker.expr(value, None)?;
                checker.admit(value, site).map(TemplatePart::Value)
            }
        })?;
        Some(Template { parts })
    }

    fn list(&mut self, written: &'a [ast::Expr], hint: Option<&Type>, span: Span) -> Option<Expr> {
        if written.len() > MAX_ELEMENTS {
            return self.too_many_elements("this list has", span);
        }
        let hint = hint.map(Type::base).filter(|hint| matches!(hint, Type::List { .. } | Type::Set(_)));
        let wanted = hint.and_then(Type::item);
        let mut item_hint = wanted.cloned();
        let items = self.each(written, |checker, item| {
            let item = checker.expr(item, item_hint.as_ref())?;
            item_hint.get_or_insert_with(|| item.ty.clone());
            Some(item)
        })?;
        let (items, item) = self.unify(items, span)?;
        if let Some(Type::Set(key)) = hint {
            // Members outside the hinted keys get a key type of their own, so that only storing the set can fault.
            let keys = [join(key, &item).ok(), Some(item)]
                .into_iter()
                .flatten()
                .find(|keys| keys.key_count().is_some());
            let key = keys.unwrap_or_else(|| Type::clone(key));
            let members = self.each(items, |checker, member| checker.convert(member, &key))?;
            return Some(Expr { kind: ExprKind::Set(members), ty: Type::Set(Arc::new(key)), span });
        }
        let item = Arc::new(wanted.filter(|_| items.is_empty()).cloned().unwrap_or(item));
        let ty = self.within_limits(Type::List { item, min: items.len(), max: items.len() }, span)?;
        Some(Expr { kind: ExprKind::List(items), ty, span })
    }

    fn too_many_elements<T>(&mut self, subject: &str, span: Span) -> Option<T> {
        let message = format!("{subject} more than {MAX_ELEMENTS} elements");
        self.fail(
            Code::TooManyElements,
            span,
            message,
            "make it shorter; the length of a range is judged by the types of its ends",
        )
    }

    fn fill(
        &mut self,
        value: &'a ast::Expr,
        key: &'a ast::Type,
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        let (value, key) = (self.expr(value, hint.and_then(Type::item)), self.key_type(key));
        let value = value?;
        let ty =
            self.within_limits(Type::Map { key: Arc::new(key?), value: Arc::new(value.ty.clone()) }, span)?;
        Some(wrap(ExprKind::Repeat, value, ty))
    }

    fn range(&mut self, range: &'a ast::Range, span: Span) -> Option<Expr> {
        let (start, end) = (self.integer(&range.low), self.integer(&range.high));
        let ((start, starts), (end, ends)) = (start?, end?);
        let length =
            |start: i128, end: i128| end.saturating_sub(start).saturating_add(range.inclusive.into()).max(0);
        let (min, max) = (length(starts.max, ends.min), length(starts.min, ends.max));
        if max > MAX_ELEMENTS as i128 {
            return self.too_many_elements("this range can have", span);
        }
        let item = Arc::new(Type::integer(starts.min, starts.min + (max - 1).max(0)));
        let kind = ExprKind::Range { start: Box::new(start), end: Box::new(end), inclusive: range.inclusive };
        Some(Expr { kind, ty: Type::List { item, min: min as usize, max: max as usize }, span })
    }

    fn member(&mut self, base: &'a ast::Expr, name: &ast::Name) -> Option<Expr> {
        let base = self.expr(base, None)?;
        let (fields, help) = match base.ty.base() {
            Type::Struct(declared) => {
                (&declared.fields[..], format!("it has {}", listed(field_names(&declared.fields), "and")))
            }
            Type::Enum(_) => (&[][..], "a variant's fields are read with `match` or `if let`".to_owned()),
            Type::Option(held) => (&[][..], advice(&base.ty, held).to_owned()),
            // An enum's name is the set of its variants, so `Kind.Meal` arrives here.
            Type::Set(item)
                if let Type::Enum(declared) = item.base()
                    && declared.variants.iter().any(|variant| variant.name == name.text) =>
            {
                (&[][..], format!("a variant is written `{}::{}`", declared.name, name.text))
            }
            _ => (&[][..], format!("only a struct has fields; a method is called as `{}()`", name.text)),
        };
        let Some((position, field)) = fields.iter().enumerate().find(|(_, field)| field.name == name.text)
        else {
            let mut error = self.unknown("field", name, field_names(fields), &help);
            error.message = format!("{} has no field `{}`", describe(&base.ty), name.text);
            return self.reject(error);
        };
        let ty = field.ty.clone();
        Some(wrap(|base| ExprKind::Member(base, position), base, ty))
    }

    fn index(&mut self, base: &'a ast::Expr, index: &'a ast::Expr, span: Span) -> Option<Expr> {
        let base = self.expr(base, None)?;
        let (index, item) = match base.ty.base() {
            Type::Open(open) if !open.is_set => return self.entry(base, index),
            Type::Map { .. } if base.ty.is_for_variables() => return self.entry(base, index),
            Type::List { item, .. } => (self.integer(index)?.0, item),
            Type::Map { key, value } => (self.key(index, key)?, value),
            _ => {
                return self.mismatch(
                    &base,
                    "a list or a map",
                    "only those have an index; a set has `contains`",
                );
            }
        };
        let ty = Type::clone(item);
        Some(Expr { kind: ExprKind::Index(Box::new(base), Box::new(index)), ty, span })
    }

    /// A value of the same kind as the keys of a set or map, though perhaps not one of them.
    pub(super) fn key(&mut self, written: &'a ast::Expr, keys: &Type) -> Option<Expr> {
        if keys.as_number().is_some() {
            return Some(self.integer(written)?.0);
        }
        self.converted(written, keys)
    }
}
