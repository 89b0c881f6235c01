//! Which slots hold which part of a configuration.

use std::collections::{BTreeMap, BTreeSet};

use vsm_core::eval::Configuration;
use vsm_core::model::{ExprKind, FieldId, Pattern, PropId, StmtKind, VariableId};
use vsm_core::types::NumberType;
use vsm_core::{Machine, Type, Value};
use vsm_logic::{Assignment, Terms};

use super::identities::Identities;
use super::layout::{Layout, Leaf, Store, constant};
use super::lowering::Cell;
use super::symbolic::Symbolic;
use crate::system::{Point, Slot, System};

#[derive(Clone, Debug, Default)]
pub struct Encoding {
    /// Each cell's slots. The clock has none unless the machine looks at it: timers alone can always wait.
    pub cells: BTreeMap<Cell, Symbolic>,
    pub field_types: BTreeMap<FieldId, Type>,
    pub identities: Identities,
    /// The texts that the machine spells out.
    pub written: BTreeSet<String>,
}

impl Encoding {
    /// Declares the slots, one after another. With `keeps_time`, the clock has slots in any case.
    pub(super) fn new(machine: &Machine, terms: &mut Terms, keeps_time: bool) -> (Self, Vec<Slot>) {
        let mut encoding = Self::default();
        let mut slots = Vec::new();
        let mut add = |cell: Cell, build: &dyn Fn(&mut Layout<'_>) -> Symbolic| {
            let field = if let Cell::Field(id) = cell { Some(id) } else { None };
            let mut declare = |terms: &mut Terms, leaf: Leaf<'_>| {
                let (variable, rest) =
                    (leaf.declare(terms), leaf.range.map_or(0, |(min, max)| 0.clamp(min, max)));
                slots.push(Slot {
                    variable,
                    family: leaf.family(),
                    meaning: leaf.meaning,
                    rest,
                    field,
                    key: leaf.key.map(|key| key.value.clone()),
                    is_relevant: true,
                });
                variable
            };
            encoding.cells.entry(cell).or_insert_with(|| build(&mut Layout { terms, declare: &mut declare }));
        };
        for (index, variable) in machine.variables.iter().enumerate() {
            add(Cell::Variable(VariableId::new(index)), &|layout| {
                layout.value(&variable.field.name, &variable.field.ty, None)
            });
        }
        for shared in machine.states.iter().flat_map(|state| &state.fields) {
            add(Cell::Field(shared.id), &|layout| layout.value(&shared.field.name, &shared.field.ty, None));
            encoding.field_types.entry(shared.id).or_insert_with(|| shared.field.ty.clone());
        }
        for (index, prop) in machine.props.iter().enumerate() {
            add(Cell::Prop(PropId::new(index)), &|layout| layout.prop(&prop.name, &prop.parameters));
        }
        let mut reads_clock = keeps_time;
        machine.walk_expressions(&mut |expr| reads_clock |= matches!(expr.kind, ExprKind::Now));
        let time = Type::Number(NumberType::NOW);
        if reads_clock {
            add(Cell::Clock, &|layout| layout.value("now()", &time, None));
            if keeps_time || machine.transitions.iter().any(|transition| transition.after.is_some()) {
                add(Cell::Entered, &|layout| layout.value("entered()", &time, None));
            }
        }
        encoding.written = written_texts(machine);
        (encoding, slots)
    }
}

impl System<'_> {
    /// The slots of a configuration. Texts that the machine does not spell out get identities from `identities`,
    /// which begins as a copy of the encoding's.
    pub fn flatten(&mut self, configuration: &Configuration, identities: &mut Identities) -> Point {
        let (machine, terms) = (self.machine, &mut self.terms);
        let mut each = |terms: &mut Terms, value: &Value, ty: &Type| constant(terms, identities, value, ty);
        let mut values = Vec::new();
        for (index, (value, variable)) in configuration.variables.iter().zip(&machine.variables).enumerate() {
            values.push((Cell::Variable(VariableId::new(index)), each(terms, value, &variable.field.ty)));
        }
        for (value, shared) in configuration.fields.iter().zip(&machine[configuration.state].fields) {
            values.push((Cell::Field(shared.id), each(terms, value, &shared.field.ty)));
        }
        for (index, (held, prop)) in configuration.props.iter().zip(&machine.props).enumerate() {
            if let Some(held) = held {
                let parts =
                    held.iter().zip(&prop.parameters).map(|(value, field)| each(terms, value, &field.ty));
                values.push((
                    Cell::Prop(PropId::new(index)),
                    Symbolic::some(Symbolic::record(parts.collect())),
                ));
            }
        }
        for (cell, time) in [(Cell::Clock, configuration.now), (Cell::Entered, configuration.entered)] {
            values.push((cell, Symbolic::Number(terms.constant(time.into()))));
        }

        let mut updates = Vec::new();
        let mut store = Store { terms, slots: &self.slots, updates: &mut updates };
        for (cell, value) in &values {
            self.encoding.cells.get(cell).into_iter().for_each(|place| store.put(place, value));
        }
        let (mut point, nothing) = (self.origin(), Assignment::new());
        for (slot, update) in updates {
            point[slot.index()] = update.value(&self.terms, &mut nothing.evaluator()).unwrap_or_default();
        }
        point
    }
}

/// A text that this misses only makes proofs about formats less sharp.
pub(super) fn written_texts(machine: &Machine) -> BTreeSet<String> {
    let mut values: Vec<&Value> = machine.constants.iter().map(|constant| &constant.value).collect();
    values.extend(machine.variables.iter().filter_map(|variable| variable.field.default.as_ref()));
    let mut patterns: Vec<&Pattern> = Vec::new();
    machine.walk_expressions(&mut |expr| match &expr.kind {
        ExprKind::Literal(value) => values.push(value),
        ExprKind::Match(_, arms) => patterns.extend(arms.iter().map(|arm| &arm.pattern)),
        _ => {}
    });
    machine.walk_statements(&mut |stmt| {
        if let StmtKind::Match(_, arms) = &stmt.kind {
            patterns.extend(arms.iter().map(|arm| &arm.pattern));
        }
    });
    while let Some(pattern) = patterns.pop() {
        match pattern {
            Pattern::Literal(value) => values.push(value),
            Pattern::Or(alternatives) => patterns.extend(alternatives),
            Pattern::Some(inner) => patterns.push(inner),
            _ => {}
        }
    }
    let mut texts = BTreeSet::new();
    while let Some(value) = values.pop() {
        match value {
            Value::Text(text) => drop(texts.insert(text.to_string())),
            Value::Option(held) => values.extend(held.as_deref()),
            _ => values.extend(value.parts()),
        }
    }
    texts
}
