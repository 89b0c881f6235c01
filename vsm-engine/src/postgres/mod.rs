//! Connections to PostgreSQL, for the store and for `sql` bindings.

mod password_file;
mod settings;
mod tls;

use deadpool_postgres::{Hook, HookError, Manager, Pool, PoolError};
use tokio_postgres::Config;
use tokio_postgres::error::{DbError, Severity};
use tokio_postgres_rustls::MakeRustlsConnect;

use settings::Settings;

/// An acknowledged write must be on disk, whatever the server's default. Stronger settings are left alone.
const INSIST_ON_DURABILITY: &str = "SELECT set_config('synchronous_commit', 'on', false)
     WHERE current_setting('synchronous_commit') = 'off'";

/// Where a database is and how to reach it. No error repeats the URL, which may hold a password.
pub struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Postgres {
    /// Reads a `postgres://` URL, and fills in what it leaves out from libpq's variables and files.
    pub fn new(url: &str) -> Result<Self, String> {
        let settings = Settings::gather(url, |name| std::env::var(name).ok())?;
        let (mut config, (mode, tls)) = (settings.config()?, tls::connector(&settings)?);
        config.ssl_mode(mode);
        Ok(Self { config, tls })
    }

    /// A pool of at most `size` connections, each made when it is first needed.
    pub fn pool(&self, size: usize) -> Result<Pool, String> {
        let insist = Hook::async_fn(|client, _| {
            Box::pin(async { client.batch_execute(INSIST_ON_DURABILITY).await.map_err(HookError::Backend) })
        });
        Pool::builder(Manager::new(self.config.clone(), self.tls.clone()))
            .max_size(size)
            .post_create(insist)
            .build()
            .map_err(|error| error.to_string())
    }
}

/// The server's own words where there are any, since the driver's summary is only "db error".
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().to_owned(),
        // The driver does not say what kind of error it has, except in words.
        (None, Some(cause)) if error.to_string().contains("TLS handshake") => format!(
            "{error}: {cause}; name the server's certificate authority with `sslrootcert`, \
             or set `sslmode` to `require` (no check) or `disable` (no TLS)"
        ),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// An error that the server reported without ending the session.
pub fn plain_error(error: &tokio_postgres::Error) -> Option<&DbError> {
    error.as_db_error().filter(|error| error.parsed_severity() == Some(Severity::Error))
}

/// Why a pool has no connection to give.
pub fn describe_pool_error(error: &PoolError) -> String {
    match error {
        PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => describe(error),
        other => other.to_string(),
    }
}
