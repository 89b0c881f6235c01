//! Patterns, and `match` as a chain of `if`s.

use std::collections::BTreeMap;

use vsm_core::Type;
use vsm_core::model::{Arm, Expr, LocalId, Pattern, Stmt};

use super::Translator;
use super::value::Flat;
use crate::code::Code;

/// What a pattern binds. The values may be evaluated only where it matches.
pub type Bound = BTreeMap<LocalId, Flat>;

impl Translator<'_> {
    pub fn match_value(&mut self, value: &Flat, ty: &Type, arms: &[Arm<Expr>]) -> Flat {
        let Some((arm, later)) = arms.split_first() else { return Flat::Absent };
        let (is_taken, _) = self.is_taken(value, ty, arm, later.is_empty());
        let is_taken = self.share_code("is_matched", is_taken);
        let then = self.only_if(&is_taken, &arm.body);
        if is_taken.as_truth() == Some(true) {
            return then;
        }
        let otherwise = self.guarded(&is_taken.not(), |this| this.match_value(value, ty, later));
        self.select(&is_taken, &then, &otherwise)
    }

    pub fn match_statement(&mut self, value: &Flat, ty: &Type, arms: &[Arm<Vec<Stmt>>]) {
        let Some((arm, later)) = arms.split_first() else { return };
        let (is_taken, bound) = self.is_taken(value, ty, arm, later.is_empty());
        let then = |this: &mut Self| {
            bound.into_iter().for_each(|(local, value)| this.declare_local(local, &value));
            this.block(&arm.body);
        };
        self.branch(&is_taken, then, |this| this.match_statement(value, ty, later));
    }

    /// Given that no earlier arm is. Leaves the arm's bindings in place.
    fn is_taken<Body>(&mut self, value: &Flat, ty: &Type, arm: &Arm<Body>, is_last: bool) -> (Code, Bound) {
        let mut bound = Bound::new();
        let matches = self.matches(&arm.pattern, value, ty, &mut bound);
        self.frame.bindings.extend(bound.clone());
        let is_taken = match &arm.guard {
            Some(guard) => matches.and(&self.only_if(&matches, guard).truth()),
            None if is_last => Code::truth(true),
            None => matches,
        };
        (is_taken, bound)
    }

    pub fn matches(&mut self, pattern: &Pattern, value: &Flat, ty: &Type, bound: &mut Bound) -> Code {
        let opened = self.open(value);
        let (head, parts, record, fields) = match (pattern, ty.base()) {
            (Pattern::Bind(local), _) => {
                bound.insert(*local, value.clone());
                return Code::truth(true);
            }
            (Pattern::Literal(literal), _) => {
                let literal = self.constant(literal, ty);
                return self.equals(value, &literal);
            }
            (Pattern::Range(min, max), _) => return opened.number().within((*min, *max)),
            (Pattern::Or(alternatives), _) => return self.matches_any(alternatives, value, ty, bound),
            (Pattern::Some(inner), _) => {
                let item = ty.item().unwrap_or(&Type::Never);
                let inside =
                    self.guarded(&opened.truth(), |this| this.matches(inner, &opened.part(0), item, bound));
                return opened.truth().and(&inside);
            }
            (Pattern::Variant(position, parts), Type::Enum(declared)) => {
                let is_chosen = opened.number().equals(&self.variant_constant(declared, *position));
                (is_chosen, parts, opened.part(*position), &declared.variants[*position].fields)
            }
            (Pattern::Struct(parts), Type::Struct(declared)) => {
                (Code::truth(true), parts, opened, &declared.fields)
            }
            // Only a subject that has no values lacks its pattern's shape.
            (Pattern::Any | Pattern::Variant(..) | Pattern::Struct(_), _) => return Code::truth(true),
        };
        let inside = self.guarded(&head, |this| {
            Code::all(
                parts
                    .iter()
                    .map(|(at, inner)| this.matches(inner, &record.part(*at), &fields[*at].ty, bound)),
            )
        });
        head.and(&inside)
    }

    /// The first alternative that matches is the one that binds.
    fn matches_any(&mut self, alternatives: &[Pattern], value: &Flat, ty: &Type, bound: &mut Bound) -> Code {
        let mut conditions = Vec::new();
        for alternative in alternatives.iter().rev() {
            let mut own = Bound::new();
            let matches = self.matches(alternative, value, ty, &mut own);
            for (local, first) in own {
                let later = bound.remove(&local).unwrap_or(Flat::Absent);
                bound.insert(local, self.select(&matches, &first, &later));
            }
            conditions.push(matches);
        }
        Code::any(conditions.into_iter().rev())
    }
}
