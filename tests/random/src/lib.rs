//! Seeded random machines, values, runs and formulas.
//!
//! It is apart from `test-support` because a build script uses it, and because the prover's tests need no runtime.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

pub mod formula;
mod generator;
mod random;
pub mod store;
pub mod values;
pub mod world;

use std::ops::Range;

pub use generator::{Profile, generate};
pub use random::Random;
use vsm_core::Machine;

/// Compiles a machine that uses no library and has no error.
pub fn compile(source: &str) -> Machine {
    let compilation =
        vsm_dsl::compile("random.vsm", source, &mut |_| Err("there are no libraries".to_owned()));
    if let Some(error) = compilation.diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        panic!("the compiler rejects a machine:\n{}", error.render(&compilation.sources, false));
    }
    compilation.machine.unwrap()
}

/// The seeds of a test's machines: `VSM_MACHINES` of them, from `VSM_FIRST_SEED`.
pub fn seeds(default_count: u64) -> Range<u64> {
    let first = setting("VSM_FIRST_SEED", 0);
    first..first + setting("VSM_MACHINES", default_count)
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("`{name}` must be a whole number"));
    std::env::var(name).map_or(default, parse)
}
