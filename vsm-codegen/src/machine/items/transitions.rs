//! The functions and methods that take steps.

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::model::{EffectId, StateId, Stmt, StmtKind, Target, Transition, TransitionId};
use vsm_core::show::alternatives;

use super::{Routines, Shape, roles};
use crate::machine::body::{Routine, Writer};
use crate::machine::code::Code;
use crate::machine::{docs, names};

/// What the bodies of the public functions have a use for.
const OWN_NAMES: &str = "attempt drive drive_async ended host instance step";

pub fn all(writer: &mut Writer<'_>, routines: &Routines) -> TokenStream {
    let (machine, names) = (writer.machine, writer.names);
    let mut items = functions(writer, routines, TransitionId::START, None);
    for state in machine.state_ids().filter(|&state| machine.transitions_from(state).next().is_some()) {
        let name = &names.states[state.index()];
        let methods = machine.transitions_from(state).map(|id| functions(writer, routines, id, Some(state)));
        items.extend(quote!(impl Established<#name> { #(#methods)* }));
    }
    items.extend(machine.transition_ids().filter_map(|id| enums(writer, id)).map(
        |(tokens, states)| quote!(#[must_use = "the instance is lost if this is dropped"] #tokens #states),
    ));
    items
}

/// One that needs a host, or may wait for shared data, comes twice: to block, and to be awaited.
fn functions(
    writer: &mut Writer<'_>,
    routines: &Routines,
    id: TransitionId,
    source: Option<StateId>,
) -> TokenStream {
    let Routine { path, needs } = routines.attempt(writer, id, source);
    let (machine, names, transition) = (writer.machine, writer.names, &writer.machine[id]);
    let (name, about) = (&names.transitions[id.index()], about(writer, transition));
    let next = Shape::of(writer, id).next_type(names, source.map(|state| &names.states[state.index()]));
    let is_shared = machine.has_shared_variables();
    let takes_handle = is_shared && source.is_none();
    let (receiver, token, token_type) = if source.is_some() {
        (Some(quote!(self,)), quote!(self), quote!(Self))
    } else {
        (takes_handle.then(|| quote!(shared: &Shared,)), quote!(()), quote!(()))
    };
    let role = roles::evidence(writer, transition);
    let taken = format!(
        "{OWN_NAMES} {} {}",
        if takes_handle { "shared" } else { "" },
        if role.is_some() { "role" } else { "" }
    );
    let (parameters, types): (Vec<_>, Vec<_>) = transition
        .parameters
        .iter()
        .map(|it| (names::beside(&taken, &it.field.name), writer.repr(&it.field.ty)))
        .unzip();
    let (error, conclusion) = match (&effects_of(transition)[..], source) {
        ([], None) => (quote!(::vsm::Refusal), quote!(ended.map_err(|((), stop)| stop.into_refusal()))),
        ([], Some(_)) => (quote!(::vsm::Refused<Self>), quote!(ended.map_err(EarlyExit::give_back))),
        ([only], _) => {
            let (variant, result) = (&names.effect_types[only.index()], writer.result_type(&machine[*only]));
            let error = quote!(::vsm::StepError<#token_type, #next, #result>);
            (error, quote!(step.conclude(ended, attempt, EffectResult::#variant)))
        }
        _ => (
            quote!(::vsm::StepError<#token_type, #next, EffectResult>),
            quote!(step.conclude(ended, attempt, ::std::convert::identity)),
        ),
    };
    let signature = |host: Option<TokenStream>| quote!((#receiver #host #role #(#parameters: #types),*) -> Result<#next, #error>);
    let caller = match role {
        Some(_) => Some(quote!(.by(Arc::<str>::from(role.name())))),
        None => needs.caller.then(|| quote!(.by(host.caller()))),
    };
    let takes_host = needs.asks || needs.clock || (needs.caller && role.is_none());
    if !takes_host && !is_shared {
        let (signature, step) =
            (signature(None), needs.step.then(|| quote!(&mut InFlight::default() #caller,)));
        let unread = role
            .is_some()
            .then(|| quote!(#[allow(unused_variables, reason = "having the role may be enough")]));
        return quote!(#about #[inline] #unread pub fn #name #signature {
            let ended = #path(#token, #step #(#parameters),*);
            #conclusion
        });
    }

    let copies = parameters.iter().zip(&types).map(|(name, repr)| Code::place(name, repr.clone()).owned());
    let clock = needs.clock.then(|| quote!(.at(host.now())));
    let (own_handle, handle) =
        takes_handle.then(|| (quote!(let shared = shared.clone();), quote!(&shared,))).unzip();
    let prelude = quote! {
        #own_handle
        let mut step = InFlight::default() #clock #caller;
        let attempt = move |instance, step: &mut InFlight| #path(instance, step, #handle #(#copies),*);
    };
    let [blocking, awaiting] = [quote!(Host), quote!(AsyncHost)]
        .map(|host| signature(takes_host.then(|| quote!(host: &impl #host,))));
    let async_name = &names.async_transitions[id.index()];
    let async_about = docs::doc(format!(
        "{}, {}. If the future is dropped, so is the instance.",
        docs::code(&transition.name),
        if takes_host { "with an async host" } else { "for async code" }
    ));
    let clock = writer.later_time();
    let (ended, awaited) = match (needs.asks, is_shared) {
        (true, _) => (
            quote!(drive(#token, &mut step, host, &attempt)),
            quote!(drive_async(#token, &mut step, host, &attempt).await),
        ),
        (false, true) => (
            quote!(step.attempt(#token, &attempt, #clock)),
            quote!(step.attempt_async(#token, &attempt, #clock).await),
        ),
        (false, false) => (quote!(attempt(#token, &mut step)), quote!(attempt(#token, &mut step))),
    };
    quote! {
        #about
        #[inline]
        pub fn #name #blocking { #prelude let ended = #ended; #conclusion }

        #async_about
        pub async fn #async_name #awaiting { #prelude let ended = #awaited; #conclusion }
    }
}

pub fn about(writer: &Writer<'_>, transition: &Transition) -> TokenStream {
    let machine = writer.machine;
    let targets = alternatives(transition.targets.iter().map(|target| match target {
        Target::State(state) => docs::code(&machine[*state].name),
        Target::Stay => "the same state".to_owned(),
    }));
    let reply = if transition.reply.is_some() { " Gives its reply beside the token." } else { "" };
    let parameters = docs::parameters(transition.parameters.iter().map(|it| &it.field));
    docs::described(
        &transition.doc,
        format!("Leads to {targets}. Taken {}.{reply}{parameters}", docs::trigger(machine, transition)),
    )
}

pub fn effects_of(transition: &Transition) -> Vec<EffectId> {
    let mut effects = Vec::new();
    Stmt::walk(&transition.body, &mut |stmt| match stmt.kind {
        StmtKind::Run { effect, .. } if !effects.contains(&effect) => effects.push(effect),
        _ => {}
    });
    effects
}

/// For a transition with several targets: the enum of their tokens, and the private one of their states.
pub fn enums(writer: &Writer<'_>, id: TransitionId) -> Option<(TokenStream, TokenStream)> {
    let (names, transition, shape) = (writer.names, &writer.machine[id], Shape::of(writer, id));
    if shape.targets.len() == 1 {
        return None;
    }
    let source = match transition.sources[..] {
        [only] => Shape::variant(names, Target::State(only)).clone(),
        _ => quote::format_ident!("SourceState"),
    };
    let variants: Vec<_> = shape.targets.iter().map(|&target| Shape::variant(names, target)).collect();
    let is_named = shape.targets.iter().map(|&target| target != Target::Stay);
    let tokens = variants.iter().zip(is_named.clone()).map(|(&name, is_named)| match is_named {
        true => quote!(#[doc = " It has entered this state."] #name(Established<#name>)),
        false => quote!(#[doc = " It is where it was."] #name(Established<#source>)),
    });
    let exits = variants
        .iter()
        .zip(is_named)
        .map(|(name, is_named)| if is_named { quote!(#name(#name)) } else { quote!(#name) });
    let generics = shape.is_generic.then(|| quote!(<SourceState>));
    let bound = shape.is_generic.then(|| quote!(where Self: From<Established<SourceState>>));
    let (outcome, exit) = (&names.outcomes[id.index()], &names.exits[id.index()]);
    let about = docs::doc(format!("Where {} has led.", docs::code(&transition.name)));
    let public = quote! {
        #about
        #[derive(Debug)]
        pub enum #outcome #generics { #(#tokens),* }

        impl #generics From<#outcome #generics> for State #bound {
            fn from(outcome: #outcome #generics) -> Self {
                match outcome { #(#outcome::#variants(token) => Into::into(token),)* }
            }
        }
    };
    Some((public, quote!(enum #exit { #(#exits),* })))
}
