//! The commands, one to a module. Results go to standard output, and all else to standard error.

mod check;
mod failure;
mod generate;
mod load;
mod output;
mod progress;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use failure::Failure;

/// Verified state machines for agents: write the allowed workflow, prove it, and serve it over MCP.
#[derive(Parser)]
#[command(name = "vsm", version)]
#[command(after_help = "Exit status: 0 success; 1 an invalid or refuted machine, or a failed operation; \
                        2 wrong usage; 3 nothing refuted but something unknown.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Arguments),
    Run(run::Arguments),
    Gen(generate::Arguments),
}

pub fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Check(arguments) => check::run(arguments),
        Command::Run(arguments) => run::run(arguments),
        Command::Gen(arguments) => generate::run(arguments),
    };
    result.unwrap_or_else(Failure::report)
}
