//! What `vsm check` tells a person, and its exit statuses.

use std::process::Command;

use crate::support::{Finished, finish, read, root, vsm, vsm_in};

/// Checks `text` as `machine.vsm`, with a limit in work so that the report is always the same.
fn check(text: &str, flags: &[&str]) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("machine.vsm"), text).unwrap();
    let work: &[&str] = if flags.contains(&"--work") { &[] } else { &["--work", "10000000"] };
    vsm_in(folder.path(), &[&["check", "machine.vsm"], flags, work].concat(), "")
}

fn shown(finished: &Finished) -> String {
    format!("{}{}exit status {}", finished.stderr, finished.stdout, finished.status)
}

/// `square` is `n * n`, but nothing in the machine hints at that product.
const BEYOND_REACH: &str = "machine Squares;
var n: 0..=1_000_000_000 = 0;
var square: 0..=1_000_000_000_000_000_000 = 0;
state Counting;
start -> Counting;
transition count: Counting {
    require n < 1_000_000_000;
    square += 2 * n + 1;
    n += 1;
}
";

#[test]
fn a_proof_shows_its_methods_witnesses_and_lemmas() {
    insta::assert_snapshot!(shown(&check(&read("machines/refund.vsm"), &["--explain"])));
}

#[test]
fn a_missing_guard_gives_a_table_of_steps() {
    let text = read("machines/refund.vsm");
    let unguarded: Vec<_> = text.lines().filter(|line| !line.contains("refunded + amount <= paid")).collect();
    insta::assert_snapshot!(shown(&check(&unguarded.join("\n"), &[])));
}

#[test]
fn each_kind_of_refutation_is_explained() {
    let cases =
        ["range_before_require_breaks", "short_circuit_breaks", "spends_catch_breaks", "timer_late_breaks"];
    let others = ["old_breaks", "reachable_breaks", "pattern_breaks"];
    let reports = cases
        .iter()
        .chain(&others)
        .map(|name| shown(&check(&read(&format!("tests/cases/traps/{name}.vsm")), &[])));
    insta::assert_snapshot!(reports.collect::<Vec<_>>().join("\n\n"));
}

#[test]
fn unknown_shows_the_step_and_a_way_on() {
    insta::assert_snapshot!(shown(&check(BEYOND_REACH, &["--work", "100000"])));
}

#[test]
fn warnings_say_what_is_hollow() {
    let cases = ["warn_stuck_wide", "warn_never_fires_wide", "warn_never_reached_wide", "warn_vacuous_type"];
    let reports = cases.map(|name| check(&read(&format!("tests/cases/traps/{name}.vsm")), &[]).stderr);
    insta::assert_snapshot!(reports.concat());
}

#[test]
fn warnings_can_be_denied_or_allowed() {
    let text = read("tests/cases/traps/warn_never_fires_wide.vsm");
    assert_eq!(check(&text, &[]).status, 0);
    assert_eq!(check(&text, &["--deny-warnings"]).status, 1);
    let allowed =
        text.replace("transition report_overrun", "#[allow(never_fires)] transition report_overrun");
    assert_eq!(check(&allowed, &["--deny-warnings"]).status, 0);
}

#[test]
fn mutation_lists_what_no_property_notices() {
    let report = check(&read("machines/refund.vsm"), &["--mutate"]).stdout;
    insta::assert_snapshot!(report[report.find("The properties notice").unwrap()..]);
}

#[test]
fn inferred_lemmas_can_be_pasted_into_the_machine() {
    for name in
        ["arithmetic/order", "lemmas/escrow", "lemmas/seats", "protocols/two_phase", "protocols/peterson"]
    {
        let text = read(&format!("tests/cases/{name}.vsm"));
        let report = check(&text, &["--explain", "--no-enumeration"]).stdout;
        let lemmas: Vec<_> = report.lines().filter(|line| line.starts_with("  invariant lemma_")).collect();
        assert!(!lemmas.is_empty(), "{name}");
        let pasted = check(&format!("{text}\n{}", lemmas.join("\n")), &["--no-enumeration"]);
        assert_eq!(pasted.status, 0, "{name}: {}", shown(&pasted));
    }
}

#[test]
fn a_counter_is_tied_to_a_set_too_large_to_enumerate() {
    let text = read("tests/cases/lemmas/seats.vsm").replace("..=10", "..=24").replace("125.00", "300.00");
    let report = check(&text, &["--explain", "--no-enumeration"]).stdout;
    assert!(
        report.contains("takings == 12.50 * taken.len()") && report.contains("Seats is proved"),
        "{report}"
    );
}

#[test]
fn a_limit_in_work_gives_the_same_report_every_time() {
    let text = read("tests/cases/protocols/two_phase.vsm").replace("N = 3", "N = 6");
    for work in ["3000", "40000", "400000"] {
        let reports = [(); 3].map(|()| check(&text, &["--json", "--work", work]).stdout);
        assert!(reports.iter().all(|report| *report == reports[0]), "with {work} units");
    }
}

#[test]
fn no_time_at_all_proves_nothing() {
    let finished = vsm(&["check", "machines/refund.vsm", "--json", "--timeout", "0"]);
    assert_eq!((finished.status, finished.json()["machines"][0]["verdict"].as_str()), (3, Some("unknown")));
}

#[test]
fn an_absent_solver_is_an_error_that_says_how_to_get_it() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vsm"));
    command.args(["check", "machines/refund.vsm", "--solver", "cvc5"]).env("PATH", "").current_dir(root());
    insta::assert_snapshot!(shown(&finish(&mut command, "")));
}

#[test]
fn a_folder_gives_its_machines_and_the_worst_status() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    write("a.vsm", b"use \"limits.vsm\"; machine A; var n: Small = 0; final state S; start -> S;");
    write("void.vsm", b"\n");
    write("limits.vsm", b"type Small = 0..=3;");
    write("latin.vsm", b"machine B;\n// caf\xe9\n");
    let finished = vsm_in(folder.path(), &["check", ".", "missing.vsm", "--json"], "");
    let report = finished.json();
    let machines = report["machines"].as_array().unwrap();
    assert_eq!(
        machines.iter().map(|each| &each["verdict"]).collect::<Vec<_>>(),
        ["proved", "invalid", "invalid", "invalid"]
    );
    assert!(
        machines[1]["diagnostics"][0]["message"]
            .as_str()
            .unwrap()
            .ends_with("line 2 is not UTF-8; save the file as UTF-8")
    );
    assert_eq!(finished.status, 1);
}

#[test]
fn the_deepest_expressions_and_largest_collections_are_proved() {
    let sum = vec!["n"; 390].join(" + ");
    let text = format!(
        "machine Limits; type Key = 1..=1024; var n: 0..=9 = 0; var seen: Set<Key> = []; state S; start -> S;
         invariant bounded: {sum} <= 390 * 8;
         transition set(to: 0..=8, key: Key): S {{ n = to; seen.insert(key); assert seen.contains(key); }}"
    );
    let finished = check(&text, &[]);
    assert_eq!(finished.status, 0, "{}", shown(&finished));
}

#[test]
fn an_unreadable_script_is_refused_with_its_line() {
    let script = "\u{feff}{\"call\": \"start\"}\r\n\r\n{\"call\": 7}\n";
    let finished = vsm_in(root(), &["run", "machines/loading.vsm", "--script", "-"], script);
    insta::assert_snapshot!(shown(&finished));
}

#[test]
fn a_trace_is_a_script_as_it_stands() {
    let path = "machines/sql_panel_bug.vsm";
    let report = &vsm(&["check", path, "--json"]).json()["machines"][0];
    let trace =
        report["properties"].as_array().unwrap().iter().find_map(|it| it["trace"].as_array()).unwrap();
    let play = |script: &str| vsm_in(root(), &["run", path, "--script", "-"], script);
    let by_line = play(&trace.iter().map(|step| format!("{step}\n")).collect::<String>()).stdout;
    assert_eq!(by_line.lines().count(), trace.len());
    let array = serde_json::to_string_pretty(trace).unwrap();
    assert_eq!(play(&format!("\u{feff}\n{array}").replace('\n', "\r\n")).stdout, by_line);
    play(r#"[{"call": "start"}, 7]"#).says(1, "item 2 of standard input is no step");
    play(r#"[{"call": "start"},"#).says(1, "cannot read the array in standard input");
}
