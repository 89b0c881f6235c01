//! Who may read hidden data, and a host's own words.

use serde_json::json;
use vsm_engine::host::Answer::{Failed, Rejected};

use crate::rig::{World, value};

const MAIL: &str = r#"
    machine Mail;
    role auditor;
    struct Header { subject: Text }
    query fetch() -> Text;
    query header() -> Header;
    query size() -> 0..=9;
    effect send() -> Text;
    effect store(key: 0..=9);
    #[hidden] var code: 0..=9 = 7;
    var has_read: Bool = false;
    state Open;
    start -> Open;
    transition peek: Open { reply fetch(); }
    transition relay: Open { let result = run send(); reply result; }
    transition read: Open { let text = fetch(); has_read = true; reply text; }
    transition subject: Open { reply header().subject; }
    transition narrowed: Open { reply header(); }
    transition branch(all: Bool = false): Open { let text = fetch(); if all { reply text; } else { reply "no"; } }
    transition file: Open { run store(code); }
    transition caught: Open { run send() catch error { goto self; }; has_read = true; }
    transition passed: Open { run send() catch error { reply error; goto self; }; has_read = true; reply 1; }
    transition measure: Open { reply size(); }
    transition forward: Open { let receipt = run send(); has_read = true; reply receipt; }"#;

#[tokio::test(start_paused = true)]
async fn a_hosts_words_reach_the_agent_only_where_its_answer_would_have_done_so_unnoted() {
    let words = || "the password is tulip".to_owned();
    let cases = [
        ("peek", Failed(words()), true),
        ("relay", Failed(words()), true),
        ("read", Failed(words()), false),
        ("subject", Failed(words()), false),
        ("narrowed", Rejected(words()), false),
        ("branch", Failed(words()), false),
        ("file", Failed(words()), false),
        ("caught", Rejected(words()), false),
        ("passed", Rejected(words()), true),
        ("measure", value(words()), false),
        ("forward", Rejected(words()), false),
        ("forward", Failed(words()), false),
    ];
    for (call, answer, is_quoted) in cases {
        let world = World::default();
        let replica = world.serve(MAIL).await;
        let id = replica.start(json!({})).await;
        replica.host.will([answer]);
        let seen = format!("{} {}", replica.step(&id, call, json!({})).await, replica.status(&id).await);
        assert_eq!(seen.contains("tulip"), is_quoted, "{call}: {seen}");
        assert!(world.dump(&id).await.contains("tulip"), "{call}: an operator cannot read it");
    }
}

#[tokio::test(start_paused = true)]
async fn hidden_data_is_shown_only_to_the_host_and_declared_roles() {
    let replica = World::default().serve(MAIL).await;
    let id = replica.start(json!({})).await;
    for (role, is_shown) in
        [("agent", false), ("user", false), ("admin", false), ("host", true), ("auditor", true)]
    {
        let result = replica.call(json!({"instance": id, "call": "absent", "role": role})).await;
        assert_eq!(result["data"].get("code").is_some(), is_shown, "{role}");
    }
}
