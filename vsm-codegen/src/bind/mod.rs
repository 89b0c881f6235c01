//! `#[vsm::host]`: the methods of an `impl` block as a machine's queries and effects.
//!
//! Names are checked here. Types are checked by rustc, which evaluates a comparison of their shapes.

pub(crate) mod method;

use std::path::{Path, PathBuf};

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Error, ImplItem, ItemImpl, LitStr, Result};
use vsm_core::types::Field;
use vsm_core::{Machine, Type};

use self::method::{Method, Settings};
use crate::shapes::Shapes;

/// A query or an effect.
struct Declaration<'m> {
    name: &'m str,
    is_effect: bool,
    parameters: Vec<&'m Field>,
    result: Option<&'m Type>,
}

pub fn attribute(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut block: ItemImpl = match syn::parse2(item.clone()) {
        Ok(block) => block,
        Err(error) => {
            let error =
                Error::new(error.span(), "`#[vsm::host]` goes on an `impl` block").into_compile_error();
            return quote!(#item #error);
        }
    };
    // The block is kept whatever is wrong, so that its callers have no errors of their own.
    let host = expand(arguments, &mut block).unwrap_or_else(Error::into_compile_error);
    quote!(#block #host)
}

fn expand(arguments: TokenStream, block: &mut ItemImpl) -> Result<TokenStream> {
    let functions =
        block.items.iter_mut().filter_map(|item| if let ImplItem::Fn(it) = item { Some(it) } else { None });
    let functions: Vec<_> = functions.map(|it| (Settings::take(&mut it.attrs), it.sig.clone())).collect();
    let path: LitStr = syn::parse2(arguments).map_err(|error| {
        Error::new(error.span(), r#"name the machine, as in `#[vsm::host("refund.vsm")]`"#)
    })?;
    let root = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).unwrap_or_default();
    let loaded =
        crate::load(&root, Path::new(&path.value())).map_err(|error| Error::new(path.span(), error))?;

    // Aliases make no difference to whether types fit.
    let constant = |ty: &Type| {
        let name = ty.declaration().filter(|_| !matches!(ty, Type::Alias(_)))?.0;
        Some(format_ident!("__SHAPE_{}", name.replace("::", "__")).into_token_stream())
    };
    let (mut unbound, shapes) =
        (declarations(&loaded.machine), Shapes { machine: &loaded.machine, named: &constant });
    let (mut methods, mut errors) = (Vec::new(), Vec::new());
    for (settings, signature) in functions {
        let position = unbound
            .iter()
            .position(|declared| signature.ident.unraw() == vsm_core::model::flat_name(declared.name));
        match (settings, position.map(|position| unbound.remove(position))) {
            (Ok(settings), Some(declared)) => match Method::bind(&signature, &declared, settings, &shapes) {
                Ok(method) => methods.push(method),
                Err(error) => errors.push(error),
            },
            (Ok(settings), None) if settings.is_empty() => {}
            (Ok(_), None) => {
                let message = format!("`{}` has no query or effect of this name", loaded.machine.name);
                errors.push(Error::new(signature.ident.span(), message));
            }
            (Err(error), _) => errors.push(error),
        }
    }
    errors.extend(
        unbound.iter().map(|declared| Error::new(path.span(), format!("no method binds `{declared}`"))),
    );
    if !errors.is_empty() {
        return Ok(errors.into_iter().map(Error::into_compile_error).collect());
    }
    let files = loaded.files.iter().map(|file| file.to_string_lossy());
    let constants = loaded.machine.types.iter().filter_map(|ty| {
        let (name, shape) = (constant(ty)?, shapes.written(ty, "Declared"));
        Some(quote!(const #name: ::vsm::elicit::Shape = #shape;))
    });
    Ok(implementation(block, &methods, constants.collect(), files))
}

fn implementation<'f>(
    block: &ItemImpl,
    methods: &[Method],
    constants: TokenStream,
    files: impl Iterator<Item = std::borrow::Cow<'f, str>>,
) -> TokenStream {
    let (generics, _, constraints) = block.generics.split_for_impl();
    let (ty, names) = (&block.self_ty, methods.iter().map(|method| &method.name).collect::<Vec<_>>());
    let (calls, checks) = (methods.iter().map(|it| &it.call), methods.iter().map(|it| &it.checks));
    let idempotent = methods.iter().filter(|it| it.settings.is_idempotent).map(|it| &it.name);
    let timeouts = methods.iter().filter_map(|Method { name, settings, .. }| {
        settings.timeout.as_ref().map(|timeout| quote!(#name => #timeout,))
    });
    quote! {
        #[allow(non_upper_case_globals, unused, clippy::all, clippy::pedantic)]
        const _: () = {
            use ::vsm::elicit::support as __vsm;

            // So that cargo builds again when the machine is edited.
            #(const _: &[u8] = ::core::include_bytes!(#files);)*
            #constants
            #(#checks)*

            #[automatically_derived]
            impl #generics ::vsm::embed::Host for #ty #constraints {
                async fn call(
                    &self,
                    __call: &::vsm::embed::HostCall<'_>,
                ) -> ::core::result::Result<::vsm::Json, ::vsm::EffectError> {
                    match __call.name() {
                        #(#names => { #calls })*
                        _ => ::core::result::Result::Err(__vsm::rejected("no method binds this")),
                    }
                }

                fn binds(&self, name: &str) -> bool {
                    [#(#names),*].contains(&name)
                }

                fn is_idempotent(&self, name: &str) -> bool {
                    [#(#idempotent),*].contains(&name)
                }

                fn timeout(&self, name: &str) -> ::core::time::Duration {
                    match name {
                        #(#timeouts)*
                        _ => ::vsm::embed::Host::timeout(&(), name),
                    }
                }
            }
        };
    }
}

fn declarations(machine: &Machine) -> Vec<Declaration<'_>> {
    let queries = machine.queries.iter().map(|query| Declaration {
        name: &query.name,
        is_effect: false,
        parameters: query.parameters.iter().collect(),
        result: Some(&query.result),
    });
    let effects = machine.effects.iter().map(|effect| Declaration {
        name: &effect.name,
        is_effect: true,
        parameters: effect.parameters.iter().map(|parameter| &parameter.field).collect(),
        result: effect.result.as_ref(),
    });
    queries.chain(effects).collect()
}

impl std::fmt::Display for Declaration<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parameters: Vec<_> = self.parameters.iter().map(|it| format!("{}: {}", it.name, it.ty)).collect();
        write!(
            f,
            "{} {}({})",
            if self.is_effect { "effect" } else { "query" },
            self.name,
            parameters.join(", ")
        )?;
        self.result.map_or(Ok(()), |result| write!(f, " -> {result}"))
    }
}
