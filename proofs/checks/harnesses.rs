//! The flat model takes the evaluator's steps, and Kani's harnesses fail exactly where the evaluator faults.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::process::Command;

use test_random::setting;
use test_random::world::{Taken, World};
use vsm_core::eval::{self, Answers, EffectOutcome, Fault, Outcome, Question, RefusalCode};
use vsm_core::{Type, Value};
use vsm_prove::budget::Budget;
use vsm_prove::lower::Cell;
use vsm_prove::simulate::Simulation;
use vsm_prove::solver::{Answer, Solver};
use vsm_prove::system::System;
use vsm_prove::trace::Trace;
use vsm_prove::{Finding, Verdict};
use vsm_verifiers::{Obligation, Origin, Subject, Verifier};

use crate::corpus::{PROOFS, Proof, in_parallel, scratch};
use crate::rig::{RIG, succeed};
use crate::tape::{Encoder, Scalar, effect_done};

/// The model does not say which answer goes to which input, so every way is tried, up to this many.
const MOST_WAYS: usize = 64;

type Tally = BTreeMap<&'static str, usize>;

/// One thing to ask of the program that is built round a machine's harnesses.
struct Trial {
    harness: usize,
    /// The evaluator's step must be among those that the model takes on these.
    tapes: Vec<Vec<Scalar>>,
    /// What the transition returns, as the program prints it. `None` for a `reachable`.
    step: Option<Vec<Scalar>>,
    /// How the harness ends.
    ending: &'static str,
    /// It starts from a configuration that no run need get to, which the invariant may exclude.
    is_arbitrary: bool,
    context: String,
}

#[test]
fn models_and_harnesses_agree_with_the_evaluator() {
    let mut total = Tally::new();
    for (name, count) in in_parallel(&PROOFS, check).into_iter().flatten() {
        *total.entry(name).or_default() += count;
    }
    println!("{} machines: {total:#?}", PROOFS.len());
    for name in ["covered", "passed", "failed", "excluded", "states sampled"] {
        assert!(total.get(name).is_some_and(|count| *count >= 100), "too few `{name}`: {total:?}");
    }
    assert!(100 * total["exits undecided"] <= total["exits"], "{total:?}");
}

fn check(proof: &Proof) -> Tally {
    let (path, mut tally) = (&proof.path, Tally::new());
    let trials = trials(proof, &mut tally);
    let mut input = String::new();
    for trial in &trials {
        for tape in &trial.tapes {
            input += &trial.harness.to_string();
            tape.iter().for_each(|scalar| write!(input, " {}", scalar.value).unwrap());
            input.push('\n');
        }
    }
    let output = succeed(&mut program(proof), &input);
    let mut lines = output.lines().map(|line| line.split_once('\t').unwrap());

    let mut endings = vec![Vec::new(); harnesses(proof).count()];
    for trial in &trials {
        let answers: Vec<_> = lines.by_ref().take(trial.tapes.len()).collect();
        let agreeing = answers.iter().find(|(step, ending)| trial.is_met_by(step, ending));
        let Some((_, ending)) = agreeing else {
            panic!(
                "{path}: expected {:?} and `{}`, not {answers:?}\n{}",
                trial.step, trial.ending, trial.context
            )
        };
        let ending = if *ending == "excluded" { "excluded" } else { trial.ending };
        *tally.entry(ending).or_default() += 1;
        endings[trial.harness].push(ending);
    }

    let mut is_caught = false;
    for ((harness, endings), (count, failure)) in harnesses(proof).zip(&endings).zip(lines) {
        *tally.entry("states sampled").or_default() += count.parse::<usize>().unwrap();
        is_caught |= !failure.is_empty();
        assert!(
            failure.is_empty() || proof.verdict != Verdict::Proved,
            "{path}, {}: {failure}",
            harness.title
        );
        assert!(endings.contains(&"covered") || !proof.is_example(), "{path}: {} is vacuous", harness.title);
    }
    let has_failed = endings.iter().flatten().any(|ending| *ending == "failed");
    match proof.verdict {
        Verdict::Proved => assert!(!has_failed, "{path} is proved, and a harness fails"),
        Verdict::Refuted => assert!(has_failed, "{path} is refuted, and no harness fails"),
        Verdict::Unknown => {}
    }
    *tally.entry(proof.verdict.as_str()).or_default() += 1;
    *tally.entry("refuted, and sampling finds a failure too").or_default() +=
        usize::from(is_caught && proof.verdict == Verdict::Refuted);
    tally
}

pub fn harnesses(proof: &Proof) -> impl Iterator<Item = &Obligation> {
    proof.export.obligations.iter().filter(|each| !matches!(each.subject, Subject::Helper))
}

/// Builds Kani's file as it stands, with overflow checks, into a program that [`Trial`]s are put to.
fn program(proof: &Proof) -> Command {
    let entries = harnesses(proof).map(|Obligation { function, subject, .. }| {
        let step = match subject {
            Subject::Transition(id, inputs) => {
                let count = inputs.len() + usize::from(id.index() > 0);
                format!("scalars(model::{function}({}))", "kani::any(), ".repeat(count))
            }
            _ => "Vec::new()".to_owned(),
        };
        format!("Entry {{ harness: model::proofs::{function}, step: || {step} }},\n")
    });
    let source = format!(
        "#[path = {:?}] mod model;
        use kani::{{Arbitrary, driver::{{Entry, serve}}}};
        fn scalars(step: model::Step) -> kani::Tape {{
            let mut tape = Vec::new();
            match step {{
                model::Step::Refused => {{}}
                model::Step::Fault(property) => [0, property].record(&mut tape),
                model::Step::Commit(data) => {{ true.record(&mut tape); data.record(&mut tape) }}
            }}
            tape
        }}
        fn main() {{ serve(&[{}], {}).unwrap() }}",
        proof.source(Verifier::Kani),
        entries.collect::<String>(),
        setting("VSM_SAMPLES", 2000),
    );
    let folder = scratch().join("programs").join(&proof.path);
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("main.rs"), source).unwrap();
    succeed(
        RIG.rustc(&folder.join("main.rs"), &[("kani", "kani")], &folder.join("main")).args(["--cfg", "kani"]),
        "",
    );
    Command::new(folder.join("main"))
}

fn trials(proof: &Proof, tally: &mut Tally) -> Vec<Trial> {
    let (machine, mut encoder) = (&proof.machine, Encoder::new(proof));
    let mut world = World::new(machine, 1);
    let mut reachable: Vec<_> = world.wander(200).into_iter().map(|(_, taken)| taken).collect();
    // Blind runs meet refusals and faults. The simulator's solve the guards, and so go deep.
    let mut system = vsm_prove::lower::lower(machine, &Budget::unlimited()).unwrap();
    let (mut simulation, budget) = (Simulation::new(&system, 1), Budget::new(100_000));
    reachable.extend((0..20).filter_map(|_| simulation.sample(30, &budget)).flat_map(|trace| steps(&trace)));
    reachable.extend(proof.findings.iter().flat_map(|finding| match finding {
        Finding::Broken { trace, .. } | Finding::Reached(trace) => steps(trace),
        _ => Vec::new(),
    }));
    let mut arbitrary: Vec<_> =
        (0..100).filter_map(|_| world.configuration().and_then(|from| world.step(Some(&from)))).collect();
    *tally.entry("exits").or_default() += system.edges.iter().map(|edge| edge.exits.len()).sum::<usize>();
    arbitrary.extend(through_every_exit(&mut system, tally.entry("exits undecided").or_default()));

    let mut all = Vec::new();
    for (is_arbitrary, steps) in [(false, reachable), (true, arbitrary)] {
        for taken in steps {
            all.extend(step_trials(proof, &mut encoder, taken, is_arbitrary));
        }
    }
    for (harness, obligation) in harnesses(proof).enumerate() {
        let Subject::Reachable(property) = obligation.subject else { continue };
        let (mut tapes, mut ending) = (vec![Vec::new()], "failed");
        if let Finding::Reached(trace) = &proof.findings[property.index()] {
            ending = "covered";
            for taken in steps(trace) {
                let ways = ways(proof, &taken);
                let tails: Vec<_> =
                    ways.iter().map(|way| encoder.inputs(inputs(proof, &taken), &taken, way, true)).collect();
                tapes = product(&tapes, &tails);
            }
        }
        all.push(Trial {
            harness,
            tapes,
            step: None,
            ending,
            is_arbitrary: false,
            context: obligation.title.clone(),
        });
    }
    all
}

/// Has the solver pick a configuration and inputs for each `goto`, however many guards are before it.
fn through_every_exit(system: &mut System<'_>, undecided: &mut usize) -> Vec<Taken> {
    let exits = system.edges.iter().enumerate();
    let exits: Vec<_> =
        exits.flat_map(|(id, edge)| edge.exits.iter().map(move |exit| (id, exit.commits))).collect();
    let each = exits.into_iter().filter_map(|(edge, commits)| {
        let (conditions, mut solver) = ([system.given(edge), &[commits]].concat(), Solver::new());
        let answer = solver.check(&mut system.terms, &conditions, &Budget::new(1_000_000));
        *undecided += usize::from(answer == Answer::Unknown);
        let trace = (answer == Answer::Sat)
            .then(|| Trace::of_step(system, &system.edges[edge], &solver.assignment()));
        // Where the classes do not decide a format, a text that was made up may not have it.
        let is_bad_input = |taken: &Taken| matches!(&taken.outcome, Outcome::Refused(it) if it.code == RefusalCode::BadInput);
        trace.flatten().map(|trace| Taken::last_of(&trace)).filter(|taken| !is_bad_input(taken))
    });
    each.collect()
}

fn steps(trace: &Trace) -> Vec<Taken> {
    let mut from = None;
    let each = trace.steps.iter().cloned().map(|step| {
        let taken =
            Taken { from: from.take(), call: step.call, answers: step.answers, outcome: step.outcome };
        from = taken.reached().cloned();
        taken
    });
    each.collect()
}

fn inputs<'p>(proof: &'p Proof, taken: &Taken) -> &'p [(Origin, Type)] {
    match &proof.export.obligations[taken.call.transition.index()].subject {
        Subject::Transition(_, inputs) => inputs,
        other => panic!("{other:?} is no transition"),
    }
}

/// The step as it was, and if the person was asked, the same with their refusal.
fn step_trials(proof: &Proof, encoder: &mut Encoder<'_>, taken: Taken, is_arbitrary: bool) -> Vec<Trial> {
    let taken =
        if ways(proof, &taken).len() < MOST_WAYS { Some(taken) } else { with_equal_answers(proof, taken) };
    let Some(taken) = taken.filter(|taken| ways(proof, taken).len() < MOST_WAYS) else { return Vec::new() };
    let exactly = |value| Scalar { value, is_unused: false };
    let mut commit = |reached| [vec![exactly(1)], encoder.configuration(reached)].concat();
    let (step, ending) = match &taken.outcome {
        // Without a clock, a timer can always have waited.
        Outcome::Refused(it) if it.code == RefusalCode::NotDue && !proof.cells.contains(&Cell::Clock) => {
            return Vec::new();
        }
        Outcome::Refused(_) => (Vec::new(), "passed"),
        Outcome::Ok(committed) => (commit(&committed.configuration), "covered"),
        Outcome::Fault(Fault { attempted: Some(reached), .. }) => (commit(reached), "failed"),
        Outcome::Fault(Fault { breaches, .. }) => {
            (vec![exactly(0), exactly(breaches[0].property.index() as i128)], "failed")
        }
    };
    let declined = (!taken.answers.agreed.is_empty()).then_some((false, Vec::new(), "passed"));
    let each = [(true, step, ending)].into_iter().chain(declined).map(|(agrees, step, ending)| {
        let before = taken.from.as_ref().map(|from| encoder.configuration(from)).unwrap_or_default();
        let ways = ways(proof, &taken);
        let tails: Vec<_> =
            ways.iter().map(|way| encoder.inputs(inputs(proof, &taken), &taken, way, agrees)).collect();
        let (harness, context) = (taken.call.transition.index(), format!("{taken:?}"));
        Trial { harness, tapes: product(&[before], &tails), step: Some(step), ending, is_arbitrary, context }
    });
    each.collect()
}

/// The ways to hand the step's answers to the inputs that stand for them, with either outcome for each test on text.
fn ways<'t>(proof: &Proof, taken: &'t Taken) -> Vec<Vec<Option<&'t Value>>> {
    static NO_ERROR: Value = Value::NONE;
    static OUTCOMES: [Value; 2] = [Value::Bool(false), Value::Bool(true)];
    inputs(proof, taken).iter().fold(vec![Vec::new()], |ways, (origin, _)| {
        let mut choices: Vec<_> = match origin {
            Origin::Answer(query) => {
                let answers = taken.answers.queries.iter().filter(|((asked, _), _)| asked == query);
                // An answer to the declared query is also the word that it did not fail.
                let declared = proof.machine[*query].error_of;
                let has_succeeded = taken.answers.queries.keys().any(|(asked, _)| Some(*asked) == declared);
                let answers = answers.map(|(_, answer)| answer).chain(has_succeeded.then_some(&NO_ERROR));
                answers.map(|answer| vec![Some(answer)]).collect()
            }
            Origin::TextTest => OUTCOMES.iter().map(|outcome| vec![Some(outcome)]).collect(),
            _ => return ways,
        };
        choices.dedup();
        product(&ways, &if choices.is_empty() { vec![vec![None]] } else { choices })
    })
}

/// The same call, to a host that gives each query its first answer whatever the arguments.
fn with_equal_answers(proof: &Proof, taken: Taken) -> Option<Taken> {
    let mut answers = Answers::default();
    loop {
        match eval::step(&proof.machine, taken.from.as_ref(), &taken.call, &answers) {
            Ok(outcome) => return Some(Taken { answers, outcome, ..taken }),
            Err(Question::Query(query, arguments)) => {
                let (_, first) = taken.answers.queries.iter().find(|((asked, _), _)| *asked == query)?;
                answers.queries.insert((query, arguments), first.clone());
            }
            Err(Question::Confirm { texts, .. }) => answers.agreed = texts,
            Err(Question::Entry(..)) => panic!("no model has open keys"),
            Err(Question::Effect(id, _)) => {
                let done =
                    taken.answers.effect.clone().filter(|_| effect_done(&proof.machine, &taken) == Some(id));
                answers.effect = done.or(Some(EffectOutcome::Rejected("no".to_owned())));
            }
        }
    }
}

/// Each head with each tail, up to [`MOST_WAYS`].
fn product<T: Clone>(heads: &[Vec<T>], tails: &[Vec<T>]) -> Vec<Vec<T>> {
    let all = heads.iter().flat_map(|head| tails.iter().map(move |tail| [&head[..], tail].concat()));
    all.take(MOST_WAYS).collect()
}

impl Trial {
    fn is_met_by(&self, step: &str, ending: &str) -> bool {
        let scalars: Vec<_> = step.split_whitespace().map(str::parse::<i128>).collect();
        let is_same_step = self.step.as_ref().is_none_or(|expected| {
            let mut pairs = expected.iter().zip(&scalars);
            expected.len() == scalars.len()
                && pairs.all(|(a, b)| b.as_ref().is_ok_and(|b| a.is_unused || a.value == *b))
        });
        is_same_step && (ending.starts_with(self.ending) || (self.is_arbitrary && ending == "excluded"))
    }
}
