//! `#[derive(Elicit)]`: a type's shape as constant data, and its passage into and out of JSON.

mod conditions;
mod options;
mod record;
mod serde;

use heck::ToUpperCamelCase;
use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Result, Type, parse_quote};

pub(crate) use self::conditions::argument_of;
use self::options::{Options, Place};
use self::record::{Record, distinct, respell};

/// The pieces of the `impl` that differ between structs, newtypes and enums.
struct Parts {
    options: Options,
    body: TokenStream,
    /// A `Result` of the value, before the type's own checks.
    decode: TokenStream,
    encode: TokenStream,
    label: Option<TokenStream>,
}

pub fn derive(input: TokenStream) -> TokenStream {
    syn::parse2(input).and_then(expand).unwrap_or_else(Error::into_compile_error)
}

fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        return Err(Error::new_spanned(lifetime, "an elicited value owns its data, so it has no lifetime"));
    }
    let converted = Options::read(&input.attrs, Place::Converted).ok().filter(|it| it.conversion.is_some());
    if converted.is_none() {
        refuse_recursion(&input)?;
    }
    let Parts { options, body, decode, encode, label } = match &input.data {
        _ if let Some(options) = converted => conversion(options)?,
        Data::Struct(data) => match &data.fields {
            Fields::Unnamed(fields) if fields.unnamed.len() == 1 => {
                let inner = &fields.unnamed[0];
                newtype(Options::read(input.attrs.iter().chain(&inner.attrs), Place::Newtype)?, &inner.ty)?
            }
            fields => structure(Options::read(&input.attrs, Place::Struct)?, fields)?,
        },
        Data::Enum(data) => enumeration(Options::read(&input.attrs, Place::Enum)?, data, &input.ident)?,
        Data::Union(_) => {
            return Err(Error::new(input.ident.span(), "only a struct or enum can be elicited"));
        }
    };
    let name = match &options.rename {
        Some(name) if capitalised(&name.value()) != name.value() || name.parse::<syn::Ident>().is_err() => {
            return Err(Error::new(name.span(), "a type's name is an identifier that begins with a capital"));
        }
        Some(name) => name.value(),
        None => capitalised(&input.ident.unraw().to_string()),
    };
    let (names, decode, ident) = (options.names(&name, &name), options.checked(decode), &input.ident);
    // A constant of a trait is evaluated only where it is used, and its errors belong here.
    let evaluation =
        input.generics.params.is_empty().then(|| quote!(let _ = <#ident as ::vsm::Elicit>::SHAPE;));
    input.generics.type_params_mut().for_each(|parameter| parameter.bounds.push(parse_quote!(::vsm::Elicit)));
    let (generics, arguments, constraints) = input.generics.split_for_impl();
    Ok(quote! {
        #[allow(unused_parens, unused_variables, clippy::all, clippy::pedantic)]
        const _: () = {
            use ::vsm::elicit::support as __vsm;

            #[automatically_derived]
            impl #generics ::vsm::Elicit for #ident #arguments #constraints {
                const SHAPE: ::vsm::elicit::Shape = ::vsm::elicit::Shape::of(__vsm::Kind::Declared(
                    &const { __vsm::Declared { names: #names, body: #body } }
                ));

                #label

                fn __decode(__json: &__vsm::Json) -> ::core::result::Result<Self, __vsm::Problem> {
                    #decode
                }

                fn __encode(&self) -> __vsm::Json {
                    #encode
                }
            }

            #evaluation
        };
    })
}

/// A type that is given as another, whatever its own fields are.
fn conversion(options: Options) -> Result<Parts> {
    let own: Type = parse_quote!(Self);
    let given = options.given_as(&own);
    conditions::of_value(&options, &given)?;
    let shape = options.applied_to(record::shape_of(&given));
    let (decode, encode) = (options.decoded(&own), options.encoded(&own, quote!(self)));
    Ok(Parts { options, body: quote!(__vsm::Body::Alias(#shape)), decode, encode, label: None })
}

/// rustc would otherwise report a cycle among constants, at great length.
fn refuse_recursion(input: &DeriveInput) -> Result<()> {
    fn mentions(tokens: TokenStream, own: &syn::Ident) -> bool {
        let mut is_in_path = false;
        tokens.into_iter().any(|token| {
            let is_bare = !std::mem::replace(
                &mut is_in_path,
                matches!(&token, TokenTree::Punct(it) if it.as_char() == ':'),
            );
            match token {
                TokenTree::Ident(word) => is_bare && (word == *own || word == "Self"),
                TokenTree::Group(group) => mentions(group.stream(), own),
                _ => false,
            }
        })
    }
    let is_asked = |attributes: &[syn::Attribute], place| {
        Options::read(attributes, place).is_ok_and(|it| it.skip.is_none() && it.conversion.is_none())
    };
    let fields: Vec<_> = match &input.data {
        Data::Struct(data) => data.fields.iter().collect(),
        Data::Enum(data) => data
            .variants
            .iter()
            .filter(|it| is_asked(&it.attrs, Place::Variant))
            .flat_map(|it| &it.fields)
            .collect(),
        Data::Union(_) => Vec::new(),
    };
    let holds_itself = |field: &&syn::Field| {
        is_asked(&field.attrs, Place::Field) && mentions(field.ty.to_token_stream(), &input.ident)
    };
    match fields.into_iter().find(holds_itself) {
        Some(field) => Err(Error::new_spanned(
            &field.ty,
            "an elicited type cannot hold itself; use a flat list with ids, or `serde_json::Value`",
        )),
        None => Ok(()),
    }
}

fn newtype(options: Options, inner: &Type) -> Result<Parts> {
    conditions::of_value(&options, inner)?;
    let (shape, decoded) = (options.applied_to(record::shape_of(inner)), options.decoded(inner));
    Ok(Parts {
        options,
        body: quote!(__vsm::Body::Alias(#shape)),
        decode: quote!(#decoded.map(Self)),
        encode: quote!(::vsm::Elicit::__encode(&self.0)),
        label: None,
    })
}

fn structure(options: Options, fields: &Fields) -> Result<Parts> {
    let record = Record::read(fields, &options)?;
    let condition = match &options.condition {
        Some(condition) => {
            conditions::of_struct(condition, &record)?;
            quote!(::core::option::Option::Some(#condition))
        }
        None => quote!(::core::option::Option::None),
    };
    let (shapes, built, pattern, members) = (
        record.shapes(&options.condition.as_ref().map(syn::LitStr::value).unwrap_or_default()),
        record.built(),
        record.pattern(),
        record.members(),
    );
    Ok(Parts {
        options,
        body: quote!(__vsm::Body::Struct { fields: #shapes, condition: #condition }),
        decode: quote!(::core::result::Result::Ok(Self #built)),
        encode: quote!(let Self #pattern = self; __vsm::object([#members])),
        label: None,
    })
}

fn enumeration(options: Options, data: &DataEnum, ident: &syn::Ident) -> Result<Parts> {
    let tag = options.tag.as_ref().map_or_else(|| "kind".to_owned(), syn::LitStr::value);
    let (mut variants, mut labels, mut encodings) = (Vec::new(), Vec::new(), Vec::new());
    for variant in &data.variants {
        let (own, ident) = (Options::read(&variant.attrs, Place::Variant)?, &variant.ident);
        let name = ident.unraw().to_string();
        let json_name = match &own.rename {
            Some(name) => name.value(),
            None => respell(&name, options.rename_all.as_ref())?,
        };
        labels.push(quote!(Self::#ident { .. } => #json_name));
        if own.skip.is_some() {
            encodings.push(quote!(Self::#ident { .. } => __vsm::Json::from(#json_name)));
            continue;
        }
        let record = Record::read(&variant.fields, &own)?;
        if let Some(field) = record.asked().find(|field| field.json_name == tag) {
            let message =
                format!("`{tag}` names the variant in JSON; rename the field, or give the enum a `tag`");
            return Err(Error::new(field.span, message));
        }
        variants.push((ident, own.names(&capitalised(&name), &json_name), json_name, record));
    }
    if variants.is_empty() {
        return Err(Error::new(ident.span(), "an elicited enum needs a variant that can be chosen"));
    }
    distinct(variants.iter().map(|(ident, _, json_name, _)| (json_name, ident.span())))?;
    let has_fields = variants.iter().any(|(.., record)| record.asked().next().is_some());
    let (mut shapes, mut decodings) = (Vec::new(), Vec::new());
    for (ident, names, json_name, record) in &variants {
        let (fields, built, pattern, members) =
            (record.shapes(""), record.built(), record.pattern(), record.members());
        let mut json = quote!(__vsm::Json::from(#json_name));
        if has_fields {
            json = quote!(__vsm::object([(#tag, #json), #members]));
        }
        shapes.push(quote!(::vsm::elicit::Variant { names: #names, fields: #fields }));
        decodings.push(quote!(#json_name => ::core::result::Result::Ok(Self::#ident #built)));
        encodings.push(quote!(Self::#ident #pattern => #json));
    }
    Ok(Parts {
        options,
        body: quote!(__vsm::Body::Enum { tag: #tag, variants: &const { [#(#shapes),*] } }),
        decode: quote! {
            (match __vsm::variant_name(__json, #tag) {
                #(#decodings,)*
                _ => ::core::result::Result::Err(__vsm::problem("there is no such variant")),
            })
        },
        encode: quote!(match self { #(#encodings,)* }),
        label: Some(quote!(fn label(&self) -> &'static str { match self { #(#labels,)* } })),
    })
}

fn capitalised(name: &str) -> String {
    if name.starts_with(char::is_uppercase) { name.to_owned() } else { name.to_upper_camel_case() }
}
