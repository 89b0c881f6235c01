//! `vsm prune`: delete instances that ended long ago, without ever freeing a key.

use std::process::ExitCode;

use vsm_core::time::parse_duration;
use vsm_engine::wall_clock;

use super::instances::for_each;
use super::stored::{StoreFlag, exit_code};
use super::{Failure, output};

/// Delete instances that ended long ago, without freeing their keys
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm prune --older-than 90d --dry-run")]
pub struct Arguments {
    /// Only those whose last step was at least this long ago
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = parse_age)]
    older_than: i128,
    /// Only those of this machine
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Also a gate's, and those that have not ended, unless they have a key, timers or an unsettled effect
    #[arg(long, requires = "machine")]
    unfinished: bool,
    /// List them and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    store: StoreFlag,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let latest = i128::from(wall_clock()).saturating_sub(arguments.older_than);
    let verb = if arguments.dry_run { "would be pruned" } else { "pruned" };
    arguments.store.operate(async |engine| {
        let mut count = 0_u64;
        let is_complete = for_each(engine, arguments.machine.as_deref(), async |summary| {
            let (id, is_dry_run) = (&summary.id, arguments.dry_run);
            let is_pruned = i128::from(summary.stepped_at) <= latest
                && ((summary.is_finished && engine.prune(id, is_dry_run).await?)
                    || (arguments.unfinished && engine.discard(id, summary.stepped_at, is_dry_run).await?));
            if is_pruned {
                output::print_exactly(format_args!("{}: {verb}\n", summary.id));
                count += 1;
            }
            Ok(())
        })
        .await?;
        output::eprint(format_args!("{count} {verb}\n"));
        Ok(exit_code(is_complete))
    })
}

fn parse_age(text: &str) -> Result<i128, &'static str> {
    parse_duration(text).ok_or("expected a duration such as `12h` or `30d`")
}
