//! A machine as a flat transition system over Booleans and bounded integers.
//!
//! The machine's states stay explicit, as the locations of a graph. Each [`Edge`] is one transition from
//! one source, so most questions concern a single small formula however large the machine is.

mod slice;
mod spare_keys;

use std::sync::Arc;

use vsm_core::model::{FieldId, PropertyId, StateId, TransitionId};
use vsm_core::types::{EnumType, Unit};
use vsm_core::{Machine, Value};
use vsm_logic::{Assignment, Evaluator, Formula, Node, Substitution, Term, Terms, Variable};

use crate::lower::{Encoding, Inputs};

/// Every formula here is over the slots, as they are before a step, and one edge's inputs.
#[derive(Clone)]
pub struct System<'m> {
    pub machine: &'m Machine,
    pub terms: Terms,
    /// The data of a configuration. Their variables are the arena's first, in this order.
    pub slots: Vec<Slot>,
    /// One for each state.
    pub locations: Vec<Location>,
    /// `start` comes first.
    pub edges: Vec<Edge>,
    pub goals: Vec<Goal>,
    /// For each invariant, by its position among the predicates: what it takes to break it with any values
    /// of the right types.
    pub breakable: Vec<(usize, Formula)>,
    pub encoding: Encoding,
    /// Whether it has just the machine's runs, whatever its [`Extent`](crate::lower::Extent).
    pub is_exact: bool,
}

/// One Boolean or integer of a configuration.
#[derive(Clone, Debug)]
pub struct Slot {
    /// Its name is the `.vsm` expression that reads it.
    pub variable: Variable,
    pub meaning: Meaning,
    /// Its value while it is part of nothing: past a list's end, inside `None`, or a field of another
    /// state. So equal configurations have equal slots.
    pub rest: i128,
    /// The state field that it is part of, if any.
    pub field: Option<FieldId>,
    /// The outermost key or index on the way to it. Slots that share one tend to be related.
    pub key: Option<Value>,
    /// That is the key of a set or map, and no index in a list.
    pub is_by_key: bool,
    /// The expression for the total of this part of every element of its collection, if it is in one.
    pub family: Option<String>,
    /// Steps are taken to keep within its range. It is a sum over keys, instances or a tally, whose range is more than
    /// any store can hold, or the length of a list that a sample cuts short.
    pub is_total: bool,
    /// False once slicing has found that no goal depends on it.
    pub is_relevant: bool,
}

#[derive(Clone, Debug)]
pub enum Meaning {
    Truth,
    Quantity(Unit),
    Variant(Arc<EnumType>),
    /// Tells texts of one length apart, or JSON values.
    Identity,
}

#[derive(Clone, Debug, Default)]
pub struct Location {
    /// What every configuration here satisfies: its types' `where`s, and the author's invariants, since a
    /// step that breaks one is never committed.
    pub given: Vec<Formula>,
    /// Conditions that the author cares about here, as a source of guesses.
    pub hints: Vec<Formula>,
    /// The lemmas of an earlier proof, which may no longer hold.
    pub recalled: Vec<Formula>,
    /// Where the condition of each of the machine's liveness claims holds. One may read inputs, and is then of no use.
    pub liveness: Vec<Formula>,
    pub edges: Vec<EdgeId>,
}

pub type EdgeId = usize;

#[derive(Clone, Debug)]
pub struct Edge {
    pub transition: TransitionId,
    /// The followed instance's state. `None` for the first `start`, whose formulas read no slot.
    pub source: Option<StateId>,
    pub actor: Actor,
    pub views: Vec<View>,
    /// Each way to break a property here, without the facts about inputs. It is a source of guesses.
    pub hazards: Vec<Formula>,
    /// The call's arguments and all that the world answers. Edges share these variables.
    pub inputs: Inputs,
    /// No two can be taken with the same slots and inputs.
    pub exits: Vec<Exit>,
    /// The call is not refused: it commits or faults.
    pub proceeds: Formula,
    /// For a timer, when it can meet each [`Failure`].
    pub failures: [Formula; 2],
    /// Only liveness has edges for these, whose exits commit nothing.
    pub failure: Option<Failure>,
    /// The goals that can be met here, each by its position and with its event.
    pub events: Vec<(usize, Formula)>,
}

/// How a timer that is due can come to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// It is refused or faults, or its effect is rejected.
    Dropped,
    /// One of its queries fails.
    Retried,
}

/// Which instance takes a step. Unless instances share data, there is only the followed one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Followed,
    /// A new instance, which is followed from here on.
    Successor,
    /// Another, from its own state, or for `None` by its `start`. In a sample it has this position among the others.
    Other {
        position: usize,
        source: Option<StateId>,
    },
}

/// Another choice of the followed instance or keys, for which the lemmas also hold before a step.
#[derive(Clone, Debug)]
pub struct View {
    pub state: StateId,
    /// Whether the keys are real.
    pub applies: Formula,
    /// The slots that would be different.
    pub values: Vec<(Variable, Scalar)>,
}

/// One way for a step to be committed.
#[derive(Clone, Debug)]
pub struct Exit {
    pub target: StateId,
    /// The body ends here and every invariant holds afterwards.
    pub commits: Formula,
    /// The part of `commits` that the author wrote, without the facts about inputs. It is a source of guesses.
    pub guards: Formula,
    /// The body ends here, whatever the invariants then say, and without the facts about inputs.
    pub finishes: Formula,
    /// The `goto` names the state, and so starts its timers.
    pub enters: bool,
    /// Made at once. When `commits` holds, each is within its slot's range. `start` sets every slot.
    pub updates: Vec<(Variable, Scalar)>,
    /// Updates of slots that are not relevant, which only traces need.
    pub idle_updates: Vec<(Variable, Scalar)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Truth(Formula),
    Number(Term),
}

/// Something that may or may not happen in some run. Every verdict and warning is a question of this form.
#[derive(Clone, Debug)]
pub struct Goal {
    pub aim: Aim,
    /// The steps in which it happens. No formula is plainly false, and no edge appears twice.
    pub events: Vec<(EdgeId, Formula)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Aim {
    /// A step breaks the property.
    Fault(PropertyId),
    /// A step meets a `reachable`.
    Witness(PropertyId),
    /// A step that counts against a liveness claim. In a machine's own system there is none.
    Lapse(PropertyId),
    Fires(TransitionId),
    Enters(StateId),
    /// A step meets the `a` of the invariant `a ==> b` at this position among the predicates.
    Premise(usize),
    /// A step leads to a configuration of this state that may be stuck.
    Stuck(StateId),
}

/// A run from `start`. Every move but the last is committed.
pub type Path = Vec<Move>;

#[derive(Clone, Debug)]
pub struct Move {
    pub edge: EdgeId,
    /// Inputs that are not set have their least value. Slots that are set here are ignored.
    pub inputs: Assignment,
}

/// The value of every slot, in order.
pub type Point = Vec<i128>;

impl System<'_> {
    pub fn set_goals(&mut self, goals: Vec<Goal>) {
        self.edges.iter_mut().for_each(|edge| edge.events.clear());
        for (position, goal) in goals.iter().enumerate() {
            goal.events.iter().for_each(|&(edge, event)| self.edges[edge].events.push((position, event)));
        }
        self.goals = goals;
    }

    /// For each state, the edges and exits that lead to it.
    pub fn arrivals(&self) -> Vec<Vec<(EdgeId, &Exit)>> {
        let mut arrivals = vec![Vec::new(); self.locations.len()];
        for (id, edge) in self.edges.iter().enumerate() {
            edge.exits.iter().for_each(|exit| arrivals[exit.target.index()].push((id, exit)));
        }
        arrivals
    }

    pub fn slot(&self, variable: Variable) -> Option<&Slot> {
        self.slots.get(variable.index())
    }

    pub fn is_slot(&self, variable: Variable) -> bool {
        variable.index() < self.slots.len()
    }

    /// The relevant slots that exist in `state`.
    pub fn slots_in(&self, state: StateId) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(move |slot| self.is_in(slot, state))
    }

    pub fn is_in(&self, slot: &Slot, state: StateId) -> bool {
        slot.is_relevant && slot.field.is_none_or(|id| self.machine[state].position_of(id).is_some())
    }

    /// The edges that leave a state; for `None`, `start`.
    pub fn edges_from(&self, source: Option<StateId>) -> &[EdgeId] {
        source.map_or(&[0], |state| &self.locations[state.index()].edges)
    }

    /// What holds wherever `edge` begins.
    pub fn given(&self, edge: EdgeId) -> &[Formula] {
        self.edges[edge].source.map_or(&[], |state| &self.locations[state.index()].given)
    }

    /// The point at which every slot rests, from which `start` is taken.
    pub fn origin(&self) -> Point {
        self.slots.iter().map(|slot| slot.rest).collect()
    }

    /// `inputs` together with the slots of `point`.
    pub fn assignment(&self, point: &[i128], inputs: &Assignment) -> Assignment {
        let mut assignment = inputs.clone();
        self.slots.iter().zip(point).for_each(|(slot, &value)| assignment.set(slot.variable, value));
        assignment
    }

    /// Where `step` leads from `point`, if it is committed.
    pub fn advance(&self, point: &[i128], step: &Move) -> Option<(StateId, Point)> {
        let assignment = self.assignment(point, &step.inputs);
        let mut evaluator = assignment.evaluator();
        let exit =
            self.edges[step.edge].exits.iter().find(|exit| evaluator.formula(&self.terms, exit.commits))?;
        let mut next = point.to_vec();
        for (slot, update) in exit.updates.iter().chain(&exit.idle_updates) {
            next[slot.index()] = update.value(&self.terms, &mut evaluator)?;
        }
        Some((exit.target, next))
    }
}

impl Aim {
    /// Whether the answer is a property's verdict, and not only a possible warning.
    pub fn is_property(self) -> bool {
        matches!(self, Self::Fault(_) | Self::Witness(_) | Self::Lapse(_))
    }

    /// Whether a run that meets it is shown to the author.
    pub fn needs_trace(self) -> bool {
        self.is_property() || matches!(self, Self::Stuck(_))
    }
}

impl Edge {
    /// The states whose lemmas hold before this step, each once.
    pub fn assumed_states(&self) -> Vec<StateId> {
        let states: std::collections::BTreeSet<_> =
            self.source.into_iter().chain(self.views.iter().map(|it| it.state)).collect();
        states.into_iter().collect()
    }

    /// What lemmas of `state` say before this step, through each of its views.
    pub fn viewed(&self, terms: &mut Terms, state: StateId, lemmas: &[Formula]) -> Vec<Formula> {
        let mut facts = Vec::new();
        for view in self.views.iter().filter(|view| view.state == state) {
            let mut substitution = Substitution::new();
            view.values.iter().for_each(|(slot, value)| value.replace(*slot, &mut substitution));
            for &lemma in lemmas {
                let seen = substitution.formula(terms, lemma);
                facts.extend(
                    (seen != lemma || self.source != Some(state)).then(|| terms.implies(view.applies, seen)),
                );
            }
        }
        facts
    }

    /// The same, with the lemmas themselves if they are the source's.
    pub fn assumed(&self, terms: &mut Terms, state: StateId, lemmas: &[Formula]) -> Vec<Formula> {
        [if self.source == Some(state) { lemmas } else { &[] }, &self.viewed(terms, state, lemmas)].concat()
    }

    /// All that an engine may ask about this edge.
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        let conditions =
            self.exits.iter().map(|exit| exit.commits).chain(self.events.iter().map(|(_, event)| *event));
        let updates = self.exits.iter().flat_map(|exit| &exit.updates).map(|(_, update)| update.node());
        conditions.map(Node::Formula).chain(updates)
    }
}

impl Exit {
    /// Turns a formula over the slots after this exit into one over the slots before it and the inputs.
    pub fn substitution(&self) -> Substitution {
        let mut substitution = Substitution::new();
        self.updates
            .iter()
            .chain(&self.idle_updates)
            .for_each(|(slot, update)| update.replace(*slot, &mut substitution));
        substitution
    }
}

impl Scalar {
    /// A variable as a scalar of its own sort.
    pub fn of(terms: &mut Terms, variable: Variable) -> Self {
        match terms.range(variable) {
            Some(_) => Self::Number(terms.number(variable)),
            None => Self::Truth(terms.truth(variable)),
        }
    }

    /// A value of `variable` as a constant.
    pub fn constant(terms: &mut Terms, variable: Variable, value: i128) -> Self {
        match terms.range(variable) {
            Some(_) => Self::Number(terms.constant(value)),
            None => Self::Truth((value != 0).into()),
        }
    }

    pub fn node(self) -> Node {
        match self {
            Self::Truth(formula) => Node::Formula(formula),
            Self::Number(term) => Node::Term(term),
        }
    }

    pub fn value(self, terms: &Terms, evaluator: &mut Evaluator<'_>) -> Option<i128> {
        match self {
            Self::Truth(formula) => Some(evaluator.formula(terms, formula).into()),
            Self::Number(term) => evaluator.term(terms, term).to_i128(),
        }
    }

    /// Has `substitution` put this in the place of `variable`.
    pub fn replace(self, variable: Variable, substitution: &mut Substitution) {
        match self {
            Self::Truth(formula) => substitution.set_truth(variable, formula),
            Self::Number(term) => substitution.set_number(variable, term),
        }
    }

    pub fn substitute(self, terms: &mut Terms, substitution: &mut Substitution) -> Self {
        match self {
            Self::Truth(formula) => Self::Truth(substitution.formula(terms, formula)),
            Self::Number(term) => Self::Number(substitution.term(terms, term)),
        }
    }

    pub fn select(terms: &mut Terms, condition: Formula, then: Self, otherwise: Self) -> Self {
        match (then, otherwise) {
            (Self::Truth(a), Self::Truth(b)) => Self::Truth(terms.ite(condition, a, b)),
            (Self::Number(a), Self::Number(b)) => Self::Number(terms.select(condition, a, b)),
            _ => then,
        }
    }

    pub fn equals(self, terms: &mut Terms, other: Self) -> Formula {
        match (self, other) {
            (Self::Truth(a), Self::Truth(b)) => terms.iff(a, b),
            (Self::Number(a), Self::Number(b)) => terms.eq(a, b),
            _ => Formula::FALSE,
        }
    }
}

/// The variables under `roots`, each once.
pub fn variables_in(terms: &Terms, roots: impl IntoIterator<Item = Node>) -> Vec<Variable> {
    let mut variables: Vec<_> =
        terms.post_order(roots, |_| false).into_iter().filter_map(|node| terms.as_variable(node)).collect();
    variables.sort_unstable();
    variables.dedup();
    variables
}
