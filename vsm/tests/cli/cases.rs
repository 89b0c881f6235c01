//! Holds the binary to what the first lines of each machine in `tests/cases/` and `tests/proving/` say, and to each script's results.

use std::collections::BTreeSet;

use serde_json::Value;
use vsm_core::Json;

use crate::support::{expectations, files, read, root, vsm, vsm_in};

/// A limit in work, so that a slow or busy computer gets the same verdicts.
const WORK: &str = "10000000";
const LIVENESS: [&str; 2] = ["eventually", "always_reachable"];

#[test]
fn every_machine_gets_its_verdict() {
    files("tests/cases", ".vsm").iter().for_each(|path| check(path, &[]));
}

/// These are apart because only the prover has anything to say of them.
#[test]
fn liveness_long_lists_lemmas_and_warnings_are_decided() {
    files("tests/proving", ".vsm").iter().for_each(|path| check(path, &[]));
}

#[test]
fn the_symbolic_engines_need_no_enumeration() {
    // These two games are what enumeration is for: one takes 32 moves, and the other's proof counts marks.
    let is_game = |path: &String| path.ends_with("hanoi.vsm") || path.ends_with("tictactoe.vsm");
    let machines = files("tests/cases", ".vsm").into_iter().filter(|path| !is_game(path));
    machines.for_each(|path| check(&path, &["--no-enumeration"]));
}

fn check(path: &str, flags: &[&str]) {
    let finished = vsm(&[&["check", path, "--json", "--work", WORK], flags].concat());
    let (report, expected) = (&finished.json()["machines"][0], expectations(path, "expect").concat());
    let (verdict, detail) = expected.split_once(' ').unwrap_or((&expected, ""));
    assert_eq!(report["verdict"], verdict, "{path}");
    assert_eq!(finished.status, i32::from(verdict != "proved"), "{path}");

    let diagnostics = |severity: &'static str| {
        list(&report["diagnostics"]).filter(move |each| each["severity"] == severity)
    };
    if verdict == "invalid" {
        assert_eq!(diagnostics("error").next().unwrap()["line"].to_string(), detail, "{path}");
    }
    let warnings: BTreeSet<_> =
        diagnostics("warning").map(|warning| warning["code"].as_str().unwrap()).collect();
    for code in expectations(path, "warns") {
        assert!(
            if code == "none" { warnings.is_empty() } else { warnings.contains(&*code) },
            "{path}: {warnings:?}"
        );
    }
    for code in expectations(path, "spares") {
        assert!(!warnings.contains(&*code), "{path}: {warnings:?}");
    }

    let exact = Json::parse(&finished.stdout).unwrap();
    let exact =
        exact.get("machines").unwrap().as_array().unwrap()[0].get("properties").unwrap().as_array().unwrap();
    let mut lengths = Vec::new();
    for (property, exact) in list(&report["properties"]).zip(exact) {
        assert_ne!(property["verdict"], "unknown", "{path}: {property}");
        if property["verdict"] == "refuted" {
            assert_eq!(
                format!("{} {}", property["kind"], property["name"]).replace('"', ""),
                detail,
                "{path}"
            );
        }
        if let Some(trace) = exact.get("trace").and_then(Json::as_array) {
            replay(path, trace, property);
            lengths.extend((property["verdict"] == "refuted").then_some(trace.len()));
        }
    }
    for steps in expectations(path, "steps") {
        assert_eq!(lengths.iter().min().unwrap().to_string(), steps, "{path}");
    }
}

fn replay(path: &str, trace: &[Json], property: &Value) {
    let script: String = trace.iter().map(|step| format!("{step}\n")).collect();
    let finished = vsm_in(root(), &["run", path, "--script", "-"], &script);
    let mut results: Vec<Value> =
        finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(results.len(), trace.len(), "{path}");
    if property["verdict"] == "refuted" && property["kind"].as_str().is_some_and(|it| LIVENESS.contains(&it))
    {
        // A timer that comes to nothing is part of such a run.
        results.retain(|result| result["code"] != "effect_failed");
    } else if property["verdict"] == "refuted" {
        let last = results.pop().unwrap();
        assert!(list(&last["properties"]).any(|broken| broken["name"] == property["name"]), "{path}: {last}");
        assert_eq!(finished.status, 1, "{path}");
    }
    assert!(results.iter().all(|result| result["outcome"] == "ok"), "{path}");
}

#[test]
fn every_script_gives_its_results() {
    for script in files("tests/cases", ".steps.jsonl") {
        let name = script.rsplit('/').next().unwrap().replace(".steps.jsonl", ".vsm");
        let machine = files("tests/cases", &format!("/{name}")).remove(0);
        let (got, wanted) = (
            vsm(&["run", &machine, "--script", &script]).stdout,
            read(&script.replace(".steps.", ".results.")),
        );
        assert_eq!(got.lines().count(), wanted.lines().count(), "{script}");
        for (number, (got, wanted)) in (1..).zip(got.lines().zip(wanted.lines())) {
            let (got, wanted) = (Json::parse(got).unwrap(), Json::parse(wanted).unwrap());
            // Only a guard's message is the author's own.
            let is_fixed = |name: &str| name != "message" || wanted.get("code") == Some(&"guard".into());
            for (name, value) in wanted.members().iter().filter(|(name, _)| is_fixed(name)) {
                assert_eq!(got.get(name), Some(value), "{script}, step {number}, `{name}`");
            }
        }
    }
}

fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}
