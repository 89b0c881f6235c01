//! `vsm resolve`: settle an effect that is in doubt.

use std::process::ExitCode;

use vsm_core::script::DEFAULT_CALLER;
use vsm_engine::engine::Resolution;

use super::Failure;
use super::stored::{StoreFlag, parse_json, print_report};

/// Settle an effect that is in doubt
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm resolve INSTANCE --err 'The bank has no record of it.'")]
pub struct Arguments {
    instance: String,
    /// It happened, with this result; `null` for an effect that has none
    #[arg(long, value_name = "JSON", required_unless_present = "err", allow_hyphen_values = true)]
    ok: Option<String>,
    /// It did not happen, for this reason
    #[arg(long, value_name = "TEXT", conflicts_with = "ok", allow_hyphen_values = true)]
    err: Option<String>,
    /// The effect's key, from `vsm instances`, if the instance has several in doubt
    #[arg(long)]
    key: Option<String>,
    /// Settle it although the server that is sending it is still alive
    #[arg(long)]
    force: bool,
    /// The name that the journal records
    #[arg(long, value_name = "NAME", default_value = DEFAULT_CALLER)]
    caller: String,
    #[command(flatten)]
    store: StoreFlag,
}

/// It succeeds if the doubt is settled, even though `--err` makes the step itself a refusal.
pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let outcome = match arguments.ok {
        Some(result) => Ok(parse_json("--ok", &result)?),
        None => Err(arguments.err.unwrap_or_default()),
    };
    let resolution =
        Resolution { key: arguments.key, outcome, operator: arguments.caller, is_forced: arguments.force };
    arguments.store.operate(async |engine| {
        print_report(engine.resolve(&arguments.instance, &resolution).await?);
        Ok(ExitCode::SUCCESS)
    })
}
