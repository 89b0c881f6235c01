//! Giving the space of deleted rows back to the disk.

use deadpool_postgres::Object;
use tokio_postgres::Error;

const TABLES: [&str; 4] = ["vsm_instances", "vsm_journal", "vsm_records", "vsm_items"];

/// Says how many bytes were freed.
///
/// A plain `VACUUM` locks nobody out, but mostly keeps the space for later rows. Writing a table anew does lock it, and
/// so is done only once more than half of it is unused.
pub(super) async fn compact(client: &Object) -> Result<u64, Error> {
    let mut freed = 0;
    for table in TABLES {
        let number = async |query: String| client.query_one(&query, &[]).await?.try_get::<_, i64>(0);
        let whole = || number(format!("SELECT pg_total_relation_size('{table}')"));
        let before = whole().await?;
        let used =
            number(format!("SELECT coalesce(sum(pg_column_size(each.*)), 0) FROM {table} AS each")).await?;
        let is_mostly_unused = used * 2 < number(format!("SELECT pg_table_size('{table}')")).await?;
        client.batch_execute(&format!("VACUUM (FULL {is_mostly_unused}, ANALYZE) {table}")).await?;
        freed += before - whole().await?;
    }
    Ok(freed.max(0).unsigned_abs())
}
