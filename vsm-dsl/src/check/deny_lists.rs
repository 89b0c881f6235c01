//! Warns where `is_under`, `has_host` or `has_domain` keeps something out.
//!
//! These tests say no when in doubt. If a no lets a call through, so does every odd spelling.

use std::collections::{BTreeSet, HashMap, HashSet};

use vsm_core::model::{
    Builtin, Comparison, Expr, ExprKind, Fold, FunctionId, LocalId, Logic, Method, Stmt, StmtKind,
};
use vsm_core::{Span, Type, Value};

use super::Checker;
use crate::diagnostic::{Code, Diagnostic};

/// Following more for one value would make a long chain of `let`s slow to check.
const MAX_INFLUENCES: usize = 256;

/// What is known of these tests in the machine so far.
#[derive(Default)]
pub struct AllowLists {
    /// The patterns that stand for one.
    pub patterns: HashSet<String>,
    locals: HashMap<LocalId, Influences>,
    functions: HashMap<FunctionId, Influences>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Test(Span),
    /// A `Bool` whose value is not known here, such as a function's parameter.
    Local(LocalId),
}

/// What a value depends on. The flag says that a yes from the origin makes the value true or greater.
type Influences = BTreeSet<(Origin, bool)>;

fn reversed_if(is_reversed: bool, influences: Influences) -> Influences {
    influences.into_iter().map(|(origin, raises)| (origin, raises != is_reversed)).collect()
}

fn is_literal(expr: &Expr, value: Value) -> bool {
    matches!(&expr.kind, ExprKind::Literal(own) if *own == value)
}

/// Whether it is `false`, zero or `None`, so that being equal to it means being no greater.
fn is_least(expr: &Expr) -> bool {
    [Value::Bool(false), Value::Number(0), Value::NONE].into_iter().any(|least| is_literal(expr, least))
}

impl Checker<'_> {
    /// `condition` is that of a `require` or a `needs`.
    pub(super) fn warn_of_deny_lists(&mut self, condition: &Expr) {
        self.warn_where_no_passes(condition, true);
    }

    /// A call gets past unasked on the side of an `if` that has no `confirm`.
    pub(super) fn warn_of_unasked_doubts(&mut self, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let asks = |block: &[Stmt]| block.iter().any(|stmt| matches!(stmt.kind, StmtKind::Confirm(..)));
        if asks(then) != asks(otherwise) {
            self.warn_where_no_passes(condition, asks(otherwise));
        }
    }

    /// The call goes through when `condition` has the value `passing`.
    fn warn_where_no_passes(&mut self, condition: &Expr, passing: bool) {
        for influence in reversed_if(!passing, self.influences(condition)) {
            let (Origin::Test(test), false) = influence else { continue };
            let message =
                format!("`{}` says no when in doubt, and here a no lets the call through", self.quote(test));
            let mut warning = Diagnostic::new(Code::DenyList, condition.span, message).with_help(
                "another spelling of the same path or address gets past it; list what is allowed instead",
            );
            if !condition.span.contains(test) {
                warning = warning.with_secondary(test, "the test is here");
            }
            self.warn(warning);
        }
    }

    /// Remembers which tests the value of a `let` depends on.
    pub(super) fn note_allow_lists(&mut self, local: LocalId, value: &Expr) {
        let influences = self.influences(value);
        self.allow_lists.locals.insert(local, influences);
    }

    fn influences(&mut self, expr: &Expr) -> Influences {
        // Each operand that counts, and whether it counts the other way round.
        let operands: Vec<(&Expr, bool)> = match &expr.kind {
            ExprKind::Matches(_, pattern) if !self.allow_lists.patterns.contains(pattern.as_str()) => {
                Vec::new()
            }
            ExprKind::Matches(..) | ExprKind::Apply(Builtin::IsUnder, _) => {
                return Influences::from([(Origin::Test(expr.span), true)]);
            }
            ExprKind::Local(local) => {
                let unknown = matches!(expr.ty.base(), Type::Bool).then_some((Origin::Local(*local), true));
                return self
                    .allow_lists
                    .locals
                    .get(local)
                    .cloned()
                    .unwrap_or_else(|| unknown.into_iter().collect());
            }
            ExprKind::Call(id, arguments) => return self.influences_of_call(*id, arguments),
            ExprKind::Block(lets, value) => {
                lets.iter().for_each(|(local, bound)| self.note_allow_lists(*local, bound));
                vec![(value, false)]
            }
            ExprKind::Not(operand) | ExprKind::Method(Method::IsEmpty | Method::IsNone, operand, _) => {
                vec![(operand, true)]
            }
            ExprKind::Fit(operand)
            | ExprKind::Widen(operand)
            | ExprKind::Method(Method::Len | Method::IsSome, operand, _) => vec![(operand, false)],
            ExprKind::Every(every) => vec![(&every.body, false)],
            ExprKind::Logic(logic, left, right) => vec![(left, *logic == Logic::Implies), (right, false)],
            ExprKind::Compare(comparison, left, right) => match comparison {
                Comparison::Less | Comparison::AtMost => vec![(left, true), (right, false)],
                Comparison::Greater | Comparison::AtLeast => vec![(left, false), (right, true)],
                Comparison::Equal | Comparison::NotEqual => {
                    let is_equal = *comparison == Comparison::Equal;
                    let sides = [(&**left, &**right), (&**right, &**left)].into_iter();
                    let sides =
                        sides.filter(|(_, other)| is_least(other) || is_literal(other, Value::Bool(true)));
                    sides.map(|(side, other)| (side, is_least(other) == is_equal)).collect()
                }
            },
            ExprKind::If(condition, then, otherwise) => {
                let lowers = is_least(then) || is_literal(otherwise, Value::Bool(true));
                let raises = is_least(otherwise) || is_literal(then, Value::Bool(true));
                let condition = (lowers != raises).then_some((&**condition, lowers));
                [(&**then, false), (&**otherwise, false)].into_iter().chain(condition).collect()
            }
            ExprKind::Match(_, arms) => arms.iter().map(|arm| (&arm.body, false)).collect(),
            ExprKind::Fold { fold: Fold::Map, .. } => Vec::new(),
            ExprKind::Fold { fold, collection, body, .. } => {
                vec![(collection, *fold == Fold::All), (body, false)]
            }
            _ => Vec::new(),
        };
        let each = operands
            .into_iter()
            .flat_map(|(operand, is_reversed)| reversed_if(is_reversed, self.influences(operand)));
        each.take(MAX_INFLUENCES).collect()
    }

    fn influences_of_call(&mut self, id: FunctionId, arguments: &[Expr]) -> Influences {
        if !self.allow_lists.functions.contains_key(&id) {
            let influences = self.influences(&self.machine[id].body.clone());
            self.allow_lists.functions.insert(id, influences);
        }
        let parameters = self.machine[id].parameters.clone();
        let given: HashMap<_, _> =
            parameters.into_iter().zip(arguments.iter().map(|it| self.influences(it))).collect();
        let each = self.allow_lists.functions[&id].iter().flat_map(|&(origin, raises)| match origin {
            Origin::Local(local) => reversed_if(!raises, given.get(&local).cloned().unwrap_or_default()),
            Origin::Test(_) => Influences::from([(origin, raises)]),
        });
        each.take(MAX_INFLUENCES).collect()
    }
}
