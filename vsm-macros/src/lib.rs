//! The procedural macros of vsm.
//!
//! This crate is internal: depend on `vsm`.
