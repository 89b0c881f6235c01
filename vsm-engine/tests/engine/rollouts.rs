//! Limits outlive edits, other projects and wrong clocks.

use serde_json::json;
use vsm_engine::engine::{Caller, Request};

use crate::rig::{HOUR, Replica, TILL, World, admission, pause, value};

fn limited_to(limit: u32) -> String {
    format!("{} invariant within: sent <= {limit};", TILL.replace("<= 100", &format!("<= {limit}")))
}

fn counts(replica: &Replica) -> (u64, u64) {
    replica.engine.rollouts().map(|it| (it.moved, it.left)).next().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_cut_limit_binds_every_instance_at_once_on_every_replica() {
    let world = World::default();
    let old = world.serve(&limited_to(100)).await;
    let (small, large) = (old.start(json!({"id": "a"})).await, old.start(json!({"id": "b"})).await);
    old.step(&large, "add", json!({"sum": 50})).await;
    let new = world.serve(&limited_to(10)).await;
    assert_eq!(counts(&new), (1, 1));
    for replica in [&new, &old] {
        let fresh = replica.start(json!({"id": "c"})).await;
        for (id, code) in [(&small, "guard"), (&large, "needs_migration"), (&fresh, "guard")] {
            assert_eq!(replica.step(id, "pay", json!({"sum": 40})).await["code"], code);
        }
        assert!(replica.host.keys().is_empty());
    }
    let stranded: Vec<_> = new.summaries().await.into_iter().filter(|it| it.needs_migration).collect();
    assert_eq!(stranded.iter().map(|it| &it.id).collect::<Vec<_>>(), [&large]);
}

#[tokio::test(start_paused = true)]
async fn only_a_start_with_no_later_server_is_a_rollback() {
    let world = World::default();
    let id = world.serve(&limited_to(100)).await.start(json!({"id": "a"})).await;
    let new = world.serve(&limited_to(10)).await;
    new.engine.serve_in_background().await.unwrap();
    let old = world.serve(&limited_to(100)).await;
    old.engine.serve_in_background().await.unwrap();
    pause(5000).await;
    assert_eq!(old.step(&id, "pay", json!({"sum": 40})).await["code"], "guard");
    assert_eq!(old.history(&id).await, "ok migration guard");

    new.engine.close().await;
    pause(5000).await;
    assert_eq!(old.step(&id, "pay", json!({"sum": 40})).await["code"], "guard");
    let rolled_back = world.serve(&limited_to(100)).await;
    rolled_back.host.will([value("R")]);
    assert_eq!(rolled_back.step(&id, "pay", json!({"sum": 40})).await["reply"], "R");
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_is_a_first_value_is_not_carried_past_its_cut() {
    let (world, budget) =
        (World::default(), |first| TILL.replace("0..=100 = 0;", &format!("0..=100 = {first};")));
    let id = world.serve(&budget(0)).await.start(json!({"id": "a"})).await;
    let cut = world.serve(&budget(90)).await;
    assert_eq!(cut.step(&id, "pay", json!({"sum": 40})).await["code"], "needs_migration");
}

#[tokio::test(start_paused = true)]
async fn a_doubt_moves_with_its_instance_if_its_step_still_holds() {
    for (limit, expected) in [(50, (1, 0)), (10, (0, 1))] {
        let world = World::default();
        let old = world.serve(&limited_to(100)).await;
        let id = old.start(json!({"id": "a"})).await;
        old.host.will([vsm_engine::host::Answer::unknown("lost")]);
        old.step(&id, "pay", json!({"sum": 40})).await;
        let new = world.serve(&limited_to(limit)).await;
        assert_eq!(counts(&new), expected);
        assert_eq!(new.resolve(&id, Ok(json!("R")), false).await.unwrap()["data"]["sent"], 40);
        assert!(new.history(&id).await.ends_with("ok"));
    }
}

#[tokio::test(start_paused = true)]
async fn pruning_leaves_a_gates_instance() {
    let replica = World::default().serve(&TILL.replace("#[key]", "")).await;
    let start =
        Request { arguments: json!({"id": "g"}).into(), ..Request::start(Caller::agent("ann"), "Till") };
    let id = replica.engine.gate_instance(&start).await.unwrap().unwrap();
    assert_eq!(replica.step(&id, "close", json!({})).await["state"], "Closed");
    assert!(!replica.engine.prune(&id, false).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn an_edit_to_the_key_carries_on_or_is_refused() {
    let world = World::default();
    let id = world.serve(TILL).await.start(json!({"id": "a"})).await;
    let second_key = TILL
        .replace("var sent", "#[key] var till: 0..=9; var sent")
        .replace("name = id;", "name = id; till = 1;");
    for edited in [
        second_key,
        TILL.replace("name: Text", "name: 0..=9").replace("id: Text", "id: 0..=9"),
        TILL.replace("#[key]", ""),
    ] {
        let refusal = world.open(Some(&edited), Some(0)).await.err().unwrap().to_string();
        assert!(refusal.contains("begin afresh"), "{refusal}");
    }
    assert_eq!(world.serve(&TILL.replace("name", "label")).await.start(json!({"id": "a"})).await, id);
}

#[tokio::test(start_paused = true)]
async fn projects_share_no_instance_key_or_gate() {
    let mut world = World::default();
    let mut seen = Vec::new();
    for (project, limit) in [("shop", 100), ("bank", 10), ("shop", 100)] {
        world.project = Some(project.to_owned());
        let replica = world.serve(&limited_to(limit)).await;
        assert_eq!(counts(&replica), (0, 0));
        let start =
            Request { arguments: json!({"id": "g"}).into(), ..Request::start(Caller::agent("gus"), "Till") };
        let gate = replica.engine.gate_instance(&start).await.unwrap().unwrap();
        seen.push((replica.start(json!({"id": "a"})).await, gate, replica));
    }
    let [(shop, shop_gate, _), (bank, bank_gate, at_bank), (again, gate_again, _)] = &seen[..] else {
        panic!()
    };
    assert!(shop == again && shop_gate == gate_again && shop != bank && shop_gate != bank_gate);
    assert_eq!(at_bank.step(shop, "close", json!({})).await["code"], "unknown_instance");
}

const PASS: &str = "
    machine Pass;
    var used_at: Time;
    state Valid;
    final state Lapsed;
    var until: Time;
    start -> Valid { used_at = now(); until = now() + 1h; }
    transition tap: Valid { require now() - used_at >= 0s; used_at = now(); }
    transition lapse: Valid -> Lapsed after 1h;";

#[tokio::test]
async fn a_fixed_clock_leaves_real_instances_alone() {
    let world = World::default();
    let real = world.serve_at(PASS, None).await;
    let id = real.start(json!({})).await;
    let trial = world.serve_at(&PASS.replace("1h", "2h"), Some(vsm_engine::wall_clock() + 99 * HOUR)).await;
    assert_eq!(trial.status(&id).await["state"], "Valid");
    assert_eq!(trial.step(&id, "tap", json!({})).await["code"], "conflict");
    assert_eq!(real.step(&id, "tap", json!({})).await["outcome"], "ok");
    assert_eq!(real.history(&id).await, "ok ok");
}

#[tokio::test]
async fn an_operator_undoes_a_clock_that_jumped_ahead() {
    let (world, future) = (World::default(), vsm_engine::wall_clock() + 9999 * HOUR);
    let id = world.serve_at(PASS, Some(future)).await.start(json!({})).await;
    let operator = world.operator().await;
    assert!(
        operator.engine.rewind(&id, &[], admission).await.err().unwrap().to_string().contains("--set until=")
    );
    operator.engine.rewind(&id, &[("until".into(), "2026-01-01T00:00:00Z".into())], admission).await.unwrap();
    let real = world.serve_at(PASS, None).await;
    assert_eq!(real.step(&id, "tap", json!({})).await["outcome"], "ok");
    assert!(real.summaries().await[0].stepped_at <= vsm_engine::wall_clock());
    assert_eq!(real.history(&id).await, "ok migration ok");
    assert!(
        operator.engine.rewind(&id, &[], admission).await.err().unwrap().to_string().contains("not ahead")
    );
}
