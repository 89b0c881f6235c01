use std::sync::Arc;
use std::time::Duration;

use test_support::postgres::PostgresServer;
use vsm_engine::store::{IfMissing, Store, StoreAddress};

const LOCK_HOLDERS: &str = "FROM pg_locks WHERE locktype = 'advisory'";

/// Two replicas with no special rights, each under its own role so that one can be kept out.
async fn replicas(server: &PostgresServer) -> [Arc<dyn Store>; 2] {
    server
        .sql("CREATE USER sender; CREATE USER watcher IN ROLE sender; GRANT ALL ON SCHEMA public TO sender");
    [open(server, "sender").await, open(server, "watcher").await]
}

async fn open(server: &PostgresServer, role: &str) -> Arc<dyn Store> {
    let url = server.url().replace("vsm@", &format!("{role}@"));
    StoreAddress::Postgres(url).open(IfMissing::Create).await.unwrap()
}

async fn until_locks(server: &PostgresServer, count: &str) {
    let reached = async {
        while server.sql(&format!("SELECT count(*) {LOCK_HOLDERS}")) != count {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), reached).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cut_session_is_no_death_but_a_death_is_known_to_the_first_who_asks() {
    let server = PostgresServer::start();
    let [sender, watcher] = replicas(&server).await;
    let runner = sender.runner().await.unwrap();
    for _ in 0..3 {
        assert_eq!(server.sql(&format!("SELECT pg_terminate_backend(pid) {LOCK_HOLDERS}")), "t");
        assert!(watcher.is_running(runner).await.unwrap());
        until_locks(&server, "1").await;
    }
    sender.runner().await.unwrap();
    drop(sender);
    until_locks(&server, "0").await;
    assert!(!watcher.is_running(runner).await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_restart_a_replica_has_half_a_minute_to_come_back() {
    let server = PostgresServer::start();
    let [sender, _] = replicas(&server).await;
    let runner = sender.runner().await.unwrap();
    let is_running = async || open(&server, "watcher").await.is_running(runner).await.unwrap();
    for restart in [PostgresServer::restart, PostgresServer::crash_and_recover] {
        server.sql("SET synchronous_commit = on; ALTER USER sender NOLOGIN");
        restart(&server);
        assert!(is_running().await);
        server.sql("UPDATE vsm_records SET expires_at = expires_at - 30000");
        assert!(!is_running().await);

        server.sql("ALTER USER sender LOGIN");
        until_locks(&server, "1").await;
        assert!(is_running().await);
        sender.runner().await.unwrap();
    }
    drop(sender);
    until_locks(&server, "0").await;
    assert!(!is_running().await);
}

#[tokio::test]
async fn the_record_of_a_runner_that_has_ended_is_cleared_away() {
    let server = PostgresServer::start();
    let [sender, watcher] = replicas(&server).await;
    sender.runner().await.unwrap();
    drop(sender);
    until_locks(&server, "0").await;
    let alive = watcher.runner().await.unwrap();
    watcher.expire(i64::MAX).await.unwrap();
    assert_eq!(server.sql("SELECT name FROM vsm_records"), format!("runner/{alive}"));
}
