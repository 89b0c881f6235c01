//! `vsm fire`: an operator's or approver's step on a stored instance.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use vsm_core::script::DEFAULT_CALLER;
use vsm_engine::engine::{Caller, Dialogue, Reply, Request, Silence, Topic};

use super::logging::LogFlags;
use super::stored::{StoreFlag, exit_code, parse_clock, print_report, read_arguments};
use super::{Failure, output};

/// A query whose answer keeps changing would otherwise be asked about for ever.
const MOST_QUESTIONS: u32 = 3;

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
    /// Agree to the transition's `confirm` without being asked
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

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    arguments.log.install();
    let given = arguments.args.as_deref().map(read_arguments).transpose()?.unwrap_or_default();
    let caller = Caller::operator(&arguments.caller, arguments.role.clone());
    arguments.store.operate_with(arguments.config.clone(), arguments.clock, async |engine| {
        let (mut dialogue, mut questions) = (Dialogue::default(), 0);
        loop {
            let request = Request {
                caller: &caller,
                machine: None,
                instance: Some(&arguments.instance),
                call: &arguments.transition,
                arguments: &given,
                revision: arguments.revision,
                guards_effects: false,
                request_id: arguments.request_id.as_deref(),
                dialogue: &dialogue,
            };
            let question = match engine.call(&request).await? {
                Reply::Ask(question) => question,
                Reply::Done(report) => {
                    let is_ok = report.is_ok();
                    print_report(report);
                    return Ok(exit_code(is_ok));
                }
            };
            dialogue = question.dialogue;
            questions += 1;
            let answer = match &question.topic {
                Topic::Consent { texts } if questions <= MOST_QUESTIONS => confirm(texts, arguments.yes),
                _ => Err(Silence::Unusable),
            };
            if let Err(silence) = answer {
                dialogue.withhold_consent(Some(silence));
            }
        }
    })
}

fn confirm(texts: &[String], is_agreed: bool) -> Result<(), Silence> {
    let text = texts.join("\n");
    if is_agreed {
        output::eprint(format_args!("{text} yes\n"));
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        output::eprint("help: there is no terminal to ask on; pass `--yes` to agree\n");
        return Err(Silence::Unreachable);
    }
    output::eprint(format_args!("{text} [y/N] "));
    match io::stdin().lines().next() {
        Some(Ok(line)) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes") => Ok(()),
        Some(Ok(_)) => Err(Silence::Declined),
        _ => Err(Silence::Cancelled),
    }
}
