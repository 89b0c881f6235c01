//! What the command does to a store, from Rust.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use vsm::embed::{Call, EntryKind, Mapping, Migrated, Selection, Toolbox};
use vsm::review::Verdict;
use vsm::{Caller, ErrorKind, Machine};

use crate::stored::{bill, builder, ready};

async fn listed(toolbox: &Toolbox, selection: Selection) -> Vec<String> {
    let (mut instances, mut all) = (toolbox.instances(&selection).unwrap(), Vec::new());
    while let Some(summary) = instances.next().await.unwrap() {
        all.push(summary.data.get("number").unwrap().to_string());
    }
    all.sort();
    all
}

fn store_in(folder: &tempfile::TempDir) -> String {
    format!("sqlite:{}", folder.path().join("store.db").display())
}

#[tokio::test]
async fn instances_are_listed_by_state_owner_and_doubt_within_their_project() {
    let (folder, bank) = (tempfile::tempdir().unwrap(), Arc::default());
    let toolbox = builder(&bank).project("ours").open(&store_in(&folder)).await.unwrap();
    let theirs = builder(&bank).project("theirs").open(&store_in(&folder)).await.unwrap();
    let [first, second] = ["first", "second"].map(|name| toolbox.client(Caller::agent(name)));
    ready(&theirs.client(Caller::agent("first")), 9, "13").await.pay().await.unwrap_err();
    ready(&first, 1, "40").await.pay().await.unwrap();
    ready(&first, 2, "13").await.pay().await.unwrap_err();
    ready(&second, 3, "40").await;

    assert_eq!(listed(&toolbox, Selection::default()).await, ["1", "2", "3"]);
    assert_eq!(listed(&toolbox, Selection::default().machine("Bill").state("Ready")).await, ["2", "3"]);
    assert_eq!(listed(&toolbox, Selection::default().owner("second")).await, ["3"]);
    assert_eq!(listed(&toolbox, Selection::default().in_doubt()).await, ["2"]);
    assert_eq!(
        toolbox.instances(&Selection::default().machine("Bil")).unwrap_err().kind(),
        ErrorKind::BadInput
    );

    assert_eq!(
        toolbox.instances(&Selection::default().state("Raedy")).unwrap_err().kind(),
        ErrorKind::BadInput
    );
    let foreign = theirs.find("Bill", json!({"number": 9})).await.unwrap().unwrap();
    assert_eq!(toolbox.journal(&foreign).unwrap().next().await.unwrap_err().kind(), ErrorKind::BadInput);

    let doubted = toolbox.find("Bill", json!({"number": 2})).await.unwrap().unwrap();
    toolbox.resolve("operator", &doubted, Ok("R-2".into())).await.unwrap();
    assert_eq!(listed(&toolbox, Selection::default().in_doubt()).await, [""; 0]);
    assert_eq!(toolbox.find("Bill", json!({"number": 9})).await.unwrap(), None);
}

#[tokio::test]
async fn a_journal_is_followed_across_replicas_and_events_tell_of_every_instance() {
    let (folder, bank) = (tempfile::tempdir().unwrap(), Arc::default());
    let toolbox = builder(&bank).open(&store_in(&folder)).await.unwrap();
    let replica = builder(&bank).open(&store_in(&folder)).await.unwrap();
    let mut events = toolbox.events();
    let token = ready(&toolbox.client(Caller::agent("first")), 1, "40").await;
    for call in ["start", "enter"] {
        let event = events.next().await.unwrap().unwrap();
        assert_eq!(
            (&*event.machine, &*event.instance, event.entry.call.as_deref()),
            ("Bill", token.handle(), Some(call))
        );
    }

    let mut journal = replica.journal(token.handle()).unwrap().after(1);
    assert_eq!(journal.next().await.unwrap().unwrap().state, "Ready");
    assert!(journal.next().await.unwrap().is_none());
    let (intent, _) = tokio::join!(journal.follow(), token.pay());
    assert_eq!(intent.unwrap().unwrap().kind, EntryKind::Intent);
    assert_eq!(journal.follow().await.unwrap().unwrap().state, "Paid");
    let (last, ()) = tokio::join!(journal.follow(), replica.close());
    assert!(last.unwrap().is_none());
}

#[tokio::test]
async fn a_test_clock_fires_a_timer_when_it_is_moved() {
    let (bank, time) = (Arc::default(), "2026-01-01T00:00:00Z".parse().unwrap());
    let toolbox = builder(&bank).test_clock(time).open("memory").await.unwrap();
    let client = toolbox.client(Caller::agent("first"));
    ready(&client, 1, "40").await;
    for (minutes, state) in [(59, bill::StateName::Ready), (1, bill::StateName::Lapsed)] {
        toolbox.advance_clock(Duration::from_secs(60 * minutes)).unwrap();
        assert_eq!(bill::stored::find(&client, 1).await.unwrap().unwrap().name(), state);
    }
    let real = builder(&bank).open("memory").await.unwrap();
    assert_eq!(real.advance_clock(Duration::from_secs(1)).unwrap_err().kind(), ErrorKind::Setup);
}

#[tokio::test]
async fn a_renamed_state_is_migrated() {
    let folder = tempfile::tempdir().unwrap();
    let open = async |state: &str| {
        let text = format!(
            "machine Door; state {state}; final state Open; start -> {state}; transition open: {state} -> Open;"
        );
        Toolbox::builder()
            .machine(Machine::from_files([("door.vsm", text)]).unwrap(), ())
            .open(&store_in(&folder))
            .await
            .unwrap()
    };
    let (earlier, caller) = (open("Shut").await, Caller::agent("first"));
    let handle = earlier.call(&caller, Call::start("Door")).await.unwrap().instance().unwrap().to_owned();
    earlier.close().await;

    let toolbox = open("Closed").await;
    assert!(matches!(
        toolbox.migrate("Door", Mapping::default()).await.unwrap()[..],
        [(_, Migrated::Left(_))]
    ));
    let mapping =
        Mapping { renames: [("Shut".to_owned(), "Closed".to_owned())].into(), ..Mapping::default() };
    let moved = [(handle.clone(), Migrated::Moved("Closed".to_owned()))];
    assert_eq!(toolbox.preview_migration("Door", mapping.clone()).await.unwrap(), moved);
    assert_eq!(toolbox.status(&caller, &handle).await.unwrap().state(), Some("Shut"));
    assert_eq!(toolbox.migrate("Door", mapping).await.unwrap(), moved);
    assert_eq!(toolbox.status(&caller, &handle).await.unwrap().state(), Some("Closed"));
}

#[test]
fn a_machine_gives_its_proof_and_graphs() {
    let machine = Machine::from(&bill::SOURCE);
    assert_eq!(machine.prove().unwrap().verdict, Verdict::Proved);
    assert!(machine.graph().dot().contains("pay_if_sure"));
    insta::assert_snapshot!(machine.type_graph("Line").unwrap().mermaid());
    assert_eq!(machine.type_graph("Lines").unwrap_err().kind(), ErrorKind::BadInput);

    let broken = "machine Tap; var n: 0..=1 = 0; state On; start -> On; transition drip: On { n += 1; }";
    let proof = Machine::from_files([("tap.vsm", broken)]).unwrap().prove().unwrap();
    assert_eq!(proof.verdict, Verdict::Refuted);
    insta::assert_snapshot!(proof);
}
