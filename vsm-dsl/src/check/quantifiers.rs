//! What a property says of all the keys of an open type, with `all` and `any`.
//!
//! There are too many keys to try. So each claim is split into what it says of the keys in use, which can be
//! visited, and what it says of all the others, which must be the same for each of them.

use vsm_core::model::{Every, Expr, ExprKind, Fold, LocalId, Logic};
use vsm_core::types::OpenType;
use vsm_core::{Span, Type};

use super::Checker;
use super::convert::wrap;
use super::entries::Source;
use crate::diagnostic::Code;
use crate::syntax::ast;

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
        let (item, body) =
            self.closure(closure, item_type, |checker, body| checker.fold_body(fold, body, None))?;
        let other = match open.is_set {
            true => self.hidden_local("is_member", span, Type::Bool),
            false => self.hidden_local("key", span, open.key.clone()),
        };
        let (key, value) = if open.is_set { (item, other) } else { (other, item) };
        if matches!(fold, Fold::Sum | Fold::Count) {
            return self.fold_total(fold, source, open, (key, value), body, span);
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

    pub(super) fn is_subset(&mut self, whole: &Expr, other: &'a ast::Expr, span: Span) -> Option<Expr> {
        let (source, open, other) = (self.source(whole)?, whole.ty.as_open()?, self.expr(other, None)?);
        if !other.ty.is_same_as(&whole.ty) {
            return self.mismatch(
                &other,
                &format!("`{}`", whole.ty),
                "both sets must have the same key type",
            );
        }
        let (other, key) = (self.source(&other)?, self.hidden_local("key", span, open.key.clone()));
        let body = logic(Logic::Implies, self.entry_at(source, open, key), self.entry_at(other, open, key));
        self.quantify(Fold::All, key, body, span)
    }

    fn entry_at(&self, source: Source, open: &OpenType, key: LocalId) -> Expr {
        let key = Expr { kind: ExprKind::Local(key), ty: open.key.clone(), span: source.span };
        source.read(ExprKind::Entry(source.variable, Box::new(key)), open.value.clone())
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
        let (rest, variables) = self.claim_of_unused_keys(key, &body, span)?;
        let mut is_per_key = true;
        body.walk(&mut |expr| {
            is_per_key &= match &expr.kind {
                ExprKind::Entry(_, at) => matches!(at.kind, ExprKind::Local(local) if local == key),
                kind => !matches!(kind, ExprKind::Total(_) | ExprKind::Call(..)),
            }
        });
        let every = Box::new(Every { key, variables, is_per_key, body });
        let all = logic(Logic::And, rest, Expr { kind: ExprKind::Every(every), ty: Type::Bool, span });
        let all = Expr { span, ..all };
        Some(if fold == Fold::Any { not(all) } else { all })
    }
}

fn logic(logic: Logic, left: Expr, right: Expr) -> Expr {
    wrap(|right| ExprKind::Logic(logic, Box::new(left), right), right, Type::Bool)
}
