//! `vsm migrate`: move instances to a new version of their machine, where its proof covers them.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use vsm_bindings::config::Config;
use vsm_core::Json;
use vsm_core::show::visible;
use vsm_engine::engine::{Mapping, Migrated};
use vsm_prove::Verdict;

use super::check::{ProofFlags, prove};
use super::instances::for_each;
use super::stored::{Overrides, StoreFlag, exit_code, parse_assignment};
use super::{Failure, load, output};

/// Move instances to a new version of their machine, where its proof covers them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm migrate machines/refund.vsm --rename Asked=Requested --dry-run")]
pub struct Arguments {
    /// The new version of the machine
    file: PathBuf,
    /// Only these instances [default: all of the machine's]
    #[arg(value_name = "INSTANCE")]
    instances: Vec<String>,
    /// A state, variable, field, variant, prop or timer that has a new name
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_rename)]
    rename: Vec<(String, String)>,
    /// The value of a new variable or field
    #[arg(long, value_name = "NAME=JSON", value_parser = parse_assignment)]
    default: Vec<(String, Json)>,
    /// A variable, field or prop that the new version no longer has
    #[arg(long, value_name = "NAME")]
    drop: Vec<String>,
    /// Say what would happen and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    store: StoreFlag,
    /// The `--project` that the machine is served with
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// The `--config` that the machine is served with [default: the vsm.toml beside it]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    proof: ProofFlags,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let machine = Arc::new(load::machine(&arguments.file)?);
    let bindings = Config::find(arguments.config.as_deref(), &arguments.file)?;
    if prove(&machine, arguments.proof.options_to_run(&machine))?.verdict() != Verdict::Proved {
        return Err(Failure::new(format!(
            "`{}` is not proved, so no instance can be shown to be safe in it",
            machine.name
        ))
        .help("`vsm check` shows why"));
    }
    let mapping = Mapping {
        renames: arguments.rename.into_iter().collect(),
        defaults: arguments.default.into_iter().collect(),
        drops: arguments.drop.into_iter().collect(),
    };
    let verb = if arguments.dry_run { "would move" } else { "moved" };
    let overrides = Overrides { project: arguments.project, ..Overrides::default() };
    arguments.store.operate_with(overrides, async |engine| {
        let admission = arguments.proof.admission(machine.clone());
        let migration = engine
            .migration(machine.clone(), &bindings.file(), (mapping, admission), arguments.dry_run)
            .await?;
        let (mut moved, mut left, mut current) = (0_u64, 0_u64, 0_u64);
        let mut migrate = async |id: &str| {
            match engine.migrate(&migration, id).await? {
                Migrated::Moved(state) => {
                    output::print_exactly(format_args!("{id}: {verb}, in {state}\n"));
                    moved += 1;
                }
                Migrated::Left(reason) => {
                    output::print_exactly(format_args!("{id}: stays: {}\n", visible(&reason)));
                    left += 1;
                }
                Migrated::AlreadyThere => current += 1,
            }
            Ok(())
        };
        for id in &arguments.instances {
            migrate(id).await?;
        }
        let is_complete = !arguments.instances.is_empty()
            || for_each(engine, Some(&machine.name), async |summary| {
                if summary.project == migration.project { migrate(&summary.id).await } else { Ok(()) }
            })
            .await?;
        output::eprint(format_args!("{moved} {verb}, {left} left, {current} on this version already\n"));
        Ok(exit_code(is_complete && left == 0))
    })
}

fn parse_rename(text: &str) -> Result<(String, String), &'static str> {
    let names = text.split_once('=').filter(|(old, new)| !old.is_empty() && !new.is_empty());
    names.map(|(old, new)| (old.to_owned(), new.to_owned())).ok_or("expected `OLD=NEW`")
}
