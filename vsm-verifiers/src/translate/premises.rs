//! What a type says of its values: as a premise of inputs and states, and as a check where one is stored.

use heck::AsSnakeCase;
use vsm_core::Type;
use vsm_core::types::{Field, TextType};

use super::Translator;
use super::declarations::Subject;
use super::names::{IN_BOUNDS, Names, VALID};
use super::value::{Flat, range_of};
use crate::code::{Code, Kind, Operator};
use crate::model::Predicate;

impl Translator<'_> {
    /// That every number in a stored value is within its bounds, even in a part that does not exist. All
    /// intervals rest on this, so it is stated in full, and comes before anything else is evaluated.
    pub fn in_bounds(&mut self, value: &Flat, ty: &Type) -> Code {
        self.through_function(IN_BOUNDS, value, ty, |this, value, _| this.bounds_of_parts(value))
    }

    fn bounds_of_parts(&mut self, value: &Flat) -> Code {
        let mut each = |parts: &[Flat]| {
            Code::all(parts.iter().map(|part| match part {
                Flat::Stored(_, ty) => self.in_bounds(part, ty),
                _ => self.bounds_of_parts(part),
            }))
        };
        match value {
            Flat::Scalar(code) => stated_bounds(code),
            Flat::Text { length, identity } => stated_bounds(length).and(&stated_bounds(identity)),
            Flat::Variant(head, parts) | Flat::List(head, parts) => stated_bounds(head).and(&each(parts)),
            Flat::Record(parts) => each(parts),
            Flat::Option(_, held) => each(std::slice::from_ref(held)),
            Flat::Stored(..) => {
                let opened = self.open(value);
                self.bounds_of_parts(&opened)
            }
            Flat::Set(_) | Flat::Filtered(_) | Flat::Absent => Code::truth(true),
        }
    }

    /// What else is known of a stored value of type `ty`: its formats and `where`s.
    pub fn validity(&mut self, value: &Flat, ty: &Type) -> Code {
        self.through_function(VALID, value, ty, |this, value, ty| {
            let opened = this.open(value);
            let parts = match ty.base() {
                Type::Text(text) => this.text_validity(&opened, text),
                Type::Struct(declared) => this.record_validity(&opened, &declared.fields),
                Type::Enum(declared) => {
                    Code::all(declared.variants.iter().enumerate().map(|(at, variant)| {
                        let is_chosen = opened.number().is_at(at);
                        let fields =
                            |this: &mut Self| this.record_validity(&opened.part(at), &variant.fields);
                        is_chosen.implies(&this.guarded(&is_chosen, fields))
                    }))
                }
                Type::Option(item) | Type::List { item, .. } | Type::Map { value: item, .. } => {
                    this.for_each_held(&opened, |this, held| this.validity(held, item))
                }
                _ => Code::truth(true),
            };
            parts.and(&this.guarded(&parts, |this| this.satisfies_refinements(value, ty)))
        })
    }

    pub fn record_validity(&mut self, record: &Flat, fields: &[Field]) -> Code {
        Code::all(fields.iter().enumerate().map(|(at, field)| self.validity(&record.part(at), &field.ty)))
    }

    /// States `condition` once for each type that is more than a scalar, and calls that.
    fn through_function(
        &mut self,
        prefix: &'static str,
        value: &Flat,
        ty: &Type,
        condition: impl FnOnce(&mut Self, &Flat, &Type) -> Code,
    ) -> Code {
        let Flat::Stored(code, _) = value else { return condition(self, value, ty) };
        let subject = Subject::Premise(prefix, ty.to_string());
        if !self.declarations.known.contains_key(&subject) {
            let parameter = Flat::Stored(Code::new(Kind::Parameter("x".to_owned()), None), ty.clone());
            let body = self.apart(Names::beside(&["x"]), |this| condition(this, &parameter, ty));
            let name = (body.as_truth() != Some(true)).then(|| {
                let words = ty.to_string().replace("..=", " to ");
                let name = self.declarations.names.claim(&format!("{prefix}{}", AsSnakeCase(words)));
                let parameters = vec![self.member("x".to_owned(), ty)];
                self.declarations.predicates.push(Predicate {
                    name: name.clone(),
                    note: String::new(),
                    parameters,
                    body,
                });
                name
            });
            self.declarations.known.insert(subject.clone(), name);
        }
        match self.declarations.known.get(&subject) {
            Some(Some(name)) => Code::call(name, vec![code.clone()]),
            _ => Code::truth(true),
        }
    }

    /// The condition that the evaluator checks when a value is stored. Structs and enums are checked when
    /// they are built, and text only ever gets a format from the same format.
    pub fn fits(&mut self, value: &Flat, ty: &Type) -> Code {
        if matches!(value, Flat::Stored(_, from) if from.fits_in(ty)) {
            return Code::truth(true);
        }
        let mut holds = match ty.base() {
            Type::Never => Code::truth(false),
            Type::Text(TextType { min, max, .. }) | Type::List { min, max, .. } => {
                let length = self.length(value);
                self.share_code("length", length).within((*min as i128, *max as i128))
            }
            Type::Number(_) => range_of(ty).map_or(Code::truth(true), |range| value.code().within(range)),
            _ => Code::truth(true),
        };
        if let Some(item) = ty.item() {
            holds = holds.and(&self.for_each_held(value, |this, held| this.fits(held, item)));
        }
        if !matches!(ty, Type::Struct(_)) {
            holds = holds.and(&self.guarded(&holds, |this| this.satisfies_refinements(value, ty)));
        }
        holds
    }

    /// The `where`s on the value as a whole. One that cannot be evaluated is false.
    pub fn satisfies_refinements(&mut self, value: &Flat, ty: &Type) -> Code {
        ty.refinements().into_iter().fold(Code::truth(true), |earlier, refinement| {
            self.frame.bindings.insert(refinement.subject, value.clone());
            let (is_defined, holds) =
                self.guarded(&earlier, |this| this.in_isolation(|this| this.truth(&refinement.condition)));
            earlier.and(&is_defined).and(&holds)
        })
    }

    /// That `test` holds of what an option or collection holds.
    fn for_each_held(&mut self, value: &Flat, mut test: impl FnMut(&mut Self, &Flat) -> Code) -> Code {
        let entries = match self.open(value) {
            Flat::Option(is_some, held) => vec![(is_some, *held)],
            other => self.entries(&other),
        };
        let each = entries
            .iter()
            .map(|(is_there, held)| is_there.implies(&self.guarded(is_there, |this| test(this, held))));
        Code::all(each)
    }

    /// The same value with the decimals of `to`.
    pub fn widen(&mut self, value: &Flat, from: &Type, to: &Type) -> Flat {
        if let (Flat::Scalar(count), Some(from), Some(to)) = (value, from.as_number(), to.as_number()) {
            return Flat::Scalar(count.multiply(&Code::number(from.unit.factor_to(to.unit))));
        }
        let (Some(narrow), Some(wide)) = (from.item(), to.item()) else { return value.clone() };
        let opened = self.open(value);
        let mut each = |parts: &[Flat]| parts.iter().map(|part| self.widen(part, narrow, wide)).collect();
        match &opened {
            Flat::List(length, items) => Flat::List(length.clone(), each(items)),
            Flat::Record(values) => Flat::Record(each(values)),
            Flat::Option(is_some, held) => {
                Flat::Option(is_some.clone(), Box::new(self.widen(held, narrow, wide)))
            }
            Flat::Set(_) if matches!(to.base(), Type::Set(_)) => value.clone(),
            Flat::Set(_) | Flat::Filtered(_) => {
                let entries = self.entries(&opened).into_iter();
                Flat::Filtered(
                    entries.map(|(is_there, item)| (is_there, self.widen(&item, narrow, wide))).collect(),
                )
            }
            _ => value.clone(),
        }
    }
}

fn stated_bounds(code: &Code) -> Code {
    match code.range {
        None => Code::truth(true),
        Some((min, max)) if min == max => code.compare(Operator::Equal, &Code::number(min)),
        Some((min, max)) => Code::number(min)
            .compare(Operator::AtMost, code)
            .and(&code.compare(Operator::AtMost, &Code::number(max))),
    }
}
