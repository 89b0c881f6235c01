//! z3 and cvc5 prove again what the built-in solver proved, and fail to prove what it refuted.

use std::process::Command;

use vsm_prove::Verdict;

use crate::corpus::{PROOFS, in_parallel};
use crate::rig::run;

#[test]
fn smt_obligations_are_unsat_exactly_for_proved_machines() {
    // A random machine can multiply large unknowns, on which neither solver need ever answer.
    let written: Vec<_> = PROOFS.iter().filter(|proof| !proof.path.starts_with("random")).collect();
    let counts = in_parallel(&written, |proof| {
        let checks = std::fs::read_to_string(proof.script()).unwrap().matches("(check-sat)").count();
        for solver in ["z3", "cvc5"] {
            let answers = run(Command::new(solver).arg(proof.script()), "").unwrap();
            let count = |wanted| answers.lines().filter(|answer| *answer == wanted).count();
            assert_eq!(count("unsat") + count("sat"), checks, "{solver} on {}: {answers}", proof.path);
            assert_eq!(count("sat") == 0, proof.verdict == Verdict::Proved, "{solver} on {}", proof.path);
        }
        checks
    });
    println!("{} checks of {} machines", counts.iter().sum::<usize>(), counts.len());
}
