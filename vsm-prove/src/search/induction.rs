//! Asks whether what is known at each state already rules a goal out.

use vsm_logic::{Assignment, Formula};

use crate::budget::Budget;
use crate::engines::Workspace;
use crate::proof::{Checker, Obligation};
use crate::solver::relevance::{self, Decided};
use crate::system::{EdgeId, System};

const FIRST_EFFORT: u64 = 200_000;

/// How far each goal has got. Lemmas are only ever added, so an event that is ruled out stays so.
pub struct Induction(Vec<Attempt>);

#[derive(Clone)]
struct Attempt {
    /// How many of the goal's events are ruled out.
    ruled_out: usize,
    used_lemmas: bool,
    /// How many facts were known when the next event was last tried, and the step that was found then.
    last_try: Option<(usize, Option<Assignment>)>,
    effort: u64,
    /// The total of work at which a try that ran out of effort is worth repeating.
    retry_at: u64,
}

impl Induction {
    pub fn new(system: &System<'_>) -> Self {
        let attempt =
            Attempt { ruled_out: 0, used_lemmas: false, last_try: None, effort: FIRST_EFFORT, retry_at: 0 };
        Self(vec![attempt; system.goals.len()])
    }

    pub fn rules_out(
        &mut self,
        workspace: &mut Workspace<'_>,
        checker: &mut Checker,
        goal: usize,
        budget: &Budget,
    ) -> bool {
        let (system, attempt) = (workspace.system, &mut self.0[goal]);
        while let Some(&(edge, event)) = system.goals[goal].events.get(attempt.ruled_out) {
            if budget.is_exhausted() {
                return false;
            }
            let states = system.edges[edge].assumed_states().into_iter();
            let facts: usize = states.map(|state| workspace.lemmas_of(state).len()).sum();
            if let Some((facts_then, step)) = &attempt.last_try
                && *facts_then == facts
                && (step.is_some() || budget.spent() < attempt.retry_at)
            {
                return false;
            }
            let known = [workspace.known_before(edge), vec![event]].concat();
            match relevance::decide(&mut workspace.terms, &known, &budget.child(attempt.effort)) {
                Decided::Unsat(_) => {}
                Decided::Sat(step) => {
                    attempt.last_try = Some((facts, Some(step)));
                    return false;
                }
                Decided::Unknown
                    if second_opinion(workspace, checker, edge, event, &budget.child(attempt.effort)) => {}
                Decided::Unknown => {
                    attempt.effort = attempt.effort.saturating_mul(2);
                    (attempt.last_try, attempt.retry_at) =
                        (Some((facts, None)), budget.spent() + attempt.effort);
                    return false;
                }
            }
            attempt.used_lemmas |= facts > 0;
            (attempt.ruled_out, attempt.last_try, attempt.retry_at) = (attempt.ruled_out + 1, None, 0);
        }
        budget.spent() >= attempt.retry_at
    }

    /// Whether any lemma was at hand when the goal was ruled out.
    pub fn used_lemmas(&self, goal: usize) -> bool {
        self.0[goal].used_lemmas
    }

    /// The goal's proof could not be checked, so leave it until as much work again has been done.
    pub fn postpone(&mut self, goal: usize, spent: u64) {
        self.0[goal].retry_at = spent.saturating_mul(2);
    }

    pub fn doubt(&self, system: &System<'_>, goal: usize) -> Option<(EdgeId, Formula, &Assignment)> {
        let attempt = &self.0[goal];
        let &(edge, event) = system.goals[goal].events.get(attempt.ruled_out)?;
        Some((edge, event, attempt.last_try.as_ref()?.1.as_ref()?))
    }
}

/// An outside solver may decide what the built-in one cannot.
fn second_opinion(
    workspace: &mut Workspace<'_>,
    checker: &mut Checker,
    edge: EdgeId,
    event: Formula,
    budget: &Budget,
) -> bool {
    let facts = workspace.known_before(edge);
    let formula = workspace.terms.all(facts.into_iter().chain([event]));
    checker.outside.is_some()
        && checker.discharges(&mut workspace.terms, &[Obligation { edge, formula }], budget)
}
