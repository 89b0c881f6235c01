//! `vsm log`: show an instance's journal, or export the entries of all.

mod export;
mod rust_test;

use std::path::Path;
use std::process::ExitCode;

use vsm_core::Json;
use vsm_engine::engine::{EntryKind, LogEntry, Said, Would};

use super::stored::{StoreFlag, print_table};
use super::{Failure, output};

/// Show an instance's journal, or the entries of all instances in order of time
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vsm log INSTANCE\n  vsm log INSTANCE --rust --machine machines/refund.vsm > tests/incident.rs\n  \
    vsm log --since 2026-01-01 --until 2026-04-01 --caller mia --json"
)]
pub struct Arguments {
    /// An instance, or the id of shared data
    instance: Option<String>,
    /// As JSON Lines. Those of one instance are its steps, which `vsm run --script` reads
    #[arg(long)]
    json: bool,
    /// With `--json`, also the entries that are no steps, such as an effect's intent
    #[arg(long, requires = "json")]
    all: bool,
    /// The steps as a Rust test, which fails if the machine would now do anything else
    #[arg(long, conflicts_with_all = ["json", "Criteria"], requires = "instance")]
    rust: bool,
    /// Only those of this machine. With `--rust`, the file that the test loads, from its crate's root [default: the one that was served]
    #[arg(long, value_name = "NAME|FILE")]
    machine: Option<String>,
    #[command(flatten)]
    criteria: export::Criteria,
    #[command(flatten)]
    store: StoreFlag,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    arguments.store.operate(async |engine| {
        let Some(instance) = &arguments.instance else {
            return export::all(engine, arguments.machine.as_deref(), &arguments.criteria, arguments.json)
                .await;
        };
        if arguments.machine.is_some() && !arguments.rust {
            return Err(Failure::new("an instance has only one machine")
                .help("leave out `--machine`, or the instance")
                .status(2));
        }
        // A script needs the steps of all the instances that share data. They are in that data's journal.
        let is_script = arguments.rust || (arguments.json && !arguments.all);
        let shared = if is_script { engine.shared_journal_of(instance).await? } else { None };
        let journal = shared.as_ref().unwrap_or(instance);
        if arguments.rust {
            let test = rust_test::of(engine, journal, arguments.machine.as_deref().map(Path::new)).await?;
            output::print_exactly(format_args!("{test}"));
            return Ok(ExitCode::SUCCESS);
        }
        let (mut rows, mut from) = (Vec::new(), 1);
        loop {
            let page = engine.log(journal, from).await?;
            let Some(last) = page.last() else { break };
            if from == 1 && last.json.get("report_only").is_some() {
                output::eprint("warning: REPORT ONLY: no rule was enforced on these calls\n");
            }
            from = last.sequence + 1;
            for entry in page.into_iter().filter(|entry| arguments.criteria.take(entry)) {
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
        "rule",
        "asked",
        "args",
        "args_bytes",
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
    let labelled = labelled.iter().filter_map(|name| {
        let value = entry.json.get(name).filter(|it| *name != "asked" || it.as_array() != Some(&[]))?;
        Some(format!("{name} {value}"))
    });
    let answers = entry.answers.iter().filter(|it| it.said != Said::Step || it.reason.is_some()).map(|it| {
        let said = match it.said {
            Said::Yes => "said yes",
            Said::No => "said no",
            Said::Form => "filled in the form",
            Said::Step => "took the step",
        };
        let reason =
            it.reason.as_deref().map(|reason| format!(": {}", Json::from(reason))).unwrap_or_default();
        format!("{} as {} {said}{reason}", it.by, it.role)
    });
    let explanation = ["message", "reason"].iter().find_map(|name| entry.json.get(name)?.as_str());
    let explanation = explanation.filter(|text| !text.is_empty()).map(str::to_owned);
    let outcome = entry.outcome.map_or_else(|| entry.kind.to_string(), |outcome| outcome.as_str().to_owned());
    let outcome = entry.code.clone().unwrap_or(outcome);
    let outcome = match entry.would {
        Some(Would::Refuse) => format!("would refuse: {outcome}"),
        Some(would) => format!("would {}", would.as_str()),
        None if entry.kind == EntryKind::Passed => format!("passed: {outcome}"),
        None => outcome,
    };
    [
        entry.sequence.to_string(),
        entry.at.clone(),
        entry.caller.clone().unwrap_or_default(),
        entry.role.clone().unwrap_or_default(),
        entry.call.clone().unwrap_or_default(),
        outcome,
        entry.state.clone(),
        labelled.chain(answers).chain(explanation).collect::<Vec<_>>().join("; "),
    ]
}
