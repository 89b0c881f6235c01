//! Edited machines: old instances, migration, pruning and replay.

use std::sync::Arc;

use serde_json::json;
use vsm_engine::engine::{Mapping, Migrated};
use vsm_engine::host::BindingsFile;
use vsm_engine::store::{Commit, MemoryStore, Store};

use crate::rig::{Replica, TILL, World, admission, machine};

pub async fn migrate(
    replica: &Replica,
    id: &str,
    text: &str,
    mapping: &Mapping,
    is_dry_run: bool,
) -> Migrated {
    let (bindings, rules) =
        (BindingsFile::new("/nowhere/vsm.toml".as_ref(), ""), (mapping.clone(), admission(machine(text))));
    let migration = replica.engine.migration(machine(text), &bindings, rules, is_dry_run).await.unwrap();
    replica.engine.migrate(&migration, id).await.unwrap()
}

fn mapping(renames: &[(&str, &str)], defaults: &[(&str, serde_json::Value)], drops: &[&str]) -> Mapping {
    Mapping {
        renames: renames.iter().map(|&(old, new)| (old.into(), new.into())).collect(),
        defaults: defaults.iter().map(|(name, value)| (name.to_string(), value.clone().into())).collect(),
        drops: drops.iter().map(|name| name.to_string()).collect(),
    }
}

#[tokio::test]
async fn an_instance_that_is_to_keep_its_version_keeps_its_key_too() {
    let world = World::keeping_old_versions();
    let id = world.serve(TILL).await.start(json!({"id": "a"})).await;
    let stricter = world.serve(&TILL.replace("<= 100", "<= 1").replace("name", "label")).await;
    assert_eq!(stricter.start(json!({"id": "a"})).await, id);
    let added = stricter.step(&id, "add", json!({"sum": 50})).await;
    assert_eq!(added["data"], json!({"name": "a", "sent": 50}));
    assert!(added["note"].is_string());
    let fresh = stricter.start(json!({"id": "b"})).await;
    assert_eq!(stricter.step(&fresh, "add", json!({"sum": 50})).await["code"], "guard");
}

#[tokio::test]
async fn a_key_survives_a_change_of_its_type() {
    let world = World::default();
    let mut ids = Vec::new();
    for (ty, key) in
        [("0..=99", json!(10)), ("0.00..=99.00", json!(10.0)), ("Text", json!("10")), ("0..=99", json!(1))]
    {
        let text = format!("machine M; #[key] var k: {ty}; final state A; start(n: {ty}) -> A {{ k = n; }}");
        ids.push(world.serve(&text).await.start(json!({"n": key})).await);
    }
    assert!(ids[0] == ids[1] && ids[1] == ids[2] && ids[2] != ids[3], "{ids:?}");
}

const BEFORE: &str = r#"
    machine Trip;
    enum Cabin { Basic, Plus }
    struct Leg { cabin: Cabin, fare: 0..=99 }
    prop Checked(fare: 0..=99);
    #[key] var cabin: Cabin;
    var spent: 0..=99 = 40;
    var legs: List<Leg, 3> = [Leg { cabin: Plus, fare: 7 }];
    var seats: Map<Cabin, 0..=9> = [1; Cabin];
    final state Booked { note: Text = "hi" }
    start(c: Cabin) -> Booked { cabin = c; establish Checked(7); }"#;

const AFTER: &str = r#"
    machine Trip;
    #[rename_all("snake_case")] enum Cabin { First, Premium, Basic }
    struct Leg { price: 0.00..=99.00, cabin: Cabin, bags: 0..=2 = 1 }
    prop Seen(price: 0..=99);
    #[key] var cabin: Cabin;
    var used: 0..=50 = 0;
    var legs: List<Leg, 3> = [];
    var seats: Map<Cabin, 0..=9> = [0; Cabin];
    var agent: Text;
    final state Held;
    start(c: Cabin) -> Held { cabin = c; agent = "x"; establish Seen(1); }"#;

#[tokio::test]
async fn migration_carries_data_by_name_and_loses_nothing_unasked() {
    let world = World::default();
    let old = world.serve(BEFORE).await;
    let id = old.start(json!({"c": "Plus"})).await;
    let renames = [
        ("Booked", "Held"),
        ("Cabin.Plus", "Premium"),
        ("fare", "price"),
        ("spent", "used"),
        ("Checked", "Seen"),
    ];
    let defaults = [("agent", json!("ann")), ("First", json!(0))];
    let complete = mapping(&renames, &defaults, &["note"]);
    let without = |index: usize| [&renames[..index], &renames[index + 1..]].concat();
    let attempts = [
        (AFTER.to_owned(), mapping(&without(0), &defaults, &["note"]), "no state `Booked`"),
        (AFTER.to_owned(), mapping(&without(1), &defaults, &["note"]), "no variant `Plus`"),
        (AFTER.to_owned(), mapping(&without(2), &defaults, &["note"]), "no place for `fare`"),
        (AFTER.to_owned(), mapping(&without(3), &defaults, &["note"]), "no place for `spent`"),
        (AFTER.to_owned(), mapping(&without(4), &defaults, &["note"]), "no place for `Checked`"),
        (AFTER.to_owned(), mapping(&renames, &defaults, &[]), "no place for `note`"),
        (AFTER.to_owned(), mapping(&renames, &defaults[1..], &["note"]), "`agent` is new"),
        (AFTER.replace("0..=50", "0..=39"), complete.clone(), "data.used: expected an integer in 0..=39"),
    ];
    for (text, mapping, expected) in attempts {
        let left = migrate(&old, &id, &text, &mapping, false).await;
        assert!(matches!(&left, Migrated::Left(reason) if reason.contains(expected)), "{left:?}");
    }
    assert_eq!(migrate(&old, &id, AFTER, &complete, true).await, Migrated::Moved("Held".into()));
    assert_eq!(old.history(&id).await, "ok");

    assert_eq!(migrate(&old, &id, AFTER, &complete, false).await, Migrated::Moved("Held".into()));
    assert_eq!(migrate(&old, &id, AFTER, &complete, false).await, Migrated::AlreadyThere);
    assert_eq!(old.start(json!({"c": "Plus"})).await, id);
    let new = world.serve(AFTER).await;
    let status = new.status(&id).await;
    let legs = json!([{"price": 7.0, "cabin": "premium", "bags": 1}]);
    let seats = json!({"first": 0, "premium": 1, "basic": 1});
    assert_eq!(
        status["data"],
        json!({"cabin": "premium", "used": 40, "legs": legs, "seats": seats, "agent": "ann"})
    );
    assert_eq!((&status["established"], &status["revision"]), (&json!({"Seen": {"price": 7}}), &json!(2)));
    assert_eq!(new.start(json!({"c": "premium"})).await, id);
    assert_eq!(new.history(&id).await, "ok migration");
}

#[tokio::test]
async fn gaining_a_key_moves_only_one_of_two_that_share_it() {
    let old = World::default().serve(&TILL.replace("#[key]", "")).await;
    let ids = [old.start(json!({"id": "a"})).await, old.start(json!({"id": "a"})).await];
    assert_eq!(
        migrate(&old, &ids[0], TILL, &Mapping::default(), false).await,
        Migrated::Moved("Open".into())
    );
    let left = Migrated::Left(format!("its key in the new version belongs to `{}`", ids[0]));
    assert_eq!(migrate(&old, &ids[1], TILL, &Mapping::default(), false).await, left);
}

#[tokio::test]
async fn pruning_never_frees_a_key() {
    for has_key in [true, false] {
        let replica =
            World::default().serve(&TILL.replace("#[key]", if has_key { "#[key]" } else { "" })).await;
        let id = replica.start(json!({"id": "a"})).await;
        assert!(!replica.engine.prune(&id, false).await.unwrap());
        replica.step(&id, "close", json!({})).await;
        assert!(replica.engine.prune(&id, true).await.unwrap());
        assert!(replica.engine.prune(&id, false).await.unwrap());
        assert!(!replica.engine.prune(&id, false).await.unwrap());
        let refusal = replica.step(&id, "close", json!({})).await;
        if has_key {
            assert_eq!(replica.start(json!({"id": "a"})).await, id);
            assert_eq!(replica.history(&id).await, "pruning wrong_state");
        } else {
            assert_eq!(refusal["code"], "unknown_instance");
        }
    }
}

/// Copies an instance to a new store, letting `alter` change each commit on the way.
async fn findings_after(alter: impl Fn(&mut Commit)) -> String {
    let original = World::default();
    let replica = original.serve(TILL).await;
    let id = replica.start(json!({"id": "a"})).await;
    for sum in [60, 70] {
        replica.step(&id, "add", json!({"sum": sum})).await;
    }
    let (copy, source): (_, &MemoryStore) = (World::default(), &original.store);
    for line in source.journal(&id, 1).await.unwrap() {
        let mut row = source.load(&id).await.unwrap().unwrap();
        row.sequence = line.sequence;
        let mut commit = Commit { row, entry: line.entry, hash: line.hash, ..Commit::default() };
        alter(&mut commit);
        assert!(copy.store.commit(&Arc::new(commit)).await.unwrap());
    }
    let findings = copy.serve(TILL).await.engine.replay(&id).await.unwrap().findings;
    findings.iter().map(|finding| format!("{}: {}\n", finding.sequence, finding.problem)).collect()
}

#[tokio::test]
async fn replay_finds_what_has_been_altered() {
    assert_eq!(findings_after(|_| {}).await, "");
    assert_eq!(
        findings_after(|commit| commit.entry = commit.entry.replace(r#""sum":60"#, r#""sum":6"#)).await,
        "2: the chain is broken: this entry or the one before it has been altered\n\
         3: `add` was recorded with outcome \"refused\", and now gives \"ok\"\n\
         3: the stored instance differs from what its journal leads to\n"
    );
    assert_eq!(
        findings_after(|commit| commit.row.body = commit.row.body.replace(r#""sent":60"#, r#""sent":0"#))
            .await,
        "3: the stored instance differs from what its journal leads to\n"
    );
    let beheaded = findings_after(|commit| commit.forgets_history = commit.row.sequence == 2).await;
    assert!(
        beheaded.starts_with("2: the chain is broken: entries before this one are missing"),
        "{beheaded}"
    );
}

#[tokio::test]
async fn layout_comments_and_tests_make_no_new_version() {
    let world = World::keeping_old_versions();
    let id = world.serve(TILL).await.start(json!({"id": "a"})).await;
    let tidied =
        format!("// Tidy.\n{}\ntest \"it starts\" {{ call start(\"a\"); }}", vsm_dsl::format(TILL).unwrap());
    let replica = world.serve(&tidied).await;
    assert_eq!(replica.status(&id).await.get("note"), None);
    assert_eq!(migrate(&replica, &id, &tidied, &Mapping::default(), true).await, Migrated::AlreadyThere);
    let documented = world.serve(&format!("/// Shown to the agent.\n{TILL}")).await;
    assert!(documented.status(&id).await["note"].is_string());
}
