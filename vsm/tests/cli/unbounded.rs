//! Checking, exploring, simulating and exporting machines with open keys, tallies and shared variables.

use insta::assert_snapshot;
use serde_json::json;

use crate::explore::{on_machine, replayed_length, shown};
use crate::support::{Finished, vsm};

const FOLDER: &str = "vsm/tests/fixtures/unbounded";
const BROKEN: [&str; 2] = ["turns_break", "team_limit_breaks"];

fn path(name: &str) -> String {
    format!("{FOLDER}/{name}.vsm")
}

/// With no deadline, so a search that stops counting its work would never end.
fn check(name: &str, flags: &[&str]) -> Finished {
    vsm(&[&["check", &path(name), "--work", "20000000"], flags].concat())
}

#[test]
fn lemmas_speak_of_keys_instances_and_the_authors_own_tests() {
    let each = ["holds", "files", "turns"].map(|name| {
        let report = check(name, &["--explain"]).stdout;
        report.split_once("Inferred lemmas:\n").unwrap().1.to_owned()
    });
    assert_snapshot!(each.join("\n"));
}

#[test]
fn a_counterexample_names_its_instances() {
    assert_snapshot!(BROKEN.map(|name| shown(&check(name, &[]))).join("\n\n"));
}

#[test]
fn a_counterexample_with_several_instances_replays() {
    for name in BROKEN {
        let report = check(name, &["--json"]).json();
        let mut properties = report["machines"][0]["properties"].as_array().unwrap().iter();
        let broken = properties.find(|property| property["verdict"] == "refuted").unwrap();
        assert_eq!(replayed_length(&path(name), broken), 4, "{name}");
        assert!(broken["trace"].as_array().unwrap().iter().any(|step| step["instance"] == "b"), "{name}");
    }
}

#[test]
fn a_mutant_that_takes_two_instances_to_break_is_noticed() {
    let report = check("turns", &["--mutate", "--json"]).json();
    let mutations = report["machines"][0]["mutations"].as_array().unwrap();
    assert_eq!(mutations.iter().find(|each| each["text"] == "!locked").unwrap()["noticed"], true);
    assert!(mutations.iter().all(|each| each["noticed"].is_boolean()), "{mutations:?}");
}

#[test]
fn simulate_says_its_bounds_and_finds_faults_between_instances() {
    for name in BROKEN {
        let finished = vsm(&["simulate", &path(name), "--json"]);
        assert_eq!(finished.status, 1, "{name}");
        replayed_length(&path(name), &finished.json()["faults"][0]);
    }
    let alone = ["simulate", &path("team_limit_breaks"), "--sample", "1", "--runs", "5"];
    assert_snapshot!(shown(&vsm(&alone)));
    let report = vsm(&[&alone[..], &["--json"]].concat()).json();
    assert_eq!(report["bounds"], json!({"instances": 1, "keys": 1, "tally_times": 1}));
    assert_eq!(vsm(&["simulate", &path("turns"), "--sample", "0"]).status, 2);
}

#[test]
fn simulate_chooses_keys_that_the_guards_accept() {
    let report = vsm(&["simulate", &path("files"), "--runs", "5", "--steps", "20", "--json"]).json();
    assert_eq!((&report["steps"], &report["faults"]), (&json!(100), &json!([])));
    for (transition, count) in report["by_transition"].as_object().unwrap() {
        assert!(count.as_u64().unwrap() >= 3, "{transition}: {report}");
    }
}

#[test]
fn explore_never_calls_a_sample_complete() {
    // One instance alone is safe, and never gets to deploy twice.
    let reports = [("turns_break", "1"), ("turns_break", "2"), ("turns", "1"), ("turns", "3")]
        .map(|(name, size)| shown(&vsm(&["explore", &path(name), "--sample", size])));
    assert_snapshot!(reports.join("\n\n"));
    let report = vsm(&["explore", &path("turns_break"), "--json"]).json();
    assert_eq!((&report["complete"], &report["stopped"]), (&json!(false), &json!("sample")));
    assert_eq!(report["bounds"], json!({"instances": 3}));
    assert_eq!(replayed_length(&path("turns_break"), &report["faults"][0]), 4);
}

/// One machine for each thing that has no end of values, or that formulas cannot compute.
const ADDITIONS: [&str; 9] = [
    "\nvar seen: Set<Text> = []; transition t: A;",
    "\n\nvar spent: Map<Int, 0..=9> = [0; Int]; transition t: A;",
    "var recent: Tally<1..=9, 1h> = []; transition t: A;",
    "transition t(n: 0..=9): A { require format(\"No. {n}\") != \"\"; }",
    "transition t(j: Json): A {\nrequire j.get::<Bool>(\"/ok\") == Some(true); }",
    "transition t: A { require now().hour(\"Europe/Oslo\") < 17; }",
    "var a: Text = \"\"; var b: Text = \"\"; invariant i: a.ends_with(b); transition t(c: Text): A { a = c; }",
    "transition t(day: Date): A { require day.starts_with(\"2026\"); }",
    "transition t(x: Text): A { require x.matches(\".*a.{9}\") && x.matches(\".*b.{9}\"); }",
];

#[test]
fn explore_names_what_it_cannot_list() {
    let first_lines = ADDITIONS.map(|items| {
        let finished = on_machine(items, &["explore"]);
        assert_eq!((finished.status, finished.stdout.as_str()), (1, ""), "{items}");
        finished.stderr.lines().next().unwrap().to_owned()
    });
    assert_snapshot!(first_lines.join("\n"));
}

#[test]
fn the_verifiers_models_refuse_by_name_and_line() {
    let all = ADDITIONS.into_iter().chain(["shared var total: 0..=9 = 0; transition t: A;"]);
    let errors = all.zip(["kani", "verus", "creusot"].iter().cycle()).map(|(items, verifier)| {
        let finished = on_machine(items, &["gen", "--work", "1000000", "--out", "out", verifier]);
        assert_eq!((finished.status, finished.stdout.as_str()), (1, ""), "{items}");
        assert!(finished.stderr.contains("`vsm gen smt`"), "{}", finished.stderr);
        finished.stderr.lines().find(|line| line.starts_with("error")).unwrap().to_owned()
    });
    assert_snapshot!(errors.collect::<Vec<_>>().join("\n"));

    let finished = check("turns", &["--with", "kani", "--json"]);
    let kani = &finished.json()["machines"][0]["verifiers"][0];
    assert_eq!((finished.status, &kani["status"]), (3, &json!("not run")));
    assert!(kani["message"].as_str().unwrap().ends_with("the shared variable `locked`"), "{kani}");
}
