//! Decides whether any run leads up to a step of the caller's choosing.

use vsm_core::model::{PropertyId, StateId};
use vsm_logic::Formula;

use crate::budget::Budget;
use crate::proof::Checker;
use crate::search::{Plan, Search, Status};
use crate::system::{Aim, EdgeId, Goal, Path, System};
use crate::trace::Trace;

pub enum Reach {
    /// A run from `start`, and the edge whose event can come next.
    After(Path, EdgeId),
    /// By a proof whose certificates have been checked. Of a sample, it says only that the search is over.
    Never,
    Unknown,
}

/// No edge may appear twice. Any variable in an event that is not a slot may have any value.
///
/// A system that has more runs than its machine gives no run, since the last step might rest on data that is not there.
pub fn reach(system: &System<'_>, events: &[(EdgeId, Formula)], budget: &Budget) -> Reach {
    let mut system = system.clone();
    // Only a property's proof is checked, so the whole question goes as one. A run is kept only if its last step
    // ends as its goal says, so there is also a goal for a commit, and one for each fault.
    let mut goals = vec![Goal { aim: Aim::Fault(PropertyId::new(0)), events: events.to_vec() }];
    let commits =
        system.edges.iter().map(|edge| system.terms.any(edge.exits.iter().map(|exit| exit.commits)));
    let commit = Goal { aim: Aim::Stuck(StateId::new(0)), events: commits.enumerate().collect() };
    let gives_runs = system.is_exact || system.encoding.extent.is_sample();
    let faults = system.goals.iter().filter(|goal| matches!(goal.aim, Aim::Fault(_)));
    for ending in [&commit].into_iter().chain(faults).filter(|_| gives_runs) {
        let both = events.iter().filter_map(|&(edge, event)| {
            let (_, ends) = ending.events.iter().find(|(other, _)| *other == edge)?;
            Some((edge, system.terms.and(event, *ends))).filter(|(_, both)| *both != Formula::FALSE)
        });
        goals.push(Goal { aim: ending.aim, events: both.collect() });
    }
    system.set_goals(goals);
    system.slice();

    let mut search = Search::new(&system, budget, Checker::new(None), false);
    search.pursue(&Plan {
        pursues: &|_| true,
        shortens: &|_| false,
        until: budget.spent().saturating_add(budget.remaining()),
        trusts_enumeration: false,
        goes_on: &|search| {
            !matches!(search.statuses[0], Status::Impossible(_)) && runs(search).next().is_none()
        },
    });
    if matches!(search.statuses[0], Status::Impossible(_)) {
        return Reach::Never;
    }
    let found = runs(&search)
        .filter(|_| gives_runs)
        .min_by_key(|run| run.path.len())
        .and_then(|run| run.path.split_last());
    found.map_or(Reach::Unknown, |(last, before)| Reach::After(before.to_vec(), last.edge))
}

fn runs<'s>(search: &'s Search<'_>) -> impl Iterator<Item = &'s Trace> {
    search.statuses.iter().filter_map(|status| match status {
        Status::Met { trace, .. } => trace.as_ref(),
        _ => None,
    })
}
