//! What must come to pass: `eventually`, `always reachable` and the warning `trapped`.
//!
//! Each comes down to steps that no run takes, which are proved as any fault is, and to runs that the evaluator replays.
//! The arguments that tie those together are trusted, and each file states its own.

mod enabling;
mod eventually;
mod loops;
mod ranking;
mod returning;
mod watched;

use vsm_core::Machine;
use vsm_core::model::{Liveness, PropertyKind, StateId};
use vsm_logic::Formula;

use self::watched::Watched;
use crate::budget::Budget;
use crate::lower::{Extent, Identities};
use crate::options::Options;
use crate::report::{Finding, Method, Report, Warning};
use crate::trace::Trace;
use crate::warnings::is_allowed;

/// Every claim gets this much work at first, and four times as much in each later round.
const FIRST_UNITS: u64 = 400_000;
const UNITS_TO_WARN: u64 = 150_000;

/// One attempt at a claim.
struct Attempt<'a, 'm> {
    machine: &'m Machine,
    identities: &'a Identities,
    extent: Extent,
    options: &'a Options,
    /// It is proved that no step faults.
    is_safe: bool,
    budget: Budget,
}

enum Decision {
    Holds(Method),
    Broken(Box<Trace>),
}

impl Report<'_> {
    /// Comes after the other properties, and after the other warnings.
    pub(crate) fn settle_liveness(&mut self, identities: &Identities, options: &Options, budget: &Budget) {
        let machine = self.machine;
        let Some(extent) = self.evidence.last().map(|evidence| evidence.system.encoding.extent) else {
            return;
        };
        let is_fault = |kind: PropertyKind| kind != PropertyKind::Reachable && !kind.is_liveness();
        let mut faults = self.properties.iter().filter(|each| is_fault(machine[each.property].kind));
        let is_safe = faults.all(|each| matches!(each.finding, Finding::Holds(_)));
        let attempt =
            |units| Attempt { machine, identities, extent, options, is_safe, budget: budget.child(units) };
        let left = || options.work.map_or(u64::MAX, |limit| limit.saturating_sub(budget.spent()));

        let (mut open, mut units) = (Vec::from_iter(machine.liveness.iter().enumerate()), FIRST_UNITS);
        // The other properties may have used up the work, but every claim gets its first round.
        while !open.is_empty() && !budget.is_exhausted() && (units == FIRST_UNITS || left() > 0) {
            open.retain(|&(position, claim)| {
                let attempt = attempt(units.min(left().max(FIRST_UNITS)));
                self.properties[claim.property.index()].finding = match attempt.decide(position, claim) {
                    Some(Decision::Holds(method)) => Finding::Holds(method),
                    Some(Decision::Broken(trace)) => Finding::Broken { trace: *trace, is_shortest: false },
                    // What ended without using its work would end so again.
                    None => return attempt.budget.spent() >= units / 16,
                };
                false
            });
            units = units.saturating_mul(4);
        }
        if options.warns && is_safe {
            self.warnings.extend(attempt(UNITS_TO_WARN).trapped(&self.warnings));
            self.warnings.sort_by_key(|warning| warning.span);
        }
    }
}

impl Attempt<'_, '_> {
    fn decide(&self, position: usize, claim: &Liveness) -> Option<Decision> {
        let watched = Watched::new(self)?;
        let holds = watched.truths_of(position)?;
        match self.machine[claim.property].kind {
            PropertyKind::Eventually => eventually::decide(self, watched, claim, &holds),
            _ => returning::decide(self, watched, &holds, &|_| true),
        }
    }

    /// A state that is `stuck`, or from which the graph shows no way to an end, has a warning of its own.
    fn trapped(&self, others: &[Warning]) -> Option<Warning> {
        let machine = self.machine;
        let mut can_finish: Vec<bool> = machine.states.iter().map(|state| state.is_final).collect();
        let holds: Vec<Formula> = can_finish.iter().map(|&is_final| is_final.into()).collect();
        let watched = can_finish.contains(&true).then(|| Watched::new(self))??;
        let steps = || {
            watched
                .system
                .edges
                .iter()
                .flat_map(|edge| edge.exits.iter().map(|exit| (edge.source, exit.target)))
        };
        while let Some(source) = steps().find_map(|(source, target)| {
            source.filter(|it| can_finish[target.index()] && !can_finish[it.index()])
        }) {
            can_finish[source.index()] = true;
        }
        let is_silent = |state: StateId| {
            ["trapped", "stuck"].iter().any(|code| is_allowed(machine, &machine[state].allowed, code))
                || others.iter().any(|other| other.span == machine[state].span)
        };
        let is_wanted = |state: StateId| can_finish[state.index()] && !is_silent(state);
        machine.state_ids().any(|state| is_wanted(state) && !machine[state].is_final).then_some(())?;
        let Decision::Broken(trace) = returning::decide(self, watched, &holds, &is_wanted)? else {
            return None;
        };
        let state = &machine[trace.last_configuration()?.state];
        Some(Warning {
            code: "trapped",
            span: state.span,
            message: format!(
                "a run can get trapped in `{}`, from where it can reach no final state",
                state.name
            ),
            help: "add a way out, or write `#[allow(trapped)]` on the state if this is meant".to_owned(),
            trace: Some(*trace),
        })
    }
}
