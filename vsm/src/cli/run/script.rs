//! Playing a script, without proving and without a real host.

use std::path::Path;
use std::process::ExitCode;

use vsm_core::Machine;
use vsm_core::eval::Outcome;
use vsm_core::script::Script;

use crate::cli::{Failure, output, steps};

pub fn run(machine: &Machine, path: &Path) -> Result<ExitCode, Failure> {
    let (mut script, mut has_faulted) = (Script::new(machine), false);
    steps::read(path, |step| {
        let outcome = script.run(&step);
        has_faulted |= matches!(outcome, Outcome::Fault(_));
        output::print_exactly(format_args!("{}\n", script.result(&step, &outcome)));
    })?;
    Ok(if has_faulted { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
