//! `vsm prune`: delete instances that ended long ago, without ever freeing a `#[key]`; and keys of open collections.

use std::collections::HashSet;
use std::process::ExitCode;

use vsm_core::Json;
use vsm_core::time::parse_duration;
use vsm_engine::engine::{Engine, Error};
use vsm_engine::operations::KeySelection;
use vsm_engine::wall_clock;

use super::check::ProofFlags;
use super::instances::for_each;
use super::stored::{StoreFlag, exit_code, parse_value};
use super::{Failure, output};

/// Delete instances that ended long ago, and keys of open collections
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vsm prune --older-than 90d --dry-run\n  vsm prune HOLDER read --older-than 7d"
)]
pub struct Arguments {
    /// Delete keys instead, of this instance or shared data, as `vsm data` lists it
    #[arg(requires = "variable", conflicts_with_all = ["machine", "unfinished"])]
    holder: Option<String>,
    /// The open map or set whose keys get their initial value again
    variable: Option<String>,
    /// Only this key, whatever its age
    #[arg(long, value_name = "JSON", requires = "variable", conflicts_with = "older_than", value_parser = parse_value)]
    key: Vec<Json>,
    /// Only those whose last step or change was at least this long ago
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
    #[command(flatten)]
    proof: ProofFlags,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let latest = i128::from(wall_clock()).saturating_sub(arguments.older_than).try_into().unwrap_or(i64::MIN);
    let verb = if arguments.dry_run { "would be pruned" } else { "pruned" };
    arguments.store.operate(async |engine| {
        let mut is_complete = true;
        if let Some((holder, variable)) = arguments.holder.as_deref().zip(arguments.variable.as_deref()) {
            let selection = match &arguments.key[..] {
                [] => KeySelection::UnchangedSince(latest),
                keys => KeySelection::Named(keys.to_vec()),
            };
            let admission = |machine| arguments.proof.admission(machine);
            let count =
                engine.prune_keys((holder, variable), &selection, admission, arguments.dry_run).await?;
            output::print_exactly(format_args!("{holder}: keys of {variable} {verb}: {count}\n"));
        } else {
            is_complete = prune_all(engine, &arguments, latest, verb).await?;
        }
        if !arguments.dry_run {
            engine.delete_dropped_items().await?;
            engine.store.expire(wall_clock()).await?;
            let freed = engine.store.compact().await?;
            if freed > 0 {
                output::eprint(format_args!("{} given back to the disk\n", bytesize::ByteSize(freed)));
            }
        }
        Ok(exit_code(is_complete))
    })
}

/// Says whether it met no error.
async fn prune_all(engine: &Engine, arguments: &Arguments, latest: i64, verb: &str) -> Result<bool, Failure> {
    let (machine, is_dry_run) = (arguments.machine.as_deref(), arguments.dry_run);
    let admission = |machine| arguments.proof.admission(machine);
    let prune_lapsed_keys = async |holder: &str| {
        let count = engine.prune_lapsed_keys(holder, is_dry_run).await?;
        if count > 0 {
            output::print_exactly(format_args!("{holder}: lapsed keys {verb}: {count}\n"));
        }
        Ok::<(), Error>(())
    };
    let (mut pruned, mut affected) = (HashSet::new(), HashSet::new());
    let all_shared = engine.shared_data(machine).await?;
    for shared in &all_shared {
        for id in
            engine.remove_sharing(&shared.id, (latest, arguments.unfinished), admission, is_dry_run).await?
        {
            output::print_exactly(format_args!("{id}: {verb}\n"));
            affected.insert(shared.id.clone());
            pruned.insert(id);
        }
    }
    let is_complete = for_each(engine, machine, async |summary| {
        let id = &summary.id;
        let is_pruned = summary.stepped_at <= latest
            && !pruned.contains(id)
            && ((summary.is_finished && engine.prune(id, is_dry_run).await?)
                || (arguments.unfinished && engine.discard(id, summary.stepped_at, is_dry_run).await?));
        if is_pruned {
            output::print_exactly(format_args!("{id}: {verb}\n"));
            affected.insert(summary.shared);
            pruned.insert(summary.id);
        } else if !summary.keys.is_empty() {
            prune_lapsed_keys(id).await?;
        }
        Ok(())
    })
    .await?;
    for shared in &all_shared {
        prune_lapsed_keys(&shared.id).await?;
        if affected.contains(&shared.id) && !is_dry_run {
            engine.prune_shared_journal(&shared.id).await?;
        }
    }
    output::eprint(format_args!("{} {verb}\n", pruned.len()));
    Ok(is_complete)
}

fn parse_age(text: &str) -> Result<i128, &'static str> {
    parse_duration(text).ok_or("expected a duration such as `12h` or `30d`")
}
