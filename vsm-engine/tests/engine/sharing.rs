//! Variables that all instances share.

use serde_json::{Value, json};
use tokio::task::JoinSet;
use vsm_engine::engine::{Caller, Mapping, Migrated, Request};
use vsm_engine::host::Answer;
use vsm_engine::store::Store;

use crate::rig::{Fault, HOUR, Replica, World, admission, pause, value};
use crate::versions::migrate;

const TEAM: &str = r#"
    machine Team;
    shared var spent: 0..=1000 = 0;
    shared var members: 0..=1000 = 0;
    #[hidden] shared var secret: 0..=9 = 7;
    shared var own: Map<Text, Tally<1..=100, 1h>> = [[]; Text];
    #[key] var name: Text;
    var notes: 0..=1000 = 0;
    invariant capped: spent <= 150;
    query price() -> 1..=100;
    effect send(sum: 1..=100) -> Text(1..=9);
    state Open;
    final state Closed;
    start(id: Text) -> Open { require members < 1000; name = id; members += 1; }
    transition pay(sum: 1..=100): Open { require spent + sum <= 150; run send(sum); spent += sum; }
    transition ask(sum: 1..=100): Open { require spent + sum <= 150; confirm "Pay {sum}?"; spent += sum; }
    transition ask_rest: Open { confirm "Pay {150 - spent}?"; spent = 150; }
    transition buy: Open { let sum = price(); require spent + sum <= 150; spent += sum; }
    transition tip(who: Text, sum: 1..=100): Open {
        require own[who].sum() + sum <= 100;
        run send(sum);
        own[who].add(sum);
    }
    transition top_up(who: Text): Open {
        let sum = 100 - own[who].sum();
        require sum >= 1 && sum <= 100;
        run send(sum);
    }
    transition note: Open { require notes < 1000; notes += 1; }
    transition close: Open -> Closed;"#;

const SEATS: &str = r#"
    machine Seats;
    shared var free: 0..=10 = 10;
    effect print() -> Text(1..=9);
    state Held { count: 1..=6 }
    final state Sold;
    final state Released;
    start(count: 1..=6) -> Held { require count <= free; free -= count; }
    transition buy: Held -> Sold { require free >= 0; run print(); }
    transition release: Held -> Released after 1h { free += count; }"#;

async fn two(replica: &Replica) -> [String; 2] {
    [replica.start(json!({"id": "a"})).await, replica.start(json!({"id": "b"})).await]
}

fn call(id: &str, call: &str, args: Value) -> Value {
    json!({"instance": id, "call": call, "args": args})
}

async fn pay(replica: &Replica, id: &str, sum: u8) -> Value {
    replica.host.forget();
    replica.host.will([value("r")]);
    replica.step(id, "pay", json!({"sum": sum})).await
}

#[tokio::test(start_paused = true)]
async fn a_limit_binds_every_instance_on_every_replica_of_a_project() {
    let world = World::default();
    let (one, other) = (world.serve(TEAM).await, world.serve(TEAM).await);
    let [a, b] = two(&one).await;
    one.link.will([Fault::LosesAcknowledgement]);
    assert_eq!(pay(&one, &a, 100).await["outcome"], "ok");
    assert_eq!(pay(&other, &b, 100).await["code"], "guard");
    assert_eq!(other.start(json!({"id": "a"})).await, a);
    assert_eq!(one.status(&b).await["data"], json!({"spent": 100, "members": 2, "name": "b", "notes": 0}));
    assert_eq!([one.history(&a).await, one.history(&b).await], ["ok intent ok", "ok guard"]);

    let elsewhere = World { project: Some("other".into()), ..world }.serve(TEAM).await;
    assert_eq!(pay(&elsewhere, &elsewhere.start(json!({"id": "a"})).await, 100).await["outcome"], "ok");
    let shared = one.engine.shared_data(None).await.unwrap().remove(0).id;
    assert_eq!(one.step(&shared, "note", json!({})).await["code"], "unknown_instance");
}

#[tokio::test(start_paused = true)]
async fn only_the_steps_that_conflict_wait_for_another_instance() {
    let world = World::default();
    let (one, other) = (world.serve(TEAM).await, world.serve(TEAM).await);
    let [a, b] = two(&one).await;
    let (answer, paying) = one.slow_call(call(&a, "pay", json!({"sum": 100}))).await;
    let (_, waiting) = other.slow_call(call(&b, "pay", json!({"sum": 100}))).await;
    pause(5000).await;
    assert!(!waiting.is_finished() && other.host.keys().is_empty());
    other.host.forget();
    other.host.will([value("r")]);
    assert_eq!(other.step(&b, "tip", json!({"who": "x", "sum": 5})).await["outcome"], "ok");
    answer.send(value("r")).unwrap();
    assert_eq!(paying.await.unwrap()["outcome"], "ok");
    assert_eq!(waiting.await.unwrap()["code"], "guard");
    one.history(&a).await;
}

#[tokio::test(start_paused = true)]
async fn a_doubt_refuses_only_the_steps_on_its_keys() {
    let world = World::default();
    let (one, other) = (world.serve(TEAM).await, world.serve(TEAM).await);
    let [a, b] = two(&one).await;
    let (_answer, _lost) = one.slow_call(call(&a, "tip", json!({"who": "x", "sum": 60}))).await;
    one.link.cut();
    let refused = other.step(&b, "tip", json!({"who": "x", "sum": 60})).await;
    assert!(refused["code"] == "in_doubt" && !refused.to_string().contains(&a), "{refused}");
    other.host.will([value("r")]);
    assert_eq!(other.step(&b, "tip", json!({"who": "y", "sum": 60})).await["outcome"], "ok");
    assert_eq!(world.operator().await.resolve(&a, Ok(json!("r")), false).await.unwrap()["outcome"], "ok");
    assert_eq!(other.step(&b, "tip", json!({"who": "x", "sum": 60})).await["code"], "guard");
    other.history(&a).await;
}

#[tokio::test(start_paused = true)]
async fn the_clock_never_goes_back_nor_past_what_a_pending_effect_can_bear() {
    let world = World::default();
    let (early, late) = (world.serve(TEAM).await, world.serve_at(TEAM, Some(2 * HOUR)).await);
    let [a, b] = two(&early).await;
    early.host.will([value("r"), Answer::Unknown("lost".into())]);
    early.step(&a, "tip", json!({"who": "x", "sum": 60})).await;
    assert_eq!(early.step(&a, "top_up", json!({"who": "x"})).await["code"], "in_doubt");
    // Two hours later it would send 100, and not 40.
    assert_eq!(late.step(&b, "note", json!({})).await["outcome"], "ok");
    assert_eq!(late.step(&b, "tip", json!({"who": "y", "sum": 1})).await["code"], "in_doubt");
    assert_eq!(early.resolve(&a, Ok(json!("r")), false).await.unwrap()["outcome"], "ok");
    late.step(&b, "note", json!({})).await;
    early.host.will([value("r")]);
    assert_eq!(early.step(&a, "tip", json!({"who": "x", "sum": 100})).await["outcome"], "ok");
    early.history(&a).await;

    let real = world.serve_at(TEAM, None).await;
    real.step(&b, "note", json!({})).await;
    assert_eq!(late.step(&a, "note", json!({})).await["code"], "conflict");
    assert_eq!(late.call(json!({"call": "start", "args": {"id": "c"}})).await["code"], "conflict");
}

#[tokio::test(start_paused = true)]
async fn a_slow_query_holds_up_nobody_and_is_asked_once() {
    let replica = World::default().serve(TEAM).await;
    let [a, b] = two(&replica).await;
    let (answer, buying) = replica.slow_call(call(&a, "buy", json!({}))).await;
    assert_eq!(pay(&replica, &b, 100).await["outcome"], "ok");
    answer.send(value(60)).unwrap();
    assert_eq!(buying.await.unwrap()["code"], "guard");
}

#[tokio::test(start_paused = true)]
async fn a_question_lapses_only_if_its_text_or_guards_change() {
    let replica = World::default().serve(TEAM).await;
    let [a, b] = two(&replica).await;
    let ask = async |name, args| replica.step(&a, name, args).await;
    let questions = [
        ask("ask", json!({"sum": 20})).await,
        ask("ask", json!({"sum": 90})).await,
        ask("ask_rest", json!({})).await,
    ];
    pay(&replica, &b, 100).await;
    assert_eq!(replica.agree(&questions[0]).await["data"]["spent"], 120);
    assert_eq!(replica.agree(&questions[1]).await["code"], "guard");
    assert!(questions[2]["message"].as_str().unwrap().contains("Pay 150?"));
    assert_eq!(replica.status(&a).await["data"]["spent"], 120);
}

#[tokio::test(start_paused = true)]
async fn a_timer_waits_for_another_instance_and_then_fires() {
    let world = World::default();
    let early = world.serve(SEATS).await;
    let (a, b) = (early.start(json!({"count": 6})).await, early.start(json!({"count": 4})).await);
    assert_eq!(early.call(json!({"call": "start", "args": {"count": 1}})).await["code"], "guard");
    let (answer, buying) = early.slow_call(call(&a, "buy", json!({}))).await;
    let late = world.serve_at(SEATS, Some(HOUR)).await;
    late.engine.serve_in_background().await.unwrap();
    pause(2000).await;
    assert_eq!(late.status(&b).await["state"], "Held");
    answer.send(value("r")).unwrap();
    assert_eq!(buying.await.unwrap()["state"], "Sold");
    pause(2000).await;
    assert_eq!(late.history(&b).await, "ok ok");
    assert_eq!(late.status(&a).await["data"]["free"], 4);
}

#[tokio::test(start_paused = true)]
async fn racing_replicas_start_one_instance_for_a_gates_caller() {
    const GATE: &str =
        "machine Gate; shared var n: 0..=9 = 0; state Open; start -> Open { require n < 9; n += 1; }
        transition ping: Open;";
    let (world, mut racers) = (World::default(), JoinSet::new());
    for _ in 0..4 {
        let engine = world.serve(GATE).await.engine;
        racers.spawn(async move {
            engine.gate_instance(&Request::start(Caller::agent("ann"), "Gate")).await.unwrap().unwrap()
        });
    }
    let ids = racers.join_all().await;
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(world.serve(GATE).await.status(&ids[0]).await["data"]["n"], 1);
}

#[tokio::test(start_paused = true)]
async fn a_busy_replica_does_not_starve_another() {
    let (world, mut crowd) = (World::default(), JoinSet::new());
    let (busy, other) = (world.serve(TEAM).await, world.serve(TEAM).await);
    let answers: Vec<_> = (0..60).map(|_| busy.host.will_wait()).collect();
    let last = other.start(json!({"id": "last"})).await;
    for number in 0..3 {
        let (busy, id) = (busy.clone(), busy.start(json!({"id": number.to_string()})).await);
        crowd.spawn(async move {
            for _ in 0..20 {
                // Tickets go by the wall clock, which is not paused.
                std::thread::sleep(std::time::Duration::from_millis(1));
                busy.step(&id, "pay", json!({"sum": 1})).await;
            }
        });
    }
    crowd.spawn(async move {
        for answer in answers {
            pause(33).await;
            answer.send(value("r")).unwrap();
        }
    });
    pause(50).await;
    let spent = pay(&other, &last, 1).await["data"]["spent"].as_u64().unwrap();
    assert!(spent < 15, "{spent}");
}

#[tokio::test(start_paused = true)]
async fn without_a_proof_the_other_instances_are_checked() {
    const LOCK: &str = "machine Lock; shared var is_taken: Bool = false; state Idle; state Inside;
        invariant guarded in Inside: is_taken;
        start -> Idle;
        transition enter: Idle -> Inside { is_taken = true; }
        transition leave: Inside -> Idle { is_taken = false; }";
    let replica = World { is_unproved: true, ..World::default() }.serve(LOCK).await;
    let (a, b) = (replica.start(json!({})).await, replica.start(json!({})).await);
    for id in [&a, &b] {
        replica.step(id, "enter", json!({})).await;
    }
    assert_eq!(replica.step(&a, "leave", json!({})).await["properties"][0]["name"], "guarded");
    assert_eq!(replica.history(&a).await, "ok ok fault");
}

#[tokio::test(start_paused = true)]
async fn an_edit_moves_all_instances_or_none_and_never_resets_a_limit() {
    let world = World::default();
    let old = world.serve(TEAM).await;
    let [a, b] = two(&old).await;
    pay(&old, &a, 100).await;
    old.step(&b, "note", json!({})).await;
    let edits = [
        TEAM.replace("spent", "used"),
        TEAM.replace("shared var spent", "var spent"),
        TEAM.replace("shared var", "var").replace("var spent", "var used").replace("spent", "used"),
        TEAM.replace("spent: 0..=1000 = 0", "spent: 0..=1000 = 1"),
        TEAM.replace("capped: spent <= 150", "capped: spent <= 150 && notes == 0"),
    ];
    for (number, edit) in edits.iter().enumerate() {
        let new = world.serve(edit).await;
        assert_eq!(new.engine.rollouts().next().unwrap().moved, 0, "{edit}");
        let fresh = new.start(json!({"id": number.to_string()})).await;
        for id in [&a, &fresh] {
            assert_eq!(pay(&new, id, 10).await["code"], "needs_migration", "{edit}");
        }
    }
    let mapping = Mapping { renames: [("spent".into(), "used".into())].into(), ..Mapping::default() };
    assert_eq!(
        migrate(&world.operator().await, &b, &edits[0], &mapping, false).await,
        Migrated::Moved("Open".into())
    );
    let new = world.serve(&edits[0].replace("150", "120")).await;
    assert_eq!(new.engine.rollouts().next().unwrap().moved, 7);
    // A server of the first version steps by the new rules too.
    let late = old.start(json!({"id": "late"})).await;
    assert_eq!(pay(&old, &late, 30).await["code"], "guard");
    assert_eq!(pay(&new, &a, 20).await["data"]["used"], 120);
    new.history(&a).await;
}

#[tokio::test(start_paused = true)]
async fn instances_move_once_the_last_effect_has_ended() {
    let world = World::default();
    let old = world.serve(TEAM).await;
    let [a, b] = two(&old).await;
    let (answer, paying) = old.slow_call(call(&a, "tip", json!({"who": "x", "sum": 60}))).await;
    let new = world.serve(&TEAM.replace("150", "50")).await;
    assert_eq!(new.engine.rollouts().next().unwrap().left, 2);
    let (_, waiting) = new.slow_call(call(&b, "pay", json!({"sum": 60}))).await;
    answer.send(value("r")).unwrap();
    assert_eq!(paying.await.unwrap()["outcome"], "ok");
    assert_eq!(waiting.await.unwrap()["code"], "guard");
    assert_eq!(new.step(&b, "tip", json!({"who": "x", "sum": 60})).await["code"], "guard");
    assert_eq!(new.history(&a).await, "ok intent ok migration");
}

#[tokio::test(start_paused = true)]
async fn instances_that_shared_nothing_can_begin_to() {
    const PLAIN: &str = "machine Count; var n: 0..=9 = 0; state Open; start -> Open;
        transition add: Open { require n < 9; n += 1; }";
    let world = World::default();
    let old = world.serve(PLAIN).await;
    let (a, b) = (old.start(json!({})).await, old.start(json!({})).await);
    old.step(&a, "add", json!({})).await;
    assert_eq!(
        world.serve(&PLAIN.replace("var n", "shared var n")).await.engine.rollouts().next().unwrap().left,
        2
    );
    let new = world
        .serve(
            &PLAIN
                .replace("var n", "shared var all: 0..=99 = 0; var n")
                .replace("n += 1;", "n += 1; all += 1;"),
        )
        .await;
    new.step(&a, "add", json!({})).await;
    assert_eq!(new.step(&b, "add", json!({})).await["data"], json!({"all": 2, "n": 1}));
    assert_eq!(new.history(&a).await, "ok ok migration ok");
}

#[tokio::test(start_paused = true)]
async fn journals_replay_after_pruning_and_show_altered_shared_data() {
    let world = World::default();
    let replica = world.serve(SEATS).await;
    let (sold, held) = (replica.start(json!({"count": 6})).await, replica.start(json!({"count": 3})).await);
    replica.host.will([value("r")]);
    replica.step(&sold, "buy", json!({})).await;
    let engine = world.operator().await.engine;
    let shared = engine.shared_data(None).await.unwrap().remove(0).id;
    let refusing = |machine| vsm_engine::engine::Admission {
        check: std::sync::Arc::new(|_| Box::pin(async { Err((0, String::new())) })),
        ..admission(machine)
    };
    assert!(engine.remove_sharing(&shared, (0, false), refusing, false).await.unwrap().is_empty());
    assert!(engine.prune(&sold, false).await.unwrap());
    assert_eq!(replica.history(&sold).await, "pruning");
    assert_eq!(engine.remove_sharing(&shared, (0, false), admission, false).await.unwrap(), [sold.as_str()]);
    engine.prune_shared_journal(&shared).await.unwrap();
    assert!(!world.dump(&shared).await.contains(&sold));
    assert_eq!(replica.call(json!({"call": "start", "args": {"count": 2}})).await["code"], "guard");
    replica.start(json!({"count": 1})).await;
    assert_eq!(replica.history(&held).await, "ok");

    let mut row = world.store.load(&shared).await.unwrap().unwrap();
    (row.sequence, row.body) = (row.sequence + 1, row.body.replace(r#""free":0"#, r#""free":9"#));
    world.store.commit(&vsm_engine::store::Commit { row, ..Default::default() }.into()).await.unwrap();
    let findings = engine.replay(&held).await.unwrap().findings;
    assert!(findings.iter().any(|it| it.problem.contains("shared data differs")), "{findings:?}");
}

#[tokio::test(start_paused = true)]
async fn a_rewind_puts_back_the_shared_clock_and_its_tallies() {
    let world = World::default();
    let ahead = world.serve_at(TEAM, Some(vsm_engine::wall_clock() + 1000 * HOUR)).await;
    let [a, b] = two(&ahead).await;
    ahead.host.will([value("r")]);
    ahead.step(&b, "tip", json!({"who": "x", "sum": 60})).await;
    let engine = world.operator().await.engine;
    engine.rewind(&a, &[], admission).await.unwrap();
    assert!(engine.rewind(&b, &[], admission).await.err().unwrap().to_string().contains("not ahead"));
    let stored = engine.key(&b, "own", &"x".into()).await.unwrap().value.into_serde();
    assert!(
        vsm_core::time::parse_time(stored[0]["at"].as_str().unwrap(), None).unwrap()
            <= vsm_engine::wall_clock()
    );
    let real = world.serve_at(TEAM, None).await;
    assert_eq!(real.step(&a, "tip", json!({"who": "x", "sum": 60})).await["code"], "guard");
    assert_eq!(real.history(&b).await, "ok intent ok migration");
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_handed_over_waits_its_turn_and_is_owed_to_the_gates_caller() {
    let text = TEAM.replace(r#"confirm "Pay {sum}?";"#, r#"confirm "Pay {sum}?"; run send(sum);"#);
    let world = World::default();
    let (server, operator) = (world.serve(&text).await, world.operator().await);
    server.engine.serve_in_background().await.unwrap();
    let [a, b] = two(&server).await;
    let gated = json!({"instance": a, "call": "ask", "args": {"sum": 50}, "gated": true});
    let question = server.call(gated.clone()).await;
    let (answer, paying) = server.slow_call(call(&b, "pay", json!({"sum": 100}))).await;
    server.host.will([value("r")]);
    let agreeing = tokio::spawn(async move { operator.agree(&question).await });
    pause(2000).await;
    assert_eq!(server.host.keys().len(), 1);
    answer.send(value("r")).unwrap();
    assert_eq!(paying.await.unwrap()["outcome"], "ok");
    assert_eq!(agreeing.await.unwrap()["data"]["spent"], 150);
    assert_eq!(server.call(gated).await["answered_elsewhere"], true);
    assert_eq!(server.host.keys().len(), 2);
    assert_eq!(server.history(&a).await, "ok awaiting_person intent claim ok");
}
