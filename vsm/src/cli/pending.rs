//! `vsm pending`: list what is waiting for a person or a role.

use std::process::ExitCode;

use vsm_core::script::DEFAULT_CALLER;
use vsm_core::time::format_time;
use vsm_engine::driver::Pending;
use vsm_engine::engine::Caller;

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

fn to_row(Pending { id, machine, owner, call, by, since, prompt, url, .. }: Pending) -> [String; 7] {
    let question = prompt.lines().chain(url.as_deref()).collect::<Vec<_>>().join(" ");
    [id, machine, owner, call, by.join(", "), format_time((since / 1000 * 1000).into()), question]
}
