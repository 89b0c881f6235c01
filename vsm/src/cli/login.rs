//! `vsm login`: a code with which a person signs in to the inbox.

use std::process::ExitCode;
use std::time::Duration;

use vsm_core::script::DEFAULT_CALLER;
use vsm_core::show::{alternatives, visible};
use vsm_engine::engine::Caller;
use vsm_server::web::sign_in_code;

use super::stored::StoreFlag;
use super::{Failure, output};

const GOOD_FOR: Duration = Duration::from_secs(15 * 60);

/// Print a code for signing in to the inbox, good once and for 15 minutes
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vsm login\n  vsm login --caller mia --role manager --store sqlite:vsm.db"
)]
pub struct Arguments {
    /// Who signs in; a `user` answers for the agent of the same name
    #[arg(long, value_name = "NAME", default_value = DEFAULT_CALLER)]
    caller: String,
    /// Their role; may be repeated
    #[arg(long, default_value = "user", value_parser = parse_role)]
    role: Vec<String>,
    #[command(flatten)]
    store: StoreFlag,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let person = Caller::new(arguments.caller, arguments.role);
    arguments.store.operate(async |engine| {
        let mut known = engine.known_roles().await?;
        known.extend(["user", "host"].map(str::to_owned));
        known.retain(|role| role != "agent");
        if let Some(role) = person.roles.iter().find(|role| !known.contains(*role)) {
            let expected = alternatives(known.iter().map(|role| format!("`{role}`")));
            return Err(Failure::new(format!("no machine in this store has the role `{}`", visible(role)))
                .help(format!("give {expected}, or the `--store` that the machine is served from"))
                .status(2));
        }
        output::print_exactly(format_args!("{}\n", sign_in_code(engine, &person, GOOD_FOR)));
        Ok(ExitCode::SUCCESS)
    })
}

fn parse_role(role: &str) -> Result<String, &'static str> {
    if role == "agent" {
        Err("the inbox is for people; give `user` or a role of the machine")
    } else {
        Ok(role.to_owned())
    }
}
