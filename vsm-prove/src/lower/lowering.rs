//! The working state of the lowering: one path condition, and the data as the step has changed it.
//!
//! It mirrors the evaluator, except that it takes both sides of every branch and merges them afterwards.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use vsm_core::model::{
    EffectId, FieldId, LocalId, PropId, PropertyId, QueryId, RoleId, Root, Target, VariableId,
};
use vsm_core::{Machine, Span, Type, Value};
use vsm_logic::{Formula, Substitution, Term, Terms, Variable};

use super::Encoding;
use super::functions::Application;
use super::layout::{self, Layout, Leaf};
use super::lists::Lists;
use super::open::Accesses;
use super::symbolic::Symbolic;
use crate::budget::Budget;
use crate::system::{Scalar, Slot};

pub(super) struct Lowering<'a> {
    pub machine: &'a Machine,
    pub terms: Terms,
    pub encoding: Encoding,
    pub slots: Vec<Slot>,
    pub budget: &'a Budget,
    /// The condition under which evaluation gets here, having been neither refused nor faulted.
    pub path: Formula,
    /// While a condition is evaluated apart from the step, the condition under which that happens.
    pub context: Formula,
    /// What is true of the inputs in every real step, or in a sample what the step must keep to.
    pub facts: Vec<Formula>,
    pub accesses: Accesses,
    pub lists: Lists,
    /// The size of the arena that has been paid for.
    pub size_charged: usize,
    /// The time of the last step and of this one, if the machine keeps time.
    pub elapsed: Option<(Term, Term)>,
    pub now: Snapshot,
    /// What `old` sees.
    pub before: Snapshot,
    /// The immutable locals.
    pub bindings: FxHashMap<LocalId, Symbolic>,
    /// The property that a fault in an expression breaks.
    pub range: PropertyId,
    pub faults: Vec<(PropertyId, Formula)>,
    pub endings: Vec<Ending>,
    pub inputs: Inputs,
    /// Only one edge is taken in a step, so edges can share inputs, and with them most of their formulas.
    /// Each entry also counts how many the present edge has used.
    pub input_pool: FxHashMap<InputKind, (Vec<Variable>, usize)>,
    pub inputs_in_use: Vec<InputKind>,
}

/// An input's name and range.
type InputKind = (String, Option<(i128, i128)>);

#[derive(Clone, Default)]
pub(super) struct Snapshot {
    /// The position of the state that `at` sees; `None` during `start`.
    pub at: Option<Term>,
    /// The cells that differ from their slots.
    pub changed: BTreeMap<Cell, Symbolic>,
    pub owner: Owner,
    /// Whether it is from before the step, when no time had passed.
    pub is_before: bool,
    /// How many of the step's writes to open collections it sees. `None` for all so far.
    pub writes_seen: Option<usize>,
}

/// The instance whose data is in sight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    #[default]
    Followed,
    Other(usize),
}

/// Something that a step can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Variable(VariableId),
    Field(FieldId),
    Prop(PropId),
    /// The time of the last step.
    Clock,
    /// When a `goto` last named the state.
    Entered,
    Local(LocalId),
    Confirmed(Option<RoleId>),
    /// The keys that have slots, of the key type at this position in the encoding. An open collection's
    /// variable holds their values.
    Keys(usize),
    /// By their positions in the encoding.
    Total(usize),
    Census(usize),
}

/// A `goto` that was reached.
pub(super) struct Ending {
    pub path: Formula,
    pub target: Target,
    pub fields: Vec<Symbolic>,
    pub changed: BTreeMap<Cell, Symbolic>,
}

/// Everything that enters one step from outside.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub arguments: Vec<Symbolic>,
    /// `None` if the machine never looks at the clock.
    pub now: Option<Term>,
    pub caller: Option<Symbolic>,
    pub queries: Vec<QueryInput>,
    pub effects: Vec<EffectInput>,
    pub applications: Vec<Application>,
    pub confirms: Vec<Shown>,
    pub replies: Vec<Shown>,
    pub data: super::DataInputs,
}

/// A `confirm` or `reply`, with the values in it. No proof reads it, but a comparison of versions does.
#[derive(Clone, Debug)]
pub struct Shown {
    pub statement: Span,
    /// The role after `confirm by`.
    pub role: Option<String>,
    pub values: Vec<Symbolic>,
    pub is_reached: Formula,
}

#[derive(Clone, Debug)]
pub struct QueryInput {
    pub query: QueryId,
    pub arguments: Symbolic,
    pub answer: Symbolic,
    /// The new input within `answer`, which counts if no earlier query had these arguments.
    pub fresh: Option<Symbolic>,
    pub is_asked: Formula,
    /// Whether an earlier input has these very arguments and this very answer.
    pub is_repeat: bool,
}

#[derive(Clone, Debug)]
pub struct EffectInput {
    pub effect: EffectId,
    pub arguments: Symbolic,
    pub is_run: Formula,
    pub is_rejected: Formula,
    pub result: Symbolic,
    pub error: Symbolic,
}

impl From<Root> for Cell {
    fn from(root: Root) -> Self {
        match root {
            Root::Variable(id) => Self::Variable(id),
            Root::Field(id) => Self::Field(id),
            Root::Local(id) => Self::Local(id),
        }
    }
}

impl Lowering<'_> {
    /// Forgets the last step, and begins with `now`.
    pub fn begin(&mut self, now: Snapshot) {
        (self.path, self.before, self.now) = (Formula::TRUE, now.clone(), now);
        self.faults.clear();
        (self.facts, self.accesses, self.lists, self.inputs, self.elapsed) = Default::default();
        for kind in self.inputs_in_use.drain(..) {
            self.input_pool.entry(kind).or_default().1 = 0;
        }
    }

    /// Pays for one expression, and for what has been built since the last. Says whether more may be done.
    pub fn charge(&mut self) -> bool {
        let growth = self.terms.size() - std::mem::replace(&mut self.size_charged, self.terms.size());
        self.budget.spend(1 + growth as u64 / 4) && (growth == 0 || !self.terms.is_over_limit())
    }

    /// What `now` and `before` are to an expression here that is evaluated again later in the step.
    pub fn frozen_snapshots(&self) -> [Snapshot; 2] {
        let writes_seen = self.now.writes_seen.or(Some(self.accesses.write_count()));
        [Snapshot { writes_seen, ..self.now.clone() }, self.before.clone()]
    }

    pub fn read(&self, cell: Cell) -> Symbolic {
        let bound = || {
            if let Cell::Local(id) = cell { self.bindings.get(&id) } else { self.encoding.cells.get(&cell) }
        };
        self.now.changed.get(&cell).or_else(bound).cloned().unwrap_or(Symbolic::Absent)
    }

    pub fn write(&mut self, cell: Cell, value: Symbolic) {
        self.now.changed.insert(cell, value);
    }

    pub fn bind(&mut self, local: LocalId, value: Symbolic) {
        if self.machine[local].is_mutable {
            self.write(Cell::Local(local), value);
        } else {
            self.bindings.insert(local, value);
        }
    }

    pub fn constant(&mut self, value: &Value, ty: &Type) -> Symbolic {
        match ty.tally() {
            // Nothing can be added to a constant.
            Some(_) => self.empty_tally(ty),
            None => layout::constant(&mut self.terms, &mut self.encoding.identities, value, ty),
        }
    }

    pub fn slot(&self, variable: Variable) -> &Slot {
        &self.slots[variable.index() - self.slots[0].variable.index()]
    }

    pub fn scalars(&mut self, pairs: &[(&Symbolic, &Symbolic)]) -> Vec<(Variable, Scalar)> {
        layout::updates(&mut self.terms, &self.slots, pairs.iter().copied())
    }

    pub fn substitution(&mut self, pairs: &[(&Symbolic, &Symbolic)]) -> Substitution {
        let mut substitution = Substitution::new();
        self.scalars(pairs).into_iter().for_each(|(slot, value)| value.replace(slot, &mut substitution));
        substitution
    }

    /// Any value within the bounds of `ty`. Its `where`s are for the caller to assume.
    pub fn input(&mut self, name: &str, ty: &Type) -> Symbolic {
        self.lay_out_input(|layout| layout.value(name, ty, None))
    }

    pub fn lay_out_input(&mut self, build: impl FnOnce(&mut Layout<'_>) -> Symbolic) -> Symbolic {
        let mut declare = |terms: &mut Terms, leaf: Leaf<'_>| {
            let kind = (leaf.name.to_owned(), leaf.range);
            self.inputs_in_use.push(kind.clone());
            let (variables, used) = self.input_pool.entry(kind).or_default();
            if variables.len() == *used {
                variables.push(leaf.declare(terms));
            }
            *used += 1;
            variables[*used - 1]
        };
        build(&mut Layout { terms: &mut self.terms, extent: self.encoding.extent, declare: &mut declare })
    }

    /// The condition under which a step gets here.
    pub fn is_reached(&mut self) -> Formula {
        self.terms.and(self.context, self.path)
    }

    /// Notes something that is true wherever a step gets here.
    pub fn fact(&mut self, condition: Formula) {
        if condition != Formula::TRUE {
            let is_reached = self.is_reached();
            self.facts.push(self.terms.implies(is_reached, condition));
        }
    }

    /// Evaluates `part` where `context` holds, whatever the present path.
    pub fn anywhere<T>(&mut self, context: Formula, part: impl FnOnce(&mut Self) -> T) -> T {
        let outer =
            (std::mem::replace(&mut self.context, context), std::mem::replace(&mut self.path, Formula::TRUE));
        let result = part(self);
        (self.context, self.path) = outer;
        result
    }

    /// Evaluates `part`, which cannot fault, so that its facts are claimed only where `condition` holds. What is
    /// inside `None` or past a list's end is no real value, and a fact about it may be false.
    pub fn supposing<T>(&mut self, condition: Formula, part: impl FnOnce(&mut Self) -> T) -> T {
        let is_reached = self.is_reached();
        let context = self.terms.and(is_reached, condition);
        self.anywhere(context, part)
    }

    /// Goes on only where `condition` holds. Elsewhere the call is refused, or cannot be made.
    pub fn assume(&mut self, condition: Formula) {
        self.path = self.terms.and(self.path, condition);
    }

    /// Goes on only where `condition` holds. Elsewhere the step breaks `property`.
    pub fn demand(&mut self, condition: Formula, property: PropertyId) {
        let fault = self.terms.and(self.path, !condition);
        if fault != Formula::FALSE {
            self.faults.push((property, fault));
            self.assume(condition);
        }
    }

    pub fn demand_in_range(&mut self, condition: Formula) {
        self.demand(condition, self.range);
    }

    /// Evaluates `part`, which changes no cell, only where `condition` holds.
    pub fn only_if(&mut self, condition: Formula, part: impl FnOnce(&mut Self) -> Symbolic) -> Symbolic {
        let outer = self.path;
        self.assume(condition);
        let entered = self.path;
        let value = if entered == Formula::FALSE { Symbolic::Absent } else { part(self) };
        self.path = if self.path == entered {
            outer
        } else {
            let skipped = self.terms.and(outer, !condition);
            self.terms.or(self.path, skipped)
        };
        value
    }

    /// Runs `then` where `condition` holds and `otherwise` where it does not, and merges what they leave.
    pub fn branch(
        &mut self,
        condition: Formula,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        let (outer, original) = (self.path, self.now.changed.clone());
        self.assume(condition);
        let entered_then = self.path;
        if entered_then != Formula::FALSE {
            then(self);
        }
        let (after_then, mut from_then) = (self.path, std::mem::replace(&mut self.now.changed, original));
        self.path = self.terms.and(outer, !condition);
        let entered_otherwise = self.path;
        if entered_otherwise != Formula::FALSE {
            otherwise(self);
        }
        if self.path == Formula::FALSE {
            self.now.changed = from_then;
        } else if after_then != Formula::FALSE {
            for &cell in self.now.changed.keys() {
                from_then
                    .entry(cell)
                    .or_insert_with(|| self.encoding.cells.get(&cell).cloned().unwrap_or(Symbolic::Absent));
            }
            for (cell, value) in from_then {
                let other = self.read(cell);
                let merged = Symbolic::select(&mut self.terms, condition, &value, &other);
                self.write(cell, merged);
            }
        }
        let is_whole = after_then == entered_then && self.path == entered_otherwise;
        self.path = if is_whole { outer } else { self.terms.or(after_then, self.path) };
    }

    /// Evaluates a condition apart from the step. Gives where it is true, and where it faults.
    pub fn in_isolation(&mut self, condition: impl FnOnce(&mut Self) -> Formula) -> (Formula, Formula) {
        let (context, fault_count) = (self.is_reached(), self.faults.len());
        let (truth, is_evaluated) = self.anywhere(context, |this| (condition(this), this.path));
        self.faults.truncate(fault_count);
        (self.terms.and(is_evaluated, truth), !is_evaluated)
    }
}
