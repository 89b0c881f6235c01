//! The host traits, their permits, and the loops that put a step's questions to a host.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use vsm_core::types::Field;

use super::accessor;
use super::states::debug;
use crate::machine::body::Writer;
use crate::machine::code::{Code, index, initialiser, tuple};
use crate::machine::repr::Repr;
use crate::machine::{docs, names};

/// A query or an effect.
struct Operation<'m> {
    spelling: &'m str,
    doc: &'m Option<String>,
    method: &'m Ident,
    variant: &'m Ident,
    parameters: Vec<(&'m Field, Repr)>,
    result: TokenStream,
    is_effect: bool,
}

/// One of the four host traits.
#[derive(Clone, Copy)]
struct Flavour {
    is_async: bool,
    /// A server has its own clock, callers and people, so its host has no say in them.
    is_served: bool,
}

/// A method of a host trait.
struct Method {
    about: TokenStream,
    name: Ident,
    parameters: Vec<(Ident, TokenStream)>,
    result: TokenStream,
    default: Option<TokenStream>,
}

pub fn all(writer: &Writer<'_>) -> TokenStream {
    let (operations, asks_roles) = (operations(writer), !writer.machine.confirming_roles().is_empty());
    let each = [false, true].map(|is_async| {
        let traits =
            [false, true].map(|is_served| host_trait(writer, &operations, Flavour { is_async, is_served }));
        let (binding, driver) =
            (binding(writer, &operations, is_async), driver(writer, &operations, asks_roles, is_async));
        quote!(#(#traits)* #binding #driver)
    });
    let types = types(&operations);
    quote!(#(#each)* #types)
}

impl Flavour {
    fn name(self, writer: &Writer<'_>) -> Ident {
        match (self.is_served, self.is_async) {
            (false, false) => format_ident!("Host"),
            (false, true) => format_ident!("AsyncHost"),
            (true, false) => writer.names.served_host.clone(),
            (true, true) => writer.names.async_served_host.clone(),
        }
    }

    fn returning(self, ty: TokenStream) -> TokenStream {
        if self.is_async { quote!(impl Future<Output = #ty> + Send) } else { ty }
    }
}

fn operations<'m>(writer: &Writer<'m>) -> Vec<Operation<'m>> {
    let (machine, names) = (writer.machine, writer.names);
    let parameter = |field: &'m Field| (field, writer.repr(&field.ty));
    let queries = machine.queries.iter().enumerate().map(|(position, query)| Operation {
        spelling: &query.name,
        doc: &query.doc,
        method: &names.queries[position],
        variant: &names.query_variants[position],
        parameters: query.parameters.iter().map(parameter).collect(),
        result: quote::ToTokens::into_token_stream(writer.repr(&query.result)),
        is_effect: false,
    });
    let effects = machine.effects.iter().enumerate().map(|(position, effect)| Operation {
        spelling: &effect.name,
        doc: &effect.doc,
        method: &names.effects[position],
        variant: &names.effect_types[position],
        parameters: effect.parameters.iter().map(|it| parameter(&it.field)).collect(),
        result: writer.result_type(effect),
        is_effect: true,
    });
    queries.chain(effects).collect()
}

fn host_trait(writer: &Writer<'_>, operations: &[Operation<'_>], flavour: Flavour) -> TokenStream {
    let mut methods: Vec<_> = operations.iter().map(|operation| operation.method(flavour)).collect();
    if !flavour.is_served {
        methods.extend(surroundings(writer, flavour));
    }
    let signature = |Method { name, parameters, result, .. }: &Method| {
        let parameters = parameters.iter().map(|(name, ty)| quote!(#name: #ty));
        quote!(fn #name(&self, #(#parameters),*) -> #result)
    };
    let declared = methods.iter().map(|method @ Method { about, default, .. }| {
        let (signature, body) =
            (signature(method), default.as_ref().map_or(quote!(;), |body| quote!({ #body })));
        quote!(#about #signature #body)
    });
    let name = flavour.name(writer);
    let forwarded = methods.iter().map(|method @ Method { name: own, parameters, .. }| {
        let (signature, arguments) = (signature(method), parameters.iter().map(|(name, _)| name));
        quote!(#signature { <SourceState as #name>::#own(self, #(#arguments),*) })
    });
    let about = match flavour {
        Flavour { is_served: false, is_async: false } => {
            " The world outside the machine, for steps in memory."
        }
        Flavour { is_served: false, is_async: true } => " [`Host`], for methods that are async.",
        Flavour { is_served: true, is_async: false } => {
            " The queries and effects of a served machine, for [`bind`]."
        }
        Flavour { is_served: true, is_async: true } => {
            " The queries and effects of a served machine, for [`bind_async`]."
        }
    };
    let empty = operations.is_empty().then(|| quote!(impl #name for () {}));
    quote! {
        #[doc = #about]
        pub trait #name { #(#declared)* }

        #[allow(clippy::used_underscore_binding, reason = "the names are those of the trait")]
        impl<SourceState: #name + ?::std::marker::Sized> #name for Arc<SourceState> { #(#forwarded)* }

        #empty
    }
}

impl Operation<'_> {
    fn permit(&self, key: TokenStream, arguments: impl Iterator<Item = TokenStream>) -> TokenStream {
        let members = self.parameters.iter().map(|(field, _)| names::member(&field.name));
        let (name, fields) =
            (self.variant, members.zip(arguments).map(|(member, value)| initialiser(&member, &value)));
        quote!(Permit::new(#key, #name { #(#fields),* }))
    }

    fn method(&self, flavour: Flavour) -> Method {
        let Self { doc, variant, result, .. } = self;
        let origin = flavour.is_served.then(|| (format_ident!("origin"), quote!(&::vsm::Origin)));
        let fields = self.parameters.iter().map(|(field, _)| *field);
        let (about, parameters, error): (_, Vec<_>, _) = if self.is_effect {
            let permit = (format_ident!("permit"), quote!(Permit<'_, #variant>));
            (
                "An effect. Its arguments are in the permit.".to_owned(),
                vec![permit],
                quote!(::vsm::EffectError),
            )
        } else {
            let each = self
                .parameters
                .iter()
                .map(|(field, repr)| (names::beside("origin", &field.name), quote!(#repr)));
            (format!("A query.{}", docs::parameters(fields)), each.collect(), quote!(::vsm::QueryError))
        };
        Method {
            about: docs::described(doc, about),
            name: self.method.clone(),
            parameters: origin.into_iter().chain(parameters).collect(),
            result: flavour.returning(quote!(Result<#result, #error>)),
            default: None,
        }
    }
}

/// What a step in memory asks its host, and a served one its server.
fn surroundings(writer: &Writer<'_>, flavour: Flavour) -> Vec<Method> {
    let method = |name: &str, about: &str, parameters, result, default| Method {
        about: docs::doc(about),
        name: format_ident!("{name}"),
        parameters,
        result,
        default: Some(default),
    };
    let given = |value| if flavour.is_async { quote!(::std::future::ready(#value)) } else { value };
    let (role, texts) =
        ((format_ident!("_role"), quote!(&str)), (format_ident!("_texts"), quote!(&[String])));
    let mut all = vec![
        method(
            "now",
            "What `now()` gives, and timers go by.",
            vec![],
            quote!(::vsm::Time),
            quote!(::vsm::Time::now()),
        ),
        method(
            "caller",
            "What `caller()` gives, unless the step has evidence of a role.",
            vec![],
            quote!(Arc<str>),
            quote!(Arc::<str>::from("local")),
        ),
        method(
            "confirm",
            "Whether the person agrees to all of these texts. By default they never do.",
            vec![texts.clone()],
            flavour.returning(quote!(bool)),
            given(quote!(false)),
        ),
    ];
    all.extend((!writer.machine.confirming_roles().is_empty()).then(|| {
        let about = "The name of someone who has this role and agrees to all of these texts. By default there is \
            nobody. The caller's own name counts as a no.";
        method("confirm_by", about, vec![role, texts], flavour.returning(quote!(Option<Arc<str>>)), given(quote!(None)))
    }));
    all
}

fn binding(writer: &Writer<'_>, operations: &[Operation<'_>], is_async: bool) -> TokenStream {
    let bound = Flavour { is_async, is_served: true }.name(writer);
    let (name, receiver) =
        if is_async { (quote!(bind_async), quote!(&*host)) } else { (quote!(bind), quote!(&host)) };
    let wait = is_async.then(|| quote!(.await));
    let arms = operations.iter().map(|operation @ Operation { spelling, method, parameters, is_effect, .. }| {
        let arguments = (0..parameters.len()).map(index).map(|position| quote!(request.argument(#position)?));
        let (arguments, reply) = match is_effect {
            true => (operation.permit(quote!(request.key()), arguments), quote!(of_effect)),
            false => (quote!(#(#arguments),*), quote!(of_query)),
        };
        // By its path, since `host.clone()` or `host.into()` would find the standard library's.
        quote!(#spelling => Some(rt::Reply::#reply(#bound::#method(#receiver, request.origin(), #arguments) #wait)),)
    });
    let reply = quote!(match request.name() { #(#arms)* _ => None });
    let (host, body) = match (operations, is_async) {
        ([], _) => (quote!(_host), quote!(rt::bind(&SOURCE, |_| None))),
        (_, false) => (quote!(host), quote!(rt::bind(&SOURCE, move |request| #reply))),
        (_, true) => {
            let bridge = quote!(move |request| { let host = ::std::clone::Clone::clone(&host); async move { #reply } });
            (quote!(host), quote!(let host = Arc::new(host); rt::bind_async(&SOURCE, #bridge)))
        }
    };
    quote! {
        /// The machine with this host, for a toolbox to serve. The server has its own clock, callers and people.
        pub fn #name(#host: impl #bound + Send + Sync + 'static) -> ::vsm::Bound { #body }
    }
}

fn types(operations: &[Operation<'_>]) -> TokenStream {
    let arguments = |operation: &Operation<'_>| tuple(operation.parameters.iter().map(|(_, repr)| repr));
    let (effects, queries): (Vec<_>, Vec<_>) = operations.iter().partition(|it| it.is_effect);
    let about =
        |effect: &Operation<'_>, words: &str| docs::doc(format!("{words} {}.", docs::code(effect.spelling)));
    let markers = effects.iter().map(|it| {
        let (about, name) = (about(it, "The arguments in a permit for"), it.variant);
        let (members, types): (Vec<_>, Vec<_>) =
            it.parameters.iter().map(|(field, repr)| (names::member(&field.name), repr)).unzip();
        let accessors = it.parameters.iter().zip(&members).map(|((field, repr), member)| {
            accessor(
                &names::beside("idempotency_key", &field.name),
                quote!(self.#member),
                field,
                repr.clone(),
            )
        });
        // They may be hidden data.
        let debug = debug(name, members.iter().map(|member| (member.clone(), true)));
        quote!(#about pub struct #name { #(#members: #types),* } #debug impl #name { #(#accessors)* })
    });
    let results = effects.iter().map(|it| {
        let (about, name, result) = (about(it, "That of"), it.variant, &it.result);
        quote!(#about #name(#result))
    });
    let memos = queries.iter().map(|it| {
        let (name, arguments, result) = (it.method, arguments(it), &it.result);
        quote!(#name: rt::Memo<#arguments, #result>)
    });
    let (variants, tuples): (Vec<_>, Vec<_>) =
        operations.iter().map(|it| (it.variant, arguments(it))).unzip();
    let permit = (!effects.is_empty()).then(|| {
        quote! {
            /// Leave to perform the effect `E` once, with the arguments that it dereferences to. Only a step that has
            /// met the effect's contract makes one.
            #[derive(Debug)]
            pub struct Permit<'step, E> {
                key: &'step rt::Key,
                arguments: E,
            }

            impl<E> ::std::ops::Deref for Permit<'_, E> {
                type Target = E;

                fn deref(&self) -> &E { &self.arguments }
            }

            impl<'step, E> Permit<'step, E> {
                fn new(key: &'step rt::Key, arguments: E) -> Self { Self { key, arguments } }

                /// Pass it on, so that an outcome which is in doubt can be looked up.
                pub fn idempotency_key(&self) -> &'step str { self.key.get() }
            }
        }
    });
    quote! {
        #permit
        #(#markers)*

        /// The result of any effect, for resolving a transition that has several.
        #[derive(Debug)]
        pub enum EffectResult { #(#results),* }

        #[derive(Default)]
        struct QueryAnswers { #(#memos),* }

        enum HostQuestion { #(#variants(#tuples)),* }

        type InFlight = rt::StepContext<QueryAnswers, EffectResult>;
        type EarlyExit = rt::Stop<HostQuestion>;
    }
}

fn driver(
    writer: &Writer<'_>,
    operations: &[Operation<'_>],
    asks_roles: bool,
    is_async: bool,
) -> TokenStream {
    let wait = is_async.then(|| quote!(.await));
    let arms = operations.iter().map(
        |operation @ Operation { spelling, method, variant, parameters, is_effect, .. }| {
            let names: Vec<_> = parameters.iter().map(|(field, _)| names::local(&field.name)).collect();
            let copies =
                names.iter().zip(parameters).map(|(name, (_, repr))| Code::place(name, repr.clone()).owned());
            let arguments = tuple(&names);
            let permit = operation.permit(quote!(&step.key), names.iter().map(|name| quote!(#name)));
            let (call, store) = match is_effect {
                true => (
                    quote!(host.#method(#permit)),
                    quote!(step.effect = Some(outcome.map(EffectResult::#variant))),
                ),
                false => (
                    quote!(host.#method(#(#copies),*)),
                    quote!(step.answers.#method.insert(#arguments, outcome)),
                ),
            };
            let secrets = names.iter().zip(parameters).filter(|(_, (_, repr))| *repr == Repr::Secret);
            let secrets = secrets.map(|(name, (field, _))| {
                let parameter = &field.name;
                quote!((#parameter, #name.clone()))
            });
            let outcome = match &secrets.collect::<Vec<_>>()[..] {
                [] => quote!(let outcome = #call #wait;),
                secrets => quote! {
                    let secrets = [#(#secrets),*];
                    let outcome = rt::without_secrets(#call #wait, &SOURCE, #spelling, &secrets);
                },
            };
            quote!(EarlyExit::Ask(HostQuestion::#variant(#arguments)) => { #outcome #store; })
        },
    );
    let head = if is_async { quote!(async fn drive_async) } else { quote!(fn drive) };
    let bound = if is_async { quote!(AsyncHost) } else { quote!(Host) };
    let is_agreed = match asks_roles {
        true => quote! {
            match &role {
                Some(role) => #bound::confirm_by(host, role, &texts) #wait.is_some_and(|name| name != step.caller_or(|| #bound::caller(host))),
                None => host.confirm(&texts) #wait,
            }
        },
        false => quote!(host.confirm(&texts) #wait),
    };
    let clock = writer.later_time();
    let attempt = match (writer.changes_while_waiting(), is_async) {
        (false, _) => quote!(attempt(token, step)),
        (true, false) => quote!(step.attempt(token, attempt, #clock)),
        (true, true) => quote!(step.attempt_async(token, attempt, #clock).await),
    };
    quote! {
        /// Tries the step again with each answer, until it has nothing more to ask.
        #[inline]
        #head<SourceState, StepResult>(
            mut token: SourceState,
            step: &mut InFlight,
            host: &impl #bound,
            attempt: &impl Fn(SourceState, &mut InFlight) -> Result<StepResult, (SourceState, EarlyExit)>,
        ) -> Result<StepResult, (SourceState, EarlyExit)> {
            loop {
                step.confirmations.clear();
                let stop;
                (token, stop) = match #attempt {
                    Ok(next) => return Ok(next),
                    Err(stopped) => stopped,
                };
                match stop {
                    #(#arms)*
                    EarlyExit::Confirm => {
                        for (role, texts) in step.questions() {
                            let is_agreed = #is_agreed;
                            if let Err(stop) = step.record_agreement(role.as_deref(), is_agreed) {
                                return Err((token, stop));
                            }
                        }
                    }
                    stop => return Err((token, stop)),
                }
            }
        }
    }
}
