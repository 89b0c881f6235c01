//! `vsm log --rust`. What it prints is kept as `tests/rust/journal.rs`, and so is compiled and run too.

use std::fs;

use serde_json::json;

use crate::desk::Desk;
use crate::support::{read, root};

const HOSTS: &str = r###"
[host.find_order]
command = ["echo", '{"id": "A\"#1", "paid": 80}']

[host.send_refund]
command = ["echo", "R-1"]
"###;

#[test]
fn a_journal_becomes_a_rust_test() {
    let desk = Desk::new();
    desk.write("refund.vsm", &read("machines/refund.vsm"));
    desk.write("vsm.toml", HOSTS);
    let mut client = desk.serve_with("refund.vsm --clock 2026-01-31T09:00:00Z", "2025-11-25", true);
    let started = client.call("refund_start", json!({"order_id": "A\"#1"}));
    let id = started["instance"].as_str().unwrap();
    for amount in [90, 70] {
        client.call("refund_request", json!({"instance": id, "amount": amount, "reason": "Damaged"}));
    }
    desk.vsm(&format!("fire {id} approve --caller ann")).says(0, "Approved");
    desk.vsm(&format!("fire {id} pay --caller ann --yes")).says(0, "R-1");

    let test = desk.vsm(&format!("log {id} --rust --machine ../machines/refund.vsm")).stdout;
    assert_eq!(test.replace(id, "i_1"), read("vsm/tests/rust/journal.rs"));
    desk.vsm(&format!("log {id} --rust")).says(0, r#"load("refund.vsm")"#);
}

#[test]
fn a_pruned_journal_makes_no_test() {
    let desk = Desk::new();
    fs::copy(root().join("vsm/tests/fixtures/store-0.1.db"), desk.path("old.db")).unwrap();
    desk.vsm("log i_33c1583cf0684bb7a6dc82066247c1b2 --rust --store sqlite:old.db").says(1, "was pruned");
}
