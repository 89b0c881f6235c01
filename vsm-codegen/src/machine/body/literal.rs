//! Constant values.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use vsm_core::types::Field;
use vsm_core::{Json, Type, Value};

use super::Writer;
use crate::machine::code::{Binding, Code, initialiser};
use crate::machine::names;
use crate::machine::repr::Repr;

impl Writer<'_> {
    /// `value` of type `ty`, as `repr`. If `is_annotated`, rustc needs nothing around it to know its type.
    pub fn literal(&self, value: &Value, ty: &Type, repr: &Repr, is_annotated: bool) -> Code {
        let item_type = ty.item().unwrap_or(&Type::Never);
        let item = |value: &Value| self.literal(value, item_type, repr.item(), is_annotated);
        let call = |tokens| Code::call(tokens, repr.clone());
        match (repr, value) {
            (Repr::Newtype(name, inner), _) => {
                let inner = self.literal(value, ty, inner, false);
                call(quote!(#name(#inner)))
            }
            (Repr::Number(_, width), Value::Number(count)) => {
                Code::integer(*count, *width, is_annotated && repr.wrapper().is_none()).convert(repr)
            }
            (Repr::Tally(..), _) => call(quote!(<#repr>::default())),
            (_, Value::Open(open)) => {
                let value_type = ty.as_open().map_or(&Type::Never, |ty| &ty.value);
                let initial = self.literal(open.initial(), value_type, repr.item(), false);
                call(quote!(<#repr>::new(#initial)))
            }
            (_, Value::Bool(truth)) => call(quote!(#truth)),
            (_, Value::Text(text)) if text.is_empty() => call(quote!(Arc::<str>::default())),
            (_, Value::Text(text)) => {
                let text = &**text;
                call(quote!(Arc::<str>::from(#text)))
            }
            (Repr::Option(_), Value::Option(Some(held))) => {
                let held = item(held);
                call(quote!(Some(#held)))
            }
            (Repr::Option(held), _) => call(if is_annotated { quote!(None::<#held>) } else { quote!(None) }),
            (Repr::List(_) | Repr::Set(_), _) => {
                Self::collection(value.parts().iter().map(item).collect(), repr)
            }
            (Repr::Map(key, _), _) => match value.parts() {
                [] => call(quote!(<#repr>::new())),
                [first, others @ ..] if others.iter().all(|other| other == first) => {
                    self.repeat(ty, &item(first), repr)
                }
                values => {
                    let key_type = ty.map_key().unwrap_or(&Type::Never);
                    let keys = key_type.keys().map(|each| self.literal(&each, key_type, key, is_annotated));
                    let values = values.iter().map(item);
                    call(quote!(BTreeMap::from([#((#keys, #values)),*])))
                }
            },
            (Repr::Named { .. }, _) => {
                let variant = if let Value::Variant(position, _) = value { *position } else { 0 };
                let (path, fields) = self.constructor(ty, variant);
                let parts = fields.iter().zip(value.parts());
                let parts =
                    parts.map(|(field, part)| self.literal(part, &field.ty, &self.repr(&field.ty), false));
                Self::record(&path, ty, fields, parts.collect(), repr.clone())
            }
            // The language has no other literal, so this is only ever a placeholder.
            _ => call(quote!(::vsm::Json::Null)),
        }
    }

    /// What a variable holds before `start`.
    pub fn initial_value(&self, field: &Field) -> Code {
        let value = field.default.clone().unwrap_or_else(|| Self::placeholder(&field.ty));
        self.literal(&value, &field.ty, &self.repr(&field.ty), false)
    }

    /// What a variable holds until `start` assigns it, which the compiler has checked comes before any read.
    fn placeholder(ty: &Type) -> Value {
        let record = |fields: &[Field]| fields.iter().map(|field| Self::placeholder(&field.ty)).collect();
        match ty.base() {
            Type::Bool => Value::Bool(false),
            Type::Number(_) => Value::Number(0),
            Type::Text(_) => Value::text(""),
            Type::Json => Value::Json(Json::Null.into()),
            Type::Enum(declared) => Value::Variant(0, record(&declared.variants[0].fields)),
            Type::Struct(declared) => Value::Items(record(&declared.fields)),
            Type::Option(_) => Value::NONE,
            _ => Value::items([]),
        }
    }

    /// The path and the fields of a struct, or of one variant of an enum.
    pub fn constructor<'t>(&self, ty: &'t Type, variant: usize) -> (TokenStream, &'t [Field]) {
        let name: Option<Ident> = names::declared_name(ty.base()).map(|name| self.names.of_type(name));
        match ty.base() {
            Type::Enum(declared) => {
                let variant = &declared.variants[variant];
                let variant_name = names::member(&variant.name);
                (quote!(#name::#variant_name), &variant.fields)
            }
            Type::Struct(declared) => (quote!(#name), &declared.fields),
            _ => (quote!(), &[]),
        }
    }

    pub(super) fn record(
        path: &TokenStream,
        ty: &Type,
        fields: &[Field],
        parts: Vec<Code>,
        repr: Repr,
    ) -> Code {
        if fields.is_empty() && matches!(ty.base(), Type::Enum(_)) {
            return Code::call(path.clone(), repr);
        }
        let parts =
            fields.iter().zip(&parts).map(|(field, part)| initialiser(&names::member(&field.name), part));
        Code::new(quote!(#path { #(#parts),* }), repr, Binding::StructLiteral)
    }

    /// A list or a set of owned `items`.
    pub(super) fn collection(items: Vec<Code>, repr: &Repr) -> Code {
        let tokens = match repr {
            _ if items.is_empty() => quote!(<#repr>::new()),
            Repr::Set(_) => quote!(BTreeSet::from([#(#items),*])),
            _ => quote!(Vec::from([#(#items),*])),
        };
        Code::call(tokens, repr.clone())
    }

    /// The map of type `ty` that has `value` for every key.
    pub(super) fn repeat(&self, ty: &Type, value: &Code, repr: &Repr) -> Code {
        let key_type = ty.map_key().unwrap_or(&Type::Never);
        let keys = self.constant_items(&key_type.keys().collect::<Vec<_>>(), key_type);
        let key = keys.item(quote!(entry_key)).convert(repr.key());
        let (keys, item) = (keys.iterator(), repr.item());
        let copy = Code::place(quote!(operand), item.clone()).owned();
        let map = quote!(#keys.map(|entry_key| (#key, #copy)).collect::<#repr>());
        Code::block(quote!({ let operand: #item = #value; #map }), repr.clone())
    }
}
