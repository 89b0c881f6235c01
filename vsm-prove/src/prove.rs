//! The prover from end to end: lower, search, then turn what was found into verdicts.

use vsm_core::Machine;
use vsm_core::model::PropertyId;
use vsm_logic::{Assignment, Formula};

use crate::budget::Budget;
use crate::engines::projection::{Grain, project};
use crate::export::Phrase;
use crate::lower::{MAX_UNITS, lower};
use crate::options::{Options, Progress};
use crate::proof::Checker;
use crate::report::{Doubt, Evidence, Finding, PropertyReport, Report, Witness};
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

/// Decides every property of `machine`. Fails only if the outside solver that was asked for cannot be run.
pub fn prove<'m>(machine: &'m Machine, options: &Options) -> Result<Report<'m>, OutsideError> {
    let checker = Checker::new(options.solver.map(Solver::outside).transpose()?);
    let budget = options.clock();
    let unknown = |index| PropertyReport {
        property: PropertyId::new(index),
        finding: Finding::Unknown(Doubt::default()),
    };
    let properties = (0..machine.properties.len()).map(unknown).collect();
    let mut report =
        Report { machine, properties, warnings: Vec::new(), solver: options.solver, work: 0, evidence: None };
    if let Some(mut system) = lower(machine, &budget.child(options.work.unwrap_or(u64::MAX).min(MAX_UNITS))) {
        system.slice();
        let mut search = Search::new(&system, &budget, checker, options.enumerates);
        let sampled =
            if system.is_exact { Vec::new() } else { try_samples(machine, &mut search, &budget, options) };
        let is_complete = decide(&mut search, options);
        if options.warns && !has_fault(&search) {
            report.warnings = warnings::find(&mut search, &budget, options);
        }
        let Search { workspace, statuses, invariant, .. } = &mut search;
        let (terms, invariant) = (std::mem::take(&mut workspace.terms), invariant.clone());
        let statuses = std::mem::take(statuses);
        let searched: Vec<_> =
            (0..machine.properties.len()).map(|goal| search.length_searched(goal)).collect();
        let doubts: Vec<_> = (0..machine.properties.len())
            .map(|goal| search.doubt(goal).map(|(e, f, a)| (e, f, a.clone())))
            .collect();
        drop(search);
        system.terms = terms;

        let mut witnesses = Vec::new();
        // INVARIANT: the first goals are the properties, in order.
        for (goal, (status, doubt)) in statuses.into_iter().zip(doubts).enumerate() {
            let aim = system.goals[goal].aim;
            report.properties[goal].finding = match (aim, status) {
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
                _ => Finding::Unknown(Doubt {
                    searched_length: searched[goal],
                    ..doubt
                        .filter(|_| system.is_exact)
                        .map(|step| describe(&mut system, step))
                        .unwrap_or_default()
                }),
            };
        }
        report.evidence = Some(Evidence { system, invariant, is_complete, witnesses });
    }
    report.work = budget.spent();
    Ok(report)
}

/// Takes turns between the search for a proof and searches of larger and larger samples.
fn try_samples<'m>(
    machine: &'m Machine,
    search: &mut Search<'_>,
    budget: &Budget,
    options: &Options,
) -> Vec<Found<'m>> {
    let (limit, mut all) = (options.work.unwrap_or(u64::MAX), Vec::new());
    let is_wanted = |search: &Search<'_>| !(options.stops_at_refutation && has_fault(search));
    for (size, units) in samples::ATTEMPTS {
        // However little work is allowed, a sample gets its turn.
        let units = units.min(limit / 4);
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
            (size, units.min(limit - search.spent())),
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
