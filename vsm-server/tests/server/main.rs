#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod folder;
mod import;
mod pins;
mod settings;
mod update;
mod wire;
