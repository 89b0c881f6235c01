//! What a step does without: a sync that protects nothing, and second copies of its payload.

use std::sync::atomic::Ordering;

use serde_json::json;
use vsm_engine::store::Store;

use crate::rig::{World, value};

const POST: &str = r#"
    machine Post;
    query look(text: Text) -> Text;
    effect send(text: Text) -> Text;
    var count: 0..=1 = 0;
    state Open;
    final state Closed;
    start -> Open;
    transition read(text: Text): Open { reply look(text); }
    transition write(text: Text): Open { reply run send(text); }
    transition add: Open { require count == 0; count += 1; }
    transition close: Open -> Closed;
    transition ask: Open { confirm "Sure?"; }"#;

#[tokio::test(start_paused = true)]
async fn only_a_refusal_or_a_gates_read_goes_without_a_sync() {
    let server = World::default().serve(POST).await;
    let id = server.start(json!({})).await;
    server.host.will([value("a"), value("b"), value("c")]);
    for (mut call, syncs) in [
        (json!({"call": "read", "args": {"text": "x"}, "gated": true}), 0),
        (json!({"call": "read", "args": {"text": "x"}}), 1),
        (json!({"call": "write", "args": {"text": "x"}, "gated": true}), 2),
        (json!({"call": "add", "gated": true}), 1),
        (json!({"call": "add"}), 0),
        (json!({"call": "add", "request_id": "kept"}), 1),
        (json!({"call": "ask", "gated": true}), 1),
        (json!({"call": "close", "gated": true}), 1),
    ] {
        call["instance"] = id.as_str().into();
        server.link.syncs.store(0, Ordering::Relaxed);
        server.call(call.clone()).await;
        assert_eq!(server.link.syncs.load(Ordering::Relaxed), syncs, "{call}");
    }
    assert_eq!(server.history(&id).await, "ok ok ok intent ok ok guard guard awaiting_person ok");
}

#[tokio::test(start_paused = true)]
async fn a_large_payload_is_once_in_each_row_and_entry_and_is_read_back_everywhere() {
    let (world, [sent, answered]) = (World::default(), ["s", "a"].map(|letter| letter.repeat(200)));
    let (server, other) = (world.serve(POST).await, world.serve(POST).await);
    let id = server.start(json!({})).await;
    let call = json!({"instance": id, "call": "write", "args": {"text": sent}, "gated": true});
    *server.host.is_idempotent.lock().unwrap() = true;
    *other.host.is_idempotent.lock().unwrap() = true;
    let (_answer, _call) = server.slow_call(call.clone()).await;
    assert_eq!(world.store.load(&id).await.unwrap().unwrap().body.matches(&sent).count(), 1);

    server.link.cut();
    other.host.will([value(&*answered)]);
    assert_eq!(other.call(call).await["reply"], answered);
    assert_eq!(other.host.calls.lock().unwrap()[0].0, json!({"text": sent}).to_string());
    let copies = |text: String| [&sent, &answered].map(|payload| text.matches(payload).count());
    let stored = world.store.journal(&id, 2).await.unwrap().into_iter().map(|line| copies(line.entry));
    let read =
        other.engine.log(&id, 2).await.unwrap().into_iter().map(|entry| copies(entry.json.to_string()));
    assert_eq!(Vec::from_iter(stored), [[1, 0], [1, 0], [1, 1]]);
    assert_eq!(Vec::from_iter(read), [[2, 0], [1, 0], [2, 2]]);
    assert_eq!(other.history(&id).await, "ok intent takeover ok");
}
