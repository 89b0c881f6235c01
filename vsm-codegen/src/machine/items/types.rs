//! The machine's own types and constants.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use vsm_core::Type;
use vsm_core::model::Constant;
use vsm_core::types::{AliasType, EnumType, Field, StructType};

use super::accessor;
use crate::machine::body::Writer;
use crate::machine::code::{Code, index, initialiser};
use crate::machine::repr::{Repr, has_bounds, is_newtype, is_own_type};
use crate::machine::{Siblings, docs, names};
use crate::shapes::Shapes;

/// What sets one kind of declared type apart.
struct Declaration {
    items: TokenStream,
    /// The bodies of `Encode::encode`, `Encode::outline` and `Decode::decode`.
    encode: TokenStream,
    outline: TokenStream,
    decode: TokenStream,
}

pub fn all(writer: &mut Writer<'_>, siblings: &Siblings) -> TokenStream {
    let (machine, names) = (writer.machine, writer.names);
    let mut items: TokenStream = machine.types.iter().map(|ty| declared(writer, ty, siblings)).collect();
    items.extend(machine.constants.iter().zip(&names.constants).map(|(it, name)| constant(writer, it, name)));
    items
}

fn declared(writer: &mut Writer<'_>, ty: &Type, siblings: &Siblings) -> TokenStream {
    let spelling = names::declared_name(ty).unwrap_or_default();
    let (name, repr) = (writer.names.of_type(spelling), writer.repr(ty));
    if let Some(path) = siblings.types.get(spelling) {
        return quote!(pub use #path as #name;);
    }
    let open = &siblings.visibility;
    let copy = repr.is_copy().then(|| quote!(Copy,));
    let derive = quote!(#[derive(Clone, #copy PartialEq, Eq, Hash, PartialOrd, Ord)]);
    let Declaration { items, encode, outline, decode } = match ty {
        Type::Alias(alias) if is_newtype(alias) => newtype(writer, ty, alias, &name, (&derive, open)),
        Type::Struct(declared) => record(writer, ty, declared, &name, (&derive, open)),
        Type::Enum(declared) => choice(writer, ty, declared, &name, &derive),
        Type::Alias(alias) => {
            let about = docs::described(&alias.doc, format!("Another name for {}.", docs::code(&alias.ty)));
            return quote!(#about pub type #name = #repr;);
        }
        _ => return quote!(),
    };
    let named = |ty: &Type| {
        let name = writer.names.of_type(names::declared_name(ty).filter(|_| is_own_type(ty))?);
        Some(quote!(<#name as ::vsm::Elicit>::SHAPE))
    };
    let shape = Shapes { machine: writer.machine, named: &named }.written(ty, &name.unraw().to_string());
    quote! {
        #items

        impl rt::Encode for #name {
            fn encode(&self, ty: &rt::Type) -> Option<rt::Value> { #encode }
            fn outline(&self) -> rt::Outline { #outline }
        }

        impl rt::Decode for #name {
            fn decode(value: &rt::Value, ty: &rt::Type) -> Option<Self> { #decode }
        }

        rt::declared!(#name, #spelling, SOURCE, { use ::vsm::elicit::support as __vsm; #shape });
    }
}

fn invalid(what: &str) -> impl Fn(&str) -> TokenStream {
    move |reason| {
        let message = format!("{what} {reason}");
        quote!(rt::invalid(#message))
    }
}

fn newtype(
    writer: &mut Writer<'_>,
    ty: &Type,
    alias: &AliasType,
    name: &Ident,
    (derive, open): (&TokenStream, &TokenStream),
) -> Declaration {
    let (repr, plain) = (writer.repr(ty), writer.repr(ty.base()).bare().clone());
    let (inner, about) = (repr.bare(), format!("A {} that has been checked.", docs::code(ty.base())));
    let about = docs::described(&alias.doc, about);
    let (parameter, given) = match plain {
        Repr::Text => (quote!(impl Into<Arc<str>>), Code::call(quote!(value.into()), Repr::Text)),
        _ => (quote!(#plain), Code::call(quote!(value), plain.clone())),
    };
    let (built, checked) = (given.convert(&repr), Code::place(quote!(checked), repr.clone()));
    let checks =
        Writer::ensure(writer.own_conditions(&checked, ty, None), invalid(&format!("this `{}`", alias.name)));
    let held = Code::place(quote!(self), repr.clone()).convert(&plain);
    let (result, value) =
        (if plain == Repr::Text { quote!(&str) } else { plain.as_parameter() }, held.as_argument());
    let items = quote! {
        #about
        #derive
        pub struct #name(#open #inner);

        impl #name {
            /// Fails unless the value is within the type.
            #[inline]
            pub fn new(value: #parameter) -> Result<Self, ::vsm::Invalid> {
                let checked = #built;
                #checks
                Ok(checked)
            }

            /// The value.
            #[inline]
            pub fn get(&self) -> #result { #value }
        }
    };
    let held = held.borrowed();
    Declaration {
        items,
        encode: quote!(rt::Encode::encode(#held, ty)),
        outline: quote!(rt::Encode::outline(#held)),
        decode: quote!(Self::new(<#plain as rt::Decode>::decode(value, ty)?).ok()),
    }
}

/// The statements that hold each of `fields`, in the variable of its name, to its type.
fn field_checks(
    writer: &mut Writer<'_>,
    owner: &str,
    fields: &[Field],
    make: fn(&str, Repr) -> Code,
) -> TokenStream {
    let each = fields.iter().map(|field| {
        let value = make(&field.name, writer.repr(&field.ty));
        writer.validation(&value, &field.ty, invalid(&format!("`{}` of `{owner}`", field.name)))
    });
    each.collect()
}

fn record(
    writer: &mut Writer<'_>,
    ty: &Type,
    declared: &StructType,
    name: &Ident,
    (derive, open): (&TokenStream, &TokenStream),
) -> Declaration {
    let (fields, spelling) = (&declared.fields, &declared.name);
    let mut checks =
        field_checks(writer, spelling, fields, |name, repr| Code::place(names::member(name), repr));
    let checked = Code::place(quote!(checked), writer.repr(ty));
    let rule =
        declared.refinement.iter().map(|refinement| writer.satisfies(&checked, refinement, ty)).collect();
    let members: Vec<_> = fields.iter().map(|field| names::member(&field.name)).collect();
    let (rule, values) =
        (Writer::ensure(rule, invalid(&format!("this `{spelling}`"))), quote!(#(#members),*));
    let is_checked = !(checks.is_empty() && rule.is_empty());
    checks.extend(match (is_checked, rule.is_empty()) {
        (false, _) => quote!(Self { #values }),
        (true, true) => quote!(Ok(Self { #values })),
        (true, false) => quote!(let checked = Self { #values }; #rule Ok(checked)),
    });
    let (result, summary) = match is_checked {
        true => (
            quote!(Result<Self, ::vsm::Invalid>),
            " Fails unless the fields are within their types and rules.",
        ),
        false => (quote!(Self), " Any values of these types will do."),
    };
    let types: Vec<_> = fields.iter().map(|field| writer.repr(&field.ty)).collect();
    let accessors = fields.iter().zip(&members).zip(&types);
    let accessors = accessors.map(|((it, member), repr)| {
        accessor(&names::beside("clone new", &it.name), quote!(self.#member), it, repr.clone())
    });
    let about = docs::described(&declared.doc, "A struct of the machine.");
    let default = (fields.is_empty() && !is_checked).then(|| quote!(#[derive(Default)]));
    let items = quote! {
        #about
        #derive
        #default
        pub struct #name { #(#open #members: #types),* }

        impl #name {
            #[doc = #summary]
            pub fn new(#(#members: #types),*) -> #result { #checks }

            #(#accessors)*
        }
    };
    let (spellings, positions) = (fields.iter().map(|field| &field.name), (0..fields.len()).map(index));
    let built = quote!(Self::new(#(parts.get(#positions)?),*));
    let built = if is_checked { quote!(#built.ok()) } else { quote!(Some(#built)) };
    let parts = if fields.is_empty() { quote!() } else { quote!(let parts =) };
    let in_json = fields.iter().map(|field| &field.json_name);
    let named = quote!(&[#((#spellings, #in_json, &self.#members)),*]);
    Declaration {
        items,
        encode: quote!(rt::record(ty, &[#(&self.#members),*])),
        outline: quote!(rt::Outline::Struct(#spelling.to_owned(), rt::outlines(#named))),
        decode: quote!(#parts rt::Parts::of(value, ty)?; #built),
    }
}

/// An enum's fields cannot be private, so their bounds are checked wherever one is handed in.
fn choice(
    writer: &mut Writer<'_>,
    ty: &Type,
    declared: &EnumType,
    name: &Ident,
    derive: &TokenStream,
) -> Declaration {
    let [mut variants, mut checks, mut encode, mut outline, mut decode]: [TokenStream; 5] =
        Default::default();
    for (position, variant) in declared.variants.iter().enumerate() {
        let (fields, spelling, position) = (&variant.fields, &variant.name, index(position));
        let braced = |inner: TokenStream| if fields.is_empty() { quote!() } else { quote!({ #inner }) };
        let members: Vec<_> = fields.iter().map(|field| names::member(&field.name)).collect();
        let locals: Vec<_> = fields.iter().map(|field| names::local(&field.name)).collect();
        let bindings = members.iter().zip(&locals).map(|(member, local)| initialiser(member, local));
        let (own, pattern) = (names::member(spelling), braced(quote!(#(#bindings),*)));
        let types = fields.iter().map(|field| writer.repr(&field.ty));
        let notes = fields.iter().map(|it| docs::described(&it.doc, format!("A {}.", docs::code(&it.ty))));
        let about = docs::described(&variant.doc, format!("In JSON, {}.", docs::code(&variant.json_name)));
        let declaration = braced(quote!(#(#notes #members: #types),*));
        variants.extend(quote!(#about #own #declaration,));
        let (spellings, positions) = (fields.iter().map(|field| &field.name), (0..fields.len()).map(index));
        encode.extend(quote!(Self::#own #pattern => rt::variant(ty, #position, &[#(#locals),*]),));
        let (title, in_json) = (&variant.title, fields.iter().map(|field| &field.json_name));
        let named = quote!(&[#((#spellings, #in_json, #locals)),*]);
        outline.extend(quote!(Self::#own #pattern => rt::variant_outline(#spelling, #title, #named),));
        let values = braced(quote!(#(#members: parts.get(#positions)?),*));
        decode.extend(quote!(#position => Self::#own #values,));
        let own_checks =
            field_checks(writer, spelling, fields, |name, repr| Code::reference(names::local(name), repr));
        checks.extend(quote!(Self::#own #pattern => { #own_checks }));
    }
    let check = has_bounds(ty).then(|| {
        quote!(impl #name {
            /// Fails unless the fields are within their types. Steps and constructors check this themselves.
            #[allow(unused_variables, clippy::single_match, reason = "some fields have no bounds")]
            pub fn check(&self) -> Result<(), ::vsm::Invalid> {
                match self { #checks }
                Ok(())
            }
        })
    });
    let about = docs::described(&declared.doc, "An enum of the machine.");
    let parts = if declared.has_fields() { quote!(let parts =) } else { quote!() };
    Declaration {
        items: quote!(#about #derive pub enum #name { #variants } #check),
        encode: quote!(match self { #encode }),
        outline: quote!(match self { #outline }),
        decode: quote! {
            #parts rt::Parts::of(value, ty)?;
            Some(match rt::position(value)? { #decode _ => return None })
        },
    }
}

fn constant(writer: &Writer<'_>, constant: &Constant, name: &Ident) -> TokenStream {
    let repr = writer.repr(&constant.ty);
    let about = docs::described(&constant.doc, "A constant of the machine.");
    let value = writer.literal(&constant.value, &constant.ty, &repr, false);
    match repr.is_copy() {
        true => quote!(#about pub const #name: #repr = #value;),
        false => {
            quote!(#about pub static #name: ::std::sync::LazyLock<#repr> = ::std::sync::LazyLock::new(|| #value);)
        }
    }
}
