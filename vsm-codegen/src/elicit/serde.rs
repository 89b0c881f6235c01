//! The attributes of serde that keep input away from a field. To ignore one would let a caller set it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, ExprLit, ExprPath, Lit, Meta, MetaNameValue, Result, Token};

#[derive(Default)]
pub struct SerdeOptions {
    /// `skip` or `skip_deserializing`.
    pub skip: Option<Span>,
    /// The call that `default` stands for.
    pub default: Option<TokenStream>,
    /// An attribute that may check a value or hold it back, in a way that vsm cannot follow.
    pub unfollowed: Option<(String, Span)>,
}

impl SerdeOptions {
    pub fn read(&mut self, attribute: &Attribute) -> Result<()> {
        for meta in attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)? {
            let (key, span) = (meta.path().to_token_stream().to_string(), meta.path().span());
            match (key.as_str(), &meta) {
                ("skip" | "skip_deserializing", _) => self.skip = Some(span),
                (
                    "default",
                    Meta::NameValue(MetaNameValue {
                        value: Expr::Lit(ExprLit { lit: Lit::Str(path), .. }),
                        ..
                    }),
                ) => {
                    let function: ExprPath = path.parse()?;
                    self.default = Some(quote_spanned!(span=> #function()));
                }
                ("default", _) => self.default = Some(standard_default(span)),
                ("from" | "try_from" | "with" | "deserialize_with" | "skip_serializing", _) => {
                    self.unfollowed = Some((key, span))
                }
                _ => {}
            }
        }
        Ok(())
    }
}

pub fn standard_default(span: Span) -> TokenStream {
    quote_spanned!(span=> ::core::default::Default::default())
}
