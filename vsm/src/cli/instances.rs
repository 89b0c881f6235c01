//! `vsm instances`: list what a store holds.

use std::process::ExitCode;

use vsm_core::Json;
use vsm_core::time::format_time;
use vsm_engine::engine::{Engine, is_report_only};
use vsm_engine::operations::{EffectStatus, Selection, Summary};

use super::stored::{StoreFlag, exit_code, print_table};
use super::{Failure, output};

/// List the instances in a store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm instances --machine Refund --state Requested")]
pub struct Arguments {
    /// Only those of this machine
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Only those in this state
    #[arg(long, value_name = "NAME")]
    state: Option<String>,
    /// Only those that wait for `vsm resolve`
    #[arg(long)]
    in_doubt: bool,
    /// Only those that wait for `vsm migrate` or `vsm rewind`, or have a timer that was refused
    #[arg(long)]
    stranded: bool,
    /// One JSON object a line, with each instance's data
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreFlag,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    arguments.store.operate(async |engine| {
        let mut rows = Vec::new();
        let mut selection = Selection::default();
        (selection.machine, selection.state) = (arguments.machine.clone(), arguments.state.clone());
        (selection.is_in_doubt, selection.is_stranded) = (arguments.in_doubt, arguments.stranded);
        let is_complete = for_selected(engine, &selection, async |summary| {
            match arguments.json {
                true => output::print_exactly(format_args!("{}\n", to_json(summary))),
                false => rows.push((summary.stepped_at, to_row(summary))),
            }
            Ok(())
        })
        .await?;
        if !arguments.json {
            rows.sort();
            let heading =
                ["INSTANCE", "MACHINE", "VERSION", "STATE", "REVISION", "OWNER", "LAST STEP", "NOTES"];
            print_table(heading, rows.into_iter().map(|(_, row)| row).collect());
        }
        Ok(exit_code(is_complete))
    })
}

/// Visits every instance, going on past any that is damaged. It says whether there was none such.
pub async fn for_each(
    engine: &Engine,
    machine: Option<&str>,
    visit: impl AsyncFnMut(Summary) -> Result<(), vsm_engine::engine::Error>,
) -> Result<bool, Failure> {
    for_selected(engine, &machine.into_iter().fold(Selection::default(), Selection::machine), visit).await
}

async fn for_selected(
    engine: &Engine,
    selection: &Selection,
    mut visit: impl AsyncFnMut(Summary) -> Result<(), vsm_engine::engine::Error>,
) -> Result<bool, Failure> {
    let (mut instances, mut is_complete) = (engine.instances(selection), true);
    while let Some(summary) = instances.next().await? {
        let visited = match summary {
            Ok(summary) => visit(summary).await,
            Err(error) => Err(error),
        };
        if let Err(error) = visited {
            output::eprint(format_args!("error: {error}\n"));
            is_complete = false;
        }
    }
    Ok(is_complete)
}

fn to_row(summary: Summary) -> [String; 8] {
    let rewind = summary.is_ahead().then(|| "its time is ahead; see `vsm rewind`".to_owned());
    let effects = summary.effects.into_iter().map(|effect| {
        let call = format!("{} {}, key {}", effect.name, effect.arguments, effect.idempotency_key);
        effect
            .doubt
            .map_or_else(|| format!("under way: {call}"), |reason| format!("in doubt: {call}: {reason}"))
    });
    let timers = summary.refused_timers.iter().map(|timer| format!("the timer {timer} was refused"));
    let migration = summary.needs_migration.then(|| "needs `vsm migrate`".to_owned());
    let unenforced = is_report_only(&summary.project).then(|| "REPORT ONLY: no rule is enforced".to_owned());
    let notes: Vec<_> =
        unenforced.into_iter().chain(effects).chain(timers).chain(migration).chain(rewind).collect();
    let Summary { id, machine, state, owner, .. } = summary;
    let (version, revision) = (summary.version.chars().take(8).collect(), summary.revision.to_string());
    let time = format_time((summary.stepped_at / 1000 * 1000).into());
    [id, machine, version, state, revision, owner, time, notes.join("; ")]
}

fn to_json(summary: Summary) -> Json {
    let describe = |effect: EffectStatus| {
        Json::object([
            ("name", effect.name.into()),
            ("args", effect.arguments),
            ("key", effect.idempotency_key.into()),
            ("in_doubt", effect.doubt.into()),
        ])
    };
    let effects: Vec<_> = summary.effects.into_iter().map(describe).collect();
    Json::object([
        ("instance", summary.id.into()),
        ("machine", summary.machine.into()),
        ("report_only", is_report_only(&summary.project).into()),
        ("project", summary.project.into()),
        ("version", summary.version.into()),
        ("state", summary.state.into()),
        ("final", summary.is_finished.into()),
        ("revision", Json::number(summary.revision)),
        ("owner", summary.owner.into()),
        ("last_step", format_time(summary.stepped_at.into()).into()),
        ("data", summary.data),
        ("keys", Json::object(summary.keys.into_iter().map(|(name, count)| (name, Json::number(count))))),
        ("effect", effects.first().cloned().into()),
        ("effects", Json::Array(effects)),
        ("refused_timers", Json::array(summary.refused_timers)),
        ("needs_migration", summary.needs_migration.into()),
    ])
}
