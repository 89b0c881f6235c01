//! The compiler's types against the evaluator's values. Proofs lean on them wherever no check was inserted.

use test_random::values::{fits, record_fits};
use test_random::world::Taken;
use vsm_core::eval::{self, Outcome};
use vsm_core::model::{
    Access, Arithmetic, Change, Clause, Expr, ExprKind, Method, Stmt, StmtKind, Template, TemplatePart,
};
use vsm_core::types::Unit;
use vsm_core::{Machine, Type};

/// `checked` is the machine [`with_every_type_checked`].
pub fn assert_well_typed(machine: &Machine, checked: &Machine, taken: &Taken) {
    let again = eval::step(checked, taken.from.as_ref(), &taken.call, &taken.answers);
    let is_same = match (&taken.outcome, &again) {
        (Outcome::Ok(first), Ok(Outcome::Ok(second))) => first.configuration == second.configuration,
        (Outcome::Refused(first), Ok(Outcome::Refused(second))) => first == second,
        (Outcome::Fault(first), Ok(Outcome::Fault(second))) => {
            let is_internal = first.breaches.iter().any(|breach| breach.what.contains("a defect in vsm"));
            !is_internal && first.message(machine) == second.message(machine)
        }
        _ => false,
    };
    assert!(is_same, "an expression is outside its type: {again:#?}\n{taken:#?}");

    let Outcome::Ok(commit) = &taken.outcome else { return };
    let reached = &commit.configuration;
    let mut props = reached.props.iter().zip(&machine.props);
    let reply = machine[taken.call.transition].reply.as_ref();
    let is_typed = record_fits(machine, &reached.variables, machine.variables.iter().map(|each| &each.field))
        && record_fits(
            machine,
            &reached.fields,
            machine[reached.state].fields.iter().map(|each| &each.field),
        )
        && props.all(|(held, prop)| held.iter().all(|held| record_fits(machine, held, &prop.parameters)))
        && commit.reply.iter().all(|value| reply.is_some_and(|ty| fits(machine, value, ty)));
    assert!(is_typed, "a committed value is outside its type: {taken:#?}");
}

/// A machine that faults whenever any expression's value is outside that expression's type.
pub fn with_every_type_checked(machine: &Machine) -> Machine {
    let mut checked = machine.clone();
    checked.functions.iter_mut().for_each(|function| check(&mut function.body));
    checked.predicates.iter_mut().for_each(|predicate| check(&mut predicate.condition));
    for transition in &mut checked.transitions {
        transition.parameters.iter_mut().flat_map(|parameter| &mut parameter.choices).for_each(check);
        transition.needs.iter_mut().for_each(|obligation| check(&mut obligation.condition));
        check_block(&mut transition.body);
    }
    for effect in &mut checked.effects {
        for clause in &mut effect.clauses {
            match clause {
                Clause::Require { condition, message } => holes(message).chain([condition]).for_each(check),
                Clause::Needs(obligation) | Clause::Spends(_, obligation) => check(&mut obligation.condition),
            }
        }
        check_block(&mut effect.then);
    }
    checked
}

fn check_block(block: &mut [Stmt]) {
    for stmt in block {
        match &mut stmt.kind {
            StmtKind::Let(_, only) | StmtKind::Reply(only) => check(only),
            StmtKind::Assert(obligation) => check(&mut obligation.condition),
            StmtKind::Require { condition: first, message }
            | StmtKind::LetElse { value: first, message, .. } => {
                holes(message).chain([first]).for_each(check);
            }
            StmtKind::Change(place, change) => {
                for access in &mut place.path {
                    if let Access::Index(index) | Access::Entry(index) = access {
                        check(index);
                    }
                }
                match change {
                    Change::Assign(only)
                    | Change::Push(only)
                    | Change::RemoveAt(only)
                    | Change::Insert(only)
                    | Change::Add(only)
                    | Change::Remove(only) => check(only),
                    Change::Clear => {}
                }
            }
            StmtKind::If(condition, then, otherwise) => {
                check(condition);
                check_block(then);
                check_block(otherwise);
            }
            StmtKind::Match(subject, arms) => {
                arms.iter_mut().flat_map(|arm| &mut arm.guard).chain([subject]).for_each(check);
                arms.iter_mut().for_each(|arm| check_block(&mut arm.body));
            }
            StmtKind::For(_, collection, body) => {
                check(collection);
                check_block(body);
            }
            StmtKind::Run { arguments, catch, .. } => {
                arguments.iter_mut().for_each(check);
                catch.iter_mut().for_each(|catch| check_block(&mut catch.body));
            }
            StmtKind::Establish(_, all) | StmtKind::Goto(_, all) => all.iter_mut().for_each(check),
            StmtKind::Confirm(_, text) => holes(text).for_each(check),
            StmtKind::Revoke(_) | StmtKind::PassOn(_) => {}
        }
    }
}

fn holes(template: &mut Template) -> impl Iterator<Item = &mut Expr> {
    template
        .parts
        .iter_mut()
        .filter_map(|part| if let TemplatePart::Value(expr) = part { Some(expr) } else { None })
}

fn check(expr: &mut Expr) {
    assert_decimals_agree(expr);
    expr.operands_mut().into_iter().for_each(check);
    // The evaluator looks for these two as they stand.
    if expr.ty.is_for_variables() || matches!(expr.kind, ExprKind::Every(_)) {
        return;
    }
    let unchecked =
        Expr { kind: std::mem::replace(&mut expr.kind, ExprKind::Now), ty: expr.ty.clone(), span: expr.span };
    expr.kind = ExprKind::Fit(Box::new(unchecked));
}

/// The evaluator and the lowering both count in last decimals, so they would agree on a missing `Widen`.
fn assert_decimals_agree(expr: &Expr) {
    let meeting: Vec<&Expr> = match &expr.kind {
        ExprKind::Compare(_, left, right) => vec![left, right],
        ExprKind::Arithmetic(Arithmetic::Multiply | Arithmetic::Divide | Arithmetic::Remainder, ..) => return,
        ExprKind::Arithmetic(_, left, right) | ExprKind::If(_, left, right) => vec![expr, left, right],
        ExprKind::Match(_, arms) => arms.iter().map(|arm| &arm.body).chain([expr]).collect(),
        ExprKind::List(items) => items.iter().chain([expr]).collect(),
        ExprKind::Method(Method::Contains | Method::UnwrapOr, receiver, Some(argument)) => {
            vec![receiver, argument]
        }
        ExprKind::Fit(only) | ExprKind::Some(only) | ExprKind::Repeat(only) | ExprKind::Block(_, only) => {
            vec![expr, only]
        }
        _ => return,
    };
    let mut decimals: Vec<_> =
        meeting.iter().filter_map(|part| innermost_unit(&part.ty)).map(Unit::decimals).collect();
    decimals.dedup();
    assert!(decimals.len() <= 1, "different decimals meet in {expr:#?}");
}

fn innermost_unit(ty: &Type) -> Option<Unit> {
    ty.item().map_or(ty.as_number().map(|number| number.unit), innermost_unit)
}
