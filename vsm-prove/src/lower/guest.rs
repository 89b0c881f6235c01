//! Lowers two machines into one arena, so that a single formula can speak of both.

use vsm_core::Machine;
use vsm_logic::Terms;

use super::encoding::written_texts;
use super::{Encoding, Extent, Identities, lower_encoded};
use crate::budget::Budget;
use crate::system::{Edge, Location, Slot, System};

/// A machine whose formulas are in the arena of another machine's [`System`], over variables of their own.
pub struct Guest<'m> {
    pub machine: &'m Machine,
    pub slots: Vec<Slot>,
    pub locations: Vec<Location>,
    pub edges: Vec<Edge>,
    pub encoding: Encoding,
}

/// Both keep time, whether or not they read the clock, and they give each text the same identity. `None` if
/// the budget ran out.
pub fn lower_with_guest<'m>(
    machine: &'m Machine,
    guest: &'m Machine,
    budget: &Budget,
) -> Option<(System<'m>, Guest<'m>)> {
    let mut terms = Terms::new();
    let (mut encoding, slots) =
        Encoding::new(machine, &mut terms, Identities::for_machines(&[machine, guest]), Extent::Whole, true);
    encoding.written.extend(written_texts(guest));
    let mut system = lower_encoded(machine, terms, encoding, slots, budget)?;

    let mut terms = std::mem::take(&mut system.terms);
    let (mut encoding, slots) =
        Encoding::new(guest, &mut terms, system.encoding.identities.clone(), Extent::Whole, true);
    encoding.written.clone_from(&system.encoding.written);
    let System { terms, slots, locations, edges, encoding, .. } =
        lower_encoded(guest, terms, encoding, slots, budget)?;
    system.terms = terms;
    system.encoding.identities.clone_from(&encoding.identities);
    Some((system, Guest { machine: guest, slots, locations, edges, encoding }))
}
