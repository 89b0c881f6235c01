//! `vsm replay`: run journals again, without effects, and report any difference or broken chain.

use std::process::ExitCode;

use vsm_core::show::visible;
use vsm_engine::engine::Error;
use vsm_engine::operations::SharedReplays;

use super::instances::for_each;
use super::stored::{StoreFlag, exit_code};
use super::{Failure, output};

/// Run journals again without effects, and report any difference or broken chain
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm replay --all")]
pub struct Arguments {
    #[arg(value_name = "INSTANCE", required_unless_present = "all")]
    instances: Vec<String>,
    /// Every instance in the store
    #[arg(long, conflicts_with = "instances")]
    all: bool,
    #[command(flatten)]
    store: StoreFlag,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    arguments.store.operate(async |engine| {
        let (mut is_sound, mut shared) = (true, SharedReplays::default());
        let mut replay = async |id: &str| {
            let replay = engine.replay_with(id, &mut shared).await?;
            for finding in &replay.findings {
                output::print_exactly(format_args!(
                    "{id}: entry {}: {}\n",
                    finding.sequence,
                    visible(&finding.problem)
                ));
            }
            if replay.findings.is_empty() {
                let (steps, entries, head) = (replay.steps, replay.entries, replay.head);
                output::print_exactly(format_args!(
                    "{id}: ok; steps: {steps}, entries: {entries}, last hash: {head}\n"
                ));
            }
            is_sound &= replay.findings.is_empty();
            Ok::<(), Error>(())
        };
        for id in &arguments.instances {
            replay(id).await?;
        }
        let is_complete =
            !arguments.all || for_each(engine, None, async |summary| replay(&summary.id).await).await?;
        Ok(exit_code(is_sound && is_complete))
    })
}
