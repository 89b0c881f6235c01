//! Tests of the built binary.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test's helpers may panic as it does")]

mod approvals;
mod authoring;
mod cases;
mod catching;
mod check;
mod desk;
mod diff;
mod driving;
mod explore;
mod graph;
mod habits;
mod hosts;
mod http;
mod journal_as_test;
mod manual;
mod operating;
mod projects;
mod proving;
mod replay_against;
mod report_only;
mod restarts;
mod rules;
mod serving;
mod terminal;
mod unbounded;
mod verifiers;
#[cfg(unix)]
mod wire;

use test_support::cli as support;
