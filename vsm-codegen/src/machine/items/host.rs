//! The host traits, their permits, and the loops that put a step's questions to a host.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use vsm_core::types::Field;

use crate::machine::body::Writer;
use crate::machine::code::{Code, index, tuple};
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

pub fn all(writer: &Writer<'_>) -> TokenStream {
    let operations = operations(writer);
    let flavours = [false, true];
    let traits = flavours.map(|is_async| host_trait(&operations, is_async));
    let bindings = flavours.map(|is_async| binding(&operations, is_async));
    let drivers = flavours.map(|is_async| driver(writer, &operations, is_async));
    let types = types(&operations);
    quote!(#(#traits)* #(#bindings)* #types #(#drivers)*)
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

fn host_trait(operations: &[Operation<'_>], is_async: bool) -> TokenStream {
    let returning = |ty: TokenStream| if is_async { quote!(impl Future<Output = #ty> + Send) } else { ty };
    let methods =
        operations.iter().map(|Operation { doc, method, variant, parameters, result, is_effect, .. }| {
            let (fields, types): (Vec<_>, Vec<_>) = parameters.iter().cloned().unzip();
            let names = fields.iter().map(|field| names::beside("permit", &field.name));
            let (about, permit, error) = match is_effect {
                true => ("An effect.", quote!(permit: Permit<'_, #variant>,), quote!(::vsm::EffectError)),
                false => ("A query.", quote!(), quote!(::vsm::QueryError)),
            };
            let about = docs::described(doc, format!("{about}{}", docs::parameters(fields.iter().copied())));
            let result = returning(quote!(Result<#result, #error>));
            quote!(#about fn #method(&self, #permit #(#names: #types),*) -> #result;)
        });
    let (name, about, no) = match is_async {
        false => (quote!(Host), " The world outside the machine.", quote!(false)),
        true => {
            (quote!(AsyncHost), " [`Host`], for methods that are async.", quote!(::std::future::ready(false)))
        }
    };
    let (agreement, empty) =
        (returning(quote!(bool)), operations.is_empty().then(|| quote!(impl #name for () {})));
    quote! {
        #[doc = #about]
        pub trait #name {
            #(#methods)*

            /// Whether the person agrees to all of these texts. By default they never do.
            fn confirm(&self, _texts: &[String]) -> #agreement { #no }

            /// What `now()` gives, and timers go by.
            fn now(&self) -> ::vsm::Time { ::vsm::Time::now() }

            /// What `caller()` gives.
            fn caller(&self) -> Arc<str> { Arc::from("local") }
        }

        #empty
    }
}

fn binding(operations: &[Operation<'_>], is_async: bool) -> TokenStream {
    let (name, bound, receiver) = match is_async {
        true => (quote!(bind_async), quote!(AsyncHost), quote!(&*host)),
        false => (quote!(bind), quote!(Host), quote!(&host)),
    };
    let wait = is_async.then(|| quote!(.await));
    let arms = operations.iter().map(|Operation { spelling, method, parameters, is_effect, .. }| {
        let positions = (0..parameters.len()).map(index);
        let (permit, reply) = if *is_effect { (quote!(Permit::new(request.key()),), quote!(of_effect)) } else { (quote!(), quote!(of_query)) };
        // By its path, since `host.clone()` or `host.into()` would find the standard library's.
        quote!(#spelling => Some(rt::Reply::#reply(#bound::#method(#receiver, #permit #(request.argument(#positions)?),*) #wait)),)
    });
    let reply = quote!(match request.name() { #(#arms)* _ => None });
    let (host, body) = match (operations, is_async) {
        ([], _) => (quote!(_host), quote!(rt::bind(&SOURCE, |_| None))),
        (_, false) => (quote!(host), quote!(rt::bind(&SOURCE, move |request| #reply))),
        (_, true) => {
            let bridge = quote!(move |request| { let host = Arc::clone(&host); async move { #reply } });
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
        let (about, name) = (about(it, "Marks the permit for"), it.variant);
        quote!(#about #[derive(Debug)] pub enum #name {})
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
            /// Leave to perform the effect `E`, once. Only a step that has met the effect's contract makes one.
            #[derive(Debug)]
            pub struct Permit<'step, E> {
                key: &'step rt::Key,
                effect: ::std::marker::PhantomData<E>,
            }

            impl<'step, E> Permit<'step, E> {
                fn new(key: &'step rt::Key) -> Self { Self { key, effect: ::std::marker::PhantomData } }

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

fn driver(writer: &Writer<'_>, operations: &[Operation<'_>], is_async: bool) -> TokenStream {
    let wait = is_async.then(|| quote!(.await));
    let arms =
        operations.iter().map(|Operation { spelling, method, variant, parameters, is_effect, .. }| {
            let names: Vec<_> = parameters.iter().map(|(field, _)| names::local(&field.name)).collect();
            let copies =
                names.iter().zip(parameters).map(|(name, (_, repr))| Code::place(name, repr.clone()).owned());
            let arguments = tuple(&names);
            let (call, store) = match is_effect {
                true => (
                    quote!(host.#method(Permit::new(&step.key), #(#names),*)),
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
        });
    let head = if is_async { quote!(async fn drive_async) } else { quote!(fn drive) };
    let bound = if is_async { quote!(AsyncHost) } else { quote!(Host) };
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
                        let outcome = host.confirm(&step.confirmations) #wait;
                        if let Err(stop) = step.record_agreement(outcome) {
                            return Err((token, stop));
                        }
                    }
                    stop => return Err((token, stop)),
                }
            }
        }
    }
}
