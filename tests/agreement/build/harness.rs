//! Hosts and a dispatcher for a generated module, written from its public signatures as a user would.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{FnArg, ImplItem, Item, ItemTrait, Signature, TraitItem};
use vsm_core::Machine;
use vsm_core::model::TransitionId;

pub fn of(machine: &Machine, module: &syn::File) -> TokenStream {
    let (mut starts, mut arms, mut predicates, mut impls) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut types = Vec::new();
    let formats = module
        .items
        .iter()
        .filter(|it| matches!(it, Item::Use(it) if it.to_token_stream().to_string().contains("Email as")));
    let mut states = machine.state_ids().filter(|&state| machine.transitions_from(state).next().is_some());
    for item in &module.items {
        match item {
            Item::Fn(it) if it.sig.ident == "start" || it.sig.ident == "start_async" => starts.push(&it.sig),
            Item::Fn(it) if it.sig.output.to_token_stream().to_string() == "-> bool" => {
                let (name, before) = (&it.sig.ident, (it.sig.inputs.len() > 1).then(|| quote!(_before,)));
                predicates.push(quote!(generated::#name(#before self)));
            }
            Item::Impl(block) if block.trait_.is_none() && block.generics.params.is_empty() => {
                let ty = block.self_ty.to_token_stream().to_string();
                let Some(state) = ty.strip_prefix("Established <").and_then(|rest| rest.strip_suffix('>'))
                else {
                    continue;
                };
                let state: TokenStream = state.parse().unwrap();
                let signatures: Vec<_> = (block.items.iter())
                    .filter_map(|it| if let ImplItem::Fn(it) = it { Some(&it.sig) } else { None })
                    .collect();
                let forms = signatures.chunk_by(|_, next| next.asyncness.is_some());
                for (id, forms) in machine.transitions_from(states.next().unwrap()).zip(forms) {
                    let (position, call) = (id.index(), call(machine, id, &quote!(token.), forms));
                    arms.push(quote!((Some(State::#state(token)), #position) => #call,));
                }
            }
            Item::Trait(host) if host.ident == "Host" || host.ident == "AsyncHost" => {
                impls.push(host_impl(machine, module, host));
            }
            Item::Macro(it) if it.mac.path.segments.last().is_some_and(|last| last.ident == "declared") => {
                types.extend(it.mac.tokens.clone().into_iter().next());
            }
            Item::Enum(results) if results.ident == "EffectResult" && results.variants.len() > 1 => {
                let (positions, names) = (0_usize.., results.variants.iter().map(|it| &it.ident));
                let arms =
                    positions.zip(names).map(|(at, name)| quote!(#at => Self::#name(play.result(#at)),));
                impls.push(quote!(impl crate::Done for EffectResult {
                    #[allow(clippy::unit_arg, reason = "some effects have no result")]
                    fn of(play: &crate::Play<'_>, effect: usize) -> Self {
                        match effect { #(#arms)* _ => panic!("there is no such effect") }
                    }
                }));
            }
            _ => {}
        }
    }
    let start = call(machine, TransitionId::START, &quote!(generated::), &starts);
    let (handle, copy) = match machine.has_shared_variables() {
        true => (quote!(Shared), quote!(Some(crate::round_trip(&self.shared().variables())))),
        false => (quote!(()), quote!(None)),
    };
    quote! {
        use self::generated::*;
        #[allow(unused_imports, reason = "only some signatures name them")]
        use ::std::{collections::{BTreeMap, BTreeSet}, sync::Arc};
        #(#[allow(unused_imports, reason = "only some signatures name them")] #formats)*

        impl crate::Generated for State {
            const SOURCE: &'static ::vsm::Source = &generated::SOURCE;
            type Snapshot = Snapshot;
            type Shared = #handle;

            fn step(state: Option<Self>, _shared: &Self::Shared, play: &crate::Play<'_>) -> crate::Ending<Self> {
                match (state, play.transition()) {
                    (None, 0) => #start,
                    #(#arms)*
                    _ => panic!("the generated code lacks a transition"),
                }
            }

            fn declarations() -> ::vsm::elicit::Declarations {
                ::vsm::elicit::Declarations::new() #(.with::<generated::#types>())*
            }

            fn shared_json(&self) -> Option<String> { #copy }

            fn snapshot(&self) -> Snapshot { Snapshot::from(self) }

            fn predicates(&self, _before: &Snapshot) -> Vec<bool> { Vec::from([#(#predicates),*]) }
        }

        #(#impls)*
    }
}

/// The call of either form, blocking or async, giving the next state and how the reply is shown.
fn call(machine: &Machine, id: TransitionId, owner: &TokenStream, forms: &[&Signature]) -> TokenStream {
    let positions = 0..machine[id].parameters.len();
    let is_role =
        |input: &FnArg| input.to_token_stream().to_string().starts_with("role : & :: vsm :: Established");
    let roles = machine.role_names(&machine[id].roles).into_iter();
    let role = forms[0]
        .inputs
        .iter()
        .any(is_role)
        .then(|| quote!(&::vsm::Caller::new(&*play.name(), [#(#roles),*]).in_role().unwrap(),));
    let (name, arguments) = (&forms[0].ident, quote!(#role #(play.argument(#positions)),*));
    let handle = (id == TransitionId::START && machine.has_shared_variables()).then(|| quote!(_shared,));
    let is_host = |input: &FnArg| input.to_token_stream().to_string().starts_with("host :");
    let host = forms[0].inputs.iter().any(is_host).then(|| quote!(play,));
    let call = match forms.get(1).map(|it| &it.ident) {
        None => quote!(#owner #name(#arguments)),
        Some(other) => quote!(match play.is_async {
            false => #owner #name(#handle #host #arguments),
            true => crate::ready(#owner #other(#handle #host #arguments)),
        }),
    };
    let split = match machine[id].reply {
        Some(_) => quote!(|(next, reply)| (State::from(next), Some(crate::shown(&reply)))),
        None => quote!(|next| (State::from(next), None)),
    };
    quote!(play.finish(#call, #split))
}

/// Each argument in a permit, as its own type.
fn arguments_in(module: &syn::File, signature: &Signature) -> Vec<TokenStream> {
    let permit = signature.inputs.last().to_token_stream().to_string();
    let blocks = module.items.iter().filter_map(|it| if let Item::Impl(it) = it { Some(it) } else { None });
    let own = blocks.filter(|it| {
        it.trait_.is_none() && permit.ends_with(&format!(", {} >", it.self_ty.to_token_stream()))
    });
    let methods = own
        .flat_map(|it| &it.items)
        .filter_map(|it| if let ImplItem::Fn(it) = it { Some(&it.sig) } else { None });
    let each = methods.map(|Signature { ident, output, .. }| match output.to_token_stream().to_string() {
        lent if lent == "-> & str" => quote!(Arc::<str>::from((*permit).#ident())),
        lent if lent.starts_with("-> & [") => quote!((*permit).#ident().to_vec()),
        lent if lent.starts_with("-> &") => quote!(Clone::clone((*permit).#ident())),
        _ => quote!((*permit).#ident()),
    });
    each.collect()
}

fn host_impl(machine: &Machine, module: &syn::File, host: &ItemTrait) -> TokenStream {
    let name = &host.ident;
    let given = |answer| if name == "Host" { answer } else { quote!(::std::future::ready(#answer)) };
    let methods =
        host.items.iter().filter_map(|it| if let TraitItem::Fn(it) = it { Some(&it.sig) } else { None });
    let methods = methods.enumerate().map(|(position, signature)| {
        let inputs = signature
            .inputs
            .iter()
            .filter_map(|it| if let FnArg::Typed(it) = it { Some(&it.pat) } else { None });
        let body = match (signature.ident.to_string().as_str(), position.checked_sub(machine.queries.len())) {
            ("confirm", _) => given(quote!(self.is_agreed(#(#inputs)*))),
            ("confirm_by", _) => given(quote!(self.approver(#(#inputs),*))),
            ("now", _) => quote!(self.time()),
            ("caller", _) => quote!(self.name()),
            (_, None) => given(quote!(self.answer_query(#position, &[#(&#inputs),*]))),
            (_, Some(position)) => {
                let arguments = arguments_in(module, signature);
                given(quote!(self.perform(#position, permit.idempotency_key(), &[#(&#arguments),*])))
            }
        };
        quote!(#signature { #body })
    });
    quote! {
        #[allow(non_snake_case, clippy::style, reason = "the names are the machine's")]
        impl #name for crate::Play<'_> { #(#methods)* }
    }
}
