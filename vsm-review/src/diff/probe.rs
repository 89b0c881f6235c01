//! Builds small machines that test one contract or property alone, so that it can be compared like a transition.
//!
//! A proved machine never breaks its properties, so its own runs would not show that one has been weakened.

use std::collections::BTreeSet;

use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{
    Change, EffectId, Expr, ExprKind, Local, LocalId, Obligation, Parameter, Place, Predicate, PredicateKind,
    PropId, PropertyId, Role, RoleId, Root, StateId, Stmt, StmtKind, Target, Template, TotalId, Transition,
    TransitionId, VariableId,
};
use vsm_core::types::Field;
use vsm_core::{Machine, Span, Type};

/// The names of the roles that confirm in either version.
pub fn confirming_roles(versions: [&Machine; 2]) -> BTreeSet<&str> {
    let each = versions
        .into_iter()
        .flat_map(|it| it.confirming_roles().into_iter().map(move |role| &*it[role].name));
    each.collect()
}

/// Runs the effect from any state, with or without a confirmation by the person and by each of `roles`.
pub fn contract(machine: &Machine, effect: EffectId, roles: &BTreeSet<&str>) -> Machine {
    let (mut probe, declared) = (bare(machine), &machine[effect]);
    let mut parameters = declared.parameters.clone();
    let arguments = parameters.iter().map(read).collect();
    let mut body = Vec::new();
    for name in [None].into_iter().chain(roles.iter().copied().map(Some)) {
        if let Some(name) = name.filter(|name| probe.role_named(name).is_none()) {
            probe.roles.push(Role { name: name.to_owned(), doc: None });
        }
        let confirm = StmtKind::Confirm(name.and_then(|name| probe.role_named(name)), Template::default());
        let confirms =
            parameter(&mut probe, &format!("confirmed({})", name.unwrap_or_default()), &Type::Bool);
        body.push(StmtKind::If(read(&confirms), vec![stmt(confirm)], Vec::new()));
        parameters.push(confirms);
    }
    body.extend([StmtKind::Run { effect, arguments, result: None, catch: None }, stay()]);
    let sources = machine.state_ids().collect();
    probe.transitions.push(transition(&declared.name, sources, parameters, body, declared.range));
    probe
}

/// Asks for a transition's `needs` and does nothing else.
pub fn needs(machine: &Machine, id: TransitionId) -> Machine {
    let (mut probe, declared) = (bare(machine), &machine[id]);
    let parameters =
        declared.parameters.iter().map(|each| Parameter { choices: None, ..each.clone() }).collect();
    let body = declared.needs.iter().cloned().map(StmtKind::Assert).chain([stay()]).collect();
    probe.transitions.push(transition(
        &declared.json_name,
        declared.sources.clone(),
        parameters,
        body,
        declared.range,
    ));
    probe
}

/// Judges the chosen predicates in each state. Those that use `old` are left out, as `start` need not meet them.
pub fn configurations(machine: &Machine, is_chosen: impl Fn(&Predicate) -> bool) -> Machine {
    let mut probe = bare(machine);
    for state in machine.state_ids() {
        let chosen = machine.predicates.iter().filter(|each| is_chosen(each) && each.applies_in(state));
        let checks = chosen.clone().filter_map(|Predicate { kind, condition, property, .. }| match kind {
            PredicateKind::Always => {
                Some(StmtKind::Assert(Obligation { condition: condition.clone(), property: *property }))
            }
            // It stops a step only by faulting.
            PredicateKind::Reachable => Some(StmtKind::If(condition.clone(), Vec::new(), Vec::new())),
            PredicateKind::EveryTransition => None,
        });
        let range = chosen.clone().next().map_or(machine[TransitionId::START].range, |first| first.range);
        let body = checks.chain([stay()]).collect();
        probe.transitions.push(transition(&machine[state].name, vec![state], Vec::new(), body, range));
    }
    probe
}

/// Two machines that can take any step: one under the predicates of `own`, and one under `claim`, which is a
/// predicate of `other` that uses `old`. `None` if no such pair would show whether the first implies the second.
pub fn steps_under(own: &Machine, other: &Machine, claim: &Predicate) -> Option<(Machine, Machine)> {
    // Both are given the same values after the step, which two versions that share differently do not have.
    let is_shared_alike = |id: VariableId| {
        let namesake = own.variables.iter().find(|each| each.field.name == other[id].field.name);
        namesake.is_none_or(|each| each.is_shared == other[id].is_shared)
    };
    variables_read(other, &claim.condition).all(is_shared_alike).then_some(())?;
    let sources = distinct_sources(own, other);
    // A claim about the steps of other instances follows only from others of its kind.
    let applies = |each: &&Predicate| {
        each.kind != PredicateKind::EveryTransition || each.binds_others || !claim.binds_others
    };
    let premises = own.predicates.iter().filter(applies).filter_map(|each| for_any_step(own, each));
    Some((
        steps(own, &sources, premises.collect()),
        steps(other, &sources, vec![for_any_step(other, claim)?]),
    ))
}

fn variables_read(machine: &Machine, expr: &Expr) -> impl Iterator<Item = VariableId> + use<> {
    let parts = Footprint::of_expression(machine, expr).reads.into_iter();
    parts.filter_map(|part| if let Part::Variable(id) = part { Some(id) } else { None })
}

/// No argument can give an open collection or a tally any value. So in a probe each has a second variable, which holds
/// any value and stands for the first after the step. `None` if the predicate cannot be made to read that one.
fn for_any_step(machine: &Machine, predicate: &Predicate) -> Option<Predicate> {
    let doubled = doubled_variables(machine);
    let reads_doubled = |expr: &Expr| variables_read(machine, expr).any(|id| doubled.contains(&id));
    if predicate.kind != PredicateKind::EveryTransition {
        return (!reads_doubled(&predicate.condition)).then(|| predicate.clone());
    }
    let second = |id: VariableId| {
        doubled.iter().position(|&it| it == id).map_or(id, |at| VariableId::new(machine.variables.len() + at))
    };
    let mut predicate = predicate.clone();
    let mut pending = vec![&mut predicate.condition];
    while let Some(expr) = pending.pop() {
        match &mut expr.kind {
            ExprKind::Old(_) => continue,
            ExprKind::Call(id, _) if reads_doubled(&machine[*id].body) => return None,
            ExprKind::Variable(id) | ExprKind::Entry(id, _) => *id = second(*id),
            ExprKind::Total(id) => *id = TotalId::new(machine.totals.len() + id.index()),
            ExprKind::Every(every) => every.variables.extend(every.variables.clone().into_iter().map(second)),
            _ => {}
        }
        pending.extend(expr.operands_mut());
    }
    Some(predicate)
}

fn doubled_variables(machine: &Machine) -> Vec<VariableId> {
    machine.variable_ids().filter(|&id| machine[id].field.ty.is_for_variables()).collect()
}

/// Goes from the named states to any state, with any data, under these predicates.
fn steps(machine: &Machine, sources: &[&str], predicates: Vec<Predicate>) -> Machine {
    let mut probe = Machine { predicates, ..bare(machine) };
    probe.totals.extend(machine.totals.clone());
    for id in doubled_variables(machine) {
        let (mut second, second_id) = (machine[id].clone(), VariableId::new(probe.variables.len()));
        let name = format!("{} afterwards", second.field.name);
        (second.field.json_name, second.field.name) = (name.clone(), name);
        probe.variables.push(second);
        let totals = probe.totals[machine.totals.len()..].iter_mut().filter(|total| total.variable == id);
        totals.for_each(|total| total.variable = second_id);
    }
    let (mut common, mut writes) = (Vec::new(), Vec::new());
    for (index, variable) in machine.variables.iter().enumerate() {
        if variable.field.ty.is_for_variables() {
            continue;
        }
        let value = parameter(&mut probe, &variable.field.name, &variable.field.ty);
        let place = Place { root: Root::Variable(VariableId::new(index)), path: Vec::new() };
        writes.push(StmtKind::Change(place, Change::Assign(read(&value))));
        common.push(value);
    }
    for (index, prop) in machine.props.iter().enumerate() {
        let (id, holds) = (PropId::new(index), parameter(&mut probe, &prop.name, &Type::Bool));
        let each = prop.parameters.iter();
        let values: Vec<_> = each
            .map(|each| parameter(&mut probe, &format!("{}.{}", prop.name, each.name), &each.ty))
            .collect();
        let establish = stmt(StmtKind::Establish(id, values.iter().map(read).collect()));
        writes.push(StmtKind::If(read(&holds), vec![establish], vec![stmt(StmtKind::Revoke(id))]));
        common.extend([holds].into_iter().chain(values));
    }
    let sources: Vec<_> = sources.iter().filter_map(|name| machine.state_named(name)).collect();
    for state in machine.state_ids() {
        let each = machine[state].fields.iter();
        let fields: Vec<_> =
            each.map(|each| parameter(&mut probe, &each.field.name, &each.field.ty)).collect();
        let goto = StmtKind::Goto(Target::State(state), fields.iter().map(read).collect());
        let (parameters, body) = ([common.clone(), fields].concat(), [writes.clone(), vec![goto]].concat());
        let name = format!("goto {}", machine[state].name);
        probe.transitions.push(transition(
            &name,
            sources.clone(),
            parameters,
            body,
            machine[TransitionId::START].range,
        ));
    }
    probe
}

/// Of the states that `own` can leave and `other` has, enough to stand for all. No predicate can tell apart those
/// that are never named in an `in` or an `at`, so one of them will do.
fn distinct_sources<'m>(own: &'m Machine, other: &'m Machine) -> Vec<&'m str> {
    let mut named = BTreeSet::new();
    for machine in [own, other] {
        let mut states: Vec<_> =
            machine.predicates.iter().flat_map(|each| each.states.iter().flatten()).collect();
        machine.walk_expressions(&mut |expr| {
            if let ExprKind::At(these) = &expr.kind {
                states.extend(these);
            }
        });
        named.extend(states.into_iter().map(|&state| machine[state].name.as_str()));
    }
    let common =
        own.states.iter().filter(|state| !state.is_final && other.state_named(&state.name).is_some());
    let (named, alike): (Vec<_>, Vec<_>) =
        common.map(|state| state.name.as_str()).partition(|name| named.contains(name));
    named.into_iter().chain(alike.first().copied()).collect()
}

fn bare(machine: &Machine) -> Machine {
    let mut probe = machine.clone();
    probe.transitions.truncate(1);
    probe.predicates.clear();
    probe.liveness.clear();
    probe
}

fn transition(
    name: &str,
    sources: Vec<StateId>,
    parameters: Vec<Parameter>,
    body: Vec<StmtKind>,
    range: PropertyId,
) -> Transition {
    Transition {
        name: name.to_owned(),
        json_name: name.to_owned(),
        doc: None,
        span: Span::default(),
        offers: None,
        parameters,
        sources,
        from_any: false,
        targets: Vec::new(),
        roles: vec![RoleId::AGENT],
        after: None,
        needs: Vec::new(),
        body: body.into_iter().map(stmt).collect(),
        reply: None,
        prompts: Vec::new(),
        url: None,
        allowed: Vec::new(),
        range,
    }
}

fn parameter(probe: &mut Machine, name: &str, ty: &Type) -> Parameter {
    let (name, ty, span, local) =
        (name.to_owned(), ty.clone(), Span::default(), LocalId::new(probe.locals.len()));
    probe.locals.push(Local { name: name.clone(), span, ty: ty.clone(), is_mutable: false });
    let field = Field {
        json_name: name.clone(),
        name,
        doc: None,
        span,
        ty,
        default: None,
        prompts: Vec::new(),
        is_hidden: false,
    };
    Parameter { field, local, choices: None }
}

fn read(parameter: &Parameter) -> Expr {
    Expr { kind: ExprKind::Local(parameter.local), ty: parameter.field.ty.clone(), span: Span::default() }
}

fn stay() -> StmtKind {
    StmtKind::Goto(Target::Stay, Vec::new())
}

fn stmt(kind: StmtKind) -> Stmt {
    Stmt { kind, span: Span::default() }
}
