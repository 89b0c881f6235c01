//! A machine has no model only if it holds what the manual says that a model cannot.

use vsm_core::Machine;
use vsm_core::model::{Builtin, Expr, ExprKind};
use vsm_prove::budget::Budget;
use vsm_prove::lower::{Function, lower};
use vsm_verifiers::ExportError;

use crate::corpus::{PROOFS, REFUSED, Refused};

#[test]
fn exactly_the_machines_that_a_model_cannot_hold_are_refused() {
    for proof in PROOFS.iter() {
        // A random machine can have a function where no step gets to it.
        let is_beyond = has_unbounded_data(&proof.machine)
            || (!proof.path.starts_with("random") && has_unknown_function(&proof.machine));
        assert!(!is_beyond, "{} was exported", proof.path);
    }
    for Refused { path, machine, error, .. } in REFUSED.iter() {
        let ExportError::Unsupported { file, line, what, .. } = error else { panic!("{path}: {error}") };
        let has_reason = has_unbounded_data(machine) || has_unknown_function(machine);
        assert!(has_reason || path.starts_with("random"), "{error}");
        let source = machine.sources.files.iter().find(|each| each.path == *file).unwrap();
        let first_word = what.split('`').nth(1).unwrap().split(' ').next().unwrap();
        assert!(source.text.lines().nth(line - 1).unwrap().contains(first_word), "{error}");
    }
    assert!(!REFUSED.is_empty());
}

fn has_unbounded_data(machine: &Machine) -> bool {
    machine.variables.iter().any(|variable| variable.is_shared || variable.field.ty.is_for_variables())
}

fn has_unknown_function(machine: &Machine) -> bool {
    let system = lower(machine, &Budget::unlimited()).unwrap();
    let applied: Vec<_> = system.edges.iter().flat_map(|edge| &edge.inputs.applications).collect();
    let mut is_found = false;
    machine.walk_expressions(&mut |expr| {
        is_found |= match &expr.kind {
            ExprKind::Apply(Builtin::Format(_) | Builtin::Get(_) | Builtin::Offset(_), _) => true,
            ExprKind::Matches(_, pattern) => {
                applied.iter().any(|it| it.function == Function::Matches(pattern.as_str().to_owned()))
            }
            _ => false,
        }
    });
    is_found || machine.predicates.iter().any(|predicate| has_computed_test(machine, &predicate.condition))
}

fn has_computed_test(machine: &Machine, condition: &Expr) -> bool {
    let mut is_found = false;
    condition.walk(&mut |expr| {
        is_found |= match &expr.kind {
            ExprKind::Apply(builtin, _) => *builtin != Builtin::DateOfDay,
            ExprKind::Call(function, _) => has_computed_test(machine, &machine[*function].body),
            _ => false,
        }
    });
    is_found
}
