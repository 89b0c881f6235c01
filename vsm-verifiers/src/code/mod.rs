//! The small part of Rust that means the same in a program, in Verus's specifications and in Pearlite.
//!
//! The constructors fold constants and otherwise keep what they are given, so that a body reads as its
//! author wrote it, and so that the verifier is left to do the reasoning.

mod arithmetic;
mod print;
mod statement;

use std::rc::Rc;

pub use print::{Dialect, Printer, comment};
pub use statement::{Statement, prune};

/// The least and the greatest value.
pub type Range = (i128, i128);

/// An expression without side effects. `&&`, `||` and `if` are lazy, and their order matters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code(Rc<Node>);

#[derive(Debug, PartialEq, Eq)]
pub struct Node {
    /// The operators and operands that printing it takes.
    pub size: usize,
    /// There exactly for numbers. It rests on the types' bounds alone, never on a guard.
    pub range: Option<Range>,
    /// It could panic if it were evaluated away from the guards under which it was built.
    pub is_partial: bool,
    /// It reads something that a later statement may change.
    pub is_mutable: bool,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool(bool),
    Number(i128),
    Constant(String, i128),
    Parameter(String),
    /// In a specification, a number that a `let` binds is a mathematical integer.
    Local(String),
    Field(Code, String),
    Index(Code, Code),
    Not(Code),
    Negate(Code),
    Binary(Operator, Code, Code),
    If(Code, Code, Code),
    Call(String, Vec<Code>),
    /// Its statements are all `let`s.
    Block(Vec<Statement>, Code),
    // Pearlite has no arrays to build, so only programs have the rest.
    Struct(String, Vec<(String, Code)>),
    Array(Vec<Code>),
    Repeat(Code, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    /// Of a number that is not negative by one that is positive, where all three languages agree.
    Divide,
    Remainder,
}

impl Code {
    pub fn new(kind: Kind, range: Option<Range>) -> Self {
        let operands = kind.operands();
        let is_path = matches!(kind, Kind::Field(..) | Kind::Index(..));
        let size = operands.iter().fold(0_usize, |size, operand| size.saturating_add(operand.size));
        Self(Rc::new(Node {
            size: if is_path { size + 1 - operands.len() } else { size.saturating_add(1) },
            range,
            is_partial: operands.iter().any(|operand| operand.is_partial),
            is_mutable: operands.iter().any(|operand| operand.is_mutable),
            kind,
        }))
    }

    pub fn truth(value: bool) -> Self {
        Self::new(Kind::Bool(value), None)
    }

    pub fn number(value: i128) -> Self {
        Self::new(Kind::Number(value), Some((value, value)))
    }

    pub fn position(value: usize) -> Self {
        Self::number(value as i128)
    }

    /// A local that statements assign to.
    pub fn mutable(name: &str, range: Option<Range>) -> Self {
        let kind = Kind::Local(name.to_owned());
        Self(Rc::new(Node { size: 1, range, is_partial: false, is_mutable: true, kind }))
    }

    fn partial_if(mut self, is_partial: bool) -> Self {
        if let Some(node) = Rc::get_mut(&mut self.0) {
            node.is_partial |= is_partial;
        }
        self
    }

    pub fn as_truth(&self) -> Option<bool> {
        if let Kind::Bool(value) = self.kind { Some(value) } else { None }
    }

    pub fn as_number(&self) -> Option<i128> {
        if let Kind::Number(value) | Kind::Constant(_, value) = self.kind { Some(value) } else { None }
    }

    pub fn field(&self, name: &str, range: Option<Range>) -> Self {
        match &self.kind {
            Kind::If(condition, then, otherwise) => {
                condition.select(&then.field(name, range), &otherwise.field(name, range))
            }
            _ => Self::new(Kind::Field(self.clone(), name.to_owned()), range),
        }
    }

    /// An item of this array, which has `length` of them.
    pub fn index(&self, index: &Code, length: usize, range: Option<Range>) -> Self {
        match &self.kind {
            Kind::If(condition, then, otherwise) => {
                condition.select(&then.index(index, length, range), &otherwise.index(index, length, range))
            }
            _ => Self::new(Kind::Index(self.clone(), index.clone()), range)
                .partial_if(!index.is_surely_within((0, length as i128 - 1))),
        }
    }

    pub fn not(&self) -> Self {
        use Operator::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
        let opposite = |operator| {
            [(Equal, NotEqual), (Less, AtLeast), (AtMost, Greater)]
                .into_iter()
                .flat_map(|(a, b)| [(a, b), (b, a)])
                .find_map(|(own, other)| (own == operator).then_some(other))
        };
        match &self.kind {
            Kind::Bool(value) => Self::truth(!value),
            Kind::Not(operand) => operand.clone(),
            Kind::Binary(operator, left, right) => match opposite(*operator) {
                Some(opposite) => left.compare(opposite, right),
                None => Self::new(Kind::Not(self.clone()), None),
            },
            _ => Self::new(Kind::Not(self.clone()), None),
        }
    }

    pub fn and(&self, other: &Code) -> Self {
        self.connect(Operator::And, other)
    }

    pub fn or(&self, other: &Code) -> Self {
        self.connect(Operator::Or, other)
    }

    pub fn implies(&self, other: &Code) -> Self {
        self.not().or(other)
    }

    pub fn all(operands: impl IntoIterator<Item = Code>) -> Self {
        operands.into_iter().fold(Self::truth(true), |all, next| all.and(&next))
    }

    pub fn any(operands: impl IntoIterator<Item = Code>) -> Self {
        operands.into_iter().fold(Self::truth(false), |any, next| any.or(&next))
    }

    fn connect(&self, operator: Operator, other: &Code) -> Self {
        let decides = operator == Operator::Or;
        match (self.as_truth(), other.as_truth()) {
            (Some(value), _) | (_, Some(value)) if value == decides => Self::truth(decides),
            (Some(_), _) => other.clone(),
            (_, Some(_)) => self.clone(),
            _ if self == other => self.clone(),
            _ => Self::new(Kind::Binary(operator, self.clone(), other.clone()), None),
        }
    }

    /// `if self { then } else { otherwise }`.
    pub fn select(&self, then: &Code, otherwise: &Code) -> Self {
        match (self.as_truth(), then.as_truth(), otherwise.as_truth()) {
            (Some(true), ..) => then.clone(),
            (Some(false), ..) => otherwise.clone(),
            _ if then == otherwise => then.clone(),
            (_, Some(true), _) => self.or(otherwise),
            (_, Some(false), _) => self.not().and(otherwise),
            (_, _, Some(true)) => self.implies(then),
            (_, _, Some(false)) => self.and(then),
            _ => {
                let range = then.range.zip(otherwise.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
                Self::new(Kind::If(self.clone(), then.clone(), otherwise.clone()), range)
            }
        }
    }

    pub fn call(function: &str, arguments: Vec<Code>) -> Self {
        Self::new(Kind::Call(function.to_owned(), arguments), None)
    }

    pub fn record<'n>(name: &str, fields: impl IntoIterator<Item = (&'n str, Code)>) -> Self {
        let fields = fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Self::new(Kind::Struct(name.to_owned(), fields), None)
    }

    pub fn array(items: Vec<Code>) -> Self {
        match &items[..] {
            [first, rest @ ..] if !rest.is_empty() && rest.iter().all(|item| item == first) => {
                Self::new(Kind::Repeat(first.clone(), items.len()), None)
            }
            _ => Self::new(Kind::Array(items), None),
        }
    }

    /// Visits this expression and all within it.
    pub fn walk(&self, visit: &mut impl FnMut(&Code)) {
        visit(self);
        self.kind.operands().into_iter().for_each(|operand| operand.walk(visit));
    }

    pub fn mentions(&self, part: &Code) -> bool {
        let mut is_found = false;
        self.walk(&mut |each| is_found |= each == part);
        is_found
    }
}

impl std::ops::Deref for Code {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl Kind {
    fn operands(&self) -> Vec<&Code> {
        match self {
            Self::Bool(_) | Self::Number(_) | Self::Constant(..) | Self::Parameter(_) | Self::Local(_) => {
                Vec::new()
            }
            Self::Field(only, _) | Self::Not(only) | Self::Negate(only) | Self::Repeat(only, _) => vec![only],
            Self::Index(left, right) | Self::Binary(_, left, right) => vec![left, right],
            Self::If(condition, then, otherwise) => vec![condition, then, otherwise],
            Self::Call(_, items) | Self::Array(items) => items.iter().collect(),
            Self::Struct(_, fields) => fields.iter().map(|(_, value)| value).collect(),
            Self::Block(lets, value) => lets.iter().flat_map(Statement::expressions).chain([value]).collect(),
        }
    }
}
