//! `vsm rewind`: undo a clock that once jumped ahead.

use std::process::ExitCode;

use vsm_core::Json;

use super::Failure;
use super::check::ProofFlags;
use super::stored::{StoreFlag, parse_assignment, print_report};

/// Put an instance's time back to the present, after a clock that jumped ahead
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm rewind INSTANCE --set expires=2026-01-31T09:00:00Z")]
pub struct Arguments {
    instance: String,
    /// A variable or field that was worked out from the wrong time
    #[arg(long, value_name = "NAME=JSON", value_parser = parse_assignment)]
    set: Vec<(String, Json)>,
    #[command(flatten)]
    store: StoreFlag,
    #[command(flatten)]
    proof: ProofFlags,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let admission = |machine| arguments.proof.admission(machine);
    arguments.store.operate(async |engine| {
        print_report(engine.rewind(&arguments.instance, &arguments.set, admission).await?);
        Ok(ExitCode::SUCCESS)
    })
}
