//! Rolling limits and shared data, as time passes and as the machine is edited.

use serde_json::json;
use vsm_engine::engine::{Mapping, Migrated};
use vsm_engine::host::Answer;

use crate::rig::{HOUR, World, admission, pause, value};
use crate::versions::migrate;

const ROLLING: &str = r#"
    machine Rolling;
    shared var recent: Tally<1..=999, 1h> = [];
    invariant capped: recent.sum() <= 100;
    effect send(sum: 1..=99);
    effect stamp(at: Time);
    state Open;
    start -> Open;
    transition pay(sum: 1..=99): Open { require recent.sum() + sum <= 100; run send(sum); recent.add(sum); }
    transition add(sum: 1..=99): Open { require recent.sum() + sum <= 100; recent.add(sum); }
    transition ask: Open { require recent.sum() <= 10; confirm "Used: {recent.sum()}. Pay?"; recent.add(90); }
    transition sign: Open { require recent.sum() <= 10; confirm "Pay at {now()}?"; run stamp(now() + 5m); recent.add(90); }"#;

const DOORS: &str = r#"
    machine Doors;
    shared var allowed: Set<Text> = [];
    query peek(door: Text) -> Bool;
    query is_day() -> Bool;
    effect ban(door: Text);
    effect stamp(at: Time);
    state Open;
    state Cooling;
    final state Done;
    start -> Open { allowed.insert("front"); }
    transition ban(door: Text): Open { run ban(door); allowed.remove(door); }
    transition look(door: Text): Open { require allowed.contains(door); reply peek(door); }
    transition look_by_day: Open { require is_day(); require allowed.contains("front"); reply peek("front"); }
    transition sign: Open { run stamp(now()); }
    transition cool: Open -> Cooling;
    transition done: Cooling -> Done after 1h;"#;

#[tokio::test(start_paused = true)]
async fn a_yes_is_asked_again_if_an_amount_in_its_text_has_lapsed() {
    let world = World::default();
    let early = world.serve(ROLLING).await;
    let id = early.start(json!({})).await;
    early.step(&id, "add", json!({"sum": 1})).await;
    let question = early.step(&id, "ask", json!({})).await;
    let late = world.serve_at(ROLLING, Some(2 * HOUR)).await;
    assert_eq!(late.agree(&question).await["outcome"], "ok");
    assert_eq!(late.step(&id, "add", json!({"sum": 99})).await["code"], "guard");
}

#[tokio::test(start_paused = true)]
async fn a_confirmed_effect_that_is_counted_gets_the_present_time() {
    let world = World::default();
    let early = world.serve(ROLLING).await;
    let id = early.start(json!({})).await;
    let question = early.step(&id, "sign", json!({})).await;
    let late = world.serve_at(ROLLING, Some(2 * HOUR)).await;
    late.host.will([value(())]);
    let result = late.agree(&question).await;
    assert_eq!(result["outcome"], "ok", "{result}");
    assert!(late.host.calls.lock().unwrap()[0].0.contains("T02:05"));
    assert_eq!(late.step(&id, "add", json!({"sum": 99})).await["code"], "guard");
    late.history(&id).await;
}

#[tokio::test(start_paused = true)]
async fn an_effect_that_is_counted_is_not_sent_again_after_a_crash() {
    let world = World::default();
    let (early, late) = (world.serve(ROLLING).await, world.serve_at(ROLLING, Some(2 * HOUR)).await);
    for replica in [&early, &late] {
        *replica.host.is_idempotent.lock().unwrap() = true;
    }
    let id = early.start(json!({})).await;
    let (_answer, _lost) = early.slow_payment(&id).await;
    early.link.cut();
    late.host.will([value(())]);
    late.engine.serve_in_background().await.unwrap();
    pause(2000).await;
    assert!(late.host.keys().is_empty());
    assert_eq!(late.step(&id, "add", json!({"sum": 99})).await["code"], "in_doubt");
}

#[tokio::test(start_paused = true)]
async fn a_default_for_shared_data_that_is_in_use_is_refused() {
    const OWN: &str = "machine Count; var n: 0..=9 = 0; state Open; start -> Open;
        transition add: Open { require n < 9; n += 1; }";
    let (world, shared) = (World::default(), OWN.replace("var n", "shared var n"));
    let old = world.serve(OWN).await.start(json!({})).await;
    let new = world.serve(&shared).await;
    new.start(json!({})).await;
    let dropping = Mapping { drops: ["n".into()].into(), ..Mapping::default() };
    let setting = Mapping { defaults: [("n".into(), json!(5).into())].into(), ..dropping.clone() };
    let operator = world.operator().await;
    let refused = migrate(&operator, &old, &shared, &setting, false).await;
    assert!(matches!(&refused, Migrated::Left(why) if why.contains("cannot set it")), "{refused:?}");
    assert_eq!(migrate(&operator, &old, &shared, &dropping, false).await, Migrated::Moved("Open".into()));
}

#[tokio::test(start_paused = true)]
async fn no_timer_starts_while_a_doubt_stops_the_clock() {
    let world = World::default();
    let (early, late) = (world.serve(DOORS).await, world.serve_at(DOORS, Some(2 * HOUR)).await);
    let (a, b) = (early.start(json!({})).await, early.start(json!({})).await);
    early.host.will([Answer::Unknown("lost".into())]);
    early.step(&a, "sign", json!({})).await;
    assert_eq!(late.step(&b, "cool", json!({})).await["code"], "in_doubt");
    early.resolve(&a, Err("no"), false).await.unwrap();
    late.step(&b, "cool", json!({})).await;
    assert_eq!(late.status(&b).await["state"], "Cooling");
}

#[tokio::test(start_paused = true)]
async fn no_query_is_sent_on_the_strength_of_a_key_in_doubt() {
    let replica = World::default().serve(DOORS).await;
    let (a, b) = (replica.start(json!({})).await, replica.start(json!({})).await);
    replica.host.will([Answer::Unknown("lost".into())]);
    replica.step(&a, "ban", json!({"door": "front"})).await;
    for id in [&a, &b] {
        assert_eq!(replica.step(id, "look", json!({"door": "front"})).await["code"], "in_doubt");
    }
    replica.host.will([value(true)]);
    assert_eq!(replica.step(&b, "look_by_day", json!({})).await["code"], "in_doubt");
    assert_eq!(replica.host.calls.lock().unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_lower_limit_comes_into_force_once_the_window_has_passed() {
    for text in [ROLLING.to_owned(), ROLLING.replace("shared var", "var")] {
        let (world, lower) = (World::default(), text.replace("100", "50"));
        let old = world.serve(&text).await;
        let id = old.start(json!({})).await;
        old.step(&id, "add", json!({"sum": 99})).await;
        assert_eq!(world.serve(&lower).await.engine.rollouts().next().unwrap().left, 1);
        let late = world.serve_at(&lower, Some(2 * HOUR)).await;
        assert_eq!(late.engine.rollouts().next().unwrap().moved, 1);
        assert_eq!(late.step(&id, "add", json!({"sum": 50})).await["outcome"], "ok");
        assert_eq!(late.history(&id).await, "ok ok migration ok");
    }
}

#[tokio::test(start_paused = true)]
async fn a_longer_window_waits_for_an_operator() {
    let (world, longer) = (World::default(), ROLLING.replace("1h", "24h"));
    let id = world.serve(ROLLING).await.start(json!({})).await;
    let refused = world.serve(&longer).await.step(&id, "pay", json!({"sum": 1})).await;
    assert!(refused["message"].as_str().unwrap().contains("`recent` now has a longer window"), "{refused}");
    let moved = migrate(&world.operator().await, &id, &longer, &Mapping::default(), false).await;
    assert_eq!(moved, Migrated::Moved("Open".into()));
}

#[tokio::test(start_paused = true)]
async fn maps_and_sets_move_between_finite_and_open() {
    let text = |most: u32| {
        format!(
            "machine Keys; type K = 1..={most}; shared var per: Map<K, 0..=9> = [0; K]; var seen: Set<K> = [];
            state Open; start -> Open;
            transition put(k: K): Open {{ per[k] = 9; seen.insert(k); }}
            transition check(k: K): Open {{ require per[k] == 9 && seen.contains(k); }}"
        )
    };
    let world = World::default();
    let first = world.serve(&text(10)).await;
    let id = first.start(json!({})).await;
    first.step(&id, "put", json!({"k": 7})).await;
    for most in [5000, 9, 6000] {
        let new = world.serve(&text(most)).await;
        assert_eq!(new.engine.rollouts().next().unwrap().moved, 1, "{most}");
        assert_eq!(new.step(&id, "check", json!({"k": 7})).await["outcome"], "ok");
        assert_eq!(new.step(&id, "check", json!({"k": 8})).await["code"], "guard");
        new.history(&id).await;
    }
    assert_eq!(world.serve(&text(5)).await.engine.rollouts().next().unwrap().left, 1);
}

#[tokio::test(start_paused = true)]
async fn pruning_keeps_an_instance_that_has_yet_to_give_back_its_share() {
    const SEATS: &str = "machine Seats; shared var held: 0..=9 = 0; state Held; final state Done;
        start -> Held { require held < 9; held += 1; }
        transition free: Held -> Done { require held > 0; held -= 1; }";
    let world = World::default();
    let replica = world.serve(SEATS).await;
    let (_held, freed) = (replica.start(json!({})).await, replica.start(json!({})).await);
    replica.start(json!({})).await;
    replica.step(&freed, "free", json!({})).await;
    let engine = world.operator().await.engine;
    let shared = engine.shared_data(None).await.unwrap().remove(0).id;
    assert_eq!(engine.remove_sharing(&shared, (0, true), admission, false).await.unwrap(), [freed]);
}

#[tokio::test(start_paused = true)]
async fn pruning_keeps_an_instance_that_can_give_back_its_share_within_one_state() {
    const SEATS: &str = "machine Seats; shared var held: 0..=9 = 0; var has_one: Bool = true; state Open;
        start -> Open { require held < 9; held += 1; }
        transition free: Open { require has_one && held > 0; held -= 1; has_one = false; }";
    let world = World::default();
    let replica = world.serve(SEATS).await;
    replica.start(json!({})).await;
    replica.start(json!({})).await;
    let engine = world.operator().await.engine;
    let shared = engine.shared_data(None).await.unwrap().remove(0).id;
    assert!(engine.remove_sharing(&shared, (0, true), admission, false).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_real_server_refuses_a_shared_clock_that_a_trial_left_in_the_future() {
    const THE_YEAR_2286: i64 = 10_000_000_000_000;
    let world = World::default();
    let trial = world.serve_at(ROLLING, Some(THE_YEAR_2286)).await;
    let id = trial.start(json!({})).await;
    trial.step(&id, "add", json!({"sum": 99})).await;
    let error = world.open(Some(ROLLING), None).await.err().unwrap().to_string();
    assert!(error.contains("has left the shared clock of `Rolling` in the future"), "{error}");
    world.operator().await.engine.rewind(&id, &[], admission).await.unwrap();
    let real = world.serve_at(ROLLING, None).await;
    assert_eq!(real.step(&id, "add", json!({"sum": 1})).await["outcome"], "ok");
}
