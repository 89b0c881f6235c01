//! Describes a fault by the text that broke and the values in it.

use super::Breach;
use super::evaluator::{Evaluator, Stop};
use crate::model::{Every, Expr, ExprKind, PropertyId};
use crate::show;
use crate::source::Span;
use crate::types::Type;
use crate::value::Value;

/// More than this would bury the point.
const MAX_VALUES: usize = 12;

impl Evaluator<'_> {
    pub fn falsehood(&mut self, property: PropertyId, condition: &Expr) -> Breach {
        let what = format!("`{}` is false", self.machine.sources.quote(condition.span));
        Breach { property, span: condition.span, what, values: self.values_within(&[condition]) }
    }

    /// `what` continues a sentence whose subject is the text under `span`.
    pub fn range_fault(&mut self, span: Span, what: &str, involved: &[&Expr]) -> Box<Stop> {
        let values = self.values_within(involved);
        self.fault_with(span, what, values)
    }

    /// `expr` gave `value`, which does not fit its type.
    pub fn misfit_fault(&mut self, expr: &Expr, value: &Value, reason: &str) -> Box<Stop> {
        let whole = (self.machine.sources.quote(expr.span), show::literal(value, &expr.ty));
        let mut values = self.values_within(&expr.operands());
        values.retain(|(text, _)| *text != whole.0);
        values.push(whole);
        self.fault_with(expr.span, reason, values)
    }

    fn fault_with(&self, span: Span, what: &str, values: Vec<(String, String)>) -> Box<Stop> {
        let what = format!("`{}` {what}", self.machine.sources.quote(span));
        Box::new(Stop::Fault(Breach { property: self.range, span, what, values }))
    }

    /// The values that a reader cannot work out from the text: its names, calls and lookups.
    fn values_within(&mut self, exprs: &[&Expr]) -> Vec<(String, String)> {
        // Evaluating a part can fault in its turn, and explaining that too would take exponential time.
        if std::mem::replace(&mut self.is_explaining, true) {
            return Vec::new();
        }
        let mut values: Vec<(String, String)> = Vec::new();
        let depth = self.locals.len();
        let mut pending: Vec<&Expr> = exprs.iter().rev().copied().collect();
        while let Some(expr) = pending.pop().filter(|_| values.len() < MAX_VALUES) {
            if let ExprKind::Every(every) = &expr.kind {
                values.extend(self.failing_key(every));
            }
            if !matches!(expr.kind, ExprKind::Old(_)) {
                pending.extend(expr.operands().into_iter().rev());
            }
            if let Some(found) = self.noteworthy(expr).filter(|new| values.iter().all(|old| old.0 != new.0)) {
                values.push(found);
            }
        }
        self.is_explaining = false;
        self.locals.truncate(depth);
        values
    }

    /// Binds a key of which the body is not true, so that the values within the body are that key's.
    fn failing_key(&mut self, every: &Every) -> Option<(String, String)> {
        let keys = self.visited_keys(every).0;
        let key = keys.into_iter().find(|key| !self.holds_for(every, [key.clone()]).unwrap_or(false))?;
        let local = &self.machine[every.key];
        self.locals.push((every.key, key.clone()));
        Some((local.name.clone(), show::literal(&key, &local.ty)))
    }

    fn noteworthy(&mut self, expr: &Expr) -> Option<(String, String)> {
        match &expr.kind {
            _ if matches!(expr.ty.base(), Type::Secret) || expr.ty.is_for_variables() => None,
            ExprKind::Established(id, _) => {
                let held = self.visible().props.get(id.index())?;
                Some((self.machine[*id].name.clone(), show::prop(&self.machine[*id], held.as_deref())))
            }
            ExprKind::Constant(_)
            | ExprKind::Variable(_)
            | ExprKind::Field(_)
            | ExprKind::Local(_)
            | ExprKind::Old(_)
            | ExprKind::Member(..)
            | ExprKind::Index(..)
            | ExprKind::Entry(..)
            | ExprKind::Total(_)
            | ExprKind::Tally(..)
            | ExprKind::Apply(..)
            | ExprKind::Method(..)
            | ExprKind::Fold { .. }
            | ExprKind::Call(..)
            | ExprKind::Query(..)
            | ExprKind::At(_)
            | ExprKind::Now
            | ExprKind::Caller
            | ExprKind::Confirmed(_) => {
                let value = self.value(expr).ok()?;
                Some((self.machine.sources.quote(expr.span), show::literal(&value, &expr.ty)))
            }
            _ => None,
        }
    }
}
