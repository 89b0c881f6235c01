//! z3 and cvc5 prove again what the built-in solver proved, and fail to prove what it refuted.

use std::process::Command;

use vsm_prove::{Finding, Method, Verdict};
use vsm_verifiers::Verifier;

use crate::corpus::{PROOFS, Proof, REFUSED, in_parallel, unique};
use crate::harnesses::harnesses;
use crate::rig::{RIG, succeed};

/// A random machine can multiply large unknowns, on which neither solver need ever answer.
fn is_decidable(path: &str) -> bool {
    !path.starts_with("random/Wide")
}

#[test]
fn smt_obligations_are_unsat_exactly_for_proved_machines() {
    let exported = PROOFS.iter().map(|it| (&it.path, &it.script, it.verdict));
    let mut all: Vec<_> =
        exported.chain(REFUSED.iter().map(|it| (&it.path, &it.script, it.verdict))).collect();
    all.retain(|(path, ..)| is_decidable(path));
    let counts = in_parallel(&all, |&(path, script, verdict)| {
        let checks = std::fs::read_to_string(script).unwrap().matches("(check-sat)").count();
        for solver in ["z3", "cvc5"] {
            let answers = succeed(Command::new(solver).arg(script), "");
            let count = |wanted| answers.lines().filter(|answer| *answer == wanted).count();
            assert_eq!(count("unsat") + count("sat"), checks, "{solver} on {path}: {answers}");
            assert_eq!(count("sat") == 0, verdict == Verdict::Proved, "{solver} on {path}");
        }
        checks
    });
    println!("{} checks of {} machines", counts.iter().sum::<usize>(), counts.len());
}

/// This is the question that Kani would be asked, of the text that it would read.
#[test]
fn on_all_inputs_a_harness_can_fail_exactly_for_refuted_machines() {
    // Where the invariant is a list of thousands of configurations, z3 takes minutes over one step.
    let is_listed =
        |finding: &Finding| matches!(finding, Finding::Holds(Method::Enumeration { configurations: 1000.. }));
    let is_wanted = |proof: &&Proof| is_decidable(&proof.path) && !proof.findings.iter().any(is_listed);
    // So it does where a tool takes 100 lists of 100 texts. The test of the harnesses on samples covers both.
    let proofs: Vec<_> = PROOFS.iter().filter(is_wanted).filter(|proof| proof.stem() != "office").collect();
    let counts = in_parallel(&proofs, |proof| {
        let script = unique("smt2");
        let mut symbolic = Command::new(&RIG.artifacts["symbolic"]);
        std::fs::write(&script, succeed(symbolic.arg(proof.source(Verifier::Kani)), "")).unwrap();
        let answers = succeed(Command::new("z3").arg("-T:300").arg(script), "");
        let answers: Vec<_> = answers.lines().collect();
        assert_eq!(answers.len(), 2 * harnesses(proof).count(), "{}: {answers:?}", proof.path);
        let mut failing = Vec::new();
        for (harness, pair) in harnesses(proof).zip(answers.chunks(2)) {
            let context = format!("{}, {}: {pair:?}", proof.path, harness.title);
            assert!(pair.iter().all(|answer| ["sat", "unsat"].contains(answer)), "{context}");
            assert!(pair[1] == "sat" || !proof.is_example(), "it is vacuous: {context}");
            failing.extend((pair[0] == "sat").then_some(context));
        }
        assert_eq!(failing.is_empty(), proof.verdict == Verdict::Proved, "{}: {failing:?}", proof.path);
        answers.len() / 2
    });
    println!("{} harnesses of {} machines", counts.iter().sum::<usize>(), counts.len());
}
