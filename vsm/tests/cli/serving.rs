//! `vsm serve`, as an MCP client sees it.

use std::fs;

use serde_json::{Value, json};

use crate::desk::{Desk, ERAS, EXPENSE, MODERN, accept, answered, content, wait_until, yes};

#[test]
fn tools_carry_every_bound_and_doc_comment() {
    let tools = Desk::new().serve(MODERN, false).request("tools/list", json!({}));
    insta::assert_snapshot!(format!("{:#}", tools["result"]["tools"]));
}

#[test]
fn refusals_say_what_was_wrong_and_show_nothing_hidden() {
    let desk = Desk::new();
    let mut client = desk.serve("2025-11-25", false);
    let id = desk.approved(&mut client, "a");
    let other = client.start("b");
    let calls = [
        ("expense_ask", json!({"instance": other, "sum": 1.005, "purpose": "Fun", "extra": 1})),
        ("expense_ask", json!({"sum": 1, "revision": "new"})),
        ("expense_ask", json!({"instance": "nothing", "sum": 1})),
        ("expense_pay", json!({"instance": other})),
        ("expense_pay", json!({"instance": id})),
        ("expense_pay", json!({"instance": id, "revision": "2"})),
        ("expense_pay", json!({"instance": id, "revision": 3})),
        ("expense_name_payee", json!({"instance": other, "payee": {"name": "Eve"}})),
        ("vsm_status", json!({"instance": id})),
    ];
    let results = calls.map(|(tool, arguments)| client.call(tool, arguments).to_string()).join("\n");
    let (_, link) = results.split_once("can answer at ").unwrap();
    let (origin, question) = link[..link.find(',').unwrap()].split_once("/inbox/").unwrap();
    let results = results.replace(origin, "ORIGIN").replace(question, "QUESTION");
    insta::assert_snapshot!(results.replace(&id, "ID").replace(&other, "OTHER"));
    assert_eq!(desk.ledger(), "");
    for tool in ["expense_approve", "expense_lapse", "expense_nothing", "other"] {
        let call = json!({"name": tool, "arguments": {"instance": id}});
        assert_eq!(client.request("tools/call", call)["error"]["code"], -32602);
    }
}

#[test]
fn only_a_yes_is_consent() {
    for era in ERAS {
        let desk = Desk::new();
        let mut client = desk.serve(era, true);
        let pay = json!({"instance": desk.approved(&mut client, "a"), "revision": 3});
        let refusals = [
            (vec![json!({"action": "decline"})], "declined"),
            (vec![accept(json!({"confirm": false}))], "declined"),
            (vec![json!({"action": "cancel", "content": {"confirm": true}})], "cancelled"),
            (vec![accept(json!({})), json!({"action": "accept"})], "unusable"),
            (vec![accept(json!({"confirm": 1})), accept(json!({"confirm": "no"}))], "unusable"),
        ];
        for (answers, person) in refusals {
            let result = client.call_answering("expense_pay", pay.clone(), &answers);
            assert_eq!((&result["code"], &result["person"]), (&json!("declined"), &json!(person)), "{era}");
        }
        assert_eq!(desk.ledger(), "");
        assert_eq!(client.call_answering("expense_pay", pay.clone(), &[yes()])["reply"], "R-1");
        assert_eq!(client.call("expense_pay", pay)["code"], "conflict");
        assert_eq!(desk.ledger().lines().count(), 1);
        assert_eq!(client.forms[0]["message"], "Pay 12.50?");
        assert_eq!(client.forms[0]["requestedSchema"]["required"], json!(["confirm"]));
    }
}

#[test]
fn a_sealed_round_works_once_on_any_server_and_for_no_other_call() {
    let desk = Desk::new();
    let mut client = desk.serve(MODERN, true);
    let [call, other] = ["a", "b"].map(|claim| {
        json!({"name": "expense_pay", "arguments": {"instance": desk.approved(&mut client, claim), "revision": 3}})
    });
    let round = client.request("tools/call", call.clone());
    let agreed = answered(&call, &round, &yes());
    let mut client = desk.serve(MODERN, true);

    let (mut altered, mut unsealed) = (agreed.clone(), agreed.clone());
    altered["requestState"] =
        agreed["requestState"].as_str().unwrap().chars().rev().collect::<String>().into();
    for forged in [altered, answered(&other, &round, &yes())] {
        assert_eq!(client.request("tools/call", forged)["error"]["code"], -32602);
    }
    unsealed.as_object_mut().unwrap().remove("requestState");
    assert_eq!(client.request("tools/call", unsealed)["result"]["resultType"], "input_required");
    assert_eq!(desk.ledger(), "");

    // A rejection leaves the revision as it was, so only the ticket stops the second use.
    desk.write("reject", "");
    assert_eq!(content(&client.request("tools/call", agreed.clone()))["code"], "effect_failed");
    assert_eq!(content(&client.request("tools/call", agreed))["person"], "replayed");
    assert_eq!(desk.ledger().lines().count(), 1);
}

#[test]
fn the_person_gives_the_arguments_of_their_own_steps() {
    for era in ERAS {
        let desk = Desk::new();
        let mut client = desk.serve(era, true);
        let instance = json!({"instance": client.start("a")});
        let answers = [
            accept(json!({"payee.name": "Zoë", "payee.age": 3})),
            accept(json!({})),
            accept(json!({"payee.name": "Zoë", "payee.age": "30", "copies": "[1]"})),
        ];
        let named = client.call_answering("expense_name_payee", instance.clone(), &answers);
        assert_eq!(named["reply"], json!({"name": "Zoë", "age": 30}));
        assert_eq!(client.call("expense_sign", instance.clone())["code"], "awaiting_person");
        assert_eq!(client.call_answering("expense_close", instance, &[yes()])["state"], "Closed");
        let forms: Vec<_> = client
            .forms
            .iter()
            .map(|form| format!("{} {}", form["message"], form["requestedSchema"]))
            .collect();
        insta::allow_duplicates!(insta::assert_snapshot!("forms", forms.join("\n")));
    }
}

#[test]
fn an_old_instance_keeps_a_transition_that_the_tools_have_lost() {
    let desk = Desk::new();
    let old = desk.serve(MODERN, true).start("a");
    desk.write("expense.vsm", &EXPENSE.replace("transition ask(", "transition request("));
    let mut client = desk.serve_with("expense.vsm --keep-old-versions", MODERN, true);
    assert_eq!(client.call("expense_request", json!({"instance": old, "sum": 1}))["code"], "unknown_call");
    assert_eq!(client.call("expense_ask", json!({"instance": old, "sum": 1}))["state"], "Asked");
    let call = json!({"name": "expense_ask", "arguments": {"instance": client.start("b"), "sum": 1}});
    assert_eq!(client.request("tools/call", call)["error"]["code"], -32602);
}

#[test]
fn a_timer_fires_after_a_restart_but_not_on_another_projects_server() {
    let desk = Desk::new();
    let mut client = desk.serve_with("expense.vsm --clock 2026-01-01T00:00:00Z", MODERN, false);
    let id = client.start("a");
    client.call("expense_ask", json!({"instance": id, "sum": 1}));
    drop(client);
    fs::copy(desk.path("vsm.toml"), desk.path("other.toml")).unwrap();
    desk.serve_with("expense.vsm --config other.toml --clock 2027-01-01T00:00:00Z", MODERN, false).start("b");
    desk.vsm("instances --state Asked").says(0, &id);

    let _idle = desk.serve_with("expense.vsm --clock 2026-01-03T00:00:00Z", MODERN, false);
    wait_until(|| desk.vsm("instances --state Open").stdout.contains(&id));
}

#[test]
fn stopping_waits_for_the_effect_under_way() {
    for is_signalled in [true, false] {
        let desk = Desk::new();
        let mut client = desk.serve_with("expense.vsm --log-format json", "2025-11-25", true);
        let id = desk.approved(&mut client, "a");
        desk.begin_payment(&mut client, &id);
        let log = || fs::read_to_string(desk.path("log")).unwrap();
        if !is_signalled {
            client.input = None;
        }
        desk.command("sh").args(["-c", &format!("kill {}", client.child.id())]).status().unwrap();
        wait_until(|| log().contains("stopping"));
        desk.remove("hold");
        assert!(client.child.wait().unwrap().success());
        assert_eq!(desk.vsm("instances --json").json()["data"]["paid"], 12.5);

        let lines: Vec<Value> = log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let paid = lines.iter().find(|line| line["call"] == "pay" && line["outcome"] == "ok").unwrap();
        assert_eq!((&paid["span"]["otel.name"], &paid["instance"]), (&json!("Expense.pay"), &json!(id)));
    }
}

#[test]
fn start_up_shows_the_settings_or_what_is_in_the_way() {
    let desk = Desk::new();
    let started = desk.vsm("serve expense.vsm --store sqlite:my.db");
    let settings = &started.stderr[started.stderr.find("{\"mcpServers").unwrap()..];
    let settings: Value = serde_json::from_str(settings).unwrap();
    let folder = desk.path("").canonicalize().unwrap().display().to_string();
    let words =
        json!(["serve", format!("{folder}/expense.vsm"), "--store", format!("sqlite:{folder}/my.db")]);
    assert_eq!(
        (started.status, &*started.stdout, &settings["mcpServers"]["expense"]["args"]),
        (0, "", &words)
    );

    let machine = |name: &str, step: &str| {
        format!("machine {name}; state A; final state B; start -> A; transition {step}: A -> B;")
    };
    desk.write("long.vsm", &machine("Long", &"a".repeat(60)));
    desk.write("own.vsm", &machine("Vsm", "status"));
    desk.write("one.vsm", &machine("HTTPProxy", "go"));
    desk.write("two.vsm", &machine("Http", "proxy_go"));
    desk.write("twin.vsm", &machine("Http", "stop"));
    desk.write("refuted.vsm", &EXPENSE.replace("paid + sum <= 500 else", "true else"));
    for (line, words) in [
        ("long.vsm", "longer than 64"),
        ("own.vsm", "both be the tool `vsm_status`"),
        ("one.vsm two.vsm", "both be the tool `http_proxy_go`"),
        ("two.vsm twin.vsm", "two machines are called `Http`"),
        ("refuted.vsm --allow-unproved", "refuted"),
        ("one.vsm --store sqlite:vsm.toml", "damaged"),
    ] {
        desk.vsm(&format!("serve {line}")).says(1, words);
    }
}
