//! Which parts of the language a machine uses.

use std::collections::BTreeSet;

use vsm_core::model::{
    Arithmetic, Arm, Change, Clause, Comparison, ExprKind, Fold, Logic, Method, Pattern, PredicateKind,
    StmtKind,
};
use vsm_core::types::{TextFormat, Unit};
use vsm_core::{Machine, Type};

/// Defines the names of a family's cases and a function that gives a value's. A new case that is not
/// listed here does not compile.
macro_rules! family {
    ($list:ident, $name_of:ident, $family:ident: $($case:ident)*) => {
        const $list: &[&str] = &[$(concat!(stringify!($family), "::", stringify!($case))),*];

        fn $name_of(value: &$family) -> &'static str {
            match value {
                $($family::$case { .. } => concat!(stringify!($family), "::", stringify!($case)),)*
            }
        }
    };
}

family!(EXPRESSIONS, expression, ExprKind: Literal Constant Variable Field Local Old Widen Fit Not Negate Abs Logic
    Arithmetic Compare Is If Match Block Struct Variant Some List Set Repeat Range Member Index Method Fold Call
    Query At Established Now Caller Confirmed);
family!(STATEMENTS, statement, StmtKind: Let Require LetElse Change If Match For Establish Revoke Confirm Run Reply
    PassOn Assert Goto);
family!(CHANGES, change, Change: Assign Push RemoveAt Insert Remove Clear);
family!(METHODS, method, Method: Len IsEmpty Contains First Last Get Values Union Intersection Difference IsSubset
    IsSome IsNone UnwrapOr);
family!(FOLDS, fold, Fold: All Any Count Sum Find Map Filter);
family!(PATTERNS, pattern, Pattern: Any Bind Literal Range Or Some Variant Struct);
family!(OPERATORS, operator, Arithmetic: Add Subtract Multiply Divide Remainder Min Max);
family!(COMPARISONS, comparison, Comparison: Equal NotEqual Less AtMost Greater AtLeast);
family!(CONNECTIVES, connective, Logic: And Or Implies);
family!(CLAUSES, clause, Clause: Require Needs Spends);
family!(PREDICATES, predicate, PredicateKind: Always EveryTransition Reachable);
family!(TYPES, ty, Type: Bool Number Text Json Secret Enum Struct Option List Set Map Alias Never);
family!(UNITS, unit, Unit: Decimals Time Duration);
family!(FORMATS, format, TextFormat: Email Url Uuid Date Pattern);
const OTHERS: &[&str] = &["catch", "then", "choices", "timer", "needs", "where", "arm with a guard"];

pub fn everything() -> BTreeSet<&'static str> {
    let families = [
        EXPRESSIONS,
        STATEMENTS,
        CHANGES,
        METHODS,
        FOLDS,
        PATTERNS,
        OPERATORS,
        COMPARISONS,
        CONNECTIVES,
        CLAUSES,
        PREDICATES,
        TYPES,
        UNITS,
        FORMATS,
        OTHERS,
    ];
    // It only fills in `failed`, and has tests of its own.
    families.concat().into_iter().filter(|case| *case != "StmtKind::PassOn").collect()
}

pub fn used_by(machine: &Machine) -> BTreeSet<&'static str> {
    let mut used = BTreeSet::new();
    machine.walk_expressions(&mut |expr| {
        used.extend([expression(&expr.kind), ty(&expr.ty), ty(expr.ty.base())]);
        used.extend(expr.ty.item().map(ty));
        used.extend((!expr.ty.refinements().is_empty()).then_some("where"));
        match expr.ty.base() {
            Type::Number(number) => used.extend([unit(&number.unit)]),
            Type::Text(text) => used.extend(text.format.as_ref().map(format)),
            _ => {}
        }
        match &expr.kind {
            ExprKind::Method(own, ..) => used.extend([method(own)]),
            ExprKind::Fold { fold: own, .. } => used.extend([fold(own)]),
            ExprKind::Arithmetic(own, ..) => used.extend([operator(own)]),
            ExprKind::Compare(own, ..) => used.extend([comparison(own)]),
            ExprKind::Logic(own, ..) => used.extend([connective(own)]),
            ExprKind::Match(_, arms) => used.extend(in_arms(arms)),
            _ => {}
        }
    });
    machine.walk_statements(&mut |stmt| {
        used.insert(statement(&stmt.kind));
        match &stmt.kind {
            StmtKind::Change(_, own) => used.extend([change(own)]),
            StmtKind::Match(_, arms) => used.extend(in_arms(arms)),
            StmtKind::Run { catch: Some(_), .. } => used.extend(["catch"]),
            _ => {}
        }
    });
    used.extend(machine.predicates.iter().map(|each| predicate(&each.kind)));
    for effect in &machine.effects {
        used.extend(effect.clauses.iter().map(clause).chain((!effect.then.is_empty()).then_some("then")));
    }
    for transition in &machine.transitions {
        used.extend(transition.after.map(|_| "timer"));
        used.extend(transition.needs.first().map(|_| "needs"));
        used.extend(
            transition
                .parameters
                .iter()
                .filter_map(|parameter| parameter.choices.as_ref().map(|_| "choices")),
        );
    }
    used
}

fn in_arms<Body>(arms: &[Arm<Body>]) -> impl Iterator<Item = &'static str> {
    arms.iter()
        .flat_map(|arm| [Some(pattern(&arm.pattern)), arm.guard.as_ref().map(|_| "arm with a guard")])
        .flatten()
}
