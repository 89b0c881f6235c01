//! Sums and counts over an open collection, which are kept up to date as its keys change.

use vsm_core::model::{Comparison, Expr, ExprKind, Fold, LocalId, Method, TokenKind, Total, TotalId};
use vsm_core::types::{NumberType, OpenType};
use vsm_core::{Span, Type, Value, eval};

use super::Checker;
use super::convert::wrap;
use super::entries::Source;
use super::expressions::literal;
use super::facts::free_local;
use super::open::total_of;
use crate::diagnostic::Code;

impl Checker<'_> {
    /// `len` or `is_empty` of an open set.
    pub(super) fn size(&mut self, method: Method, whole: &Expr, span: Span) -> Option<Expr> {
        let (source, open) = (self.source(whole)?, whole.ty.as_open()?);
        let locals = (
            self.hidden_local("key", span, open.key.clone()),
            self.hidden_local("is_member", span, Type::Bool),
        );
        let size = self.total(source, open, locals, integer(1, span), "len()", span)?;
        Some(match method {
            Method::Len => size,
            _ => wrap(
                |size| ExprKind::Compare(Comparison::Equal, size, Box::new(integer(0, span))),
                size,
                Type::Bool,
            ),
        })
    }

    /// `sum` or `count`. The closure has named a set's key or a map's value, and `body` is the rest of it.
    pub(super) fn fold_total(
        &mut self,
        fold: Fold,
        source: Source,
        open: &OpenType,
        (key, value): (LocalId, LocalId),
        body: Expr,
        span: Span,
    ) -> Option<Expr> {
        let (receiver, item) = if open.is_set { ("", key) } else { ("values().", value) };
        let (name, share) = if fold == Fold::Count { ("count", one_if(body)) } else { ("sum", body) };
        // What follows the closure's name is its bar, its body and the method's bracket.
        let rest = self.spelling(Span { start: self.machine[item].span.end, ..span });
        let method = format!("{receiver}{name}(|{}{rest}", self.machine[item].name);
        self.total(source, open, (key, value), share, &method, span)
    }

    /// Two totals that are spelt the same are one. `method` is the spelling of what follows the variable's name.
    fn total(
        &mut self,
        source: Source,
        open: &OpenType,
        (key, value): (LocalId, LocalId),
        mut share: Expr,
        method: &str,
        span: Span,
    ) -> Option<Expr> {
        let each = self.magnitude(&share)?;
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
        let text = format!("{}.{method}", self.variable(source.variable.index(), span)?.field.name);
        let known = self.machine.totals.iter().position(|total| total.text == text);
        let id = TotalId::new(known.unwrap_or(self.machine.totals.len()));
        if known.is_none() {
            self.machine.totals.push(Total { variable: source.variable, key, value, share, text });
        }
        Some(Source { span, ..source }.read(ExprKind::Total(id), ty))
    }

    /// The tokens under `span`, spaced in one way. A machine must have the same totals whatever its layout.
    fn spelling(&self, span: Span) -> String {
        let tokens = self.files.get(span.file as usize).map_or(&[][..], |file| &file.tokens);
        let from = tokens.partition_point(|token| token.span.start < span.start);
        let within = tokens[from..].iter().take_while(|token| token.span.end <= span.end);
        let mut spelling = String::new();
        for token in within.filter(|token| matches!(token.kind, TokenKind::Code | TokenKind::String)) {
            // The empty token ends an arm.
            let text = Some(self.machine.sources.text(token.span)).filter(|it| !it.is_empty()).unwrap_or(",");
            let follows_name = spelling.ends_with(|last: char| last.is_alphanumeric() || last == '_');
            let is_tight = spelling.is_empty()
                || spelling.ends_with(['(', '[', '.', '!'])
                || matches!(text, ")" | "]" | "." | "," | ";" | ":")
                || (follows_name && matches!(text, "(" | "["));
            spelling.extend([if is_tight { "" } else { " " }, text]);
        }
        // Within a string there are no tokens, and no layout either.
        if spelling.is_empty() { self.machine.sources.text(span).to_owned() } else { spelling }
    }
}

fn integer(value: i128, span: Span) -> Expr {
    literal(Value::Number(value), Type::integer(value, value), span)
}

fn one_if(condition: Expr) -> Expr {
    let (one, zero) = (Box::new(integer(1, condition.span)), Box::new(integer(0, condition.span)));
    wrap(|condition| ExprKind::If(condition, one, zero), condition, Type::integer(0, 1))
}
