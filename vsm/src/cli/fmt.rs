//! `vsm fmt`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use imara_diff::{Algorithm, BasicLineDiffPrinter, Diff, InternedInput, UnifiedDiffConfig};
use vsm_core::Sources;
use vsm_core::source::SourceFile;

use super::output::{self, counted};
use super::{Failure, load};

/// Lay out `.vsm` files in the standard way. Comments stay, and no machine changes.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  vsm fmt machines\n  vsm fmt --check machines")]
pub struct Arguments {
    /// Files, or folders of them. `-` formats standard input to standard output.
    #[arg(default_value = ".", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Change nothing: show what would change, and fail if anything would.
    #[arg(long)]
    check: bool,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let (mut changed, mut status) = (0, ExitCode::SUCCESS);
    for path in &arguments.paths {
        let files = load::files(path)?;
        if files.is_empty() {
            return Err(Failure::new(format!("there is no `.vsm` file in `{}`", path.display()))
                .help("name a file, or a folder that has some"));
        }
        for file in files {
            match format(&file, arguments.check) {
                Ok(has_changed) => changed += usize::from(has_changed),
                Err(failure) => status = failure.report(),
            }
        }
    }
    if arguments.check && changed > 0 {
        let files = counted(changed, "file is", "files are");
        return Err(Failure::new(format!("{files} not formatted")).help("run this without `--check`"));
    }
    Ok(status)
}

/// Gives whether the file differs from its formatted text.
fn format(path: &Path, only_checks: bool) -> Result<bool, Failure> {
    let is_piped = path == Path::new("-");
    let (name, text) = match is_piped {
        true => ("standard input".to_owned(), load::read_text_from(std::io::stdin().lock())),
        false => (path.display().to_string(), load::read_text(path)),
    };
    let text = text.map_err(|reason| Failure::new(format!("cannot read `{name}`: {reason}")))?;
    let formatted = vsm_dsl::format(&text).map_err(|errors| {
        let file = SourceFile { path: name.clone(), text: vsm_dsl::with_plain_line_ends(&text) };
        let sources = Sources { files: vec![file] };
        errors.iter().for_each(|error| output::eprint(format_args!("{}\n\n", error.render(&sources, true))));
        Failure::new(format!("`{name}` cannot be formatted until that is mended"))
    })?;
    let differs = formatted != text;
    if only_checks {
        output::print(difference(&name, &text, &formatted));
    } else if is_piped {
        output::print_exactly(formatted);
    } else if differs {
        load::rewrite(path, &formatted)?;
        output::print(format_args!("formatted {name}\n"));
    }
    Ok(differs)
}

fn difference(name: &str, old: &str, new: &str) -> String {
    let input = InternedInput::new(old, new);
    let (difference, printer) =
        (Diff::compute(Algorithm::Myers, &input), BasicLineDiffPrinter(&input.interner));
    let hunks = difference.unified_diff(&printer, UnifiedDiffConfig::default(), &input).to_string();
    let paint = |line: &str| {
        let style = match line.chars().next() {
            Some('-') => AnsiColor::Red.on_default(),
            Some('+') => AnsiColor::Green.on_default(),
            _ => Style::new(),
        };
        format!("{style}{line}{style:#}\n")
    };
    let header = if hunks.is_empty() { String::new() } else { format!("--- {name}\n+++ {name}\n") };
    header.lines().chain(hunks.lines()).map(paint).collect()
}
