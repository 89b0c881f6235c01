//! `vsm fire`: an operator's or approver's step on a stored instance.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use async_trait::async_trait;
use vsm_core::script::DEFAULT_CALLER;
use vsm_engine::driver::{Answer, CallInterview, Channel, Kind, PromptOptions, Question, conduct};
use vsm_engine::engine::{Caller, Request, Via};

use super::logging::LogFlags;
use super::stored::{Overrides, StoreFlag, exit_code, parse_clock, print_report, read_arguments};
use super::{Failure, output};

/// Take an operator's or approver's step on a stored instance
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm fire INSTANCE approve --role manager")]
pub struct Arguments {
    instance: String,
    transition: String,
    /// The arguments, as an object; `-` reads them from standard input, which suits secrets
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// The role to act in [default: the transition's first]
    #[arg(long)]
    role: Option<String>,
    /// The name that `caller()` gives and the journal records
    #[arg(long, value_name = "NAME", default_value = DEFAULT_CALLER)]
    caller: String,
    /// Refuse if the instance is no longer at this revision
    #[arg(long, value_name = "NUMBER")]
    revision: Option<i64>,
    /// Repeating the command with the same text gives the first result again
    #[arg(long, value_name = "TEXT")]
    request_id: Option<String>,
    /// Agree to the transition's `confirm` without being asked. A `confirm by` still waits for someone else
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    store: StoreFlag,
    /// Other bindings than those that the instance was served with
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Fix what `now()` gives, such as 2026-01-31T09:00:00Z [default: the `--clock` of the instance's server]
    #[arg(long, value_name = "TIME", value_parser = parse_clock)]
    clock: Option<i64>,
    #[command(flatten)]
    log: LogFlags,
}

/// The operator, who is asked only to confirm.
struct Operator {
    has_agreed: bool,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    arguments.log.install();
    let request = Request {
        arguments: arguments.args.as_deref().map(read_arguments).transpose()?.unwrap_or_default(),
        revision: arguments.revision,
        request_id: arguments.request_id,
        ..Request::on(
            Caller::operator(arguments.caller, arguments.role),
            arguments.instance,
            arguments.transition,
        )
    };
    let overrides = Overrides { config: arguments.config, fixed_time: arguments.clock, project: None };
    arguments.store.operate_with(overrides, async |engine| {
        let mut call = CallInterview::new(
            engine,
            request,
            PromptOptions { via: Some(Via::Command), ..PromptOptions::default() },
        );
        let report = conduct(&mut call, &mut Operator { has_agreed: arguments.yes }).await?;
        let status = exit_code(report.is_ok());
        print_report(report);
        Ok(status)
    })
}

#[async_trait]
impl Channel for Operator {
    async fn ask(&mut self, question: &Question) -> Answer {
        let text = &question.form.message;
        if question.kind != Kind::Affirm {
            return Answer::Unreachable;
        }
        if self.has_agreed {
            output::eprint(format_args!("{text} yes\n"));
            return Answer::yes();
        }
        if !io::stdin().is_terminal() {
            output::eprint("help: there is no terminal to ask on; pass `--yes` to agree\n");
            return Answer::Unreachable;
        }
        output::eprint(format_args!("{text} [y/N] "));
        match io::stdin().lines().next() {
            Some(Ok(line)) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes") => Answer::yes(),
            Some(Ok(_)) => Answer::Decline,
            _ => Answer::Cancel,
        }
    }
}
