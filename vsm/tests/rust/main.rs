//! The Rust interface, used as a program that depends on `vsm` would use it.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test's helpers may panic as it does")]

mod catching;
mod channels;
mod contracts;
mod derived;
mod gate;
mod generators;
mod hosts;
#[rustfmt::skip]
mod journal;
mod keys;
mod open;
mod operating;
mod questions;
mod rounds;
mod rules;
mod secrets;
mod sessions;
mod sharing;
mod stored;
mod tool_sets;
mod tools;
mod types;
mod typestate;
