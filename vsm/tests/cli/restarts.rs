//! What a later process may do to an instance when its bindings, clock or source differ from the first's.

use std::fs;

use serde_json::{Value, json};

use crate::desk::{Client, Desk, wait_until};
use crate::support::{Finished, finish};

const PAY: &str = "machine M; role boss; effect pay(); state A; state B; start -> A;
    transition go: A -> B { run pay(); } transition note: A | B by boss;";

/// The first payment kills the server that sent it.
const FATAL: &str = r#"
[host.pay]
command = ["sh", "-c", "echo ${BANK_TOKEN} >> ledger; [ -e died ] || { : > died; kill -9 $PPID; }"]
"#;

fn project(machine: &str, bindings: &str) -> Desk {
    let desk = Desk::new();
    desk.write("m.vsm", machine);
    desk.write("vsm.toml", bindings);
    desk
}

fn serve(desk: &Desk, line: &str) -> Client {
    desk.serve_with(line, "2025-11-25", false)
}

fn start(client: &mut Client, arguments: Value) -> String {
    client.call("m_start", arguments)["instance"].as_str().unwrap().to_owned()
}

fn crash(desk: &Desk, line: &str) -> String {
    let mut client = serve(desk, line);
    let id = start(&mut client, json!({}));
    client.send("tools/call", json!({"name": "m_go", "arguments": {"instance": id, "revision": 1}}));
    wait_until(|| client.child.try_wait().unwrap().is_some());
    id
}

fn fire_without_token(desk: &Desk, line: &str) -> Finished {
    let mut command = desk.command(env!("CARGO_BIN_EXE_vsm"));
    finish(command.env_remove("BANK_TOKEN").arg("fire").args(line.split(' ')), "")
}

fn reaches(client: &mut Client, id: &str, state: &str) {
    wait_until(|| client.call("vsm_status", json!({"instance": id}))["state"] == state);
}

#[test]
fn an_effect_that_became_idempotent_after_the_crash_stays_in_doubt() {
    let desk = project(PAY, FATAL);
    let id = crash(&desk, "m.vsm");
    desk.write("vsm.toml", &format!("{FATAL}idempotent = true"));
    assert!(serve(&desk, "m.vsm").call("vsm_status", json!({"instance": id}))["in_doubt"].is_string());
    assert_eq!(desk.ledger().lines().count(), 1);
    desk.vsm(&format!("resolve {id} --err -no")).says(0, "effect_failed");
}

#[test]
fn a_replica_sends_an_effect_again_and_another_project_does_not() {
    let bindings = format!("{FATAL}idempotent = true");
    for store in ["", " --store sqlite:replicas.db"] {
        let desk = project(PAY, &bindings);
        fs::create_dir(desk.path("other")).unwrap();
        for (name, text) in [("other/m.vsm", PAY), ("other/vsm.toml", &bindings), ("other/died", "")] {
            desk.write(name, text);
        }
        let id = crash(&desk, &format!("m.vsm{store}"));
        let mut other = serve(&desk, &format!("other/m.vsm{store}"));
        if store.is_empty() {
            assert_eq!(
                other.call("m_go", json!({"instance": id, "revision": 1}))["code"],
                "unknown_instance"
            );
            let _own = serve(&desk, "other/../m.vsm");
            wait_until(|| desk.ledger().lines().count() == 2);
        } else {
            reaches(&mut other, &id, "B");
        }
        assert_eq!(desk.path("other/ledger").exists(), !store.is_empty());
    }
}

#[test]
fn a_broken_binding_leaves_an_effect_to_be_recovered() {
    let desk = project(PAY, &format!("{FATAL}idempotent = true"));
    let id = crash(&desk, "m.vsm");
    fire_without_token(&desk, &format!("{id} note")).says(1, "busy");
    reaches(&mut serve(&desk, "m.vsm"), &id, "B");
}

#[test]
fn a_broken_binding_lets_nothing_overtake_a_timer() {
    let machine = "machine M; role boss; effect tell(); state A; final state Expired; final state Approved;
        start -> A; transition expire: A -> Expired after 1h { run tell(); }
        transition approve: A -> Approved by boss;";
    let desk = project(machine, "[host.tell]\ncommand = ['echo', '${BANK_TOKEN}']");
    let id = start(&mut serve(&desk, "m.vsm --clock 2020-01-01T00:00:00Z"), json!({}));
    for transition in ["approve", "expire", "approve"] {
        let refused = fire_without_token(&desk, &format!("{id} {transition} --clock 2020-01-02T00:00:00Z"));
        refused.says(1, "BANK_TOKEN");
        assert_eq!(refused.json()["code"], "busy");
    }
    assert_eq!(
        desk.vsm(&format!("fire {id} approve --clock 2020-01-02T00:00:00Z")).json()["state"],
        "Expired"
    );
}

#[test]
fn an_answer_outside_its_type_is_not_quoted_beside_hidden_data() {
    let machine = r#"machine M; query peek() -> Text(1..=4); effect mint() -> Text(1..=4);
        #[hidden] var code: Text = ""; state A; start -> A;
        transition look: A { code = peek(); } transition make: A { let new = run mint(); code = new; }"#;
    let desk = project(machine, "[host.'*']\ncommand = ['echo', 'TOPSECRET']");
    let mut client = serve(&desk, "m.vsm");
    let id = start(&mut client, json!({}));
    for (tool, code) in [("m_look", "host_error"), ("m_make", "in_doubt"), ("m_look", "in_doubt")] {
        let result = client.call(tool, json!({"instance": id, "revision": 1}));
        assert!(result["code"] == code && !result.to_string().contains("TOPSECRET"), "{result}");
    }
    desk.vsm(&format!("log {id}")).says(0, "TOPSECRET");
}

#[test]
fn a_key_survives_renaming_its_variables_and_the_case_of_a_uuid() {
    let desk = project("", "");
    let uuid = "6f9619ff-8b86-4011-b42d-00c04fc964ff";
    let versions =
        [("account", "day", uuid), ("user_id", "day", &uuid.to_uppercase()), ("zed", "on_day", uuid)];
    let ids = versions.map(|(who, when, uuid)| {
        let machine = format!(
            "machine M; #[key] var {who}: Uuid; #[key] var {when}: Date; final state A;
            start(a: Uuid, d: Date) -> A {{ {who} = a; {when} = d; }}"
        );
        desk.write("m.vsm", &machine);
        start(&mut serve(&desk, "m.vsm"), json!({"a": uuid, "d": "2026-01-01"}))
    });
    assert!(ids[0] == ids[1] && ids[1] == ids[2], "{ids:?}");
}

#[test]
fn an_instance_keeps_to_the_clock_that_it_was_served_under() {
    let machine = "machine M; role boss; state A; final state Expired; start -> A;
        transition expire: A -> Expired after 48h; transition note: A by boss;";
    let desk = project(machine, "");
    let real = start(&mut serve(&desk, "m.vsm"), json!({}));
    let trial = start(&mut serve(&desk, "m.vsm --clock 2020-01-01T00:00:00Z"), json!({}));
    desk.vsm(&format!("fire {trial} note")).says(0, r#""state":"A""#);
    let _later = serve(&desk, "m.vsm --clock 8000-01-01T00:00:00Z");
    wait_until(|| desk.vsm("instances --state Expired").stdout.contains(&trial));
    assert!(desk.vsm("instances --state A").stdout.contains(&real));
}

#[test]
fn entering_a_state_again_at_the_same_time_rearms_its_timer() {
    let machine = "machine M; var n: 0..=3 = 0; state A; start -> A;
        transition tick: A after 0s { require n < 3; n += 1; } transition again: A -> A; transition stay: A;";
    let desk = project(machine, "");
    let mut client = serve(&desk, "m.vsm --clock 2020-01-01T00:00:00Z");
    let id = start(&mut client, json!({}));
    for (tool, count) in [("m_stay", 1), ("m_again", 2)] {
        client.call(tool, json!({"instance": id}));
        assert_eq!(client.call("vsm_status", json!({"instance": id}))["data"]["n"], count);
    }
}
