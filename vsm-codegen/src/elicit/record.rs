//! The fields of a struct or variant.

use std::collections::HashSet;

use heck::{
    ToKebabCase, ToLowerCamelCase, ToShoutyKebabCase, ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase,
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Fields, LitStr, Member, Result, Type};

use super::conditions;
use super::options::{Options, Place};

/// The words that cannot name a field in `.vsm` text.
const RESERVED: [&str; 11] =
    ["true", "false", "if", "else", "match", "let", "mut", "for", "in", "is", "self"];

pub struct Record<'f>(Vec<Field<'f>>);

pub struct Field<'f> {
    member: Member,
    /// In `.vsm` text.
    pub name: String,
    pub json_name: String,
    pub span: Span,
    pub ty: &'f Type,
    pub options: Options,
}

impl<'f> Record<'f> {
    /// `whole` is the options of the struct or variant.
    pub fn read(fields: &'f Fields, whole: &Options) -> Result<Self> {
        let case = whole.rename_all.as_ref();
        let read = |(index, (field, member)): (usize, (&'f syn::Field, Member))| {
            let mut options = Options::read(&field.attrs, Place::Field)?;
            // As in serde, a skipped field with no default of its own takes its value from the struct's.
            if let Some(default) = &whole.serde.default
                && options.serde.skip.is_some()
                && options.serde.default.is_none()
                && !options.has("skip")
            {
                options.skip = Some(quote!({ let __whole: Self = #default; __whole.#member }));
            }
            conditions::of_value(&options, &options.given_as(&field.ty))?;
            let written = match &field.ident {
                Some(ident) => ident.unraw().to_string(),
                None if fields.len() == 1 => "value".to_owned(),
                None => format!("value_{}", index + 1),
            };
            let json_name =
                options.rename.as_ref().map_or_else(|| respell(&written, case), |name| Ok(name.value()))?;
            let name = match written {
                _ if RESERVED.contains(&written.as_str()) => written + "_",
                _ if written.starts_with(char::is_uppercase) => written.to_snake_case(),
                _ => written,
            };
            let span = field.ident.as_ref().map_or_else(|| field.ty.span(), syn::Ident::span);
            Ok(Field { member, name, json_name, span, ty: &field.ty, options })
        };
        let record = Self(fields.iter().zip(fields.members()).enumerate().map(read).collect::<Result<_>>()?);
        distinct(record.asked().map(|field| (&field.json_name, field.span)))?;
        Ok(record)
    }

    /// The fields that are not skipped.
    pub fn asked(&self) -> impl Iterator<Item = &Field<'f>> {
        self.0.iter().filter(|field| field.options.skip.is_none())
    }

    /// A `&'static [Field]`. `condition` is the `where` on them all.
    pub fn shapes(&self, condition: &str) -> TokenStream {
        let read: Vec<_> = condition.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let fields = self.asked().map(|Field { name, json_name, ty, options, .. }| {
            let (names, shape) =
                (options.names(name, json_name), options.applied_to(shape_of(&options.given_as(ty))));
            let narrowed = read.contains(&name.as_str()).then(|| quote!(.for_arithmetic()));
            let default = match options.default.as_ref().map(constant_text) {
                Some(text) => quote!(::core::option::Option::Some(#text)),
                None => quote!(::core::option::Option::None),
            };
            quote!(::vsm::elicit::Field { names: #names, shape: #shape #narrowed, default: #default })
        });
        quote!(&const { [#(#fields),*] })
    }

    /// The braces of a literal, filled from `__json`.
    pub fn built(&self) -> TokenStream {
        let values = self.0.iter().map(|Field { member, json_name, ty, options, .. }| match &options.skip {
            Some(value) => quote!(#member: #value),
            None => {
                let value = options.checked(options.decoded(ty));
                quote!(#member: __vsm::member(__json, #json_name, |__json| #value)?)
            }
        });
        quote!({ #(#values),* })
    }

    /// The braces of a pattern that binds what [`Self::members`] reads.
    pub fn pattern(&self) -> TokenStream {
        let bindings = self.asked().enumerate().map(|(index, Field { member, .. })| {
            let binding = format_ident!("__field_{index}");
            quote!(#member: #binding,)
        });
        quote!({ #(#bindings)* .. })
    }

    pub fn members(&self) -> TokenStream {
        let members = self.asked().enumerate().map(|(index, Field { json_name, ty, options, .. })| {
            let json = options.encoded(ty, format_ident!("__field_{index}"));
            quote!((#json_name, #json),)
        });
        members.collect()
    }
}

pub fn shape_of(ty: &Type) -> TokenStream {
    quote_spanned!(ty.span()=> <#ty as ::vsm::Elicit>::SHAPE)
}

/// A default as `.vsm` text, whose literals are Rust's.
pub fn constant_text(default: &syn::Expr) -> String {
    fn text(tokens: TokenStream) -> String {
        use proc_macro2::{Delimiter, TokenTree};
        let piece = |token| match token {
            TokenTree::Group(group) => match group.delimiter() {
                Delimiter::Parenthesis => format!("({})", text(group.stream())),
                Delimiter::Bracket => format!("[{}]", text(group.stream())),
                Delimiter::Brace => format!(" {{ {} }}", text(group.stream())),
                Delimiter::None => text(group.stream()),
            },
            TokenTree::Punct(mark) if mark.as_char() == ',' => ", ".to_owned(),
            other => other.to_string(),
        };
        tokens.into_iter().map(piece).collect()
    }
    text(default.to_token_stream())
}

pub fn respell(name: &str, case: Option<&LitStr>) -> Result<String> {
    let Some(case) = case else { return Ok(name.to_owned()) };
    Ok(match case.value().as_str() {
        "snake_case" => name.to_snake_case(),
        "kebab-case" => name.to_kebab_case(),
        "camelCase" => name.to_lower_camel_case(),
        "PascalCase" => name.to_upper_camel_case(),
        "lowercase" => name.to_lowercase(),
        "UPPERCASE" => name.to_uppercase(),
        "SCREAMING_SNAKE_CASE" => name.to_shouty_snake_case(),
        "SCREAMING-KEBAB-CASE" => name.to_shouty_kebab_case(),
        _ => return Err(Error::new(case.span(), r#"expected one of serde's cases, such as "snake_case""#)),
    })
}

pub fn distinct<'n>(json_names: impl Iterator<Item = (&'n String, Span)>) -> Result<()> {
    let mut seen = HashSet::new();
    match json_names.into_iter().find(|(name, _)| !seen.insert(*name)) {
        Some((name, span)) => {
            Err(Error::new(span, format!("`{name}` is taken in JSON; `rename` one of the two")))
        }
        None => Ok(()),
    }
}
