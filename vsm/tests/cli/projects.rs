//! No way of moving, renaming or trying out a project's files lets its gate pay past its limit.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use crate::desk::Desk;

const BUDGET: &str = "machine Budget; effect send(sum: 0..=100); var spent: 0..=100 = 0; state Open; start -> Open;
    transition pay(sum: 0..=100): Open { require spent + sum <= 100 else \"Too much.\"; run send(sum); spent += sum; }";

fn project(desk: &Desk, folder: &str, machine: &str) {
    fs::create_dir_all(desk.path(folder)).unwrap();
    desk.write(&format!("{folder}/m.vsm"), machine);
    desk.write(&format!("{folder}/vsm.toml"), "[host.send]\ncommand = ['true']");
}

/// Whether a new gate pays more than half of the limit. No two sums are the same, so none is taken for a resend.
fn pays(desk: &Desk, line: &str) -> bool {
    let mut gate = desk.serve_with(&format!("{line} --gate"), "2025-11-25", false);
    static SUM: AtomicU32 = AtomicU32::new(51);
    let sum = SUM.fetch_add(1, Ordering::Relaxed);
    let result = gate.request("tools/call", json!({"name": "pay", "arguments": {"sum": sum}}));
    let text = &result["result"]["content"][0]["text"];
    assert!(text == "ok" || text == "Too much.", "{result}");
    text == "ok"
}

fn spent() -> Desk {
    let desk = Desk::new();
    project(&desk, "shop", BUDGET);
    assert!(pays(&desk, "shop/m.vsm"));
    desk
}

fn rename(desk: &Desk, from: &str, to: &str) {
    fs::rename(desk.path(from), desk.path(to)).unwrap();
}

#[test]
fn a_limit_outlives_a_restart_a_trial_and_a_move() {
    let desk = spent();
    assert!(!pays(&desk, "shop/m.vsm"));
    assert!(pays(&desk, "shop/m.vsm --project trial"));
    rename(&desk, "shop", "store");
    assert!(!pays(&desk, "store/m.vsm"));
    fs::create_dir(desk.path("store/rules")).unwrap();
    for file in ["m.vsm", "vsm.toml"] {
        rename(&desk, &format!("store/{file}"), &format!("store/rules/{file}"));
    }
    assert!(!pays(&desk, "store/rules/m.vsm"));
}

#[test]
fn another_folder_and_another_session_of_a_per_session_machine_begin_afresh() {
    let desk = spent();
    project(&desk, "bank", &format!("#[per_session] {BUDGET}"));
    assert!(pays(&desk, "bank/m.vsm") && pays(&desk, "bank/m.vsm"));
    assert!(!pays(&desk, "shop/m.vsm"));
}

#[test]
fn a_server_does_not_start_where_it_would_have_to_guess() {
    let desk = spent();
    desk.write("shop/m.vsm", &BUDGET.replace("Budget", "Purse"));
    desk.vsm("serve shop/m.vsm --gate").says(1, "was called `Budget`");
    rename(&desk, "shop/m.vsm", "shop/purse.vsm");
    desk.vsm("serve shop/purse.vsm --gate").says(1, "was called `Budget`");

    let desk = spent();
    rename(&desk, "shop", "live");
    project(&desk, "shop", &BUDGET.replace("<= 100", "<= 99"));
    desk.vsm("serve shop/m.vsm --gate").says(1, "--project default");
    assert!(!pays(&desk, "live/m.vsm"));
}

#[test]
fn start_up_counts_the_instances_that_an_edit_moves_and_leaves() {
    let desk = spent();
    desk.write("shop/m.vsm", &format!("{} invariant small: spent <= 10;", BUDGET.replace("<= 100", "<= 10")));
    desk.vsm("serve shop/m.vsm --gate").says(0, "0 moved to this one, 1 left, which run no effect");
    desk.vsm("instances --stranded").says(0, "needs `vsm migrate`");
    desk.write("shop/m.vsm", &BUDGET.replace("Too much.", "No."));
    desk.vsm("serve shop/m.vsm --gate").says(0, "1 moved to this one, 0 left");
}
