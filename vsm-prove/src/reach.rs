//! Looks for a run that leads up to a step of the caller's choosing.

use vsm_logic::Formula;

use crate::budget::Budget;
use crate::proof::Checker;
use crate::search::{Plan, Search};
use crate::system::{Aim, EdgeId, Goal, System};
use crate::trace::Trace;

/// A run from `start` after which `edge` can be taken so that `event` holds, without that last step.
///
/// Any variable in `event` that is not a slot may have any value. `None` says only that no run was found.
pub fn run_before(system: &System<'_>, edge: EdgeId, event: Formula, budget: &Budget) -> Option<Trace> {
    let mut system = system.clone();
    let aim = Aim::Fires(system.edges[edge].transition);
    system.set_goals(vec![Goal { aim, events: vec![(edge, event)] }]);
    system.slice();
    let mut search = Search::new(&system, budget, Checker::new(None), false);
    search.pursue(&Plan {
        pursues: &|_| true,
        shortens: &|_| false,
        until: budget.spent().saturating_add(budget.remaining()),
        trusts_enumeration: false,
        goes_on: &|_| true,
    });
    let (_, before) = search.paths.last()?.split_last()?;
    Trace::of_path(&system, before)
}
