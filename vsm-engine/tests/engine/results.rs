//! One yes is one effect, and its result reaches the caller.

use serde_json::{Value, json};
use vsm_engine::driver::{Answer, Interview, Turn};
use vsm_engine::engine::Caller;

use crate::rig::{Replica, World, done, pause, value};

const AGENCY: &str = r#"
    machine Agency;
    query price() -> 0..=9;
    effect reserve(city: Text) -> Text;
    var booked: 0..=9 = 0;
    state Open;
    start -> Open;
    transition book(city: Text): Open {
        require booked < 9;
        confirm "Book {city}?";
        let ticket = run reserve(city);
        booked += 1;
        reply ticket;
    }
    transition hold(city: Text): Open { let ticket = run reserve(city); reply ticket; }
    transition quote: Open { reply price(); }"#;

async fn agency() -> (World, Replica, String) {
    let world = World::default();
    let server = world.serve(AGENCY).await;
    server.engine.serve_in_background().await.unwrap();
    let id = server.start(json!({})).await;
    (world, server, id)
}

fn gated(id: &str, call: &str, city: &str) -> Value {
    json!({"instance": id, "call": call, "args": {"city": city}, "gated": true})
}

#[tokio::test(start_paused = true)]
async fn the_server_performs_an_operators_yes_although_the_operator_dies() {
    let (world, server, id) = agency().await;
    let question = server.call(gated(&id, "book", "Oslo")).await;
    let (operator, answer) = (world.operator().await, server.host.will_wait());
    let link = operator.link.clone();
    let answering = tokio::spawn(async move { operator.agree(&question).await });
    pause(1000).await;
    answering.abort();
    link.cut();
    assert_eq!(server.call(gated(&id, "book", "Oslo")).await["code"], "busy");
    answer.send(value("T1")).unwrap();
    pause(1000).await;
    assert_eq!(server.call(gated(&id, "book", "Oslo")).await["reply"], "T1");
    assert_eq!(server.call(gated(&id, "book", "Oslo")).await["code"], "awaiting_person");
    assert_eq!(server.host.keys().len(), 1);
    assert_eq!(server.history(&id).await, "ok awaiting_person intent claim busy ok awaiting_person");
}

#[tokio::test(start_paused = true)]
async fn answers_that_race_run_one_effect() {
    let (world, server, id) = agency().await;
    let mut form = server.interview(&gated(&id, "book", "Oslo"));
    assert!(matches!(form.advance().await, Ok(Turn::Ask(_))));
    form.hear(Answer::yes());
    let question = server.call(gated(&id, "book", "Oslo")).await;
    server.host.will([value("T1")]);
    let operator = world.operator().await;
    let (first, second, third) =
        tokio::join!(operator.agree(&question), server.agree(&question), form.unattended());
    for result in [first, second, done(third)] {
        assert!(result["reply"] == "T1" || result["code"] == "conflict", "{result}");
    }
    assert_eq!((server.host.keys().len(), &server.status(&id).await["data"]["booked"]), (1, &json!(1)));
}

#[tokio::test(start_paused = true)]
async fn many_questions_wait_at_once_and_a_read_voids_none() {
    let (_, server, id) = agency().await;
    let cities = ["Oslo", "Rome", "Lima"];
    let mut questions = Vec::new();
    for city in cities {
        questions.push(server.call(gated(&id, "book", city)).await);
    }
    server.host.will([value(3)]);
    assert_eq!(server.step(&id, "quote", json!({})).await["reply"], 3);
    assert_eq!(server.engine.pending(&Caller::new("ann", ["user"])).await.unwrap().len(), 3);
    server.host.will(cities.map(value));
    for question in &questions {
        assert_eq!(server.agree(question).await["outcome"], "ok");
    }
    for city in cities {
        assert_eq!(server.call(gated(&id, "book", city)).await["reply"], city);
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_never_delivered_goes_to_the_next_repeat_even_after_a_restart() {
    let (world, server, id) = agency().await;
    let (answer, holding) = server.slow_call(gated(&id, "hold", "Oslo")).await;
    holding.abort();
    answer.send(value("T1")).unwrap();
    server.engine.close().await;
    server.link.cut();

    let restarted = world.serve(AGENCY).await;
    restarted.host.will([value("T2")]);
    for ticket in ["T1", "T2"] {
        assert_eq!(restarted.call(gated(&id, "hold", "Oslo")).await["reply"], ticket);
    }
}

#[tokio::test(start_paused = true)]
async fn outside_a_gate_a_yes_is_delivered_after_a_read_or_a_cancelled_call() {
    for is_cancelled in [false, true] {
        let (_, server, id) = agency().await;
        let book = |revision| json!({"instance": id, "call": "book", "args": {"city": "Oslo"}, "revision": revision});
        server.host.will([value("T1"), value(3)]);
        if is_cancelled {
            let mut form = server.interview(&book(1)).for_remote_caller();
            form.advance().await.unwrap();
            form.hear(Answer::yes());
            assert!(form.unattended().await.unwrap().is_ok());
        } else {
            server.agree(&server.call(book(1)).await).await;
        }
        assert_eq!(server.step(&id, "quote", json!({})).await["revision"], 3);
        assert_eq!(server.call(book(3)).await["reply"], "T1");
        assert_eq!(server.call(book(3)).await["code"], "awaiting_person");
    }
}

#[tokio::test(start_paused = true)]
async fn a_persons_own_question_lapses_only_when_someone_else_changes_the_data() {
    let text = "machine Form; var a: Bool = false; var b: Bool = false; var draft: 0..=9 = 0; state Open; start -> Open;
        transition one: Open by user { a = true; }
        transition two: Open by user { b = true; }
        transition edit: Open { draft = 1; }";
    for (is_edited, expected) in [(false, "ok"), (true, "refused")] {
        let server = World::default().serve(text).await;
        let id = server.start(json!({})).await;
        let (one, two) = (server.step(&id, "one", json!({})).await, server.step(&id, "two", json!({})).await);
        assert_eq!(server.agree(&one).await["outcome"], "ok");
        if is_edited {
            server.step(&id, "edit", json!({})).await;
        }
        assert_eq!(server.agree(&two).await["outcome"], expected);
    }
}

#[tokio::test]
async fn a_waiting_step_says_whether_its_author_worded_it() {
    let desk = r#"
        machine Desk;
        state Open;
        start -> Open;
        /// Approve
        transition approve: Open by user {}
        #[prompt("Send it back?")]
        transition reject: Open by user {}
        transition put_off: Open by user {}"#;
    let server = World::default().serve(desk).await;
    server.start(json!({})).await;
    let pending = server.engine.pending(&Caller::new("ann", ["user"])).await.unwrap();
    let worded: Vec<_> = pending.iter().map(|step| (&*step.call, step.has_own_prompt)).collect();
    assert_eq!(worded, [("approve", true), ("reject", true), ("put_off", false)]);
}
