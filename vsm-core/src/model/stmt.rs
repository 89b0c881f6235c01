//! Statements, the places that they change, and text with values in it.

use super::{Arm, EffectId, Expr, FieldId, LocalId, Obligation, Pattern, PropId, RoleId, Target, VariableId};
use crate::source::Span;

#[derive(Clone, Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StmtKind {
    /// The value is converted to the local's type.
    Let(LocalId, Expr),
    /// Where the author gave no message, the compiler supplies one that quotes the condition.
    Require {
        condition: Expr,
        message: Template,
    },
    LetElse {
        pattern: Pattern,
        value: Expr,
        message: Template,
    },
    /// `x += e` is written out as `x = x + e`.
    Change(Place, Change),
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    /// Exhaustive. An `if let` is a match with two arms.
    Match(Expr, Vec<Arm<Vec<Stmt>>>),
    For(LocalId, Expr, Vec<Stmt>),
    /// The arguments are converted.
    Establish(PropId, Vec<Expr>),
    Revoke(PropId),
    /// With the role after `by`. `None` asks the caller's own person.
    Confirm(Option<RoleId>, Template),
    /// The arguments are converted, and `result` has the effect's result type.
    Run {
        effect: EffectId,
        arguments: Vec<Expr>,
        result: Option<LocalId>,
        catch: Option<Catch>,
    },
    Reply(Expr),
    /// Passes a caught error on to the caller, as the result's `failed`. It changes no data.
    PassOn(LocalId),
    Assert(Obligation),
    /// A named state gets all its fields, converted, in the order declared.
    Goto(Target, Vec<Expr>),
}

#[derive(Clone, Debug)]
pub struct Catch {
    /// A `Text` of any length.
    pub error: LocalId,
    /// Every path ends in a `goto`.
    pub body: Vec<Stmt>,
}

/// Something that can be changed, such as `lines[i].quantity`.
///
/// A change faults if an index is missing, a list leaves its bounds, or a `where` on anything that holds
/// the changed value fails. The evaluator checks those itself.
#[derive(Clone, Debug)]
pub struct Place {
    pub root: Root,
    pub path: Vec<Access>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Variable(VariableId),
    Field(FieldId),
    Local(LocalId),
}

#[derive(Clone, Debug)]
pub enum Access {
    Member(usize),
    Index(Expr),
    /// A key of an open collection, as in [`ExprKind::Entry`](super::ExprKind::Entry). It comes first in its path.
    /// A set's `insert` and `remove` assign `true` and `false` to it.
    Entry(Expr),
}

#[derive(Clone, Debug)]
pub enum Change {
    /// The value is converted to the place's type.
    Assign(Expr),
    /// The item is converted.
    Push(Expr),
    /// Takes the item at an index out of a list.
    RemoveAt(Expr),
    /// The member is converted.
    Insert(Expr),
    /// Takes a member out of a set. It need not fit the key type.
    Remove(Expr),
    /// Adds to a tally, at the time of the step. The amount is converted.
    Add(Expr),
    /// Empties a list, set or tally, or gives every key of an open collection its initial value.
    Clear,
}

/// A message, prompt or address.
#[derive(Clone, Debug, Default)]
pub struct Template {
    pub parts: Vec<TemplatePart>,
}

#[derive(Clone, Debug)]
pub enum TemplatePart {
    Text(String),
    Value(Expr),
}

impl Stmt {
    /// Visits each statement of `block` and all within it, in the order written.
    pub fn walk<'s>(block: &'s [Stmt], visit: &mut impl FnMut(&'s Stmt)) {
        for stmt in block {
            visit(stmt);
            match &stmt.kind {
                StmtKind::If(_, then, otherwise) => {
                    Self::walk(then, visit);
                    Self::walk(otherwise, visit);
                }
                StmtKind::Match(_, arms) => arms.iter().for_each(|arm| Self::walk(&arm.body, visit)),
                StmtKind::For(_, _, body) | StmtKind::Run { catch: Some(Catch { body, .. }), .. } => {
                    Self::walk(body, visit);
                }
                _ => {}
            }
        }
    }

    /// The expressions of this statement itself, without those of the blocks within it.
    pub fn expressions(&self) -> Vec<&Expr> {
        match &self.kind {
            StmtKind::Let(_, only)
            | StmtKind::If(only, ..)
            | StmtKind::For(_, only, _)
            | StmtKind::Reply(only)
            | StmtKind::Assert(Obligation { condition: only, .. }) => vec![only],
            StmtKind::Require { condition: first, message }
            | StmtKind::LetElse { value: first, message, .. } => {
                std::iter::once(first).chain(message.values()).collect()
            }
            StmtKind::Change(place, change) => change.operand().into_iter().chain(place.indices()).collect(),
            StmtKind::Match(subject, arms) => {
                std::iter::once(subject).chain(arms.iter().filter_map(|arm| arm.guard.as_ref())).collect()
            }
            StmtKind::Establish(_, all) | StmtKind::Run { arguments: all, .. } | StmtKind::Goto(_, all) => {
                all.iter().collect()
            }
            StmtKind::Confirm(_, text) => text.values().collect(),
            StmtKind::Revoke(_) | StmtKind::PassOn(_) => Vec::new(),
        }
    }

    /// What this statement itself binds or changes, without what the blocks within it do.
    pub fn assigned(&self) -> Vec<Root> {
        let locals = match &self.kind {
            StmtKind::Change(place, _) => return vec![place.root],
            StmtKind::Let(local, _) | StmtKind::For(local, ..) => vec![*local],
            StmtKind::LetElse { pattern, .. } => pattern.locals(),
            StmtKind::Match(_, arms) => arms.iter().flat_map(|arm| arm.pattern.locals()).collect(),
            StmtKind::Run { result, catch, .. } => {
                result.iter().copied().chain(catch.as_ref().map(|catch| catch.error)).collect()
            }
            _ => Vec::new(),
        };
        locals.into_iter().map(Root::Local).collect()
    }
}

impl Place {
    pub fn indices(&self) -> impl Iterator<Item = &Expr> {
        self.path.iter().filter_map(|access| match access {
            Access::Index(index) | Access::Entry(index) => Some(index),
            Access::Member(_) => None,
        })
    }
}

impl Change {
    pub fn operand(&self) -> Option<&Expr> {
        match self {
            Self::Assign(operand)
            | Self::Push(operand)
            | Self::RemoveAt(operand)
            | Self::Insert(operand)
            | Self::Add(operand)
            | Self::Remove(operand) => Some(operand),
            Self::Clear => None,
        }
    }
}

impl Template {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { parts: vec![TemplatePart::Text(text.into())] }
    }

    /// The interpolated expressions.
    pub fn values(&self) -> impl Iterator<Item = &Expr> {
        self.parts.iter().filter_map(|part| match part {
            TemplatePart::Value(expr) => Some(expr),
            TemplatePart::Text(_) => None,
        })
    }
}
