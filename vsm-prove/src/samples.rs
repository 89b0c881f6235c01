//! Looks for runs among those with few keys and instances.
//!
//! A run of the whole system may rest on a value at some key, or on another instance, that no real run has. A run of a
//! sample is real, but a sample proves nothing.

use std::sync::Arc;

use vsm_core::Machine;

use crate::budget::Budget;
use crate::lower::{Extent, Identities, MAX_UNITS, lower_with};
use crate::proof::Checker;
use crate::search::{Plan, Search, Status};
use crate::system::{Aim, System};
use crate::trace::Trace;

/// Each attempt's extent, and its work. A small sample is searched far more quickly, and gives the plainest run.
pub const ATTEMPTS: [(Extent, u64); 4] = [
    (Extent::Sample(2), 1_500_000),
    (Extent::Sample(3), 4_000_000),
    (Extent::Sample(5), 8_000_000),
    (Extent::Sample(12), 16_000_000),
];
/// Those beside an outline, after which the lists are unrolled.
pub const SHORT_ATTEMPTS: [(Extent, u64); 2] = [(Extent::Short(2), 250_000), (Extent::Short(5), 1_000_000)];
const UNITS_TO_REPEAT: u64 = 1_500_000;
const UNITS_TO_SHORTEN: u64 = 300_000;

/// A run that meets a goal, and the system that it is a path of.
pub struct Found<'m> {
    pub goal: usize,
    pub trace: Trace,
    pub system: Arc<System<'m>>,
}

/// The share of `limit` that repeating steps may take.
pub fn units_to_repeat(limit: u64) -> u64 {
    UNITS_TO_REPEAT.min(limit / 8)
}

/// `goals` are positions of properties, and `limit` is the work that the whole proof may take.
pub fn search<'m>(
    machine: &'m Machine,
    identities: &Identities,
    goals: &[usize],
    (extent, units): (Extent, u64),
    limit: u64,
    budget: &Budget,
) -> Vec<Found<'m>> {
    let Some(mut system) =
        lower_with(machine, identities.clone(), extent, &budget.child((4 * units).min(MAX_UNITS)))
    else {
        return Vec::new();
    };
    system.slice();
    let system = Arc::new(system);
    let aims: Vec<Aim> = goals.iter().map(|&goal| system.goals[goal].aim).collect();
    let budget = budget.child(u64::MAX);
    let mut search = Search::new(&system, &budget, Checker::new(None), true);
    let is_wanted = |aim| aims.contains(&aim);
    let plan = Plan {
        pursues: &is_wanted,
        shortens: &|_| false,
        until: units,
        trusts_enumeration: true,
        goes_on: &|_| true,
    };
    search.pursue(&plan);
    if extent.size() <= 2 {
        search.repeat(goals, units_to_repeat(limit));
    }
    let until = search.spent() + UNITS_TO_SHORTEN.min(limit / 16);
    search.pursue(&Plan { pursues: &|_| false, shortens: &is_wanted, until, ..plan });
    let found =
        goals.iter().filter_map(|&goal| match std::mem::replace(&mut search.statuses[goal], Status::Open) {
            Status::Met { trace: Some(trace), .. } => Some(Found { goal, trace, system: system.clone() }),
            _ => None,
        });
    found.collect()
}
