//! What the engine and the bindings do together.

use std::fs;

use serde_json::json;

use crate::desk::Desk;
use crate::support::finish;

#[test]
fn a_sql_answer_outside_its_type_is_rolled_back_and_leaves_no_doubt() {
    let desk = Desk::new();
    let machine = "machine M; effect add(n: 0..=99) -> 0..=9; state A; final state B; start -> A;
        transition go(n: 0..=99): A -> B { let sum = run add(n); reply sum; }";
    desk.write("m.vsm", machine);
    desk.write("shop.db", "");
    desk.write(
        "vsm.toml",
        "[host.add]\ndatabase = 'sqlite:shop.db'\nsql = ['CREATE TABLE once (n)', 'SELECT :n']",
    );
    let mut client = desk.serve_with("m.vsm", "2025-11-25", false);
    let id = client.call("m_start", json!({}))["instance"].clone();
    assert_eq!(client.call("m_go", json!({"instance": id, "revision": 1, "n": 10}))["code"], "host_error");
    // The table could not be made a second time.
    assert_eq!(client.call("m_go", json!({"instance": id, "revision": 1, "n": 9}))["reply"], 9);
}

#[test]
fn a_record_is_whole_even_if_it_outgrows_the_memory_stores_journal() {
    let desk = Desk::new();
    let machine =
        "machine M; struct Dump { ok: Bool, rest: Json } query dump() -> Dump; state A; final state B;
        start -> A { require dump().ok; } transition go: A -> B;";
    desk.write("m.vsm", machine);
    desk.write("dump", &json!({"ok": true, "rest": "x".repeat(33 << 20)}).to_string());
    desk.write("vsm.toml", "[host.dump]\ncommand = ['cat', 'dump']\nmax_answer_bytes = 40_000_000");
    let mut command = desk.command(env!("CARGO_BIN_EXE_vsm"));
    finish(command.args(["run", "m.vsm", "--record", "steps.jsonl"]), "go\n").says(0, "Ended in B");
    let record = fs::read_to_string(desk.path("steps.jsonl")).unwrap();
    assert!(record.len() > 33 << 20 && record.lines().count() == 2);
}
