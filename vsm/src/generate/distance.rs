//! How far a value is from meeting its `where`s. It only guides a search: the evaluator has the last word.

use vsm_core::model::{Comparison, Expr, ExprKind, Fold, LocalId, Logic};
use vsm_core::{Machine, Type, Value, eval};

/// The distance of what is simply wrong, or cannot be evaluated.
const WRONG: u128 = 1;

/// Zero exactly when every `where` holds, at every depth.
pub fn of(machine: &Machine, value: &Value, ty: &Type) -> u128 {
    let own = ty.refinements().into_iter().map(|refinement| {
        let mut gauge = Gauge { machine, locals: vec![(refinement.subject, value.clone())] };
        gauge.distance(&refinement.condition, true)
    });
    let parts = parts(value, ty).into_iter().map(|(part, ty)| of(machine, part, ty));
    own.chain(parts).fold(0, u128::saturating_add)
}

/// The parts that can be changed one by one, with their types. A set's members cannot, since it is kept in order.
pub fn parts<'v>(value: &'v Value, ty: &'v Type) -> Vec<(&'v Value, &'v Type)> {
    let fields = match (value, ty.base()) {
        (Value::Option(Some(held)), Type::Option(item)) => return vec![(held, item)],
        (_, Type::List { item, .. } | Type::Map { value: item, .. }) => {
            return value.parts().iter().map(|part| (part, &**item)).collect();
        }
        (_, Type::Struct(declared)) => &declared.fields,
        (Value::Variant(position, _), Type::Enum(declared)) => &declared.variants[*position].fields,
        _ => return Vec::new(),
    };
    value.parts().iter().zip(fields.iter().map(|field| &field.ty)).collect()
}

struct Gauge<'m> {
    machine: &'m Machine,
    locals: Vec<(LocalId, Value)>,
}

impl Gauge<'_> {
    /// How far `condition` is from being `wanted`.
    fn distance(&mut self, condition: &Expr, wanted: bool) -> u128 {
        self.graded(condition, wanted)
            .unwrap_or_else(|| if self.value(condition) == Some(Value::Bool(wanted)) { 0 } else { WRONG })
    }

    /// `None` where nothing finer than true or false can be said.
    fn graded(&mut self, condition: &Expr, wanted: bool) -> Option<u128> {
        Some(match &condition.kind {
            ExprKind::Not(operand) => self.distance(operand, !wanted),
            ExprKind::Logic(logic, left, right) => {
                let left = self.distance(left, wanted != (*logic == Logic::Implies));
                let right = self.distance(right, wanted);
                if wanted == (*logic == Logic::And) { left.saturating_add(right) } else { left.min(right) }
            }
            ExprKind::Compare(comparison, left, right) => {
                gap(*comparison, wanted, self.value(left)?.as_number()?, self.value(right)?.as_number()?)
            }
            ExprKind::If(test, then, otherwise) => {
                let branch = if self.value(test)? == Value::Bool(true) { then } else { otherwise };
                self.distance(branch, wanted)
            }
            ExprKind::Block(lets, body) => {
                self.within(lets.iter().map(|(id, bound)| (*id, bound)), body, wanted)?
            }
            ExprKind::Call(id, arguments) => {
                let function = &self.machine[*id];
                self.within(function.parameters.iter().copied().zip(arguments), &function.body, wanted)?
            }
            ExprKind::Fold { fold: fold @ (Fold::All | Fold::Any), collection, item, body } => {
                let collection = self.value(collection)?;
                let each = collection.parts().iter().map(|value| {
                    self.locals.push((*item, value.clone()));
                    let distance = self.distance(body, wanted);
                    self.locals.pop();
                    distance
                });
                if wanted == (*fold == Fold::All) { each.fold(0, u128::saturating_add) } else { each.min()? }
            }
            _ => return None,
        })
    }

    fn within<'e>(
        &mut self,
        lets: impl Iterator<Item = (LocalId, &'e Expr)>,
        body: &Expr,
        wanted: bool,
    ) -> Option<u128> {
        let mut inner = Gauge { machine: self.machine, locals: self.locals.clone() };
        for (id, bound) in lets {
            inner.locals.push((id, inner.value(bound)?));
        }
        Some(inner.distance(body, wanted))
    }

    fn value(&self, expr: &Expr) -> Option<Value> {
        let literal =
            |value: &Value| Expr { kind: ExprKind::Literal(value.clone()), ty: Type::Never, span: expr.span };
        let lets = self.locals.iter().map(|(id, value)| (*id, literal(value))).collect();
        let closed = Expr {
            kind: ExprKind::Block(lets, Box::new(expr.clone())),
            ty: expr.ty.clone(),
            span: expr.span,
        };
        eval::constant(self.machine, &closed).ok()
    }
}

fn gap(comparison: Comparison, wanted: bool, left: i128, right: i128) -> u128 {
    use Comparison::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
    let apart = left.abs_diff(right);
    let (holds, is_strict) = match (comparison, wanted) {
        (Equal, true) | (NotEqual, false) => (left == right, false),
        (NotEqual, true) | (Equal, false) => (left != right, true),
        (Less, true) | (AtLeast, false) => (left < right, true),
        (AtMost, true) | (Greater, false) => (left <= right, false),
        (Greater, true) | (AtMost, false) => (left > right, true),
        (AtLeast, true) | (Less, false) => (left >= right, false),
    };
    if holds { 0 } else { apart.saturating_add(is_strict.into()) }
}
