//! Rust code for vsm machines.
//!
//! This crate is internal: depend on `vsm`.

pub mod elicit;
