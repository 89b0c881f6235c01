//! What an effect holds up while it is under way or in doubt, and what it leaves free.

use serde_json::{Value, json};
use vsm_engine::engine::Resolution;
use vsm_engine::host::Answer::{Failed, Unknown};

use crate::rig::{Replica, World, pause, value};

const OFFICE: &str = "
    machine Office;
    query look() -> Text;
    effect send(sum: 0..=100) -> Option<Text>;
    effect post(words: Text);
    effect jot(words: Text);
    var sent: 0..=100 = 0;
    var posts: 0..=9 = 0;
    state Open;
    start -> Open;
    transition pay(sum: 0..=100): Open { require sent + sum <= 100; let receipt = run send(sum); sent += sum; reply receipt; }
    transition spend(sum: 0..=100): Open { require sent + sum <= 100; sent += sum; }
    transition mail(words: Text): Open { require posts < 9; run post(words); posts += 1; }
    transition note(words: Text): Open { run jot(words); }
    transition read: Open { reply look(); }";

async fn office() -> (Replica, String) {
    let replica = World::default().serve(OFFICE).await;
    let id = replica.start(json!({})).await;
    (replica, id)
}

fn gated(id: &str, call: &str, args: Value) -> Value {
    json!({"instance": id, "call": call, "args": args, "gated": true})
}

#[tokio::test(start_paused = true)]
async fn an_error_leaves_a_doubt_that_holds_only_its_footprint() {
    let (replica, id) = office().await;
    replica.host.will([Failed("sent, then broke".into()), value("seen"), value(json!(null))]);
    let failed = replica.step(&id, "pay", json!({"sum": 60})).await;
    assert_eq!(failed["code"], "in_doubt");
    let next: Vec<_> = failed["next"].as_array().unwrap().iter().map(|it| it["call"].clone()).collect();
    assert_eq!(next, ["mail", "note", "read"]);
    for held in ["pay", "spend"] {
        assert_eq!(replica.step(&id, held, json!({"sum": 50})).await["code"], "in_doubt");
    }
    assert_eq!(replica.step(&id, "read", json!({})).await["reply"], "seen");
    assert_eq!(replica.step(&id, "mail", json!({"words": "hi"})).await["outcome"], "ok");

    let settled = replica.resolve(&id, Ok(json!(null)), false).await.unwrap();
    assert_eq!(settled["data"], json!({"sent": 60, "posts": 1}));
    assert_eq!(replica.step(&id, "pay", json!({"sum": 50})).await["code"], "guard");
    assert_eq!(replica.history(&id).await, "ok intent doubt in_doubt in_doubt ok intent ok ok guard");
}

#[tokio::test(start_paused = true)]
async fn each_of_several_doubts_is_settled_by_its_key() {
    let (replica, id) = office().await;
    replica.host.will([Unknown("lost".into()), Unknown("lost".into())]);
    replica.step(&id, "pay", json!({"sum": 60})).await;
    replica.step(&id, "mail", json!({"words": "hi"})).await;
    assert!(replica.resolve(&id, Ok(json!(null)), false).await.unwrap_err().contains("--key"));
    for (key, outcome) in replica.host.keys().into_iter().zip([Err("no".to_owned()), Ok(Value::Null.into())])
    {
        let resolution = Resolution { key: Some(key), outcome, operator: "olga".into(), is_forced: false };
        replica.engine.resolve(&id, &resolution).await.unwrap();
    }
    assert_eq!(replica.status(&id).await["data"], json!({"sent": 0, "posts": 1}));
    assert_eq!(replica.history(&id).await, "ok intent doubt intent doubt effect_failed ok");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_can_count_against_the_limit() {
    let (replica, id) = office().await;
    *replica.host.counts_unknown_as_done.lock().unwrap() = true;
    replica.host.will([Failed("broke".into())]);
    let counted = replica.step(&id, "pay", json!({"sum": 60})).await;
    assert_eq!((&counted["code"], &counted["data"]["sent"]), (&json!("unconfirmed"), &json!(60)));
    assert_eq!(replica.step(&id, "pay", json!({"sum": 50})).await["code"], "guard");
    assert_eq!(replica.history(&id).await, "ok intent ok guard");
}

#[tokio::test(start_paused = true)]
async fn at_a_gate_an_effect_that_changes_no_data_hands_the_error_on() {
    let (replica, id) = office().await;
    replica.host.will([Failed("no such folder".into()), value(json!(null))]);
    let note = gated(&id, "note", json!({"words": "hi"}));
    assert_eq!(replica.call(note.clone()).await["message"], "no such folder");
    assert_eq!(replica.call(note).await["outcome"], "ok");
}

#[tokio::test(start_paused = true)]
async fn at_a_gate_a_conflicting_call_waits_and_a_repeat_does_not() {
    let (replica, id) = office().await;
    let (answer, first) = replica.slow_call(gated(&id, "pay", json!({"sum": 60}))).await;
    let (_, second) = replica.slow_call(gated(&id, "pay", json!({"sum": 50}))).await;
    assert_eq!(replica.call(gated(&id, "pay", json!({"sum": 60}))).await["code"], "busy");
    assert_eq!(replica.call(gated(&id, "pay", json!({"sum": 50}))).await["code"], "busy");
    pause(5000).await;
    assert!(!second.is_finished());
    answer.send(value(json!(null))).unwrap();
    assert_eq!(first.await.unwrap()["data"]["sent"], 60);
    assert_eq!(second.await.unwrap()["code"], "guard");
    assert_eq!(replica.host.keys().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_waits_for_a_doubt_holds_up_no_read() {
    let (world, text) =
        (World::default(), format!("{OFFICE} transition new_day: Open -> Open after 24h {{ sent = 0; }}"));
    let today = world.serve(&text).await;
    let id = today.start(json!({})).await;
    today.host.will([Unknown("lost".into())]);
    today.step(&id, "pay", json!({"sum": 60})).await;
    let tomorrow = world.serve_at(&text, Some(25 * crate::rig::HOUR)).await;
    tomorrow.host.will([value("seen")]);
    assert_eq!(tomorrow.step(&id, "read", json!({})).await["reply"], "seen");
    tomorrow.resolve(&id, Ok(json!(null)), false).await.unwrap();
    assert_eq!(tomorrow.status(&id).await["data"]["sent"], 0);
}

/// Calls, outcomes and resolutions in any order. The host's own total never passes the limit, and the journal
/// replays as if each step had been taken whole.
#[tokio::test(start_paused = true)]
async fn no_interleaving_passes_the_limit() {
    for seed in 0..60 {
        let (mut random, (replica, id)) = (fastrand::Rng::with_seed(seed), office().await);
        let (mut under_way, mut paid) = (Vec::new(), 0);
        for _ in 0..25 {
            let (call, sum) =
                (random.choice(["pay", "pay", "spend", "mail", "note"]).unwrap(), random.u32(1..70));
            let args = if matches!(call, "pay" | "spend") {
                json!({"sum": sum})
            } else {
                json!({"words": sum.to_string()})
            };
            let sent = replica.host.keys().len();
            let (answer, result) =
                replica.slow_call(json!({"instance": id, "call": call, "args": args})).await;
            replica.host.forget();
            if let Some(key) = replica.host.keys().get(sent) {
                paid += if call == "pay" { sum } else { 0 };
                under_way.push((key.clone(), Some(answer)));
            } else if call == "spend" && result.await.unwrap()["outcome"] == "ok" {
                paid += sum;
            }
            if random.bool() && !under_way.is_empty() {
                match under_way.swap_remove(random.usize(..under_way.len())) {
                    (_, Some(answer)) if random.bool() => answer.send(value(json!(null))).unwrap(),
                    (key, Some(answer)) => {
                        answer.send(Failed("after acting".into())).unwrap();
                        under_way.push((key, None));
                    }
                    (key, None) => {
                        let outcome = Ok(Value::Null.into());
                        let resolution =
                            Resolution { key: Some(key), outcome, operator: "olga".into(), is_forced: false };
                        // A step that changes no data leaves no doubt.
                        replica.engine.resolve(&id, &resolution).await.ok();
                    }
                }
                pause(10).await;
            }
            assert!(paid <= 100, "seed {seed}: {paid}");
        }
        assert!(replica.history(&id).await.contains("intent"), "seed {seed}");
    }
}
