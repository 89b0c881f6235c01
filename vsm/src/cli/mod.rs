//! The commands, one to a module. Results go to standard output, and all else to standard error.

mod answer;
mod check;
mod completions;
mod data;
mod diff;
mod explain;
mod explore;
mod failure;
mod faults;
mod fire;
mod fmt;
mod generate;
mod graph;
mod import;
mod instances;
mod load;
mod log;
mod logging;
mod login;
mod lsp;
mod migrate;
mod new;
mod output;
mod pending;
mod progress;
mod prune;
mod replay;
mod report;
mod resolve;
mod rewind;
mod run;
mod serve;
mod simulate;
mod steps;
mod stored;
mod terminal;
mod test;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use failure::Failure;

/// Verified state machines for agents: write the allowed workflow, prove it, and serve it over MCP.
#[derive(Parser)]
#[command(name = "vsm", version)]
#[command(after_help = "Example:
  vsm new purchases && vsm serve purchases/purchases.vsm

Exit status: 0 success; 1 an invalid or refuted machine, or a failed operation; \
2 wrong usage; 3 nothing refuted but something unknown.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    New(new::Arguments),
    Check(check::Arguments),
    Explain(explain::Arguments),
    Test(test::Arguments),
    Fmt(fmt::Arguments),
    Lsp(lsp::Arguments),
    Explore(explore::Arguments),
    Simulate(simulate::Arguments),
    Run(run::Arguments),
    Graph(graph::Arguments),
    Diff(diff::Arguments),
    Gen(generate::Arguments),
    Import(import::Arguments),
    Serve(serve::Arguments),
    Pending(pending::Arguments),
    Answer(answer::Arguments),
    Login(login::Arguments),
    Fire(fire::Arguments),
    Resolve(resolve::Arguments),
    Instances(instances::Arguments),
    Data(data::Arguments),
    Log(log::Arguments),
    Report(report::Arguments),
    Replay(replay::Arguments),
    Prune(prune::Arguments),
    Migrate(migrate::Arguments),
    Rewind(rewind::Arguments),
    Completions(completions::Arguments),
}

pub fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::New(arguments) => new::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Test(arguments) => test::run(arguments),
        Command::Fmt(arguments) => fmt::run(arguments),
        Command::Lsp(arguments) => lsp::run(arguments),
        Command::Explore(arguments) => explore::run(arguments),
        Command::Simulate(arguments) => simulate::run(arguments),
        Command::Run(arguments) => run::run(arguments),
        Command::Graph(arguments) => graph::run(arguments),
        Command::Diff(arguments) => diff::run(arguments),
        Command::Gen(arguments) => generate::run(arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Serve(arguments) => serve::run(arguments),
        Command::Pending(arguments) => pending::run(arguments),
        Command::Answer(arguments) => answer::run(arguments),
        Command::Login(arguments) => login::run(arguments),
        Command::Fire(arguments) => fire::run(arguments),
        Command::Resolve(arguments) => resolve::run(arguments),
        Command::Instances(arguments) => instances::run(arguments),
        Command::Data(arguments) => data::run(arguments),
        Command::Log(arguments) => log::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Replay(arguments) => replay::run(arguments),
        Command::Prune(arguments) => prune::run(arguments),
        Command::Migrate(arguments) => migrate::run(arguments),
        Command::Rewind(arguments) => rewind::run(arguments),
        Command::Completions(arguments) => completions::run(arguments),
    };
    let status = result.unwrap_or_else(Failure::report);
    vsm_bindings::stderr::flush();
    status
}
