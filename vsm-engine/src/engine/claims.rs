//! The part of a step's footprint that lies in shared variables and in open collections, down to single keys.
//!
//! A step that runs an effect cannot be held up once that effect has been sent. So its claim must cover, before
//! then, every key that it may go on to write.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use vsm_core::eval::{self, RefusalCode, Trail};
use vsm_core::footprint::{DataFlow, Footprint, Part};
use vsm_core::model::{
    Access, Clause, Expr, ExprKind, Place, Root, Stmt, StmtKind, TransitionId, VariableId,
};
use vsm_core::script::{HostEntry, Step};
use vsm_core::{Json, Machine, Type, Value};

use super::collections::{MissingKey, item_name};
use super::consequence::least_value;
use super::instance::Instance;
use crate::host::result_type;

const SHARED: &str = "shared ";

/// A part is `NAME/` for a whole variable, and goes on with the name of an item for one key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    reads: BTreeSet<String>,
    writes: BTreeSet<String>,
}

/// What is known of a step before its effect is sent.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Forecast {
    pub claim: Claim,
    /// Before this time, the clock cannot make the step come out differently.
    pub steady_until: i64,
}

impl Claim {
    /// What every call of the transition claims: the shared variables that are not open, and what it may clear.
    pub fn of_transition(machine: &Machine, id: TransitionId, footprint: &Footprint) -> Self {
        let names = |parts: &BTreeSet<Part>| {
            let variables = machine.variable_ids().filter(|&id| parts.contains(&Part::Variable(id)));
            let whole = variables.filter(|&id| machine[id].is_shared && !is_open(machine, id));
            whole.map(|id| part(machine, id)).collect()
        };
        let mut claim = Self { reads: names(&footprint.reads), writes: names(&footprint.writes) };
        for stmt in statements(machine, id, footprint) {
            if let StmtKind::Change(place, _) = &stmt.kind
                && let Root::Variable(id) = place.root
                && place.path.is_empty()
                && is_open(machine, id)
            {
                claim.writes.insert(part(machine, id));
            }
        }
        claim
    }

    pub fn add_keys(&mut self, machine: &Machine, trail: &Trail) {
        for (variable, key, is_written) in &trail.keys {
            let Some(ty) = machine[*variable].field.ty.as_open() else { continue };
            let parts = if *is_written { &mut self.writes } else { &mut self.reads };
            parts.insert(part(machine, *variable) + &item_name(&key.to_json(&ty.key)));
        }
    }

    /// A part that one writes and the other reads or writes.
    pub fn conflict<'c>(&'c self, other: &'c Self) -> Option<&'c str> {
        let disturbed = |writer: &'c Self, victim: &'c Self| {
            let mut used = victim.reads.iter().chain(&victim.writes);
            used.find_map(|used| {
                let written =
                    writer.writes.iter().find(|it| it.starts_with(used) || used.starts_with(*it))?;
                Some(written.min(used).as_str())
            })
        };
        disturbed(self, other).or_else(|| disturbed(other, self))
    }

    /// What of it concerns other instances.
    pub fn shared(&self) -> Self {
        let shared =
            |parts: &BTreeSet<String>| parts.iter().filter(|it| it.starts_with(SHARED)).cloned().collect();
        Self { reads: shared(&self.reads), writes: shared(&self.writes) }
    }

    fn covers(&self, other: &Self) -> bool {
        let is_in = |part: &String, parts: &BTreeSet<String>| parts.iter().any(|it| part.starts_with(it));
        other.writes.iter().all(|part| is_in(part, &self.writes))
            && other.reads.iter().all(|part| is_in(part, &self.reads) || is_in(part, &self.writes))
    }
}

impl Forecast {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Instance {
    /// For `step`, which has got as far as its effect `name`. It is played to its end both ways.
    pub(super) fn forecast(&self, step: &Step, name: &str, arguments: &Json) -> Result<Forecast, MissingKey> {
        let (version, machine) = (&self.version, self.machine());
        let Some(id) = machine.transition_named(&step.call).filter(|_| has_claims(machine)) else {
            return Ok(Forecast::default());
        };
        let (trail, footprint) = (RefCell::default(), version.footprint(id));
        let play = |answer| {
            let step = answered(step.clone(), name, arguments, answer);
            step.play_partial(machine, Some(&self.configuration), 0, Some(&trail))
        };
        play(Err(String::new()))?;
        let result = result_type(machine, name).and_then(|ty| Some(least_value(ty)?.to_json(ty)));
        let has_ended = matches!(play(Ok(result.into()))?, eval::Outcome::Ok(_));
        let mut claim = version.claim(id).clone();
        claim.add_keys(machine, &trail.borrow());
        let written = machine.variable_ids().filter(|&it| footprint.writes.contains(&Part::Variable(it)));
        let unforeseen = written.filter(|it| !has_ended || version.unforeseen(id).contains(it));
        claim.writes.extend(unforeseen.filter(|&it| is_open(machine, it)).map(|it| part(machine, it)));

        let now = step.now.unwrap_or(0).max(self.configuration.now);
        let read = machine.variable_ids().filter(|&it| footprint.reads.contains(&Part::Variable(it)));
        let lapses =
            read.map(|it| next_lapse(&self.configuration.variables[it.index()], &machine[it].field.ty, now));
        let steady_until = if footprint.calls_now { now } else { lapses.min().unwrap_or(i64::MAX) };
        Ok(Forecast { claim, steady_until })
    }

    /// Whether `step`, taken at `time`, would still run its effect with these arguments. If there is a `claim`, it
    /// must also keep within that.
    pub(super) fn would_run(
        &self,
        step: Step,
        (name, arguments): (&str, &Json),
        time: i64,
        claim: Option<&Claim>,
    ) -> Result<bool, MissingKey> {
        let (step, trail) = (
            answered(Step { now: Some(time), ..step }, name, arguments, Err(String::new())),
            RefCell::default(),
        );
        let is_run = match step.play_partial(self.machine(), Some(&self.configuration), time, Some(&trail))? {
            eval::Outcome::Ok(commit) => commit.failed.is_some(),
            eval::Outcome::Refused(refusal) => refusal.code == RefusalCode::EffectFailed,
            eval::Outcome::Fault(_) => false,
        };
        let mut used = Claim::default();
        used.add_keys(self.machine(), &trail.borrow());
        Ok(is_run && claim.is_none_or(|claim| claim.covers(&used)))
    }
}

pub(super) fn answered(mut step: Step, name: &str, arguments: &Json, answer: Result<Json, String>) -> Step {
    step.host.push(HostEntry { name: name.to_owned(), args: Some(arguments.clone()), answer });
    step
}

pub(super) fn has_claims(machine: &Machine) -> bool {
    machine.has_open_collections || machine.has_shared_variables()
}

/// Such a step must have the time at which its effect is sent, or its amount would cease to count too soon.
pub(super) fn writes_tally(machine: &Machine, footprint: &Footprint) -> bool {
    let mut parts = footprint.writes.iter();
    parts.any(|part| matches!(*part, Part::Variable(id) if machine[id].field.ty.tally().is_some()))
}

/// The open collections of which the transition writes keys that cannot be told before its effect: they depend on
/// the effect's answer, or on the clock, which may move on while the effect is under way.
pub(super) fn unforeseen(machine: &Machine, id: TransitionId, footprint: &Footprint) -> BTreeSet<VariableId> {
    let statements = statements(machine, id, footprint);
    let (flow, mut found) = (DataFlow::of_all(machine, &statements), BTreeSet::new());
    let is_unknown = |expr: &Expr| {
        let read = flow.reads(machine, [expr]);
        read.reads_clock || !read.effects.is_empty()
    };
    // Both outcomes of an effect are played, so its `catch` is no unknown branch.
    let unknown = statements.iter().filter(|stmt| !matches!(stmt.kind, StmtKind::Run { .. }));
    for &stmt in unknown.filter(|stmt| stmt.expressions().into_iter().any(is_unknown)) {
        Stmt::walk(std::slice::from_ref(stmt), &mut |inner| {
            let is_in_branch = !std::ptr::eq(inner, stmt);
            match &inner.kind {
                StmtKind::Change(Place { root: Root::Variable(id), path }, _) => {
                    let is_it =
                        matches!(path.first(), Some(Access::Entry(key)) if is_in_branch || is_unknown(key));
                    found.extend(is_it.then_some(*id));
                }
                StmtKind::Goto(..) | StmtKind::Run { .. } if is_in_branch => {
                    found.extend(machine.variable_ids())
                }
                _ => {}
            }
        });
    }
    found
}

/// Each key in the machine's steps that needs no argument, query or clock.
pub(super) fn named_keys(machine: &Machine) -> Vec<(VariableId, Expr)> {
    let mut expressions: Vec<&Expr> = machine.functions.iter().map(|function| &function.body).collect();
    for transition in &machine.transitions {
        Stmt::walk(&transition.body, &mut |stmt| expressions.extend(stmt.expressions()));
        expressions.extend(transition.parameters.iter().filter_map(|parameter| parameter.choices.as_ref()));
    }
    for clause in machine.effects.iter().flat_map(|effect| &effect.clauses) {
        if let Clause::Require { condition, message } = clause {
            expressions.extend(message.values().chain([condition]));
        }
    }
    let mut keys = Vec::new();
    for expr in expressions {
        expr.walk(&mut |expr| {
            let ExprKind::Entry(variable, key) = &expr.kind else { return };
            let read = Footprint::of_expression(machine, key);
            if read.locals.is_empty() && read.queries.is_empty() && !read.reads_clock {
                keys.push((*variable, Expr::clone(key)));
            }
        });
    }
    keys
}

/// The transition's statements, and those in the `then`s of its effects.
fn statements<'m>(machine: &'m Machine, id: TransitionId, footprint: &Footprint) -> Vec<&'m Stmt> {
    let mut all = Vec::new();
    Stmt::walk(&machine[id].body, &mut |stmt| all.push(stmt));
    footprint
        .effects
        .iter()
        .for_each(|&effect| Stmt::walk(&machine[effect].then, &mut |stmt| all.push(stmt)));
    all
}

/// When the next amount in any tally within `value` ceases to count.
fn next_lapse(value: &Value, ty: &Type, now: i64) -> i64 {
    let lapse = match (value, ty.base()) {
        (_, Type::Tally(tally)) => {
            let first = tally.recent(value, now).next();
            first.and_then(|(time, _)| i64::try_from(time + i128::from(tally.window)).ok())
        }
        (Value::Open(open), Type::Open(ty)) => {
            open.entries().map(|(_, it)| next_lapse(it, &ty.value, now)).min()
        }
        (_, Type::Map { value: item, .. }) => value.parts().iter().map(|it| next_lapse(it, item, now)).min(),
        _ => None,
    };
    lapse.unwrap_or(i64::MAX)
}

fn part(machine: &Machine, id: VariableId) -> String {
    format!("{}{}/", if machine[id].is_shared { SHARED } else { "" }, machine[id].field.name)
}

fn is_open(machine: &Machine, id: VariableId) -> bool {
    machine[id].field.ty.as_open().is_some()
}
