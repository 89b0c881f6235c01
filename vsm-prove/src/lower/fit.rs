//! Whether a value is within a type, and its conversion to more decimals.

use std::sync::Arc;

use vsm_core::Type;
use vsm_core::types::{Field, TextType};
use vsm_logic::Formula;

use super::identities::Identities;
use super::lists::{Share, Stage};
use super::lowering::Lowering;
use super::symbolic::{Symbolic, is_at, within};

impl Lowering<'_> {
    /// The condition that the evaluator checks when a value is stored. Structs and enums are checked when
    /// they are built, and text only ever gets a format from the same format.
    pub fn fits(&mut self, value: &Symbolic, ty: &Type) -> Formula {
        let mut conditions = vec![self.is_within_bounds(value, ty)];
        match (value, ty.item()) {
            (Symbolic::Outline(_), Some(item)) => {
                conditions.push(!self.has_any(value, &Share::Misfits(item.clone())))
            }
            (_, Some(item)) => {
                conditions.extend(self.for_each_held(value, |this, held| this.fits(held, item)))
            }
            (_, None) => {}
        }
        if !matches!(ty, Type::Struct(_)) {
            conditions.push(self.is_refined(value, ty, &conditions));
        }
        self.terms.all(conditions)
    }

    /// Whether a value of the same shape is one of `ty`. Unlike a stored text, it may lack the format.
    pub fn is_of_type(&mut self, value: &Symbolic, ty: &Type) -> Formula {
        let mut conditions = vec![self.is_within_bounds(value, ty)];
        if let Type::Text(text) = ty.base() {
            let (identity, (first, last)) = (value.term(&mut self.terms), Identities::range(text));
            conditions.extend([self.has_format(value, text), within(&mut self.terms, identity, first, last)]);
        }
        if let Some(item) = ty.item() {
            conditions.extend(self.for_each_held(value, |this, held| this.is_of_type(held, item)));
        }
        conditions.push(self.is_refined(value, ty, &conditions));
        self.terms.all(conditions)
    }

    /// The `where`s, which are evaluated only on a value that meets the `rest` of its type.
    fn is_refined(&mut self, value: &Symbolic, ty: &Type, rest: &[Formula]) -> Formula {
        if ty.refinements().is_empty() {
            return Formula::TRUE;
        }
        let is_evaluated = self.terms.all(rest.iter().copied());
        self.supposing(is_evaluated, |this| this.satisfies_refinements(value, ty))
    }

    /// What is known of an input or slot of type `ty` beyond the ranges of its variables.
    pub fn validity(&mut self, value: &Symbolic, ty: &Type) -> Vec<Formula> {
        let mut conditions = match ty.base() {
            // Its items are known to be valid as they are picked.
            _ if matches!(value, Symbolic::Outline(_)) => Vec::new(),
            Type::Text(text) => vec![self.has_format(value, text)],
            Type::Tally(tally) => self.tally_validity(value, tally),
            Type::Open(open) => (0..self.encoding.extent.size())
                .flat_map(|at| self.validity(value.part(at), &open.value))
                .collect(),
            Type::Struct(declared) => self.record_validity(value, &declared.fields),
            Type::Enum(declared) if declared.has_fields() => {
                let chosen = value.term(&mut self.terms);
                let variants = declared.variants.iter().enumerate().map(|(position, variant)| {
                    let (is_chosen, fields) =
                        (is_at(&mut self.terms, chosen, position), value.part(position));
                    let fields =
                        self.supposing(is_chosen, |this| this.record_validity(fields, &variant.fields));
                    let are_valid = self.terms.all(fields);
                    self.terms.implies(is_chosen, are_valid)
                });
                variants.collect()
            }
            Type::Option(item) | Type::List { item, .. } | Type::Map { value: item, .. } => self
                .for_each_held(value, |this, held| {
                    let conditions = this.validity(held, item);
                    this.terms.all(conditions)
                }),
            _ => Vec::new(),
        };
        conditions.push(self.is_refined(value, ty, &conditions));
        conditions.retain(|condition| *condition != Formula::TRUE);
        conditions
    }

    pub fn record_validity(&mut self, record: &Symbolic, fields: &[Field]) -> Vec<Formula> {
        fields.iter().enumerate().flat_map(|(at, field)| self.validity(record.part(at), &field.ty)).collect()
    }

    pub fn assume_valid(&mut self, value: &Symbolic, ty: &Type) {
        let conditions = self.validity(value, ty);
        let is_valid = self.terms.all(conditions);
        self.assume(is_valid);
    }

    /// The `where`s on the value as a whole. One that cannot be evaluated is false.
    pub fn satisfies_refinements(&mut self, value: &Symbolic, ty: &Type) -> Formula {
        let conditions = ty.refinements().into_iter().map(|refinement| {
            self.bindings.insert(refinement.subject, value.clone());
            self.in_isolation(|this| this.truth(&refinement.condition)).0
        });
        let conditions: Vec<_> = conditions.collect();
        self.terms.all(conditions)
    }

    /// The bounds on a number, or on the length of a text or list.
    pub fn is_within_bounds(&mut self, value: &Symbolic, ty: &Type) -> Formula {
        let (measure, min, max) = match ty.base() {
            Type::Number(number) => (value.term(&mut self.terms), number.min, number.max),
            Type::Text(TextType { min, max, .. }) | Type::List { min, max, .. } => {
                (value.length(&mut self.terms), *min as i128, *max as i128)
            }
            Type::Never => return Formula::FALSE,
            _ => return Formula::TRUE,
        };
        within(&mut self.terms, measure, min, max)
    }

    /// That `test` holds of what an option or collection holds.
    fn for_each_held(
        &mut self,
        value: &Symbolic,
        mut test: impl FnMut(&mut Self, &Symbolic) -> Formula,
    ) -> Vec<Formula> {
        let entries = match value {
            Symbolic::Option(is_some, held) => vec![(*is_some, Symbolic::clone(held))],
            _ => value.entries(&mut self.terms),
        };
        self.budget.spend(entries.len() as u64);
        let each = entries.into_iter().map(|(is_there, held)| {
            let passes = self.supposing(is_there, |this| test(this, &held));
            self.terms.implies(is_there, passes)
        });
        each.collect()
    }

    pub fn widen(&mut self, value: &Symbolic, from: &Type, to: &Type) -> Symbolic {
        if let (Symbolic::Number(count), Some(from), Some(to)) = (value, from.as_number(), to.as_number()) {
            return Symbolic::Number(self.terms.scale(*count, from.unit.factor_to(to.unit)));
        }
        let (Some(narrow), Some(wide)) = (from.item(), to.item()) else { return value.clone() };
        if let Symbolic::Outline(_) = value {
            return self.map_outline(value, Stage::Widen(narrow.clone(), wide.clone()));
        }
        let mut each =
            |parts: &[Symbolic]| Arc::new(parts.iter().map(|part| self.widen(part, narrow, wide)).collect());
        match value {
            Symbolic::List(length, items) => Symbolic::List(*length, each(items)),
            Symbolic::Record(values) => Symbolic::Record(each(values)),
            Symbolic::Option(is_some, held) => {
                Symbolic::Option(*is_some, Arc::new(self.widen(held, narrow, wide)))
            }
            Symbolic::Set(_) if matches!(to.base(), Type::Set(_)) => value.clone(),
            Symbolic::Set(_) | Symbolic::Filtered(_) => {
                let entries = value.entries(&mut self.terms).into_iter();
                Symbolic::Filtered(Arc::new(
                    entries.map(|(is_there, item)| (is_there, self.widen(&item, narrow, wide))).collect(),
                ))
            }
            _ => value.clone(),
        }
    }
}
