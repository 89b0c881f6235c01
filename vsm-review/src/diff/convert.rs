//! A value of one version's type, as the other version would read the same JSON.

use std::sync::Arc;

use vsm_core::types::{Field, NumberType, Unit};
use vsm_core::{Type, Value};
use vsm_logic::{Formula, Terms};
use vsm_prove::lower::{Identities, Symbolic, constant, within};

/// Decides what is made of a field that only one of the two types has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A field that is left out takes its default, and an unknown one is refused.
    Caller,
    /// Each version reads the fields that it knows.
    Host,
    /// Like a host's answer, but a map may have other keys, and an enum another tag.
    Store,
    /// What is sent to a host must be the same to the letter.
    Machine,
}

pub struct Converter<'c> {
    pub terms: &'c mut Terms,
    pub identities: &'c mut Identities,
    pub origin: Origin,
}

/// A value in the shape of the other type, and the condition under which it is within that type's bounds.
/// A part about which the first value says nothing is absent.
pub type Converted = (Symbolic, Formula);

const MISFIT: Converted = (Symbolic::Absent, Formula::FALSE);

impl Converter<'_> {
    pub fn value(&mut self, value: &Symbolic, from: &Type, to: &Type) -> Converted {
        match (from.base(), to.base()) {
            _ if *value == Symbolic::Absent => (Symbolic::Absent, Formula::TRUE),
            (Type::Bool, Type::Bool) | (Type::Json, Type::Json) | (Type::Secret, Type::Secret) => {
                (value.clone(), Formula::TRUE)
            }
            (Type::Number(from), Type::Number(to)) => self.number(value, from.unit, *to),
            (Type::Text(_), Type::Text(to)) => {
                let (length, identity) = (value.length(self.terms), value.term(self.terms));
                let (least, most) = Identities::range(to);
                // Each version tests the format of its own inputs, as it does their `where`s.
                let conditions = [
                    within(self.terms, length, to.min as i128, to.max as i128),
                    within(self.terms, identity, least, most),
                ];
                (value.clone(), self.terms.all(conditions))
            }
            (Type::Option(from), Type::Option(to)) => {
                let (held, fits) = self.value(value.part(0), from, to);
                (Symbolic::Option(value.truth(), Arc::new(held)), self.terms.implies(value.truth(), fits))
            }
            (Type::Option(from), _) => {
                let (held, fits) = self.value(value.part(0), from, to);
                (held, self.terms.and(value.truth(), fits))
            }
            (Type::Json, Type::Option(_)) => MISFIT,
            (_, Type::Option(to)) => {
                let (held, fits) = self.value(value, from, to);
                (Symbolic::some(held), fits)
            }
            (Type::Struct(from), Type::Struct(to)) => self.record(value, &from.fields, &to.fields),
            (Type::Enum(_), Type::Enum(_)) => self.variant(value, from.base(), to.base()),
            (Type::List { item: from, .. }, Type::List { item: to, min, max }) => {
                let (length, items) = value.packed(self.terms);
                let (mut converted, mut conditions) =
                    (Vec::new(), vec![within(self.terms, length, *min as i128, *max as i128)]);
                for (position, item) in items.iter().take(*max).enumerate() {
                    let (item, fits) = self.value(item, from, to);
                    let is_past_the_end = self.terms.at_most(length, (position as i128).into());
                    conditions.push(self.terms.or(is_past_the_end, fits));
                    converted.push(item);
                }
                (Symbolic::List(length, Arc::new(converted)), self.terms.all(conditions))
            }
            (Type::Set(from), Type::Set(to)) => {
                let pairs = || from.keys().map(|key| (value.has_member(&key), same_key(&key, from, to)));
                let members = pairs().filter_map(|(is_in, key)| Some((key?, is_in))).collect();
                let lacks_strangers = pairs().filter(|(_, key)| key.is_none()).map(|(is_in, _)| !is_in);
                (Symbolic::Set(Arc::new(members)), self.terms.all(lacks_strangers))
            }
            (Type::Map { key: from_key, value: from }, Type::Map { key: to_key, value: to }) => {
                let each = to_key.keys().map(|key| {
                    match same_key(&key, to_key, from_key).and_then(|key| from_key.key_position(&key)) {
                        Some(position) => self.value(value.part(position), from, to),
                        None => (Symbolic::Absent, (self.origin == Origin::Store).into()),
                    }
                });
                let (values, mut conditions): (Vec<_>, Vec<_>) = each.unzip();
                conditions.push(
                    (self.origin == Origin::Store || from_key.key_count() == to_key.key_count()).into(),
                );
                (Symbolic::record(values), self.terms.all(conditions))
            }
            _ => MISFIT,
        }
    }

    /// Fields go by their names in JSON.
    pub fn record(&mut self, value: &Symbolic, from: &[Field], to: &[Field]) -> Converted {
        let each =
            to.iter().map(|field| match from.iter().position(|other| other.json_name == field.json_name) {
                Some(position) => self.value(value.part(position), &from[position].ty, &field.ty),
                None => match self.origin {
                    Origin::Caller => self.left_out(field).map_or(MISFIT, |default| (default, Formula::TRUE)),
                    Origin::Host | Origin::Store => (Symbolic::Absent, Formula::TRUE),
                    Origin::Machine => MISFIT,
                },
            });
        let (values, mut conditions): (Vec<_>, Vec<_>) = each.unzip();
        let extra = from
            .iter()
            .enumerate()
            .filter(|(_, field)| to.iter().all(|other| other.json_name != field.json_name));
        for (position, field) in extra {
            conditions.push(match self.origin {
                Origin::Caller => self
                    .left_out(field)
                    .map_or(Formula::FALSE, |default| default.equals(self.terms, value.part(position))),
                Origin::Host | Origin::Store => Formula::TRUE,
                Origin::Machine => Formula::FALSE,
            });
        }
        (Symbolic::record(values), self.terms.all(conditions))
    }

    /// Whether each of the two types has all the values of the other, given one value of each.
    pub fn are_alike(
        &mut self,
        (value, ty): (&Symbolic, &Type),
        (other, other_ty): (&Symbolic, &Type),
    ) -> bool {
        self.value(value, ty, other_ty).1 == Formula::TRUE
            && self.value(other, other_ty, ty).1 == Formula::TRUE
    }

    fn left_out(&mut self, field: &Field) -> Option<Symbolic> {
        Some(constant(self.terms, self.identities, &left_out(field)?, &field.ty))
    }

    fn number(&mut self, value: &Symbolic, from: Unit, to: NumberType) -> Converted {
        if std::mem::discriminant(&from) != std::mem::discriminant(&to.unit) {
            return MISFIT;
        }
        let count = value.term(self.terms);
        let (mut count, mut is_whole) = (self.terms.scale(count, from.factor_to(to.unit)), Formula::TRUE);
        if from.decimals() > to.unit.decimals() {
            let factor = self.terms.constant(to.unit.factor_to(from));
            let rest = self.terms.rem(count, factor);
            (count, is_whole) = (self.terms.div(count, factor), within(self.terms, rest, 0, 0));
        }
        let is_within = within(self.terms, count, to.min, to.max);
        (Symbolic::Number(count), self.terms.and(is_whole, is_within))
    }

    fn variant(&mut self, value: &Symbolic, from: &Type, to: &Type) -> Converted {
        let (Type::Enum(from), Type::Enum(to)) = (from, to) else { return MISFIT };
        let [from_tag, to_tag] = [from, to].map(|each| each.has_fields().then_some(&each.tag));
        if from_tag != to_tag && self.origin != Origin::Store {
            return MISFIT;
        }
        let chosen = value.term(self.terms);
        let (mut position, mut conditions) = (chosen, Vec::new());
        let mut records = vec![Symbolic::Absent; to.variants.len()];
        for (own, variant) in from.variants.iter().enumerate() {
            let is_chosen = within(self.terms, chosen, own as i128, own as i128);
            let Some(other) = to.variants.iter().position(|each| each.json_name == variant.json_name) else {
                conditions.push(!is_chosen);
                continue;
            };
            let (record, fits) = self.record(value.part(own), &variant.fields, &to.variants[other].fields);
            conditions.push(self.terms.implies(is_chosen, fits));
            records[other] = record;
            if other != own {
                let other = self.terms.constant(other as i128);
                position = self.terms.select(is_chosen, other, position);
            }
        }
        (Symbolic::Variant(position, Arc::new(records)), self.terms.all(conditions))
    }
}

/// What a field is when a caller leaves it out, if they may.
pub fn left_out(field: &Field) -> Option<Value> {
    field.default.clone().or_else(|| matches!(field.ty.base(), Type::Option(_)).then_some(Value::NONE))
}

fn same_key(key: &Value, from: &Type, to: &Type) -> Option<Value> {
    match (key, from.base(), to.base()) {
        (Value::Variant(position, _), Type::Enum(from), Type::Enum(to)) => {
            let name = &from.variants.get(*position)?.json_name;
            to.variants.iter().position(|variant| variant.json_name == *name).map(Value::variant)
        }
        (Value::Variant(..), ..) => None,
        _ => to.key_position(key).map(|_| key.clone()),
    }
}
