//! `vsm report`: sum up what report-only gates would have refused or asked.

use std::collections::BTreeMap;
use std::process::ExitCode;

use vsm_core::Json;
use vsm_engine::engine::{Would, is_report_only};
use vsm_engine::operations::{GateReport, ReportKey, ReportRow};

use super::instances::for_each;
use super::stored::{StoreFlag, exit_code, print_table};
use super::{Failure, output};

/// Sum up by rule what `vsm serve --gate --report-only` would have refused or asked
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm report --machine Office")]
pub struct Arguments {
    /// Only for this machine
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// One JSON object a line, for each version of each machine
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreFlag,
}

/// One version of a machine, in one project.
struct Trial {
    machine: String,
    version: String,
    project: String,
    stepped_at: i64,
    report: GateReport,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    arguments.store.operate(async |engine| {
        let mut trials = BTreeMap::new();
        let is_complete = for_each(engine, arguments.machine.as_deref(), async |summary| {
            if !is_report_only(&summary.project) {
                return Ok(());
            }
            let trial = trials.entry(summary.project.clone()).or_insert_with(|| Trial {
                machine: summary.machine.clone(),
                version: summary.version.clone(),
                project: summary.project.clone(),
                stepped_at: 0,
                report: GateReport::default(),
            });
            trial.stepped_at = trial.stepped_at.max(summary.stepped_at);
            engine.add_to_report(&mut trial.report, &summary).await
        })
        .await?;
        if trials.is_empty() {
            return Err(Failure::new("no report-only gate has used this store")
                .help("serve one with `vsm serve --gate --report-only`, and pass the same `--store` and machine here"));
        }
        let mut trials: Vec<_> = trials.into_values().collect();
        trials.sort_by_key(|trial| (trial.machine.clone(), trial.stepped_at));
        for (position, trial) in trials.into_iter().enumerate() {
            match arguments.json {
                true => output::print_exactly(format_args!("{}\n", to_json(trial))),
                false => print(trial, if position == 0 { "" } else { "\n" }),
            }
        }
        Ok(exit_code(is_complete))
    })
}

fn print(Trial { machine, version, project, report, .. }: Trial, gap: &str) {
    let calls = output::counted(report.calls.try_into().unwrap_or(usize::MAX), "call", "calls");
    output::print_exactly(format_args!("{gap}{machine}, version {version:.8}, project {project}: {calls}\n"));
    if report.rows.is_empty() {
        return output::print_exactly("No rule would have refused or asked anything.\n");
    }
    let to_row = |(key, row): (ReportKey, ReportRow)| {
        let would = match key.would {
            Would::Refuse => format!("refuse: {}", key.detail),
            Would::Ask => format!("ask {}", key.detail),
            Would::Doubt => "leave in doubt".to_owned(),
        };
        let latest = format!("{} #{}", row.instance, row.sequence);
        [
            key.rule.unwrap_or_else(|| "-".to_owned()),
            key.call,
            would,
            row.count.to_string(),
            latest,
            row.message,
        ]
    };
    let heading = ["RULE", "CALL", "WOULD", "TIMES", "LATEST", "MESSAGE"];
    print_table(heading, report.rows.into_iter().map(to_row).collect());
}

fn to_json(trial: Trial) -> Json {
    let describe = |(key, row): (ReportKey, ReportRow)| {
        let latest = [
            ("instance", row.instance.into()),
            ("sequence", Json::number(row.sequence)),
            ("at", row.at.into()),
            ("message", row.message.into()),
        ];
        Json::object([
            ("rule", key.rule.into()),
            ("call", key.call.into()),
            ("would", key.would.as_str().into()),
            (if key.would == Would::Ask { "role" } else { "code" }, key.detail.into()),
            ("times", Json::number(row.count)),
            ("latest", Json::object(latest)),
        ])
    };
    Json::object([
        ("machine", trial.machine.into()),
        ("version", trial.version.into()),
        ("project", trial.project.into()),
        ("calls", Json::number(trial.report.calls)),
        ("rules", Json::array(trial.report.rows.into_iter().map(describe))),
    ])
}
