//! What a call does when no rule is applied to it. Only a report-only gate asks, and it stores no data from the result.

use vsm_core::Machine;
use vsm_core::footprint::Footprint;
use vsm_core::model::{Expr, ExprKind, HostCallId, QueryId, Stmt, StmtKind, TransitionId};
use vsm_core::types::Field;

use super::disclosure::{as_local, only_replies_with, unconverted};

/// The same machine without its guards, questions and properties, and with every transition open in every state.
pub(super) fn without_rules(machine: &Machine) -> Machine {
    let (mut unchecked, states) = (machine.clone(), Vec::from_iter(machine.state_ids()));
    unchecked.predicates.clear();
    for effect in &mut unchecked.effects {
        effect.clauses.clear();
        effect.then.clear();
    }
    for transition in unchecked.transitions.iter_mut().skip(1) {
        transition.sources.clone_from(&states);
        transition.needs.clear();
        transition.parameters.iter_mut().for_each(|parameter| parameter.choices = None);
        remove_checks(&mut transition.body);
    }
    unchecked
}

fn remove_checks(block: &mut Vec<Stmt>) {
    block.retain(|stmt| {
        !matches!(stmt.kind, StmtKind::Require { .. } | StmtKind::Confirm { .. } | StmtKind::Assert(_))
    });
    for stmt in block {
        match &mut stmt.kind {
            StmtKind::If(_, then, otherwise) => [then, otherwise].into_iter().for_each(remove_checks),
            StmtKind::Match(_, arms) => arms.iter_mut().for_each(|arm| remove_checks(&mut arm.body)),
            StmtKind::For(_, _, body) => remove_checks(body),
            StmtKind::Run { catch: Some(catch), .. } => remove_checks(&mut catch.body),
            _ => {}
        }
    }
}

/// The query or effect that a transition only stands in front of: it gets the transition's arguments under their own
/// names, and any reply is its answer.
pub(super) fn passed_on(machine: &Machine, id: TransitionId) -> Option<HostCallId> {
    let (transition, statements) = (&machine[id], statements(machine, id));
    if transition.offers.is_some() {
        return transition.offers;
    }
    let runs = statements.iter().filter_map(|stmt| match &stmt.kind {
        StmtKind::Run { effect, arguments, .. } => Some((HostCallId::Effect(*effect), &arguments[..])),
        _ => None,
    });
    let mut calls: Vec<_> = runs.collect();
    if calls.is_empty() {
        let queries = statements.iter().filter_map(|stmt| replied_query(&statements, stmt));
        calls.extend(queries.map(|(query, arguments)| (HostCallId::Query(query), arguments)));
    }
    let callee = calls.first()?.0;
    let is_unchanged = |(field, argument): (&Field, &Expr)| {
        let mut own = transition.parameters.iter();
        own.any(|own| as_local(argument) == Some(own.local) && own.field.json_name == field.json_name)
    };
    let is_passed = calls.iter().all(|&(called, arguments)| {
        called == callee && callee.parameters(machine).into_iter().zip(arguments).all(is_unchanged)
    });
    let result = callee.result(machine);
    let is_answer =
        transition.reply.as_ref().is_none_or(|reply| result.is_some_and(|it| it.is_same_as(reply)));
    (is_passed && is_answer).then_some(callee)
}

/// The queries whose answers a transition does nothing with but reply.
pub(crate) fn replied_queries(machine: &Machine, id: TransitionId) -> Vec<QueryId> {
    if let Some(HostCallId::Query(offered)) = machine[id].offers {
        return vec![offered];
    }
    let statements = statements(machine, id);
    let mut replied: Vec<_> =
        statements.iter().filter_map(|stmt| Some(replied_query(&statements, stmt)?.0)).collect();
    for stmt in &statements {
        if replied_query(&statements, stmt).is_none() && machine.caught_query(stmt).is_none() {
            for expr in stmt.expressions() {
                let judged = Footprint::of_expression(machine, expr).queries;
                replied.retain(|query| !judged.contains(query));
            }
        }
    }
    replied
}

fn replied_query<'s>(statements: &[&Stmt], stmt: &'s Stmt) -> Option<(QueryId, &'s [Expr])> {
    let expr = match &stmt.kind {
        StmtKind::Reply(expr) => expr,
        StmtKind::Let(local, expr) if only_replies_with(statements, *local) => expr,
        _ => return None,
    };
    if let ExprKind::Query(query, arguments) = &unconverted(expr).kind {
        Some((*query, arguments))
    } else {
        None
    }
}

fn statements(machine: &Machine, id: TransitionId) -> Vec<&Stmt> {
    let mut statements = Vec::new();
    Stmt::walk(&machine[id].body, &mut |stmt| statements.push(stmt));
    statements
}
