//! `#[derive(Prop)]`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{DeriveInput, Error, Expr, Result, Type};

#[derive(Default)]
struct Settings {
    holds: Option<Type>,
    check: Option<Expr>,
}

pub fn derive(input: TokenStream) -> TokenStream {
    syn::parse2(input).and_then(expand).unwrap_or_else(Error::into_compile_error)
}

fn expand(input: DeriveInput) -> Result<TokenStream> {
    let (prop, visibility, name) = (&input.ident, &input.vis, input.ident.unraw().to_string());
    if !input.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &input.generics,
            "a derived prop cannot be generic; implement `Prop` by hand",
        ));
    }
    let (credential, rest) = match Settings::of(&input)? {
        Settings { holds: Some(subject), check: Some(check) } => {
            let value = Ident::new("subject", Span::mixed_site());
            // A closure learns its parameter's type only from a signature, and a function may need a deref.
            let body = match check {
                Expr::Closure(_) => quote!(let check: fn(&#subject) -> bool = #check; check(#value)),
                _ => quote!((#check)(#value)),
            };
            let predicate = quote! {
                impl ::vsm::Predicate for #prop {
                    type Subject = #subject;

                    fn holds(#value: &#subject) -> bool { #body }
                }
            };
            (quote!(::vsm::Checked<Self>), predicate)
        }
        Settings { holds: None, check: Some(check) } => {
            return Err(Error::new_spanned(
                check,
                "say what is checked, as in `#[prop(holds = u32, check = is_even)]`",
            ));
        }
        Settings { holds, check: None } => {
            let (credential, held) =
                (format_ident!("{name}Credential"), holds.map_or(quote!(()), |ty| quote!(#ty)));
            let about =
                format!("What establishes `{name}`. Only the module that declares `{name}` can build one.");
            let declaration = quote! {
                #[doc = #about]
                #visibility struct #credential(#held);

                impl ::core::ops::Deref for #credential {
                    type Target = #held;

                    fn deref(&self) -> &#held {
                        &self.0
                    }
                }
            };
            (quote!(#credential), declaration)
        }
    };
    Ok(quote! {
        impl ::vsm::Prop for #prop {
            const NAME: &'static str = #name;
            type Credential = #credential;
        }

        #rest
    })
}

impl Settings {
    fn of(input: &DeriveInput) -> Result<Self> {
        let mut settings = Self::default();
        for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("prop")) {
            attribute.parse_nested_meta(|meta| {
                if meta.path.is_ident("holds") {
                    settings.holds = Some(meta.value()?.parse()?);
                } else if meta.path.is_ident("check") {
                    settings.check = Some(meta.value()?.parse()?);
                } else {
                    return Err(meta.error("expected `holds = Type` or `check = function`"));
                }
                Ok(())
            })?;
        }
        Ok(settings)
    }
}
