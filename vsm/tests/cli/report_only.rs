//! A gate that enforces nothing, and the report on what its rules would have done.

use serde_json::{Value, json};

use crate::desk::{Client, Desk, MODERN, wait_until};

pub const OFFICE: &str = r#"
machine Office;
role manager;
query look_up(name: Text) -> Text;
query is_blocked(payee: Text) -> Bool;
effect pay(payee: Text, sum: 1..=1_000) -> Text;
effect send(to: Text) -> Text;

var private: Bool = false;
shared var spent: 0..=100 = 0;
state Open;
start -> Open;
offer look_up, pay, send;

rule no_secrets on look_up require name != "secret" else "That is secret." then { private = true; };
rule no_leak on send require !private else "Customer data has been read.";
rule blocked on pay require !is_blocked(payee) else "{payee} is blocked.";
rule cap on pay
    require spent + sum <= 100 else "Only {100 - spent} is left."
    confirm by manager "Pay {sum}?" if sum > 50
    then { spent += sum; };
"#;

/// Each host notes its call. Files tell `pay` to wait, to fail after acting, or to kill the server.
const HOSTS: &str = r#"
[host.look_up]
command = ["sh", "-c", 'echo "look_up $(cat)" >> ledger; echo record']
[host.is_blocked]
command = ["sh", "-c", '[ ! -e down ] && if grep -q thief; then echo true; else echo false; fi']
[host.send]
command = ["sh", "-c", 'echo "send $(cat)" >> ledger; echo sent']
[host.pay]
command = ["sh", "-c", """
    echo "pay $(cat)" >> ledger
    while [ -e hold ]; do sleep 0.02; done
    if [ -e die ]; then kill -9 $PPID; fi
    [ ! -e fail ] && echo paid
"""]
"#;

pub fn office(machine: &str) -> Desk {
    let desk = Desk::new();
    desk.write("office.vsm", machine);
    desk.write("vsm.toml", HOSTS);
    desk
}

pub fn enforcing(desk: &Desk) -> Client {
    desk.serve_with("office.vsm --gate", MODERN, false)
}

pub fn reporting(desk: &Desk) -> Client {
    desk.serve_with("office.vsm --gate --report-only --log-level warn", "2025-11-25", true)
}

/// The text of a tool's result.
pub fn call(client: &mut Client, tool: &str, arguments: Value) -> String {
    text(&client.request("tools/call", json!({"name": tool, "arguments": arguments})))
}

pub fn pay(client: &mut Client, sum: u32) -> String {
    call(client, "pay", json!({"payee": "shop", "sum": sum}))
}

fn text(message: &Value) -> String {
    message["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{message}")).to_owned()
}

/// Each line of the report as `rule call would detail times`.
fn report(desk: &Desk) -> Vec<String> {
    let line = |row: &Value| {
        let detail = row.get("code").unwrap_or(&row["role"]);
        format!("{} {} {} {detail} {}", row["rule"], row["call"], row["would"], row["times"]).replace('"', "")
    };
    desk.vsm("report --json").json()["rules"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn every_call_is_sent_once_and_reported_by_rule() {
    let desk = office(OFFICE);
    let mut client = reporting(&desk);
    assert_eq!([60, 50, 45, 40].map(|sum| pay(&mut client, sum)), ["paid"; 4]);
    assert_eq!(call(&mut client, "pay", json!({"payee": "thief", "sum": 1})), "paid");
    assert_eq!(call(&mut client, "look_up", json!({"name": "secret"})), "record");
    // The read that would have been refused has left no mark.
    assert_eq!(call(&mut client, "send", json!({"to": "a"})), "sent");
    assert_eq!(call(&mut client, "look_up", json!({"name": "b"})), "record");
    assert_eq!(call(&mut client, "send", json!({"to": "c"})), "sent");
    assert_eq!(desk.ledger().lines().count(), 9);

    let expected = [
        "blocked pay refuse guard 1",
        "cap pay refuse guard 2",
        "no_leak send refuse guard 1",
        "no_secrets look_up refuse guard 1",
        "cap pay ask manager 1",
    ];
    assert_eq!(report(&desk), expected);
    assert_eq!(desk.vsm("report --json").json()["calls"], 9);
    desk.vsm("report").says(0, "Only 40 is left.");
    desk.vsm("replay --all").says(0, "ok");
    assert_eq!(desk.vsm("data --json").json()["value"], 100);

    let log = std::fs::read_to_string(desk.path("log")).unwrap();
    assert!(log.contains("NO RULE IS ENFORCED") && log.contains("\"--report-only\""), "{log}");
    desk.vsm("instances").says(0, "REPORT ONLY");
    let id = desk.vsm("instances --json").json()["instance"].as_str().unwrap().to_owned();
    for words in ["REPORT ONLY", "would refuse: guard", "would ask", "passed: ok"] {
        desk.vsm(&format!("log {id}")).says(0, words);
    }
    wait_until(|| std::fs::read_to_string(desk.path("log")).unwrap().matches("NOT ENFORCED").count() == 6);
}

#[test]
fn an_enforcing_gate_on_the_same_store_keeps_its_version_and_its_total() {
    let desk = office(OFFICE);
    desk.write("looser.vsm", &OFFICE.replace("100", "900"));
    let mut real = enforcing(&desk);
    assert_eq!(pay(&mut real, 50), "paid");
    let mut trial = desk.serve_with("looser.vsm --gate --report-only", MODERN, false);
    assert_eq!([500, 500].map(|sum| pay(&mut trial, sum)), ["paid"; 2]);
    assert_eq!([50, 1].map(|sum| pay(&mut real, sum)), ["paid", "Only 0 is left."]);
    drop((real, trial));
    assert_eq!(pay(&mut enforcing(&desk), 1), "Only 0 is left.");

    let project = desk.vsm("report --json").json()["project"].as_str().unwrap().to_owned();
    desk.vsm(&format!("serve looser.vsm --gate --project {project}")).says(1, "is for a report-only gate");
    desk.vsm("serve office.vsm --report-only").says(2, "--gate");
}

#[test]
fn enforcement_after_a_trial_begins_afresh() {
    let desk = office(OFFICE);
    let mut trial = reporting(&desk);
    assert_eq!(pay(&mut trial, 100), "paid");
    drop(trial);
    let mut real = enforcing(&desk);
    assert_eq!([50, 50, 1].map(|sum| pay(&mut real, sum)), ["paid", "paid", "Only 0 is left."]);
}

#[test]
fn a_hosts_failure_holds_up_no_later_call() {
    let desk = office(OFFICE);
    let mut client = reporting(&desk);
    desk.write("fail", "");
    assert!(pay(&mut client, 10).contains("may or may not have happened"));
    assert!(pay(&mut client, 500).contains("may or may not have happened"));
    desk.remove("fail");
    desk.write("down", "");
    assert_eq!(pay(&mut client, 11), "paid");
    assert_eq!(desk.ledger().lines().count(), 3);
    assert_eq!(
        report(&desk),
        ["null pay refuse host_error 1", "cap pay refuse guard 1", "null pay doubt in_doubt 1"]
    );
    desk.vsm("replay --all").says(0, "ok");
}

#[test]
fn after_a_crash_other_calls_pass_and_the_one_in_doubt_is_not_sent_again() {
    let desk = office(OFFICE);
    let mut client = reporting(&desk);
    desk.write("die", "");
    client.send("tools/call", json!({"name": "pay", "arguments": {"payee": "shop", "sum": 10}}));
    wait_until(|| client.child.try_wait().unwrap().is_some());
    desk.remove("die");
    let mut client = reporting(&desk);
    assert!(pay(&mut client, 10).contains("may or may not have happened"));
    assert_eq!(pay(&mut client, 20), "paid");
    assert_eq!(desk.ledger().lines().count(), 2);
    assert_eq!(report(&desk), ["null pay doubt in_doubt 1"]);
}

#[test]
fn a_passed_call_whose_caller_gave_up_is_not_sent_again_by_its_repeat() {
    let desk = office(OFFICE);
    let mut client = reporting(&desk);
    desk.write("hold", "");
    client.send("tools/call", json!({"name": "pay", "arguments": {"payee": "shop", "sum": 500}}));
    wait_until(|| !desk.ledger().is_empty());
    client.write(
        &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "only"}}),
    );
    let repeat = json!({"name": "pay", "arguments": {"payee": "shop", "sum": 500}});
    let mut ask = |id: u32| {
        client.write(&json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": repeat}));
        std::iter::repeat_with(|| client.read()).find(|it| it["id"] == id).map(|it| text(&it)).unwrap()
    };
    assert!(ask(1).contains("under way"));
    desk.remove("hold");
    let mut ids = 2..;
    wait_until(|| ask(ids.next().unwrap()) == "paid");
    assert_eq!(desk.ledger().lines().count(), 1);
}

#[test]
fn a_written_transition_is_passed_as_far_as_it_says_what_to_send() {
    let desk = office(
        r#"machine Office;
        query look_up(name: Text) -> Text;
        effect pay(payee: Text, sum: 1..=1_000) -> Text;
        var left: 0..=10 = 10;
        state Open;
        state Shut;
        start -> Open;
        transition read(name: Text): Open { let found = look_up(name); require found != "record"; reply found; }
        transition tip(tens: 1..=9): Open { require tens <= left; reply run pay("waiter", tens * 10); left -= tens; }
        transition pay(payee: Text, sum: 1..=5): Open { reply run pay(payee, sum); }
        transition refund(to: Option<Text>): Open { let Some(payee) = to else "Name someone."; run pay(payee, 1); }
        transition shut: Open -> Shut;
        transition open: Shut -> Open;"#,
    );
    let mut client = reporting(&desk);
    assert_eq!(call(&mut client, "read", json!({"name": "a"})), "record");
    assert_eq!([9, 8].map(|tens| call(&mut client, "tip", json!({"tens": tens}))), ["paid"; 2]);
    assert_eq!(pay(&mut client, 6), "paid");
    // A command is never given a value outside the type that its effect declares.
    assert!(pay(&mut client, 1_001).contains("1..=5"));
    assert_eq!(call(&mut client, "refund", json!({})), "Name someone.");
    call(&mut client, "shut", json!({}));
    assert_eq!(pay(&mut client, 2), "paid");
    let sent = [
        r#"look_up {"name":"a"}"#,
        r#"pay {"payee":"waiter","sum":90}"#,
        r#"pay {"payee":"waiter","sum":80}"#,
        r#"pay {"payee":"shop","sum":6}"#,
        r#"pay {"payee":"shop","sum":2}"#,
    ];
    assert_eq!(desk.ledger().lines().collect::<Vec<_>>(), sent);
    desk.vsm("replay --all").says(0, "ok");
}
