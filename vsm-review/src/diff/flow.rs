//! Finds the parts of a transition that depend on hidden data, a query, the clock or other instances.

use std::collections::BTreeSet;

use vsm_core::footprint::{DataFlow, Footprint};
use vsm_core::model::{Clause, Expr, Stmt, StmtKind, Target, Transition};
use vsm_core::{Machine, Span};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source<'m> {
    Hidden,
    Query(&'m str),
    Clock,
    /// A shared variable, which other instances change.
    Shared,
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

/// In the order in which they are evaluated.
pub fn passages<'m>(machine: &'m Machine, transition: &'m Transition) -> Vec<Passage<'m>> {
    let choices = transition.parameters.iter().filter_map(|parameter| parameter.choices.as_ref());
    let header =
        choices.chain(transition.needs.iter().map(|obligation| &obligation.condition)).map(|expr| Passage {
            span: expr.span,
            sources: sources(machine, &Footprint::of_expression(machine, expr)),
            can_refuse: true,
            ..Passage::default()
        });
    let (mut found, mut flow, mut branches) =
        (header.collect::<Vec<_>>(), DataFlow::default(), Sources::new());
    for stmt in &transition.body {
        let (mut passage, expressions) = Passage::of(machine, stmt);
        let inputs = flow.reads(machine, expressions);
        flow.assign(stmt, &inputs);
        let (read, is_fork) = (
            sources(machine, &inputs),
            matches!(stmt.kind, StmtKind::If(..) | StmtKind::Match(..) | StmtKind::For(..)),
        );
        let decides = match stmt.kind {
            StmtKind::Change(..) | StmtKind::Establish(..) | StmtKind::Reply(_) | StmtKind::Goto(..) => {
                inputs.tests_condition
            }
            _ => {
                is_fork
                    && passage.has(|kind| {
                        changes(kind)
                            || matches!(kind, StmtKind::Goto(..) | StmtKind::Run { .. } | StmtKind::Reply(_))
                    })
            }
        };
        // A fork decides whether the rest runs, and what goes into an effect or a prop is not followed.
        if is_fork || matches!(stmt.kind, StmtKind::Run { .. } | StmtKind::Establish(..)) {
            branches.extend(&read);
        }
        passage.sources = &read | &branches;
        passage.decisive.extend(read.into_iter().filter(|_| decides));
        found.push(passage);
    }
    found
}

fn sources<'m>(machine: &'m Machine, footprint: &Footprint) -> Sources<'m> {
    let queries = footprint.queries.iter().map(|&id| Source::Query(&machine[id].name));
    let hidden = footprint.reads_hidden(machine).then_some(Source::Hidden);
    let shared = footprint.reads.iter().any(|part| part.is_shared(machine)).then_some(Source::Shared);
    queries.chain(hidden).chain(shared).chain(footprint.reads_clock.then_some(Source::Clock)).collect()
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
                matches!(kind, Require { .. } | LetElse { .. } | Confirm(..) | Assert(_))
            });
        (passage, expressions)
    }
}
