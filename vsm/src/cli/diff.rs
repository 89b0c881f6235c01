//! `vsm diff`: what changed between two versions of a machine, and whether the new one allows more.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use vsm_core::{Machine, Span};
use vsm_dsl::Code;
use vsm_review::{Diff, Limits, Shift};

use super::check::seconds;
use super::output::{self, BAD, DOUBTFUL, GOOD};
use super::{Failure, load};

/// Compare two versions of a machine: what changed, and whether the new one allows more.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vsm diff old/refund.vsm machines/refund.vsm
  vsm diff <(git show main:machines/refund.vsm) machines/refund.vsm --deny-looser
  vsm diff old/refund.vsm machines/refund.vsm --format markdown > comment.md")]
pub struct Arguments {
    /// The earlier version. Its libraries are read from beside it.
    old: PathBuf,
    /// The later version.
    new: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Short for `--format json`.
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Exit with 1 if anything got looser, and with 3 if that is unknown.
    #[arg(long)]
    deny_looser: bool,
    /// Call whatever is left after this long unknown.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "120")]
    timeout: Duration,
    /// Give up on one question after this much work, in units of about a microsecond.
    #[arg(long, value_name = "UNITS", default_value_t = 10_000_000)]
    work: u64,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// With a graph, for a pull request
    Markdown,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let (old, new) = (version(&arguments.old)?, version(&arguments.new)?);
    let diff = Diff::new(&old, &new, Limits { work: arguments.work, timeout: Some(arguments.timeout) });
    match if arguments.json { Format::Json } else { arguments.format } {
        Format::Text => output::print(diff.text(painted)),
        Format::Json => output::print_exactly(format_args!("{:#}\n", diff.json())),
        Format::Markdown => output::print_exactly(diff.markdown()),
    }
    Ok(match diff.shift() {
        Shift::Looser | Shift::Both if arguments.deny_looser => ExitCode::FAILURE,
        Shift::Unknown if arguments.deny_looser => ExitCode::from(3),
        _ => ExitCode::SUCCESS,
    })
}

fn version(path: &Path) -> Result<Machine, Failure> {
    let source = load::one(path)?;
    let mut diagnostics = source.compilation.diagnostics.iter();
    let lacks_library =
        diagnostics.any(|each| each.code == Code::UnreadableFile && each.span != Span::default());
    source.machine().cloned().map_err(|failure| match lacks_library && !path.is_file() {
        true => failure
            .help("a pipe has no libraries beside it; check that version out, as with `git worktree add`"),
        false => failure,
    })
}

fn painted(shift: Shift) -> String {
    let style = match shift {
        Shift::Same | Shift::Stricter => GOOD,
        Shift::Unknown => DOUBTFUL,
        Shift::Looser | Shift::Both => BAD,
    };
    format!("{style}{}{style:#}", shift.as_str())
}
