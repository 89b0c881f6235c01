//! `vsm log`: show an instance's journal.

mod rust_test;

use std::path::PathBuf;
use std::process::ExitCode;

use vsm_core::Json;
use vsm_engine::engine::LogEntry;

use super::stored::{StoreFlag, print_table};
use super::{Failure, output};

/// Show an instance's journal
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vsm log INSTANCE\n  vsm log INSTANCE --rust --machine machines/refund.vsm > tests/incident.rs"
)]
pub struct Arguments {
    /// An instance, or the id of shared data
    instance: String,
    /// The steps as JSON Lines, which `vsm run --script` reads
    #[arg(long)]
    json: bool,
    /// With `--json`, also the entries that are no steps, such as an effect's intent
    #[arg(long, requires = "json")]
    all: bool,
    /// The steps as a Rust test, which fails if the machine would now do anything else
    #[arg(long, conflicts_with = "json")]
    rust: bool,
    /// With `--rust`, the file that the test loads, from its crate's root [default: the one that was served]
    #[arg(long, value_name = "FILE", requires = "rust")]
    machine: Option<PathBuf>,
    #[command(flatten)]
    store: StoreFlag,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    arguments.store.operate(async |engine| {
        // A script needs the steps of all the instances that share data. They are in that data's journal.
        let is_script = arguments.rust || (arguments.json && !arguments.all);
        let shared = if is_script { engine.shared_journal_of(&arguments.instance).await? } else { None };
        let journal = shared.as_ref().unwrap_or(&arguments.instance);
        if arguments.rust {
            let test = rust_test::of(engine, journal, arguments.machine.as_deref()).await?;
            output::print_exactly(format_args!("{test}"));
            return Ok(ExitCode::SUCCESS);
        }
        let (mut rows, mut from) = (Vec::new(), 1);
        loop {
            let page = engine.log(journal, from).await?;
            let Some(last) = page.last() else { break };
            from = last.sequence + 1;
            for entry in page {
                if !arguments.json {
                    rows.push(to_row(&entry));
                } else if arguments.all || entry.is_step() {
                    output::print_exactly(format_args!("{}\n", to_json(entry)));
                } else if entry.is_checkpoint() {
                    let note = "the instance was migrated or pruned here, which a script cannot follow";
                    output::eprint(format_args!("warning: entry {}: {note}\n", entry.sequence));
                }
            }
        }
        if !arguments.json {
            print_table(["#", "TIME", "CALLER", "ROLE", "CALL", "OUTCOME", "STATE", "DETAIL"], rows);
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn to_json(LogEntry { sequence, hash, json, .. }: LogEntry) -> Json {
    let chain = [("sequence".to_owned(), Json::number(sequence)), ("hash".to_owned(), hash.into())];
    Json::object(json.members().iter().cloned().chain(chain))
}

fn to_row(entry: &LogEntry) -> [String; 8] {
    let labelled = [
        "instance",
        "args",
        "effect",
        "effect_args",
        "key",
        "answer",
        "reply",
        "failed",
        "host_error",
        "resolved_by",
        "version",
        "pruned_keys",
    ];
    let labelled = labelled.iter().filter_map(|name| Some(format!("{name} {}", entry.json.get(name)?)));
    let explanation = ["message", "reason"].iter().find_map(|name| entry.json.get(name)?.as_str());
    let explanation = explanation.filter(|text| !text.is_empty()).map(str::to_owned);
    let outcome = entry.outcome.map_or_else(|| entry.kind.to_string(), |outcome| outcome.as_str().to_owned());
    [
        entry.sequence.to_string(),
        entry.at.clone(),
        entry.caller.clone().unwrap_or_default(),
        entry.role.clone().unwrap_or_default(),
        entry.call.clone().unwrap_or_default(),
        entry.code.clone().unwrap_or(outcome),
        entry.state.clone(),
        labelled.chain(explanation).collect::<Vec<_>>().join("; "),
    ]
}
