//! The JSON in a store. Every object begins with the number of its format.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store::{Record, Store, StoreError};

pub const FORMAT: i32 = 2;
/// How long questions, half-answered steps and results that nobody fetches are kept, in milliseconds.
pub const ONE_DAY: i64 = 24 * 3_600_000;

#[derive(Serialize)]
struct WithFormat<'v, T> {
    format: i32,
    #[serde(flatten)]
    value: &'v T,
}

pub fn to_stored(value: &impl Serialize) -> Result<String, StoreError> {
    serde_json::to_string(&WithFormat { format: FORMAT, value })
        .map_err(|error| StoreError::Unavailable(error.to_string()))
}

/// Checks the format first, since a later one may have any shape.
pub fn from_stored<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, StoreError> {
    match format_of(name, text)? {
        found if found > FORMAT => Err(StoreError::Newer { found, supported: FORMAT }),
        _ => serde_json::from_str(text).map_err(|error| unreadable(name, &error)),
    }
}

pub(crate) fn format_of(name: &str, text: &str) -> Result<i32, StoreError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: i32,
    }
    Ok(serde_json::from_str::<Versioned>(text).map_err(|error| unreadable(name, &error))?.format)
}

pub async fn read_record<T: DeserializeOwned>(
    store: &dyn Store,
    name: &str,
) -> Result<Option<T>, StoreError> {
    store.record(name).await?.map(|body| from_stored(name, &body)).transpose()
}

/// A record that is deleted after a day, or with its instance.
pub fn record_for_a_day(
    name: String,
    instance: Option<&str>,
    value: &impl Serialize,
) -> Result<Record, StoreError> {
    let (instance, expires_at) = (instance.map(str::to_owned), Some(crate::wall_clock() + ONE_DAY));
    Ok(Record { name, body: to_stored(value)?, instance, expires_at })
}

fn unreadable(name: &str, error: &serde_json::Error) -> StoreError {
    StoreError::Damaged(format!("`{name}` is unreadable: {error}"))
}
