//! A store in PostgreSQL, which any number of replicas may share.

mod compaction;
mod liveness;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deadpool_postgres::{Object, Pool};
use tokio::time::timeout;
use tokio_postgres::Row as PostgresRow;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, ToSql};

use super::{
    Commit, Filter, FoundItem, IfMissing, JournalLine, PAGE_SIZE, Record, RecordFilter, Row, SCHEMA_VERSION,
    Store, StoreAddress, StoreError, check_schema_version,
};
use crate::postgres::{Postgres, describe, describe_pool_error, plain_error};
use liveness::Liveness;

const CONNECTIONS: usize = 16;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

const SCHEMA: &str = r#"
    CREATE TABLE vsm_format (version integer NOT NULL);
    CREATE TABLE vsm_instances (
        id text COLLATE "C" PRIMARY KEY, machine text NOT NULL, owner text NOT NULL,
        is_finished boolean NOT NULL, sequence bigint NOT NULL, wake_at bigint, body text NOT NULL
    ) WITH (fillfactor = 80);
    CREATE INDEX vsm_alarms ON vsm_instances (wake_at) WHERE wake_at IS NOT NULL;
    CREATE INDEX vsm_owners ON vsm_instances (owner, id) WHERE NOT is_finished;
    CREATE TABLE vsm_journal (
        instance text COLLATE "C", sequence bigint, hash text NOT NULL, entry text NOT NULL,
        PRIMARY KEY (instance, sequence)
    );
    CREATE TABLE vsm_records (
        name text COLLATE "C" PRIMARY KEY, instance text COLLATE "C", expires_at bigint, body text NOT NULL
    );
    CREATE INDEX vsm_records_of_instances ON vsm_records (instance) WHERE instance IS NOT NULL;
    CREATE INDEX vsm_expiring_records ON vsm_records (expires_at) WHERE expires_at IS NOT NULL;"#;

/// Format 3 added this to format 2, and changed nothing else. Format 1 has more to upgrade, and is marked after that.
const ITEMS: &str = r#"
    CREATE TABLE IF NOT EXISTS vsm_items (
        collection text COLLATE "C", key text COLLATE "C", body text NOT NULL, PRIMARY KEY (collection, key)
    );
    UPDATE vsm_format SET version = 3 WHERE version = 2"#;

const SELECT_ROWS: &str =
    "SELECT id, machine, owner, is_finished, sequence, wake_at, body FROM vsm_instances";

/// Most commits need no more, and each part of a statement costs time even if it touches no row.
const PLAIN_STEP: &str = "
    WITH changed AS (
        UPDATE vsm_instances SET is_finished = $2, sequence = $3, wake_at = $4, body = $5
        WHERE id = $1 AND sequence = $3::bigint - 1 RETURNING id
    )
    INSERT INTO vsm_journal SELECT id, $3, $6::text, $7::text FROM changed RETURNING 1";

/// One statement, and so one round trip and one transaction. The rest happens only if the row changes.
const COMMIT: &str = "
    WITH created AS (
        INSERT INTO vsm_instances SELECT $1::text, $2::text, $3::text, $4::boolean, 1, $6::bigint, $7::text
        WHERE $5::bigint = 1 ON CONFLICT DO NOTHING RETURNING id
    ), updated AS (
        UPDATE vsm_instances SET is_finished = $4, sequence = $5, wake_at = $6, body = $7
        WHERE id = $1 AND sequence = $5 - 1 RETURNING id
    ), changed AS (
        TABLE created UNION ALL TABLE updated
    ), appended AS (
        INSERT INTO vsm_journal SELECT id, $5, $8::text, $9::text FROM changed
    ), kept AS (
        INSERT INTO vsm_records SELECT record.*
        FROM changed, unnest($10::text[], $11::text[], $12::bigint[], $13::text[]) AS record
    ), replaced AS (
        INSERT INTO vsm_records SELECT record.*
        FROM changed, unnest($15::text[], $16::text[], $17::bigint[], $18::text[]) AS record
        ON CONFLICT (name) DO UPDATE
        SET instance = excluded.instance, expires_at = excluded.expires_at, body = excluded.body
    ), deleted AS (
        DELETE FROM vsm_records WHERE name = ANY ($19::text[]) AND EXISTS (TABLE changed)
    ), forgotten_entries AS (
        DELETE FROM vsm_journal WHERE $14::boolean AND instance = $1 AND EXISTS (TABLE changed)
    ), forgotten_records AS (
        DELETE FROM vsm_records WHERE $14 AND instance = $1 AND EXISTS (TABLE changed)
    )";

/// The end of a commit that has other rows or items. If another row does not follow its stored one, the division
/// fails, which undoes the whole statement. `xmax` is 0 in a row that was inserted.
const WITH_OTHERS: &str = ", others AS (
        INSERT INTO vsm_instances SELECT other.* FROM changed, unnest(
            $20::text[], $21::text[], $22::text[], $23::boolean[], $24::bigint[], $25::bigint[], $26::text[]
        ) AS other
        ON CONFLICT (id) DO UPDATE SET is_finished = excluded.is_finished, sequence = excluded.sequence,
            wake_at = excluded.wake_at, body = excluded.body
        WHERE vsm_instances.sequence = excluded.sequence - 1
        RETURNING (xmax = 0) = (sequence = 1) AS follows
    ), others_appended AS (
        INSERT INTO vsm_journal SELECT line.* FROM changed, unnest($20, $24, $27::text[], $28::text[]) AS line
    ), written_items AS (
        INSERT INTO vsm_items SELECT item.* FROM changed, unnest($29::text[], $30::text[], $31::text[]) AS item
        ON CONFLICT (collection, key) DO UPDATE SET body = excluded.body
    ), deleted_items AS (
        DELETE FROM vsm_items USING changed, unnest($32::text[], $33::text[]) AS item (collection, key)
        WHERE vsm_items.collection = item.collection AND vsm_items.key = item.key
    )
    SELECT 1 / ((SELECT count(*) FROM others WHERE follows) = cardinality($20))::integer FROM changed";

const REMOVE: &str = "
    WITH removed AS (
        DELETE FROM vsm_instances WHERE id = $1 AND sequence = $2 RETURNING id
    ), entries AS (
        DELETE FROM vsm_journal WHERE instance = $1 AND EXISTS (TABLE removed)
    ), records AS (
        DELETE FROM vsm_records WHERE instance = $1 AND EXISTS (TABLE removed)
    )
    TABLE removed";

pub(super) struct PostgresStore {
    pool: Pool,
    liveness: Liveness,
}

type Arguments<'a> = &'a [&'a (dyn ToSql + Sync)];

impl PostgresStore {
    pub(super) async fn open(
        url: &str,
        address: &StoreAddress,
        if_missing: IfMissing,
    ) -> Result<Self, StoreError> {
        let unavailable = |cause| StoreError::Unavailable(format!("`{address}`: {cause}"));
        let postgres = Postgres::new(url).map_err(unavailable)?;
        let store = Self {
            pool: postgres.pool(CONNECTIONS).map_err(unavailable)?,
            liveness: Liveness::new(postgres.pool(1).map_err(unavailable)?),
        };
        let mut client = connection(&store.pool).await.map_err(unavailable)?;
        let version = timeout(LONGEST_WAIT, schema_version(&mut client, if_missing)).await;
        match version.map_err(|_| unavailable(no_answer()))? {
            Ok(Some(version)) => check_schema_version(version)?,
            Ok(None) => return Err(StoreError::Missing(format!("`{address}`"))),
            Err(error) if error.code() == Some(&SqlState::DUPLICATE_TABLE) => {
                return Err(StoreError::Damaged("the table `vsm_format` is missing".to_owned()));
            }
            Err(error) => return Err(unavailable(describe(&error))),
        }
        drop(client);
        read(&store.pool, "SELECT FROM vsm_instances, vsm_journal, vsm_records, vsm_items LIMIT 0", &[])
            .await?;
        Ok(store)
    }

    /// Whether the statement, which returns what it changed, changed anything.
    async fn write(&self, statement: &str, arguments: Arguments<'_>) -> Result<bool, StoreError> {
        Ok(!run(&self.pool, statement, arguments).await?.is_empty())
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn load(&self, id: &str) -> Result<Option<Row>, StoreError> {
        let rows = read(&self.pool, &format!("{SELECT_ROWS} WHERE id = $1"), &[&id]).await?;
        rows.first().map(read_row).transpose()
    }

    async fn commit(&self, commit: &Arc<Commit>) -> Result<bool, StoreError> {
        let Commit {
            row, entry, hash, records, replacements, deletions, forgets_history, others, items, ..
        } = &**commit;
        let has_records = !(records.is_empty() && replacements.is_empty() && deletions.is_empty());
        if row.sequence > 1 && !has_records && !forgets_history && others.is_empty() && items.is_empty() {
            let Row { id, is_finished, sequence, wake_at, body, .. } = row;
            return self.write(PLAIN_STEP, &[id, is_finished, sequence, wake_at, body, hash, entry]).await;
        }
        let (kept, replaced) = (record_columns(records), record_columns(replacements));
        #[rustfmt::skip]
        let arguments: Arguments<'_> = &[
            &row.id, &row.machine, &row.owner, &row.is_finished, &row.sequence, &row.wake_at, &row.body,
            hash, entry, &kept.0, &kept.1, &kept.2, &kept.3, forgets_history,
            &replaced.0, &replaced.1, &replaced.2, &replaced.3, deletions,
        ];
        if others.is_empty() && items.is_empty() {
            return self.write(&format!("{COMMIT} TABLE changed"), arguments).await;
        }
        let rows: (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = others
            .iter()
            .map(|(it, ..)| {
                (&it.id, &it.machine, &it.owner, it.is_finished, it.sequence, it.wake_at, &it.body)
            })
            .collect();
        let lines: (Vec<_>, Vec<_>) = others.iter().map(|(_, entry, hash)| (hash, entry)).collect();
        let written: (Vec<_>, Vec<_>, Vec<_>) =
            items.iter().filter_map(|it| Some((&it.collection, &it.key, it.body.as_ref()?))).collect();
        let deleted: (Vec<_>, Vec<_>) =
            items.iter().filter(|it| it.body.is_none()).map(|it| (&it.collection, &it.key)).collect();
        #[rustfmt::skip]
        let more: Arguments<'_> = &[
            &rows.0, &rows.1, &rows.2, &rows.3, &rows.4, &rows.5, &rows.6, &lines.0, &lines.1,
            &written.0, &written.1, &written.2, &deleted.0, &deleted.1,
        ];
        // A migration or a pruning can be of any size.
        let size = entry.len() / 1000 + others.len() + items.len();
        let limit = LONGEST_WAIT + Duration::from_millis(size as u64);
        let (statement, arguments) = (format!("{COMMIT}{WITH_OTHERS}"), [arguments, more].concat());
        Ok(!run_within(limit, &self.pool, &statement, &arguments).await?.is_empty())
    }

    async fn list(&self, filter: &Filter<'_>) -> Result<Vec<Row>, StoreError> {
        // `OFFSET 0` stops the planner from walking the whole table to save a sort.
        let due = if filter.due_by.is_some() { "wake_at <= $1 OFFSET 0" } else { "$1::bigint IS NULL" };
        let owned = if filter.owner.is_some() { "owner = $4" } else { "$4::text IS NULL" };
        let open = if filter.only_open { "AND NOT is_finished" } else { "" };
        let query = format!(
            "SELECT * FROM ({SELECT_ROWS} WHERE {due}) AS candidates
             WHERE id > $2 AND ($3::text IS NULL OR machine = $3) AND {owned} {open}
             ORDER BY id LIMIT {PAGE_SIZE}"
        );
        let arguments: Arguments<'_> = &[&filter.due_by, &filter.after, &filter.machine, &filter.owner];
        read(&self.pool, &query, arguments).await?.iter().map(read_row).collect()
    }

    async fn count_open(&self, owner: &str) -> Result<u64, StoreError> {
        let query = "SELECT count(*) FROM vsm_instances WHERE owner = $1 AND NOT is_finished";
        let rows = read(&self.pool, query, &[&owner]).await?;
        rows.first().map_or(Ok(0), |row| column::<i64>(row, 0)).map(i64::unsigned_abs)
    }

    async fn journal(&self, id: &str, from: i64) -> Result<Vec<JournalLine>, StoreError> {
        let query = format!(
            "SELECT sequence, entry, hash FROM vsm_journal WHERE instance = $1 AND sequence >= $2
             ORDER BY sequence LIMIT {PAGE_SIZE}"
        );
        let read_line = |line| {
            Ok(JournalLine { sequence: column(line, 0)?, entry: column(line, 1)?, hash: column(line, 2)? })
        };
        read(&self.pool, &query, &[&id, &from]).await?.iter().map(read_line).collect()
    }

    async fn remove(&self, id: &str, sequence: i64) -> Result<bool, StoreError> {
        self.write(REMOVE, &[&id, &sequence]).await
    }

    async fn item(&self, holder: &str, collection: &str, key: &str) -> Result<FoundItem, StoreError> {
        let query = "SELECT (SELECT sequence FROM vsm_instances WHERE id = $1),
            (SELECT body FROM vsm_items WHERE collection = $2 AND key = $3)";
        let rows = read(&self.pool, query, &[&holder, &collection, &key]).await?;
        rows.first().map_or(Ok((None, None)), |row| Ok((column(row, 0)?, column(row, 1)?)))
    }

    async fn items(&self, collection: &str, after: &str) -> Result<Vec<(String, String)>, StoreError> {
        let query = format!(
            "SELECT key, body FROM vsm_items WHERE collection = $1 AND key > $2 ORDER BY key LIMIT {PAGE_SIZE}"
        );
        let rows = read(&self.pool, &query, &[&collection, &after]).await?;
        rows.iter().map(|row| Ok((column(row, 0)?, column(row, 1)?))).collect()
    }

    async fn drop_items(&self, collection: &str) -> Result<bool, StoreError> {
        let delete = format!(
            "DELETE FROM vsm_items WHERE collection = $1
             AND key = ANY (ARRAY(SELECT key FROM vsm_items WHERE collection = $1 ORDER BY key LIMIT {PAGE_SIZE}))
             RETURNING 1"
        );
        self.write(&delete, &[&collection]).await
    }

    async fn record(&self, name: &str) -> Result<Option<String>, StoreError> {
        let rows = read(&self.pool, "SELECT body FROM vsm_records WHERE name = $1", &[&name]).await?;
        rows.first().map(|row| column(row, 0)).transpose()
    }

    async fn keep(&self, record: Record) -> Result<bool, StoreError> {
        let insert = "INSERT INTO vsm_records VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1";
        self.write(insert, &[&record.name, &record.instance, &record.expires_at, &record.body]).await
    }

    async fn put_all(&self, records: Vec<Record>) -> Result<(), StoreError> {
        let replace =
            "INSERT INTO vsm_records SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[])
            ON CONFLICT (name) DO UPDATE
            SET instance = excluded.instance, expires_at = excluded.expires_at, body = excluded.body";
        let (names, instances, expiries, bodies) = record_columns(&records);
        self.write(replace, &[&names, &instances, &expiries, &bodies]).await.map(drop)
    }

    async fn swap(&self, name: &str, expected: &str, new: Option<Record>) -> Result<bool, StoreError> {
        let Some(new) = new else {
            let delete = "DELETE FROM vsm_records WHERE name = $1 AND body = $2 RETURNING 1";
            return self.write(delete, &[&name, &expected]).await;
        };
        let update = "UPDATE vsm_records SET instance = $3, expires_at = $4, body = $5, name = $6
            WHERE name = $1 AND body = $2 RETURNING 1";
        self.write(update, &[&name, &expected, &new.instance, &new.expires_at, &new.body, &new.name]).await
    }

    async fn change_marker(&self) -> Result<String, StoreError> {
        let rows = read(&self.pool, "SELECT txid_current_snapshot()::text", &[]).await?;
        rows.first().map_or(Ok(String::new()), |row| column(row, 0))
    }

    async fn needs_upgrade(&self) -> Result<bool, StoreError> {
        let query = "SELECT FROM vsm_format WHERE version = $1";
        Ok(read(&self.pool, query, &[&SCHEMA_VERSION]).await?.is_empty())
    }

    async fn finish_upgrade(&self) -> Result<(), StoreError> {
        // Rewriting the table leaves its deleted rows behind. It takes as long as the table is large.
        let client = connection(&self.pool).await.map_err(StoreError::Unavailable)?;
        let erased = client.batch_execute("VACUUM (FULL, ANALYZE) vsm_records").await;
        erased.map_err(|error| StoreError::Unavailable(describe(&error)))?;
        self.write("UPDATE vsm_format SET version = $1", &[&SCHEMA_VERSION]).await.map(drop)
    }

    async fn forget(&self, name: &str) -> Result<bool, StoreError> {
        self.write("DELETE FROM vsm_records WHERE name = $1 RETURNING 1", &[&name]).await
    }

    async fn find_records(&self, filter: &RecordFilter<'_>) -> Result<Vec<(String, String)>, StoreError> {
        let ([low, high], limit) = (filter.bounds(), filter.limit);
        let owned = if filter.instance.is_some() { "instance = $3" } else { "$3::text IS NULL" };
        let order = if filter.is_reversed { "DESC" } else { "ASC" };
        let query = format!(
            "SELECT name, body FROM vsm_records WHERE {owned} AND name > $1 AND name < $2 ORDER BY name {order} LIMIT {limit}"
        );
        let rows = read(&self.pool, &query, &[&low, &high, &filter.instance]).await?;
        rows.iter().map(|row| Ok((column(row, 0)?, column(row, 1)?))).collect()
    }

    async fn compact(&self) -> Result<u64, StoreError> {
        let client = connection(&self.pool).await.map_err(StoreError::Unavailable)?;
        compaction::compact(&client).await.map_err(|error| StoreError::Unavailable(describe(&error)))
    }

    async fn expire(&self, now: i64) -> Result<(), StoreError> {
        self.write("DELETE FROM vsm_records WHERE expires_at < $1", &[&now]).await.map(drop)
    }

    async fn runner(&self) -> Result<i64, StoreError> {
        self.liveness.runner(&self.pool).await
    }

    async fn is_running(&self, runner: i64) -> Result<bool, StoreError> {
        self.liveness.is_running(&self.pool, runner).await
    }
}

/// Runs a statement that is safe to send twice, so it does not matter whether a failed one was applied.
async fn read(pool: &Pool, query: &str, arguments: Arguments<'_>) -> Result<Vec<PostgresRow>, StoreError> {
    run(pool, query, arguments).await.map_err(|error| match error {
        StoreError::Unconfirmed(cause) => StoreError::Unavailable(cause),
        error => error,
    })
}

async fn run(pool: &Pool, query: &str, arguments: Arguments<'_>) -> Result<Vec<PostgresRow>, StoreError> {
    run_within(LONGEST_WAIT, pool, query, arguments).await
}

/// Gives no rows if the statement was rolled back because a record's name is taken, or a row has moved on.
async fn run_within(
    limit: Duration,
    pool: &Pool,
    query: &str,
    arguments: Arguments<'_>,
) -> Result<Vec<PostgresRow>, StoreError> {
    let client = connection(pool).await.map_err(StoreError::Unavailable)?;
    let answer = async { client.query(&client.prepare_cached(query).await?, arguments).await };
    let error = match timeout(limit, answer).await {
        Ok(Ok(rows)) => return Ok(rows),
        Ok(Err(error)) => error,
        Err(_) => {
            // The connection may be stuck, so it must not go back to the pool.
            drop(Object::take(client));
            return Err(StoreError::Unconfirmed(no_answer()));
        }
    };
    // A plain error means that the statement was rolled back. A session that ends says nothing either way.
    Err(match plain_error(&error).map(|refusal| (refusal.code(), refusal.table())) {
        Some((&SqlState::UNIQUE_VIOLATION, Some("vsm_records")) | (&SqlState::DIVISION_BY_ZERO, _)) => {
            return Ok(Vec::new());
        }
        Some((&SqlState::UNIQUE_VIOLATION | &SqlState::UNDEFINED_TABLE | &SqlState::DATA_CORRUPTED, _)) => {
            StoreError::Damaged(describe(&error))
        }
        Some(_) => StoreError::Unavailable(describe(&error)),
        None => StoreError::Unconfirmed(describe(&error)),
    })
}

async fn connection(pool: &Pool) -> Result<Object, String> {
    let connection = timeout(LONGEST_WAIT, pool.get()).await.map_err(|_| no_answer())?;
    connection.map_err(|error| describe_pool_error(&error))
}

/// `None` if there are no tables and none may be made.
async fn schema_version(
    client: &mut Object,
    if_missing: IfMissing,
) -> Result<Option<i32>, tokio_postgres::Error> {
    let transaction = client.transaction().await?;
    // Replicas that start together take turns. Two-part keys cannot collide with a runner's.
    transaction.batch_execute("SELECT pg_advisory_xact_lock(7762797, 0)").await?;
    let find = "SELECT FROM pg_class WHERE relname = 'vsm_format' AND pg_table_is_visible(oid)";
    if transaction.query(find, &[]).await?.is_empty() {
        if if_missing == IfMissing::Fail {
            return Ok(None);
        }
        transaction.batch_execute(SCHEMA).await?;
        transaction.batch_execute(ITEMS).await?;
        transaction.execute("INSERT INTO vsm_format VALUES ($1)", &[&SCHEMA_VERSION]).await?;
    }
    let version = transaction.query_one("SELECT coalesce(max(version), 0) FROM vsm_format", &[]).await?;
    let version = version.try_get(0)?;
    if matches!(version, 1 | 2) {
        transaction.batch_execute(ITEMS).await?;
    }
    transaction.commit().await?;
    Ok(Some(version))
}

/// The names, instances, expiries and bodies.
type RecordColumns<'r> = (Vec<&'r String>, Vec<&'r Option<String>>, Vec<Option<i64>>, Vec<&'r String>);

fn record_columns(records: &[Record]) -> RecordColumns<'_> {
    records.iter().map(|record| (&record.name, &record.instance, record.expires_at, &record.body)).collect()
}

fn no_answer() -> String {
    format!("no answer in {} seconds", LONGEST_WAIT.as_secs())
}

fn read_row(row: &PostgresRow) -> Result<Row, StoreError> {
    Ok(Row {
        id: column(row, 0)?,
        machine: column(row, 1)?,
        owner: column(row, 2)?,
        is_finished: column(row, 3)?,
        sequence: column(row, 4)?,
        wake_at: column(row, 5)?,
        body: column(row, 6)?,
    })
}

fn column<'r, T: FromSql<'r>>(row: &'r PostgresRow, index: usize) -> Result<T, StoreError> {
    row.try_get(index).map_err(|error| StoreError::Damaged(describe(&error)))
}
