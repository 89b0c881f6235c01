//! The working state of the lowering: one path condition, and the data as the step has changed it.
//!
//! It mirrors the evaluator, except that it takes both sides of every branch and merges them afterwards.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use vsm_core::model::{EffectId, FieldId, LocalId, PropId, PropertyId, QueryId, Root, Target, VariableId};
use vsm_core::{Machine, Span, Type, Value};
use vsm_logic::{Formula, Term, Terms, Variable};

use super::Encoding;
use super::layout::{self, Layout, Leaf};
use super::symbolic::Symbolic;
use crate::budget::Budget;

pub(super) struct Lowering<'a> {
    pub machine: &'a Machine,
    pub terms: Terms,
    pub encoding: Encoding,
    pub budget: &'a Budget,
    /// The condition under which evaluation gets here, having been neither refused nor faulted.
    pub path: Formula,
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
    Confirmed,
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
    pub confirms: Vec<Shown>,
    pub replies: Vec<Shown>,
}

/// A `confirm` or `reply`, with the values in it. No proof reads it, but a comparison of versions does.
#[derive(Clone, Debug)]
pub struct Shown {
    pub statement: Span,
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
        for kind in self.inputs_in_use.drain(..) {
            self.input_pool.entry(kind).or_default().1 = 0;
        }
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
        layout::constant(&mut self.terms, &mut self.encoding.identities, value, ty)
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
        build(&mut Layout { terms: &mut self.terms, declare: &mut declare })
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
        let (outer, fault_count) = (std::mem::replace(&mut self.path, Formula::TRUE), self.faults.len());
        let truth = condition(self);
        self.faults.truncate(fault_count);
        let is_evaluated = std::mem::replace(&mut self.path, outer);
        (self.terms.and(is_evaluated, truth), !is_evaluated)
    }
}
