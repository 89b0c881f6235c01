//! What an expression reads, and what a step reads and writes.
//!
//! A footprint covers every path through the step, so two steps whose footprints do not conflict give the same
//! result in either order.

use std::collections::{BTreeMap, BTreeSet};

use crate::Type;
use crate::model::{
    Change, Clause, EffectId, Expr, ExprKind, FieldId, FunctionId, LocalId, Machine, PropId, QueryId, Root,
    StateId, Stmt, StmtKind, Target, Transition, TransitionId, VariableId,
};

/// A part of an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// Which state it is in, and since when.
    State,
    Field(FieldId),
    Variable(VariableId),
    Prop(PropId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    pub reads: BTreeSet<Part>,
    pub writes: BTreeSet<Part>,
    pub reads_clock: bool,
    /// Whether it reads the clock through `now()`, and not only through tallies.
    pub calls_now: bool,
    pub queries: BTreeSet<QueryId>,
    pub effects: BTreeSet<EffectId>,
    pub locals: BTreeSet<LocalId>,
    /// Whether a condition or a `match` is among what it evaluates.
    pub tests_condition: bool,
    /// The functions whose bodies have been taken in.
    functions: BTreeSet<FunctionId>,
}

impl Footprint {
    /// With the contracts and the `then`s of its effects.
    pub fn of_transition(machine: &Machine, id: TransitionId) -> Self {
        let transition = &machine[id];
        let mut footprint = Self { reads_clock: transition.after.is_some(), ..Self::default() };
        footprint.reads.insert(Part::State);
        let choices = transition.parameters.iter().filter_map(|parameter| parameter.choices.as_ref());
        for expr in choices.chain(transition.needs.iter().map(|obligation| &obligation.condition)) {
            footprint.read(machine, expr);
        }
        footprint.run(machine, transition, &transition.body);
        footprint
    }

    /// With the functions that it calls.
    pub fn of_expression(machine: &Machine, expr: &Expr) -> Self {
        let mut footprint = Self::default();
        footprint.read(machine, expr);
        footprint
    }

    pub fn changes_data(&self) -> bool {
        !self.writes.is_empty()
    }

    /// Whether one writes what the other reads or writes.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let disturbs = |writer: &Self, victim: &Self| {
            !writer.writes.is_disjoint(&victim.reads) || !writer.writes.is_disjoint(&victim.writes)
        };
        disturbs(self, other) || disturbs(other, self)
    }

    fn read(&mut self, machine: &Machine, expr: &Expr) {
        let mut pending = vec![expr];
        while let Some(root) = pending.pop() {
            root.walk(&mut |expr| match &expr.kind {
                ExprKind::Variable(id) | ExprKind::Entry(id, _) => {
                    self.reads.insert(Part::Variable(*id));
                }
                ExprKind::Total(id) => drop(self.reads.insert(Part::Variable(machine[*id].variable))),
                ExprKind::Field(id) => drop(self.reads.insert(Part::Field(*id))),
                ExprKind::Established(id, _) => drop(self.reads.insert(Part::Prop(*id))),
                ExprKind::At(_) => drop(self.reads.insert(Part::State)),
                ExprKind::Query(id, _) => drop(self.queries.insert(*id)),
                ExprKind::Local(id) => drop(self.locals.insert(*id)),
                ExprKind::Now => (self.reads_clock, self.calls_now) = (true, true),
                ExprKind::Tally(..) => self.reads_clock = true,
                ExprKind::Call(id, _) if self.functions.insert(*id) => pending.push(&machine[*id].body),
                _ => {}
            });
            root.walk(&mut |expr| {
                self.tests_condition |=
                    matches!(expr.ty.base(), Type::Bool) || matches!(expr.kind, ExprKind::Match(..));
            });
        }
    }

    fn run(&mut self, machine: &Machine, transition: &Transition, block: &[Stmt]) {
        Stmt::walk(block, &mut |stmt| {
            let written = match &stmt.kind {
                StmtKind::Goto(Target::State(state), fields)
                    if stays(machine, transition, *state, fields) =>
                {
                    return;
                }
                StmtKind::Goto(Target::State(_), _) => Some(Part::State),
                StmtKind::Change(place, _) => match place.root {
                    Root::Variable(id) => Some(Part::Variable(id)),
                    Root::Field(id) => Some(Part::Field(id)),
                    Root::Local(_) => None,
                },
                StmtKind::Establish(id, _) | StmtKind::Revoke(id) => Some(Part::Prop(*id)),
                StmtKind::Run { effect, .. } => {
                    self.perform(machine, transition, *effect);
                    None
                }
                _ => None,
            };
            self.writes.extend(written);
            self.reads_clock |= matches!(stmt.kind, StmtKind::Change(_, Change::Add(_)));
            stmt.expressions().into_iter().for_each(|expr| self.read(machine, expr));
        });
    }

    fn perform(&mut self, machine: &Machine, transition: &Transition, id: EffectId) {
        if !self.effects.insert(id) {
            return;
        }
        for clause in &machine[id].clauses {
            match clause {
                Clause::Require { condition, message } => {
                    message.values().chain([condition]).for_each(|expr| self.read(machine, expr));
                }
                Clause::Needs(obligation) => self.read(machine, &obligation.condition),
                Clause::Spends(prop, obligation) => {
                    self.writes.insert(Part::Prop(*prop));
                    self.read(machine, &obligation.condition);
                }
            }
        }
        self.run(machine, transition, &machine[id].then);
    }
}

/// Whether a `goto` only names the state that the instance is in, keeps its fields, and restarts no timer.
fn stays(machine: &Machine, transition: &Transition, state: StateId, fields: &[Expr]) -> bool {
    let mut kept = fields.iter().zip(&machine[state].fields);
    transition.sources == [state]
        && kept.all(|(given, field)| matches!(given.kind, ExprKind::Field(id) if id == field.id))
        && machine.transitions_from(state).all(|id| machine[id].after.is_none())
}

impl Part {
    /// Whether it is `#[hidden]`. A field that several states share is hidden if any of them hides it.
    pub fn is_hidden(self, machine: &Machine) -> bool {
        match self {
            Self::Variable(id) => machine[id].field.is_hidden,
            Self::Field(id) => {
                let mut fields = machine.states.iter().flat_map(|state| &state.fields);
                fields.any(|shared| shared.id == id && shared.field.is_hidden)
            }
            Self::State | Self::Prop(_) => false,
        }
    }

    pub fn is_shared(self, machine: &Machine) -> bool {
        matches!(self, Self::Variable(id) if machine[id].is_shared)
    }

    /// `None` for a local, which is no part of an instance.
    pub fn of_root(root: Root) -> Option<Self> {
        match root {
            Root::Variable(id) => Some(Self::Variable(id)),
            Root::Field(id) => Some(Self::Field(id)),
            Root::Local(_) => None,
        }
    }
}

impl Footprint {
    pub fn reads_hidden(&self, machine: &Machine) -> bool {
        self.reads.iter().any(|part| part.is_hidden(machine))
    }

    fn include_reads(&mut self, other: &Self) {
        self.reads.extend(&other.reads);
        self.queries.extend(&other.queries);
        self.effects.extend(&other.effects);
        self.reads_clock |= other.reads_clock;
        self.tests_condition |= other.tests_condition;
    }
}

/// Follows values through a body. After `let copy = pin;`, whatever reads `copy` reads `pin` too. Whatever reads an
/// effect's result or error has that among its `effects`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct DataFlow {
    /// For each thing that has been assigned so far, what went into its value.
    parts: BTreeMap<Part, Footprint>,
    locals: BTreeMap<LocalId, Footprint>,
}

impl DataFlow {
    /// After the statements have run any number of times, in any order.
    pub fn of_all(machine: &Machine, statements: &[&Stmt]) -> Self {
        let mut flow = Self::default();
        loop {
            let before = flow.clone();
            statements.iter().for_each(|stmt| flow.assign(stmt, &flow.reads(machine, stmt.expressions())));
            if flow == before {
                return flow;
            }
        }
    }

    /// What the expressions read at this point of the body, directly or through earlier assignments.
    pub fn reads<'e>(&self, machine: &Machine, expressions: impl IntoIterator<Item = &'e Expr>) -> Footprint {
        let mut footprint = Footprint::default();
        expressions.into_iter().for_each(|expr| footprint.read(machine, expr));
        let parts = footprint.reads.iter().filter_map(|part| self.parts.get(part));
        let locals = footprint.locals.iter().filter_map(|local| self.locals.get(local));
        for inputs in parts.chain(locals).collect::<Vec<_>>() {
            footprint.include_reads(inputs);
        }
        footprint
    }

    /// Notes that everything assigned in `stmt`, or in a block within it, depends on `inputs`.
    pub fn assign(&mut self, stmt: &Stmt, inputs: &Footprint) {
        Stmt::walk(std::slice::from_ref(stmt), &mut |inner| {
            if let StmtKind::Establish(prop, _) | StmtKind::Revoke(prop) = inner.kind {
                self.parts.entry(Part::Prop(prop)).or_default().include_reads(inputs);
            }
            for root in inner.assigned() {
                let own = match root {
                    Root::Local(id) => self.locals.entry(id).or_default(),
                    Root::Variable(id) => self.parts.entry(Part::Variable(id)).or_default(),
                    Root::Field(id) => self.parts.entry(Part::Field(id)).or_default(),
                };
                own.include_reads(inputs);
                if let StmtKind::Run { effect, .. } = inner.kind {
                    own.effects.insert(effect);
                }
            }
        });
    }
}
