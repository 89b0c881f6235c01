//! z3 and cvc5 in place of the built-in solver. `proofs/checks` gives them the exported obligations.

use std::process::Command;

use crate::support::{expectations, files, finish, read, vsm};

const SOLVERS: [&str; 2] = ["z3", "cvc5"];

/// Each valid machine, and whether it is proved.
fn machines() -> Vec<(String, bool)> {
    let cases =
        files("tests/cases", ".vsm").into_iter().map(|path| (expectations(&path, "expect").concat(), path));
    let valid = cases
        .filter(|(expected, _)| !expected.starts_with("invalid"))
        .map(|(expected, path)| (path, expected == "proved"));
    let examples = files("machines", ".vsm").into_iter().filter(|path| read(path).contains("\nmachine "));
    valid.chain(examples.map(|path| (path.clone(), !path.ends_with("_bug.vsm")))).collect()
}

fn horn_clauses(path: &str, folder: &tempfile::TempDir) -> String {
    let finished = vsm(&["gen", "smt", path, "--horn", "--out", folder.path().to_str().unwrap()]);
    assert_eq!(finished.status, 0, "{path}: {}", finished.stderr);
    finished.stdout.trim().to_owned()
}

fn assert_proves_every_machine(solver: &str) {
    for (path, _) in machines().into_iter().filter(|(_, is_proved)| *is_proved) {
        let report = vsm(&["check", &path, "--json", "--solver", solver, "--timeout", "300"]).json();
        assert_eq!(report["machines"][0]["verdict"], "proved", "{solver} on {path}");
        assert_eq!(report["machines"][0]["solver"], solver);
    }
}

#[test]
fn z3_can_decide_the_obligations() {
    assert_proves_every_machine("z3");
}

#[test]
fn cvc5_can_decide_the_obligations() {
    assert_proves_every_machine("cvc5");
}

#[test]
fn horn_clauses_are_sat_exactly_when_no_run_faults() {
    let folder = tempfile::tempdir().unwrap();
    let expected = [
        ("machines/refund.vsm", "sat"),
        ("machines/deploy.vsm", "sat"),
        ("tests/cases/arithmetic/order.vsm", "sat"),
        ("tests/cases/traps/timer_holds.vsm", "sat"),
        ("tests/cases/traps/rollback_holds.vsm", "sat"),
        ("tests/cases/traps/start_only_breaks.vsm", "unsat"),
        ("tests/cases/traps/spends_catch_breaks.vsm", "unsat"),
        ("tests/cases/workflows/panel_bug.vsm", "unsat"),
        ("tests/cases/protocols/die_hard.vsm", "unsat"),
    ];
    for (path, answer) in expected {
        let script = horn_clauses(path, &folder);
        assert_eq!(finish(Command::new("z3").args(["-T:120", &script]), "").stdout.trim(), answer, "{path}");
    }
}

/// Each has lemmas about keys or instances, and two have a `reachable` that only a sample meets.
const UNBOUNDED: [&str; 3] = ["holds", "files", "turns"];

#[test]
fn either_solver_proves_machines_with_any_number_of_keys_and_instances() {
    let folder = tempfile::tempdir().unwrap();
    for path in UNBOUNDED.map(|name| format!("vsm/tests/fixtures/unbounded/{name}.vsm")) {
        let out = folder.path().to_str().unwrap();
        let script = vsm(&["gen", "smt", &path, "--timeout", "300", "--out", out]).stdout;
        for solver in SOLVERS {
            let answers = finish(Command::new(solver).arg(script.trim()), "").stdout;
            assert!(
                answers.lines().count() > 1 && answers.lines().all(|it| it == "unsat"),
                "{path}: {answers}"
            );
            let report = vsm(&["check", &path, "--json", "--solver", solver, "--timeout", "300"]).json();
            assert_eq!(report["machines"][0]["verdict"], "proved", "{solver} on {path}");
        }
    }
}

/// The proofs need what is known of other keys and instances than the followed ones.
#[test]
fn horn_clauses_prove_machines_with_any_number_of_keys_and_instances() {
    let folder = tempfile::tempdir().unwrap();
    let broken = ["turns_break", "team_limit_breaks"].map(|name| (name, "unsat"));
    for (name, answer) in UNBOUNDED.map(|name| (name, "sat")).into_iter().chain(broken) {
        let script = horn_clauses(&format!("vsm/tests/fixtures/unbounded/{name}.vsm"), &folder);
        assert!(std::fs::read_to_string(&script).unwrap().contains("unsat does not show a fault"));
        assert_eq!(finish(Command::new("z3").args(["-T:120", &script]), "").stdout.trim(), answer, "{name}");
    }
}
