//! A call's transaction on SQLite, with a connection of its own.

use std::path::{Path, PathBuf};
use std::time::Instant;

use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params_from_iter};
use vsm_core::Json;

use super::{Rows, SqlCall, database_failed, returns_nothing};
use crate::template::plain_text;
use crate::{Answer, Cause};

/// How many of SQLite's instructions run between looks at the clock.
const INSTRUCTIONS_BETWEEN_CHECKS: i32 = 10_000;

pub(super) async fn perform(path: PathBuf, call: SqlCall) -> Answer {
    let deadline = Instant::now() + call.limits.timeout;
    match tokio::task::spawn_blocking(move || transact(&path, &call, deadline)).await {
        Ok(outcome) => outcome.map_or_else(|answer| answer, Answer::Value),
        Err(error) => Answer::unknown(Cause::quoting("the transaction was cut short", error.to_string())),
    }
}

/// Returning early closes the connection, which rolls back.
fn transact(path: &Path, call: &SqlCall, deadline: Instant) -> Result<Json, Answer> {
    let rolled_back = |error: rusqlite::Error| match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation) => Answer::Rejected(error.to_string()),
        Some(ErrorCode::OperationInterrupted) => call.too_slow(),
        _ => database_failed(error.to_string()),
    };
    let connection = begin(path, call, deadline).map_err(rolled_back)?;
    let mut rows = Rows::new(call.limits);
    for bound in &call.statements {
        let mut statement = connection.prepare(&bound.sql).map_err(rolled_back)?;
        let names: Vec<_> = statement.column_names().map(str::to_owned).collect();
        if bound.is_answer && names.is_empty() {
            return Err(returns_nothing());
        }
        let changes_before = connection.total_changes();
        let parameters = params_from_iter(bound.parameters.iter().map(parameter));
        let (mut cursor, mut row_count) = (statement.query(parameters).map_err(rolled_back)?, 0);
        while let Some(row) = cursor.next().map_err(rolled_back)? {
            row_count += 1;
            if bound.is_answer {
                rows.push(read_row(row, &names).map_err(Answer::not_sent)?)?;
            }
        }
        call.check_touched(row_count + connection.total_changes() - changes_before)?;
    }
    let value = call.answer(rows)?;
    let time_left = deadline.saturating_duration_since(Instant::now());
    connection.busy_timeout(time_left).map_err(rolled_back)?;
    connection.execute_batch("COMMIT").map_err(|error| match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::DatabaseBusy) => rolled_back(error),
        _ => Answer::unknown(Cause::quoting("the commit failed", error.to_string())),
    })?;
    Ok(value)
}

fn begin(path: &Path, call: &SqlCall, deadline: Instant) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(call.limits.timeout)?;
    connection.progress_handler(INSTRUCTIONS_BETWEEN_CHECKS, Some(move || Instant::now() >= deadline))?;
    connection.execute_batch(if call.is_effect {
        "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
    } else {
        "PRAGMA query_only = ON; BEGIN"
    })?;
    Ok(connection)
}

/// A decimal is bound as a number, so that it compares as one, unless a double would change it.
fn parameter(argument: &Json) -> Value {
    match argument {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Integer((*truth).into()),
        Json::Number(number) => match (number.as_str().parse(), argument.clone().into_serde().as_f64()) {
            (Ok(integer), _) => Value::Integer(integer),
            (_, Some(real)) => Value::Real(real),
            _ => Value::Text(number.as_str().to_owned()),
        },
        other => Value::Text(plain_text(other)),
    }
}

fn read_row(row: &Row, names: &[String]) -> Result<Json, String> {
    let cells = names.iter().enumerate().map(|(position, name)| {
        let cell = match row.get_ref(position) {
            Ok(ValueRef::Null) => Some(Json::Null),
            Ok(ValueRef::Integer(integer)) => Some(Json::number(integer)),
            Ok(ValueRef::Real(real)) => real.is_finite().then(|| Json::number(real)),
            Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => str::from_utf8(bytes).ok().map(Json::from),
            Err(_) => None,
        };
        Ok((
            name.clone(),
            cell.ok_or_else(|| format!("the column `{name}` holds neither a number nor text"))?,
        ))
    });
    cells.collect::<Result<_, _>>().map(Json::Object)
}
