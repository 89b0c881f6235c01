//! `machine!`.

use std::path::{Path, PathBuf};

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Ident, LitInt, LitStr, Result, Token};

use crate::{Module, Options, judge, load};

struct Invocation {
    path: LitStr,
    name: Option<Ident>,
    options: Options,
}

pub fn expand(input: TokenStream) -> TokenStream {
    syn::parse2(input).and_then(Invocation::expand).unwrap_or_else(Error::into_compile_error)
}

impl Parse for Invocation {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut all = Self { path: input.parse()?, name: None, options: Options::default() };
        while !input.is_empty() && input.parse::<Token![,]>().map(|_| !input.is_empty())? {
            let word: Ident = input.parse()?;
            if word == "allow_unproved" {
                all.options.allows_unproved = true;
            } else if word == "work" {
                all.options.work =
                    input.parse::<Token![=]>().and_then(|_| input.parse::<LitInt>())?.base10_parse()?;
            } else if word == "name" {
                all.name = Some(input.parse::<Token![=]>().and_then(|_| input.parse())?);
            } else {
                return Err(Error::new(
                    word.span(),
                    "expected `name = module`, `work = UNITS` or `allow_unproved`",
                ));
            }
        }
        Ok(all)
    }
}

impl Invocation {
    fn expand(self) -> Result<TokenStream> {
        let failure = |error| Error::new(self.path.span(), error);
        let root = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).unwrap_or_default();
        let loaded = load(&root, Path::new(&self.path.value())).map_err(failure)?;
        let module = Module::new(&loaded.machine, judge(&loaded.machine, &self.options).map_err(failure)?);
        let module = match self.name {
            Some(name) => module.named(name),
            None => module,
        };
        let files = loaded.files.iter().map(|file| file.to_string_lossy());
        // Including the files is what makes Cargo build again when one is edited.
        Ok(quote!(#module #(const _: &[u8] = ::core::include_bytes!(#files);)*))
    }
}
