//! What a step can read and write of the shared data.
//!
//! An access to an open collection covers one key if that key is known before the step runs, and otherwise all.

use std::collections::HashMap;

use vsm_core::Machine;
use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{
    Access, Clause, Expr, ExprKind, LocalId, PredicateKind, Root, Stmt, StmtKind, TransitionId, VariableId,
};

pub struct SharedAccess {
    pub variable: VariableId,
    /// It reads only the arguments, the caller, and data of the instance that the step does not change.
    pub key: Option<Expr>,
    pub is_write: bool,
}

struct Finder<'m> {
    machine: &'m Machine,
    footprint: Footprint,
    is_start: bool,
    /// The locals whose values are known before the step runs.
    known: HashMap<LocalId, Expr>,
    found: Vec<SharedAccess>,
}

pub fn shared_accesses(machine: &Machine, id: TransitionId, is_proved: bool) -> Vec<SharedAccess> {
    let (transition, footprint) = (&machine[id], Footprint::of_transition(machine, id));
    let parameters = transition.parameters.iter().map(|it| {
        (it.local, Expr { kind: ExprKind::Local(it.local), ty: it.field.ty.clone(), span: it.field.span })
    });
    let (known, is_start) = (parameters.collect(), id == TransitionId::START);
    let mut finder = Finder { machine, footprint, is_start, known, found: Vec::new() };
    let choices = transition.parameters.iter().filter_map(|it| it.choices.as_ref());
    choices.chain(transition.needs.iter().map(|it| &it.condition)).for_each(|it| finder.read(it));
    finder.run(&transition.body);

    // A step that others pass during its effect still comes before them. The properties that depend on that order
    // must find, after the effect, the data that they would have found before it.
    for predicate in machine.predicates.iter().filter(|_| transition.runs_effect()) {
        if predicate.kind != PredicateKind::EveryTransition
            && !Footprint::of_expression(machine, &predicate.condition).reads_clock
        {
            continue;
        }
        for part in predicate.condition.conjuncts() {
            // A proved machine checks such a claim only at the keys that the step has written.
            let written = match &part.kind {
                ExprKind::Every(every) if is_proved && every.is_per_key => &every.variables[..],
                _ => &[],
            };
            let earlier = finder.found.len();
            finder.read(part);
            if let [only] = written {
                let added = finder.found.split_off(earlier);
                finder.found.extend(added.into_iter().filter(|it| it.variable != *only));
            }
        }
    }
    finder.found
}

impl Finder<'_> {
    fn note(&mut self, variable: VariableId, key: Option<&Expr>, is_write: bool) {
        let covers =
            |it: &SharedAccess| it.variable == variable && it.key.is_none() && (it.is_write || !is_write);
        if !self.machine[variable].is_shared || self.found.iter().any(covers) {
            return;
        }
        self.found.push(SharedAccess { variable, key: key.and_then(|key| self.resolve(key)), is_write });
    }

    /// `expr` without the step's own locals, if its value is known before the step runs.
    fn resolve(&self, expr: &Expr) -> Option<Expr> {
        let is_kept = |part: Part| !self.is_start && !self.footprint.writes.contains(&part);
        match &expr.kind {
            ExprKind::Local(id) => return self.known.get(id).cloned(),
            // A value that does not fit is a fault, and then it does not matter which key was held.
            ExprKind::Fit(inner) => return self.resolve(inner),
            ExprKind::Field(id) if is_kept(Part::Field(*id)) => {}
            ExprKind::Variable(id) if !self.machine[*id].is_shared && is_kept(Part::Variable(*id)) => {}
            ExprKind::Struct(_) if expr.ty.refinements().is_empty() => {}
            ExprKind::Literal(_)
            | ExprKind::Constant(_)
            | ExprKind::Caller
            | ExprKind::Member(..)
            | ExprKind::Variant(..)
            | ExprKind::Some(_) => {}
            _ => return None,
        }
        let mut resolved = expr.clone();
        for operand in resolved.operands_mut() {
            *operand = self.resolve(operand)?;
        }
        Some(resolved)
    }

    fn bind(&mut self, locals: impl IntoIterator<Item = LocalId>, values: &[Expr]) {
        let values: Vec<_> = values.iter().map(|value| self.resolve(value)).collect();
        for (local, value) in locals.into_iter().zip(values) {
            match value.filter(|_| !self.machine[local].is_mutable) {
                Some(value) => self.known.insert(local, value),
                None => self.known.remove(&local),
            };
        }
    }

    fn read(&mut self, expr: &Expr) {
        let machine = self.machine;
        if let ExprKind::Block(lets, value) = &expr.kind {
            for (local, bound) in lets {
                self.read(bound);
                self.bind([*local], std::slice::from_ref(bound));
            }
            return self.read(value);
        }
        expr.operands().into_iter().for_each(|operand| self.read(operand));
        match &expr.kind {
            ExprKind::Variable(id) => self.note(*id, None, false),
            ExprKind::Entry(id, key) => self.note(*id, Some(key), false),
            ExprKind::Total(id) => self.note(machine[*id].variable, None, false),
            ExprKind::Call(id, arguments) => {
                self.bind(machine[*id].parameters.iter().copied(), arguments);
                self.read(&machine[*id].body);
            }
            _ => {}
        }
    }

    fn run(&mut self, block: &[Stmt]) {
        let machine = self.machine;
        Stmt::walk(block, &mut |stmt| {
            stmt.expressions().into_iter().for_each(|expr| self.read(expr));
            match &stmt.kind {
                StmtKind::Let(local, bound) => self.bind([*local], std::slice::from_ref(bound)),
                StmtKind::Change(place, _) => {
                    let Root::Variable(id) = place.root else { return };
                    let key =
                        if let Some(Access::Entry(key)) = place.path.first() { Some(key) } else { None };
                    self.note(id, key, true);
                }
                StmtKind::Run { effect, arguments, .. } => {
                    self.bind(machine[*effect].parameters.iter().map(|it| it.local), arguments);
                    for clause in &machine[*effect].clauses {
                        match clause {
                            Clause::Require { condition, message } => {
                                message.values().chain([condition]).for_each(|expr| self.read(expr));
                            }
                            Clause::Needs(it) | Clause::Spends(_, it) => self.read(&it.condition),
                        }
                    }
                    self.run(&machine[*effect].then);
                }
                _ => {}
            }
        });
    }
}
