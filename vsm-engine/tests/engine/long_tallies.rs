//! Tallies that are long enough to be stored in pages.

use serde_json::{Value, json};
use vsm_core::time::format_time;
use vsm_engine::engine::{Mapping, Migrated};
use vsm_engine::operations::KeySelection;
use vsm_engine::store::{Filter, Item, Store};

use crate::rig::{HOUR, Replica, World, admission, value};
use crate::versions::migrate;

/// Each step adds to a tally that is a variable, to one in a finite map, and to one in an open map.
fn meter(sharing: &str) -> String {
    format!(
        r#"
        machine Meter;
        enum Team {{ Red, Blue }}
        {sharing} var all: Tally<1..=9, 1h> = [];
        {sharing} var teams: Map<Team, Tally<1..=9, 1h>> = [[]; Team];
        {sharing} var names: Map<Text, Tally<1..=9, 1h>> = [[]; Text];
        effect send();
        state Open;
        final state Closed;
        start -> Open;
        transition add(name: Text, sum: 1..=9): Open {{
            all.add(sum);
            teams[Team::Blue].add(sum);
            names[name].add(sum);
        }}
        transition pay(name: Text, sum: 1..=9): Open {{
            run send();
            all.add(sum);
            teams[Team::Blue].add(sum);
            names[name].add(sum);
        }}
        transition sums(name: Text): Open {{ reply [all.sum(), teams[Team::Blue].sum(), names[name].sum()]; }}
        transition clear_one(name: Text): Open {{ all.clear(); teams[Team::Blue].clear(); names[name].clear(); }}
        transition clear_all: Open {{ all.clear(); teams[Team::Blue].clear(); names.clear(); }}
        transition close: Open -> Closed;"#
    )
}

async fn step(replica: &Replica, id: &str, call: &str, args: Value) -> Value {
    let result = replica.step(id, call, args).await;
    assert_eq!(result["outcome"], "ok", "{call}: {result}");
    result
}

/// Their ids are in the order of a listing.
async fn two_meters(world: &World) -> (Replica, [String; 2]) {
    let replica = world.serve(&meter("")).await;
    let mut ids = [replica.start(json!({})).await, replica.start(json!({})).await];
    ids.sort();
    (replica, ids)
}

async fn add(replica: &Replica, id: &str, times: usize) {
    for _ in 0..times {
        step(replica, id, "add", json!({"name": "ann", "sum": 1})).await;
    }
}

async fn sums(replica: &Replica, id: &str) -> Value {
    step(replica, id, "sums", json!({"name": "ann"})).await["reply"].take()
}

async fn holder(replica: &Replica, id: &str) -> String {
    replica.engine.load(id).await.unwrap().unwrap().shared_id().unwrap_or(id).to_owned()
}

/// The three tallies, as an operator is shown them.
async fn shown(replica: &Replica, id: &str) -> [Value; 3] {
    let data = match replica.engine.shared_data(None).await.unwrap().pop() {
        Some(shared) => shared.data.into_serde(),
        None => replica.summaries().await.remove(0).data.into_serde(),
    };
    let named = replica.engine.key(&holder(replica, id).await, "names", &"ann".into()).await.unwrap();
    [data["all"].clone(), data["teams"]["Blue"].clone(), named.value.into_serde()]
}

/// The pages that are left once all that was dropped has been deleted.
async fn pages(world: &World) -> Vec<Item> {
    world.operator().await.engine.delete_dropped_items().await.unwrap();
    let (collections, mut pages) = (world.collections.lock().unwrap().clone(), Vec::new());
    for collection in collections {
        for (key, body) in world.store.items(&collection, "").await.unwrap() {
            let is_page = body.contains(r#""additions":[{"#);
            pages.extend(is_page.then(|| Item { collection: collection.clone(), key, body: Some(body) }));
        }
    }
    pages
}

#[tokio::test(start_paused = true)]
async fn replicas_agree_with_a_list_of_the_additions_and_keep_no_lapsed_page() {
    for (seed, sharing) in (0..).zip(["", "shared"]) {
        let (world, text, mut random) = (World::default(), meter(sharing), fastrand::Rng::with_seed(seed));
        let mut replicas = [world.serve(&text).await, world.serve(&text).await];
        let (id, mut now, mut added) = (replicas[0].start(json!({})).await, 0, Vec::<(i64, i64)>::new());
        let mut most_pages = 0;
        for round in 0..700 {
            let wait =
                if random.usize(..150) == 0 { random.i64(0..HOUR * 3 / 2) } else { random.i64(0..40_000) };
            now += wait;
            replicas.iter().for_each(|replica| assert!(replica.engine.advance_clock(wait)));
            let (position, sum) = (usize::from(random.usize(..10) == 0), random.i64(1..=9));
            match random.usize(..200) {
                0 => {
                    let call = if random.bool() {
                        ("clear_all", json!({}))
                    } else {
                        ("clear_one", json!({"name": "ann"}))
                    };
                    step(&replicas[position], &id, call.0, call.1).await;
                    added.clear();
                }
                1..5 => replicas[position] = world.serve_at(&text, Some(now)).await,
                choice => {
                    let (replica, call) = (&replicas[position], if choice < 20 { "pay" } else { "add" });
                    replica.host.will((call == "pay").then(|| value(())));
                    step(replica, &id, call, json!({"name": "ann", "sum": sum})).await;
                    added.retain(|(time, _)| *time > now - HOUR);
                    added.push((now, sum));
                }
            }
            let (replica, case) = (&replicas[random.usize(..2)], format!("seed {seed}, round {round}"));
            let total: i64 = added.iter().filter(|(time, _)| *time > now - HOUR).map(|(_, sum)| sum).sum();
            assert_eq!(sums(replica, &id).await, json!([total, total, total]), "{case}");
            if round % 20 == 0 {
                let listed =
                    added.iter().map(|(time, sum)| json!({"at": format_time((*time).into()), "amount": sum}));
                assert_eq!(shown(replica, &id).await.to_vec(), vec![listed.collect::<Value>(); 3], "{case}");
                let count = pages(&world).await.len();
                assert!(count <= 3 * added.len().div_ceil(32), "{case}: {count} pages");
                most_pages = most_pages.max(count);
            }
        }
        assert!(most_pages >= 9, "seed {seed} made only {most_pages} pages");
        replicas[0].history(&id).await;
    }
}

#[tokio::test(start_paused = true)]
async fn steps_read_and_write_no_more_as_the_tallies_grow() {
    for sharing in ["", "shared"] {
        let (world, mut costs) = (World::default(), Vec::new());
        let replica = world.serve(&meter(sharing)).await;
        let id = replica.start(json!({})).await;
        for earlier in [65, 640] {
            add(&replica, &id, earlier).await;
            let before = replica.link.item_counts();
            add(&replica, &id, 64).await;
            let (after, rows) =
                (replica.link.item_counts(), world.store.list(&Filter::default()).await.unwrap());
            assert!(rows.iter().all(|row| row.body.len() < 1500), "{rows:?}");
            costs.push([after[0] - before[0], after[1] - before[1]]);
        }
        assert_eq!(costs[0], costs[1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_migration_and_a_rewind_keep_every_amount_and_no_old_page() {
    for sharing in ["", "shared"] {
        let (world, text) = (World::default(), meter(sharing));
        let trial = world.serve_at(&text, Some(10_000_000_000_000)).await;
        let id = trial.start(json!({})).await;
        add(&trial, &id, 70).await;
        let operator = world.operator().await;
        operator.engine.rewind(&id, &[], admission).await.unwrap();
        let finer = text.replace("Tally<1..=9,", "Tally<1.0..=9.0,").replace("Red, Blue", "Blue, Red");
        let migrated = migrate(&operator, &id, &finer, &Mapping::default(), false).await;
        assert_eq!(migrated, Migrated::Moved("Open".into()));
        assert_eq!(pages(&world).await.len(), 6);
        let real = world.serve_at(&finer, None).await;
        add(&real, &id, 30).await;
        assert_eq!(sums(&real, &id).await, json!([100.0, 100.0, 100.0]));
        real.history(&id).await;
    }
}

#[tokio::test(start_paused = true)]
async fn pages_go_with_their_key_and_with_their_instance() {
    let world = World::default();
    let replica = world.serve(&meter("")).await;
    let id = replica.start(json!({})).await;
    add(&replica, &id, 40).await;
    assert_eq!(pages(&world).await.len(), 3);
    let ann = KeySelection::Named(vec!["ann".into()]);
    assert_eq!(replica.engine.prune_keys((&id, "names"), &ann, admission, false).await.unwrap(), 1);
    assert_eq!((pages(&world).await.len(), sums(&replica, &id).await), (2, json!([40, 40, 0])));
    add(&replica, &id, 40).await;
    step(&replica, &id, "close", json!({})).await;
    assert!(replica.engine.prune(&id, false).await.unwrap());
    assert_eq!(pages(&world).await.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn missing_pages_stop_a_step_instead_of_counting_as_nothing() {
    for (sharing, lost) in ["", "shared"].into_iter().flat_map(|it| [(it, 0), (it, 1), (it, 2)]) {
        let (world, text) = (World::default(), meter(sharing));
        let replica = world.serve(&text).await;
        let id = replica.start(json!({})).await;
        add(&replica, &id, 40).await;
        let restarted = world.serve(&text).await;
        world.store.drop_items(&pages(&world).await[lost].collection).await.unwrap();
        let result = restarted.step(&id, "sums", json!({"name": "ann"})).await;
        assert!(result["error"].as_str().unwrap().starts_with("the store is damaged: the pages"), "{result}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_listing_shows_whole_tallies_though_their_pages_are_replaced_meanwhile() {
    let (world, everything) = (World::default(), Default::default());
    let (replica, ids) = two_meters(&world).await;
    add(&replica, &ids[1], 40).await;
    let mut listing = replica.engine.instances(&everything);
    listing.next().await.unwrap().unwrap().unwrap();
    step(&replica, &ids[1], "clear_all", json!({})).await;
    add(&replica, &ids[1], 35).await;
    assert_eq!(pages(&world).await.len(), 3);
    let summary = listing.next().await.unwrap().unwrap().unwrap();
    assert_eq!(summary.data.into_serde()["all"].as_array().unwrap().len(), 35);
}

#[tokio::test(start_paused = true)]
async fn an_operator_is_told_whose_pages_are_missing_and_is_shown_the_rest() {
    let (world, everything) = (World::default(), Default::default());
    let (replica, ids) = two_meters(&world).await;
    add(&replica, &ids[0], 40).await;
    for page in pages(&world).await {
        world.store.drop_items(&page.collection).await.unwrap();
    }
    let mut listing = replica.engine.instances(&everything);
    let listed = listing.next().await.unwrap().unwrap().unwrap_err();
    assert_eq!(listing.next().await.unwrap().unwrap().unwrap().id, ids[1]);
    let looked_up = replica.engine.key(&ids[0], "names", &"ann".into()).await.unwrap_err();
    for error in [listed, looked_up] {
        assert!(error.to_string().contains(&format!("`{}` are missing", ids[0])), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_migration_that_leaves_a_keys_tally_alone_does_not_write_it() {
    for sharing in ["", "shared"] {
        let (world, text) = (World::default(), meter(sharing));
        let replica = world.serve(&text).await;
        let id = replica.start(json!({})).await;
        add(&replica, &id, 40).await;
        let (holder, ann) = (holder(&replica, &id).await, "ann".into());
        let changed_at = async || replica.engine.key(&holder, "names", &ann).await.unwrap().changed_at;
        let before = changed_at().await;
        // The time is the computer's, which the test's paused clock does not move.
        std::thread::sleep(std::time::Duration::from_millis(2));
        let edited = format!("{text} transition look: Open {{ reply 1; }}");
        let migrated = migrate(&world.operator().await, &id, &edited, &Mapping::default(), false).await;
        assert_eq!(migrated, Migrated::Moved("Open".into()));
        assert_eq!((changed_at().await, pages(&world).await.len()), (before, 3));
        assert_eq!(sums(&world.serve(&edited).await, &id).await, json!([40, 40, 40]));
    }
}
