//! The Rust interface, used as a program that depends on `vsm` would use it.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test's helpers may panic as it does")]

mod channels;
mod derived;
mod generators;
#[rustfmt::skip]
mod journal;
