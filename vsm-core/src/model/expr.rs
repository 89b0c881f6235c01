//! Expressions and patterns.

use std::sync::Arc;

use super::{
    Builtin, ConstantId, FieldId, FunctionId, LocalId, PropId, QueryId, RoleId, StateId, TotalId, VariableId,
};
use crate::source::Span;
use crate::types::{TextPattern, Type};
use crate::value::Value;

/// An expression. Whenever it has a value, that value fits `ty`, unless it is only [carried](super::Carried).
///
/// Where a value is stored, passed or returned, it is *converted* to the type that awaits it: wrapped in
/// [`ExprKind::Widen`] if decimals differ, then in [`ExprKind::Fit`] unless [`Type::fits_in`] holds.
#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    /// Also the name of a finite type, as the set of all its values.
    Literal(Value),
    Constant(ConstantId),
    Variable(VariableId),
    /// A field of the source state; in a predicate, of the state reached.
    Field(FieldId),
    Local(LocalId),
    /// The operand as it was before the step. It reads no field.
    Old(Box<Expr>),

    /// The same value with the decimals of this expression's type, at any depth of options and
    /// collections. Decimals never get fewer, so it never faults.
    Widen(Box<Expr>),
    /// The operand, which has this type's decimals. It faults unless it fits this expression's type.
    Fit(Box<Expr>),

    Not(Box<Expr>),
    Negate(Box<Expr>),
    Abs(Box<Expr>),
    Logic(Logic, Box<Expr>, Box<Expr>),
    Arithmetic(Arithmetic, Box<Expr>, Box<Expr>),
    /// The operands have the same decimals, at any depth.
    Compare(Comparison, Box<Expr>, Box<Expr>),
    /// Whether an enum's value is one of these variants.
    Is(Box<Expr>, Vec<usize>),

    /// Both branches have this expression's decimals.
    If(Box<Expr>, Box<Expr>, Box<Expr>),
    /// Exhaustive, and every arm has this expression's decimals. An `if let` is a match with two arms.
    Match(Box<Expr>, Vec<Arm<Expr>>),
    Block(Vec<(LocalId, Expr)>, Box<Expr>),

    /// Every field, converted, in the order declared. It faults unless the struct's `where` holds.
    Struct(Vec<Expr>),
    /// A variant and all its fields, converted, in the order declared.
    Variant(usize, Vec<Expr>),
    Some(Box<Expr>),
    /// The items have the decimals of this expression's item type.
    List(Vec<Expr>),
    /// The members fit this expression's key type, and may repeat.
    Set(Vec<Expr>),
    /// The map from each key of this expression's type to one value.
    Repeat(Box<Expr>),
    /// The list of integers from `start` on. Its list type bounds both the items and the length.
    Range {
        start: Box<Expr>,
        end: Box<Expr>,
        inclusive: bool,
    },

    /// A struct's field, by position.
    Member(Box<Expr>, usize),
    /// A list's item or a map's value. It faults if there is none, so the index needs no `Fit`.
    Index(Box<Expr>, Box<Expr>),
    /// A method, its receiver and its argument. Numbers that meet in it have the same decimals.
    Method(Method, Box<Expr>, Option<Box<Expr>>),
    /// A method of lists and sets that takes a closure.
    Fold {
        fold: Fold,
        collection: Box<Expr>,
        item: LocalId,
        body: Box<Expr>,
    },

    /// Whether the pattern covers the whole text.
    Matches(Box<Expr>, Arc<TextPattern>),
    Apply(Builtin, Vec<Expr>),

    /// What an open map has for a key, or whether an open set has it. The key has the key type's decimals. A map's
    /// key is converted. A set's may be outside the type, and is then no member.
    Entry(VariableId, Box<Expr>),
    Every(Box<Every>),
    Total(TotalId),
    /// Of a tally, at the time of the step; in a predicate or in `old`, at the time of the last step.
    Tally(TallyMeasure, Box<Expr>),

    /// The arguments are converted.
    Call(FunctionId, Vec<Expr>),
    /// The arguments are converted.
    Query(QueryId, Vec<Expr>),
    At(Vec<StateId>),
    /// Whether a prop is established, for exactly these values if they are given. They need not fit the
    /// prop's parameters, but have at least their decimals.
    Established(PropId, Option<Vec<Expr>>),
    Now,
    Caller,
    /// Whether the step has passed a `confirm` by this very role, or for `None` a plain one.
    Confirmed(Option<RoleId>),
}

/// Whether `body` is true of every key of an open type. It stands only in a property or a test.
///
/// The compiler puts before it, with `&&`, what the body says of a key that has the initial value in each of
/// `variables`, which is the same for all such keys. So only the other keys need be visited.
#[derive(Clone, Debug)]
pub struct Every {
    /// Its type is the key type of each of `variables`.
    pub key: LocalId,
    /// The open collections that the body reads at `key`.
    pub variables: Vec<VariableId>,
    /// Whether the body reads those at `key` alone, and none of their totals.
    pub is_per_key: bool,
    /// It holds no other `Every`.
    pub body: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TallyMeasure {
    Sum,
    Count,
}

/// The operators that skip their right operand when the left decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    And,
    Or,
    Implies,
}

/// Arithmetic on whole counts of each operand's last decimal, or of milliseconds.
///
/// The operands of `Add`, `Subtract`, `Min` and `Max` have the same decimals. `Divide` and `Remainder`
/// are Euclidean, and fault on zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// None of these faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Of a text, list or set.
    Len,
    IsEmpty,
    Contains,
    First,
    Last,
    Get,
    Values,
    /// The two sets may have different integer ranges as keys; the result's type covers its members.
    Union,
    Intersection,
    Difference,
    IsSubset,
    IsSome,
    IsNone,
    UnwrapOr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    All,
    Any,
    Count,
    Sum,
    Find,
    Map,
    Filter,
}

/// An arm of a `match` expression or statement.
#[derive(Clone, Debug)]
pub struct Arm<Body> {
    pub pattern: Pattern,
    pub guard: Option<Expr>,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Pattern {
    Any,
    Bind(LocalId),
    /// Also `None`. A number has the subject's decimals.
    Literal(Value),
    /// Inclusive, in the subject's decimals.
    Range(i128, i128),
    /// Every alternative binds the same locals. The first that matches is the one that binds.
    Or(Vec<Pattern>),
    Some(Box<Pattern>),
    /// A variant, and patterns for some of its fields, by position.
    Variant(usize, Vec<(usize, Pattern)>),
    Struct(Vec<(usize, Pattern)>),
}

impl Pattern {
    /// The locals that it binds.
    pub fn locals(&self) -> Vec<LocalId> {
        match self {
            Self::Bind(local) => vec![*local],
            Self::Or(alternatives) => alternatives.iter().flat_map(Self::locals).collect(),
            Self::Some(inner) => inner.locals(),
            Self::Variant(_, fields) | Self::Struct(fields) => {
                fields.iter().flat_map(|(_, inner)| inner.locals()).collect()
            }
            Self::Any | Self::Literal(_) | Self::Range(..) => Vec::new(),
        }
    }
}

/// The operands of an expression's kind, by `&` or by `&mut`.
macro_rules! operands {
    ($kind:expr, $iter:ident $(, $mutable:tt)?) => {{
        use ExprKind as Kind;
        match $kind {
            Kind::Literal(_)
            | Kind::Constant(_)
            | Kind::Variable(_)
            | Kind::Field(_)
            | Kind::Local(_)
            | Kind::Total(_)
            | Kind::At(_)
            | Kind::Established(_, None)
            | Kind::Now
            | Kind::Caller
            | Kind::Confirmed(_) => Vec::new(),
            Kind::Old(only)
            | Kind::Widen(only)
            | Kind::Fit(only)
            | Kind::Not(only)
            | Kind::Negate(only)
            | Kind::Abs(only)
            | Kind::Is(only, _)
            | Kind::Some(only)
            | Kind::Repeat(only)
            | Kind::Member(only, _)
            | Kind::Matches(only, _)
            | Kind::Entry(_, only)
            | Kind::Tally(_, only)
            | Kind::Method(_, only, None) => vec![only],
            Kind::Every(every) => vec![&$($mutable)? every.body],
            Kind::Logic(_, left, right)
            | Kind::Arithmetic(_, left, right)
            | Kind::Compare(_, left, right)
            | Kind::Index(left, right)
            | Kind::Method(_, left, Some(right))
            | Kind::Range { start: left, end: right, .. }
            | Kind::Fold { collection: left, body: right, .. } => vec![left, right],
            Kind::If(condition, then, otherwise) => vec![condition, then, otherwise],
            Kind::Match(subject, arms) => std::iter::once(&$($mutable)? **subject)
                .chain(arms.$iter().flat_map(|arm| arm.guard.$iter().chain([&$($mutable)? arm.body])))
                .collect(),
            Kind::Block(lets, value) => {
                lets.$iter().map(|(_, bound)| bound).chain([&$($mutable)? **value]).collect()
            }
            Kind::Struct(items)
            | Kind::Variant(_, items)
            | Kind::List(items)
            | Kind::Set(items)
            | Kind::Apply(_, items)
            | Kind::Call(_, items)
            | Kind::Query(_, items)
            | Kind::Established(_, Some(items)) => items.$iter().collect(),
        }
    }};
}

impl Expr {
    /// The direct operands, in the order of evaluation.
    pub fn operands(&self) -> Vec<&Expr> {
        operands!(&self.kind, iter)
    }

    pub fn operands_mut(&mut self) -> Vec<&mut Expr> {
        operands!(&mut self.kind, iter_mut, mut)
    }

    /// Visits this expression and all within it, but not the bodies of the functions that it calls.
    pub fn walk<'e>(&'e self, visit: &mut impl FnMut(&'e Expr)) {
        let mut pending = vec![self];
        while let Some(expr) = pending.pop() {
            visit(expr);
            pending.extend(expr.operands().into_iter().rev());
        }
    }

    /// The operands of a chain of `&&`, from the left; or this expression alone.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        let (mut pending, mut found) = (vec![self], Vec::new());
        while let Some(expr) = pending.pop() {
            match &expr.kind {
                ExprKind::Logic(Logic::And, left, right) => pending.extend([&**right, &**left]),
                _ => found.push(expr),
            }
        }
        found
    }
}
