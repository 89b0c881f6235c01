//! Where the state and each relevant slot lie in a row of machine words.

use vsm_core::model::StateId;
use vsm_logic::Variable;

use crate::system::System;

/// Fields fill each word from its top bit down, so rows sort by state and then slot by slot.
pub struct Packing {
    pub words: usize,
    /// Zero before `start`, else one more than the state's position.
    place: Field,
    /// The relevant slots. Those that share a key are neighbours, which keeps decision diagrams small.
    pub order: Vec<(Variable, Field)>,
    by_slot: Vec<Option<Field>>,
}

/// Holds a value less `min`. One of more than 64 bits takes the whole word before `word` as well.
#[derive(Clone, Copy)]
pub struct Field {
    word: u32,
    shift: u8,
    is_wide: bool,
    mask: u64,
    min: i128,
}

impl Packing {
    pub fn new(system: &System<'_>) -> Self {
        let (mut words, mut free) = (0, 0);
        let mut allot = |(min, max): (i128, i128)| {
            let bits = (u128::BITS - max.abs_diff(min).leading_zeros()).max(1);
            let (is_wide, bits) = (bits > u64::BITS, bits.min(u64::BITS));
            if bits > free {
                (words, free) = (words + 1 + u32::from(is_wide), u64::BITS);
            }
            free -= bits;
            Field { word: words - 1, shift: free as u8, is_wide, mask: u64::MAX >> (u64::BITS - bits), min }
        };
        let place = allot((0, system.locations.len() as i128));
        let mut slots: Vec<_> = system.slots.iter().filter(|slot| slot.is_relevant).collect();
        slots.sort_by_key(|slot| &slot.key);
        let mut by_slot = vec![None; system.slots.len()];
        let mut order = Vec::new();
        for slot in slots {
            let field = allot(system.terms.range(slot.variable).unwrap_or((0, 1)));
            by_slot[slot.variable.index()] = Some(field);
            order.push((slot.variable, field));
        }
        Self { words: words as usize, place, order, by_slot }
    }

    /// `None` for an input.
    pub fn field(&self, variable: Variable) -> Option<Field> {
        self.by_slot.get(variable.index()).copied().flatten()
    }

    /// The number that [`Packing::place`] gives for the rows of a state, or for the row before `start`.
    pub fn place_of(state: Option<StateId>) -> usize {
        state.map_or(0, |state| state.index() + 1)
    }

    pub fn state_at(place: usize) -> Option<StateId> {
        place.checked_sub(1).map(StateId::new)
    }

    #[inline]
    pub fn place(&self, row: &[u64]) -> usize {
        self.place.get(row) as usize
    }

    /// The update that moves a row to `state`.
    pub fn move_to(&self, state: StateId) -> (Field, i128) {
        (self.place, Self::place_of(Some(state)) as i128)
    }
}

impl Field {
    #[inline]
    pub fn get(&self, row: &[u64]) -> i128 {
        let word = self.word as usize;
        let high = if self.is_wide { i128::from(row[word - 1]) << u64::BITS } else { 0 };
        self.min.wrapping_add(high | i128::from(row[word] >> self.shift & self.mask))
    }

    /// `value` must be within the slot's range.
    #[inline]
    pub fn set(&self, row: &mut [u64], value: i128) {
        let (word, offset) = (self.word as usize, value.wrapping_sub(self.min));
        row[word] = row[word] & !(self.mask << self.shift) | (offset as u64 & self.mask) << self.shift;
        if self.is_wide {
            row[word - 1] = (offset >> u64::BITS) as u64;
        }
        debug_assert_eq!(self.get(row), value);
    }
}
