//! Generated code and the evaluator give the same results on random runs.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test's helpers may panic as it does")]

mod play;
#[path = "../../../vsm-prove/tests/support/random_formula.rs"]
#[allow(dead_code, reason = "it is shared with the prover's tests")]
mod random_formula;
#[path = "../../../vsm-prove/tests/prove/differential/values.rs"]
#[allow(dead_code, reason = "it is shared with the prover's tests")]
mod values;
#[path = "../../../vsm-prove/tests/prove/differential/world.rs"]
#[allow(dead_code, reason = "it is shared with the prover's tests")]
mod world;

use std::collections::BTreeMap;
use std::fmt;

use play::{Ending, Play, shown};
use vsm::__private::rt::Viewed;
use vsm::{RefusalKind, Source};
use vsm_core::eval::{self, Answers, Configuration, Outcome, Question};
use vsm_core::source::SourceFile;
use vsm_core::{Machine, Sources, show};
use vsm_prove::budget::Budget;
use vsm_prove::simulate::Simulation;
use world::{Taken, World};

include!(concat!(env!("OUT_DIR"), "/all.rs"));

/// How often each outcome was compared.
pub type Tally = BTreeMap<&'static str, usize>;

#[test]
fn generated_code_takes_the_evaluators_steps() {
    let mut total = Tally::new();
    for (outcome, count) in ALL.iter().flat_map(|compare| compare()) {
        *total.entry(outcome).or_default() += count;
    }
    println!("{} machines: {total:?}", ALL.len());
    for outcome in ["ok", "guard", "bad_input", "not_due", "effect_failed", "fault"] {
        assert!(total.get(outcome).is_some_and(|count| *count >= 20), "too few of `{outcome}`: {total:?}");
    }
}

fn compare<State: Viewed>(source: &Source, step: fn(Option<State>, &Play<'_>) -> Ending<State>) -> Tally {
    let files =
        source.files().iter().map(|&(path, text)| SourceFile { path: path.into(), text: text.into() });
    let machine = &vsm_dsl::recompile(&Sources { files: files.collect() }).unwrap();
    let (mut state, mut tally) = (None, Tally::new());
    for taken in runs(machine) {
        if taken.from.is_some() && state.is_none() {
            continue;
        }
        let play = Play { machine, taken: &taken, performed: Default::default() };
        let ended;
        (state, ended) = step(state.filter(|_| taken.from.is_some()), &play);
        let context = fmt::from_fn(|f| write!(f, "{}: {taken:?}\ngenerated: {ended:?}", source.files()[0].0));
        assert_eq!(play.performed.take(), Vec::from_iter(effect_of(machine, &taken)), "{context}");
        let timeless = |it: &Configuration| Configuration { entered: 0, now: 0, ..it.clone() };
        let expected = taken.reached().or(taken.from.as_ref()).map(timeless);
        let is_frozen =
            taken.answers.effect.is_some() && matches!(taken.outcome, Outcome::Fault(_)) && state.is_none();
        assert!(
            is_frozen || state.as_ref().and_then(|it| it.view().configuration()) == expected,
            "{context}"
        );
        *tally.entry(judge(machine, &taken, ended.clone(), &context)).or_default() += 1;
    }
    assert!(!tally.is_empty(), "{} took no step", source.files()[0].0);
    tally
}

fn judge(
    machine: &Machine,
    taken: &Taken,
    ended: Result<Option<String>, vsm::Refusal>,
    context: &dyn fmt::Display,
) -> &'static str {
    match (&taken.outcome, ended) {
        (Outcome::Ok(commit), Ok(reply)) => {
            let expected = machine[taken.call.transition].reply.as_ref().map(|ty| match &commit.reply {
                Some(value) => [show::literal(value, ty), format!("Some({})", show::literal(value, ty))],
                None => ["None".to_owned(), "None".to_owned()],
            });
            assert!(
                expected.zip(reply).is_none_or(|(spellings, reply)| spellings.contains(&reply)),
                "{context}"
            );
            "ok"
        }
        (Outcome::Refused(expected), Err(refusal)) => {
            assert_eq!(expected.code.as_str(), refusal.kind().as_str(), "{context}");
            // The evaluator names every wrong argument, and generated code the first.
            let is_first =
                refusal.kind() == RefusalKind::BadInput && expected.message.starts_with(refusal.message());
            assert!(is_first || expected.message == refusal.message(), "{context}");
            refusal.kind().as_str()
        }
        (Outcome::Fault(fault), Err(refusal)) => {
            let broken = fault
                .breaches
                .iter()
                .map(|it| (machine[it.property].kind.as_str(), &*machine[it.property].name));
            assert_eq!(broken.collect::<Vec<_>>(), refusal.broken_properties(), "{context}");
            "fault"
        }
        _ => panic!("{context}"),
    }
}

/// Blind runs meet refusals and faults. The simulator's solve the guards, and so go deep.
fn runs(machine: &Machine) -> Vec<Taken> {
    let mut all: Vec<_> = World::new(machine, 1).wander(400).into_iter().map(|(_, taken)| taken).collect();
    let Some(system) = vsm_prove::lower::lower(machine, &Budget::new(1_000_000)) else { return all };
    let (mut simulation, budget) = (Simulation::new(&system, 1), Budget::new(40_000));
    for trace in (0..10).filter_map(|_| simulation.sample(30, &budget)) {
        let mut from = None;
        for step in trace.steps {
            let taken = Taken { from, call: step.call, answers: step.answers, outcome: step.outcome };
            from = taken.reached().cloned();
            all.push(taken);
        }
    }
    all
}

fn effect_of(machine: &Machine, taken: &Taken) -> Option<(vsm_core::model::EffectId, Vec<vsm_core::Value>)> {
    let answers = Answers { effect: None, ..taken.answers.clone() };
    match eval::step(machine, taken.from.as_ref(), &taken.call, &answers) {
        Err(Question::Effect(id, arguments)) => Some((id, arguments)),
        _ => None,
    }
}
