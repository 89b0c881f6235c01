//! A host and a dispatcher for a generated module, written from its public signatures as a user would.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{FnArg, ImplItem, Item, Signature, TraitItem};
use vsm_core::Machine;
use vsm_core::model::TransitionId;

pub fn of(machine: &Machine, module: &syn::File) -> TokenStream {
    let (mut arms, mut methods) = (Vec::new(), Vec::new());
    let mut states = machine.state_ids().filter(|&state| machine.transitions_from(state).next().is_some());
    for item in &module.items {
        match item {
            Item::Fn(start) if start.sig.ident == "start" => {
                let call = call(machine, TransitionId::START, &start.sig);
                arms.push(quote!((None, 0) => play.finish(generated::#call),));
            }
            Item::Impl(block) if block.trait_.is_none() && block.generics.params.is_empty() => {
                let ty = block.self_ty.to_token_stream().to_string();
                let Some(state) = ty.strip_prefix("Established <").and_then(|rest| rest.strip_suffix('>'))
                else {
                    continue;
                };
                let state: TokenStream = state.parse().unwrap();
                let signatures = block
                    .items
                    .iter()
                    .filter_map(|it| if let ImplItem::Fn(it) = it { Some(&it.sig) } else { None });
                let blocking = signatures.filter(|signature| signature.asyncness.is_none());
                for (id, signature) in machine.transitions_from(states.next().unwrap()).zip(blocking) {
                    let (position, call) = (id.index(), call(machine, id, signature));
                    arms.push(quote!((Some(State::#state(token)), #position) => play.finish(token.#call),));
                }
            }
            Item::Trait(host) if host.ident == "Host" => {
                let required = host
                    .items
                    .iter()
                    .filter_map(|it| if let TraitItem::Fn(it) = it { Some(it) } else { None });
                let required = required.filter(|method| method.default.is_none()).enumerate();
                methods
                    .extend(required.map(|(position, method)| host_method(machine, position, &method.sig)));
            }
            _ => {}
        }
    }
    quote! {
        use self::generated::*;
        #[allow(unused_imports, reason = "only some signatures name them")]
        use ::std::{collections::{BTreeMap, BTreeSet}, sync::Arc};

        pub fn compare() -> crate::Tally {
            crate::compare::<State>(&SOURCE, |state, play| match (state, play.transition()) {
                #(#arms)*
                _ => panic!("the generated code lacks a transition"),
            })
        }

        #[allow(non_snake_case, clippy::disallowed_names, reason = "the names are the machine's")]
        impl Host for crate::Play<'_> {
            #(#methods)*
            fn confirm(&self, texts: &[String]) -> bool { self.is_agreed(texts) }
            fn now(&self) -> ::vsm::Time { self.time() }
            fn caller(&self) -> Arc<str> { self.name() }
        }
    }
}

/// The call, giving the next state and how the reply is shown.
fn call(machine: &Machine, id: TransitionId, signature: &Signature) -> TokenStream {
    let (name, count) = (&signature.ident, machine[id].parameters.len());
    let typed = signature.inputs.iter().filter(|input| matches!(input, FnArg::Typed(_))).count();
    let (host, positions) = ((typed > count).then(|| quote!(play,)), 0..count);
    let split = match machine[id].reply {
        Some(_) => quote!(|(next, reply)| (next.into(), Some(crate::shown(&reply)))),
        None => quote!(|next| (next.into(), None)),
    };
    quote!(#name(#host #(play.argument(#positions)),*).map(#split))
}

fn host_method(machine: &Machine, position: usize, signature: &Signature) -> TokenStream {
    let mut inputs =
        signature.inputs.iter().filter_map(|it| if let FnArg::Typed(it) = it { Some(&it.pat) } else { None });
    match position.checked_sub(machine.queries.len()) {
        None => quote!(#signature { self.answer_query(#position, &[#(&#inputs),*]) }),
        Some(position) => {
            let permit = inputs.next();
            quote!(#signature { self.perform(#position, #permit.idempotency_key(), &[#(&#inputs),*]) })
        }
    }
}
