#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod import;
mod pins;
mod wire;
