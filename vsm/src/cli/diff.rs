//! `vsm diff`: what changed between two versions of a machine, and whether the new one allows more.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use vsm_bindings::config::Config;
use vsm_bindings::config::secrets::Secrets;
use vsm_core::{Machine, Span};
use vsm_dsl::Code;
use vsm_review::{Diff, Limits, Settings, Shift};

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
    /// The earlier version's bindings [default: the vsm.toml beside it].
    #[arg(long, value_name = "FILE")]
    old_config: Option<PathBuf>,
    /// The later version's bindings [default: the vsm.toml beside it].
    #[arg(long, value_name = "FILE")]
    new_config: Option<PathBuf>,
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
    let before = bindings(arguments.old_config.as_deref(), &arguments.old)?;
    let after = bindings(arguments.new_config.as_deref(), &arguments.new)?;
    let mut diff = Diff::new(&old, &new, Limits { work: arguments.work, timeout: Some(arguments.timeout) });
    match (before.map(|it| it.settings(&old)), after.map(|it| it.settings(&new))) {
        (Some(before), Some(after)) => diff.compare_settings(&before, &after),
        (None, None) => {}
        (None, Some(after)) => {
            if let Some(before) = without_settings(("old", &arguments.old), "new", &after) {
                diff.compare_settings(&before, &after);
            }
        }
        (Some(before), None) => {
            if let Some(after) = without_settings(("new", &arguments.new), "gone", &before) {
                diff.compare_settings(&before, &after);
            }
        }
    }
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

fn bindings(named: Option<&Path>, machine: &Path) -> Result<Option<Config>, Failure> {
    let source = Config::find(named, machine)?;
    let exists = named.is_some() || source.path.exists();
    Ok(exists.then(|| Config::with_secrets(&source, Secrets::default())).transpose()?)
}

/// The settings of the only version that has no `vsm.toml`. A pipe has no folder, so nothing is known of its settings.
fn without_settings((which, path): (&str, &Path), change: &str, others: &Settings) -> Option<Settings> {
    let result = if path.is_file() {
        format!("every binding is {change}")
    } else {
        "bindings are not compared".to_owned()
    };
    output::eprint(format_args!(
        "note: the {which} version has no vsm.toml, so {result}; `--{which}-config` names one\n"
    ));
    path.is_file().then(|| others.keys().map(|name| (name.clone(), Default::default())).collect())
}

fn painted(shift: Shift) -> String {
    let style = match shift {
        Shift::Same | Shift::Stricter => GOOD,
        Shift::Unknown => DOUBTFUL,
        Shift::Looser | Shift::Both => BAD,
    };
    format!("{style}{}{style:#}", shift.as_str())
}
