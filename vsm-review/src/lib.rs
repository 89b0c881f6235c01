//! Graphs, review pages and semantic diffs of vsm machines.
//!
//! This crate is internal: depend on `vsm`.
