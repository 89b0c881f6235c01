//! The items of a generated module, in the order that a reader meets them.

mod attempts;
mod host;
mod predicates;
mod roles;
mod shape;
mod sharing;
mod states;
mod stored;
mod transitions;
mod types;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
pub use shape::Shape;
use vsm_core::Machine;
use vsm_core::types::Field;

use self::attempts::Routines;
use super::body::Writer;
use super::code::Code;
use super::names::Names;
use super::repr::Repr;
use super::{Siblings, docs};

pub fn all(machine: &Machine, names: &Names, is_proved: bool, siblings: &Siblings) -> TokenStream {
    let mut writer = Writer::new(machine, names, is_proved);
    // These come first, since they decide what a `Snapshot` and the `Variables` must hold.
    let routines = Routines::new(&mut writer);
    let parts = [
        states::all(&writer, &routines),
        sharing::all(&writer),
        transitions::all(&mut writer, &routines),
        roles::all(&writer),
        host::all(&writer),
        predicates::all(&writer, &routines),
        types::all(&mut writer, siblings),
        stored::module(&writer),
    ];
    parts.into_iter().chain([writer.into_modules()]).collect()
}

/// The method `name`, which reads `place`: a copy if that is cheap, and otherwise a reference.
fn accessor(name: &Ident, place: impl ToTokens, field: &Field, repr: Repr) -> TokenStream {
    let about = docs::described(&field.doc, format!("Its type in the machine is {}.", docs::code(&field.ty)));
    let ty = match &repr {
        Repr::Text => quote!(&str),
        Repr::List(item) => quote!(&[#item]),
        other => other.as_parameter(),
    };
    let value = Code::place(place, repr).as_argument();
    quote!(#about pub fn #name(&self) -> #ty { #value })
}
