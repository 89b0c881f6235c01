//! Machines of offers and rules: proved, served, stored, edited and replayed.

use serde_json::{Value, json};

use crate::desk::{Client, Desk, MODERN, yes};
use crate::support::{blocks, read};

const LIBRARIES: [(&str, &str); 3] = [
    ("crm_tools.vsm", "query get(id: 1..=9) -> Text;"),
    ("mail_tools.vsm", "query search() -> Text; effect send(to: Text);"),
    ("bank_tools.vsm", "effect pay(payee: Text, amount: 1..=9_000); effect close_account();"),
];

const BINDINGS: &str = r#"
[host."crm::*"]
command = ["sh", "-c", "echo crm >> ledger; echo Ann"]

[host."*"]
command = ["sh", "-c", "cat >> ledger; echo >> ledger"]
"#;

/// The machine that the manual shows.
fn office() -> String {
    let page = read("docs/gate.md");
    blocks(&page, "vsm").into_iter().find(|block| block.contains("rule daily_cap")).unwrap().to_owned()
}

fn project(machine: &str) -> Desk {
    let desk = Desk::new();
    LIBRARIES.into_iter().for_each(|(name, text)| desk.write(name, text));
    desk.write("office.vsm", machine);
    desk.write("vsm.toml", BINDINGS);
    desk
}

fn call(client: &mut Client, tool: &str, arguments: Value) -> Value {
    client.request("tools/call", json!({"name": tool, "arguments": arguments}))["result"].take()
}

#[test]
fn a_rules_guard_proves_the_invariant_and_mutations_go_by_rule() {
    let desk = project(&office());
    let report = desk.vsm("check office.vsm --deny-warnings --mutate --json").json()["machines"][0].take();
    assert_eq!(report["verdict"], "proved");
    let noticed = report["mutations"].as_array().unwrap().iter().filter(|it| it["noticed"] == true);
    assert_eq!(noticed.map(|it| &it["rule"]).collect::<Vec<_>>(), ["daily_cap", "daily_cap"]);
    desk.write("office.vsm", &office().replace("amount <= 5_000", "amount <= 5_001"));
    desk.vsm("check office.vsm").says(1, "a run breaks invariant `capped`");
}

#[test]
fn a_gate_names_the_rule_and_remembers_across_an_edit() {
    let desk = project(&office());
    let mut client = desk.serve_with("office.vsm --gate", MODERN, false);
    let outside = json!({"to": "ann@example.org"});
    assert_eq!(call(&mut client, "mail_send", outside.clone())["isError"], false);
    assert_eq!(call(&mut client, "crm_get", json!({"id": 1}))["content"][0]["text"], "Ann");
    drop(client);

    desk.write("crm_tools.vsm", "query get(id: 1..=9) -> Text; query find() -> Text;");
    let mut client = desk.serve_with("office.vsm --gate", MODERN, false);
    assert_eq!(call(&mut client, "crm_find", json!({}))["isError"], false);
    let refused = call(&mut client, "mail_send", outside);
    assert_eq!(
        (&refused["_meta"]["vsm/code"], &refused["_meta"]["vsm/rule"]),
        (&json!("guard"), &json!("no_leak"))
    );
    assert_eq!(desk.ledger().matches("example.org").count(), 1);
    drop(client);

    LIBRARIES.into_iter().for_each(|(name, _)| desk.remove(name));
    desk.vsm("replay --all").says(0, "ok");
}

#[test]
fn an_offered_query_waits_for_the_person_and_a_refusal_is_journalled_by_rule() {
    let rules = "rule ask on crm::get require id < 9 confirm \"Read {id}?\";";
    let desk = project(&format!("{}{rules}", office()));
    let mut client = desk.serve_with("office.vsm", MODERN, true);
    let id = client.call("office_start", json!({}))["instance"].as_str().unwrap().to_owned();
    let mut get = |number: u8, answers: &[Value]| {
        client.call_answering("office_crm_get", json!({"instance": id, "id": number}), answers)
    };
    assert_eq!(get(9, &[])["rule"], "ask");
    assert_eq!(get(1, &[json!({"action": "decline"})])["code"], "declined");
    assert_eq!(desk.ledger(), "");
    assert_eq!(get(1, &[yes()])["reply"], "Ann");
    assert_eq!(desk.ledger(), "crm\n");
    desk.vsm(&format!("log {id} --json")).says(0, r#""rule":"ask""#);
}

#[test]
fn a_hundred_rules_over_two_hundred_tools_are_proved_with_little_work() {
    let tools = (0..200).map(|number| format!("effect tool{number}(amount: 0..=900);\n"));
    let rules = (0..100).map(|number| {
        format!("rule rule{number} on tool{number}, tool{} require amount != {number};\n", number + 100)
    });
    let head =
        "machine M; var paid: 0..=9_000 = 0; state S; start -> S; offer *; invariant capped: paid <= 5_000;
        rule cap on * require paid + amount <= 5_000 then { paid += amount; };\n";
    let desk = project(&tools.chain(rules).fold(head.to_owned(), |text, item| text + &item));
    desk.vsm("check office.vsm --work 3000000").says(0, "M is proved");
}
