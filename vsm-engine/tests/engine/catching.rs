//! Which of a host's answers reach a query's `catch`.

use serde_json::json;
use vsm_engine::host::{Answer, Cause};

use crate::rig::{World, value};

const STORE: &str = "
    machine Store;
    query stock() -> 0..=9;
    var misses: 0..=9 = 0;
    state Open;
    start -> Open;
    transition count: Open {
        require misses < 9;
        let left = stock() catch error { misses += 1; reply error; goto self; };
        reply left + stock();
    }";

#[tokio::test(start_paused = true)]
async fn every_failure_of_a_query_that_was_sent_is_caught_and_replays() {
    let replica = World::default().serve(STORE).await;
    let id = replica.start(json!({})).await;
    let cases = [
        (value(4), json!(["ok", 8, 0]), ""),
        (Answer::Rejected("no such shelf".to_owned()), json!(["ok", null, 1]), "no such shelf"),
        (Answer::Failed("it broke".to_owned()), json!(["ok", null, 2]), "it broke"),
        (Answer::Unknown(Cause::quoting("no answer", "")), json!(["ok", null, 3]), "no answer"),
        (value(10), json!(["ok", null, 4]), "10"),
        (Answer::NotSent(Cause::quoting("no connection", "")), json!(["refused", null, 4]), ""),
    ];
    let count = cases.len();
    for (answer, expected, words) in cases {
        replica.host.will([answer]);
        let result = replica.step(&id, "count", json!({})).await;
        assert_eq!(json!([result["outcome"], result["reply"], result["data"]["misses"]]), expected);
        let failed = result["failed"].as_str().unwrap_or_default();
        assert!(failed.contains(words) && failed.is_empty() == words.is_empty(), "{result}");
    }
    assert_eq!(replica.host.calls.lock().unwrap().len(), count);
    assert_eq!(replica.history(&id).await, "ok ok ok ok ok ok host_error");
}
