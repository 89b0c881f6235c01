//! An effect runs once, or the instance says that nobody knows.

use serde_json::{Value, json};
use vsm_engine::host::Answer::{self, NotSent, Rejected, Unknown};

use crate::rig::{Fault, Replica, TILL, World, pause, value};

async fn till() -> (World, Replica, String) {
    let world = World::default();
    let replica = world.serve(TILL).await;
    let id = replica.start(json!({"id": "a"})).await;
    (world, replica, id)
}

async fn pay(replica: &Replica, id: &str) -> Value {
    replica.call(json!({"instance": id, "call": "pay", "args": {"sum": 10}, "request_id": "slow"})).await
}

#[tokio::test(start_paused = true)]
async fn each_run_of_answers_has_its_ending() {
    let (lost, refused, unsent) = (Unknown("lost".into()), Rejected("no".into()), NotSent("closed".into()));
    let cases: [(bool, Vec<Answer>, &str); 11] = [
        (false, vec![value("R")], "ok intent ok"),
        (false, vec![refused.clone()], "ok intent effect_failed"),
        (false, vec![unsent.clone()], "ok intent host_error"),
        (false, vec![lost.clone()], "ok intent doubt"),
        (true, vec![value("far too long a receipt")], "ok intent doubt"),
        (true, vec![lost.clone(), unsent.clone(), value("R")], "ok intent ok"),
        (true, vec![unsent.clone(), refused.clone()], "ok intent effect_failed"),
        (true, vec![lost.clone(), refused], "ok intent doubt"),
        (true, vec![unsent.clone(); 5], "ok intent host_error"),
        (true, [vec![lost.clone()], vec![unsent; 4]].concat(), "ok intent doubt"),
        (true, vec![lost; 5], "ok intent doubt"),
    ];
    for (is_idempotent, answers, expected) in cases {
        let (_, replica, id) = till().await;
        *replica.host.is_idempotent.lock().unwrap() = is_idempotent;
        replica.host.will(answers.clone());
        let result = pay(&replica, &id).await;
        assert_eq!(replica.history(&id).await, expected, "{answers:?}");
        assert_eq!(result["code"] == "in_doubt", expected.ends_with("doubt"));
        assert_eq!(result["data"]["sent"], if expected.ends_with("ok") { 10 } else { 0 });
        let keys = replica.host.keys();
        assert_eq!(keys, vec![keys[0].clone(); answers.len()]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_hangs_or_panics_leaves_a_doubt_that_resolve_settles() {
    for panics in [false, true] {
        let (_, replica, id) = till().await;
        let (answer, paying) = replica.slow_payment(&id).await;
        let _hanging = (!panics).then_some(answer);
        assert_eq!(paying.await.unwrap()["code"], "in_doubt");
        assert_eq!(replica.step(&id, "close", json!({})).await["next"], json!([]));
        assert!(replica.resolve(&id, Ok(json!(7)), false).await.unwrap_err().contains("expected text"));
        assert_eq!(replica.resolve(&id, Ok(json!("R")), false).await.unwrap()["data"]["sent"], 10);
        assert!(replica.resolve(&id, Err("again"), false).await.unwrap_err().contains("no effect in doubt"));
        assert_eq!(pay(&replica, &id).await["reply"], "R");
        assert_eq!(replica.history(&id).await, "ok intent doubt in_doubt ok");
    }
}

#[tokio::test(start_paused = true)]
async fn a_live_sender_is_busy_and_outlives_its_caller() {
    let (world, first, id) = till().await;
    let second = world.serve(TILL).await;
    second.engine.serve_in_background().await.unwrap();
    let (answer, paying) = first.slow_payment(&id).await;
    paying.abort();
    pause(1000).await;
    for replica in [&first, &second] {
        assert_eq!(pay(replica, &id).await["code"], "busy");
        assert!(replica.status(&id).await["busy"].is_string());
    }
    assert!(second.resolve(&id, Err("impatient"), false).await.unwrap_err().contains("still waiting"));
    let closing = tokio::spawn(async move { first.engine.close().await });
    pause(1000).await;
    assert!(!closing.is_finished());
    answer.send(value("R")).unwrap();
    closing.await.unwrap();
    assert_eq!(pay(&second, &id).await["reply"], "R");
    assert_eq!(second.history(&id).await, "ok intent busy busy ok");
}

#[tokio::test(start_paused = true)]
async fn a_sender_taken_for_dead_may_still_bring_the_outcome() {
    let (world, first, id) = till().await;
    let second = world.serve(TILL).await;
    let (answer, paying) = first.slow_payment(&id).await;
    first.link.cut();
    assert_eq!(pay(&second, &id).await["code"], "in_doubt");
    answer.send(value("R")).unwrap();
    assert!(paying.await.unwrap()["error"].as_str().unwrap().contains("do not repeat"));
    first.link.will([]);
    pause(2000).await;
    assert_eq!(second.history(&id).await, "ok intent doubt in_doubt ok");
    assert!(second.host.keys().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_effect_is_taken_over_with_its_key() {
    for (again, expected) in [(value("R"), "ok"), (Rejected("rate limit".into()), "doubt")] {
        let (world, first, id) = till().await;
        let second = world.serve(TILL).await;
        for replica in [&first, &second] {
            *replica.host.is_idempotent.lock().unwrap() = true;
        }
        second.host.will([again]);
        let (answer, paying) = first.slow_payment(&id).await;
        first.link.cut();
        second.engine.serve_in_background().await.unwrap();
        pause(1000).await;
        assert_eq!(second.host.keys(), first.host.keys());

        // The first attempt's rejection says nothing about the second.
        first.link.will([]);
        answer.send(Rejected("late".into())).unwrap();
        assert_eq!(paying.await.unwrap()["code"], "conflict");
        assert_eq!(second.history(&id).await, format!("ok intent takeover {expected} late_outcome"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outcome_that_loses_to_a_forced_resolution_is_noted_and_not_applied() {
    let (_, replica, id) = till().await;
    let (answer, paying) = replica.slow_payment(&id).await;
    replica.resolve(&id, Ok(json!("by hand")), true).await.unwrap();
    answer.send(value("R")).unwrap();
    assert_eq!(paying.await.unwrap()["data"]["sent"], 10);
    assert_eq!(replica.history(&id).await, "ok intent ok late_outcome");
}

#[tokio::test(start_paused = true)]
async fn a_lost_acknowledgement_neither_repeats_nor_loses_anything() {
    for fault in [Fault::LosesAcknowledgement, Fault::LosesCommit] {
        let (_, replica, id) = till().await;
        replica.link.will([fault, fault]);
        assert_eq!(replica.step(&id, "add", json!({"sum": 1})).await["data"]["sent"], 1);
        replica.link.will([fault]);
        let (answer, paying) = replica.slow_payment(&id).await;
        pause(100).await;
        replica.link.will([fault]);
        answer.send(value("R")).unwrap();
        assert_eq!(paying.await.unwrap()["data"]["sent"], 11);
        assert_eq!(replica.history(&id).await, "ok ok intent ok");
        assert_eq!(replica.host.keys().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unconfirmed_intent_is_withdrawn_unsent() {
    let (_, replica, id) = till().await;
    replica.link.will([Fault::LosesAcknowledgement, Fault::Down]);
    assert!(pay(&replica, &id).await["error"].as_str().unwrap().contains("did not confirm"));
    replica.link.will([]);
    pause(2000).await;
    assert_eq!(replica.history(&id).await, "ok intent host_error");
    assert!(replica.host.keys().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_fault_after_the_effect_freezes_the_instance() {
    let replica = World::default().serve(&format!("{TILL} invariant small: sent < 10;")).await;
    let id = replica.start(json!({"id": "a"})).await;
    replica.host.will([value("R")]);
    assert_eq!(pay(&replica, &id).await["outcome"], "fault");
    assert_eq!(pay(&replica, &id).await["code"], "in_doubt");
    assert!(replica.resolve(&id, Ok(json!("R")), false).await.unwrap_err().contains("`small` is broken"));
    assert_eq!(replica.resolve(&id, Err("undone"), false).await.unwrap()["code"], "effect_failed");
    assert_eq!(replica.history(&id).await, "ok intent doubt in_doubt effect_failed");
}

#[tokio::test(start_paused = true)]
async fn a_secret_reaches_the_host_once_and_nothing_else() {
    let text = "machine Login; query strong(word: Secret) -> Bool; effect enrol(word: Secret) -> Text;
        state A; final state B; start -> A;
        transition join(old: Secret, new: Secret, age: 0..=9): A -> B by user {
            require strong(new) && !strong(old); let name = run enrol(new); reply name;
        }";
    let world = World::default();
    let replica = world.serve(text).await;
    *replica.host.is_idempotent.lock().unwrap() = true;
    let id = replica.start(json!({})).await;
    let join = async |age| {
        let args = json!({"old": "swordfish", "new": "correct horse", "age": age});
        replica
            .call(json!({"instance": id, "call": "join", "role": "user", "args": args, "request_id": "r"}))
            .await
    };
    replica.host.will([Rejected("bad: correct horse".into())]);
    replica.host.will([value(true), value(false), Unknown("lost correct horse".into())]);
    let results = json!([join(10).await, join(1).await, join(1).await]);
    let pending = world.dump(&id).await;
    replica.resolve(&id, Ok(json!("ann")), false).await.unwrap();

    assert_eq!(replica.history(&id).await, "ok bad_input host_error intent doubt ok");
    assert_eq!(replica.host.calls.lock().unwrap()[3].0, r#"{"word":"correct horse"}"#);
    assert_eq!(replica.host.keys().len(), 1);
    let seen = format!("{results} {pending} {}", world.dump(&id).await);
    assert!(!seen.contains("horse") && !seen.contains("swordfish"), "{seen}");
}
