//! Open maps and sets, which are stored by key.

use std::sync::Arc;

use serde_json::{Value, json};
use vsm_engine::host::Answer;
use vsm_engine::operations::KeySelection;
use vsm_engine::store::Store;

use crate::rig::{HOUR, Replica, World, admission, value};
use crate::versions::migrate;

const LEDGER: &str = r#"
    machine Ledger;
    type Name = Text(1..=5000);
    var owed: Map<Name, 0..=100> = [0; Name];
    var total: 0..=100_000 = 0;
    var paid: Set<Name> = [];
    var recent: Map<Name, Tally<1..=100, 1h>> = [[]; Name];
    invariant adds_up: owed.values().sum(|it| it) == total;
    effect send(to: Name) -> Name;
    state Open;
    final state Closed;
    start -> Open { paid.insert("nobody"); }
    transition owe(to: Name, sum: 1..=100): Open {
        require owed[to] + sum <= 100 && total + sum <= 100_000;
        owed[to] += sum;
        total += sum;
        reply owed[to];
    }
    transition forgive: Open { owed.clear(); total = 0; }
    transition pay(to: Name): Open { require !paid.contains(to); run send(to); paid.insert(to); }
    transition pay_whoever: Open { let to = run send("x"); paid.insert(to); }
    transition mark(to: Name): Open { paid.insert(to); }
    transition tip(to: Name): Open { require recent[to].count() < 2; recent[to].add(1); }
    transition close: Open -> Closed { require owed["boss"] == 0; }"#;

async fn counts(replica: &Replica) -> Value {
    replica.summaries().await.remove(0).keys.into_iter().collect()
}

async fn owe(replica: &Replica, id: &str, to: &str, sum: u8) -> Value {
    replica.step(id, "owe", json!({"to": to, "sum": sum})).await
}

#[tokio::test(start_paused = true)]
async fn a_step_reads_and_writes_only_its_own_keys() {
    let world = World::default();
    let (replica, other) = (world.serve(LEDGER).await, world.serve(LEDGER).await);
    let id = replica.start(json!({})).await;
    for number in 0..300 {
        owe(&replica, &id, &number.to_string(), 1).await;
    }
    // The first replica's copy of the instance is now out of date.
    assert_eq!(owe(&other, &id, "7", 60).await["reply"], 61);
    assert_eq!(owe(&replica, &id, "7", 60).await["code"], "guard");
    let before = replica.link.item_counts();
    let result = owe(&replica, &id, &"long".repeat(1000), 5).await;
    assert_eq!(replica.link.item_counts(), [before[0] + 1, before[1] + 1]);
    assert_eq!(result["data"], json!({"total": 365}));
    assert!(world.store.load(&id).await.unwrap().unwrap().body.len() < 600);
    assert_eq!(counts(&replica).await, json!({"owed": 301, "paid": 1}));
    assert!(replica.history(&id).await.starts_with("ok ok"));
}

#[tokio::test(start_paused = true)]
async fn a_clear_visits_no_key_and_its_items_are_deleted_later() {
    let world = World::default();
    let replica = world.serve(LEDGER).await;
    let id = replica.start(json!({})).await;
    for number in 0..300 {
        owe(&replica, &id, &number.to_string(), 100).await;
    }
    let body: Value = serde_json::from_str(&world.store.load(&id).await.unwrap().unwrap().body).unwrap();
    let (collection, before) =
        (body["collections"]["owed"]["id"].as_str().unwrap(), replica.link.item_counts());
    assert_eq!(replica.step(&id, "forgive", json!({})).await["outcome"], "ok");
    assert_eq!(replica.link.item_counts(), before);
    assert_eq!(owe(&replica, &id, "7", 100).await["reply"], 100);
    assert!(!world.store.items(collection, "").await.unwrap().is_empty());
    replica.engine.delete_dropped_items().await.unwrap();
    assert!(world.store.items(collection, "").await.unwrap().is_empty());
    assert_eq!(owe(&replica, &id, "7", 1).await["code"], "guard");
    replica.history(&id).await;
}

#[tokio::test(start_paused = true)]
async fn next_reads_the_keys_that_the_machine_names() {
    let replica = World::default().serve(LEDGER).await;
    let id = replica.start(json!({})).await;
    let offers_close =
        |result: Value| result["next"].as_array().unwrap().iter().any(|it| it["call"] == "close");
    assert!(offers_close(replica.status(&id).await));
    assert!(!offers_close(owe(&replica, &id, "boss", 5).await));
    assert!(!offers_close(replica.status(&id).await));
}

#[tokio::test(start_paused = true)]
async fn an_effect_holds_its_own_keys_or_all_that_its_answer_could_name() {
    let replica = World::default().serve(LEDGER).await;
    let id = replica.start(json!({})).await;
    let call = |call, to| json!({"instance": id, "call": call, "args": {"to": to}});
    let (answer, paying) = replica.slow_call(call("pay", "ann")).await;
    assert_eq!(replica.call(call("mark", "ann")).await["code"], "busy");
    assert_eq!(replica.call(call("mark", "bob")).await["outcome"], "ok");
    assert_eq!(replica.step(&id, "pay_whoever", json!({})).await["code"], "busy");
    replica.host.will([value("r")]);
    assert_eq!(replica.call(call("pay", "cy")).await["outcome"], "ok");
    answer.send(Answer::Unknown("lost".into())).unwrap();
    assert_eq!(paying.await.unwrap()["code"], "in_doubt");
    assert_eq!(replica.call(call("mark", "ann")).await["code"], "in_doubt");
    assert_eq!(replica.resolve(&id, Ok(json!("r")), false).await.unwrap()["outcome"], "ok");
    assert_eq!(replica.call(call("pay", "ann")).await["code"], "guard");

    let (answer, paying) = replica.slow_call(json!({"instance": id, "call": "pay_whoever"})).await;
    assert_eq!(replica.call(call("pay", "di")).await["code"], "busy");
    answer.send(value("di")).unwrap();
    assert_eq!(paying.await.unwrap()["outcome"], "ok");
    assert_eq!(replica.call(call("pay", "di")).await["code"], "guard");
    replica.history(&id).await;
}

#[tokio::test(start_paused = true)]
async fn without_a_proof_every_key_is_checked_by_an_operator_too() {
    const CAPS: &str = r#"
        machine Caps;
        var used: Map<Text, 0..=9> = [0; Text];
        var cap: 0..=9 = 9;
        invariant capped: Text.all(|it| used[it] <= cap);
        state Open;
        start -> Open;
        transition take(key: Text, sum: 0..=9): Open { used[key] = sum; }
        transition lower(to: 0..=9): Open { cap = to; }"#;
    let world = World { is_unproved: true, ..World::default() };
    let replica = world.serve(CAPS).await;
    let id = replica.start(json!({})).await;
    replica.step(&id, "take", json!({"key": "a", "sum": 5})).await;
    for replica in [world.serve(CAPS).await, world.operator().await] {
        assert_eq!(replica.step(&id, "lower", json!({"to": 4})).await["outcome"], "fault");
    }
    assert_eq!(replica.step(&id, "lower", json!({"to": 5})).await["outcome"], "ok");
    assert_eq!(replica.history(&id).await, "ok ok fault fault ok");
}

#[tokio::test(start_paused = true)]
async fn keys_and_totals_are_carried_to_a_new_version() {
    let world = World::default();
    let old = world.serve(LEDGER).await;
    let id = old.start(json!({})).await;
    owe(&old, &id, "ann", 70).await;
    for _ in 0..2 {
        old.step(&id, "tip", json!({"to": "ann"})).await;
    }
    let left = async |text: &str| world.serve(text).await.engine.rollouts().next().unwrap().left;
    assert_eq!(left(&LEDGER.replace("Map<Name, 0..=100>", "Map<Name, 0..=50>")).await, 1);
    assert_eq!(left(&LEDGER.replace("[0; Name]", "[1; Name]").replace("invariant adds_up", "// ")).await, 1);
    let renamed = LEDGER.replace("owed", "due").replace(
        "var total",
        "invariant few: due.values().sum(|it| if it > 0 { 1 } else { 0 }) <= 1; var total",
    );
    assert_eq!(left(&renamed).await, 1);
    let mapping =
        vsm_engine::engine::Mapping { renames: [("owed".into(), "due".into())].into(), ..Default::default() };
    migrate(&world.operator().await, &id, &renamed, &mapping, false).await;
    let new = world.serve(&renamed).await;
    assert_eq!(owe(&new, &id, "ann", 30).await["reply"], 100);
    assert_eq!(owe(&new, &id, "bob", 1).await["outcome"], "fault");
    assert_eq!(new.step(&id, "tip", json!({"to": "ann"})).await["code"], "guard");
    assert_eq!(counts(&new).await, json!({"due": 1, "paid": 1, "recent": 1}));
    new.history(&id).await;
}

#[tokio::test(start_paused = true)]
async fn lapsed_keys_can_always_go_and_others_only_within_the_proof() {
    let world = World::default();
    let (early, late) = (world.serve(LEDGER).await, world.serve_at(LEDGER, Some(HOUR)).await);
    let id = early.start(json!({})).await;
    owe(&early, &id, "ann", 70).await;
    early.step(&id, "tip", json!({"to": "ann"})).await;
    let engine = world.operator().await.engine;
    assert_eq!(engine.prune_lapsed_keys(&id, false).await.unwrap(), 0);
    late.step(&id, "tip", json!({"to": "bob"})).await;
    assert_eq!(engine.prune_lapsed_keys(&id, false).await.unwrap(), 1);

    let prune = async |engine: &Arc<vsm_engine::engine::Engine>, variable, selection| {
        engine.prune_keys((&id, variable), &selection, admission, false).await.map_err(|it| it.to_string())
    };
    assert!(
        prune(&engine, "owed", KeySelection::Named(vec!["ann".into()]))
            .await
            .unwrap_err()
            .contains("`adds_up`")
    );
    assert!(prune(&engine, "total", KeySelection::UnchangedSince(0)).await.unwrap_err().contains("`paid`"));
    assert_eq!(prune(&engine, "paid", KeySelection::UnchangedSince(0)).await, Ok(0));
    assert_eq!(prune(&engine, "paid", KeySelection::UnchangedSince(i64::MAX)).await, Ok(1));
    assert_eq!(counts(&late).await, json!({"owed": 1, "recent": 1}));
    assert_eq!(late.history(&id).await, "ok ok ok ok migration migration");
}
