//! The language server of vsm.
//!
//! This crate is internal: depend on `vsm`.
