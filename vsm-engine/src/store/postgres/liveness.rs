//! Which of the processes that share a PostgreSQL store are alive.
//!
//! A runner holds a session lock. It loses the lock when it dies, but also when its session is cut or the
//! database restarts, and then it takes the lock again. So a runner counts as dead only once its lock has been
//! missing for a grace period. The record `runner/NUMBER` times that period. Its body names the run of the
//! database in which the runner was last seen, and it has an expiry only while the lock is missing.

use std::sync::OnceLock;
use std::time::Duration;

use deadpool_postgres::Pool;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{column, read};
use crate::store::{StoreError, new_runner};

/// In milliseconds: time enough to connect again to a database that stayed up.
const GRACE: i64 = 1_000;
/// In milliseconds: time enough to notice that the database was replaced, and to find the new one.
const GRACE_AFTER_RESTART: i64 = 30_000;
/// In milliseconds: how long a record outlasts its grace. The clock that deletes it is not the database's.
const KEPT_AFTER_GRACE: i64 = 24 * 60 * 60 * 1000;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A connection that broke without a word is found out only by using it.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);

/// Names the database's present run. Recovery from a crash keeps the start time, but resets the statistics.
const RUN: &str =
    "(SELECT concat(extract(epoch FROM pg_postmaster_start_time()), ' ', extract(epoch FROM stats_reset))
    FROM pg_stat_bgwriter)";
const NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
/// The names of the records whose runners hold their locks.
const LOCKED: &str = "(SELECT 'runner/' || ((classid::bigint << 32) | objid::bigint)
    FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1)";

pub(super) struct Liveness {
    runner: i64,
    /// One connection, which holds the lock.
    lock_pool: Pool,
    renewal: OnceLock<AbortOnDropHandle<()>>,
}

impl Liveness {
    pub fn new(lock_pool: Pool) -> Self {
        Self { runner: new_runner(), lock_pool, renewal: OnceLock::new() }
    }

    /// Takes the lock, and from then on takes it again whenever it is lost.
    pub async fn runner(&self, pool: &Pool) -> Result<i64, StoreError> {
        renew_lock(&self.lock_pool, self.runner).await?;
        if self.renewal.get().is_none() {
            // Nobody checks on a runner that ended with no effect under way, so its record would never expire.
            start_grace(pool, "runner/", "runner/~").await?;
        }
        let start = || tokio::spawn(keep_renewing_lock(self.lock_pool.clone(), self.runner));
        self.renewal.get_or_init(|| AbortOnDropHandle::new(start()));
        Ok(self.runner)
    }

    /// Waits out a short grace, so that even the first check on a dead runner finds it dead.
    pub async fn is_running(&self, pool: &Pool, runner: i64) -> Result<bool, StoreError> {
        if runner == self.runner {
            return Ok(true);
        }
        let name = format!("runner/{runner}");
        // The second column is null if no grace has begun in this run, and 0 for a runner without a record.
        let query = format!(
            "SELECT $1 IN {LOCKED}, CASE WHEN name IS NULL THEN 0
                 WHEN body = {RUN} THEN expires_at - {KEPT_AFTER_GRACE} - {NOW} END
             FROM (SELECT) AS one LEFT JOIN vsm_records ON name = $1::text"
        );
        loop {
            let rows = read(pool, &query, &[&name]).await?;
            let Some(row) = rows.first() else { return Ok(true) };
            match (column(row, 0)?, column::<Option<i64>>(row, 1)?) {
                (true, _) => return Ok(true),
                (false, None) => start_grace(pool, &name, &name).await?,
                (false, Some(..=0)) => return Ok(false),
                (false, Some(1..=GRACE)) => {}
                (false, Some(_)) => return Ok(true),
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// The settings make the server keep an idle session, and end one within half a minute of its computer
/// vanishing. Nothing is written while the record is right.
async fn renew_lock(lock_pool: &Pool, runner: i64) -> Result<(), StoreError> {
    let statement = format!(
        "WITH recorded AS (
             INSERT INTO vsm_records (name, body) SELECT $2::text, {RUN}
             WHERE NOT EXISTS (SELECT FROM vsm_records WHERE name = $2 AND body = {RUN} AND expires_at IS NULL)
             ON CONFLICT (name) DO UPDATE SET body = excluded.body, expires_at = NULL
         )
         SELECT set_config(name, value, false)
         FROM (VALUES ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
                      ('tcp_user_timeout', '25000'), ('idle_session_timeout', '0')) AS wanted (name, value)
         WHERE current_setting(name, true) IS NOT NULL
         UNION ALL SELECT pg_advisory_lock_shared($1)::text"
    );
    read(lock_pool, &statement, &[&runner, &format!("runner/{runner}")]).await.map(drop)
}

async fn keep_renewing_lock(lock_pool: Pool, runner: i64) {
    let mut renew_at = Instant::now() + RENEWAL_INTERVAL;
    loop {
        sleep(POLL_INTERVAL).await;
        lock_pool.retain(|connection, _| !connection.is_closed());
        if lock_pool.status().size == 0 || Instant::now() >= renew_at {
            let is_renewed = renew_lock(&lock_pool, runner).await.is_ok();
            renew_at = Instant::now() + if is_renewed { RENEWAL_INTERVAL } else { Duration::ZERO };
        }
    }
}

/// Starts the grace of each runner that lacks its lock, among the records from `first` to `last`. A restart
/// starts it afresh, since nobody could take a lock while the database was down.
async fn start_grace(pool: &Pool, first: &str, last: &str) -> Result<(), StoreError> {
    let statement = format!(
        "UPDATE vsm_records SET body = {RUN}, expires_at = {NOW} + {KEPT_AFTER_GRACE}
             + CASE WHEN body = {RUN} THEN {GRACE} ELSE {GRACE_AFTER_RESTART} END
         WHERE name BETWEEN $1 AND $2 AND name NOT IN {LOCKED} AND (expires_at IS NULL OR body <> {RUN})"
    );
    read(pool, &statement, &[&first, &last]).await.map(drop)
}
