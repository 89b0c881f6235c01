//! What a property says of all the keys of an open type: `all`, `any`, and totals.
//!
//! There are too many keys to try. So each claim is split into what it says of the keys in use, which can be
//! visited, and what it says of all the others, which must be the same for each of them.

use std::collections::HashMap;

use vsm_core::model::{
    Comparison, Every, Expr, ExprKind, Fold, LocalId, Logic, Method, Total, TotalId, VariableId,
};
use vsm_core::types::{Field, MAX_ENTRIES, NumberType, OpenType, TextFormat};
use vsm_core::{Span, Type, Value, eval};

use super::Checker;
use super::convert::wrap;
use super::expressions::literal;
use super::facts::free_local;
use super::open::{Source, total_of};
use crate::diagnostic::Code;
use crate::syntax::ast;

/// What is known while a claim is worked out for a key that has never been used.
struct Unused {
    key: LocalId,
    /// The locals in sight that stand for the key or for a constant.
    known: HashMap<LocalId, ExprKind>,
    variables: Vec<VariableId>,
}

impl<'a> Checker<'a> {
    /// `Key.all(|k| …)` or `Key.any(|k| …)`.
    pub(super) fn over_type(
        &mut self,
        fold: Fold,
        keys: Type,
        closure: &'a ast::Expr,
        span: Span,
    ) -> Option<Expr> {
        let keys = self.open_key(keys, span)?;
        let (key, body) = self.closure(closure, &keys, Self::truth)?;
        self.quantify(fold, key, body, span)
    }

    /// A fold over an open set's members, or over an open map's values.
    pub(super) fn over_entries(
        &mut self,
        fold: Fold,
        whole: &Expr,
        closure: &'a ast::Expr,
        span: Span,
    ) -> Option<Expr> {
        let (source, open) = (self.source(whole)?, whole.ty.as_open()?);
        let item_type = if open.is_set { &open.key } else { &open.value };
        let (item, body) = self.closure(closure, item_type, |checker, body| match fold {
            Fold::Sum => checker.expr(body, None),
            _ => checker.truth(body),
        })?;
        let other = self.new_local("entry", span, if open.is_set { Type::Bool } else { open.key.clone() });
        let (key, value) = if open.is_set { (item, other) } else { (other, item) };
        if matches!(fold, Fold::Sum | Fold::Count) {
            let share = if fold == Fold::Count { one_if(body) } else { body };
            return self.total(source, open, (key, value), share, span);
        }
        let entry = self.entry_at(source, open, key);
        let body = match (open.is_set, fold) {
            (true, Fold::All) => logic(Logic::Implies, entry, body),
            (true, _) => logic(Logic::And, entry, body),
            (false, _) if source.is_old && open.value.tally().is_some() => return self.used_whole(whole),
            (false, _) => wrap(|body| ExprKind::Block(vec![(value, entry)], body), body, Type::Bool),
        };
        self.quantify(fold, key, body, span)
    }

    /// `len` or `is_empty` of an open set.
    pub(super) fn size(&mut self, method: Method, whole: &Expr, span: Span) -> Option<Expr> {
        let (source, open) = (self.source(whole)?, whole.ty.as_open()?);
        let locals =
            (self.new_local("key", span, open.key.clone()), self.new_local("entry", span, Type::Bool));
        let size = self.total(source, open, locals, integer(1, span), span)?;
        Some(match method {
            Method::Len => size,
            _ => wrap(
                |size| ExprKind::Compare(Comparison::Equal, size, Box::new(integer(0, span))),
                size,
                Type::Bool,
            ),
        })
    }

    pub(super) fn is_subset(&mut self, whole: &Expr, other: &'a ast::Expr, span: Span) -> Option<Expr> {
        let (source, open, other) = (self.source(whole)?, whole.ty.as_open()?, self.expr(other, None)?);
        if !other.ty.is_same_as(&whole.ty) {
            return self.mismatch(
                &other,
                &format!("`{}`", whole.ty),
                "both sets must have the same key type",
            );
        }
        let (other, key) = (self.source(&other)?, self.new_local("key", span, open.key.clone()));
        let body = logic(Logic::Implies, self.entry_at(source, open, key), self.entry_at(other, open, key));
        self.quantify(Fold::All, key, body, span)
    }

    fn entry_at(&self, source: Source, open: &OpenType, key: LocalId) -> Expr {
        let key = Expr { kind: ExprKind::Local(key), ty: open.key.clone(), span: source.span };
        source.read(ExprKind::Entry(source.variable, Box::new(key)), open.value.clone())
    }

    fn total(
        &mut self,
        source: Source,
        open: &OpenType,
        (key, value): (LocalId, LocalId),
        mut share: Expr,
        span: Span,
    ) -> Option<Expr> {
        let each = self.magnitude(&share)?;
        let is_size = open.is_set
            && matches!(share.kind, ExprKind::Literal(Value::Number(1)))
            && each.unit == vsm_core::types::Unit::INTEGER;
        let (facts, item) = (self.facts(&share)?, if open.is_set { key } else { value });
        if let Some(at) = facts.changing.or(free_local(&share, &[item])).or(facts.fault) {
            let message = format!("`{}` cannot be part of a total over an open collection", self.quote(at));
            let help =
                "the total is kept as keys change, so it reads only the item and constants, and cannot fault";
            return self.fail(Code::NotConstant, at, message, help);
        }
        let zero = literal(Value::Number(0), Type::Number(NumberType { min: 0, max: 0, ..each }), span);
        if open.is_set {
            let is_member = Box::new(Expr { kind: ExprKind::Local(value), ty: Type::Bool, span });
            let ty = Type::Number(NumberType { min: each.min.min(0), max: each.max.max(0), ..each });
            share = Expr { kind: ExprKind::If(is_member, Box::new(share), Box::new(zero)), ty, span };
        } else {
            let initial = literal(self.initial_entry(source.variable, span)?, open.value.clone(), span);
            let unused = wrap(|share| ExprKind::Block(vec![(value, initial)], share), share.clone(), zero.ty);
            if eval::constant(&self.machine, &unused) != Ok(Value::Number(0)) {
                let message = "every key that is not in use would add to this total, without end";
                let help = "make it add nothing for the initial value, as `v - 100` does for 100";
                return self.fail(Code::OutOfRange, share.span, message, help);
            }
        }
        let ty = Type::Number(total_of(each).or_else(|| self.too_large(span))?);
        let name = self.variable(source.variable.index(), span)?.field.name;
        let rest = self.machine.sources.text(Span { start: source.span.end, ..span });
        let text =
            if is_size { format!("{name}.len()") } else { format!("{name}{}", rest.trim_start_matches(')')) };
        let known = self.machine.totals.iter().position(|total| total.text == text);
        let id = TotalId::new(known.unwrap_or(self.machine.totals.len()));
        if known.is_none() {
            self.machine.totals.push(Total { variable: source.variable, key, value, share, text });
        }
        Some(Source { span, ..source }.read(ExprKind::Total(id), ty))
    }

    fn quantify(&mut self, fold: Fold, key: LocalId, body: Expr, span: Span) -> Option<Expr> {
        let not = |operand| wrap(ExprKind::Not, operand, Type::Bool);
        let facts = self.facts(&body)?;
        if let Some(at) = facts.every.or(facts.query) {
            let help = "it cannot ask a query, or range over an open type again; `len() <= 1` says that a set has no two members";
            let message = format!("`{}` cannot go in a claim about every key", self.quote(at));
            return self.fail(Code::OpenKeys, at, message, help);
        }
        let body = if fold == Fold::Any { not(body) } else { body };
        let (mut rest, mut unused) =
            (body.clone(), Unused { key, known: HashMap::new(), variables: Vec::new() });
        self.specialise(&mut rest, &mut unused, &self.machine[key].ty.clone());
        if let Some(at) = unused.first_key(&rest) {
            let name = &self.machine[key].name;
            let message = format!("this depends on `{name}` even if no step has used that key");
            let help = format!(
                "there are too many keys to try; begin with one in use, as in `seen.contains({name}) ==> …` or `spent[{name}] != 0 ==> …`"
            );
            return self.fail(Code::OpenKeys, at, message, help);
        }
        let mut is_per_key = true;
        body.walk(&mut |expr| {
            is_per_key &= match &expr.kind {
                ExprKind::Entry(_, at) => matches!(at.kind, ExprKind::Local(local) if local == key),
                kind => !matches!(kind, ExprKind::Total(_) | ExprKind::Call(..)),
            }
        });
        let every = Box::new(Every { key, variables: unused.variables, is_per_key, body });
        let all = logic(Logic::And, rest, Expr { kind: ExprKind::Every(every), ty: Type::Bool, span });
        let all = Expr { span, ..all };
        Some(if fold == Fold::Any { not(all) } else { all })
    }

    /// A claim about every key is judged as if some key were still unused. Where a run can use them all up, that is
    /// safe only if it makes the property harder to meet. `polarity` says whether `expr` being true helps the
    /// property, and is `None` if it can do either.
    pub(super) fn check_unused_keys(&mut self, expr: &Expr, polarity: Option<bool>) -> Option<()> {
        let opposite = polarity.map(|helps| !helps);
        match &expr.kind {
            ExprKind::Logic(Logic::And, rest, all) if let ExprKind::Every(every) = &all.kind => {
                let (keys, of_unused) = (&self.machine[every.key].ty, eval::constant(&self.machine, rest));
                if is_endless(keys) || of_unused.map_or(polarity == Some(true), |it| it == Value::Bool(true))
                {
                    return Some(());
                }
                let message = format!("this counts on an unused key, but a run may use every `{keys}`");
                let help = "speak only of keys in use, as in `seen.contains(k) && …`, or compare `seen.len()` with a number";
                self.fail(Code::OpenKeys, expr.span, message, help)
            }
            ExprKind::Logic(logic, left, right) => {
                self.check_unused_keys(left, if *logic == Logic::Implies { opposite } else { polarity })?;
                self.check_unused_keys(right, polarity)
            }
            ExprKind::Not(operand) => self.check_unused_keys(operand, opposite),
            kind => {
                if let ExprKind::Call(id, _) = kind {
                    self.check_unused_keys(&self.machine[*id].body.clone(), polarity)?;
                }
                expr.operands().into_iter().try_for_each(|operand| self.check_unused_keys(operand, None))
            }
        }
    }

    /// Puts initial values in the place of the key's entries, and works out the parts that mention the key otherwise.
    fn specialise(&mut self, expr: &mut Expr, unused: &mut Unused, keys: &Type) {
        let own = unused.key;
        let is_key = |expr: &Expr| matches!(expr.kind, ExprKind::Local(id) if id == own);
        match &mut expr.kind {
            ExprKind::Local(local) if unused.known.contains_key(local) => {
                expr.kind = unused.known[local].clone()
            }
            ExprKind::Block(lets, value) => {
                let outer = unused.known.clone();
                lets.retain_mut(|(local, bound)| {
                    self.specialise(bound, unused, keys);
                    let constant = eval::constant(&self.machine, bound).ok().map(ExprKind::Literal);
                    let known = constant.or_else(|| is_key(bound).then(|| bound.kind.clone()));
                    known.map(|known| unused.known.insert(*local, known)).is_none()
                });
                self.specialise(value, unused, keys);
                unused.known = outer;
            }
            _ => expr.operands_mut().into_iter().for_each(|operand| self.specialise(operand, unused, keys)),
        }
        match &mut expr.kind {
            ExprKind::Entry(variable, key) if is_key(key) => {
                let (variable, span) = (*variable, expr.span);
                let ty = self.variable(variable.index(), span).map(|variable| variable.field.ty);
                if ty.as_ref().and_then(Type::as_open).is_some_and(|open| open.key.is_same_as(keys)) {
                    unused.variables.extend((!unused.variables.contains(&variable)).then_some(variable));
                    expr.kind = ExprKind::Literal(self.initial_entry(variable, span).unwrap_or(Value::NONE));
                }
                return;
            }
            ExprKind::Call(id, arguments) if arguments.iter().any(is_key) => {
                let function = &self.machine[*id];
                let lets = function.parameters.iter().copied().zip(std::mem::take(arguments)).collect();
                expr.kind = ExprKind::Block(lets, Box::new(function.body.clone()));
                return self.specialise(expr, unused, keys);
            }
            _ => {}
        }
        if unused.first_key(expr).is_none() {
            return;
        }
        // The key has no value here, so this succeeds only if it is never looked at.
        let value = eval::constant(&self.machine, expr).ok().or_else(|| {
            let ExprKind::Logic(logic, left, right) = &expr.kind else { return None };
            let decisive = Value::Bool(*logic != Logic::And);
            let right = eval::constant(&self.machine, right).ok().filter(|right| *right == decisive);
            right.filter(|_| self.facts(left).is_some_and(|facts| facts.fault.is_none()))
        });
        if let Some(value) = value {
            expr.kind = ExprKind::Literal(value);
        }
    }
}

impl Unused {
    fn first_key(&self, expr: &Expr) -> Option<Span> {
        let mut found = None;
        expr.walk(&mut |expr| match expr.kind {
            ExprKind::Local(local) if local == self.key => found = found.or(Some(expr.span)),
            _ => {}
        });
        found
    }
}

/// Whether the type surely has more values than a store can hold.
fn is_endless(ty: &Type) -> bool {
    let has_endless = |fields: &[Field]| fields.iter().any(|field| is_endless(&field.ty));
    match ty.base() {
        _ if !ty.refinements().is_empty() => false,
        Type::Number(range) => range.max.saturating_sub(range.min) > MAX_ENTRIES,
        // There are over a million characters.
        Type::Text(text) => {
            text.max >= 3 && !matches!(text.format, Some(TextFormat::Date | TextFormat::Pattern(_)))
        }
        Type::Struct(declared) => has_endless(&declared.fields),
        Type::Enum(declared) => declared.variants.iter().any(|variant| has_endless(&variant.fields)),
        _ => ty.item().is_some_and(is_endless),
    }
}

fn logic(logic: Logic, left: Expr, right: Expr) -> Expr {
    wrap(|right| ExprKind::Logic(logic, Box::new(left), right), right, Type::Bool)
}

fn integer(value: i128, span: Span) -> Expr {
    literal(Value::Number(value), Type::integer(value, value), span)
}

fn one_if(condition: Expr) -> Expr {
    let (one, zero) = (Box::new(integer(1, condition.span)), Box::new(integer(0, condition.span)));
    wrap(|condition| ExprKind::If(condition, one, zero), condition, Type::integer(0, 1))
}
