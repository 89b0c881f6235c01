//! What every store must do.

use std::sync::Arc;

use tokio::task::JoinSet;
use vsm_engine::store::{Commit, Filter, Item, PAGE_SIZE, Record, RecordFilter, Row, Store};

/// `first` and `second` are two connections to one empty store.
pub async fn run(first: Arc<dyn Store>, second: Arc<dyn Store>) {
    a_commit_must_follow_the_last(&*first, &*second).await;
    a_taken_name_fails_the_whole_commit(&*first).await;
    one_of_many_racing_commits_wins([&first, &second]).await;
    lists_come_in_pages(&first).await;
    records_are_replaced_listed_and_forgotten_once(&*first).await;
    records_come_in_either_order_and_go_with_a_commit(&*first).await;
    open_instances_are_found_by_owner(&*first).await;
    forgetting_spares_permanent_records(&*first).await;
    records_are_written_once_and_expire(&*first, &*second).await;
    a_record_is_swapped_only_from_what_it_holds(&*first, &*second).await;
    other_rows_and_items_are_written_with_a_commit_or_not_at_all(&*first, &*second).await;
    let runner = first.runner().await.unwrap();
    assert_eq!(first.runner().await.unwrap(), runner);
    assert!(second.is_running(runner).await.unwrap());
    assert!(!second.is_running(runner ^ 1).await.unwrap());
}

pub fn commit(id: &str, sequence: i64, edit: impl FnOnce(&mut Commit)) -> Arc<Commit> {
    let row = Row {
        id: id.to_owned(),
        machine: "Sample".to_owned(),
        owner: "zoë".to_owned(),
        is_finished: sequence > 1,
        sequence,
        wake_at: None,
        body: format!("body '{sequence}'"),
    };
    let (entry, hash) = (format!("entry {sequence}"), format!("hash {sequence}"));
    let mut commit = Commit { row, entry, hash, ..Commit::default() };
    edit(&mut commit);
    Arc::new(commit)
}

fn record(name: &str, body: &str) -> Record {
    Record::permanent(name.to_owned(), body.to_owned())
}

async fn entries(store: &dyn Store, id: &str, from: i64) -> Vec<String> {
    store.journal(id, from).await.unwrap().into_iter().map(|line| line.entry).collect()
}

async fn a_commit_must_follow_the_last(writer: &dyn Store, reader: &dyn Store) {
    for (sequence, is_written) in [(2, false), (1, true), (1, false), (3, false), (2, true), (2, false)] {
        let commit = commit("a", sequence, |it| it.is_only_entry = sequence == 2);
        assert_eq!(writer.commit(&commit).await.unwrap(), is_written);
    }
    assert_eq!(reader.load("a").await.unwrap().unwrap(), commit("a", 2, |_| {}).row);
    assert_eq!(reader.load("absent").await.unwrap(), None);
    assert_eq!(entries(reader, "a", 1).await, ["entry 1", "entry 2"]);
    assert_eq!(reader.journal("a", 2).await.unwrap()[0].hash, "hash 2");
}

async fn a_taken_name_fails_the_whole_commit(store: &dyn Store) {
    assert!(store.commit(&commit("b", 1, |c| c.records = vec![record("key", "b")])).await.unwrap());
    for (id, sequence) in [("b", 2), ("c", 1)] {
        let records = vec![record("other", id), record("key", id)];
        assert!(!store.commit(&commit(id, sequence, |c| c.records = records)).await.unwrap());
        assert!(entries(store, id, sequence).await.is_empty());
    }
    assert!(!store.commit(&commit("b", 5, |c| c.records = vec![record("other", "b")])).await.unwrap());
    assert_eq!(store.load("b").await.unwrap().unwrap().sequence, 1);
    assert_eq!(store.load("c").await.unwrap(), None);
    assert_eq!(store.record("other").await.unwrap(), None);
}

async fn one_of_many_racing_commits_wins(stores: [&Arc<dyn Store>; 2]) {
    for race in ["to create", "to update", "for a key"] {
        let mut racers = JoinSet::new();
        for (racer, store) in stores.into_iter().cycle().take(32).cloned().enumerate() {
            let attempt = match race {
                "to create" => commit("raced", 1, |_| {}),
                "to update" => commit("raced", 2, |_| {}),
                _ => commit(&format!("raced {racer}"), 1, |c| c.records = vec![record("prize", "")]),
            };
            racers.spawn(async move { store.commit(&attempt).await.unwrap() });
        }
        assert_eq!(racers.join_all().await.into_iter().filter(|&won| won).count(), 1, "{race}");
    }
}

async fn lists_come_in_pages(store: &Arc<dyn Store>) {
    let id = |number: usize| format!("p{number:04}");
    let mut writers = JoinSet::new();
    for number in 0..PAGE_SIZE + 10 {
        let wake_at = Some(1000 - number as i64);
        let first = commit(&id(number), 1, |c| (c.row.machine, c.row.wake_at) = ("Paged".into(), wake_at));
        let store = store.clone();
        writers.spawn(async move { assert!(store.commit(&first).await.unwrap()) });
    }
    writers.join_all().await;
    let ids = async |filter| -> Vec<_> {
        store.list(&filter).await.unwrap().into_iter().map(|row: Row| row.id).collect()
    };
    let (paged, last) = (Filter { machine: Some("Paged"), ..Filter::default() }, id(PAGE_SIZE - 1));
    for filter in [paged, Filter { due_by: Some(1000), ..Filter::default() }] {
        assert_eq!(ids(filter).await, (0..PAGE_SIZE).map(id).collect::<Vec<_>>());
        assert_eq!(ids(Filter { after: &last, ..filter }).await.len(), 10);
    }
    let earliest = Filter { due_by: Some(1000 - PAGE_SIZE as i64 - 8), ..paged };
    assert_eq!(ids(earliest).await, [id(PAGE_SIZE + 8), id(PAGE_SIZE + 9)]);
    assert!(store.commit(&commit(&id(PAGE_SIZE + 8), 2, |_| {})).await.unwrap());
    assert_eq!(ids(earliest).await, [id(PAGE_SIZE + 9)]);
}

async fn records_are_replaced_listed_and_forgotten_once(store: &dyn Store) {
    for (name, body) in [("q/a", "old"), ("q/z9", "other"), ("q/a", "new"), ("qa", "unrelated")] {
        store.put(record(name, body)).await.unwrap();
    }
    let mut listed = store.records("q/").await.unwrap();
    listed.sort();
    assert_eq!(listed, [("q/a".into(), "new".into()), ("q/z9".into(), "other".into())]);
    assert_eq!([store.forget("q/a").await, store.forget("q/a").await], [Ok(true), Ok(false)]);
    assert_eq!(store.records("q/").await.unwrap().len(), 1);
}

async fn records_come_in_either_order_and_go_with_a_commit(store: &dyn Store) {
    let owned = |name, instance: &str| Record { instance: Some(instance.to_owned()), ..record(name, "") };
    store
        .put_all(vec![owned("l/3", "x"), owned("l/1", "x"), owned("l/2", "y"), owned("m/1", "x")])
        .await
        .unwrap();
    let names = async |filter| -> Vec<_> {
        store.find_records(&filter).await.unwrap().into_iter().map(|(name, _)| name).collect()
    };
    let all = RecordFilter::new("l/");
    assert_eq!(names(RecordFilter { limit: 2, ..all }).await, ["l/1", "l/2"]);
    assert_eq!(names(RecordFilter { after: Some("1"), ..all }).await, ["l/2", "l/3"]);
    assert_eq!(names(RecordFilter { after: Some("3"), is_reversed: true, ..all }).await, ["l/2", "l/1"]);
    assert_eq!(names(RecordFilter { instance: Some("x"), ..all }).await, ["l/1", "l/3"]);
    assert!(names(RecordFilter { after: Some("~~"), ..all }).await.is_empty());
    for (sequence, name) in [(2, "l/1"), (1, "l/2")] {
        store.commit(&commit("l", sequence, |c| c.deletions = vec![name.to_owned()])).await.unwrap();
    }
    assert!(store.swap("l/3", "", Some(record("l/4", ""))).await.unwrap());
    assert_eq!(names(all).await, ["l/1", "l/4"]);
}

async fn open_instances_are_found_by_owner(store: &dyn Store) {
    for (id, sequence) in [("o1", 1), ("o2", 1), ("o3", 1), ("o4", 1), ("o2", 2)] {
        assert!(store.commit(&commit(id, sequence, |c| c.row.owner = "olga".into())).await.unwrap());
    }
    assert!(store.remove("o3", 1).await.unwrap());
    assert_eq!(store.count_open("olga").await.unwrap(), 2);
    assert_eq!(store.count_open("nobody").await.unwrap(), 0);
    for (only_open, expected) in [(true, &["o1", "o4"][..]), (false, &["o1", "o2", "o4"])] {
        let rows = store.list(&Filter { owner: Some("olga"), only_open, ..Filter::default() }).await.unwrap();
        assert_eq!(rows.iter().map(|row| &row.id).collect::<Vec<_>>(), expected);
    }
}

async fn forgetting_spares_permanent_records(store: &dyn Store) {
    for id in ["pruned", "removed"] {
        let receipt = Record { instance: Some(id.to_owned()), ..record(&format!("{id} receipt"), "") };
        let records = vec![receipt, record(&format!("{id} key"), id)];
        assert!(store.commit(&commit(id, 1, |c| c.records = records)).await.unwrap());
    }
    assert!(!store.commit(&commit("pruned", 3, |c| c.forgets_history = true)).await.unwrap());
    assert!(!store.remove("pruned", 2).await.unwrap());
    assert_eq!(entries(store, "pruned", 1).await, ["entry 1"]);

    assert!(store.commit(&commit("pruned", 2, |c| c.forgets_history = true)).await.unwrap());
    assert!(store.remove("removed", 1).await.unwrap());
    assert_eq!(entries(store, "pruned", 1).await, ["entry 2"]);
    assert!(entries(store, "removed", 1).await.is_empty());
    assert_eq!(store.load("removed").await.unwrap(), None);
    for id in ["pruned", "removed"] {
        assert_eq!(store.record(&format!("{id} receipt")).await.unwrap(), None);
        assert_eq!(store.record(&format!("{id} key")).await.unwrap().as_deref(), Some(id));
    }
}

async fn a_record_is_swapped_only_from_what_it_holds(first: &dyn Store, second: &dyn Store) {
    let marker = second.change_marker().await.unwrap();
    for (sequence, body, is_written) in [(1, "one", true), (2, "two", true), (2, "lost", false)] {
        let replacing = commit("s", sequence, |c| c.replacements = vec![record("result", body)]);
        assert_eq!(first.commit(&replacing).await.unwrap(), is_written);
    }
    assert_ne!(second.change_marker().await.unwrap(), marker);
    assert!(!second.swap("result", "one", None).await.unwrap());
    assert!(second.swap("result", "two", Some(record("result", "three"))).await.unwrap());
    assert!(first.swap("result", "three", None).await.unwrap());
    assert_eq!(second.record("result").await.unwrap(), None);
}

async fn records_are_written_once_and_expire(first: &dyn Store, second: &dyn Store) {
    assert!(first.keep(Record { expires_at: Some(10), ..record("brief", "one") }).await.unwrap());
    assert!(!second.keep(record("brief", "two")).await.unwrap());
    first.expire(10).await.unwrap();
    assert_eq!(second.record("brief").await.unwrap().as_deref(), Some("one"));
    first.expire(11).await.unwrap();
    assert_eq!(second.record("brief").await.unwrap(), None);
    assert!(second.record("key").await.unwrap().is_some());
}

async fn other_rows_and_items_are_written_with_a_commit_or_not_at_all(first: &dyn Store, second: &dyn Store) {
    let item = |key: &str, body: Option<&str>| Item {
        collection: "c".into(),
        key: key.into(),
        body: body.map(Into::into),
    };
    let write = async |sequence, other_sequence, items| {
        let other = commit("member", other_sequence, |_| {});
        let others = vec![(other.row.clone(), other.entry.clone(), other.hash.clone())];
        first.commit(&commit("holder", sequence, |c| (c.others, c.items) = (others, items))).await.unwrap()
    };
    let many = (0..PAGE_SIZE + 2).map(|number| item(&format!("{number:04}"), Some("one")));
    assert!(!write(1, 2, Vec::new()).await);
    assert!(write(1, 1, many.collect()).await);
    for (sequence, other_sequence) in [(1, 2), (2, 1), (2, 3)] {
        assert!(!write(sequence, other_sequence, vec![item("0000", None), item("0001", Some("lost"))]).await);
    }
    assert_eq!(second.item("holder", "c", "0000").await.unwrap(), (Some(1), Some("one".into())));
    assert!(write(2, 2, vec![item("0000", None), item("0001", Some("two"))]).await);
    assert_eq!(second.load("member").await.unwrap().unwrap(), commit("member", 2, |_| {}).row);
    assert_eq!(entries(second, "member", 1).await, ["entry 1", "entry 2"]);
    assert_eq!(second.item("holder", "c", "0000").await.unwrap(), (Some(2), None));
    assert_eq!(second.item("absent", "c", "0001").await.unwrap(), (None, Some("two".into())));
    let page = second.items("c", "").await.unwrap();
    assert_eq!((page.len(), &page[0]), (PAGE_SIZE, &("0001".into(), "two".into())));
    assert_eq!(second.items("c", &page[PAGE_SIZE - 1].0).await.unwrap().len(), 1);
    assert!(!first.drop_items("b").await.unwrap());
    for has_any in [true, true, false] {
        assert_eq!(first.drop_items("c").await.unwrap(), has_any);
    }
}
