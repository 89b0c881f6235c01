//! The `sql` binding: statements with bound parameters, in one transaction.
//!
//! Until the commit is sent, every failure rolls back, so only a lost commit leaves an effect in doubt.

#[cfg(feature = "postgres")]
mod postgres;
mod rows;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statement;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use vsm_core::{Json, Type};
use vsm_engine::host::TypeCheck;

use super::{Answer, Cause, Host, HostRequest, Limits};
use rows::Rows;
pub(crate) use statement::{Dialect, Statement};

pub(crate) struct SqlHost {
    pub database: Database,
    pub statements: Vec<Statement>,
    /// Whether a statement that touches no row rejects the effect.
    pub must_change_rows: bool,
    pub limits: Limits,
}

#[derive(Clone)]
pub(crate) enum Database {
    #[cfg(feature = "sqlite")]
    Sqlite(std::path::PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(deadpool_postgres::Pool),
}

/// One call, ready for either database.
struct SqlCall {
    statements: Vec<BoundStatement>,
    is_effect: bool,
    must_change_rows: bool,
    result: Option<Type>,
    check: Option<TypeCheck>,
    limits: Limits,
}

/// A statement with the values of its parameters.
struct BoundStatement {
    sql: Arc<str>,
    parameters: Vec<Json>,
    /// Whether its rows are the answer.
    is_answer: bool,
}

#[async_trait]
impl Host for SqlHost {
    async fn call(&self, request: &HostRequest<'_>) -> Answer {
        let statements = self.statements.iter().enumerate().map(|(position, statement)| BoundStatement {
            sql: Arc::clone(&statement.sql),
            parameters: statement.parameters.iter().map(|parameter| parameter.value(request)).collect(),
            is_answer: request.result.is_some() && position + 1 == self.statements.len(),
        });
        let call = SqlCall {
            statements: statements.collect(),
            is_effect: request.idempotency_key.is_some(),
            must_change_rows: self.must_change_rows,
            result: request.result.cloned(),
            // A query commits nothing, so the engine's own check comes soon enough.
            check: request.check.filter(|_| request.idempotency_key.is_some()).cloned(),
            limits: self.limits,
        };
        match &self.database {
            #[cfg(feature = "sqlite")]
            Database::Sqlite(path) => sqlite::perform(path.clone(), call).await,
            #[cfg(feature = "postgres")]
            Database::Postgres(pool) => postgres::perform(pool, call).await,
        }
    }
}

impl Database {
    /// Reads `sqlite:PATH`, from `folder`, or `postgres://…`. No message repeats the URL.
    #[cfg_attr(not(feature = "sqlite"), expect(unused_variables, reason = "only SQLite has a path"))]
    pub fn new(url: &str, folder: &Path) -> Result<Self, String> {
        match url.split_once(':') {
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) => {
                let path = folder.join(path.strip_prefix("//").unwrap_or(path));
                let missing = format!("there is no database at `{}`", path.display());
                path.is_file().then_some(Self::Sqlite(path)).ok_or(missing)
            }
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => {
                vsm_engine::postgres::Postgres::new(url)?.pool(postgres::POOL_SIZE).map(Self::Postgres)
            }
            Some((scheme, _)) if ["sqlite", "postgres", "postgresql"].contains(&scheme) => {
                Err(format!("this build of vsm lacks the feature for `{scheme}:`"))
            }
            _ => Err("expected `sqlite:PATH` or `postgres://…`".to_owned()),
        }
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => Dialect::Sqlite,
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => Dialect::Postgres,
        }
    }
}

impl SqlCall {
    fn check_touched(&self, row_count: u64) -> Result<(), Answer> {
        if self.must_change_rows && self.is_effect && row_count == 0 {
            return Err(Answer::Rejected("no row matched".to_owned()));
        }
        Ok(())
    }

    /// The answer, if the transaction should be committed.
    fn answer(&self, rows: Rows) -> Result<Json, Answer> {
        let Some(result) = &self.result else { return Ok(Json::Null) };
        let value = rows.into_value(result)?;
        if let Some(Err(problems)) = self.check.as_ref().map(|check| check(&value)) {
            let summary = "the answer does not fit its type, so the transaction was rolled back";
            return Err(Answer::not_sent(Cause::quoting(summary, problems)));
        }
        Ok(value)
    }

    fn too_slow(&self) -> Answer {
        Answer::not_sent(self.limits.too_slow("the database"))
    }
}

/// The database's message may repeat what a row holds.
fn database_failed(message: String) -> Answer {
    Answer::not_sent(Cause::quoting("the database failed", message))
}

fn returns_nothing() -> Answer {
    Answer::not_sent("the last statement gives no rows, but a result is declared; add `RETURNING`".to_owned())
}
