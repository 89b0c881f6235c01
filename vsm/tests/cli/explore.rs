//! `vsm explore` and `vsm simulate`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Finished, expectations, files, root, vsm, vsm_in};

#[test]
fn explore_counts_what_each_case_says() {
    let mut counted = 0;
    for path in files("tests/cases", ".vsm") {
        for states in expectations(&path, "states") {
            let finished = vsm(&["explore", &path, "--json"]);
            assert_eq!((finished.json()["states"].to_string(), finished.status), (states, 0), "{path}");
            counted += 1;
        }
    }
    assert!(counted >= 20);
}

#[test]
fn explore_reports_counts_and_what_is_never_met() {
    assert_snapshot!(shown(&vsm(&["explore", "tests/cases/workflows/deploy.vsm"])), @r"
    Deploy has 168 configurations, all within 10 steps.
       6  Choosing
      60  AwaitingSignOff
      96  Cleared
       6  Done

    No run breaks a property.
    exit 0
    ");
    assert_snapshot!(shown(&vsm(&["explore", "tests/cases/traps/reachable_breaks.vsm"])), @r"
    ReachableBreaks has 5 configurations, all within 5 steps.
      5  Ready

    No run meets reachable `odd`.
    No run breaks a property.
    exit 0
    ");
}

#[test]
fn explore_shows_a_shortest_fault_that_replays() {
    let path = "tests/cases/protocols/die_hard.vsm";
    assert_snapshot!(shown(&vsm(&["explore", path])), @r"
    DieHard has 14 configurations, all within 8 steps.
      14  Fountain

    error[refuted]: a run breaks invariant `never_four`
      --> tests/cases/protocols/die_hard.vsm:13:23
       |
    13 | invariant never_four: large != 4;
       |                       ^^^^^^^^^^

      step  call             state     changes
      1     start            Fountain  large = 0
                                       small = 0
      2     fill_large       Fountain  large = 5
      3     pour_into_small  Fountain  large = 2
                                       small = 3
      4     drain_small      Fountain  small = 0
      5     pour_into_small  Fountain  large = 0
                                       small = 2
      6     fill_large       Fountain  large = 5
      7     pour_into_small  Fountain  large = 4
                                       small = 3

      In step 7, `large != 4` is false:
        large is 4

    No run breaks any other property.
    exit 1
    ");
    let report = vsm(&["explore", path, "--json"]).json();
    assert_eq!([replayed_length(path, &report["faults"][0]).to_string()], expectations(path, "steps")[..]);
}

#[test]
fn explore_says_the_same_on_any_number_of_threads() {
    let on = |threads| {
        vsm(&["explore", "tests/cases/workflows/tictactoe.vsm", "--json", "--threads", threads]).json()
    };
    assert_eq!(on("1"), on("5"));
}

#[test]
fn explore_stops_at_the_memory_limit() {
    let arguments = ["explore", "tests/cases/protocols/two_phase.vsm", "--memory-limit", "3kB"];
    assert_snapshot!(shown(&vsm(&arguments)), @r"
    TwoPhase has at least 99 configurations.
      48  Collecting
       0  CommitSent
      51  AbortSent

    No run of up to 4 steps breaks a property.
    stopped: more configurations do not fit in 3.0 kB
    help: raise `--memory-limit`, or use `vsm check`, which need not visit them
    exit 3
    ");
    let report = vsm(&[&arguments[..], &["--json"]].concat()).json();
    assert_eq!((&report["complete"], &report["stopped"]), (&json!(false), &json!("memory_limit")));
    assert_eq!(vsm(&["explore", "tests/cases/protocols/two_phase.vsm", "--memory-limit", "500"]).status, 2);
}

#[test]
fn explore_names_the_input_that_is_not_finite() {
    let machines = [
        "var x: Int = 0; transition t(amount: Int): A { x = amount; }",
        "var x: Option<Text> = None; transition t(note: Text): A { x = Some(note); }",
        "var x: Int = 0; query stock() -> Int; transition t: A { x = stock(); }",
        "var x: Int = 0; effect count() -> Int; transition t: A { let n = run count(); x = n; }",
        "var x: Option<Time> = None; transition t: A { x = Some(now()); }",
        "var x: Text = \"\"; transition t: A { x = caller(); }",
        "var x: 0..=3000 = 0; transition t(a: 0..=999, b: 0..=999, c: 0..=1000): A { x = a + b + c; }",
    ];
    let first_lines = machines.map(|items| {
        let finished = on_machine(items, &["explore"]);
        assert_eq!((finished.status, finished.stdout.as_str()), (1, ""));
        assert!(finished.stderr.contains("`vsm check`") && finished.stderr.contains("`vsm simulate`"));
        finished.stderr.lines().next().unwrap().to_owned()
    });
    assert_snapshot!(first_lines.join("\n"), @r"
    error: cannot explore `M`: in `t`, the parameter `amount` has more than 100000 values
    error: cannot explore `M`: in `t`, the parameter `note` can be any of endlessly many texts or JSON values
    error: cannot explore `M`: in `t`, the answer of the query `stock` has more than 100000 values
    error: cannot explore `M`: in `t`, the result of the effect `count` has more than 100000 values
    error: cannot explore `M`: it reads the clock, and `now()` can be any time
    error: cannot explore `M`: in `t`, `caller()` can be any of endlessly many texts or JSON values
    error: cannot explore `M`: the inputs of `t` have more than 20000000 combinations, and the widest is the parameter `c`
    ");
}

#[test]
fn wide_inputs_that_are_only_tested_are_finite() {
    let items = "var n: 0..=9 = 0; query stock() -> Int; effect log(note: Text, at: Json);
        transition note(text: Text, extra: Json): A { require text != \"\" && text != \"no\"; run log(text, extra); }
        transition take(k: Int): A { require k >= 1 && k <= 4 - n && stock() > n; n += k; }
        transition split(k: Int): A { require k >= 0 && k <= 4; if k > n { require k != 3; } else { require n < 4; } n = k; }
        transition lapse: A after 1h { n = 0; }";
    assert_eq!(on_machine(items, &["explore", "--json"]).json()["states"], 5);
}

#[cfg(unix)]
#[test]
fn an_interrupt_reports_what_is_known() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let folder = tempfile::tempdir().unwrap();
    // The warning shows that the process is under way, and the counter would take years.
    let text = "machine M; var n: Int = 0; state A; state B; final state Done; start -> A;
        transition finish: A -> Done; transition leave: A -> B; transition count: B { n += 1; }";
    std::fs::write(folder.path().join("m.vsm"), text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_vsm"));
    command
        .args(["explore", "m.vsm", "--json"])
        .current_dir(&folder)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    BufReader::new(child.stderr.take().unwrap()).read_line(&mut String::new()).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
    let output = child.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["stopped"]), (Some(3), &json!("interrupted")));
    assert!(report["states"].as_u64().unwrap() > 0);
}

#[test]
fn simulate_covers_machines_that_cannot_be_enumerated() {
    for name in
        ["refund", "arithmetic/order", "arithmetic/ledger", "workflows/link_account", "workflows/panel"]
    {
        let finished =
            vsm(&["simulate", &format!("tests/cases/{name}.vsm"), "--runs", "40", "--steps", "20", "--json"]);
        let report = finished.json();
        assert_eq!((finished.status, &report["faults"]), (0, &json!([])), "{name}");
        for (covered, count) in
            ["by_transition", "by_state"].iter().flat_map(|key| report[key].as_object().unwrap())
        {
            assert_ne!(count, 0, "{name}: {covered}");
        }
    }
}

#[test]
fn simulate_repeats_itself_for_a_seed() {
    let with = |seed| {
        vsm(&["simulate", "tests/cases/arithmetic/order.vsm", "--runs", "5", "--json", "--seed", seed]).json()
    };
    assert_eq!(with("7"), with("7"));
    assert_ne!(with("7")["by_transition"], with("8")["by_transition"]);
}

#[test]
fn simulate_finds_faults_that_replay() {
    for name in
        ["workflows/panel_bug", "protocols/die_hard", "traps/timer_late_breaks", "traps/decimals_break"]
    {
        let path = format!("tests/cases/{name}.vsm");
        let finished = vsm(&["simulate", &path, "--seed", "1", "--runs", "1000", "--json"]);
        assert_eq!(finished.status, 1, "{name}");
        assert!(replayed_length(&path, &finished.json()["faults"][0]) <= 20, "{name}");
    }
}

#[test]
fn simulate_shows_what_it_missed_and_claims_no_proof() {
    let arguments = ["simulate", "tests/cases/traps/warn_never_fires.vsm", "--runs", "2", "--steps", "5"];
    assert_snapshot!(shown(&vsm(&arguments)), @r"
    WarnNeverFires: 2 runs from seed 0, 10 steps in all.

    Transitions taken: 2 of 3
      2  start
      8  advance
      0  jackpot

    States reached: 1 of 1
      10  Ready

    These runs met no fault. Others may: `vsm check` judges them all.
    exit 0
    ");
}

/// The steps of a fault's trace, which must end in that fault when run as a script.
pub fn replayed_length(path: &str, fault: &Value) -> usize {
    let steps = fault["trace"].as_array().unwrap();
    let script: String = steps.iter().map(|step| format!("{step}\n")).collect();
    let finished = vsm_in(root(), &["run", path, "--script", "-"], &script);
    let mut results: Vec<Value> =
        finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(results.pop().unwrap()["properties"][0]["name"], fault["name"], "{path}");
    assert!(results.iter().all(|result| result["outcome"] == "ok"), "{path}");
    steps.len()
}

/// Runs a command on a machine of one state, `A`, with these items.
pub fn on_machine(items: &str, arguments: &[&str]) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("m.vsm"), format!("machine M; state A; start -> A; {items}")).unwrap();
    vsm_in(folder.path(), &[arguments, &["m.vsm"]].concat(), "")
}

pub fn shown(finished: &Finished) -> String {
    format!("{}{}exit {}", finished.stdout, finished.stderr, finished.status)
}
