//! Generated code and the evaluator give the same results on random runs.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test's helpers may panic as it does")]

mod contracts;
mod play;
mod runs;
mod secrecy;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use play::{Done, Ending, Play, Trouble, ready, shown};
use runs::Turn;
use test_random::world::Taken;
use vsm::__private::rt::Viewed;
use vsm::__private::serde::{Serialize, de::DeserializeOwned};
use vsm::__private::serde_json;
use vsm::RefusalKind;
use vsm_core::eval::{self, Answers, Configuration, EffectOutcome, Outcome};
use vsm_core::model::PredicateKind;
use vsm_core::source::SourceFile;
use vsm_core::{Machine, Sources, show};

include!(concat!(env!("OUT_DIR"), "/all.rs"));

/// How often each outcome was compared.
type Counts = BTreeMap<&'static str, usize>;

/// The state enum of a generated module.
trait Generated: Viewed + Serialize + Sized {
    const SOURCE: &'static vsm::Source;
    type Snapshot;
    /// The handle, or `()` for a machine that shares nothing.
    type Shared: Default;

    fn step(state: Option<Self>, shared: &Self::Shared, play: &Play<'_>) -> Ending<Self>;
    fn declarations() -> vsm::elicit::Declarations;
    fn shared_json(&self) -> Option<String>;
    fn snapshot(&self) -> Self::Snapshot;
    fn predicates(&self, before: &Self::Snapshot) -> Vec<bool>;
}

#[test]
fn generated_code_takes_the_evaluators_steps() {
    let (waiting, total) = (Mutex::new(ALL.iter()), Mutex::new(Counts::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                for (outcome, count) in std::iter::from_fn(next).flat_map(|compare| compare()) {
                    *total.lock().unwrap().entry(outcome).or_default() += count;
                }
            });
        }
    });
    let total = total.into_inner().unwrap();
    println!("{} machines: {total:?}", ALL.len());
    let refusals = ["guard", "bad_input", "not_due", "declined", "host_error", "effect_failed", "in_doubt"];
    let others = ["ok", "fault", "predicate true", "predicate false", "other instance", "round trip"];
    for outcome in refusals.into_iter().chain(others) {
        assert!(total.get(outcome).is_some_and(|count| *count >= 20), "too few of `{outcome}`: {total:?}");
    }
}

fn compare<State: Generated>() -> Counts {
    let files = State::SOURCE.files();
    let sources = files.iter().map(|&(path, text)| SourceFile { path: path.into(), text: text.into() });
    let machine = &vsm_dsl::recompile(&Sources { files: sources.collect() }).unwrap();
    let library = State::declarations().to_string();
    let declared = vsm_dsl::compile("types.vsm", &library, &mut |_| Err(String::new()));
    assert!(!declared.has_errors(), "the types of {}: {:?}\n{library}", files[0].0, declared.diagnostics);
    let mut counts = Counts::new();
    for (number, run) in runs::of(machine).iter().enumerate() {
        compare_run::<State>(machine, run, number, &mut |outcome| *counts.entry(outcome).or_default() += 1);
    }
    assert!(!counts.is_empty(), "{} took no step", files[0].0);
    counts
}

fn compare_run<State: Generated>(
    machine: &Machine,
    run: &[Turn],
    first: usize,
    note: &mut dyn FnMut(&'static str),
) {
    let (shared, mut instances) = (State::Shared::default(), Vec::<Option<State>>::new());
    for (turn, Turn { position, taken, after }) in (first..).zip(run) {
        let path = State::SOURCE.files()[0].0;
        let context = fmt::from_fn(|f| write!(f, "{path}, turn {turn}, instance {position:?}: {taken:?}"));
        let play = |trouble| Play::new(machine, taken, turn % 2 == 1, trouble);
        let mut state = position.and_then(|position| instances[position].take());
        let from = taken.from.as_ref().filter(|_| position.is_some());
        let before = state.as_ref().map(State::snapshot);

        // These refusals hand the token back, so the same step can be taken after them.
        for trouble in refusable(machine, taken, turn) {
            let play = play(Some(trouble));
            let ended;
            (state, ended) = State::step(state, &shared, &play);
            let refusal = ended.err().unwrap_or_else(|| panic!("it went through {trouble:?}: {context}"));
            let (kind, words) = match trouble {
                Trouble::Argument(_) => (RefusalKind::BadInput, ": the value ".to_owned()),
                Trouble::Declining => {
                    (RefusalKind::Declined, eval::Refusal::declined(&play.last_question()).message)
                }
                _ => (RefusalKind::HostError, "answer".to_owned()),
            };
            assert!(refusal.kind() == kind && refusal.message().contains(&words), "{refusal:?}: {context}");
            assert!(
                play.performed.take().is_empty() && is_in(machine, &state, from),
                "{trouble:?}: {context}"
            );
            note(refusal.kind().as_str());
        }

        let effect = &taken.answers.effect;
        let play = play((effect.is_some() && turn % 3 == 0).then_some(Trouble::Doubt));
        let ended;
        (state, ended) = State::step(state, &shared, &play);
        let context = fmt::from_fn(|f| write!(f, "{context}\ngenerated: {ended:?}"));
        assert_eq!(play.performed.take(), Vec::from_iter(runs::effect_of(machine, taken)), "{context}");
        assert_eq!(play.was_resolved.get(), play.trouble.is_some(), "{context}");
        play.trouble.inspect(|_| note("in_doubt"));
        // With its token back, a step that faults after its effect could run that again.
        let is_frozen = matches!((effect, &taken.outcome), (Some(EffectOutcome::Done(_)), Outcome::Fault(_)));
        assert!(is_in(machine, &state, taken.reached().or(from).filter(|_| !is_frozen)), "{context}");
        note(judge(machine, taken, ended.clone(), &context));

        if let Some((state, reached)) = state.as_ref().zip(taken.reached()) {
            let truths = state.predicates(&before.unwrap_or_else(|| state.snapshot()));
            assert_eq!(truths.len(), machine.predicates.len(), "{context}");
            for (predicate, truth) in machine.predicates.iter().zip(truths) {
                let expected = match predicate.kind {
                    PredicateKind::EveryTransition if from.is_none() => continue,
                    PredicateKind::Reachable => {
                        predicate.applies_in(reached.state)
                            && eval::holds(machine, reached, &predicate.condition)
                    }
                    // The step was committed.
                    _ => true,
                };
                assert_eq!(truth, expected, "`{}`: {context}", predicate.name);
                note(if truth { "predicate true" } else { "predicate false" });
            }
        }
        for (other, state) in instances.iter().enumerate().filter(|(other, _)| Some(*other) != *position) {
            assert!(is_in(machine, state, after.get(machine, Some(other)).as_ref()), "{other}: {context}");
            note("other instance");
        }
        match position {
            _ if is_frozen => break,
            Some(position) => instances[*position] = state,
            None => instances.extend(state.map(Some)),
        }
    }
    if let Some(state) = instances.iter().flatten().next() {
        serde_json::to_string(state).unwrap();
        state.shared_json().inspect(|_| note("round trip"));
    }
}

/// The JSON of `value`, which must be the same after it has been read back.
fn round_trip<T: Serialize + DeserializeOwned>(value: &T) -> String {
    let json = serde_json::to_string(value).unwrap();
    let read: T = serde_json::from_str(&json).unwrap_or_else(|error| panic!("{error}: {json}"));
    assert_eq!(serde_json::to_string(&read).unwrap(), json);
    json
}

/// The troubles that this step would meet. The turn picks among its arguments and its queries.
fn refusable(machine: &Machine, taken: &Taken, turn: usize) -> impl Iterator<Item = Trouble> {
    let (Answers { agreed, queries, .. }, call) = (&taken.answers, &taken.call);
    let parameters = &machine[call.transition].parameters;
    let argument = (turn.checked_rem(parameters.len()))
        .filter(|&at| play::outside(&call.arguments[at], &parameters[at].field.ty).is_some());
    let (query, declining) =
        (turn.checked_rem(queries.len()), (!agreed.is_empty()).then_some(Trouble::Declining));
    // A query with a `catch` refuses nothing. The evaluator's own steps go through its errors.
    let is_caught = |id| machine.error_query(machine.declared_query(id)).is_some();
    let query = query.filter(|&at| queries.keys().nth(at).is_some_and(|(id, _)| !is_caught(*id)));
    [argument.map(Trouble::Argument), query.map(Trouble::Query), declining].into_iter().flatten()
}

fn is_in(machine: &Machine, state: &Option<impl Viewed>, expected: Option<&Configuration>) -> bool {
    let comparable = |it: Configuration| Configuration {
        entered: 0,
        now: if play::has_tallies(machine) { it.now } else { 0 },
        ..it
    };
    state.as_ref().map(|it| comparable(it.view().configuration().unwrap()))
        == expected.cloned().map(comparable)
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
                refusal.kind() == RefusalKind::BadInput && expected.message.starts_with(&*refusal.message());
            assert!(is_first || expected.message == refusal.message(), "{context}");
            refusal.kind().as_str()
        }
        (Outcome::Fault(fault), Err(refusal)) => {
            let mut broken = fault
                .breaches
                .iter()
                .map(|it| (machine[it.property].kind.as_str(), &*machine[it.property].name));
            // The evaluator orders other instances' breaches by property, and generated code by instance.
            if machine.predicates.iter().any(|predicate| predicate.binds_others) {
                assert!(broken.any(|it| Some(it) == refusal.broken_property()), "{context}");
            } else {
                assert_eq!(broken.next(), refusal.broken_property(), "{context}");
            }
            "fault"
        }
        _ => panic!("{context}"),
    }
}
