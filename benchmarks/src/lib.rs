//! What the benchmarks' programs share.

pub mod table;
