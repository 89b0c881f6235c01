use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use vsm_engine::store::{IfMissing, Store, StoreAddress, StoreError};

use crate::interleavings;
use crate::store_suite::{self, commit};
use test_support::postgres::PostgresServer;

async fn open(url: String) -> Result<Arc<dyn Store>, StoreError> {
    StoreAddress::Postgres(url).open(IfMissing::Create).await
}

#[tokio::test]
async fn replicas_that_start_together_pass_the_suite() {
    let server = PostgresServer::start();
    let absent = StoreAddress::Postgres(server.url()).open(IfMissing::Fail).await;
    assert!(matches!(absent, Err(StoreError::Missing(_))));
    let replicas: JoinSet<_> = (0..6).map(|_| open(server.url())).collect();
    let mut replicas = replicas.join_all().await.into_iter().collect::<Result<Vec<_>, _>>().unwrap();
    let (first, second) = (replicas.remove(0), replicas.remove(0));
    store_suite::run(first.clone(), second.clone()).await;

    let runner = first.runner().await.unwrap();
    drop(first);
    let ends = async {
        while second.is_running(runner).await.unwrap() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), ends).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_an_upgraded_store_interleaved_steps_give_what_the_order_of_their_journal_gives() {
    let server = PostgresServer::start();
    let old = commit("old", 1, |_| {});
    assert!(open(server.url()).await.unwrap().commit(&old).await.unwrap());
    server.sql("DROP TABLE vsm_items; UPDATE vsm_format SET version = 2");
    let stores = [open(server.url()).await.unwrap(), open(server.url()).await.unwrap()];
    assert_eq!(stores[0].load("old").await.unwrap().as_ref(), Some(&old.row));
    assert_eq!(server.sql("TABLE vsm_format"), "3");
    for seed in 0..3 {
        interleavings::run(stores.clone(), seed, seed != 0).await;
    }
}

#[tokio::test]
async fn an_acknowledged_commit_survives_a_crash_and_the_store_reconnects() {
    let server = PostgresServer::start();
    let store = open(server.url()).await.unwrap();
    let runner = store.runner().await.unwrap();
    assert!(store.commit(&commit("a", 1, |_| {})).await.unwrap());
    server.crash();
    assert!(matches!(store.load("a").await, Err(StoreError::Unavailable(_))));
    assert!(matches!(store.commit(&commit("a", 2, |_| {})).await, Err(StoreError::Unavailable(_))));
    server.resume();
    assert!(store.commit(&commit("a", 2, |_| {})).await.unwrap());

    let other = open(server.url()).await.unwrap();
    assert!(other.is_running(runner).await.unwrap());
    assert_eq!(store.runner().await.unwrap(), runner);
}

#[tokio::test]
async fn certificates_and_formats_are_checked() {
    let server = PostgresServer::start();
    let trusting =
        format!("{}?sslmode=verify-full&sslrootcert={}", server.url(), server.certificate().display());
    let _held = open(trusting.clone()).await.unwrap();
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'vsm'";
    assert_eq!(server.sql(encrypted), "t");
    let refusal = async |url| open(url).await.err().unwrap().to_string();
    for url in [trusting.replace("localhost", "127.0.0.1"), format!("{}?sslmode=verify-full", server.url())] {
        let error = refusal(url).await;
        assert!(error.contains("certificate"), "{error}");
    }

    let any_name = trusting.replace("localhost", "127.0.0.1").replace("verify-full", "verify-ca");
    open(any_name.clone()).await.unwrap();
    let (stranger, _) = server.issue_certificate("stranger");
    let error =
        refusal(any_name.replace(server.certificate().to_str().unwrap(), stranger.to_str().unwrap())).await;
    assert!(error.contains("invalid peer certificate") && error.contains("`sslrootcert`"), "{error}");

    server.sql("DROP TABLE vsm_journal");
    assert!(refusal(server.url()).await.contains("damaged"));
    server.sql("UPDATE vsm_format SET version = 4");
    assert!(refusal(server.url()).await.contains("newer"));
    assert_eq!(server.sql("SELECT to_regclass('vsm_journal') IS NULL"), "t");
}

#[tokio::test]
async fn a_user_signs_in_by_a_password_with_any_marks_or_by_a_certificate() {
    let server = PostgresServer::start();
    let (certificate, key) = server.issue_certificate("bob");
    server.sql("CREATE USER ann SUPERUSER PASSWORD 'hun?t@e/r#2'; CREATE USER bob SUPERUSER");
    server.admit("host all ann 127.0.0.1/32 scram-sha-256\nhostssl all bob 127.0.0.1/32 cert", &certificate);
    let url = |credentials| server.url().replace("vsm@", &format!("{credentials}@"));

    open(url("ann:hun?t@e/r#2") + "?sslmode=require").await.unwrap();
    let error = open(url("ann:hun?t@e/r#3")).await.err().unwrap().to_string();
    assert!(
        error.contains("password authentication failed") && !error.contains("r#3") && !error.contains("hun"),
        "{error}"
    );

    assert!(open(url("bob")).await.is_err());
    open(format!("{}?sslcert={}&sslkey={}", url("bob"), certificate.display(), key.display())).await.unwrap();
}

#[tokio::test]
async fn compacting_gives_the_space_of_removed_instances_back() {
    let server = PostgresServer::start();
    let store = open(server.url()).await.unwrap();
    for number in 0..300 {
        store.commit(&commit(&number.to_string(), 1, |it| it.entry = "x".repeat(1500))).await.unwrap();
    }
    // The last row keeps a plain `VACUUM` from cutting the file short.
    for number in 0..299 {
        assert!(store.remove(&number.to_string(), 1).await.unwrap());
    }
    assert!(store.compact().await.unwrap() > 400_000);
    assert_eq!(server.sql("SELECT pg_relation_size('vsm_journal')"), "8192");
    assert_eq!(store.journal("299", 1).await.unwrap().len(), 1);
}
