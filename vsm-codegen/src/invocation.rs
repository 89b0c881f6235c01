//! `machine!`.

use std::path::{Path, PathBuf};

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Error, Ident, LitInt, LitStr, Result, Token};

use crate::{Module, Modules, Options, judge, load};

struct Invocation {
    paths: Vec<LitStr>,
    name: Option<Ident>,
    options: Options,
}

pub fn expand(input: TokenStream) -> TokenStream {
    syn::parse2(input).and_then(Invocation::expand).unwrap_or_else(Error::into_compile_error)
}

impl Parse for Invocation {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut all = Self { paths: vec![input.parse()?], name: None, options: Options::default() };
        while !input.is_empty() && input.parse::<Token![,]>().map(|_| !input.is_empty())? {
            if input.peek(LitStr) {
                all.paths.push(input.parse()?);
                continue;
            }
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
        let root = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).unwrap_or_default();
        let read = |path: &LitStr| {
            let failure = |error| Error::new(path.span(), error);
            let loaded = load(&root, Path::new(&path.value())).map_err(failure)?;
            judge(&loaded.machine, &self.options).map(|is_proved| (loaded, is_proved)).map_err(failure)
        };
        let machines = self.paths.iter().map(read).collect::<Result<Vec<_>>>()?;
        let module = match (self.name, &machines[..]) {
            (Some(name), [(only, is_proved)]) => {
                Module::new(&only.machine, *is_proved).named(name).into_token_stream()
            }
            (Some(name), _) => return Err(Error::new(name.span(), "several machines go by their own names")),
            (None, _) => Modules::new(&root, &machines)
                .map_err(|error| Error::new(self.paths[0].span(), error))?
                .into_token_stream(),
        };
        let files = machines.iter().flat_map(|(loaded, _)| &loaded.files).map(|file| file.to_string_lossy());
        // Including the files is what makes Cargo build again when one is edited.
        Ok(quote!(#module #(const _: &[u8] = ::core::include_bytes!(#files);)*))
    }
}
