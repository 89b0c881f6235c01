//! The token, the states, and the data that an instance holds.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use vsm_core::model::{PropId, StateId, VariableId};

use super::{Routines, accessor};
use crate::machine::body::{Datum, Writer};
use crate::machine::code::{part, tuple};
use crate::machine::{docs, names};

pub fn all(writer: &Writer<'_>, routines: &Routines) -> TokenStream {
    let token = quote! {
        /// An instance that is in the state `S`. Only `start` and the transitions make one, and each
        /// transition consumes one. It owns the instance's data, and dereferences to the state.
        #[derive(Debug)]
        #[must_use = "the instance is lost if this is dropped"]
        pub struct Established<S> {
            variables: Variables,
            state: S,
        }

        impl<S> Established<S> {
            /// The fields of the state.
            pub fn state(&self) -> &S { &self.state }

            /// The data of every state, and the props.
            pub fn variables(&self) -> &Variables { &self.variables }
        }

        impl<S> ::std::ops::Deref for Established<S> {
            type Target = S;

            fn deref(&self) -> &S { &self.state }
        }
    };
    let states = writer.machine.state_ids().map(|id| state(writer, id));
    let props = (0..writer.machine.props.len()).map(|position| prop(writer, PropId::new(position)));
    let data = [variables(writer, routines), snapshot(writer)];
    [token, enums(writer)].into_iter().chain(states).chain(data).chain(props).collect()
}

fn enums(writer: &Writer<'_>) -> TokenStream {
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
    let variables = &names.variables;
    let data = (!variables.is_empty() || !machine.props.is_empty())
        .then(|| quote!(let variables = self.variables();));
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
        }

        impl rt::Viewed for State {
            fn view(&self) -> rt::View<'_> {
                #data
                rt::View {
                    source: &SOURCE,
                    state: self.name() as usize,
                    fields: match self { #(Self::#states #fields),* },
                    variables: rt::parts([#(&variables.#variables),*]),
                    props: Vec::from([#(#props),*]),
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
        accessor(&names::beside("state variables", &field.name), quote!(self.#name), field, repr)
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

fn variables(writer: &Writer<'_>, routines: &Routines) -> TokenStream {
    let (machine, names) = (writer.machine, writer.names);
    let variables = (0..machine.variables.len()).map(|position| Datum::Variable(VariableId::new(position)));
    let data = variables.chain((0..machine.props.len()).map(|position| Datum::Prop(PropId::new(position))));
    let debug = debug_data(writer, "Variables", data.clone());
    let (fields, types): (Vec<_>, Vec<_>) =
        data.map(|it| (writer.datum_name(it), writer.datum_type(it).0)).unzip();
    let times = [&names.last_step, &names.entered].into_iter().filter(|_| routines.use_clock());
    let accessors = machine.variables.iter().zip(&names.variables);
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
        pub struct Variables { #(#fields: #types,)* #(#times: i64,)* sealed: () }

        #debug

        impl Variables { #(#accessors)* #(#props)* }
    }
}

fn snapshot(writer: &Writer<'_>) -> TokenStream {
    let (fields, at): (Vec<_>, _) =
        (writer.remembered.iter().map(|&it| writer.datum_name(it)).collect(), &writer.names.at);
    let (types, copies): (Vec<_>, Vec<_>) = (writer.remembered.iter().map(|&it| writer.datum_type(it)))
        .map(|(ty, is_copy)| (ty, (!is_copy).then(|| quote!(.clone()))))
        .unzip();
    let variables = if fields.is_empty() { quote!(_) } else { quote!(variables) };
    let debug = debug_data(writer, "Snapshot", writer.remembered.iter().copied());
    quote! {
        /// What the machine reads under `old`, as it was at one moment.
        #[derive(Clone)]
        pub struct Snapshot { #(#fields: #types,)* #at: Option<StateName> }

        #debug

        impl Snapshot {
            #[inline]
            fn of(#variables: &Variables, #at: Option<StateName>) -> Self {
                Self { #(#fields: variables.#fields #copies,)* #at }
            }
        }

        impl From<&State> for Snapshot {
            fn from(state: &State) -> Self { Self::of(state.variables(), Some(state.name())) }
        }
    }
}

/// `Debug` without the fields that are hidden, since a refusal holds its token and is often printed.
fn debug(name: &Ident, fields: impl Iterator<Item = (Ident, bool)>) -> TokenStream {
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

fn debug_data(writer: &Writer<'_>, name: &str, data: impl Iterator<Item = Datum>) -> TokenStream {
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
