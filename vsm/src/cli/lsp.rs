//! `vsm lsp`.

use std::io::{BufReader, stdin, stdout};
use std::process::ExitCode;

use super::check::ProofFlags;
use super::{Failure, load};

/// Serve an editor over the Language Server Protocol, on standard input and output.
#[derive(clap::Args)]
#[command(after_help = "Examples, as the command that an editor starts:\n  vsm lsp\n  vsm lsp --timeout 5")]
pub struct Arguments {
    /// Changes nothing. Some editors pass it.
    #[arg(long)]
    stdio: bool,
    #[command(flatten)]
    proof: ProofFlags,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let settings = vsm_lsp::Settings { proof: arguments.proof.options(), read: load::read_text };
    match vsm_lsp::serve(BufReader::new(stdin()), &mut stdout(), settings) {
        Ok(vsm_lsp::Ending::Orderly) => Ok(ExitCode::SUCCESS),
        Ok(vsm_lsp::Ending::Abrupt) => Ok(ExitCode::FAILURE),
        Err(error) => Err(Failure::new(format!("cannot serve the editor: {error}"))),
    }
}
