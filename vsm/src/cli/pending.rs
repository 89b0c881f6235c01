//! `vsm pending`: list what is waiting for a person or a role.

use std::process::ExitCode;

use vsm_core::script::DEFAULT_CALLER;
use vsm_core::time::format_time;
use vsm_engine::driver::Pending;
use vsm_engine::engine::{Caller, Fact};

use super::stored::{StoreFlag, print_table};
use super::{Failure, output};

/// List the questions and steps that are waiting for a person or a role
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm pending --role manager")]
pub struct Arguments {
    /// Only what is about this instance
    instance: Option<String>,
    /// Only what this role can answer
    #[arg(long)]
    role: Option<String>,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreFlag,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let viewer = Caller::operator(DEFAULT_CALLER, arguments.role.clone());
    arguments.store.operate(async |engine| {
        let all = match &arguments.instance {
            Some(id) => engine.pending_on(&viewer, id).await?,
            None => engine.pending(&viewer).await?,
        };
        if arguments.json {
            all.iter().for_each(|it| output::print_exactly(format_args!("{}\n", it.to_json())));
        } else if all.is_empty() {
            output::eprint("Nothing is waiting.\n");
        } else {
            let heading = ["ID", "MACHINE", "OWNER", "CALL", "BY", "SINCE", "QUESTION"];
            print_table(heading, all.into_iter().map(to_row).collect());
            output::eprint("Answer one with `vsm answer ID`.\n");
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn to_row(pending: Pending) -> [String; 7] {
    let Pending { id, machine, owner, call, by, since, prompt, url, arguments, facts, .. } = pending;
    // Whoever answers has not seen the call being made, or the instance.
    let facts: Vec<_> =
        facts.into_iter().filter(|fact| arguments.members().is_empty() || !fact.is_sum).collect();
    let facts = (!facts.is_empty()).then(|| format!("({})", Fact::in_prose(&facts)));
    let arguments = (!arguments.members().is_empty()).then(|| arguments.to_string());
    let question: Vec<_> =
        prompt.lines().chain([&url, &facts, &arguments].into_iter().filter_map(Option::as_deref)).collect();
    [id, machine, owner, call, by.join(", "), format_time((since / 1000 * 1000).into()), question.join(" ")]
}
