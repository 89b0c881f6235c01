//! Each `invariant` and `reachable` as a public function.

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::model::PredicateKind;

use super::Routines;
use crate::machine::body::Writer;
use crate::machine::docs;

pub fn all(writer: &Writer<'_>, routines: &Routines) -> TokenStream {
    let (machine, names) = (writer.machine, writer.names);
    let each = machine.predicates.iter().zip(&routines.predicates).zip(&names.predicates);
    let functions = each.map(|((predicate, routine), name)| {
        let (needs, is_invariant) = (&routine.needs, predicate.kind != PredicateKind::Reachable);
        let states: Vec<_> = machine.state_ids().filter(|&state| predicate.applies_in(state)).collect();
        let or_false = needs.can_stop().then(|| quote!(.unwrap_or(false)));
        let holds = |state| {
            let call = writer.call_in_state(routine, state, &quote!(token.state), quote!());
            quote!(#call #or_false)
        };
        let (variants, anywhere) = (states.iter().map(|state| &names.states[state.index()]), holds(None));
        let each = states.iter().map(|&state| holds(Some(state)));
        let arms = match needs.fields.is_empty() {
            true => quote!(#(State::#variants(_))|* => #anywhere,),
            false => quote!(#(State::#variants(token) => #each,)*),
        };
        let is_everywhere = states.len() == machine.states.len();
        let elsewhere = (!is_everywhere).then(|| quote!(_ => #is_invariant,));
        let is_shared = machine.has_shared_variables();
        let reads_own = needs.variables || (needs.time && !is_shared);
        let reads_shared = needs.shared || (needs.time && is_shared);
        let body = match is_everywhere && needs.fields.is_empty() && (reads_own || reads_shared || needs.at) {
            true => anywhere,
            false => quote!(match state { #arms #elsewhere }),
        };
        let variables = reads_own.then(|| quote!(let variables = state.variables();));
        let shared = reads_shared.then(|| quote!(let shared = &state.shared().variables();));
        let last_step = writer.last_step(&quote!(variables));
        let time = needs.time.then(|| quote!(let step_time = #last_step;));
        let at = needs.at.then(|| quote!(let at = Some(state.name());));
        let before = needs.before.then(|| quote!(before: &Snapshot,));
        let condition = docs::code(machine.sources.quote(predicate.condition.span));
        let mut about = format!("The {} {condition}.", if is_invariant { "invariant" } else { "goal" });
        if !is_everywhere {
            about += &format!(" It is {is_invariant} in any state that it is not about.");
        }
        let about = docs::described(&predicate.doc, about);
        quote!(#about pub fn #name(#before state: &State) -> bool { #variables #shared #time #at #body })
    });
    functions.collect()
}
