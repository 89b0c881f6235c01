//! Which transitions and guards the tests have exercised.

use std::collections::HashSet;

use vsm_core::eval::Outcome;
use vsm_core::model::{Clause, StmtKind, Target, TransitionId};
use vsm_core::{Machine, Span};

use super::host::Played;

/// What the tests of one machine have done so far.
#[derive(Debug, Default)]
pub struct Coverage {
    arrivals: HashSet<(TransitionId, Target)>,
    guards: HashSet<(Span, bool)>,
}

/// How many things of one kind there are, and those that no test has covered.
#[derive(Debug)]
pub struct Tally {
    pub total: usize,
    pub gaps: Vec<Gap>,
}

#[derive(Debug)]
pub struct Gap {
    pub span: Span,
    /// Such as "`pay` never succeeds".
    pub what: String,
}

impl Coverage {
    pub(super) fn record(&mut self, transition: TransitionId, played: &Played) {
        self.guards.extend(&played.trail.guards);
        if let Outcome::Ok(_) = played.outcome {
            self.arrivals.extend(played.trail.target.map(|target| (transition, target)));
        }
    }

    /// A transition is covered once it has gone to each of its targets.
    pub fn transitions(&self, machine: &Machine) -> Tally {
        let gap = |id: TransitionId| {
            let transition = &machine[id];
            let missed = transition.targets.iter().filter(|&&target| !self.arrivals.contains(&(id, target)));
            let missed: Vec<_> = missed
                .map(|target| if let Target::State(state) = target { &*machine[*state].name } else { "self" })
                .collect();
            let what = match missed.len() {
                0 => return None,
                count if count == transition.targets.len() => "succeeds".to_owned(),
                _ => format!("goes to {}", crate::diagnostic::listed(missed, "or")),
            };
            Some(Gap { span: transition.span, what: format!("`{}` never {what}", transition.name) })
        };
        Tally { total: machine.transitions.len(), gaps: machine.transition_ids().filter_map(gap).collect() }
    }

    /// A guard is covered once it has both let a call pass and refused one.
    pub fn guards(&self, machine: &Machine) -> Tally {
        let guards = guards(machine);
        let gap = |&(place, whole): &(Span, Span)| {
            let what = match [true, false].map(|has_passed| self.guards.contains(&(place, has_passed))) {
                [true, true] => return None,
                [true, false] => "never refuses",
                [false, true] => "never passes",
                [false, false] => "is never reached",
            };
            let rule = machine.rule_at(place).map(|rule| format!(" of the rule `{}`", rule.name));
            let what = format!("`{}`{} {what}", machine.sources.quote(whole), rule.unwrap_or_default());
            Some(Gap { span: whole, what })
        };
        Tally { total: guards.len(), gaps: guards.iter().filter_map(gap).collect() }
    }
}

/// Each guard's expression, by which the evaluator knows it, and the text to show for it.
fn guards(machine: &Machine) -> Vec<(Span, Span)> {
    let (mut guards, mut effects) = (Vec::new(), HashSet::new());
    machine.walk_statements(&mut |stmt| match &stmt.kind {
        StmtKind::Require { condition, .. } => guards.push((condition.span, condition.span)),
        // A `let` whose pattern fits every value has no message.
        StmtKind::LetElse { value, message, .. } if !message.parts.is_empty() => {
            guards.push((value.span, stmt.span.through(value.span)));
        }
        StmtKind::Run { effect, .. } => _ = effects.insert(*effect),
        _ => {}
    });
    for clause in effects.into_iter().flat_map(|effect| &machine[effect].clauses) {
        if let Clause::Require { condition, .. } = clause {
            guards.push((condition.span, condition.span));
        }
    }
    guards.sort();
    // The clauses of a query or a rule stand before each of their uses.
    guards.dedup();
    guards
}
