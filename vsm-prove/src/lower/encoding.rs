//! Which slots hold which part of a configuration.

use std::collections::{BTreeMap, BTreeSet};

use vsm_core::eval::Configuration;
use vsm_core::model::{ExprKind, FieldId, Pattern, PropId, StateId, StmtKind, TotalId, VariableId};
use vsm_core::types::{Field, NumberType, Unit};
use vsm_core::{Machine, Type, Value};
use vsm_logic::{Formula, Term, Terms, Variable};

use super::identities::Identities;
use super::layout::{Layout, Leaf};
use super::lowering::Cell;
use super::symbolic::Symbolic;
use crate::system::Slot;

/// Which of a machine's runs a system has. The two differ only where a machine has open collections, tallies,
/// shared variables, or functions that formulas cannot compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    /// Every run, and perhaps more. What is proved of it is proved of the machine.
    #[default]
    Whole,
    /// The runs with at most so many instances, keys of each type, and different times in each tally. It is for
    /// finding runs, and proves nothing.
    Sample(usize),
    /// Like `Whole`, but a list that can be longer than this is an [`Outline`](super::Outline).
    Outline(usize),
    /// Like `Sample`, and no list is longer than this either.
    Short(usize),
}

#[derive(Clone, Debug, Default)]
pub struct Encoding {
    pub extent: Extent,
    /// Each cell's slots. The clock has none unless the machine looks at it: timers alone can always wait.
    pub cells: BTreeMap<Cell, Symbolic>,
    pub field_types: BTreeMap<FieldId, Type>,
    pub identities: Identities,
    /// The texts that the machine spells out.
    pub written: BTreeSet<String>,
    /// The formulas that stand for a test of a text, each with that text's identity and the pattern.
    pub text_tests: BTreeMap<Formula, (Term, String)>,
    /// The different key types of the open collections, and each collection's position among them.
    pub key_types: Vec<Type>,
    pub key_type_of: BTreeMap<VariableId, usize>,
    /// The machine's own come first, in their order.
    pub totals: Vec<KeyTotal>,
    pub censuses: Vec<Census>,
    /// Guesses that bound a shared number by the census of what instances hold of it.
    pub holdings: Vec<Formula>,
    /// The slots of the followed keys' values.
    pub entry_slots: BTreeSet<Variable>,
    /// For each datum that can be a followed key, that it is. They are a source of guesses.
    pub key_tests: Vec<Formula>,
    /// In a sample, the instances besides the first.
    pub others: Vec<OtherInstance>,
    pub compared: Option<super::Compared>,
}

/// A sum over the keys of an open collection.
#[derive(Clone, Debug)]
pub struct KeyTotal {
    pub variable: VariableId,
    pub share: Share,
    /// The least and the most that one key adds.
    pub each: (i128, i128),
}

#[derive(Clone, Copy, Debug)]
pub enum Share {
    Written(TotalId),
    /// For lemmas only. It is over the slots of the followed key's value.
    Guessed(Term),
}

/// A sum over the instances that are in some states. It is for lemmas only.
#[derive(Clone, Debug)]
pub struct Census {
    pub states: Vec<StateId>,
    /// What one instance adds, over the followed instance's slots.
    pub share: Term,
    pub each: (i128, i128),
    /// If only the instances that hold the followed key count: where they hold it, and the key's type.
    pub key: Option<(Reading, usize)>,
}

/// A value that is made of an instance's own data, as it stands.
#[derive(Clone, Debug)]
pub enum Reading {
    Cell(Cell),
    /// A struct's field, or what an option holds.
    Part(Box<Reading>, usize),
    Struct(Vec<Reading>),
}

#[derive(Clone, Debug)]
pub struct OtherInstance {
    /// The position of its state plus one, or zero until it starts.
    pub state: Symbolic,
    pub cells: BTreeMap<Cell, Symbolic>,
}

impl Reading {
    pub fn value_in(&self, machine: &Machine, configuration: &Configuration) -> Option<Value> {
        match self {
            &Self::Cell(Cell::Field(id)) => {
                configuration.fields.get(machine[configuration.state].position_of(id)?).cloned()
            }
            Self::Cell(Cell::Variable(id)) => configuration.variables.get(id.index()).cloned(),
            Self::Cell(_) => None,
            Self::Part(whole, position) => match whole.value_in(machine, configuration)? {
                Value::Option(held) => held.as_deref().cloned(),
                whole => whole.parts().get(*position).cloned(),
            },
            Self::Struct(fields) => {
                let values = fields.iter().map(|field| field.value_in(machine, configuration));
                values.collect::<Option<Vec<_>>>().map(Value::items)
            }
        }
    }
}

impl Extent {
    pub fn is_sample(self) -> bool {
        matches!(self, Self::Sample(_) | Self::Short(_))
    }

    /// How many keys of each type, and batches of each tally, have slots.
    pub fn size(self) -> usize {
        if let Self::Sample(size) | Self::Short(size) = self { size } else { 1 }
    }

    /// Whether a list of this type is an outline.
    pub fn outlines(self, ty: &Type) -> bool {
        matches!((self, ty.base()), (Self::Outline(longest), Type::List { max, .. }) if *max > longest)
    }
}

/// An encoding whose slots are being declared, one after another.
pub(super) struct Declarations<'d> {
    pub machine: &'d Machine,
    pub terms: &'d mut Terms,
    pub encoding: Encoding,
    pub slots: Vec<Slot>,
}

impl Encoding {
    /// With `keeps_time`, the clock has slots in any case.
    pub(super) fn new(
        machine: &Machine,
        terms: &mut Terms,
        identities: Identities,
        extent: Extent,
        keeps_time: bool,
    ) -> (Self, Vec<Slot>) {
        let identities = Identities { extent, ..identities };
        let encoding = Self { extent, identities, written: written_texts(machine), ..Self::default() };
        let mut all = Declarations { machine, terms, encoding, slots: Vec::new() };
        all.variables();
        for shared in machine.states.iter().flat_map(|state| &state.fields) {
            all.encoding.field_types.entry(shared.id).or_insert_with(|| shared.field.ty.clone());
            all.add(Cell::Field(shared.id));
        }
        (0..machine.props.len()).for_each(|index| all.add(Cell::Prop(PropId::new(index))));
        let mut reads_clock = keeps_time || machine.variables.iter().any(|it| it.field.ty.tally().is_some());
        machine.walk_expressions(&mut |expr| reads_clock |= matches!(expr.kind, ExprKind::Now));
        if reads_clock {
            all.add(Cell::Clock);
            if keeps_time || machine.transitions.iter().any(|transition| transition.after.is_some()) {
                all.add(Cell::Entered);
            }
        }
        all.totals();
        if !extent.is_sample() {
            all.note_keys();
        }
        if machine.has_shared_variables() {
            if extent.is_sample() { all.other_instances() } else { all.censuses() }
        }
        (all.encoding, all.slots)
    }

    pub fn totals_of(&self, variable: VariableId) -> Vec<usize> {
        (0..self.totals.len()).filter(|&total| self.totals[total].variable == variable).collect()
    }

    /// Whether each instance has a value of its own for the cell.
    pub fn is_own(&self, machine: &Machine, cell: Cell) -> bool {
        match cell {
            Cell::Variable(id) => !machine[id].is_shared,
            Cell::Total(total) => !machine[self.totals[total].variable].is_shared,
            Cell::Clock => !machine.has_shared_variables(),
            Cell::Keys(_) | Cell::Census(_) => false,
            Cell::Field(_) | Cell::Prop(_) | Cell::Entered | Cell::Local(_) | Cell::Confirmed(_) => true,
        }
    }

    /// Any value of a cell's shape. `prefix` begins the name of each part.
    pub(super) fn lay_out(
        &self,
        machine: &Machine,
        layout: &mut Layout<'_>,
        cell: Cell,
        prefix: &str,
    ) -> Symbolic {
        let named = |name: &str| format!("{prefix}{name}");
        let time = Type::Number(NumberType::NOW);
        match cell {
            Cell::Variable(id) => layout.value(&named(&machine[id].field.name), &machine[id].field.ty, None),
            Cell::Field(id) => {
                let mut fields = machine.states.iter().flat_map(|state| &state.fields);
                let field = fields.find(|shared| shared.id == id).map(|shared| &shared.field);
                field.map_or(Symbolic::Absent, |field| layout.value(&named(&field.name), &field.ty, None))
            }
            Cell::Prop(id) => layout.prop(&named(&machine[id].name), &machine[id].parameters),
            Cell::Clock => layout.value(&named("now()"), &time, None),
            Cell::Entered => layout.value(&named("entered()"), &time, None),
            Cell::Keys(position) => layout.keys(&self.key_types[position]),
            Cell::Total(position) => {
                let KeyTotal { share, each, .. } = self.totals[position];
                let (name, unit) = match share {
                    Share::Written(id) => {
                        (&*machine[id].text, machine[id].share.ty.as_number().map(|it| it.unit))
                    }
                    Share::Guessed(_) => ("total()", None),
                };
                layout.total(&named(name), unit.unwrap_or(Unit::INTEGER), each, None)
            }
            Cell::Census(_) | Cell::Local(_) | Cell::Confirmed(_) => Symbolic::Absent,
        }
    }
}

impl<'d> Declarations<'d> {
    pub fn field_of(&self, cell: Cell) -> Option<&'d Field> {
        match cell {
            Cell::Variable(id) => Some(&self.machine[id].field),
            Cell::Field(id) => {
                let mut fields = self.machine.states.iter().flat_map(|state| &state.fields);
                fields.find(|it| it.id == id).map(|it| &it.field)
            }
            _ => None,
        }
    }

    fn note_keys(&mut self) {
        for id in self.encoding.key_type_of.clone().into_keys() {
            let slots = self.slots_of(&self.encoding.cells[&Cell::Variable(id)].clone(), &Symbolic::Absent);
            self.encoding.entry_slots.extend(slots.into_iter().map(|(slot, _)| slot));
        }
        for (position, ty) in
            self.encoding.key_types.clone().iter().enumerate().filter(|(_, ty)| compares_plainly(ty))
        {
            let followed = self.encoding.cells[&Cell::Keys(position)].part(0).clone();
            for (cell, place) in self.encoding.cells.clone() {
                let test = match self.field_of(cell).map(|field| (&field.ty, field.ty.base())) {
                    Some((own, _)) if own.fits_in(ty) => place.equals(self.terms, &followed),
                    Some((_, Type::Option(item))) if item.fits_in(ty) => {
                        let is_it = place.part(0).equals(self.terms, &followed);
                        self.terms.and(place.truth(), is_it)
                    }
                    _ => continue,
                };
                self.encoding.key_tests.push(test);
            }
        }
    }

    pub fn declare(
        &mut self,
        field: Option<FieldId>,
        build: impl FnOnce(&Encoding, &mut Layout<'_>) -> Symbolic,
    ) -> Symbolic {
        let mut declare = |terms: &mut Terms, leaf: Leaf<'_>| {
            let (variable, rest) =
                (leaf.declare(terms), leaf.range.map_or(0, |(min, max)| 0.clamp(min, max)));
            self.slots.push(Slot {
                variable,
                family: leaf.family(),
                is_by_key: leaf.key.is_some_and(|key| !matches!(key.ty.base(), Type::List { .. })),
                meaning: leaf.meaning,
                rest,
                field,
                key: leaf.key.map(|key| key.value.clone()),
                is_total: leaf.is_total,
                is_relevant: true,
            });
            variable
        };
        build(
            &self.encoding,
            &mut Layout { terms: self.terms, extent: self.encoding.extent, declare: &mut declare },
        )
    }

    fn add(&mut self, cell: Cell) {
        if !self.encoding.cells.contains_key(&cell) {
            let (machine, field) = (self.machine, if let Cell::Field(id) = cell { Some(id) } else { None });
            let place = self.declare(field, |encoding, layout| encoding.lay_out(machine, layout, cell, ""));
            self.encoding.cells.insert(cell, place);
        }
    }

    fn variables(&mut self) {
        for id in self.machine.variable_ids() {
            if let Some(open) = self.machine[id].field.ty.as_open() {
                let types = &mut self.encoding.key_types;
                let position =
                    types.iter().position(|known| known.is_same_as(&open.key)).unwrap_or(types.len());
                types.extend((position == types.len()).then(|| open.key.clone()));
                self.encoding.key_type_of.insert(id, position);
                self.add(Cell::Keys(position));
            }
            self.add(Cell::Variable(id));
        }
    }

    fn totals(&mut self) {
        for (index, total) in self.machine.totals.iter().enumerate() {
            let each = total.share.ty.as_number().map_or((0, 0), |range| (range.min, range.max));
            let share = Share::Written(TotalId::new(index));
            self.encoding.totals.push(KeyTotal { variable: total.variable, share, each });
            self.add(Cell::Total(index));
        }
        if !self.encoding.extent.is_sample() {
            self.guessed_totals();
        }
    }

    fn other_instances(&mut self) {
        let machine = self.machine;
        let own: Vec<Cell> =
            self.encoding.cells.keys().copied().filter(|&it| self.encoding.is_own(machine, it)).collect();
        for number in 2..=self.encoding.extent.size() {
            let (prefix, states) =
                (format!("instance({number})."), Type::integer(0, machine.states.len() as i128));
            let state =
                self.declare(None, |_, layout| layout.value(&format!("{prefix}state"), &states, None));
            let place = |&cell| {
                (
                    cell,
                    self.declare(None, |encoding, layout| encoding.lay_out(machine, layout, cell, &prefix)),
                )
            };
            let cells = own.iter().map(place).collect();
            self.encoding.others.push(OtherInstance { state, cells });
        }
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

/// Whether two values of the type can be compared while slots are being declared. Comparing lists may declare an input.
pub(super) fn compares_plainly(ty: &Type) -> bool {
    let mut has_lists = false;
    ty.walk(&mut |part| {
        has_lists |= matches!(part, Type::List { .. } | Type::Tally(_));
        true
    });
    !has_lists
}
