//! Revisions, keys, owners, timers and consent.

use serde_json::{Value, json};
use tokio::task::JoinSet;
use vsm_engine::driver::{self, Interview, InterviewState, Turn};
use vsm_engine::host::Answer;

use crate::rig::{HOUR, Replica, TILL, World, done, pause, value};

async fn race(replicas: &[Replica], call: Value) -> Vec<Value> {
    let racers = replicas.iter().cycle().take(64).map(|replica| {
        let (replica, call) = (replica.clone(), call.clone());
        async move { replica.call(call).await }
    });
    racers.collect::<JoinSet<_>>().join_all().await
}

#[tokio::test(start_paused = true)]
async fn racing_callers_share_one_instance_and_lose_no_step() {
    let world = World::default();
    let replicas = [world.serve(TILL).await, world.serve(TILL).await];
    let started = race(&replicas, json!({"call": "start", "args": {"id": "a"}})).await;
    let id = started[0]["instance"].as_str().unwrap();
    assert!(started.iter().all(|result| result["instance"] == id));
    assert_eq!(replicas[0].summaries().await.len(), 1);

    let successes = async |extra: Value| {
        let mut call = json!({"instance": id, "call": "add", "args": {"sum": 5}});
        call.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let count = race(&replicas, call).await.iter().filter(|result| result["outcome"] == "ok").count();
        (count, replicas[0].status(id).await["data"]["sent"].as_i64().unwrap())
    };
    assert_eq!(successes(json!({"revision": 1})).await, (1, 5));
    assert_eq!(successes(json!({"request_id": "r"})).await, (64, 10));
    assert_eq!(successes(json!({})).await, (18, 100));
    assert_eq!(replicas[1].history(id).await.matches("ok").count(), 21);
}

#[tokio::test(start_paused = true)]
async fn a_request_id_names_one_call_by_one_caller() {
    let replica = World::default().serve(TILL).await;
    let id = replica.start(json!({"id": "a"})).await;
    let add = async |sum: Value, revision| {
        let call = json!({"instance": id, "call": "add", "args": {"sum": sum}, "request_id": "r", "revision": revision});
        replica.call(call).await
    };
    let first = add(json!(5), 1).await;
    assert_eq!(add(json!(6), 2).await["data"]["sent"], 11);
    assert_eq!(add(json!(5), 1).await, first);
    assert_eq!(add(json!("5.0"), 3).await, first);
}

#[tokio::test(start_paused = true)]
async fn another_caller_learns_nothing_of_an_instance() {
    let replica = World::default().serve(&format!("{TILL} role auditor;")).await;
    let id = replica.start(json!({"id": "a"})).await;
    let as_bob = async |id: &str, role| {
        replica
            .call(json!({"instance": id, "call": "close", "caller": "bob", "role": role}))
            .await
            .to_string()
    };
    assert_eq!(as_bob(&id, "agent").await.replace(&id, "i_0"), as_bob("i_0", "agent").await);
    assert!(as_bob(&id, "stranger").await.contains("unknown_instance"));
    assert!(as_bob(&id, "auditor").await.contains("wrong_role"));
    assert!(as_bob("\0", "agent").await.contains("unknown_instance"));
    let again = replica.call(json!({"call": "start", "args": {"id": "a"}, "caller": "bob"})).await;
    assert_eq!(
        (&again["code"], &again["instance"], &again["data"]),
        (&json!("conflict"), &json!(null), &json!({}))
    );
    assert_eq!(replica.history(&id).await, "ok unknown_instance unknown_instance wrong_role");
}

#[tokio::test(start_paused = true)]
async fn json_too_deep_to_read_back_is_refused() {
    let text = "machine Box; var held: Json; final state A; start(it: Json) -> A { held = it; }";
    let replica = World::default().serve(text).await;
    let nested = |depth| json!({"it": (0..depth).fold(json!(1), |inner, _| json!([inner]))});
    assert_eq!(replica.call(json!({"call": "start", "args": nested(127)})).await["code"], "bad_input");
    let id = replica.start(nested(64)).await;
    assert_eq!(replica.history(&id).await, "ok");
}

#[tokio::test(start_paused = true)]
async fn start_cannot_reset_an_instance() {
    let replica = World::default().serve(TILL).await;
    let id = replica.start(json!({"id": "a"})).await;
    replica.step(&id, "add", json!({"sum": 5})).await;
    assert_eq!(replica.step(&id, "start", json!({"id": "b"})).await["data"], json!({"name": "a", "sent": 5}));
    assert_eq!(replica.history(&id).await, "ok ok wrong_state");
}

#[tokio::test(start_paused = true)]
async fn refusals_of_unreadable_arguments_replay() {
    let text = "machine Big; state A; start -> A; transition put(n: Int): A;";
    let replica = World::default().serve(text).await;
    let id = replica.start(json!({})).await;
    for n in [json!(1e17), json!("x"), json!("x".repeat(9999))] {
        replica.step(&id, "put", json!({"n": n})).await;
    }
    assert_eq!(replica.history(&id).await, "ok bad_input bad_input bad_input");
}

const REMINDERS: &str = "
    machine Reminders;
    query is_awake() -> Bool;
    var count: 0..=9 = 0;
    state Waiting;
    final state Over;
    start -> Waiting;
    transition remind: Waiting after 1h { require count < 9 && is_awake(); count += 1; }
    transition expire: Waiting -> Over after 5h;
    transition poke: Waiting;
    transition renew: Waiting -> Waiting;";

#[tokio::test(start_paused = true)]
async fn a_timer_fires_once_for_each_entry_across_replicas() {
    let world = World::default();
    let id = world.serve(REMINDERS).await.start(json!({})).await;
    let later = [world.serve_at(REMINDERS, Some(HOUR)).await, world.serve_at(REMINDERS, Some(HOUR)).await];
    for replica in &later {
        replica.host.will([value(true)]);
        replica.engine.serve_in_background().await.unwrap();
    }
    pause(2000).await;
    assert_eq!(later[0].summaries().await[0].data.to_string(), r#"{"count":1}"#);
    later[0].step(&id, "poke", json!({})).await;
    later[0].step(&id, "renew", json!({})).await;
    assert_eq!(later[0].history(&id).await, "ok ok ok ok");

    let refusing = world.serve_at(REMINDERS, Some(2 * HOUR)).await;
    refusing.host.will([value(false)]);
    refusing.step(&id, "poke", json!({})).await;
    refusing.step(&id, "poke", json!({})).await;
    let last = world.serve_at(REMINDERS, Some(6 * HOUR)).await;
    assert_eq!(last.step(&id, "poke", json!({})).await["state"], "Over");
    assert_eq!(last.history(&id).await, "ok ok ok ok guard ok ok ok wrong_state");
}

#[tokio::test(start_paused = true)]
async fn a_timer_whose_host_is_down_is_tried_again_later() {
    let world = World::default();
    let id = world.serve(REMINDERS).await.start(json!({})).await;
    let down = world.serve_at(REMINDERS, Some(HOUR)).await;
    down.host.will([Answer::NotSent("down".into())]);
    assert_eq!(down.step(&id, "poke", json!({})).await["outcome"], "ok");
    let up = world.serve_at(REMINDERS, Some(HOUR + 60_000)).await;
    up.host.will([value(true)]);
    assert_eq!(up.status(&id).await["data"]["count"], 1);
}

#[tokio::test(start_paused = true)]
async fn timers_that_never_rest_do_not_lock_callers_out() {
    let text = "machine Spin; state A; state B; final state C; start -> A;
        transition there: A -> B after 0s; transition back: B -> A after 0s; transition stop: any -> C;";
    let replica = World::default().serve(text).await;
    let id = replica.start(json!({})).await;
    assert_eq!(replica.step(&id, "stop", json!({})).await["state"], "C");
}

const QUOTE: &str = r#"
    machine Quote;
    query price() -> 0..=99;
    effect buy(cost: 0..=99, at: Time);
    state Open;
    start -> Open;
    transition order: Open {
        require now() - start_of_time() < 1h;
        if price() > 0 { confirm "Buy?"; }
        run buy(price(), now());
    }
    query start_of_time() -> Time;"#;

/// The error is the interview once the person has said yes.
async fn order(
    replica: &Replica,
    id: &str,
    price: i32,
    state: &InterviewState,
) -> Result<Value, InterviewState> {
    replica.host.will([value("1970-01-01T00:00:00Z"), value(price), value(json!(null))]);
    let mut call = replica.interview(&json!({"instance": id, "call": "order"}));
    *call.state() = state.clone();
    let turn = call.advance().await.unwrap();
    replica.host.forget();
    match turn {
        Turn::Ask(_) => {
            call.hear(driver::Answer::yes());
            Err(call.state().clone())
        }
        Turn::Done(report) => Ok(done(Ok(report))),
    }
}

#[tokio::test(start_paused = true)]
async fn consent_covers_only_what_was_asked() {
    let world = World::default();
    let (replica, soon) = (world.serve(QUOTE).await, world.serve_at(QUOTE, Some(60_000)).await);
    let (id, other) = (replica.start(json!({})).await, replica.start(json!({})).await);
    let ask = async || order(&replica, &id, 5, &InterviewState::default()).await.unwrap_err();
    let code =
        async |replica, price, state| order(replica, &id, price, &state).await.ok().unwrap()["code"].clone();

    assert!(order(&replica, &id, 6, &ask().await).await.is_err(), "the effect's arguments changed");
    assert!(order(&replica, &other, 5, &ask().await).await.is_err(), "another instance");
    let too_late = world.serve_at(QUOTE, Some(HOUR)).await;
    assert_eq!(code(&too_late, 5, ask().await).await, "guard");
    let mut declined = ask().await;
    declined.hear(driver::Answer::Decline);
    assert_eq!(code(&replica, 0, declined).await, "declined");
    assert!(replica.host.keys().is_empty() && too_late.host.keys().is_empty());

    let agreed = ask().await;
    assert_eq!(code(&soon, 5, agreed.clone()).await, Value::Null, "only the time changed");
    assert_eq!(code(&soon, 5, agreed).await, "conflict");
    assert_eq!(soon.history(&id).await, "ok guard declined intent ok conflict");
}
