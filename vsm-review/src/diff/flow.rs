//! Which parts of a transition may depend on what its caller does not know.

use std::collections::{BTreeSet, HashMap};

use vsm_core::model::{Clause, Expr, ExprKind, Pattern, Root, Stmt, StmtKind, Target, Transition};
use vsm_core::{Machine, Span, Type};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source<'m> {
    Hidden,
    Query(&'m str),
    Clock,
}

pub type Sources<'m> = BTreeSet<Source<'m>>;

/// A parameter's choices, a `needs`, or an outermost statement with the blocks, effects and functions that it uses.
#[derive(Default)]
pub struct Passage<'m> {
    pub span: Span,
    /// The outermost comes first.
    pub statements: Vec<&'m Stmt>,
    /// What it reads, and what an earlier branch read.
    pub sources: Sources<'m>,
    /// What it tests in order to choose what the step leaves behind.
    pub decisive: Sources<'m>,
    pub can_refuse: bool,
}

#[derive(Clone, Default)]
struct Origin<'m> {
    sources: Sources<'m>,
    /// A condition went into the value.
    is_tested: bool,
}

/// In the order in which they are evaluated.
pub fn passages<'m>(machine: &'m Machine, transition: &'m Transition) -> Vec<Passage<'m>> {
    let choices = transition.parameters.iter().filter_map(|parameter| parameter.choices.as_ref());
    let header =
        choices.chain(transition.needs.iter().map(|obligation| &obligation.condition)).map(|expr| Passage {
            span: expr.span,
            sources: sources(machine, vec![expr]),
            can_refuse: true,
            ..Passage::default()
        });
    let (mut found, mut held, mut branches) = (header.collect::<Vec<_>>(), HashMap::new(), Sources::new());
    for stmt in &transition.body {
        let (mut passage, expressions) = Passage::of(machine, stmt);
        let origin = origin(machine, expressions, &held);
        let (mut written, mut decides) = (Vec::new(), false);
        match &stmt.kind {
            StmtKind::Let(local, _) => written.push(Root::Local(*local)),
            StmtKind::LetElse { pattern, .. } => bound(pattern, &mut written),
            StmtKind::Change(place, _) => (written, decides) = (vec![place.root], origin.is_tested),
            StmtKind::Reply(_) | StmtKind::Goto(..) => decides = origin.is_tested,
            StmtKind::Require { .. } | StmtKind::Confirm(_) | StmtKind::Assert(_) | StmtKind::Revoke(_) => {}
            // What these write is not followed, so all that comes after them may depend on it.
            StmtKind::Run { .. } => branches.extend(&origin.sources),
            StmtKind::Establish(..) => {
                branches.extend(&origin.sources);
                decides = origin.is_tested;
            }
            StmtKind::If(..) | StmtKind::Match(..) | StmtKind::For(..) => {
                branches.extend(&origin.sources);
                decides = passage.has(|kind| {
                    changes(kind)
                        || matches!(kind, StmtKind::Goto(..) | StmtKind::Run { .. } | StmtKind::Reply(_))
                });
            }
        }
        for root in written {
            held.entry(root).or_default().include(&origin);
        }
        passage.sources = &origin.sources | &branches;
        passage.decisive.extend(origin.sources.into_iter().filter(|_| decides));
        found.push(passage);
    }
    found
}

/// Of expressions that come before any statement.
pub fn sources<'m>(machine: &'m Machine, expressions: Vec<&'m Expr>) -> Sources<'m> {
    origin(machine, expressions, &HashMap::new()).sources
}

pub fn changes(kind: &StmtKind) -> bool {
    matches!(
        kind,
        StmtKind::Change(..)
            | StmtKind::Establish(..)
            | StmtKind::Revoke(_)
            | StmtKind::Goto(Target::State(_), _)
    )
}

pub fn is_hidden(machine: &Machine, root: Root) -> bool {
    let mut fields = machine.states.iter().flat_map(|state| &state.fields);
    match root {
        Root::Variable(id) => machine[id].field.is_hidden,
        Root::Field(id) => fields.any(|shared| shared.id == id && shared.field.is_hidden),
        Root::Local(_) => false,
    }
}

impl<'m> Passage<'m> {
    pub fn has(&self, is_it: impl Fn(&StmtKind) -> bool) -> bool {
        self.statements.iter().any(|stmt| is_it(&stmt.kind))
    }

    fn of(machine: &'m Machine, outermost: &'m Stmt) -> (Self, Vec<&'m Expr>) {
        let (mut statements, mut clauses) = (Vec::new(), Vec::new());
        Stmt::walk(std::slice::from_ref(outermost), &mut |stmt| {
            statements.push(stmt);
            if let StmtKind::Run { effect, .. } = stmt.kind {
                clauses.extend(&machine[effect].clauses);
                Stmt::walk(&machine[effect].then, &mut |stmt| statements.push(stmt));
            }
        });
        let mut expressions: Vec<_> = statements.iter().flat_map(|stmt| stmt.expressions()).collect();
        for clause in &clauses {
            match clause {
                Clause::Require { condition, message } => {
                    expressions.extend(message.values().chain([condition]))
                }
                Clause::Needs(claim) | Clause::Spends(_, claim) => expressions.push(&claim.condition),
            }
        }
        let mut passage = Self { span: outermost.span, statements, ..Self::default() };
        passage.can_refuse = !clauses.is_empty()
            || passage.has(|kind| {
                use StmtKind::{Assert, Confirm, LetElse, Require};
                matches!(kind, Require { .. } | LetElse { .. } | Confirm(_) | Assert(_))
            });
        (passage, expressions)
    }
}

impl Origin<'_> {
    fn include(&mut self, other: &Self) {
        self.sources.extend(&other.sources);
        self.is_tested |= other.is_tested;
    }
}

fn origin<'m>(
    machine: &'m Machine,
    mut pending: Vec<&'m Expr>,
    held: &HashMap<Root, Origin<'m>>,
) -> Origin<'m> {
    let (mut found, mut called) = (Origin::default(), BTreeSet::new());
    while let Some(expr) = pending.pop() {
        expr.walk(&mut |part| {
            found.is_tested |=
                matches!(part.ty.base(), Type::Bool) || matches!(part.kind, ExprKind::Match(..));
            let root = match part.kind {
                ExprKind::Variable(id) => Root::Variable(id),
                ExprKind::Field(id) => Root::Field(id),
                ExprKind::Local(id) => Root::Local(id),
                ExprKind::Query(id, _) => return found.sources.extend([Source::Query(&machine[id].name)]),
                ExprKind::Now => return found.sources.extend([Source::Clock]),
                ExprKind::Call(id, _) if called.insert(id) => return pending.push(&machine[id].body),
                _ => return,
            };
            found.sources.extend(is_hidden(machine, root).then_some(Source::Hidden));
            held.get(&root).into_iter().for_each(|origin| found.include(origin));
        });
    }
    found
}

fn bound(pattern: &Pattern, found: &mut Vec<Root>) {
    match pattern {
        Pattern::Bind(local) => found.push(Root::Local(*local)),
        Pattern::Or(all) => all.iter().for_each(|each| bound(each, found)),
        Pattern::Some(inner) => bound(inner, found),
        Pattern::Variant(_, parts) | Pattern::Struct(parts) => {
            parts.iter().for_each(|part| bound(&part.1, found))
        }
        Pattern::Any | Pattern::Literal(_) | Pattern::Range(..) => {}
    }
}
