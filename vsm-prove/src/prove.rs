//! The prover from end to end: lower, search, then turn what was found into verdicts.

use std::time::Instant;

use vsm_core::Machine;
use vsm_core::model::PropertyId;
use vsm_logic::{Assignment, Formula};

use crate::budget::Budget;
use crate::engines::projection::{Grain, project};
use crate::export::Phrase;
use crate::lower::{Extent, Identities, MAX_UNITS, has_outlines, lower_with};
use crate::options::{Options, Progress};
use crate::proof::Checker;
use crate::report::{Doubt, Evidence, Finding, PropertyReport, Report, Shortage, Verdict, Witness};
use crate::samples::{self, Found};
use crate::search::{Plan, Search, Status};
use crate::solver::{Answer, OutsideError, Solver};
use crate::system::{Aim, EdgeId, System};
use crate::trace::Trace;
use crate::warnings;

/// After an enumeration has settled everything, the work spent on finding lemmas instead.
const UNITS_FOR_LEMMAS: u64 = 1_000_000;
/// Once every verdict is in, the work spent on shorter counterexamples, and on shorter witnesses.
const UNITS_TO_SHORTEN: u64 = 12_000_000;
const UNITS_TO_TIDY: u64 = 60_000;
/// A longer suggestion describes one configuration, not a rule that an author would write.
const MAX_SUGGESTION_BYTES: usize = 240;

/// The search has this long to itself before steps are repeated.
const UNITS_BEFORE_REPEATING: u64 = 400_000;
/// Some warnings need the lists unrolled. That is done for their sake alone if it takes no more than this.
const UNITS_TO_UNROLL_FOR_WARNINGS: u64 = 40_000;

/// Decides every property of `machine`. Fails only if the outside solver that was asked for cannot be run.
pub fn prove<'m>(machine: &'m Machine, options: &Options) -> Result<Report<'m>, OutsideError> {
    let unknown = |index| PropertyReport {
        property: PropertyId::new(index),
        finding: Finding::Unknown(Doubt::default()),
    };
    let properties = (0..machine.properties.len()).map(unknown).collect();
    let mut report = Report {
        machine,
        properties,
        warnings: Vec::new(),
        solver: options.solver,
        work: 0,
        evidence: Vec::new(),
    };
    let (budget, mut is_cut_short) = (options.clock(), false);
    let (was_lowered, lacks_memory) = budget.within_memory(options.memory, |budget| {
        let identities = Identities::for_machines(&[machine]);
        // With liveness to come, the other properties leave it a share of the time.
        let share = options
            .timeout
            .filter(|_| !machine.liveness.is_empty())
            .and_then(|it| Instant::now().checked_add(it / 4 * 3));
        let was_lowered = report.settle(
            &identities,
            options,
            &share.into_iter().fold(budget.clone(), Budget::with_deadline),
        );
        is_cut_short = share.is_some_and(|share| Instant::now() >= share);
        if !(options.stops_at_refutation && report.verdict() == Verdict::Refuted) {
            report.settle_liveness(&identities, options, budget);
        }
        was_lowered
    });
    report.work = budget.spent();
    let shortages = [
        (lacks_memory, Shortage::Memory),
        (
            is_cut_short || budget.deadline().is_some_and(|deadline| Instant::now() >= deadline),
            Shortage::Time,
        ),
        (options.work.is_some_and(|limit| report.work >= limit), Shortage::Work),
        (!was_lowered? && !budget.is_exhausted(), Shortage::Size),
    ];
    for property in &mut report.properties {
        if let Finding::Unknown(doubt) = &mut property.finding {
            doubt.shortage = shortages.iter().find_map(|&(is_so, shortage)| is_so.then_some(shortage));
        }
    }
    Ok(report)
}

impl<'m> Report<'m> {
    /// Tries long lists as outlines first, and unrolls them for what that leaves. Says whether the machine could be
    /// lowered as far as was needed.
    fn settle(
        &mut self,
        identities: &Identities,
        options: &Options,
        budget: &Budget,
    ) -> Result<bool, OutsideError> {
        let (machine, outline) = (self.machine, Extent::Outline(options.longest_unrolled));
        let lower = |extent, units: u64, options: &Options| {
            let left = options.work.map_or(u64::MAX, |limit| limit.saturating_sub(budget.spent()));
            lower_with(machine, identities.clone(), extent, &budget.child(units.min(left)))
        };
        let mut whole = None;
        if has_outlines(machine, outline)
            && let Some(system) = lower(outline, MAX_UNITS, options)
        {
            whole =
                options.warns.then(|| lower(Extent::Whole, UNITS_TO_UNROLL_FOR_WARNINGS, options)).flatten();
            self.search(system, options, options.warns && whole.is_none(), budget)?;
            let is_settled = |each: &PropertyReport| match &each.finding {
                Finding::Broken { trace, is_shortest } => {
                    *is_shortest || trace.steps.len() > options.longest_unrolled
                }
                finding => {
                    !matches!(finding, Finding::Unknown(_)) || machine[each.property].kind.is_liveness()
                }
            };
            let has_ended = options.stops_at_refutation && self.verdict() == Verdict::Refuted;
            if has_ended || (whole.is_none() && self.properties.iter().all(is_settled)) {
                return Ok(true);
            }
        }
        // The outline may have overrun its part of the work, since a round is not cut short.
        let work = options.work.map(|limit| limit.max(budget.spent() + limit / 2));
        let options = &Options { work, ..options.clone() };
        let Some(system) = whole.or_else(|| lower(Extent::Whole, MAX_UNITS, options)) else {
            return Ok(false);
        };
        self.search(system, options, options.warns, budget)?;
        Ok(true)
    }

    /// Settles what it can of the properties that are still unknown.
    fn search(
        &mut self,
        mut system: System<'m>,
        options: &Options,
        warns: bool,
        budget: &Budget,
    ) -> Result<(), OutsideError> {
        let (machine, is_outline) = (self.machine, matches!(system.encoding.extent, Extent::Outline(_)));
        system.slice();
        options.recalled.iter().for_each(|kept| system.recall(kept));
        let checker = Checker::new(options.solver.map(Solver::outside).transpose()?);
        let mut search = Search::new(&system, budget, checker, options.enumerates && !is_outline);
        // INVARIANT: the first goals are the properties, in order.
        let mut goals = Vec::new();
        for (goal, PropertyReport { property, finding }) in self.properties.iter().enumerate() {
            match finding.clone() {
                Finding::Holds(method) | Finding::Unreachable(method) => {
                    search.statuses[goal] = Status::Impossible(method)
                }
                Finding::Reached(trace) => {
                    search.statuses[goal] = Status::Met { trace: Some(trace), is_shortest: true }
                }
                Finding::Broken { trace, is_shortest } => {
                    search.statuses[goal] = Status::Met { trace: Some(trace), is_shortest }
                }
                Finding::Unknown(_) => goals.extend((!machine[*property].kind.is_liveness()).then_some(goal)),
            }
        }
        let attempts = if is_outline { &samples::SHORT_ATTEMPTS[..] } else { &samples::ATTEMPTS };
        let sampled = if system.is_exact {
            Vec::new()
        } else {
            try_samples(machine, &mut search, attempts, budget, options)
        };
        let is_complete = is_outline || decide(&mut search, options);
        if warns {
            self.warnings =
                if has_fault(&search) { Vec::new() } else { warnings::find(&mut search, budget, options) };
        }
        let doubts: Vec<_> = (0..machine.properties.len())
            .map(|goal| (search.length_searched(goal), search.doubt(goal).map(|(e, f, a)| (e, f, a.clone()))))
            .collect();
        let Search { workspace, statuses, invariant, .. } = &mut search;
        let (terms, invariant, statuses) =
            (std::mem::take(&mut workspace.terms), invariant.clone(), std::mem::take(statuses));
        drop(search);
        system.terms = terms;

        let mut witnesses = Vec::new();
        for (goal, (status, (searched_length, doubt))) in statuses.into_iter().zip(doubts).enumerate() {
            self.properties[goal].finding = match (system.goals[goal].aim, status) {
                (Aim::Lapse(_), _) => continue,
                (Aim::Witness(_), Status::Impossible(method)) => Finding::Unreachable(method),
                (_, Status::Impossible(method)) => Finding::Holds(method),
                (Aim::Witness(_), Status::Met { trace: Some(trace), .. }) => {
                    let sample =
                        sampled.iter().find(|found| found.goal == goal).map(|found| found.system.clone());
                    witnesses.push(Witness { goal, path: trace.path.clone(), sample });
                    Finding::Reached(trace)
                }
                (_, Status::Met { trace: Some(trace), is_shortest }) => {
                    Finding::Broken { trace, is_shortest }
                }
                _ => {
                    let described = doubt.filter(|_| system.is_exact).map(|step| describe(&mut system, step));
                    Finding::Unknown(Doubt { searched_length, ..described.unwrap_or_default() })
                }
            };
        }
        goals.retain(|&goal| !is_outline || !matches!(self.properties[goal].finding, Finding::Unknown(_)));
        if !goals.is_empty() || self.evidence.is_empty() {
            self.evidence.push(Evidence { system, invariant, is_complete, goals, witnesses });
        }
        Ok(())
    }
}

/// Takes turns between the search for a proof and searches of larger and larger samples.
fn try_samples<'m>(
    machine: &'m Machine,
    search: &mut Search<'_>,
    attempts: &[(Extent, u64)],
    budget: &Budget,
    options: &Options,
) -> Vec<Found<'m>> {
    let (limit, mut all) = (options.work.unwrap_or(u64::MAX), Vec::new());
    let is_wanted = |search: &Search<'_>| !(options.stops_at_refutation && has_fault(search));
    for &(extent, units) in attempts {
        // However little work is allowed, a sample gets its turn.
        let units = units.min(limit / if matches!(extent, Extent::Short(_)) { 12 } else { 4 });
        let until = limit.min(search.spent() + units);
        search.pursue(&Plan {
            pursues: &Aim::is_property,
            // A length counts as searched for every property, so one that has a run must not be left out.
            shortens: &Aim::is_property,
            until,
            trusts_enumeration: true,
            goes_on: &|search| {
                is_wanted(search) && (0..machine.properties.len()).any(|it| search.is_open(it))
            },
        });
        let open: Vec<usize> = (0..machine.properties.len()).filter(|&goal| search.is_open(goal)).collect();
        if open.is_empty() || !is_wanted(search) || search.spent() >= limit || budget.is_exhausted() {
            break;
        }
        for found in samples::search(
            machine,
            &search.workspace.system.encoding.identities,
            &open,
            (extent, units.min(limit - search.spent())),
            limit,
            budget,
        ) {
            search.accept(found.goal, found.trace.clone());
            all.push(found);
        }
    }
    all
}

/// Says whether the search's invariant implies every proof.
fn decide(search: &mut Search<'_>, options: &Options) -> bool {
    let limit = options.work.unwrap_or(u64::MAX);
    let properties = search.workspace.system.machine.properties.len();
    let goes_on = |search: &Search<'_>| {
        let settled = (0..properties).filter(|&goal| !search.is_open(goal)).count();
        let (searched_length, lemmas) = (search.searched_length, search.workspace.lemmas.len());
        options
            .on_progress
            .iter()
            .for_each(|show| show(Progress { settled, properties, searched_length, lemmas }));
        !(options.stops_at_refutation && has_fault(search))
    };
    let is_fault = |aim| matches!(aim, Aim::Fault(_));
    let plan = Plan {
        pursues: &Aim::is_property,
        shortens: &Aim::is_property,
        until: limit,
        trusts_enumeration: true,
        goes_on: &goes_on,
    };
    let is_undecided =
        |search: &Search<'_>| goes_on(search) && (0..properties).any(|goal| search.is_open(goal));

    // An outside solver is asked for as a second opinion, which it can only give on obligations.
    let needs_lemmas = options.wants_invariant || options.solver.is_some();
    if search.workspace.system.is_exact && limit > search.spent() + 2 * UNITS_BEFORE_REPEATING {
        let (until, goes_on) = (search.spent() + UNITS_BEFORE_REPEATING, &|it: &Search<'_>| {
            is_undecided(it) && !it.has_enumerated()
        });
        search.pursue(&Plan { trusts_enumeration: !needs_lemmas, goes_on, until, ..plan });
        if goes_on(search) {
            search.repeat(&Vec::from_iter(0..properties), samples::units_to_repeat(limit));
        }
    }
    if needs_lemmas {
        let goes_on = &|search: &Search<'_>| is_undecided(search) && !search.has_enumerated();
        search.pursue(&Plan { trusts_enumeration: false, goes_on, ..plan });
        let until = limit.min(search.spent() + UNITS_FOR_LEMMAS);
        search.pursue(&Plan { trusts_enumeration: false, goes_on: &is_undecided, until, ..plan });
        if search.has_enumerated() && is_undecided(search) {
            search.adopt_reachable_set();
        }
    }
    search.pursue(&Plan { goes_on: &is_undecided, ..plan });
    if !options.stops_at_refutation {
        search.pursue(&Plan { until: limit.min(search.spent() + UNITS_TO_TIDY), ..plan });
        search.pursue(&Plan {
            shortens: &is_fault,
            until: limit.min(search.spent() + UNITS_TO_SHORTEN),
            ..plan
        });
    }
    needs_lemmas || !search.has_enumerated()
}

fn has_fault(search: &Search<'_>) -> bool {
    let mut goals = search.workspace.system.goals.iter().zip(&search.statuses);
    goals.any(|(goal, status)| matches!((goal.aim, status), (Aim::Fault(_), Status::Met { .. })))
}

fn describe(system: &mut System<'_>, (edge, event, model): (EdgeId, Formula, Assignment)) -> Doubt {
    let step = Trace::of_step(system, &system.edges[edge], &model);
    let invariant = system.edges[edge].source.and_then(|state| {
        let mut terms = std::mem::take(&mut system.terms);
        let mut region = project(system, &mut terms, event, &model, Grain::Literals);
        // Leave out what is known anyway.
        let mut solver = Solver::new();
        system.given(edge).iter().for_each(|&fact| solver.assert(&mut terms, fact));
        region
            .retain(|&part| solver.check(&mut terms, &[!part], &Budget::new(UNITS_TO_TIDY)) != Answer::Unsat);
        let excluded = !terms.all(region.iter().copied());
        system.terms = terms;
        let name = &system.machine[state].name;
        let item = format!("invariant helper in {name}: {};", Phrase::of(system, excluded));
        (!region.is_empty() && item.len() <= MAX_SUGGESTION_BYTES).then_some(item)
    });
    Doubt { step, invariant, ..Doubt::default() }
}
