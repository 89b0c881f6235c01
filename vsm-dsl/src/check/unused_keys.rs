//! Works out what a claim about every key says of a key that is not in use.
//!
//! The result is proved in the claim's place, so each rewriting here must keep both its value and its faults.

use std::collections::{HashMap, HashSet};

use vsm_core::model::{Comparison, Expr, ExprKind, LocalId, Logic, VariableId};
use vsm_core::types::{Field, MAX_ENTRIES, TextFormat};
use vsm_core::{Span, Type, Value, eval};

use super::Checker;
use super::copies::{Renaming, locals_read};
use super::folds::with_lets;
use super::sizes::lengths;
use crate::diagnostic::Code;

/// There are more Unicode scalar values than this.
const CHARACTERS: u128 = 1_000_000;

struct UnusedKey {
    local: LocalId,
    /// What takes the place of a local: the key, a literal, or another local.
    known: HashMap<LocalId, ExprKind>,
    /// The key, and the locals that are worked out from it.
    dependent: HashSet<LocalId>,
    /// The collections in which the key has been taken to have the initial value.
    variables: Vec<VariableId>,
}

impl UnusedKey {
    fn is(&self, expr: &Expr) -> bool {
        matches!(expr.kind, ExprKind::Local(local) if local == self.local)
    }

    fn matters_to(&self, expr: &Expr) -> bool {
        !self.dependent.is_disjoint(&locals_read([expr]))
    }

    fn first_use(&self, expr: &Expr) -> Option<Span> {
        let mut found = None;
        expr.walk(&mut |part| found = found.or(self.is(part).then_some(part.span)));
        found
    }
}

impl Checker<'_> {
    /// What `body` says of a key that has the initial value in each of some collections, and those collections.
    pub(super) fn claim_of_unused_keys(
        &mut self,
        local: LocalId,
        body: &Expr,
        span: Span,
    ) -> Option<(Expr, Vec<VariableId>)> {
        let (mut claim, mut key) = (
            body.clone(),
            UnusedKey {
                local,
                known: HashMap::new(),
                dependent: HashSet::from([local]),
                variables: Vec::new(),
            },
        );
        self.specialise(&mut claim, &mut key)?;
        let (name, keys) = (&self.machine[local].name, &self.machine[local].ty);
        if let Some(at) = key.first_use(&claim) {
            let message = format!("this depends on `{name}` even if no step has used that key");
            let help = format!(
                "there are too many keys to try; begin with one in use, as in `seen.contains({name}) ==> …` or `spent[{name}] != 0 ==> …`"
            );
            return self.fail(Code::OpenKeys, at, message, help);
        }
        // Once all keys are in use, nothing is claimed of an unused one. Only a claim that is always true does no harm then.
        let is_always_true = self.fixed_value(&claim) == Some(Value::Bool(true))
            || (!self.can_fault(&claim) && self.fixed_truth(&claim) == Some(true));
        if !is_always_true && fewest_values(keys) <= MAX_ENTRIES.unsigned_abs() {
            let message = format!(
                "this depends on whether any `{keys}` is still unused, and all of them may be in use"
            );
            let help = "speak only of the keys in use, as in `seen.all(|k| …)`, or count them, as in `seen.len() < 2_000`";
            return self.fail(Code::OpenKeys, span, message, help);
        }
        Some((claim, key.variables))
    }

    fn can_fault(&self, expr: &Expr) -> bool {
        self.facts_of_all([expr]).fault.is_some()
    }

    /// The value of `expr`, if evaluating it reads nothing but constants and does not fault.
    fn fixed_value(&self, expr: &Expr) -> Option<Value> {
        eval::constant(&self.machine, expr).ok()
    }

    /// Puts initial values in the place of the key's entries, and drops the parts that are then never evaluated.
    fn specialise(&mut self, expr: &mut Expr, key: &mut UnusedKey) -> Option<()> {
        match &mut expr.kind {
            ExprKind::Local(local) => {
                if let Some(known) = key.known.get(local) {
                    expr.kind = known.clone();
                }
                return Some(());
            }
            ExprKind::Block(lets, value) => {
                let mut kept = Vec::new();
                for (local, mut bound) in std::mem::take(lets) {
                    self.specialise(&mut bound, key)?;
                    kept.extend(self.bind_specialised(local, bound, key));
                }
                self.specialise(value, key)?;
                *expr = self.with_needed_lets(kept, Expr::clone(value));
                return Some(());
            }
            _ => expr.operands_mut().into_iter().try_for_each(|operand| self.specialise(operand, key))?,
        }
        match &mut expr.kind {
            ExprKind::Fit(operand) if key.is(operand) && self.machine[key.local].ty.fits_in(&expr.ty) => {
                expr.kind = ExprKind::Local(key.local);
            }
            ExprKind::Entry(variable, at) if key.is(at) => {
                let variable = *variable;
                let ty = self.variable(variable.index(), expr.span)?.field.ty;
                if ty.as_open()?.key.is_same_as(&self.machine[key.local].ty) {
                    key.variables.extend((!key.variables.contains(&variable)).then_some(variable));
                    expr.kind = ExprKind::Literal(self.initial_entry(variable, expr.span)?);
                }
            }
            // Every tally begins empty.
            ExprKind::Tally(_, tally) if matches!(tally.kind, ExprKind::Literal(_)) => {
                expr.kind = ExprKind::Literal(Value::Number(0));
            }
            ExprKind::Call(id, arguments) if arguments.iter().any(|argument| key.is(argument)) => {
                let function = self.machine[*id].clone();
                let mut body = self.copy(&function.body, &Renaming::new())?;
                let given = function.parameters.into_iter().zip(std::mem::take(arguments));
                let kept = given
                    .filter_map(|(local, argument)| self.bind_specialised(local, argument, key))
                    .collect();
                self.specialise(&mut body, key)?;
                *expr = self.with_needed_lets(kept, body);
            }
            _ => self.drop_unevaluated(expr, key),
        }
        Some(())
    }

    /// Notes what `local` stands for, and gives the `let` that is still needed for that, if any.
    fn bind_specialised(
        &mut self,
        local: LocalId,
        bound: Expr,
        key: &mut UnusedKey,
    ) -> Option<(LocalId, Expr)> {
        let (known, kept) = match self.fixed_value(&bound) {
            Some(value) => (ExprKind::Literal(value), None),
            None if key.is(&bound) => (bound.kind, None),
            None => {
                let own = self.local_like(local);
                key.dependent.extend(key.matters_to(&bound).then_some(own));
                (ExprKind::Local(own), Some((own, bound)))
            }
        };
        key.known.insert(local, known);
        kept
    }

    /// Leaves out each `let` that nothing reads any more, unless it can fault.
    fn with_needed_lets(&self, lets: Vec<(LocalId, Expr)>, value: Expr) -> Expr {
        let (mut read, mut needed) = (locals_read([&value]), Vec::new());
        for (local, bound) in lets.into_iter().rev() {
            if read.contains(&local) || self.can_fault(&bound) {
                read.extend(locals_read([&bound]));
                needed.push((local, bound));
            }
        }
        needed.reverse();
        with_lets(needed, value)
    }

    /// The key has no value for the evaluator, so that succeeds only where the key is never looked at.
    fn drop_unevaluated(&self, expr: &mut Expr, key: &UnusedKey) {
        if !key.matters_to(expr) {
            return;
        }
        match (self.fixed_value(expr), &expr.kind) {
            (Some(value), _) => expr.kind = ExprKind::Literal(value),
            (None, ExprKind::If(condition, then, otherwise)) => {
                if let Some(Value::Bool(truth)) = self.fixed_value(condition) {
                    *expr = Expr::clone(if truth { then } else { otherwise });
                }
            }
            (None, ExprKind::Logic(logic, left, right)) => {
                let decisive = Value::Bool(*logic != Logic::And);
                if self.fixed_value(right).as_ref() == Some(&decisive) && !self.can_fault(left) {
                    expr.kind = ExprKind::Literal(decisive);
                }
            }
            _ => {}
        }
    }

    /// The value of a condition that cannot fault, if its constants and types are enough to tell.
    fn fixed_truth(&self, condition: &Expr) -> Option<bool> {
        if let Some(Value::Bool(truth)) = self.fixed_value(condition) {
            return Some(truth);
        }
        match &condition.kind {
            ExprKind::Not(operand) => self.fixed_truth(operand).map(|truth| !truth),
            ExprKind::Block(_, value) | ExprKind::Old(value) => self.fixed_truth(value),
            ExprKind::Logic(logic, left, right) => {
                let left = self.fixed_truth(left).map(|truth| truth != (*logic == Logic::Implies));
                let (sides, decisive) = ([left, self.fixed_truth(right)], *logic != Logic::And);
                if sides.contains(&Some(decisive)) { Some(decisive) } else { sides[0].and(sides[1]) }
            }
            ExprKind::Compare(comparison, left, right) => {
                let [left, right] = [left, right].map(|side| match self.fixed_value(side) {
                    Some(value) => value.as_number().map(|number| (number, number)),
                    None => side.ty.as_number().map(|range| (range.min, range.max)),
                });
                let ((left_min, left_max), (right_min, right_max)) = (left?, right?);
                let (is_always, is_never) = match comparison {
                    Comparison::Less => (left_max < right_min, left_min >= right_max),
                    Comparison::AtMost => (left_max <= right_min, left_min > right_max),
                    Comparison::Greater => (left_min > right_max, left_max <= right_min),
                    Comparison::AtLeast => (left_min >= right_max, left_max < right_min),
                    Comparison::Equal | Comparison::NotEqual => return None,
                };
                (is_always || is_never).then_some(is_always)
            }
            _ => None,
        }
    }
}

/// A type has at least this many values. A `where` or a pattern could leave any number.
fn fewest_values(ty: &Type) -> u128 {
    let of_fields =
        |fields: &[Field]| fields.iter().map(|it| fewest_values(&it.ty)).fold(1, u128::saturating_mul);
    let longest = u32::try_from(lengths(ty).1).unwrap_or(u32::MAX);
    match ty.base() {
        _ if !ty.refinements().is_empty() => 0,
        Type::Bool => 2,
        Type::Number(range) => range.max.abs_diff(range.min).saturating_add(1),
        Type::Text(text) => match text.format {
            None => CHARACTERS.saturating_pow(longest),
            Some(TextFormat::Email | TextFormat::Url | TextFormat::Uuid | TextFormat::LowerCaseUuid) => {
                u128::MAX
            }
            Some(TextFormat::Date | TextFormat::Pattern(_)) => 0,
        },
        Type::Struct(declared) => of_fields(&declared.fields),
        Type::Enum(declared) => {
            declared.variants.iter().map(|it| of_fields(&it.fields)).fold(0, u128::saturating_add)
        }
        Type::Option(held) => fewest_values(held).saturating_add(1),
        Type::List { item, .. } | Type::Map { value: item, .. } => {
            fewest_values(item).saturating_pow(longest)
        }
        Type::Set(_) => 2_u128.saturating_pow(longest),
        _ => 0,
    }
}
