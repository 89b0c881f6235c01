//! What `--store` names.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use super::{MemoryStore, Store, StoreError};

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
        let shown = self.to_string();
        let Self::Postgres(url) = self else { return shown };
        let query = url.split_once('?').filter(|_| !shown.ends_with('…')).map_or("", |(_, query)| query);
        let is_kept =
            |setting: &&str| setting.split_once('=').is_some_and(|(name, _)| !name.ends_with("password"));
        let settings: Vec<_> = query.split('&').filter(is_kept).collect();
        if settings.is_empty() { shown } else { format!("{shown}?{}", settings.join("&")) }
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
            Self::Postgres(url) => {
                // A password can stand before the `@` or in the query, and can hold either mark.
                let rest = url.split_once("//").map_or("", |(_, rest)| rest);
                let (user, place) = rest.split_once('@').unwrap_or(("", rest));
                let place = place.split('?').next().unwrap_or_default();
                let place = place.rsplit('@').next().unwrap_or_default();
                match user.split(':').next().unwrap_or_default() {
                    _ if user.contains('?') => f.write_str("postgres://…"),
                    "" => write!(f, "postgres://{place}"),
                    name => write!(f, "postgres://{name}@{place}"),
                }
            }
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
