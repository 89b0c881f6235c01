//! Evidence of the roles that a machine declares.

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::model::Transition;
use vsm_core::show::alternatives;

use crate::machine::body::Writer;
use crate::machine::{docs, names};

pub fn all(writer: &Writer<'_>) -> TokenStream {
    let each = writer.names.roles.iter().map(|(roles, name)| {
        let roles: Vec<_> = roles.iter().map(|&role| &writer.machine[role].name).collect();
        let spelling = alternatives(roles.iter().map(|role| format!("`{role}`")));
        let about = docs::doc(format!(
            "The fact that a caller has the role {spelling}. `Caller::in_role` establishes it."
        ));
        quote! {
            #about
            #[derive(Debug)]
            pub enum #name {}

            impl ::vsm::Prop for #name {
                const NAME: &'static str = #spelling;
                type Credential = ::vsm::Checked<Self>;
            }

            impl ::vsm::Predicate for #name {
                type Subject = ::vsm::Caller;

                fn holds(subject: &::vsm::Caller) -> bool { #(subject.has_role(#roles))||* }
            }
        }
    });
    each.collect()
}

/// The parameter `role`, if the transition demands one.
pub fn evidence(writer: &Writer<'_>, transition: &Transition) -> Option<TokenStream> {
    let name = writer.names.roles.get(&names::demanded_roles(transition)?)?;
    Some(quote!(role: &::vsm::Established<#name>,))
}
