//! Stored instances of machines, and the steps, effects and questions on them. It knows no protocol.
//!
//! This crate is internal: depend on `vsm`.

pub mod driver;
pub mod engine;
pub mod host;
pub mod operations;
#[cfg(feature = "postgres")]
pub mod postgres;
mod postgres_url;
pub mod store;
