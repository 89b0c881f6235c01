//! The prover's verdicts and warnings against what the evaluator has been seen to do.

use test_random::setting;
use test_random::world::is_observable;
use vsm_core::Machine;
use vsm_core::eval::{self, Configuration};
use vsm_core::model::PredicateKind;
use vsm_prove::system::Aim;
use vsm_prove::{Finding, Method, Options, Report, prove};

use super::reference::Observations;
use super::{Tally, misses, samples};

const UNITS_PER_MACHINE: u64 = 1_000_000;
/// `VSM_WORK` sets another amount.
const UNITS_PER_OPEN_MACHINE: u64 = 200_000;
const STORES_TO_ADMIT: usize = 4;

/// `arbitrary` are configurations of the right types, which runs need not reach.
pub fn assert_prover_agrees(
    machine: &Machine,
    seen: &Observations,
    arbitrary: &[Configuration],
    enumerates: bool,
    tally: &mut Tally,
) {
    let mut options = Options::with_work(UNITS_PER_MACHINE);
    options.enumerates = enumerates;
    if enumerates && tally.of("machines").is_multiple_of(2) {
        options.longest_unrolled = 0;
    }
    if !seen.stores.is_empty() {
        options = Options::with_work(setting("VSM_WORK", UNITS_PER_OPEN_MACHINE)).with_invariant();
        // The search for warnings has an allowance of its own, which is much larger.
        (options.enumerates, options.warns) = (enumerates, tally.of("machines") % 10 == 1);
    }
    let mut report = prove(machine, &options).unwrap();
    tally.add("units of work", report.work);
    let has_proof = report.properties.iter().any(|each| matches!(each.finding, Finding::Holds(_)));
    for store in
        seen.stores.iter().rev().step_by(seen.stores.len() / STORES_TO_ADMIT + 1).filter(|_| has_proof)
    {
        assert_eq!(report.admits_all(store), Ok(()), "a lemma is false of {store:#?}");
    }
    for each in &report.properties {
        let (property, id) = (&machine[each.property], each.property);
        let name = format!("{} `{}`", property.kind.as_str(), property.name);
        let aim = if property.kind == vsm_core::model::PropertyKind::Reachable {
            Aim::Witness(id)
        } else {
            Aim::Fault(id)
        };
        let known = seen.lengths.get(&aim).copied();
        let label = match &each.finding {
            Finding::Holds(method) | Finding::Unreachable(method) => {
                assert_eq!(known, None, "the prover rules out, by {method:?}, what a run does to {name}");
                match method {
                    Method::Simplification => "properties settled by their types",
                    Method::Induction { uses_lemmas: false } => "properties settled by induction",
                    Method::Induction { uses_lemmas: true } => "properties settled with lemmas",
                    Method::Enumeration { .. } => "properties settled by enumeration",
                    Method::Ranking => panic!("these machines make no claim of liveness"),
                }
            }
            Finding::Broken { trace, .. } | Finding::Reached(trace) => {
                assert!(samples::meets(machine, trace, aim), "the trace misses {name}");
                let length = trace.steps.len();
                assert!(
                    !seen.is_complete || known.is_some_and(|known| known <= length),
                    "no such run for {name}"
                );
                if let Finding::Broken { is_shortest: true, .. } = each.finding {
                    assert!(
                        known.is_none_or(|known| length <= known),
                        "{known:?} steps break {name}, not {length}"
                    );
                }
                if length > 2 {
                    "properties settled by a longer run"
                } else {
                    "properties settled by one or two steps"
                }
            }
            Finding::Unknown(_) => {
                let what =
                    if enumerates { "properties unknown with enumeration" } else { "properties unknown" };
                tally.note(what, &format!("{name}, met after {known:?} steps"));
                continue;
            }
        };
        if !enumerates {
            tally.count(label);
        }
    }
    assert_warnings_agree(&report, &options, seen, arbitrary, tally);
    if !enumerates {
        tally.add("properties", report.properties.len() as u64);
        tally.count(&format!("machines {}", report.verdict().as_str()));
    }
}

fn assert_warnings_agree(
    report: &Report<'_>,
    options: &Options,
    seen: &Observations,
    arbitrary: &[Configuration],
    tally: &mut Tally,
) {
    let machine = report.machine;
    let is_warned =
        |code, span| report.warnings.iter().any(|warning| (warning.code, warning.span) == (code, span));
    // The prover looks for no warnings in a machine that has a fault.
    let has_fault = report.properties.iter().any(|each| matches!(each.finding, Finding::Broken { .. }));
    let happens = |aim| seen.lengths.contains_key(&aim);
    // Each with whether it is deserved, as far as is known.
    let mut warnings = Vec::new();
    warnings.extend(
        machine.transition_ids().map(|id| ("never_fires", machine[id].span, !happens(Aim::Fires(id)))),
    );
    warnings
        .extend(machine.state_ids().map(|id| ("never_reached", machine[id].span, !happens(Aim::Enters(id)))));
    if seen.is_complete {
        warnings.extend(machine.state_ids().map(|id| ("stuck", machine[id].span, happens(Aim::Stuck(id)))));
    }
    for (code, span, is_deserved) in warnings {
        let subject = format!("{code} `{}`", machine.sources.text(span));
        match (is_warned(code, span), is_deserved) {
            (true, true) => tally.count("warnings"),
            (true, false) => panic!("{subject} is not deserved"),
            (false, true) if seen.is_complete && !has_fault => {
                tally.miss("warnings missed", misses::of_warning(report, options, code), &subject);
            }
            (false, _) => {}
        }
    }

    for (index, invariant) in machine.predicates.iter().enumerate() {
        if invariant.kind == PredicateKind::Always && is_warned("vacuous", invariant.span) {
            let premise = Aim::Premise(index);
            let is_idle = vsm_prove::lower::premise(invariant).is_some()
                && is_observable(machine, premise)
                && !happens(premise);
            let mut relevant = arbitrary.iter().filter(|each| invariant.applies_in(each.state));
            let is_trivial = relevant.all(|each| eval::holds(machine, each, &invariant.condition));
            assert!(is_idle || is_trivial, "`{}` is not vacuous", invariant.name);
            tally.count("warnings");
        }
    }
}
