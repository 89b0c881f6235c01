//! A query's `catch` in proofs, counterexamples and exports.

use std::path::Path;

use serde_json::json;

use crate::support::{Finished, read, vsm_in};

fn on_pantry(folder: &Path, (from, to): (&str, &str), arguments: &[&str]) -> Finished {
    let source = read("vsm/tests/fixtures/pantry.vsm");
    assert!(source.contains(from));
    std::fs::write(folder.join("pantry.vsm"), source.replace(from, to)).unwrap();
    vsm_in(folder, arguments, "")
}

#[test]
fn the_proof_covers_the_catch_for_any_error() {
    let folder = tempfile::tempdir().unwrap();
    let check = |edit| {
        on_pantry(folder.path(), edit, &["check", "pantry.vsm", "--json"]).json()["machines"][0].take()
    };
    assert_eq!(check(("", ""))["verdict"], "proved");
    assert_eq!(check(("require misses < 3;", ""))["verdict"], "refuted");
    assert_eq!(check(("first != second", "first == second"))["verdict"], "refuted");
    let report = check(("reply error;", r#"assert error != "rare";"#));
    let entry = json!({"name": "stock", "args": {"shelf": 1}, "err": "rare"});
    assert!(report["verdict"] == "refuted" && report.to_string().contains(&entry.to_string()), "{report}");
}

#[test]
fn a_counterexample_shows_the_error() {
    let folder = tempfile::tempdir().unwrap();
    let edit = ("reply error;", r#"assert error != "rare";"#);
    let shown = on_pantry(folder.path(), edit, &["check", "pantry.vsm"]);
    assert!((shown.stdout + &shown.stderr).contains(r#"stock(shelf: 1) fails with "rare""#));
}

#[test]
fn the_verifiers_and_the_graph_have_the_way_through_the_catch() {
    let folder = tempfile::tempdir().unwrap();
    let written = on_pantry(folder.path(), ("", ""), &["gen", "kani", "pantry.vsm", "--out", "kani"]);
    assert_eq!(written.status, 0, "{}", written.stderr);
    let model = std::fs::read_to_string(folder.path().join("kani/src/lib.rs")).unwrap();
    let (_, count) = model.split_once("\npub fn count(").unwrap();
    insta::assert_snapshot!(count.split_once("\n}\n").unwrap().0);
    let graph = vsm_in(folder.path(), &["graph", "pantry.vsm"], "").stdout;
    assert!(graph.contains("if stock(shelf) fails") && graph.contains("error on"), "{graph}");
}
