//! What a machine does with an argument on its way to a tool.

use std::collections::HashSet;

use vsm_core::json::{ReadOptions, Reader};
use vsm_core::model::{Expr, ExprKind, LocalId, Parameter, Stmt, StmtKind, Transition};
use vsm_core::types::Field;
use vsm_core::{Json, Machine, Type, Value, eval};
use vsm_engine::engine::as_local;

use crate::required;

/// Where the machine had a value that the agent may have left out.
#[derive(Clone, Copy)]
pub(super) enum Origin<'m> {
    /// The argument `name` of the query or effect `call`, and the transition's parameter that it came from.
    Argument {
        call: &'m str,
        name: &'m str,
        source: Option<&'m Parameter>,
    },
    Field {
        owner: &'m Type,
        field: &'m Field,
        position: usize,
    },
}

fn effect_parameters<'m>(machine: &'m Machine, call: &str) -> std::slice::Iter<'m, Parameter> {
    let effect = machine.effects.iter().find(|effect| effect.name == call);
    effect.map_or(&[][..], |effect| &effect.parameters).iter()
}

/// The arguments of each place where `transition` itself makes `call`.
pub(super) fn calls<'m>(
    machine: &Machine,
    transition: &'m Transition,
    call: &str,
    is_effect: bool,
) -> Vec<&'m [Expr]> {
    let mut found = Vec::new();
    let mut roots: Vec<_> = transition.needs.iter().map(|needs| &needs.condition).collect();
    Stmt::walk(&transition.body, &mut |stmt| match &stmt.kind {
        StmtKind::Run { effect, arguments, .. } if is_effect && machine[*effect].name == call => {
            found.push(arguments.as_slice());
        }
        _ => roots.extend(stmt.expressions()),
    });
    for root in roots.into_iter().filter(|_| !is_effect) {
        root.walk(&mut |expr| match &expr.kind {
            ExprKind::Query(id, arguments) if machine[*id].name == call => found.push(arguments.as_slice()),
            _ => {}
        });
    }
    found
}

/// The parameter of `transition` that all of `calls` have at `position`, unchanged.
pub(super) fn passed_on<'m>(
    transition: &'m Transition,
    calls: &[&[Expr]],
    position: usize,
) -> Option<&'m Parameter> {
    let is_given = |parameter: &&Parameter| {
        calls.iter().all(|arguments| arguments.get(position).and_then(as_local) == Some(parameter.local))
    };
    transition.parameters.iter().find(is_given).filter(|_| !calls.is_empty())
}

impl Origin<'_> {
    /// Whether the machine might come out differently for `json` than for `None`, or refuse it. True if in doubt.
    pub(super) fn differs_from_none(self, machine: &Machine, json: &Json) -> bool {
        let read =
            |field: &Field| Reader::for_host(machine, ReadOptions::default()).value("", json, &field.ty).ok();
        match self {
            Self::Argument { call, name, source } => {
                let inner = effect_parameters(machine, call).filter(|it| it.field.json_name == name);
                inner
                    .chain(source)
                    .any(|it| read(&it.field).is_none_or(|value| local_matters(machine, it, &value)))
            }
            Self::Field { owner, field, position } => {
                read(field).is_none() || field_is_read(machine, owner, position)
            }
        }
    }
}

/// Whether any rule could tell `value` from `None` in this parameter. Only passing it on does not count.
fn local_matters(machine: &Machine, parameter: &Parameter, value: &Value) -> bool {
    let Parameter { local, field, .. } = parameter;
    let with = |expr: &Expr, value: Value| {
        let bound = Expr { kind: ExprKind::Literal(value), ty: field.ty.clone(), span: expr.span };
        let kind = ExprKind::Block(vec![(*local, bound)], Box::new(expr.clone()));
        eval::constant(machine, &Expr { kind, ty: expr.ty.clone(), span: expr.span }).ok()
    };
    let is_unaffected = |expr: &Expr| {
        matches!(field.ty.base(), Type::Option(_))
            && depends_only_on(expr, *local)
            && with(expr, Value::NONE).is_some_and(|none| Some(none) == with(expr, value.clone()))
    };
    let mut harmless: HashSet<*const Expr> = HashSet::new();
    let mark_harmless = |expr: &Expr, harmless: &mut HashSet<_>| {
        expr.walk(&mut |part| {
            harmless.insert(std::ptr::from_ref(part));
        });
    };
    let mark_arguments_harmless = |arguments: &[Expr], harmless: &mut HashSet<_>| {
        arguments.iter().filter(|it| as_local(it).is_some()).for_each(|it| mark_harmless(it, harmless));
    };
    machine.walk_statements(&mut |stmt| {
        if let StmtKind::Run { arguments, .. } = &stmt.kind {
            mark_arguments_harmless(arguments, &mut harmless);
        }
    });
    let mut matters = parameter.choices.is_some();
    // An expression is visited before its parts.
    machine.walk_expressions(&mut |expr| match &expr.kind {
        _ if harmless.contains(&std::ptr::from_ref(expr)) => {}
        ExprKind::Local(read) => matters |= read == local,
        ExprKind::Query(_, arguments) => mark_arguments_harmless(arguments, &mut harmless),
        _ if is_unaffected(expr) => mark_harmless(expr, &mut harmless),
        _ => {}
    });
    matters
}

/// Whether `expr` reads `local`, and otherwise only constants.
fn depends_only_on(expr: &Expr, local: LocalId) -> bool {
    use ExprKind as Kind;
    let (mut reads_it, mut reads_more) = (false, false);
    expr.walk(&mut |part| match part.kind {
        Kind::Local(read) if read == local => reads_it = true,
        Kind::Literal(_) | Kind::Constant(_) | Kind::Widen(_) | Kind::Fit(_) | Kind::Some(_) => {}
        Kind::Not(_) | Kind::Logic(..) | Kind::Compare(..) | Kind::Arithmetic(..) | Kind::Is(..) => {}
        Kind::Method(..) | Kind::If(..) | Kind::Match(..) | Kind::List(_) | Kind::Set(_) => {}
        _ => reads_more = true,
    });
    reads_it && !reads_more
}

/// Whether the machine reads the field: by name, in a pattern, by comparing the whole value, or in a `where`.
fn field_is_read(machine: &Machine, owner: &Type, position: usize) -> bool {
    let holds_it = |expr: &Expr| {
        std::iter::successors(Some(&expr.ty), |ty| ty.item()).any(|ty| ty.base().is_same_as(owner))
    };
    let mut is_read = !owner.refinements().is_empty();
    machine.walk_expressions(&mut |expr| match &expr.kind {
        ExprKind::Member(whole, read) => {
            is_read |= *read == position && required(&whole.ty).is_same_as(owner)
        }
        ExprKind::Match(whole, _) | ExprKind::Compare(_, whole, _) => is_read |= holds_it(whole),
        _ => {}
    });
    machine.walk_statements(&mut |stmt| {
        if let StmtKind::Match(whole, _) | StmtKind::LetElse { value: whole, .. } = &stmt.kind {
            is_read |= holds_it(whole);
        }
    });
    is_read
}
