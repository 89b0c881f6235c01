//! `vsm replay`: run journals again, without effects, and report any difference or broken chain.

mod against;

use std::path::PathBuf;
use std::process::ExitCode;

use vsm_core::show::visible;
use vsm_engine::engine::Error;
use vsm_engine::operations::SharedReplays;

use super::instances::for_each;
use super::stored::{StoreFlag, exit_code};
use super::{Failure, output};

/// Run journals again without effects: to check them, or to see what another version would have decided
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  vsm replay --all\n  vsm replay --against stricter.vsm")]
pub struct Arguments {
    #[arg(value_name = "INSTANCE", required_unless_present_any = ["all", "against"])]
    instances: Vec<String>,
    /// Every instance in the store
    #[arg(long, conflicts_with = "instances")]
    all: bool,
    /// Run the calls through this version of their machine, and list by rule those that it decides differently
    #[arg(long, value_name = "PATH")]
    against: Option<PathBuf>,
    /// With `--against`, only the instances of this project
    #[arg(long, value_name = "NAME", requires = "against", conflicts_with = "instances")]
    project: Option<String>,
    /// With `--against`, one JSON object that lists every such call
    #[arg(long, requires = "against")]
    json: bool,
    #[command(flatten)]
    store: StoreFlag,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    if let Some(path) = &arguments.against {
        return against::run(&arguments, path);
    }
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
