//! `Data`, the struct that holds a whole configuration.

use std::collections::BTreeMap;

use heck::AsSnakeCase;
use vsm_core::Type;
use vsm_core::model::{PropId, RoleId, StateId};
use vsm_core::types::NumberType;
use vsm_prove::lower::Cell;

use super::Translator;
use super::names::Names;
use super::value::{Flat, field_names};
use crate::code::{Code, Kind};
use crate::model::{INTEGER, Member, Struct};

/// The field of `Data` for each cell. They follow `state`, in this order.
pub type Fields = BTreeMap<Cell, String>;

/// The configuration that a step begins with.
pub fn before() -> Code {
    Code::new(Kind::Parameter("before".to_owned()), None)
}

impl Translator<'_> {
    pub fn declare_data(&mut self) {
        let (machine, mut names) = (self.machine, Names::beside(&["state"]));
        let mut fields =
            vec![Member { name: "state".to_owned(), ty: INTEGER.to_owned(), note: String::new() }];
        for &cell in self.system.encoding.cells.keys() {
            let (ty, states) = (self.type_of(cell), self.states_with(cell).unwrap_or_default());
            let mut member = match cell {
                Cell::Variable(id) => self.member(machine[id].field.name.clone(), &ty),
                Cell::Field(id) => {
                    let mut all = machine.states.iter().flat_map(|state| &state.fields);
                    let name = all.find(|each| each.id == id).map(|each| each.field.name.clone());
                    self.member(name.unwrap_or_default(), &ty)
                }
                Cell::Prop(id) => {
                    let name = AsSnakeCase(&machine[id].name).to_string();
                    Member { name, ty: self.prop_type(id), note: "prop".to_owned() }
                }
                Cell::Clock => {
                    Member { note: "the last step's time".to_owned(), ..self.member("now".to_owned(), &ty) }
                }
                _ => {
                    Member { note: "when timers began".to_owned(), ..self.member("entered".to_owned(), &ty) }
                }
            };
            if !states.is_empty() {
                let states: Vec<&str> = states.iter().map(|&state| machine[state].name.as_str()).collect();
                member.note = format!("{} in {}", member.note, states.join(" | ")).trim().to_owned();
            }
            member.name = names.claim(&member.name);
            self.fields.insert(cell, member.name.clone());
            fields.push(member);
        }
        self.declarations.structs.push(Struct {
            name: "Data".to_owned(),
            note: "One instance of the machine.",
            fields,
        });
    }

    fn prop_type(&mut self, id: PropId) -> String {
        let prop = &self.machine[id];
        if prop.parameters.is_empty() {
            return "bool".to_owned();
        }
        self.declare_struct(&prop.name, "A prop, and the values for which it is established.", |this| {
            let flag = this.member("is_established".to_owned(), &Type::Bool);
            [vec![flag], this.members(&prop.parameters, field_names(&prop.parameters))].concat()
        })
    }

    /// Of any cell but a prop.
    pub fn type_of(&self, cell: Cell) -> Type {
        match cell {
            Cell::Variable(id) => self.machine[id].field.ty.clone(),
            Cell::Field(id) => self.system.encoding.field_types.get(&id).cloned().unwrap_or(Type::Never),
            Cell::Local(id) => self.machine[id].ty.clone(),
            Cell::Clock | Cell::Entered => Type::Number(NumberType::NOW),
            Cell::Prop(_) | Cell::Confirmed(_) => Type::Bool,
            // Only the variables that are refused bring these.
            Cell::Keys(_) | Cell::Total(_) | Cell::Census(_) => Type::Never,
        }
    }

    /// `None` for a cell that every state has.
    pub fn states_with(&self, cell: Cell) -> Option<Vec<StateId>> {
        let Cell::Field(id) = cell else { return None };
        Some(
            self.machine.state_ids().filter(|&state| self.machine[state].position_of(id).is_some()).collect(),
        )
    }

    /// The variable that says whether a step has passed a `confirm` by `role`.
    pub fn confirmed_name(&self, role: Option<RoleId>) -> String {
        match role.map(|role| (role.index(), &self.machine[role].name)) {
            None => "confirmed".to_owned(),
            Some((_, name)) if name.is_ascii() => format!("confirmed_by_{name}"),
            Some((index, _)) => format!("confirmed_by_{index}"),
        }
    }

    /// A prop is an optional record of its parameters.
    pub fn read(&self, cell: Cell) -> Flat {
        match (cell, self.frame.data.as_ref().zip(self.fields.get(&cell))) {
            (Cell::Local(id), _) => self.frame.bindings.get(&id).cloned().unwrap_or(Flat::Absent),
            (Cell::Confirmed(role), _) => Flat::Scalar(Code::mutable(&self.confirmed_name(role), None)),
            (_, None) => Flat::Absent,
            (Cell::Prop(id), Some((data, name))) => {
                let (whole, parameters) = (data.field(name, None), &self.machine[id].parameters);
                let each = parameters.iter().zip(field_names(parameters));
                let held =
                    Flat::Record(each.map(|(field, name)| Flat::field(&whole, &name, &field.ty)).collect());
                let flag = if parameters.is_empty() { whole } else { whole.field("is_established", None) };
                Flat::Option(flag, Box::new(held))
            }
            (_, Some((data, name))) => Flat::field(data, name, &self.type_of(cell)),
        }
    }

    /// Does nothing to a clock that the machine does not have.
    pub fn write(&mut self, cell: Cell, value: &Flat) {
        let Some((data, name)) = self.frame.data.as_ref().zip(self.fields.get(&cell)) else { return };
        let (place, value) = (data.field(name, None), self.construct_cell(cell, value));
        self.assign(place, value);
    }

    pub fn revoke(&mut self, prop: PropId) {
        self.assign(self.read(Cell::Prop(prop)).truth(), Code::truth(false));
    }

    fn construct_cell(&mut self, cell: Cell, value: &Flat) -> Code {
        match cell {
            Cell::Prop(id) if !self.machine[id].parameters.is_empty() => {
                let parameters = &self.machine[id].parameters;
                let (names, held) = (
                    field_names(parameters),
                    self.construct_fields(&value.truth(), &value.part(0), parameters),
                );
                let fields = names.iter().map(String::as_str).zip(held);
                Code::record(
                    &self.prop_type(id),
                    [("is_established", value.truth())].into_iter().chain(fields),
                )
            }
            _ => self.construct(value, &self.type_of(cell)),
        }
    }

    /// What `start` begins with.
    pub fn initial_data(&mut self) -> Code {
        let (machine, names) = (self.machine, self.fields.clone());
        let fields = names.iter().map(|(&cell, name)| {
            let default =
                if let Cell::Variable(id) = cell { machine[id].field.default.as_ref() } else { None };
            let value = default.map_or(Flat::Absent, |value| self.constant(value, &self.type_of(cell)));
            (name.as_str(), self.construct_cell(cell, &value))
        });
        Code::record("Data", [("state", Code::number(0))].into_iter().chain(fields))
    }

    pub fn state(&self) -> Code {
        let range = Some((0, self.machine.states.len() as i128 - 1));
        self.frame.data.as_ref().map_or(Code::number(0), |data| data.field("state", range))
    }

    pub fn is_in(&mut self, states: &[StateId]) -> Code {
        let others: Vec<_> = self.machine.state_ids().filter(|state| !states.contains(state)).collect();
        let (state, is_start) = (self.state(), self.frame.is_start);
        let mut each = |states: &[StateId]| -> Vec<Code> {
            states.iter().map(|&own| state.equals(&self.state_constant(own))).collect()
        };
        match others.len() {
            _ if is_start => Code::truth(false),
            fewer if fewer + 1 < states.len() => Code::all(each(&others).iter().map(Code::not)),
            _ => Code::any(each(states)),
        }
    }
}
