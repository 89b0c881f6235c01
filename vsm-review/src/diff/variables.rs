//! The variables that one version cannot simply copy from the other: open collections, tallies, and those that only one
//! version shares. Each is related key by key.

use vsm_core::model::VariableId;
use vsm_core::{Machine, Type, Value};
use vsm_prove::lower::Extent;

/// In each array of two, the system's part is at `OWN` and the guest's at `OTHER`.
pub const OWN: usize = 0;
pub const OTHER: usize = 1;

/// A variable of one name in both versions.
#[derive(Clone, Copy)]
pub struct Pair<'m> {
    pub ids: [VariableId; 2],
    /// `None` unless both are maps or open sets.
    pub key_types: Option<[&'m Type; 2]>,
    /// Of what is at one key, or else of the variable.
    pub value_types: [&'m Type; 2],
    /// What is at one key at first, if it has an initial value.
    pub initial: [Option<&'m Value>; 2],
    pub relation: Relation,
    /// The version that shares it, if only one does.
    pub only_shared_in: Option<usize>,
}

/// What holds of the two values at a key, whenever both versions have taken the same steps. It is assumed before a
/// step, and must be shown after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Equal,
    /// This version has all that the other has, and may have more: from longer ago, or from other instances.
    MoreIn(usize),
    None,
}

pub fn pairs<'m>(machine: &'m Machine, guest: &'m Machine, extent: Extent) -> Vec<Pair<'m>> {
    let each = machine.variable_ids().filter_map(|own| {
        let other = guest.variable_ids().find(|&other| guest[other].field.name == machine[own].field.name)?;
        let variables = [&machine[own], &guest[other]];
        let types = variables.map(|variable| &variable.field.ty);
        let only_shared_in =
            [OWN, OTHER].into_iter().find(|&it| variables[it].is_shared && !variables[1 - it].is_shared);
        if only_shared_in.is_none() && !types.iter().any(|ty| ty.is_for_variables()) {
            return None;
        }
        let [(key, value), (other_key, other_value)] = types.map(key_and_value);
        let is_comparable = key.is_some() == other_key.is_some()
            && types[OWN].as_open().is_some() == types[OTHER].as_open().is_some();
        let relation = match relation([value, other_value], only_shared_in) {
            _ if !is_comparable => Relation::None,
            // An example begins with one instance and fresh additions, where neither version has more.
            Relation::MoreIn(_) if extent.is_sample() => Relation::Equal,
            relation => relation,
        };
        let initial = variables.map(|variable| match variable.field.default.as_ref()? {
            Value::Open(open) => Some(open.initial()),
            map if variable.field.ty.map_key().is_some() => map.parts().first(),
            value => Some(value),
        });
        Some(Pair {
            ids: [own, other],
            key_types: key.zip(other_key).map(Into::into),
            value_types: [value, other_value],
            initial,
            relation,
            only_shared_in,
        })
    });
    each.collect()
}

fn key_and_value(ty: &Type) -> (Option<&Type>, &Type) {
    match ty.base() {
        Type::Open(open) => (Some(&open.key), &open.value),
        Type::Map { key, value } => (Some(key), value),
        _ => (None, ty),
    }
}

fn relation(types: [&Type; 2], only_shared_in: Option<usize>) -> Relation {
    let unit = |ty: &Type| ty.as_number().map(|number| number.unit);
    match (types.map(Type::base), only_shared_in) {
        ([Type::Tally(own), Type::Tally(other)], _) if unit(&own.amount) == unit(&other.amount) => {
            let longer =
                (own.window != other.window).then_some(if own.window > other.window { OWN } else { OTHER });
            match (longer, only_shared_in) {
                (Some(longer), Some(shared)) if longer != shared => Relation::None,
                _ => longer.or(only_shared_in).map_or(Relation::Equal, Relation::MoreIn),
            }
        }
        ([Type::Tally(_), _] | [_, Type::Tally(_)], _) => Relation::None,
        (_, None) => Relation::Equal,
        ([Type::Bool, Type::Bool], Some(shared)) => Relation::MoreIn(shared),
        ([Type::Number(own), Type::Number(other)], Some(shared)) if own.unit == other.unit => {
            Relation::MoreIn(shared)
        }
        _ => Relation::None,
    }
}

impl Pair<'_> {
    pub fn is_of_tallies(&self) -> bool {
        self.value_types[OWN].tally().is_some()
    }

    /// Whether that version has more because it alone shares the variable.
    pub fn is_added_to_by_others(&self, side: usize) -> bool {
        self.only_shared_in == Some(side) && self.relation == Relation::MoreIn(side)
    }

    /// Whether it begins at the top of its type, as a budget that is used up does. More is then a smaller value.
    pub fn counts_down(&self, side: usize) -> bool {
        match (self.initial[side], self.value_types[side].as_number()) {
            (Some(Value::Number(initial)), Some(range)) => *initial == range.max,
            (initial, _) => initial == Some(&Value::Bool(true)),
        }
    }
}
