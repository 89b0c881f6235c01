//! The module `stored`: tokens for instances that a toolbox keeps.
//!
//! Its items have the names of those in the machine's own module, and hide them. A token here is a view of one
//! revision, and proves nothing by itself: the engine decides each step.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use vsm_core::model::{StateId, Target, TransitionId};
use vsm_core::types::Field;

use super::states::debug;
use super::{Shape, accessor, roles, transitions};
use crate::machine::body::Writer;
use crate::machine::code::index;
use crate::machine::repr::Repr;
use crate::machine::{docs, names};

/// What the bodies of its functions have a use for.
const OWN_NAMES: &str = "arguments client found role";

pub fn module(writer: &Writer<'_>) -> TokenStream {
    let (machine, names) = (writer.machine, writer.names);
    let (states, handle, revision, caught) = (&names.states, &names.handle, &names.revision, &names.caught);
    let about = machine.states.iter().map(|it| docs::doc(format!("In {}.", docs::code(&it.name))));
    let views = machine.state_ids().map(|id| state(writer, id));
    let is_called = |id: &TransitionId| machine[*id].after.is_none();
    let methods = machine.state_ids().filter_map(|state| {
        let called = machine.transitions_from(state).filter(is_called);
        let (name, methods) =
            (&states[state.index()], Vec::from_iter(called.map(|id| call(writer, id, Some(state)))));
        (!methods.is_empty()).then(|| quote!(impl Established<#name> { #(#methods)* }))
    });
    let outcomes =
        machine.transition_ids().filter(is_called).filter_map(|id| Some(transitions::enums(writer, id)?.0));
    let (start, find, variables) = (call(writer, TransitionId::START, None), find(writer), variables(writer));
    quote! {
        /// The same machine, for instances that a toolbox keeps in its store.
        pub mod stored {
            use super::*;

            #start

            /// The instance with this handle. `None` also if the client's caller may not reach it.
            pub async fn load(client: &::vsm::Client, handle: &str) -> Result<Option<State>, ::vsm::Error> {
                rt::load(client, &SOURCE, handle).await?.map(|found| found.loaded()).transpose()
            }

            #find

            /// An instance as it was at one revision, in the state `S`. A call on it is refused as a conflict once
            /// the instance has moved on.
            #[derive(Clone, Debug)]
            pub struct Established<S> {
                place: rt::Place,
                variables: Variables,
                state: S,
            }

            impl<S> Established<S> {
                /// What `load` takes, and tools call `instance`.
                pub fn #handle(&self) -> &str { self.place.handle() }

                /// How many steps the instance had taken.
                pub fn #revision(&self) -> i64 { self.place.revision() }

                /// What the caller may know of the host's error, if the step that gave this token went through a `catch`.
                pub fn #caught(&self) -> Option<&str> { self.place.caught() }

                /// The fields of the state.
                pub fn state(&self) -> &S { &self.state }

                /// The data of every state, and the props.
                pub fn variables(&self) -> &Variables { &self.variables }
            }

            impl<S> ::std::ops::Deref for Established<S> {
                type Target = S;

                fn deref(&self) -> &S { &self.state }
            }

            impl<S: rt::Stored> rt::Stored for Established<S> {
                fn of(found: &rt::Found) -> Option<Self> {
                    Some(Self { state: found.read()?, variables: found.read()?, place: found.place() })
                }
            }

            /// An instance in any state.
            #[derive(Clone, Debug)]
            pub enum State { #(#about #states(Established<#states>)),* }

            impl State {
                /// Which state it is in.
                pub fn name(&self) -> StateName {
                    match self { #(Self::#states(_) => StateName::#states),* }
                }

                /// What `load` takes, and tools call `instance`.
                pub fn handle(&self) -> &str {
                    match self { #(Self::#states(token) => token.place.handle()),* }
                }

                /// The data of every state, and the props.
                pub fn variables(&self) -> &Variables {
                    match self { #(Self::#states(token) => &token.variables),* }
                }
            }

            impl rt::Stored for State {
                fn of(found: &rt::Found) -> Option<Self> {
                    None #(.or_else(|| found.read().map(Self::#states)))*
                }
            }

            #(#views)*
            #variables
            #(#methods)*
            #(#outcomes)*
        }
    }
}

/// One part of a view: its name in the struct, its accessor's, and how it is read from `found`.
struct Part<'m> {
    member: Ident,
    method: Ident,
    field: &'m Field,
    read: TokenStream,
}

/// A struct with a method for each part. `more` are further fields, their values and their methods.
fn view(
    writer: &Writer<'_>,
    name: &Ident,
    parts: &[Part<'_>],
    first: TokenStream,
    more: [TokenStream; 3],
) -> TokenStream {
    let repr = |field: &Field| match field.is_hidden {
        true => Repr::Option(Box::new(writer.repr(&field.ty))),
        false => writer.repr(&field.ty),
    };
    let (members, types) =
        (Vec::from_iter(parts.iter().map(|it| &it.member)), parts.iter().map(|it| repr(it.field)));
    let values = parts
        .iter()
        .map(|Part { field, read, .. }| if field.is_hidden { quote!(#read?) } else { quote!(#read??) });
    let accessors = parts
        .iter()
        .map(|Part { member, method, field, .. }| accessor(method, quote!(self.#member), field, repr(field)));
    let (debug, [fields, more_values, methods]) =
        (debug(name, parts.iter().map(|it| (it.member.clone(), it.field.is_hidden))), more);
    quote! {
        #[derive(Clone)]
        #[non_exhaustive]
        pub struct #name { #(#members: #types,)* #fields }

        #debug

        impl #name { #(#accessors)* #methods }

        impl rt::Stored for #name {
            #[allow(unused_variables, reason = "it may have no data")]
            fn of(found: &rt::Found) -> Option<Self> { #first Some(Self { #(#members: #values,)* #more_values }) }
        }
    }
}

fn state(writer: &Writer<'_>, id: StateId) -> TokenStream {
    let (state, name, position) = (&writer.machine[id], &writer.names.states[id.index()], index(id.index()));
    let parts = state.fields.iter().enumerate().map(|(at, it)| {
        let (field, at) = (&it.field, index(at));
        let method = names::beside(names::token_methods(writer.machine), &field.name);
        Part { member: names::member(&field.name), method, field, read: quote!(found.field(#position, #at)) }
    });
    let about =
        docs::described(&state.doc, "A state. A hidden field is `None` unless the caller may see it.");
    let view =
        view(writer, name, &Vec::from_iter(parts), quote!(found.in_state(#position)?;), Default::default());
    quote! {
        #about
        #view

        impl From<Established<#name>> for State {
            fn from(token: Established<#name>) -> Self { Self::#name(token) }
        }
    }
}

fn variables(writer: &Writer<'_>) -> TokenStream {
    let (machine, names) = (writer.machine, writer.names);
    let all = machine.variables.iter().zip(&names.variables).enumerate();
    let parts = all.filter(|(_, (it, _))| !it.field.ty.is_for_variables()).map(|(at, (it, name))| {
        let at = index(at);
        Part {
            member: name.clone(),
            method: name.clone(),
            field: &it.field,
            read: quote!(found.variable(#at)),
        }
    });
    let ([mut fields, mut values, mut methods], mut props) =
        (<[TokenStream; 3]>::default(), TokenStream::new());
    for (position, ((prop, held), name)) in
        machine.props.iter().zip(&names.held_props).zip(&names.props).enumerate()
    {
        let position = index(position);
        let parts = prop.parameters.iter().enumerate().map(|(at, field)| {
            let (member, at) = (names::member(&field.name), index(at));
            Part { method: member.clone(), member, field, read: quote!(found.parameter(#position, #at)) }
        });
        let (about, view) = (
            docs::described(&prop.doc, "A prop."),
            view(writer, name, &Vec::from_iter(parts), quote!(), Default::default()),
        );
        props.extend(quote!(#about #view));
        fields.extend(quote!(#held: Option<#name>,));
        values.extend(quote!(#held: found.prop(#position)?,));
        methods.extend(quote!(#[doc = " The prop, if it is established."] pub fn #held(&self) -> Option<&#name> { self.#held.as_ref() }));
    }
    let view = view(
        writer,
        &format_ident!("Variables"),
        &Vec::from_iter(parts),
        quote!(),
        [fields, values, methods],
    );
    quote! {
        /// The data of every state, and the props, without open collections and tallies. A hidden variable is `None`
        /// unless the caller may see it.
        #view

        #props
    }
}

fn find(writer: &Writer<'_>) -> Option<TokenStream> {
    let keys = writer.machine.variables.iter().filter(|it| it.is_key).map(|it| &it.field);
    let (names, types): (Vec<_>, Vec<_>) =
        keys.map(|it| (names::beside(OWN_NAMES, &it.name), writer.repr(&it.ty))).unzip();
    (!names.is_empty()).then(|| {
        quote! {
            /// The instance with this key. `None` also if the client's caller may not reach it.
            pub async fn find(client: &::vsm::Client, #(#names: #types),*) -> Result<Option<State>, ::vsm::Error> {
                let arguments = rt::key(&SOURCE, &[#(&#names),*])?;
                rt::find(client, &SOURCE, arguments).await?.map(|found| found.loaded()).transpose()
            }
        }
    })
}

fn call(writer: &Writer<'_>, id: TransitionId, source: Option<StateId>) -> TokenStream {
    let (machine, names, shape) = (writer.machine, writer.names, Shape::of(writer, id));
    let (transition, name, position) = (&machine[id], &names.transitions[id.index()], index(id.index()));
    let parameters = transition
        .parameters
        .iter()
        .map(|it| (names::beside(OWN_NAMES, &it.field.name), writer.repr(&it.field.ty)));
    let (parameters, types): (Vec<_>, Vec<_>) = parameters.unzip();
    let role = roles::evidence(writer, transition);
    let caller = if role.is_some() { quote!(Some(role)) } else { quote!(None) };
    let (receiver, step) = match source {
        Some(_) => (quote!(self), quote!(self.place.call(#position, #caller, arguments))),
        None => (quote!(client: &::vsm::Client), quote!(rt::start(client, &SOURCE, #caller, arguments))),
    };
    // The instance that has the key already may be in any state.
    let may_resume = source.is_none() && machine.variables.iter().any(|it| it.is_key);
    let (mut next, mut token) =
        (shape.next_type(names, source.map(|state| &names.states[state.index()])), quote!(found.read()));
    if may_resume {
        next = quote!(State);
    } else {
        if shape.targets.len() > 1 {
            let (outcome, variants) = (
                &names.outcomes[id.index()],
                shape.targets.iter().map(|&it: &Target| Shape::variant(names, it)),
            );
            token = quote!(None #(.or_else(|| found.read().map(#outcome::#variants)))*);
        }
        match &shape.reply {
            Some(reply) if reply.is_certain => token = quote!(#token.zip(found.reply(#position))),
            Some(_) => token = quote!(#token.zip(found.optional_reply(#position))),
            None => {}
        }
    }
    let result = if may_resume { quote!(found.loaded()) } else { quote!(found.taken(#token)) };
    let about = transitions::about(writer, transition);
    quote! {
        #about
        pub async fn #name(#receiver, #role #(#parameters: #types),*) -> Result<#next, ::vsm::Error> {
            let arguments = rt::arguments(&SOURCE, #position, &[#(&#parameters),*])?;
            let found = #step.await?;
            #result
        }
    }
}
