//! A call's transaction on PostgreSQL. Values travel as text both ways, so that decimals stay exact.

use std::error::Error;

use bytes::BytesMut;
use deadpool_postgres::{Object, Pool};
use futures_util::TryStreamExt;
use tokio::time::{Instant, timeout_at};
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use vsm_core::Json;
use vsm_engine::postgres::{describe, describe_pool_error, plain_error};

use super::{Rows, SqlCall, database_failed, returns_nothing};
use crate::template::plain_text;
use crate::{Answer, Cause};

pub(super) const POOL_SIZE: usize = 8;
/// The classes of SQLSTATE that blame the connection, the set-up or the load, and not the data.
const INFRASTRUCTURE_ERRORS: [&str; 11] = ["08", "0A", "25", "3F", "40", "42", "53", "55", "57", "58", "XX"];

/// A connection within a transaction. Dropping this closes the connection instead of pooling it, so the
/// transaction is rolled back however the call ended.
struct InTransaction(Option<Object>);

/// Read by the server as whatever type the statement needs there.
#[derive(Debug)]
struct Parameter<'a>(&'a Json);

pub(super) async fn perform(pool: &Pool, call: SqlCall) -> Answer {
    let deadline = Instant::now() + call.limits.timeout;
    let mut open = InTransaction(None);
    let client = match timeout_at(deadline, pool.get()).await {
        Ok(Ok(client)) => &*open.0.insert(client),
        Ok(Err(error)) => {
            return Answer::not_sent(Cause::quoting(
                "cannot reach the database",
                describe_pool_error(&error),
            ));
        }
        Err(_) => return call.too_slow(),
    };
    let Ok(outcome) = timeout_at(deadline, run(client, &call)).await else { return call.too_slow() };
    let ending =
        timeout_at(deadline, client.batch_execute(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" })).await;
    if matches!(ending, Ok(Ok(()))) {
        // The transaction has ended, so the connection goes back to the pool.
        open.0 = None;
    }
    match (outcome, ending) {
        (Err(answer), _) => answer,
        (Ok(value), Ok(Ok(()))) => Answer::Value(value),
        (_, Ok(Err(error))) if plain_error(&error).is_some_and(has_aborted) => rolled_back(error),
        (_, Ok(Err(error))) => Answer::unknown(Cause::quoting("the commit was lost", describe(&error))),
        (_, Err(_)) => Answer::unknown(call.limits.too_slow("the database, asked to commit,")),
    }
}

async fn run(client: &Object, call: &SqlCall) -> Result<Json, Answer> {
    let mode = if call.is_effect { "" } else { "READ ONLY" };
    let begin = format!("BEGIN {mode}; SET LOCAL statement_timeout = {}", call.limits.timeout.as_millis());
    client.batch_execute(&begin).await.map_err(rolled_back)?;
    let mut rows = Rows::new(call.limits);
    for bound in &call.statements {
        let parameters: Vec<_> = bound.parameters.iter().map(Parameter).collect();
        let statement = client.prepare(&bound.sql).await.map_err(rolled_back)?;
        if !bound.is_answer {
            call.check_touched(client.execute_raw(&statement, parameters).await.map_err(rolled_back)?)?;
            continue;
        }
        if statement.columns().is_empty() {
            return Err(returns_nothing());
        }
        // The server knows how to write every type that it has, extensions' included.
        let as_json = format!("WITH vsm_row AS ({}) SELECT to_json(vsm_row.*)::text FROM vsm_row", bound.sql);
        let mut stream = std::pin::pin!(client.query_raw(&as_json, parameters).await.map_err(rolled_back)?);
        while let Some(row) = stream.try_next().await.map_err(rolled_back)? {
            let row = Json::parse(row.try_get(0).map_err(rolled_back)?);
            rows.push(row.map_err(|error| {
                Answer::not_sent(Cause::quoting("cannot read a row", error.to_string()))
            })?)?;
        }
        call.check_touched(stream.rows_affected().unwrap_or(0))?;
    }
    call.answer(rows)
}

fn rolled_back(error: tokio_postgres::Error) -> Answer {
    let message = describe(&error);
    if plain_error(&error).is_some_and(is_rejection) {
        Answer::Rejected(message)
    } else {
        database_failed(message)
    }
}

/// Whether a constraint, a trigger or a function refused the data. `RAISE` can give any SQLSTATE, so it is
/// known by the server's routine that reported it.
fn is_rejection(error: &DbError) -> bool {
    let class = error.code().code().get(..2).unwrap_or_default();
    ["23", "P0"].contains(&class)
        || error.routine() == Some("exec_stmt_raise")
        || is_from_function(error) && !INFRASTRUCTURE_ERRORS.contains(&class)
}

/// An error's context names the language, such as PL/pgSQL, of each function that it passed through.
fn is_from_function(error: &DbError) -> bool {
    error.where_().is_some_and(|context| context.contains("PL/"))
}

/// Whether a failed `COMMIT` certainly committed nothing. Deferred triggers run before the commit itself.
/// Other errors may come from a pooler that has lost the server.
fn has_aborted(error: &DbError) -> bool {
    let conflicts = [SqlState::T_R_SERIALIZATION_FAILURE, SqlState::T_R_DEADLOCK_DETECTED];
    is_rejection(error) || is_from_function(error) || conflicts.contains(error.code())
}

impl Drop for InTransaction {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl ToSql for Parameter<'_> {
    fn to_sql(&self, ty: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        if self.0.is_null() {
            return Ok(IsNull::Yes);
        }
        let is_json = [Type::JSON, Type::JSONB].contains(ty);
        out.extend_from_slice(if is_json { self.0.to_string() } else { plain_text(self.0) }.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
