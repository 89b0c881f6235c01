//! The token, the states, and the data that an instance holds.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use vsm_core::model::{PropId, StateId};

use super::{Routines, accessor, sharing};
use crate::machine::body::{Datum, Writer};
use crate::machine::code::{part, tuple};
use crate::machine::{docs, names};

pub fn all(writer: &Writer<'_>, routines: &Routines) -> TokenStream {
    let is_shared = writer.machine.has_shared_variables();
    let handle = is_shared.then(|| quote!(shared: Shared,));
    let handle_accessor = is_shared.then(|| {
        quote! {
            /// The handle that the instance was started with.
            pub fn shared(&self) -> &Shared { &self.shared }
        }
    });
    let token = quote! {
        /// An instance that is in the state `S`. Only `start` and the transitions make one, and each
        /// transition consumes one. It owns the instance's data, and dereferences to the state.
        #[derive(Debug)]
        #[must_use = "the instance is lost if this is dropped"]
        pub struct Established<S> {
            variables: Variables,
            state: S,
            #handle
        }

        impl<S> Established<S> {
            /// The fields of the state.
            pub fn state(&self) -> &S { &self.state }

            /// The data of every state, and the props.
            pub fn variables(&self) -> &Variables { &self.variables }

            #handle_accessor
        }

        impl<S> ::std::ops::Deref for Established<S> {
            type Target = S;

            fn deref(&self) -> &S { &self.state }
        }
    };
    let states = writer.machine.state_ids().map(|id| state(writer, id));
    let props = (0..writer.machine.props.len()).map(|position| prop(writer, PropId::new(position)));
    let data = [variables(writer, routines), snapshot(writer)];
    [token, enums(writer, routines)].into_iter().chain(states).chain(data).chain(props).collect()
}

fn enums(writer: &Writer<'_>, routines: &Routines) -> TokenStream {
    let (machine, names, states) = (writer.machine, writer.names, &writer.names.states);
    let about: Vec<_> =
        machine.states.iter().map(|it| docs::doc(format!("In {}.", docs::code(&it.name)))).collect();
    let spellings = machine.states.iter().map(|state| &state.name);
    let finals = machine.states.iter().zip(states).filter(|(state, _)| state.is_final).map(|(_, name)| name);
    let fields = machine.states.iter().map(|state| {
        let fields = state.fields.iter().map(|it| names::member(&it.field.name));
        let token = if state.fields.is_empty() { quote!(_) } else { quote!(token) };
        quote!((#token) => rt::parts([#(&token.state.#fields),*]))
    });
    let props = machine.props.iter().zip(&names.held_props).map(|(prop, name)| {
        let positions = (0..prop.parameters.len()).map(part);
        let held = if prop.parameters.is_empty() { quote!(()) } else { quote!(element) };
        quote!(variables.#name.as_ref().map(|#held| rt::parts([#(&element.#positions),*])))
    });
    let own = machine.variables.iter().zip(&names.variables).filter(|(variable, _)| !variable.is_shared);
    let variables: Vec<_> = own.map(|(_, name)| name).collect();
    let data = (!variables.is_empty() || !machine.props.is_empty())
        .then(|| quote!(let variables = self.variables();));
    let is_shared = machine.has_shared_variables();
    let (copy, shared) = match is_shared {
        true => (quote!(let shared = self.shared().variables();), quote!(rt::SharedData::parts(&shared))),
        false => (quote!(), quote!(Vec::new())),
    };
    let now = if routines.use_clock() { writer.last_step(&quote!(self.variables())) } else { quote!(0) };
    let handle_accessor = is_shared.then(|| {
        quote! {
            /// The handle that the instance was started with.
            pub fn shared(&self) -> &Shared {
                match self { #(Self::#states(token) => &token.shared),* }
            }
        }
    });
    quote! {
        /// An instance in any state. It serialises as `state`, `data` and `established`, without hidden data.
        #[derive(Debug)]
        #[must_use = "the instance is lost if this is dropped"]
        pub enum State { #(#about #states(Established<#states>)),* }

        impl State {
            /// Which state it is in.
            pub fn name(&self) -> StateName {
                match self { #(Self::#states(_) => StateName::#states),* }
            }

            /// The data of every state, and the props.
            pub fn variables(&self) -> &Variables {
                match self { #(Self::#states(token) => &token.variables),* }
            }

            #handle_accessor
        }

        impl rt::Viewed for State {
            fn view(&self) -> rt::View<'_> {
                #data
                #copy
                rt::View {
                    source: &SOURCE,
                    state: self.name() as usize,
                    fields: match self { #(Self::#states #fields),* },
                    variables: rt::parts([#(&variables.#variables),*]),
                    shared: #shared,
                    props: Vec::from([#(#props),*]),
                    now: #now,
                }
            }
        }

        rt::viewed!(State);

        /// A state without its data, for labels.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum StateName { #(#about #states),* }

        impl StateName {
            /// As the machine spells it.
            pub const fn as_str(self) -> &'static str {
                match self { #(Self::#states => #spellings),* }
            }

            /// Whether an instance has ended here.
            pub fn is_final(self) -> bool {
                [#(Self::#finals),*].contains(&self)
            }
        }
    }
}

fn state(writer: &Writer<'_>, id: StateId) -> TokenStream {
    let (state, name) = (&writer.machine[id], &writer.names.states[id.index()]);
    let about = docs::described(&state.doc, if state.is_final { "A final state." } else { "A state." });
    let fields = || {
        state.fields.iter().map(|it| (names::member(&it.field.name), writer.repr(&it.field.ty), &it.field))
    };
    let declared = fields().map(|(name, repr, _)| quote!(#name: #repr));
    let accessors = fields().map(|(name, repr, field)| {
        accessor(
            &names::beside(names::token_methods(writer.machine), &field.name),
            quote!(self.#name),
            field,
            repr,
        )
    });
    let (sealed, methods) = match state.fields.is_empty() {
        true => (quote!(sealed: ()), quote!()),
        false => (quote!(), quote!(impl #name { #(#accessors)* })),
    };
    let debug = debug(name, fields().map(|(name, _, field)| (name, field.is_hidden)));
    quote! {
        #about
        pub struct #name { #(#declared,)* #sealed }

        #debug

        #methods

        impl From<Established<#name>> for State {
            fn from(token: Established<#name>) -> Self { Self::#name(token) }
        }
    }
}

/// What each instance has for itself.
pub fn own_data(writer: &Writer<'_>) -> impl Iterator<Item = Datum> {
    let variables = writer.machine.variable_ids().map(Datum::Variable).filter(|&it| !writer.is_shared(it));
    variables.chain((0..writer.machine.props.len()).map(|position| Datum::Prop(PropId::new(position))))
}

fn variables(writer: &Writer<'_>, routines: &Routines) -> TokenStream {
    let (machine, names) = (writer.machine, writer.names);
    let debug = debug_data(writer, "Variables", own_data(writer));
    let (fields, types): (Vec<_>, Vec<_>) =
        own_data(writer).map(|it| (writer.datum_name(it), writer.datum_type(it).0)).unzip();
    let times = [&names.last_step, &names.entered].into_iter().filter(|_| routines.use_clock());
    let position = sharing::checks_others(writer).then_some(&names.position).into_iter();
    let accessors = machine.variables.iter().zip(&names.variables).filter(|(it, _)| !it.is_shared);
    let accessors =
        accessors.map(|(it, name)| accessor(name, quote!(self.#name), &it.field, writer.repr(&it.field.ty)));
    let props = machine.props.iter().zip(&names.held_props).zip(&names.props).map(|((prop, name), ty)| {
        let about = docs::doc(format!(
            "The token for {}, if that is established. The instance cannot move while it is held.",
            docs::code(&prop.name)
        ));
        quote!(#about pub fn #name(&self) -> Option<::vsm::Established<#ty<'_>>> {
            Some(::vsm::Established::prove(#ty { variables: self, values: self.#name.as_ref()? }))
        })
    });
    quote! {
        /// The data of every state, and the props. It can be read, but neither changed nor copied.
        pub struct Variables { #(#fields: #types,)* #(#times: i64,)* #(#position: usize,)* sealed: () }

        #debug

        impl Variables { #(#accessors)* #(#props)* }
    }
}

fn snapshot(writer: &Writer<'_>) -> TokenStream {
    let (at, own, is_shared) = (&writer.names.at, quote!(variables), writer.machine.has_shared_variables());
    let (mut fields, mut copies) = (Vec::new(), Vec::new());
    for &datum in &writer.remembered {
        let (name, (ty, is_copy), place) =
            (writer.datum_name(datum), writer.datum_type(datum), writer.place_of(datum, &own));
        fields.push(quote!(#name: #ty));
        copies.push(if is_copy { quote!(#name: #place) } else { quote!(#name: #place.clone()) });
    }
    if writer.has_tallies() {
        let (name, place) = (&writer.names.last_step, writer.last_step(&own));
        fields.push(quote!(#name: i64));
        copies.push(quote!(#name: #place));
    }
    let (parameter, argument) = match is_shared {
        true => (quote!(shared: &SharedVariables,), quote!(&state.shared().variables(),)),
        false => (quote!(), quote!()),
    };
    let debug = debug_data(writer, "Snapshot", writer.remembered.iter().copied());
    quote! {
        /// What the machine reads under `old`, as it was at one moment.
        #[derive(Clone)]
        pub struct Snapshot { #(#fields,)* #at: Option<StateName> }

        #debug

        impl Snapshot {
            #[inline]
            #[allow(unused_variables, reason = "a machine may read nothing under `old`")]
            fn of(variables: &Variables, #parameter #at: Option<StateName>) -> Self {
                Self { #(#copies,)* #at }
            }
        }

        impl From<&State> for Snapshot {
            fn from(state: &State) -> Self { Self::of(state.variables(), #argument Some(state.name())) }
        }
    }
}

/// `Debug` without the fields that are hidden, since a refusal holds its token and is often printed.
pub fn debug(name: &Ident, fields: impl Iterator<Item = (Ident, bool)>) -> TokenStream {
    let (hidden, shown): (Vec<_>, Vec<_>) = fields.partition(|(_, is_hidden)| *is_hidden);
    let (spelling, labels) = (name.to_string(), shown.iter().map(|(name, _)| name.unraw().to_string()));
    let fields = shown.iter().map(|(name, _)| name);
    let finish = if hidden.is_empty() { quote!(finish) } else { quote!(finish_non_exhaustive) };
    quote!(impl ::std::fmt::Debug for #name {
        fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
            f.debug_struct(#spelling) #(.field(#labels, &self.#fields))* .#finish()
        }
    })
}

pub fn debug_data(writer: &Writer<'_>, name: &str, data: impl Iterator<Item = Datum>) -> TokenStream {
    debug(&format_ident!("{name}"), data.map(|it| (writer.datum_name(it).clone(), writer.is_hidden(it))))
}

fn prop(writer: &Writer<'_>, id: PropId) -> TokenStream {
    let (prop, name) = (&writer.machine[id], &writer.names.props[id.index()]);
    let about = docs::described(&prop.doc, "A prop of one instance, borrowed from it.");
    let (spelling, types) = (&prop.name, tuple(prop.parameters.iter().map(|field| writer.repr(&field.ty))));
    let accessors = prop.parameters.iter().enumerate().map(|(position, field)| {
        let position = part(position);
        accessor(
            &names::beside("variables", &field.name),
            quote!(self.values.#position),
            field,
            writer.repr(&field.ty),
        )
    });
    quote! {
        #about
        #[derive(Debug)]
        pub struct #name<'instance> {
            variables: &'instance Variables,
            values: &'instance #types,
        }

        impl #name<'_> {
            /// The data of the instance that it is established for.
            pub fn variables(&self) -> &Variables { self.variables }

            #(#accessors)*
        }

        impl ::vsm::Prop for #name<'_> {
            const NAME: &'static str = #spelling;
            type Credential = Self;
        }
    }
}
