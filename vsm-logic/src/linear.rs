//! Linear combinations of atoms.

use crate::{Atom, Int};

/// A constant plus multiples of atoms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub constant: Int,
    /// In an arena's terms these are sorted by atom, with no atom twice and no zero coefficient.
    pub parts: Vec<(Atom, Int)>,
}

impl Linear {
    /// Adds `factor * other`, leaving the parts to be merged by [`Linear::normalise`].
    pub fn add_scaled(&mut self, other: &Linear, factor: &Int) {
        self.constant += &other.constant * factor;
        self.parts.extend(other.parts.iter().map(|(atom, coefficient)| (*atom, coefficient * factor)));
    }

    /// Sorts the parts, merges those of one atom and drops those that cancel.
    pub fn normalise(&mut self) {
        self.parts.sort_by_key(|(atom, _)| *atom);
        self.parts.dedup_by(|later, earlier| {
            let is_same = later.0 == earlier.0;
            if is_same {
                earlier.1 += std::mem::take(&mut later.1);
            }
            is_same
        });
        self.parts.retain(|(_, coefficient)| !coefficient.is_zero());
    }

    /// The atom, if this is one atom and nothing else.
    pub fn as_atom(&self) -> Option<Atom> {
        match self.parts.as_slice() {
            [(atom, coefficient)] if coefficient.is_one() && self.constant.is_zero() => Some(*atom),
            _ => None,
        }
    }
}
