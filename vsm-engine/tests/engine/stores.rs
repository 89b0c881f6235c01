//! The stores that need no server.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use tokio::task::JoinSet;
use vsm_engine::store::{IfMissing, MemoryStore, Store, StoreAddress, StoreError};

use crate::{interleavings, store_suite};

async fn open(path: &Path) -> Result<Arc<dyn Store>, StoreError> {
    StoreAddress::Sqlite(path.to_owned()).open(IfMissing::Create).await
}

#[tokio::test]
async fn memory_passes_the_suite() {
    let store = Arc::new(MemoryStore::default());
    store_suite::run(store.clone(), store).await;
}

#[tokio::test]
async fn sqlite_passes_the_suite() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new folder/vsm.db");
    store_suite::run(open(&path).await.unwrap(), open(&path).await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn interleaved_steps_give_what_the_order_of_their_journal_gives() {
    let folder = tempfile::tempdir().unwrap();
    let (path, memory) = (folder.path().join("vsm.db"), Arc::new(MemoryStore::default()));
    for (seed, is_proof) in [(0, false), (1, true)] {
        interleavings::run([memory.clone(), memory.clone()], seed, is_proof).await;
        interleavings::run([open(&path).await.unwrap(), open(&path).await.unwrap()], seed + 2, is_proof)
            .await;
    }
}

#[tokio::test]
async fn a_file_from_before_open_collections_is_upgraded_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (path, old) =
        (folder.path().join("vsm.db"), store_suite::commit("old", 1, |it| it.row.owner = "olaf".into()));
    assert!(open(&path).await.unwrap().commit(&old).await.unwrap());
    let connection = rusqlite::Connection::open(&path).unwrap();
    connection.execute_batch("DROP TABLE items; PRAGMA user_version = 2").unwrap();
    let store = open(&path).await.unwrap();
    assert_eq!(store.load("old").await.unwrap().as_ref(), Some(&old.row));
    assert_eq!(connection.query_row("PRAGMA user_version", [], |row| row.get(0)), Ok(3));
    store_suite::run(store.clone(), store).await;
}

#[tokio::test]
async fn many_may_create_one_file_at_once() {
    let folder = tempfile::tempdir().unwrap();
    for round in 0..5 {
        let mut openers = JoinSet::new();
        for opener in 0..12 {
            let path = folder.path().join(format!("{round}.db"));
            let first = store_suite::commit(&opener.to_string(), 1, |_| {});
            openers.spawn(async move { open(&path).await?.commit(&first).await });
        }
        assert_eq!(openers.join_all().await, vec![Ok(true); 12]);
    }
}

#[tokio::test]
async fn a_runner_ends_with_its_store() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("vsm.db");
    let runner = open(&path).await.unwrap().runner().await.unwrap();
    assert!(!open(&path).await.unwrap().is_running(runner).await.unwrap());
}

#[tokio::test]
async fn a_newer_damaged_or_foreign_file_is_refused_untouched() {
    fn sql(path: &Path, statement: &str) {
        rusqlite::Connection::open(path).unwrap().execute_batch(statement).unwrap();
    }
    fn overwrite_a_page(path: &Path) {
        let mut bytes = fs::read(path).unwrap();
        bytes[4096..8192].fill(0x55);
        fs::write(path, bytes).unwrap();
    }
    type Spoil = fn(&Path);
    let cases: [(Spoil, &str); 6] = [
        (|path| sql(path, "PRAGMA user_version = 4"), "written by a newer vsm"),
        (|path| sql(path, "PRAGMA application_id = 0; PRAGMA journal_mode = DELETE"), "something other"),
        (|path| sql(path, "DROP TABLE journal"), "the table `journal` is missing"),
        (|path| fs::write(path, "a shopping list, and no database").unwrap(), "damaged"),
        (|path| fs::write(path, &fs::read(path).unwrap()[..6000]).unwrap(), "damaged"),
        (overwrite_a_page, "damaged"),
    ];
    for (spoil, expected) in cases {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("vsm.db");
        open(&path).await.unwrap();
        spoil(&path);
        let before = fs::read(&path).unwrap();
        let error = open(&path).await.err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
        assert!(fs::read(&path).unwrap() == before, "{error}");
    }
}

#[tokio::test]
async fn a_mistyped_path_is_not_created() {
    let folder = tempfile::tempdir().unwrap();
    let opened = StoreAddress::Sqlite(folder.path().join("typo.db")).open(IfMissing::Fail).await;
    assert!(matches!(opened, Err(StoreError::Missing(_))));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn the_memory_store_drops_the_oldest_entries_of_any_instance() {
    const MIB: usize = 1 << 20;
    let store = MemoryStore::default();
    let write = async |id: &str, sequence, bytes| {
        let commit = store_suite::commit(id, sequence, |commit| commit.entry = "x".repeat(bytes));
        assert!(store.commit(&commit).await.unwrap());
    };
    let kept = async |id: &str| -> Vec<_> {
        store.journal(id, 1).await.unwrap().iter().map(|line| line.sequence).collect()
    };
    for (id, sequence) in [("a", 1), ("b", 1), ("a", 2), ("c", 1), ("a", 3)] {
        write(id, sequence, 10 * MIB).await;
    }
    assert_eq!([kept("a").await, kept("b").await, kept("c").await], [vec![2, 3], vec![], vec![1]]);

    // An instance outlives its entries, and one that is removed gives its room back.
    assert!(store.remove("a", 3).await.unwrap());
    write("b", 2, 20 * MIB).await;
    assert_eq!([kept("b").await, kept("c").await], [[2], [1]]);
    write("b", 3, 40 * MIB).await;
    assert_eq!([kept("b").await, kept("c").await], [vec![3], vec![]]);
}
