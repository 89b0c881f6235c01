//! The handle to a machine's shared variables, and what a step does to take its turn at them.

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::model::{StateId, TransitionId};

use super::accessor;
use super::states::{debug_data, own_data};
use super::transitions::effects_of;
use crate::machine::body::{Datum, Routine, SharedAccess, Writer, shared_accesses};
use crate::machine::code::{Code, index};
use crate::machine::names;

pub fn all(writer: &Writer<'_>) -> TokenStream {
    let (machine, names) = (writer.machine, writer.names);
    if !machine.has_shared_variables() {
        return quote!();
    }
    let ids: Vec<_> = machine.variable_ids().filter(|&id| machine[id].is_shared).collect();
    let fields: Vec<_> = ids.iter().map(|id| &names.variables[id.index()]).collect();
    let types: Vec<_> = ids.iter().map(|&id| writer.repr(&machine[id].field.ty)).collect();
    let values = ids.iter().map(|&id| writer.initial_value(&machine[id].field));
    let accessors = ids.iter().zip(&fields).zip(&types);
    let accessors = accessors
        .map(|((&id, name), repr)| accessor(name, quote!(self.#name), &machine[id].field, repr.clone()));
    let copies = types.iter().map(|repr| (!repr.is_copy()).then(|| quote!(.clone())));
    let debug = debug_data(writer, "SharedVariables", ids.iter().copied().map(Datum::Variable));
    let (positions, last_step) = ((0..ids.len()).map(index), &names.last_step);
    quote! {
        /// The `shared` variables of all the instances that are started with this handle. A clone is a handle to the
        /// same data, and may be used on any thread.
        #[derive(Clone)]
        pub struct Shared(Arc<rt::Store<SharedVariables>>);

        impl Shared {
            /// New data, with each variable at its initial value.
            pub fn new() -> Self {
                Self(Arc::new(rt::Store::new(SharedVariables { #(#fields: #values,)* #last_step: 0 })))
            }

            /// A copy of the data as the last step left it.
            pub fn variables(&self) -> SharedVariables { self.0.read() }
        }

        impl Default for Shared {
            fn default() -> Self { Self::new() }
        }

        impl ::std::fmt::Debug for Shared {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_struct("Shared").finish_non_exhaustive()
            }
        }

        /// The shared variables at one moment, to be read. No step can be taken on a copy.
        #[derive(Clone)]
        pub struct SharedVariables { #(#fields: #types,)* #last_step: i64 }

        #debug

        impl SharedVariables { #(#accessors)* }

        impl rt::SharedData for SharedVariables {
            fn source() -> &'static ::vsm::Source { &SOURCE }

            fn parts(&self) -> Vec<::std::boxed::Box<dyn rt::Encode>> {
                ::std::vec![#(::std::boxed::Box::new(self.#fields #copies)),*]
            }

            fn from_parts(entry_value: &rt::Parts<'_>) -> Option<Self> {
                Some(Self { #(#fields: entry_value.get(#positions)?,)* #last_step: 0 })
            }
        }

        rt::shared_data!(SharedVariables);
    }
}

/// Whether a step must check the invariants of the other instances, because no proof says that it keeps them.
pub fn checks_others(writer: &Writer<'_>) -> bool {
    !writer.is_proved && writer.machine.predicates.iter().any(|predicate| predicate.binds_others)
}

/// A function that copies an instance in `state` into an `rt::Check`, which calls `invariants`.
pub fn instance_check(
    writer: &mut Writer<'_>,
    id: StateId,
    invariants: &Routine,
    has_clock: bool,
) -> TokenStream {
    let (state, names) = (&writer.machine[id], writer.names);
    let times = [&names.last_step, &names.entered].into_iter().filter(|_| has_clock);
    let data = own_data(writer).map(|datum| writer.datum_name(datum)).chain(times).chain([&names.position]);
    let fields = state.fields.iter().map(|it| names::member(&it.field.name));
    let (name, sealed) = (&names.states[id.index()], state.fields.is_empty().then(|| quote!(sealed: ())));
    let (path, context) = (&invariants.path, invariants.needs.context(false).1);
    let before = (invariants.needs.before)
        .then(|| quote!(let before = &Snapshot::of(variables, earlier, Some(StateName::#name));));
    let rest = quote!((variables: &Variables, state: &#name) -> rt::Check<SharedVariables> {
        let variables = Variables { #(#data: variables.#data.clone(),)* sealed: () };
        let state = #name { #(#fields: state.#fields.clone(),)* #sealed };
        ::std::boxed::Box::new(move |earlier: &SharedVariables, shared: &SharedVariables, step_time: i64| {
            let variables = &variables;
            #before
            #path(#context &state).map_err(EarlyExit::into_refusal)
        })
    });
    writer.define("checks", &names::snake(&state.name, "state"), rest)
}

/// The parts of an attempt that deal with shared data. All are empty for a machine that has none.
#[derive(Default)]
pub struct Locking {
    /// The handle, which `start` is given.
    pub parameter: Option<TokenStream>,
    pub lock: TokenStream,
    pub check_others: Option<TokenStream>,
    /// For an attempt that has stopped, perhaps to run its effect.
    pub hold: Option<TokenStream>,
}

impl Locking {
    pub fn of(writer: &mut Writer<'_>, id: TransitionId, source: Option<StateId>) -> Self {
        if !writer.machine.has_shared_variables() {
            return Self::default();
        }
        let (footprint, is_start, position) =
            (footprint(writer, id, source), source.is_none(), &writer.names.position);
        let effects = effects_of(&writer.machine[id]);
        let questions = effects.iter().map(|effect| &writer.names.effect_types[effect.index()]);
        let handle = (!is_start).then(|| quote!(let handle = token.shared.clone();));
        let earlier = checks_others(writer)
            .then(|| quote!(let earlier = &<SharedVariables as ::std::clone::Clone>::clone(shared);));
        Self {
            parameter: is_start.then(|| quote!(handle: &Shared,)),
            lock: quote! {
                #handle
                let footprint = &#footprint;
                let mut locked = match step.lock(&handle.0, footprint) {
                    Ok(locked) => locked,
                    Err(stop) => return Err((token, stop)),
                };
                let rt::Contents { variables: shared, instances } = &mut *locked;
                #earlier
            },
            check_others: checks_others(writer)
                .then(|| quote!(instances.check_others(variables.#position, earlier, shared, step.now())?;)),
            hold: (!effects.is_empty()).then(|| {
                quote!(if let EarlyExit::Ask(#(HostQuestion::#questions(_))|*) = &stop {
                    step.hold(&handle.0, footprint);
                })
            }),
        }
    }
}

/// An array of `rt::Access`.
fn footprint(writer: &mut Writer<'_>, id: TransitionId, source: Option<StateId>) -> TokenStream {
    let machine = writer.machine;
    let arguments = (machine[id].parameters.iter())
        .map(|it| Code::place(names::local(&it.field.name), writer.repr(&it.field.ty)).as_argument());
    let arguments = quote!(#(#arguments),*);
    let accesses = shared_accesses(machine, id, writer.is_proved).into_iter();
    let accesses = accesses.map(|SharedAccess { variable, key, is_write }| {
        let (name, kind) =
            (&machine[variable].field.name, if is_write { quote!(write) } else { quote!(read) });
        let key = key.map(|key| {
            let routine = writer.known_key(id, variable, &key);
            let variables = routine.needs.variables.then(|| quote!(let variables = &token.variables;));
            let call = writer.call_in_state(&routine, source, &quote!(token.state), arguments.clone());
            quote!(.at(&{ #variables #call }))
        });
        quote!(rt::Access::#kind(#name) #key)
    });
    quote!([#(#accesses),*])
}
