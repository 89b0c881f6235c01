//! `vsm replay --against`: the calls in a store, as another version of their machine decides them.

use serde_json::{Value, json};

use crate::desk::{Desk, MODERN};
use crate::report_only::{OFFICE, call, enforcing, office, pay, reporting};

/// Each changed call as `change rule arguments`. No host is called, and nothing is written.
fn against(desk: &Desk, new: &str, flags: &str) -> Vec<String> {
    desk.write("new.vsm", new);
    let before = (desk.ledger(), desk.vsm("replay --all").stdout);
    let found = desk.vsm(&format!("replay --against new.vsm --json{flags}")).json();
    assert_eq!((desk.ledger(), desk.vsm("replay --all").stdout), before);
    let mut lines = Vec::new();
    for change in ["newly_refused", "newly_allowed", "newly_asked", "no_longer_asked", "unknown"] {
        for group in found[change].as_array().unwrap() {
            let line = |it: &Value| {
                let last = it["args"].as_object().and_then(|all| all.get("sum").or(all.values().next()));
                format!("{change} {} {}", group["rule"], last.unwrap_or(&it["call"])).replace('"', "")
            };
            lines.extend(group["calls"].as_array().unwrap().iter().map(line));
        }
    }
    lines
}

#[test]
fn changed_calls_are_listed_by_rule_whether_or_not_the_gate_enforced() {
    for serve in [enforcing, reporting] {
        let desk = office(OFFICE);
        let mut client = serve(&desk);
        for sum in [40, 30, 45, 20] {
            pay(&mut client, sum);
        }
        call(&mut client, "look_up", json!({"name": "secret"}));
        call(&mut client, "send", json!({"to": "rival"}));
        assert_eq!(against(&desk, OFFICE, ""), [""; 0]);
        assert_eq!(against(&desk, &OFFICE.replace("100", "60"), ""), ["newly_refused cap 30"]);
        // What is newly allowed counts against the calls after it.
        let looser = OFFICE.replace("100", "120");
        assert_eq!(against(&desk, &looser, ""), ["newly_refused cap 20", "newly_allowed cap 45"]);
        let open = OFFICE.replace("\"secret\" else", "\"\" else");
        assert_eq!(
            against(&desk, &open, ""),
            ["newly_refused no_leak rival", "newly_allowed no_secrets secret"]
        );
        assert_eq!(against(&desk, &OFFICE.replace("sum > 50", "sum > 35"), ""), ["newly_asked cap 40"]);
        let asks_more = OFFICE.replace("require !private", "require !is_blocked(to)");
        assert_eq!(against(&desk, &asks_more, ""), ["unknown null rival"]);
        desk.vsm("replay --against new.vsm")
            .says(0, r#"the host gave no answer for `is_blocked` with {"payee":"rival"}"#);
    }
}

#[test]
fn the_text_names_each_rule_and_says_what_was_assumed() {
    let desk = office(OFFICE);
    let mut client = enforcing(&desk);
    for sum in [40, 30, 45, 20] {
        pay(&mut client, sum);
    }
    desk.write("new.vsm", &OFFICE.replace("100", "120"));
    let printed = desk.vsm("replay --against new.vsm").stdout;
    let stable =
        |word: &str| if word.starts_with("i_") || word.ends_with('Z') { "_" } else { word }.to_owned();
    let printed = printed.split(' ').map(stable).collect::<Vec<_>>().join(" ");
    insta::assert_snapshot!(printed, @r#"
    Newly refused by rule `cap`: 1 call
      _ #8  _  local  pay {"payee":"shop","sum":20}
        Only 5 is left.

    Newly allowed, once refused by rule `cap`: 1 call
      _ #6  _  local  pay {"payee":"shop","sum":45}
        Only 30 is left.

    Office: 5 calls replayed: 1 newly refused, 1 newly allowed, 0 newly asked, 0 no longer asked, 0 unknown.
    The host never got 1 of the calls that this version allows. Each is taken to have succeeded.
    "#);
    desk.write("new.vsm", &OFFICE.replace("machine Office", "machine Shop"));
    desk.vsm("replay --against new.vsm").says(1, "the store has no instance of `Shop`");
    desk.vsm("replay i_0 --against office.vsm").says(1, "no instance `i_0`");
}

#[test]
fn instances_take_their_turns_at_shared_data_in_the_order_of_their_calls() {
    let shared = format!("#[per_session]{OFFICE}");
    for served in [shared.clone(), shared.replace("shared var", "var")] {
        let desk = office(&served);
        let mut clients = [enforcing(&desk), enforcing(&desk)];
        for (turn, sum) in [30, 20, 21, 22].into_iter().enumerate() {
            assert_eq!(pay(&mut clients[turn % 2], sum), "paid");
        }
        let stricter = shared.replace("100", "55");
        assert_eq!(against(&desk, &stricter, ""), ["newly_refused cap 21", "newly_refused cap 22"]);
        let found = desk.vsm("replay --against new.vsm --json").json();
        let second = found["newly_refused"][0]["calls"][1]["instance"].as_str().unwrap();
        assert_eq!(against(&desk, &stricter, &format!(" {second}")), ["newly_refused cap 22"]);
    }
}

#[test]
fn a_refusal_keeps_its_arguments_unless_they_are_long() {
    let locked = OFFICE
        .replace("offer look_up, pay, send;", "offer look_up, pay; offer send: Late; state Late;")
        + "transition wait: Open -> Late;";
    let desk = office(&locked);
    let mut client = enforcing(&desk);
    call(&mut client, "send", json!({"to": "early"}));
    pay(&mut client, 60);
    call(&mut client, "pay", json!({"payee": "x".repeat(20_000), "sum": 500}));
    let changed = against(&desk, &OFFICE.replace("sum > 50", "sum > 90"), "");
    assert_eq!(changed, ["newly_allowed null early", "no_longer_asked cap 60", "unknown null pay"]);
    let id = desk.vsm("instances --json").json()["instance"].as_str().unwrap().to_owned();
    assert!(desk.vsm(&format!("log {id} --json --all")).stdout.len() < 5_000);
    desk.vsm("replay --all").says(0, "ok");
}

#[test]
fn a_new_timer_fires_between_the_recorded_calls() {
    let desk = office(OFFICE);
    for day in 1..=2 {
        let line = format!("office.vsm --gate --clock 2030-01-0{day}T09:00:00Z");
        let mut client = desk.serve_with(&line, MODERN, false);
        for sum in [50, 50 - day] {
            pay(&mut client, sum);
        }
    }
    let daily = format!("{OFFICE} transition reset: Open -> Open after 20h {{ spent = 0; }}");
    assert_eq!(against(&desk, &daily, ""), ["newly_allowed cap 50", "newly_allowed cap 48"]);
    assert_eq!(against(&desk, &daily.replace("20h", "30h"), ""), [""; 0]);
}

#[test]
fn a_failed_call_counts_as_the_new_rules_would_count_it() {
    let desk = office(OFFICE.split_once("rule no_secrets").unwrap().0);
    let hosts = std::fs::read_to_string(desk.path("vsm.toml")).unwrap();
    desk.write("vsm.toml", &hosts.replace("echo record", "exit 1"));
    desk.write("fail", "");
    let mut client = enforcing(&desk);
    pay(&mut client, 10);
    call(&mut client, "look_up", json!({"name": "a"}));
    call(&mut client, "send", json!({"to": "rival"}));
    let new = OFFICE.replace("!is_blocked(payee)", "true");
    assert_eq!(against(&desk, &new, ""), ["newly_refused no_leak rival", "unknown null 10"]);
}
