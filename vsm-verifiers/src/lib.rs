//! Models of vsm machines for Kani, Verus and Creusot.
//!
//! This crate is internal: depend on `vsm`.
