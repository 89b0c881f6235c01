//! Lowers a machine to a flat [`System`].
//!
//! This is trusted: a proof is about the system, so the system must have every run that the machine has.
//! Random machines test it against the evaluator, step by step.

mod collections;
mod encoding;
mod expr;
mod fit;
mod guest;
mod identities;
mod language;
mod layout;
mod lowering;
mod queries;
mod stmt;
mod symbolic;

use std::collections::BTreeMap;

pub use encoding::Encoding;
pub use guest::{Guest, lower_with_guest};
pub use identities::{ANY as ANY_IDENTITY, Identities, language_of};
use layout::Store;
pub use layout::constant;
pub use lowering::{Cell, EffectInput, Inputs, QueryInput, Shown};
use lowering::{Ending, Lowering, Snapshot};
pub use symbolic::{Symbolic, within};
use vsm_core::model::{
    Expr, ExprKind, Logic, Predicate, PredicateKind, PropId, PropertyId, PropertyKind, StateId, Target,
    TransitionId, VariableId,
};
use vsm_core::types::NumberType;
use vsm_core::{Machine, Type};
use vsm_logic::{Formula, Terms, Variable};

use crate::budget::Budget;
use crate::system::{Aim, Edge, EdgeId, Exit, Goal, Location, Scalar, Slot, System};

/// A unit of lowering may build a few formulas, so this limit on it is a limit on memory.
pub const MAX_UNITS: u64 = 20_000_000;
/// The lowering recurses over expressions, with larger frames than the compiler allows for.
const STACK_BYTES: usize = 256 << 20;

/// `None` if the budget ran out.
pub fn lower<'m>(machine: &'m Machine, budget: &Budget) -> Option<System<'m>> {
    let mut terms = Terms::new();
    let (encoding, slots) = Encoding::new(machine, &mut terms, false);
    lower_encoded(machine, terms, encoding, slots, budget)
}

fn lower_encoded<'m>(
    machine: &'m Machine,
    terms: Terms,
    encoding: Encoding,
    slots: Vec<Slot>,
    budget: &Budget,
) -> Option<System<'m>> {
    let build = || Builder::new(machine, terms, encoding, slots, budget).build(machine);
    std::thread::scope(|scope| {
        let system =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, build).ok()?.join();
        Some(system.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .filter(|_| !budget.is_exhausted())
    })
}

struct Builder<'a> {
    lowering: Lowering<'a>,
    slots: Vec<Slot>,
    /// For each state, the positions of the predicates that apply in it.
    predicates: Vec<Vec<usize>>,
    locations: Vec<Location>,
    events: BTreeMap<Aim, BTreeMap<EdgeId, Vec<Formula>>>,
}

impl<'a> Builder<'a> {
    fn new(
        machine: &'a Machine,
        terms: Terms,
        encoding: Encoding,
        slots: Vec<Slot>,
        budget: &'a Budget,
    ) -> Self {
        let mut predicates = vec![Vec::new(); machine.states.len()];
        for (index, predicate) in machine.predicates.iter().enumerate() {
            let states = predicate.states.clone().unwrap_or_else(|| machine.state_ids().collect());
            states.into_iter().for_each(|state| predicates[state.index()].push(index));
        }
        let lowering = Lowering {
            machine,
            terms,
            encoding,
            budget,
            path: Formula::TRUE,
            now: Snapshot::default(),
            before: Snapshot::default(),
            bindings: Default::default(),
            range: PropertyId::new(0),
            faults: Vec::new(),
            endings: Vec::new(),
            inputs: Inputs::default(),
            input_pool: Default::default(),
            inputs_in_use: Vec::new(),
        };
        Self { lowering, slots, predicates, locations: Vec::new(), events: BTreeMap::new() }
    }

    fn build<'m>(mut self, machine: &'m Machine) -> System<'m> {
        let everywhere = self.validity_of_shared_data();
        self.locations = machine.state_ids().map(|state| self.location(state, &everywhere)).collect();
        let mut edges = vec![self.edge(0, TransitionId::START, None)];
        for transition in machine.transition_ids() {
            for &source in &machine[transition].sources {
                self.locations[source.index()].edges.push(edges.len());
                edges.push(self.edge(edges.len(), transition, Some(source)));
            }
        }
        let invariants =
            machine.predicates.iter().enumerate().filter(|(_, p)| p.kind != PredicateKind::Reachable);
        let breakable =
            invariants.map(|(index, invariant)| (index, self.breakable(invariant, &everywhere))).collect();
        let goals = self.goals();
        let Lowering { terms, encoding, .. } = self.lowering;
        let (slots, locations) = (self.slots, self.locations);
        let mut system =
            System { machine, terms, slots, locations, edges, goals: Vec::new(), breakable, encoding };
        system.set_goals(goals);
        system
    }

    /// One for every property, transition, state and premise, even if nothing can lead to it.
    fn goals(&mut self) -> Vec<Goal> {
        let machine = self.lowering.machine;
        let properties = machine.properties.iter().enumerate().map(|(index, property)| match property.kind {
            PropertyKind::Reachable => Aim::Witness(PropertyId::new(index)),
            _ => Aim::Fault(PropertyId::new(index)),
        });
        let premises =
            (0..machine.predicates.len()).filter(|&index| premise(&machine.predicates[index]).is_some());
        let aims = properties
            .chain(machine.transition_ids().map(Aim::Fires))
            .chain(machine.state_ids().map(Aim::Enters))
            .chain(premises.map(Aim::Premise));
        let goal = |aim| {
            let events = self.events.remove(&aim).unwrap_or_default().into_iter();
            Goal { aim, events: events.map(|(edge, ways)| (edge, self.lowering.terms.any(ways))).collect() }
        };
        aims.map(goal).collect()
    }

    fn note(&mut self, aim: Aim, edge: EdgeId, first: Formula, second: Formula) {
        let event = self.lowering.terms.and(first, second);
        if event != Formula::FALSE {
            self.events.entry(aim).or_default().entry(edge).or_default().push(event);
        }
    }

    /// What the types of the variables and props say beyond their ranges.
    fn validity_of_shared_data(&mut self) -> Vec<Formula> {
        let lowering = &mut self.lowering;
        let mut conditions = Vec::new();
        for (index, variable) in lowering.machine.variables.iter().enumerate() {
            let value = lowering.read(Cell::Variable(VariableId::new(index)));
            conditions.extend(lowering.validity(&value, &variable.field.ty));
        }
        for (index, prop) in lowering.machine.props.iter().enumerate() {
            let held = lowering.read(Cell::Prop(PropId::new(index)));
            for condition in lowering.record_validity(held.part(0), &prop.parameters) {
                conditions.push(lowering.terms.implies(held.truth(), condition));
            }
        }
        conditions
    }

    fn validity_of_fields(&mut self, state: StateId) -> Vec<Formula> {
        let lowering = &mut self.lowering;
        let fields = lowering.machine[state].fields.iter();
        fields
            .flat_map(|shared| lowering.validity(&lowering.read(Cell::Field(shared.id)), &shared.field.ty))
            .collect()
    }

    fn snapshot(&mut self, state: StateId) -> Snapshot {
        Snapshot { at: Some(self.lowering.terms.constant(state.index() as i128)), changed: BTreeMap::new() }
    }

    fn judge(&mut self, condition: &Expr) -> (Formula, Formula) {
        self.lowering.in_isolation(|lowering| lowering.truth(condition))
    }

    fn location(&mut self, state: StateId, everywhere: &[Formula]) -> Location {
        let snapshot = self.snapshot(state);
        self.lowering.begin(snapshot);
        let mut location =
            Location { given: [everywhere, &self.validity_of_fields(state)].concat(), ..Location::default() };
        for index in self.predicates[state.index()].clone() {
            let predicate = &self.lowering.machine.predicates[index];
            if predicate.kind != PredicateKind::EveryTransition {
                let (holds, faults) = self.judge(&predicate.condition);
                location.given.push(if predicate.kind == PredicateKind::Always { holds } else { !faults });
                location.hints.push(holds);
            }
        }
        location.given.retain(|fact| *fact != Formula::TRUE);
        location
    }

    fn edge(&mut self, id: EdgeId, transition: TransitionId, source: Option<StateId>) -> Edge {
        let mut snapshot = source.map(|state| self.snapshot(state)).unwrap_or_default();
        snapshot.changed.insert(Cell::Confirmed, Symbolic::Bool(Formula::FALSE));
        self.lowering.begin(snapshot);
        if source.is_none() {
            self.initialise();
        }
        self.admit(transition);
        let declared = &self.lowering.machine[transition];
        declared.needs.iter().for_each(|obligation| self.lowering.oblige(obligation));
        self.lowering.block(&declared.body);

        let endings = std::mem::take(&mut self.lowering.endings);
        let mut ways: Vec<Formula> = endings.iter().map(|ending| ending.path).collect();
        let mut exits: Vec<Exit> =
            endings.into_iter().filter_map(|ending| self.exit(id, source, ending)).collect();
        exits.retain(|exit| exit.commits != Formula::FALSE);
        for (property, fault) in std::mem::take(&mut self.lowering.faults) {
            self.note(Aim::Fault(property), id, fault, Formula::TRUE);
            ways.push(fault);
        }
        let proceeds = self.lowering.terms.any(ways);
        self.note(Aim::Fires(transition), id, proceeds, Formula::TRUE);
        Edge {
            transition,
            source,
            inputs: std::mem::take(&mut self.lowering.inputs),
            exits,
            proceeds,
            events: Vec::new(),
        }
    }

    fn initialise(&mut self) {
        let lowering = &mut self.lowering;
        for (index, variable) in lowering.machine.variables.iter().enumerate() {
            let initial =
                variable.field.default.as_ref().map(|value| lowering.constant(value, &variable.field.ty));
            lowering.write(Cell::Variable(VariableId::new(index)), initial.unwrap_or(Symbolic::Absent));
        }
        (0..lowering.machine.props.len())
            .for_each(|index| lowering.write(Cell::Prop(PropId::new(index)), Symbolic::none()));
    }

    /// The time, the arguments and their choices.
    fn admit(&mut self, id: TransitionId) {
        let lowering = &mut self.lowering;
        let transition = &lowering.machine[id];
        lowering.range = transition.range;
        if lowering.encoding.cells.contains_key(&Cell::Clock) {
            let now = lowering.input("now()", &Type::Number(NumberType::NOW)).term(&mut lowering.terms);
            let waits =
                [(Cell::Clock, (id != TransitionId::START).then_some(0)), (Cell::Entered, transition.after)];
            for (cell, delay) in waits.into_iter().filter_map(|(cell, delay)| Some((cell, delay?))) {
                let since = lowering.read(cell).term(&mut lowering.terms);
                let earliest = lowering.terms.offset(since, i128::from(delay).into());
                let is_due = lowering.terms.le(earliest, now);
                lowering.assume(is_due);
            }
            lowering.inputs.now = Some(now);
            lowering.write(Cell::Clock, Symbolic::Number(now));
        }
        for parameter in &transition.parameters {
            let argument = lowering.input(&parameter.field.name, &parameter.field.ty);
            lowering.assume_valid(&argument, &parameter.field.ty);
            lowering.inputs.arguments.push(argument);
        }
        for (parameter, argument) in transition.parameters.iter().zip(lowering.inputs.arguments.clone()) {
            if let Some(choices) = &parameter.choices {
                let choices = lowering.value(choices);
                let is_offered = lowering.contains(&choices, &argument);
                lowering.assume(is_offered);
            }
            lowering.bind(parameter.local, argument);
        }
    }

    fn exit(&mut self, edge: EdgeId, source: Option<StateId>, ending: Ending) -> Option<Exit> {
        let (machine, mut changed) = (self.lowering.machine, ending.changed);
        let target = match ending.target {
            Target::Stay => source?,
            Target::State(target) => {
                let left = source.iter().flat_map(|&state| &machine[state].fields);
                changed.extend(left.map(|shared| (Cell::Field(shared.id), Symbolic::Absent)));
                changed.extend(
                    machine[target].fields.iter().map(|shared| Cell::Field(shared.id)).zip(ending.fields),
                );
                changed.extend(self.lowering.inputs.now.map(|now| (Cell::Entered, Symbolic::Number(now))));
                target
            }
        };
        self.lowering.path = ending.path;
        let updates = self.updates(&changed, source.is_none());
        let finishes = self.lowering.path;
        self.lowering.now = Snapshot { changed, ..self.snapshot(target) };

        let (mut required, mut events) = (vec![finishes], vec![(Aim::Enters(target), Formula::TRUE)]);
        for index in self.predicates[target.index()].clone() {
            let predicate = &machine.predicates[index];
            if source.is_none() && predicate.kind == PredicateKind::EveryTransition {
                continue;
            }
            let (holds, faults) = self.judge(&predicate.condition);
            let is_reachable = predicate.kind == PredicateKind::Reachable;
            let passes = if is_reachable { !faults } else { holds };
            if !source.is_some_and(|state| self.locations[state.index()].given.contains(&passes)) {
                let is_false = self.lowering.terms.and(!passes, !faults);
                self.note(Aim::Fault(predicate.property), edge, finishes, is_false);
                self.note(Aim::Fault(predicate.range), edge, finishes, faults);
                required.push(passes);
            }
            events.extend(is_reachable.then_some((Aim::Witness(predicate.property), holds)));
            events.extend(premise(predicate).map(|premise| (Aim::Premise(index), self.judge(premise).0)));
        }
        let commits = self.lowering.terms.all(required);
        events.into_iter().for_each(|(aim, condition)| self.note(aim, edge, commits, condition));
        Some(Exit { target, commits, updates, idle_updates: Vec::new() })
    }

    fn updates(&mut self, changed: &BTreeMap<Cell, Symbolic>, is_start: bool) -> Vec<(Variable, Scalar)> {
        let (lowering, mut updates) = (&mut self.lowering, Vec::new());
        let mut store = Store { terms: &mut lowering.terms, slots: &self.slots, updates: &mut updates };
        if is_start {
            let cells = lowering.encoding.cells.iter();
            cells.for_each(|(cell, place)| store.put(place, changed.get(cell).unwrap_or(&Symbolic::Absent)));
        } else {
            let places =
                changed.iter().filter_map(|(cell, value)| Some((lowering.encoding.cells.get(cell)?, value)));
            places.for_each(|(place, value)| store.put(place, value));
        }
        lowering.budget.spend(updates.len() as u64);
        // The compiler's types say that this always holds. Every proof assumes it, so it is proved as well.
        let in_range =
            updates.iter().filter_map(|(slot, update)| match (update, lowering.terms.range(*slot)) {
                (Scalar::Number(term), Some((min, max))) => {
                    Some(symbolic::within(&mut lowering.terms, *term, min, max))
                }
                _ => None,
            });
        let in_range: Vec<_> = in_range.collect();
        let in_range = lowering.terms.all(in_range);
        lowering.demand_in_range(in_range);
        updates
    }

    /// What makes `invariant` false or fault, among any configurations of the right types.
    fn breakable(&mut self, invariant: &Predicate, everywhere: &[Formula]) -> Formula {
        let machine = self.lowering.machine;
        self.lowering.begin(Snapshot::default());
        let mut conditions = everywhere.to_vec();
        let states = Type::integer(0, machine.states.len() as i128 - 1);
        if invariant.kind == PredicateKind::EveryTransition {
            let lowering = &mut self.lowering;
            for (index, variable) in machine.variables.iter().enumerate() {
                let old = lowering.input("old", &variable.field.ty);
                lowering.write(Cell::Variable(VariableId::new(index)), old);
            }
            for (index, prop) in machine.props.iter().enumerate() {
                let old = lowering.lay_out_input(|layout| layout.prop("old", &prop.parameters));
                lowering.write(Cell::Prop(PropId::new(index)), old);
            }
            lowering.now.at = Some(lowering.input("old", &states).term(&mut lowering.terms));
            conditions.extend(self.validity_of_shared_data());
            self.lowering.before = std::mem::take(&mut self.lowering.now);
        }
        self.lowering.now.at = Some(self.lowering.input("at", &states).term(&mut self.lowering.terms));
        if let Some(states) = &invariant.states {
            conditions.push(self.lowering.is_in(states));
            conditions
                .extend(states.first().map(|&state| self.validity_of_fields(state)).unwrap_or_default());
        }
        conditions.push(!self.judge(&invariant.condition).0);
        self.lowering.terms.all(conditions)
    }
}

/// The `a` of an invariant `a ==> b`.
pub fn premise(predicate: &Predicate) -> Option<&Expr> {
    match &predicate.condition.kind {
        ExprKind::Logic(Logic::Implies, premise, _) if predicate.kind != PredicateKind::Reachable => {
            Some(premise)
        }
        _ => None,
    }
}
