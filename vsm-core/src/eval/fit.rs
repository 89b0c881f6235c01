//! Whether a value is within a type, and its conversion to more decimals.

use super::evaluator::Evaluator;
use crate::types::Type;
use crate::value::Value;

impl Evaluator<'_> {
    /// Why `value` is outside `ty`. Structs and enums are checked when they are built, so not again here.
    pub fn misfit(&mut self, value: &Value, ty: &Type) -> Option<String> {
        let is_within = match (ty.base(), value) {
            // Most values are bare numbers, which have neither parts nor a `where`.
            (_, Value::Number(number)) if matches!(ty, Type::Number(range) if range.contains(*number)) => {
                return None;
            }
            (Type::Number(range), Value::Number(number)) => range.contains(*number),
            (Type::Text(allowed), Value::Text(text)) => allowed.allows(text),
            (Type::List { min, max, .. }, Value::Items(items)) => (*min..=*max).contains(&items.len()),
            (Type::Never, _) => false,
            _ => true,
        };
        if !is_within {
            return Some(format!("is outside `{}`", ty.base()));
        }
        let held = match value {
            Value::Option(Some(held)) => std::slice::from_ref(&**held),
            _ => value.parts(),
        };
        let inner = ty.item().and_then(|item| held.iter().find_map(|part| self.misfit(part, item)));
        inner
            .map(|reason| format!("holds a value that {reason}"))
            .or_else(|| self.broken_refinement(value, ty))
    }

    /// The first `where` on the value as a whole that is false or cannot be evaluated.
    pub fn broken_refinement(&mut self, value: &Value, ty: &Type) -> Option<String> {
        let broken = ty.refinements().into_iter().find(|refinement| {
            self.scoped(|this| {
                this.locals.push((refinement.subject, value.clone()));
                !this.truth(&refinement.condition).unwrap_or(false)
            })
        })?;
        Some(format!("breaks `where {}` of `{ty}`", self.machine.sources.quote(broken.condition.span)))
    }
}

impl Value {
    /// This value of type `from`, with the decimals of `to`.
    pub fn widen(&self, from: &Type, to: &Type) -> Value {
        match (self, from.item().zip(to.item())) {
            (Value::Number(count), _) => match from.as_number().zip(to.as_number()) {
                Some((from, to)) => Value::Number(count.saturating_mul(from.unit.factor_to(to.unit))),
                None => self.clone(),
            },
            (Value::Option(Some(held)), Some((from, to))) => Value::option(Some(held.widen(from, to))),
            (Value::Items(items), Some((from, to))) => {
                Value::items(items.iter().map(|item| item.widen(from, to)))
            }
            _ => self.clone(),
        }
    }
}
