//! Lowers a machine to a flat [`System`].
//!
//! This is trusted: a proof is about the system, so the system must have every run that the machine has.
//! Random machines test it against the evaluator, step by step.

mod collections;
mod edge;
mod encoding;
mod exit;
mod expr;
mod fit;
mod functions;
mod guest;
mod holdings;
mod identities;
mod instances;
mod layout;
mod lists;
mod lowering;
mod members;
mod open;
mod outline;
mod queries;
mod stmt;
mod sums;
mod symbolic;
mod tally;
mod text;

use std::collections::BTreeMap;

pub use encoding::{Encoding, Extent, Share};
pub use functions::{Application, Function};
pub use guest::{
    Compared, DataInputs, EntryInput, Exception, Guest, MAX_ADDITIONS, TallyChange, lower_with_guest,
};
pub use identities::{ANY as ANY_IDENTITY, DATES, Identities, TextClasses};
pub use layout::{constant, updates};
pub use lowering::{Cell, EffectInput, Inputs, QueryInput, Shown};
use lowering::{Lowering, Owner, Snapshot};
pub use outline::Outline;
pub use symbolic::{Symbolic, within};
use vsm_core::model::{
    Expr, ExprKind, Logic, Predicate, PredicateKind, PropId, PropertyId, PropertyKind, StateId, TransitionId,
    VariableId,
};
use vsm_core::{Machine, Type};
use vsm_logic::{Formula, Node, Terms};

use crate::budget::Budget;
use crate::system::{Actor, Aim, Edge, EdgeId, Goal, Location, Slot, System, variables_in};

pub const MAX_UNITS: u64 = 20_000_000;
/// Each engine has a copy of the arena, so this is a limit on memory.
const MAX_NODES: usize = 1_200_000;
/// The lowering recurses over expressions, with larger frames than the compiler allows for.
const STACK_BYTES: usize = 256 << 20;

/// A system that has every run of the machine. `None` if the budget ran out, or the formulas are too large.
pub fn lower<'m>(machine: &'m Machine, budget: &Budget) -> Option<System<'m>> {
    lower_to(machine, Extent::Whole, budget)
}

pub fn lower_to<'m>(machine: &'m Machine, extent: Extent, budget: &Budget) -> Option<System<'m>> {
    lower_with(machine, Identities::for_machines(&[machine]), extent, budget)
}

/// For a machine whose texts have been sorted into classes already.
pub(crate) fn lower_with<'m>(
    machine: &'m Machine,
    identities: Identities,
    extent: Extent,
    budget: &Budget,
) -> Option<System<'m>> {
    Some(lower_with_slots(machine, identities, extent, budget, |_, _| ())?.0)
}

/// `declare` may add slots of its own, which no step reads or changes.
pub(crate) fn lower_with_slots<'m, T>(
    machine: &'m Machine,
    identities: Identities,
    extent: Extent,
    budget: &Budget,
    declare: impl FnOnce(&mut Terms, &mut Vec<Slot>) -> T,
) -> Option<(System<'m>, T)> {
    let mut terms = Terms::new();
    let (encoding, mut slots) = Encoding::new(machine, &mut terms, identities, extent, false);
    let declared = declare(&mut terms, &mut slots);
    Some((lower_encoded(machine, terms, encoding, slots, budget)?, declared))
}

fn lower_encoded<'m>(
    machine: &'m Machine,
    mut terms: Terms,
    encoding: Encoding,
    slots: Vec<Slot>,
    budget: &Budget,
) -> Option<System<'m>> {
    let affordable = usize::try_from(budget.remaining().saturating_mul(4)).unwrap_or(usize::MAX);
    terms.set_limit(Some((terms.size() + affordable.min(MAX_NODES), budget.deadline())));
    let build = || Builder::new(machine, terms, encoding, slots, budget).build(machine);
    std::thread::scope(|scope| {
        let system =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, build).ok()?.join();
        let mut system = system.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let is_whole = !budget.is_exhausted() && !system.terms.is_over_limit();
        system.terms.set_limit(None);
        is_whole.then_some(system)
    })
}

struct Builder<'a> {
    lowering: Lowering<'a>,
    /// For each state, the positions of the predicates that apply in it.
    predicates: Vec<Vec<usize>>,
    locations: Vec<Location>,
    /// For each state, whether some of what holds there takes inputs to say, and so is a fact of each step instead.
    is_given_in_part: Vec<bool>,
    edges: Vec<Edge>,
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
            size_charged: terms.size(),
            terms,
            encoding,
            slots,
            budget,
            lists: Default::default(),
            path: Formula::TRUE,
            context: Formula::TRUE,
            facts: Vec::new(),
            accesses: Default::default(),
            elapsed: None,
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
        let (locations, is_given_in_part, edges, events) = Default::default();
        Self { lowering, predicates, locations, is_given_in_part, edges, events }
    }

    fn build<'m>(mut self, machine: &'m Machine) -> System<'m> {
        machine.state_ids().for_each(|state| self.add_location(state));
        self.add_edge(TransitionId::START, None, Actor::Followed);
        for transition in machine.transition_ids() {
            machine[transition]
                .sources
                .iter()
                .for_each(|&it| self.add_edge(transition, Some(it), Actor::Followed));
        }
        for (transition, actor) in self.lowering.steps_of_others() {
            machine.state_ids().for_each(|state| self.add_edge(transition, Some(state), actor));
        }
        let is_judged = |invariant: &Predicate| match invariant.kind {
            PredicateKind::Always => true,
            PredicateKind::EveryTransition => !machine.has_open_collections,
            PredicateKind::Reachable => false,
        };
        let invariants = machine.predicates.iter().enumerate().filter(|(_, invariant)| is_judged(invariant));
        let breakable = invariants.map(|(index, invariant)| (index, self.breakable(invariant))).collect();
        let goals = self.goals();
        self.lowering.describe_slots();
        let Self { lowering: Lowering { terms, encoding, slots, .. }, locations, edges, .. } = self;
        let is_exact = edges.iter().all(|edge| edge.inputs.applications.is_empty())
            && matches!(encoding.extent, Extent::Whole | Extent::Sample(_))
            && machine.variables.iter().all(|it| !it.is_shared && !it.field.ty.is_for_variables());
        let mut system = System {
            machine,
            terms,
            slots,
            locations,
            edges,
            goals: Vec::new(),
            breakable,
            encoding,
            is_exact,
        };
        system.set_goals(goals);
        system
    }

    fn add_edge(&mut self, transition: TransitionId, location: Option<StateId>, actor: Actor) {
        if self.lowering.budget.is_exhausted() || self.lowering.terms.is_over_limit() {
            return;
        }
        let ((edge, events), id) = (self.edge(transition, location, actor), self.edges.len());
        // Another instance's step that changes nothing here is no step at all.
        if matches!(actor, Actor::Other { .. })
            && events.is_empty()
            && edge.exits.iter().all(|it| it.updates.is_empty())
        {
            return;
        }
        for (aim, event) in events {
            self.events.entry(aim).or_default().entry(id).or_default().push(event);
        }
        location.into_iter().for_each(|state| self.locations[state.index()].edges.push(id));
        self.edges.push(edge);
    }

    /// One for every property, transition, state and premise, even if nothing can lead to it.
    fn goals(&mut self) -> Vec<Goal> {
        let machine = self.lowering.machine;
        let properties = machine.properties.iter().enumerate().map(|(index, property)| match property.kind {
            PropertyKind::Reachable => Aim::Witness(PropertyId::new(index)),
            kind if kind.is_liveness() => Aim::Lapse(PropertyId::new(index)),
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

    /// What the types of the variables and props say beyond their ranges.
    fn validity_of_variables(&mut self) -> Vec<Formula> {
        let lowering = &mut self.lowering;
        let mut conditions = Vec::new();
        for (index, variable) in lowering.machine.variables.iter().enumerate() {
            let value = lowering.read(Cell::Variable(VariableId::new(index)));
            conditions.extend(lowering.validity(&value, &variable.field.ty));
        }
        for (index, prop) in lowering.machine.props.iter().enumerate() {
            let held = lowering.read(Cell::Prop(PropId::new(index)));
            for condition in
                lowering.supposing(held.truth(), |it| it.record_validity(held.part(0), &prop.parameters))
            {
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

    fn judge(&mut self, condition: &Expr) -> (Formula, Formula) {
        self.lowering.in_isolation(|lowering| lowering.truth(condition))
    }

    fn add_location(&mut self, state: StateId) {
        self.lowering.begin(Snapshot::default());
        let snapshot = self.lowering.snapshot_of(Owner::Followed, Some(state));
        let (mut given, hints) = self.known_of(snapshot, state);
        let lowering = &mut self.lowering;
        let shares = lowering.census_shares(Some(state), &BTreeMap::new());
        given.extend(lowering.census_facts(&BTreeMap::new(), &[shares]));
        given.append(&mut lowering.facts);
        given.retain(|fact| *fact != Formula::TRUE);

        let last_slot = lowering.slots.last().map(|slot| slot.variable);
        let has_inputs = |fact: &mut Formula| {
            (!lowering.inputs_in_use.is_empty() || matches!(lowering.encoding.extent, Extent::Outline(_)))
                && variables_in(&lowering.terms, [Node::Formula(*fact)]).last().copied() > last_slot
        };
        self.is_given_in_part.push(given.extract_if(.., has_inputs).count() > 0);
        let liveness =
            self.lowering.machine.liveness.iter().map(|claim| self.judge(&claim.condition).0).collect();
        self.locations.push(Location { given, hints, liveness, ..Location::default() });
    }

    /// What the types and the invariants say of an instance in `state` before a step, and each predicate's verdict.
    fn known_of(&mut self, instance: Snapshot, state: StateId) -> (Vec<Formula>, Vec<Formula>) {
        self.lowering.now = Snapshot { is_before: true, writes_seen: Some(0), ..instance };
        let (mut known, mut verdicts) =
            ([self.validity_of_variables(), self.validity_of_fields(state)].concat(), Vec::new());
        for index in self.predicates[state.index()].clone() {
            let predicate = &self.lowering.machine.predicates[index];
            if predicate.kind != PredicateKind::EveryTransition {
                let (holds, faults) = self.judge(&predicate.condition);
                known.push(if predicate.kind == PredicateKind::Always { holds } else { !faults });
                verdicts.push(holds);
            }
        }
        (known, verdicts)
    }

    /// What makes `invariant` false or fault, among any configurations of the right types.
    fn breakable(&mut self, invariant: &Predicate) -> Formula {
        let machine = self.lowering.machine;
        self.lowering.begin(Snapshot::default());
        let mut conditions = self.validity_of_variables();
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
            conditions.extend(self.validity_of_variables());
            self.lowering.before = std::mem::take(&mut self.lowering.now);
        }
        self.lowering.now.at = Some(self.lowering.input("at", &states).term(&mut self.lowering.terms));
        if let Some(states) = &invariant.states {
            conditions.push(self.lowering.is_in(states));
            for &state in states {
                let (is_there, fields) = (self.lowering.is_in(&[state]), self.validity_of_fields(state));
                let are_valid = self.lowering.terms.all(fields);
                conditions.push(self.lowering.terms.implies(is_there, are_valid));
            }
        }
        conditions.push(!self.judge(&invariant.condition).0);
        self.lowering.terms.all(conditions)
    }
}

/// Whether a value that the machine holds or is given can have a list that `extent` outlines.
pub fn has_outlines(machine: &Machine, extent: Extent) -> bool {
    let parameters = machine.transitions.iter().flat_map(|it| &it.parameters).map(|it| &it.field);
    let fields = machine.states.iter().flat_map(|it| &it.fields).map(|it| &it.field);
    let fields = fields.chain(parameters).chain(machine.variables.iter().map(|it| &it.field));
    let mut pending: Vec<&Type> = fields.map(|field| &field.ty).collect();
    pending.extend(machine.queries.iter().map(|query| &query.result));
    pending.extend(machine.effects.iter().filter_map(|effect| effect.result.as_ref()));
    while let Some(ty) = pending.pop() {
        match ty.base() {
            _ if extent.outlines(ty) => return true,
            Type::Struct(declared) => pending.extend(declared.fields.iter().map(|field| &field.ty)),
            Type::Enum(declared) => {
                pending.extend(declared.variants.iter().flat_map(|it| &it.fields).map(|it| &it.ty))
            }
            Type::Open(open) => pending.push(&open.value),
            other => pending.extend(other.item()),
        }
    }
    false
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
