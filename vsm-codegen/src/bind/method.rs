//! One method, matched with the query or effect of its name.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, FnArg, Pat, Result, ReturnType, Signature, Type, parse_quote_spanned};
use vsm_core::types::Field;

use super::Declaration;
use crate::elicit::argument_of;
use crate::shapes::Shapes;

pub(super) struct Method {
    pub name: String,
    pub settings: Settings,
    /// Calls it with the arguments in `__call`.
    pub call: TokenStream,
    /// Constants that do not compile unless its types fit.
    pub checks: TokenStream,
}

/// What `#[vsm(…)]` says.
#[derive(Default)]
pub(super) struct Settings {
    pub is_idempotent: bool,
    pub timeout: Option<Expr>,
}

impl Settings {
    /// Takes the attributes out, since rustc does not know them.
    pub fn take(attributes: &mut Vec<Attribute>) -> Result<Self> {
        let (own, mut settings): (Vec<_>, _) =
            (attributes.extract_if(.., |it| it.path().is_ident("vsm")).collect(), Self::default());
        for attribute in own {
            attribute.parse_nested_meta(|meta| {
                if meta.path.is_ident("idempotent") {
                    settings.is_idempotent = true;
                } else if meta.path.is_ident("timeout") {
                    settings.timeout = Some(meta.value()?.parse()?);
                } else {
                    return Err(meta.error("expected `idempotent` or `timeout = Duration::from_secs(5)`"));
                }
                Ok(())
            })?;
        }
        Ok(settings)
    }

    pub fn is_empty(&self) -> bool {
        !self.is_idempotent && self.timeout.is_none()
    }
}

impl Method {
    pub fn bind(
        signature: &Signature,
        declared: &Declaration<'_>,
        settings: Settings,
        shapes: &Shapes<'_>,
    ) -> Result<Self> {
        let complain =
            |span, message: &str| Error::new(span, format!("{message}\nthe machine declares `{declared}`"));
        let ident = &signature.ident;
        if settings.is_idempotent && !declared.is_effect {
            return Err(complain(ident.span(), "only an effect can be `idempotent`"));
        }
        let (mut arguments, mut checks, mut missing) =
            (Vec::new(), TokenStream::new(), declared.parameters.clone());
        for input in &signature.inputs {
            let FnArg::Typed(input) = input else {
                // Spanned so that rustc points here if it wants more than `&self`.
                arguments
                    .push(quote_spanned!(input.span().resolved_at(proc_macro2::Span::call_site())=> self));
                continue;
            };
            if is_the_call(&input.ty) {
                arguments.push(quote!(__call));
                continue;
            }
            let name =
                if let Pat::Ident(it) = &*input.pat { it.ident.unraw().to_string() } else { String::new() };
            let named = |field: &&Field| field.name == name || name.strip_prefix('_') == Some(&field.name);
            let Some(field) = missing.iter().position(named).map(|position| missing.remove(position)) else {
                return Err(complain(input.pat.span(), "the machine passes no argument of this name"));
            };
            let (owned, json_name) = (owned(&input.ty), &field.json_name);
            let borrow = matches!(*input.ty, Type::Reference(_)).then(|| quote!(&));
            arguments.push(quote!(#borrow __call.argument::<#owned>(#json_name)?));
            let message =
                format!("this type cannot hold every `{}`, which is {}", field.name, spelt(&field.ty));
            checks.extend(check(quote!(takes_argument), &owned, shapes.of(&field.ty), &message));
        }
        if let Some(field) = missing.first() {
            return Err(complain(ident.span(), &format!("this method lacks the parameter `{}`", field.name)));
        }

        let returned = if let ReturnType::Type(_, ty) = &signature.output { Some(&**ty) } else { None };
        let success = returned.and_then(|ty| argument_of(ty, "Result"));
        let mut value = quote!(Self::#ident(#(#arguments),*));
        value.extend(signature.asyncness.map(|_| quote!(.await)));
        if let Some(returned) = success.and(returned) {
            let failure =
                if declared.is_effect { quote!(::vsm::EffectError::from) } else { quote!(__vsm::rejected) };
            value = quote_spanned!(returned.span()=> #value.map_err(#failure)?);
        }
        let is_unit = |ty: &&Type| matches!(ty, Type::Tuple(tuple) if tuple.elems.is_empty());
        let call = match (success.or(returned).filter(|ty| !is_unit(ty)), declared.result) {
            (None, None) => quote!(#value; ::core::result::Result::Ok(::vsm::Json::Null)),
            (Some(ty), Some(result)) => {
                let message = format!("this type cannot be read as {}", spelt(result));
                checks.extend(check(quote!(gives_result), ty, shapes.of(result), &message));
                quote!(::core::result::Result::Ok(<#ty as ::vsm::Elicit>::__encode(&#value)))
            }
            // An error behind an alias of `Result` would otherwise be dropped, and the effect count as done.
            (Some(ty), None) => return Err(complain(ty.span(), "expected no result, or a `Result<(), _>`")),
            (None, Some(_)) => return Err(complain(ident.span(), "this method gives no result")),
        };
        Ok(Self { name: declared.name.to_owned(), settings, call, checks })
    }
}

fn check(fits: TokenStream, rust: &Type, machine: TokenStream, message: &str) -> TokenStream {
    quote_spanned! {rust.span()=>
        const _: () = assert!(__vsm::#fits(<#rust as ::vsm::Elicit>::SHAPE, #machine), "{}", #message);
    }
}

pub(crate) fn is_the_call(ty: &Type) -> bool {
    let Type::Reference(reference) = ty else { return false };
    matches!(&*reference.elem, Type::Path(it) if it.path.segments.last().is_some_and(|last| last.ident == "HostCall"))
}

/// The type that is read, for a parameter that borrows.
pub(crate) fn owned(ty: &Type) -> Type {
    let Type::Reference(reference) = ty else { return ty.clone() };
    match &*reference.elem {
        Type::Path(it) if it.path.is_ident("str") => parse_quote_spanned!(ty.span()=> ::std::string::String),
        Type::Slice(syn::TypeSlice { elem, .. }) => parse_quote_spanned!(ty.span()=> ::std::vec::Vec<#elem>),
        other => other.clone(),
    }
}

/// The type with its outermost parts, since a name alone does not show what is amiss.
fn spelt(ty: &vsm_core::Type) -> String {
    let mut inner = ty;
    while let Some(item) = inner.item() {
        inner = item;
    }
    let parts: Vec<_> = match inner.base() {
        vsm_core::Type::Struct(it) => {
            it.fields.iter().map(|it| format!("{}: {}", it.json_name, it.ty.base())).collect()
        }
        vsm_core::Type::Enum(it) => it.variants.iter().map(|it| it.json_name.clone()).collect(),
        _ => return format!("`{}`", ty.base()),
    };
    format!("`{}`, with `{{ {} }}`", ty.base(), parts.join(", "))
}
