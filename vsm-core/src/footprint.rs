//! What an expression reads, and what a step reads and writes.
//!
//! A footprint covers every path through the step, so two steps whose footprints do not conflict give the same
//! result in either order.

use std::collections::BTreeSet;

use crate::model::{
    Clause, EffectId, Expr, ExprKind, FieldId, FunctionId, Machine, PropId, QueryId, Root, StateId, Stmt,
    StmtKind, Target, Transition, TransitionId, VariableId,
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

#[derive(Clone, Debug, Default)]
pub struct Footprint {
    pub reads: BTreeSet<Part>,
    pub writes: BTreeSet<Part>,
    pub reads_clock: bool,
    pub queries: BTreeSet<QueryId>,
    pub effects: BTreeSet<EffectId>,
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
                ExprKind::Variable(id) => drop(self.reads.insert(Part::Variable(*id))),
                ExprKind::Field(id) => drop(self.reads.insert(Part::Field(*id))),
                ExprKind::Established(id, _) => drop(self.reads.insert(Part::Prop(*id))),
                ExprKind::At(_) => drop(self.reads.insert(Part::State)),
                ExprKind::Query(id, _) => drop(self.queries.insert(*id)),
                ExprKind::Now => self.reads_clock = true,
                ExprKind::Call(id, _) if self.functions.insert(*id) => pending.push(&machine[*id].body),
                _ => {}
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
