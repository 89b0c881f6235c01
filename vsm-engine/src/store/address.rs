//! What `--store` names.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use super::{MemoryStore, Store, StoreError};
use crate::postgres_url::PostgresUrl;

/// Where a store is. It is shown without its password.
#[derive(Clone, PartialEq, Eq)]
pub enum StoreAddress {
    Memory,
    Sqlite(PathBuf),
    Postgres(String),
}

/// What opening a store that does not exist should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    Create,
    Fail,
}

impl StoreAddress {
    /// As it is shown, but with the settings that a connection needs.
    pub fn without_password(&self) -> String {
        match self {
            Self::Postgres(url) if let Ok(url) = PostgresUrl::parse(url) => url.without_password(),
            _ => self.to_string(),
        }
    }

    pub async fn open(&self, if_missing: IfMissing) -> Result<Arc<dyn Store>, StoreError> {
        match self {
            Self::Memory if if_missing == IfMissing::Fail => {
                Err(StoreError::Missing("`memory`, which only the server that made it can see".to_owned()))
            }
            Self::Memory => Ok(Arc::new(MemoryStore::default())),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(path) => {
                Ok(Arc::new(super::sqlite::SqliteStore::open(path.clone(), if_missing).await?))
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => {
                Ok(Arc::new(super::postgres::PostgresStore::open(url, self, if_missing).await?))
            }
            #[cfg(not(all(feature = "sqlite", feature = "postgres")))]
            _ => Err(StoreError::Unavailable(format!("this build lacks the cargo feature for `{self}`"))),
        }
    }
}

impl FromStr for StoreAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            None if text == "memory" => Ok(Self::Memory),
            Some(("sqlite", ":memory:")) => Ok(Self::Memory),
            Some(("sqlite", path)) => match path.strip_prefix("//").unwrap_or(path) {
                "" => Err("`sqlite:` needs a path after it"),
                path => Ok(Self::Sqlite(path.into())),
            },
            Some(("postgres" | "postgresql", rest)) if rest.starts_with("//") => {
                Ok(Self::Postgres(text.to_owned()))
            }
            _ => Err("expected `memory`, `sqlite:PATH` or `postgres://…`"),
        }
    }
}

impl fmt::Display for StoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory => f.write_str("memory"),
            Self::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
            Self::Postgres(url) => match PostgresUrl::parse(url) {
                Ok(url) => url.fmt(f),
                // Any part of it may be the password.
                Err(_) => f.write_str("postgres://…"),
            },
        }
    }
}

impl fmt::Debug for StoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_shown_without_its_password() {
        let shown = |text: &str| text.parse::<StoreAddress>().unwrap().to_string();
        assert_eq!(shown("postgres://ann:hunter2@db:5432/vsm"), "postgres://ann@db:5432/vsm");
        assert_eq!(shown("postgresql://db/vsm?password=hunter2"), "postgres://db/vsm");
        assert_eq!(shown("postgres://ann:hun@ter2@db/vsm"), "postgres://ann@db/vsm");
        assert_eq!(shown("postgres://db/vsm?password=hun@ter2"), "postgres://…");
        assert_eq!(shown("postgres://ann:hun?ter2@db/vsm"), "postgres://ann@db/vsm");
        assert_eq!(shown("postgres://ann:hunter2/vsm"), "postgres://…");
        assert_eq!(shown("sqlite:///var/vsm.db"), "sqlite:/var/vsm.db");
    }

    #[test]
    fn only_the_password_is_left_out_of_an_address_to_paste() {
        let url = "postgres://ann:hunter2@db/vsm?sslmode=verify-full&password=hunter2&sslrootcert=/ca.pem";
        let pasted = url.parse::<StoreAddress>().unwrap().without_password();
        assert_eq!(pasted, "postgres://ann@db/vsm?sslmode=verify-full&sslrootcert=/ca.pem");
    }

    #[test]
    fn other_text_is_no_address() {
        for text in ["", "vsm.db", "sqlite:", "mysql://db", "postgres:db"] {
            assert!(text.parse::<StoreAddress>().is_err(), "{text}");
        }
    }
}
