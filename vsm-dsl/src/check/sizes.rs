//! How large a type is, and the limits on that.

use vsm_core::types::{Field, Refinement};
use vsm_core::{Span, Type};

use super::Checker;
use super::facts::Cost;
use crate::diagnostic::Code;
use crate::limits::{MAX_EXPANSION, MAX_NESTING};

#[derive(Clone, Copy, Default)]
pub struct Measure {
    values: u64,
    nesting: usize,
    /// Of evaluating the `where`s on one value.
    pub checking: Cost,
}

impl Checker<'_> {
    /// Passes a type that has been written or built, unless it is too large.
    pub(super) fn within_limits(&mut self, ty: Type, span: Span) -> Option<Type> {
        let measure = self.measure(&ty);
        if measure.nesting > MAX_NESTING {
            return self.fail(
                Code::TooDeep,
                span,
                format!("this type nests more than {MAX_NESTING} deep"),
                "flatten it",
            );
        }
        if measure.values > MAX_EXPANSION && self.purpose == crate::Purpose::Machine {
            let message = "this type expands past a million values";
            return self.fail(
                Code::TooManyValues,
                span,
                message,
                "make its collections smaller, or keep the data in the host",
            );
        }
        self.afford(measure.checking.depth, measure.checking.rounds, span)?;
        if let Some(Type::Set(key)) =
            std::iter::successors(Some(&ty), |ty| ty.item()).find(|ty| matches!(ty, Type::Set(_)))
        {
            self.finite(Type::clone(key), span)?;
        }
        self.type_measures.extend(declared_at(&ty).map(|name| (name, measure)));
        Some(ty)
    }

    pub(super) fn measure(&self, ty: &Type) -> Measure {
        if let Some(known) = declared_at(ty).and_then(|name| self.type_measures.get(&name)) {
            return *known;
        }
        let of_fields = |fields: &mut dyn Iterator<Item = &Field>| {
            fields.map(|field| self.measure(&field.ty)).fold(Measure::default(), |all, one| Measure {
                values: all.values.saturating_add(one.values),
                nesting: all.nesting.max(one.nesting),
                checking: all.checking.beside(one.checking),
            })
        };
        let refined = |inner: Measure, refinement: &Option<Refinement>| {
            let own = refinement.as_ref().map(|it| self.facts_of_all([&it.condition]).cost);
            Measure {
                checking: inner.checking.beside(own.map_or_else(Cost::default, |own| Cost {
                    depth: own.depth + 2,
                    rounds: own.rounds.max(1),
                })),
                ..inner
            }
        };
        let inner = match (ty, ty.item()) {
            (Type::Alias(alias), _) => refined(self.measure(&alias.ty), &alias.refinement),
            (Type::Struct(declared), _) => {
                refined(of_fields(&mut declared.fields.iter()), &declared.refinement)
            }
            (Type::Enum(declared), _) => {
                of_fields(&mut declared.variants.iter().flat_map(|variant| &variant.fields))
            }
            (Type::Open(open), _) => {
                let (key, value) = (self.measure(&open.key), self.measure(&open.value));
                Measure {
                    values: key.values.saturating_add(value.values),
                    nesting: key.nesting.max(value.nesting),
                    ..value
                }
            }
            (_, Some(item)) => {
                let (one, count) = (self.measure(item), lengths(ty).1.max(1) as u64);
                let checking =
                    Cost { depth: one.checking.depth + 1, rounds: one.checking.rounds.saturating_mul(count) };
                Measure { values: one.values.saturating_mul(count), checking, ..one }
            }
            (_, None) => return Measure { values: 1, ..Measure::default() },
        };
        Measure { values: inner.values.max(1), nesting: inner.nesting + 1, ..inner }
    }
}

fn declared_at(ty: &Type) -> Option<Span> {
    match ty {
        Type::Alias(alias) => Some(alias.span),
        Type::Struct(declared) => Some(declared.span),
        Type::Enum(declared) => Some(declared.span),
        _ => None,
    }
}

/// The least and greatest length of a text or collection.
pub fn lengths(ty: &Type) -> (usize, usize) {
    match ty.base() {
        Type::Text(text) => (text.min, text.max),
        Type::List { min, max, .. } => (*min, *max),
        Type::Set(key) => (0, key.key_count().unwrap_or_default()),
        Type::Map { key, .. } => key.key_count().map_or((0, 0), |count| (count, count)),
        _ => (0, 0),
    }
}
