//! Writing to the terminal. Colour is dropped where it is not wanted.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();

static IS_UNREAD: AtomicBool = AtomicBool::new(false);

/// Whether the reader of standard output has gone away.
pub fn is_unread() -> bool {
    IS_UNREAD.load(Ordering::Relaxed)
}

/// Writes a result for people.
pub fn print(text: impl Display) {
    write_result(anstream::stdout().lock(), text);
}

/// Writes a result for programs, from which no character may be dropped.
pub fn print_exactly(text: impl Display) {
    write_result(std::io::stdout().lock(), text);
}

/// A reader that has gone away is no error, but a result that is lost is.
fn write_result(mut out: impl Write, text: impl Display) {
    match out.write_all(text.to_string().as_bytes()).and_then(|()| out.flush()) {
        Ok(()) => {}
        Err(error) if error.kind() == ErrorKind::BrokenPipe => IS_UNREAD.store(true, Ordering::Relaxed),
        Err(error) => {
            eprint(format_args!("error: cannot write to standard output: {error}\n"));
            std::process::exit(1);
        }
    }
}

pub fn eprint(text: impl Display) {
    super::logging::write_message(&text.to_string());
}

/// `1 step`, `2 steps`.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A line for each name, after its count.
pub fn tally<'a>(counts: impl Iterator<Item = (&'a str, u64)>) -> String {
    let counts: Vec<_> = counts.collect();
    let width = counts.iter().map(|(_, count)| count.to_string().len()).max().unwrap_or(0);
    let line = |(name, count)| {
        let style = if count == 0 { DOUBTFUL } else { Style::new() };
        format!("  {style}{count:width$}  {name}{style:#}\n")
    };
    counts.into_iter().map(line).collect()
}
