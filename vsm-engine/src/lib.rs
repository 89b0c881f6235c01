//! Stored instances of machines, and the steps, effects and questions on them. It knows no protocol.
//!
//! Every caller takes a step through [`driver::CallInterview`]. This crate is internal: depend on `vsm`.

pub mod digest;
pub mod driver;
pub mod engine;
pub mod format;
pub mod host;
pub mod inbox;
pub mod operations;
#[cfg(feature = "postgres")]
pub mod postgres;
mod postgres_url;
pub mod store;
mod upgrade;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use engine::{Engine, Error, Options};

/// Opens an engine on a store. A store from an earlier release is upgraded first, and then the instances of
/// each machine that has been edited are moved to its new version.
pub async fn open(mut options: Options) -> Result<Arc<Engine>, Error> {
    if options.store.needs_upgrade().await? {
        let deployments = std::mem::take(&mut options.deployments);
        upgrade::from_format_1(&*Engine::open(options.clone()).await?).await?;
        options.deployments = deployments;
    }
    let engine = Engine::open(options).await?;
    inbox::fill_lists(&engine).await?;
    Ok(engine)
}

/// Milliseconds since 1970.
pub fn wall_clock() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(elapsed.as_millis()).unwrap_or(i64::MAX)
}

/// No lock here guards anything that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
