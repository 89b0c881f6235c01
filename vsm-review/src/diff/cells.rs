//! The data that two versions have in common.

use vsm_core::Machine;
use vsm_core::model::{PropId, StateId, VariableId};
use vsm_core::types::Field;
use vsm_logic::Formula;
use vsm_prove::lower::{Cell, Symbolic};

use super::convert::{Converted, Converter};

/// A variable, field or prop that both versions have under one name, or the clock.
pub struct CommonCell<'m> {
    pub own: Cell,
    pub other: Cell,
    /// Whether both hold the same value in it, and have all of that in slots. See [`super::variables`] for the others.
    pub is_copied: bool,
    shape: Shape<'m>,
}

enum Shape<'m> {
    Value(&'m Field, &'m Field),
    Prop(&'m [Field], &'m [Field]),
    Time,
}

/// The variables, then the state's fields.
pub fn data(machine: &Machine, state: StateId) -> impl Iterator<Item = (Cell, &Field)> {
    let variables = machine.variables.iter().enumerate();
    let variables =
        variables.map(|(index, variable)| (Cell::Variable(VariableId::new(index)), &variable.field));
    variables.chain(machine[state].fields.iter().map(|shared| (Cell::Field(shared.id), &shared.field)))
}

pub fn common_cells<'m>(
    machine: &'m Machine,
    guest: &'m Machine,
    states: (StateId, StateId),
) -> Vec<CommonCell<'m>> {
    let values = data(machine, states.0).filter_map(|(own, from)| {
        let (other, to) = data(guest, states.1).find(|(_, to)| to.name == from.name)?;
        let is_copied = is_shared(machine, own) == is_shared(guest, other)
            && !from.ty.is_for_variables()
            && !to.ty.is_for_variables();
        Some(CommonCell { own, other, is_copied, shape: Shape::Value(from, to) })
    });
    let props = machine.props.iter().enumerate().filter_map(|(own, prop)| {
        let other = guest.props.iter().position(|each| each.name == prop.name)?;
        let shape = Shape::Prop(&prop.parameters, &guest.props[other].parameters);
        let [own, other] = [own, other].map(|position| Cell::Prop(PropId::new(position)));
        Some(CommonCell { own, other, is_copied: true, shape })
    });
    let times = [(Cell::Clock, have_same_clock(machine, guest)), (Cell::Entered, true)]
        .map(|(cell, is_copied)| CommonCell { own: cell, other: cell, is_copied, shape: Shape::Time });
    values.chain(props).chain(times).collect()
}

/// Where instances share data, the time of the last step is that of any instance.
pub fn have_same_clock(machine: &Machine, guest: &Machine) -> bool {
    machine.has_shared_variables() == guest.has_shared_variables()
}

fn is_shared(machine: &Machine, cell: Cell) -> bool {
    matches!(cell, Cell::Variable(id) if machine[id].is_shared)
}

/// Whether `machine` has data in that state of which `guest` has no counterpart.
pub fn has_own_data(machine: &Machine, guest: &Machine, states: (StateId, StateId)) -> bool {
    let common = common_cells(machine, guest, states);
    let count = common.iter().filter(|cell| !matches!(cell.shape, Shape::Time)).count();
    count < data(machine, states.0).count() + machine.props.len()
}

impl CommonCell<'_> {
    pub fn convert(&self, converter: &mut Converter<'_>, value: &Symbolic) -> Converted {
        match self.shape {
            Shape::Value(from, to) => converter.value(value, &from.ty, &to.ty),
            Shape::Prop(from, to) => {
                let (held, fits) = converter.record(value.part(0), from, to);
                (Symbolic::Option(value.truth(), held.into()), converter.terms.implies(value.truth(), fits))
            }
            Shape::Time => (value.clone(), Formula::TRUE),
        }
    }
}
