//! Whether a value is within a type.

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::model::Expr;
use vsm_core::types::{Refinement, TextFormat, TextPattern, TextType};
use vsm_core::{Span, Type};

use super::Writer;
use crate::machine::code::{Binding, Code, index};
use crate::machine::repr::{Repr, Width, has_bounds};

/// One thing that must be true of a value, and what to say of the value if it is not.
pub struct Condition {
    pub holds: Code,
    pub reason: String,
}

/// `min..=max` as a range of `width`, unless that has no value in it.
pub(super) fn range(min: i128, max: i128, width: Width) -> Option<TokenStream> {
    let (min, max) = width.clamp_range(min, max)?;
    let (min, max) = (Code::integer(min, width, false), Code::integer(max, width, false));
    Some(quote!(#min..=#max))
}

/// An `rt::Format` that compiles the pattern on its first use.
pub(super) fn pattern_format(pattern: &TextPattern) -> TokenStream {
    let written = pattern.as_str();
    quote!(({ static FORMAT: rt::Format = rt::Format::pattern(#written); &FORMAT }))
}

fn is_between(number: &Code, min: i128, max: i128) -> Code {
    let number_reference = number.borrowed();
    let tokens = range(min, max, number.repr.width().unwrap_or(Width::I64))
        .map_or(quote!(false), |range| quote!((#range).contains(#number_reference)));
    Code::call(tokens, Repr::Bool)
}

fn has_length(length: TokenStream, min: usize, max: usize) -> Code {
    let length = Code::call(length, Repr::integer(Width::I64));
    if min > 0 || max == 0 {
        return is_between(&length, min as i128, max as i128);
    }
    let max = index(max);
    Code::new(quote!(#length <= #max), Repr::Bool, Binding::Comparison)
}

impl Writer<'_> {
    /// Statements that return `error(reason)` unless `value`, which came from outside, is a `ty`.
    pub fn validation(
        &mut self,
        value: &Code,
        ty: &Type,
        error: impl Fn(&str) -> TokenStream,
    ) -> TokenStream {
        let conditions = self.conditions(value, ty, None);
        Self::ensure(conditions, error)
    }

    pub fn ensure(conditions: Vec<Condition>, error: impl Fn(&str) -> TokenStream) -> TokenStream {
        let each = conditions.into_iter().map(|Condition { holds, reason }| {
            let error = error(&reason);
            quote!(rt::ensure(#holds, #error)?;)
        });
        each.collect()
    }

    pub(super) fn fit(&mut self, whole: &Expr, operand: &Expr) -> Code {
        let value = self.value(operand);
        if let (Some(number), Some(width)) = (whole.ty.as_number(), value.repr.width())
            && let Some(range) = range(number.min, number.max, width)
            && whole.ty.refinements().is_empty()
        {
            let site = self.fault(whole.span, &format!("is outside `{}`", whole.ty.base()));
            let count = value.count();
            return Code::call(quote!(rt::within(#count, #range, #site)?), Repr::integer(width));
        }
        let checked = Code::place(quote!(checked), value.repr.clone());
        let conditions = self.conditions(&checked, &whole.ty, Some(&operand.ty));
        self.checked(value, conditions, whole.span)
    }

    /// `value`, after a fault for the first of `conditions`, which call it `checked`, that is false.
    pub(super) fn checked(&mut self, value: Code, conditions: Vec<Condition>, span: Span) -> Code {
        if conditions.is_empty() {
            return value;
        }
        self.scope.needs.faults = true;
        let (checks, value) = (Self::ensure(conditions, |reason| self.site(span, reason)), value.owned());
        Code::block(quote!({ let checked = #value; #checks checked }), value.repr)
    }

    /// What is left to check of `value`: all that `known` does not promise, or else all that its Rust type does not.
    fn conditions(&mut self, value: &Code, ty: &Type, known: Option<&Type>) -> Vec<Condition> {
        if known.map_or(!has_bounds(ty), |known| known.fits_in(ty)) {
            return Vec::new();
        }
        self.own_conditions(value, ty, known)
    }

    /// Like `conditions`, even if `ty` is a newtype, whose constructor this is for.
    pub fn own_conditions(&mut self, value: &Code, ty: &Type, known: Option<&Type>) -> Vec<Condition> {
        let bare = value.bare();
        let outside = |holds| Condition { holds, reason: format!("is outside `{}`", ty.base()) };
        let shape = Self::whole(&bare, ty.base(), known.map(Type::base));
        let mut conditions: Vec<_> = shape.into_iter().map(outside).collect();
        if let Some(item) = ty.item() {
            let element = Code::reference(quote!(element), bare.repr.item().clone());
            let each = if ty.map_key().is_some() { quote!(values) } else { quote!(iter) };
            let inner = self.conditions(&element, item, known.and_then(Type::item));
            conditions.extend(inner.into_iter().map(|Condition { holds, reason }| Condition {
                holds: bare.method(quote!(#each().all(|element| #holds)), Repr::Bool),
                reason: format!("holds a value that {reason}"),
            }));
        }
        // A struct's own `where` was checked when it was built.
        let built = ty.base().refinements().len();
        let refinements = ty.refinements().into_iter().skip(built);
        conditions.extend(refinements.map(|refinement| self.satisfies(value, refinement, ty)));
        conditions
    }

    /// The conditions on a value as a whole, other than `where`s.
    fn whole(value: &Code, ty: &Type, known: Option<&Type>) -> Vec<Code> {
        let (receiver, borrowed) = (value.receiver(), value.borrowed());
        let truth = |tokens| Code::call(tokens, Repr::Bool);
        match (ty, known) {
            (_, Some(known)) if known.fits_in(ty) => Vec::new(),
            (Type::Number(number), _) => {
                let count = if value.repr.wrapper().is_some() { &value.count() } else { value };
                vec![is_between(count, number.min, number.max)]
            }
            (Type::Text(text), _) => {
                let format = text.format.as_ref().filter(|_| known.is_none()).map(|format| match format {
                    TextFormat::Email => quote!(rt::Format::Email),
                    TextFormat::Url => quote!(rt::Format::Url),
                    TextFormat::Uuid => quote!(rt::Format::Uuid),
                    TextFormat::LowerCaseUuid => quote!(rt::Format::LowerCaseUuid),
                    TextFormat::Date => quote!(rt::Format::Date),
                    TextFormat::Pattern(pattern) => pattern_format(pattern),
                });
                let length = has_length(quote!(rt::length(#borrowed)), text.min, text.max);
                std::iter::once(length)
                    .chain(format.map(|format| truth(quote!(#format.allows(#borrowed)))))
                    .collect()
            }
            (Type::Secret, None) => {
                vec![has_length(quote!(rt::length(#receiver.expose())), 0, TextType::ANY.max)]
            }
            (Type::List { min, max, .. }, _) => vec![has_length(quote!(#receiver.len()), *min, *max)],
            (Type::Enum(_), None) if has_bounds(ty) => vec![truth(quote!(#receiver.check().is_ok()))],
            (Type::Map { key, .. }, None) => {
                let count = index(key.key_count().unwrap_or(0));
                let is_full = Code::new(quote!(#receiver.len() == #count), Repr::Bool, Binding::Comparison);
                let keys = key.as_number().filter(|_| has_bounds(key)).map(|number| {
                    let key = Code::reference(quote!(entry_key), value.repr.key().clone());
                    let holds = is_between(&key, number.min, number.max);
                    truth(quote!(#receiver.keys().all(|entry_key| #holds)))
                });
                std::iter::once(is_full).chain(keys).collect()
            }
            (Type::Never, _) => vec![truth(quote!(false))],
            _ => Vec::new(),
        }
    }

    /// That `value`, of type `ty`, meets one of its `where`s.
    pub fn satisfies(&mut self, value: &Code, refinement: &Refinement, ty: &Type) -> Condition {
        let routine = self.refinement(refinement, ty);
        let subject = value.convert(&self.subject_repr(refinement)).as_argument();
        let (path, or_false) = (&routine.path, routine.needs.can_stop().then(|| quote!(.unwrap_or(false))));
        Condition {
            holds: Code::call(quote!(#path(#subject) #or_false), Repr::Bool),
            reason: format!(
                "breaks `where {}` of `{ty}`",
                self.machine.sources.quote(refinement.condition.span)
            ),
        }
    }

    pub(super) fn subject_repr(&self, refinement: &Refinement) -> Repr {
        self.repr(self.machine[refinement.subject].ty.base()).as_count()
    }
}
