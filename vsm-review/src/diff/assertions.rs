//! Whether each `assert` of the old version still claims as much.
//!
//! A proved `assert` never fails, so no run shows that it was weakened. Only the text can.

use vsm_core::footprint::DataFlow;
use vsm_core::model::{Root, Stmt, StmtKind, Transition};
use vsm_core::{Machine, Span};

use super::items::Versions;

pub fn has_any(transition: &Transition) -> bool {
    let mut found = false;
    Stmt::walk(&transition.body, &mut |stmt| found |= matches!(stmt.kind, StmtKind::Assert(_)));
    found
}

pub fn are_kept(versions: &Versions<'_>, old: (&Machine, &Transition), new: (&Machine, &Transition)) -> bool {
    let kept = claims(new);
    claims(old)
        .iter()
        .all(|old| kept.iter().any(|new| old.len() == new.len() && versions.is_prefix(old, new)))
}

/// For each `assert`, the expressions that give it its meaning: its condition, the conditions of the blocks around
/// it, and the values of the locals that those read.
fn claims((machine, transition): (&Machine, &Transition)) -> Vec<Vec<Span>> {
    let mut statements = Vec::new();
    Stmt::walk(&transition.body, &mut |stmt| statements.push(stmt));
    let assertions =
        statements.iter().enumerate().filter(|(_, stmt)| matches!(stmt.kind, StmtKind::Assert(_)));
    let claim = |(position, assertion): (usize, &&Stmt)| {
        let (mut spans, mut locals) = (Vec::new(), Vec::new());
        for stmt in statements[..=position].iter().rev() {
            if stmt.span.contains(assertion.span) || stmt.assigned().iter().any(|root| locals.contains(root))
            {
                spans.extend(stmt.expressions().iter().map(|expr| expr.span));
                let read = DataFlow::default().reads(machine, stmt.expressions());
                locals.extend(read.locals.into_iter().map(Root::Local));
            }
        }
        spans
    };
    assertions.map(claim).collect()
}
