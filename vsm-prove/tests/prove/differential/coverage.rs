//! Which parts of the language a machine uses.

use std::collections::BTreeSet;

use vsm_core::model::{
    Access, Arithmetic, Arm, Builtin, Change, Clause, Comparison, Expr, ExprKind, Fold, Logic, Method,
    Pattern, PredicateKind, StmtKind, TallyMeasure,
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
    Query At Established Now Caller Confirmed Matches Apply Entry Every Total Tally);
family!(BUILTINS, builtin, Builtin: StartsWith EndsWith Contains IsUnder Format Get Offset DateOfDay);
family!(MEASURES, measure, TallyMeasure: Sum Count);
family!(STATEMENTS, statement, StmtKind: Let Require LetElse Change If Match For Establish Revoke Confirm Run Reply
    PassOn Assert Goto);
family!(CHANGES, change, Change: Assign Push RemoveAt Insert Remove Clear Add);
family!(METHODS, method, Method: Len IsEmpty Contains First Last Get Values Union Intersection Difference IsSubset
    IsSome IsNone UnwrapOr);
family!(FOLDS, fold, Fold: All Any Count Sum Find Map Filter);
family!(PATTERNS, pattern, Pattern: Any Bind Literal Range Or Some Variant Struct);
family!(OPERATORS, operator, Arithmetic: Add Subtract Multiply Divide Remainder Min Max);
family!(COMPARISONS, comparison, Comparison: Equal NotEqual Less AtMost Greater AtLeast);
family!(CONNECTIVES, connective, Logic: And Or Implies);
family!(CLAUSES, clause, Clause: Require Needs Spends);
family!(PREDICATES, predicate, PredicateKind: Always EveryTransition Reachable);
family!(TYPES, ty, Type: Bool Number Text Json Secret Enum Struct Option List Set Map Open Tally Alias Never);
family!(UNITS, unit, Unit: Decimals Time Duration);
family!(FORMATS, format, TextFormat: Email Url Uuid LowerCaseUuid Date Pattern);
const OTHERS: &[&str] = &[
    "catch",
    "then",
    "choices",
    "timer",
    "needs",
    "where",
    "arm with a guard",
    "query with a catch",
    "change of an entry",
    "constant time",
    "open set",
    "open map",
    "tallies in an open map",
    "tallies in a finite map",
    "shared variable",
    "shared open collection",
    "shared tally",
    "shared data with a key",
    "shared data with a timer",
    "invariant that binds others",
    "old entry",
    "old total",
    "old tally",
    "claim about some key",
    "claim about every key in a step",
];

/// The checker rewrites these into other nodes, so they are looked for in the source.
const SPELLINGS: &[&str] = &[
    ".starts_with(\"",
    ".ends_with(\"",
    ".contains(\"",
    ".matches(",
    ".glob(",
    ".is_under(\"",
    ".has_host(",
    ".has_domain(",
    ".date(",
    ".hour(",
    ".weekday(",
    ".zip(",
    "reply run ",
    CLAUSE_LET,
    QUERY_REQUIRE,
    QUERY_NEEDS,
];
const CLAUSE_LET: &str = "`let` among an effect's clauses";
const QUERY_REQUIRE: &str = "`require` on a query";
const QUERY_NEEDS: &str = "`needs` on a query";

pub fn everything() -> BTreeSet<&'static str> {
    let families = [
        EXPRESSIONS,
        BUILTINS,
        MEASURES,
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
        SPELLINGS,
    ];
    // One only fills in `failed`, and to the prover the other is one more pattern. Both have tests of their own.
    let tested_apart = ["StmtKind::PassOn", "TextFormat::LowerCaseUuid"];
    families.concat().into_iter().filter(|case| !tested_apart.contains(case)).collect()
}

pub fn used_by(source: &str) -> BTreeSet<&'static str> {
    let machine = &test_random::compile(source);
    let mut used: BTreeSet<_> = SPELLINGS.iter().copied().filter(|it| source.contains(it)).collect();
    let mut item = "";
    for line in source.lines() {
        match (line.strip_prefix("    "), line.trim_start().split(' ').next().unwrap()) {
            (None, keyword) => item = keyword,
            (Some(rest), _) if rest.starts_with(' ') => {}
            (_, "let") if item == "effect" => used.extend([CLAUSE_LET]),
            (_, "require") if item == "query" => used.extend([QUERY_REQUIRE]),
            (_, "needs") if item == "query" => used.extend([QUERY_NEEDS]),
            _ => {}
        }
    }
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
            ExprKind::Apply(own, _) => used.extend([builtin(own)]),
            ExprKind::Tally(own, _) => used.extend([measure(own)]),
            ExprKind::Constant(_) if expr.ty.as_number().is_some_and(|it| it.unit == Unit::Time) => {
                used.extend(["constant time"]);
            }
            ExprKind::Not(inner) if inner.conjuncts().into_iter().any(is_every) => {
                used.extend(["claim about some key"])
            }
            ExprKind::Old(inner) => used.extend(match inner.kind {
                ExprKind::Entry(..) => Some("old entry"),
                ExprKind::Total(_) => Some("old total"),
                ExprKind::Tally(..) => Some("old tally"),
                _ => None,
            }),
            _ => {}
        }
    });
    machine.walk_statements(&mut |stmt| {
        used.insert(statement(&stmt.kind));
        match &stmt.kind {
            StmtKind::Change(place, own) => {
                let is_entry = matches!(place.path.first(), Some(Access::Entry(_)));
                used.extend(is_entry.then_some("change of an entry").into_iter().chain([change(own)]));
            }
            StmtKind::Assert(obligation) => obligation.condition.walk(&mut |expr| {
                used.extend(is_every(expr).then_some("claim about every key in a step"));
            }),
            StmtKind::Match(_, arms) => used.extend(in_arms(arms)),
            StmtKind::Run { catch: Some(_), .. } => used.extend(["catch"]),
            _ => {}
        }
    });
    used.extend(machine.predicates.iter().map(|each| predicate(&each.kind)));
    used.extend(machine.query_errors.first().map(|_| "query with a catch"));
    used.extend(in_variables(machine));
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

fn is_every(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Every(_))
}

fn in_variables(machine: &Machine) -> Vec<&'static str> {
    let (shares, mut used) = (machine.has_shared_variables(), Vec::new());
    for variable in &machine.variables {
        let own = &variable.field.ty;
        let (open, has_tally) = (own.as_open(), own.tally().is_some());
        used.extend([
            (own.is_for_variables(), ty(own)),
            (open.is_some_and(|it| it.is_set), "open set"),
            (open.is_some_and(|it| !it.is_set), "open map"),
            (open.is_some() && has_tally, "tallies in an open map"),
            (own.map_key().is_some() && has_tally, "tallies in a finite map"),
            (variable.is_shared, "shared variable"),
            (variable.is_shared && open.is_some(), "shared open collection"),
            (variable.is_shared && has_tally, "shared tally"),
            (shares && variable.is_key, "shared data with a key"),
        ]);
    }
    used.push((
        shares && machine.transitions.iter().any(|it| it.after.is_some()),
        "shared data with a timer",
    ));
    used.push((machine.predicates.iter().any(|it| it.binds_others), "invariant that binds others"));
    used.into_iter().filter_map(|(is_used, name)| is_used.then_some(name)).collect()
}

fn in_arms<Body>(arms: &[Arm<Body>]) -> impl Iterator<Item = &'static str> {
    arms.iter()
        .flat_map(|arm| [Some(pattern(&arm.pattern)), arm.guard.as_ref().map(|_| "arm with a guard")])
        .flatten()
}
