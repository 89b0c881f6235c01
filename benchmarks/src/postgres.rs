//! Durable steps on a PostgreSQL server of the benchmark's own, beside bare commits.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;
use test_support::postgres::PostgresServer;
use tokio_postgres::{Client, NoTls, Statement};
use vsm_engine::store::StoreAddress;

use crate::durability::{MACHINE, add, median};
use crate::in_process::{Served, rate, runtime};
use crate::table;

pub fn run(repeat: usize) -> Result<()> {
    let server = PostgresServer::start();
    ensure!(server.sql("SHOW fsync") == "on", "the server does not sync");
    server.sql("CREATE TABLE commits (number integer)");
    let url = format!("{}?sslmode=disable", server.url());
    let rows = runtime()?.block_on(async {
        let (mut replicas, mut clients, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for work in ["Steps on PostgreSQL, one replica", "Steps on PostgreSQL, two replicas"] {
            let served = Served::open(MACHINE, &StoreAddress::Postgres(url.clone())).await?;
            replicas.push((served.clone(), served.start(json!({})).await?));
            clients.push(Arc::new(connect(&url).await?));
            let (mut own, mut bare) = (Vec::new(), Vec::new());
            for _ in 0..repeat * 3 {
                own.push(rate(&replicas, add).await?);
                bare.push(rate(&clients, commit).await?);
            }
            rows.push(table::rates(work, median(own), ("bare commits", median(bare))));
        }
        anyhow::Ok(rows)
    })?;
    table::print_comparisons(&rows);
    println!("\nPostgreSQL {}.", server.sql("SHOW server_version").trim());
    Ok(())
}

async fn connect(url: &str) -> Result<(Client, Statement)> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    // This server does not wait for the disk unless it is told to, as vsm tells it.
    client.batch_execute("SET synchronous_commit = on").await?;
    let insert = client.prepare("INSERT INTO commits VALUES ($1)").await?;
    Ok((client, insert))
}

async fn commit(connected: Arc<(Client, Statement)>) -> Result<()> {
    Ok(connected.0.execute(&connected.1, &[&1_i32]).await.map(drop)?)
}
