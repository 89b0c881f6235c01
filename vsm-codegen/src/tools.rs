//! `#[vsm::tools]`: the methods of an `impl` block as tools, with the `.vsm` library that declares them.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, Expr, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, Pat, Result, ReturnType,
    TraitItemFn, Type, Visibility, parse_quote,
};

use crate::bind::method::{is_the_call, owned};
use crate::elicit::argument_of;

/// What `#[vsm(…)]` says.
#[derive(Default)]
struct Settings {
    is_skipped: bool,
    is_query: bool,
    is_idempotent: bool,
    timeout: Option<Expr>,
    name: Option<Ident>,
}

struct Tool {
    /// The struct of its arguments.
    arguments: TokenStream,
    signature: TokenStream,
    /// An arm of a `match` on the tool's name.
    arm: TokenStream,
}

pub fn attribute(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut block) = syn::parse2::<ItemImpl>(item.clone()) else {
        let error = Error::new_spanned(&item, "`#[vsm::tools]` goes on an `impl` block").into_compile_error();
        return quote!(#item #error);
    };
    // The block is kept whatever is wrong, so that its callers have no errors of their own.
    let set = expand(arguments, &mut block).unwrap_or_else(Error::into_compile_error);
    quote!(#block #set)
}

fn expand(arguments: TokenStream, block: &mut ItemImpl) -> Result<TokenStream> {
    let mut field = None;
    let read = syn::meta::parser(|meta| match meta.path.is_ident("forward") {
        true => meta.value()?.parse::<syn::Member>().map(|member| field = Some(member)),
        false => Err(meta.error("expected `forward = field`")),
    });
    read.parse2(arguments)?;
    let owner = match &block.trait_ {
        Some((path, _)) => quote!(<Self as #path>),
        None => quote!(Self),
    };
    let associated =
        block.items.iter().filter_map(|it| if let ImplItem::Type(it) = it { Some(it) } else { None });
    let mut spellings: Vec<_> =
        associated.map(|it| (format!("Self :: {}", it.ident), it.ty.clone())).collect();
    spellings.push(("Self".to_owned(), Type::clone(&block.self_ty)));
    let (mut tools, mut errors) = (Vec::new(), TokenStream::new());
    for item in &mut block.items {
        if let (ImplItem::Verbatim(tokens), Some(field)) = (&*item, &field) {
            *item = ImplItem::Fn(forwarding(syn::parse2(tokens.clone())?, field, block.trait_.is_none()));
        }
        let ImplItem::Fn(method) = item else { continue };
        let is_public = block.trait_.is_some() || matches!(method.vis, Visibility::Public(_));
        let tool = Settings::take(&mut method.attrs).and_then(|(settings, is_marked)| {
            let is_wanted = is_marked || (is_public && method.sig.receiver().is_some());
            (is_wanted && !settings.is_skipped)
                .then(|| Tool::of(method, &settings, (&owner, &spellings)))
                .transpose()
        });
        match tool {
            Ok(tool) => tools.extend(tool),
            Err(error) => errors.extend(error.into_compile_error()),
        }
        for input in &mut method.sig.inputs {
            if let FnArg::Typed(input) = input {
                input.attrs.retain(|it| !describes(it));
            }
        }
    }
    if !errors.is_empty() {
        return Ok(errors);
    }
    if tools.is_empty() {
        return Err(Error::new(
            block.self_ty.span(),
            "no method here is a tool; a tool is `pub`, and takes `&self`",
        ));
    }
    let ((generics, _, constraints), ty) = (block.generics.split_for_impl(), &block.self_ty);
    let (structs, signatures, arms) = (
        tools.iter().map(|it| &it.arguments),
        tools.iter().map(|it| &it.signature),
        tools.iter().map(|it| &it.arm),
    );
    Ok(quote! {
        #[allow(non_camel_case_types, unused, clippy::all, clippy::pedantic)]
        const _: () = {
            use ::vsm::elicit::support as __vsm;

            #(#structs)*

            #[automatically_derived]
            impl #generics ::vsm::embed::ToolSet for #ty #constraints {
                const __TOOLS: &'static [__vsm::Signature] = &[#(#signatures),*];

                async fn __call(
                    &self,
                    __name: &str,
                    __call: &::vsm::embed::HostCall<'_>,
                ) -> ::core::result::Result<::vsm::Json, ::vsm::EffectError> {
                    match __name {
                        #(#arms)*
                        _ => ::core::result::Result::Err(__vsm::rejected("there is no such tool")),
                    }
                }
            }
        };
    })
}

/// Gives a method without a body one that calls the method of that name on `field`.
fn forwarding(TraitItemFn { attrs, sig, .. }: TraitItemFn, field: &syn::Member, is_own: bool) -> ImplItemFn {
    let arguments =
        sig.inputs.iter().filter_map(|it| if let FnArg::Typed(it) = it { Some(&it.pat) } else { None });
    let (name, wait, public) =
        (&sig.ident, sig.asyncness.map(|_| quote!(.await)), is_own.then(|| quote!(pub)));
    parse_quote!(#(#attrs)* #public #sig { self.#field.#name(#(#arguments),*) #wait })
}

/// The type that owns a value of `ty`, as it is written outside the block. `spellings` are those of `Self` and its types.
fn held(ty: &Type, spellings: &[(String, Type)]) -> Type {
    let mut ty = owned(ty);
    if let Some((_, spelt)) = spellings.iter().find(|(name, _)| *name == ty.to_token_stream().to_string()) {
        return spelt.clone();
    }
    if let Type::Path(path) = &mut ty
        && let Some(syn::PathArguments::AngleBracketed(within)) =
            path.path.segments.last_mut().map(|it| &mut it.arguments)
    {
        for argument in &mut within.args {
            if let syn::GenericArgument::Type(inner) = argument {
                *inner = held(inner, spellings);
            }
        }
    }
    ty
}

fn describes(attribute: &Attribute) -> bool {
    ["doc", "elicit", "prompt"].iter().any(|name| attribute.path().is_ident(name))
}

impl Settings {
    /// Takes the attributes out, since rustc does not know them. It also says whether there were any.
    fn take(attributes: &mut Vec<Attribute>) -> Result<(Self, bool)> {
        let own: Vec<_> = attributes.extract_if(.., |it| it.path().is_ident("vsm")).collect();
        let mut settings = Self::default();
        for attribute in &own {
            attribute.parse_nested_meta(|meta| {
                match meta.path.to_token_stream().to_string().as_str() {
                    "skip" => settings.is_skipped = true,
                    "query" => settings.is_query = true,
                    "idempotent" => settings.is_idempotent = true,
                    "name" => {
                        settings.name =
                            Some(meta.value()?.parse::<syn::LitStr>()?.parse_with(Ident::parse_any)?)
                    }
                    "timeout" => settings.timeout = Some(meta.value()?.parse()?),
                    _ => {
                        return Err(meta.error(
                            "expected `query`, `idempotent`, `timeout = …`, `name = \"…\"` or `skip`",
                        ));
                    }
                }
                Ok(())
            })?;
        }
        Ok((settings, !own.is_empty()))
    }
}

impl Tool {
    fn of(
        ImplItemFn { attrs, sig, .. }: &ImplItemFn,
        settings: &Settings,
        (owner, spellings): (&TokenStream, &[(String, Type)]),
    ) -> Result<Self> {
        let (ident, name) = (&sig.ident, settings.name.as_ref().unwrap_or(&sig.ident).unraw().to_string());
        let keyword = if settings.is_query { "query" } else { "effect" };
        if vsm_dsl::compile("", &format!("{keyword} {name}() -> Bool;"), &mut |_| Err(String::new()))
            .has_errors()
        {
            return Err(Error::new(
                ident.span(),
                r#"vsm reserves this name; give the tool another with `#[vsm(name = "…")]`"#,
            ));
        }
        let conditions: Vec<_> = attrs.iter().filter(|it| it.path().is_ident("cfg")).collect();
        let is_shared =
            sig.receiver().is_some_and(|it| matches!(it.kind, syn::ReceiverKind::Reference(_, _, None)));
        if !is_shared || sig.generics.type_params().next().is_some() {
            let message = "a tool takes `&self` and has no type parameters; keep what changes behind a lock, or write `#[vsm(skip)]`";
            return Err(Error::new(ident.span(), message));
        }
        let (mut fields, mut passed) = (Vec::new(), Vec::new());
        for input in
            sig.inputs.iter().filter_map(|it| if let FnArg::Typed(it) = it { Some(it) } else { None })
        {
            if is_the_call(&input.ty) {
                passed.push(quote!(__call));
                continue;
            }
            let Pat::Ident(pattern) = &*input.pat else {
                return Err(Error::new(input.pat.span(), "a tool's parameter needs a name"));
            };
            let (field, ty, notes): (&Ident, _, _) =
                (&pattern.ident, held(&input.ty, spellings), input.attrs.iter().filter(|it| describes(it)));
            fields.push(quote!(#(#notes)* #field: #ty));
            passed.push(match (&*input.ty, argument_of(&input.ty, "Option")) {
                (Type::Reference(_), _) => quote!(&__arguments.#field),
                (_, Some(Type::Reference(syn::TypeReference { elem: lent, .. }))) => {
                    quote!(__arguments.#field.as_ref().map(|held| -> &#lent { held }))
                }
                _ => quote!(__arguments.#field),
            });
        }

        let returned = if let ReturnType::Type(_, ty) = &sig.output { Some(&**ty) } else { None };
        let success = returned.and_then(|ty| argument_of(ty, "Result"));
        let mut value = quote!(#owner::#ident(self, #(#passed),*));
        value.extend(sig.asyncness.map(|_| quote!(.await)));
        if let Some(returned) = success.and(returned) {
            let failure =
                if settings.is_query { quote!(__vsm::rejected) } else { quote!(::vsm::EffectError::from) };
            value = quote_spanned!(returned.span()=> #value.map_err(#failure)?);
        }
        let is_unit = |ty: &&Type| matches!(ty, Type::Tuple(tuple) if tuple.elems.is_empty());
        let (result, answer) = match success.or(returned).filter(|ty| !is_unit(ty)) {
            None if settings.is_query => return Err(Error::new(ident.span(), "a query gives a result")),
            None => (quote!(None), quote!({ #value; ::vsm::Json::Null })),
            Some(written) => {
                let ty = held(written, spellings);
                let own = match (written, argument_of(written, "Option")) {
                    (Type::Reference(_), _) => quote!(.to_owned()),
                    (_, Some(Type::Reference(_))) => quote!(.map(::std::borrow::ToOwned::to_owned)),
                    _ => quote!(),
                };
                let elicit = quote_spanned!(written.span()=> <#ty as ::vsm::Elicit>);
                (quote!(Some(#elicit::SHAPE)), quote!(#elicit::__encode(&#value #own)))
            }
        };
        let (record, docs) =
            (format_ident!("Arguments_of_{name}"), attrs.iter().filter(|it| it.path().is_ident("doc")));
        let Settings { is_query, is_idempotent, timeout, .. } = settings;
        let timeout = timeout.as_ref().map_or(quote!(None), |timeout| quote!(Some(#timeout)));
        Ok(Self {
            arguments: quote!(#(#conditions)* #(#docs)* #[derive(::vsm::Elicit)] #[elicit(rename = "Arguments")] struct #record { #(#fields),* }),
            signature: quote!(#(#conditions)* __vsm::Signature {
                name: #name,
                arguments: <#record as ::vsm::Elicit>::SHAPE,
                result: ::core::option::Option::#result,
                is_query: #is_query,
                is_idempotent: #is_idempotent,
                timeout: ::core::option::Option::#timeout,
            }),
            arm: quote!(#(#conditions)* #name => {
                let __arguments: #record = __call.__arguments()?;
                ::core::result::Result::Ok(#answer)
            }),
        })
    }
}
