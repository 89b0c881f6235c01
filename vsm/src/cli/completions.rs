//! `vsm completions`.

use std::process::ExitCode;

use clap::CommandFactory as _;
use clap_complete::Shell;

use super::{Failure, output};

/// Print a script with which a shell completes vsm's commands and flags.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  echo 'source <(vsm completions bash)' >> ~/.bashrc
  echo 'source <(vsm completions zsh)' >> ~/.zshrc
  vsm completions fish > ~/.config/fish/completions/vsm.fish")]
pub struct Arguments {
    shell: Shell,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    // Into memory first, since the generator panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut super::Arguments::command(), "vsm", &mut script);
    output::print_exactly(String::from_utf8_lossy(&script));
    Ok(ExitCode::SUCCESS)
}
