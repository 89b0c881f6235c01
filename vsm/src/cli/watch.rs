//! `--watch`: does a command's work again whenever one of its files changes.
//!
//! It polls. There are only a few files, and polling also sees those that are missing, replaced by an
//! editor's rename, or on a mount that sends no events.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::output::{self, FAINT};
use super::{Failure, load};

const INTERVAL: Duration = Duration::from_millis(200);
const CLEAR_SCREEN: &str = "\x1b[2J\x1b[H";

/// Files, each with its text or the reason that it has none.
type Snapshot = Vec<(PathBuf, Result<String, String>)>;

/// Ends only when nobody reads the output. `work` is given a flag that is set once its files are out of date.
pub fn repeat(
    paths: &[PathBuf],
    mut work: impl FnMut(Arc<AtomicBool>) -> Result<ExitCode, Failure>,
) -> Result<ExitCode, Failure> {
    if let Some(missing) = paths.iter().find(|path| !path.exists()) {
        return Err(Failure::new(format!("there is no `{}` to watch", missing.display())));
    }
    while !output::is_unread() {
        let named = snapshot(listed(paths));
        let used = libraries(&named);
        let is_stale = Arc::new(AtomicBool::new(false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let is_current = || {
                    snapshot(listed(paths)) == named
                        && snapshot(used.iter().map(|(path, _)| path.clone())) == used
                };
                while !output::is_unread() && is_current() {
                    std::thread::sleep(INTERVAL);
                }
                is_stale.store(true, Ordering::Relaxed);
            });
            if std::io::stdout().is_terminal() {
                output::print(CLEAR_SCREEN);
            }
            work(is_stale.clone()).unwrap_or_else(Failure::report);
            if !is_stale.load(Ordering::Relaxed) {
                output::eprint(format_args!("\n{FAINT}Watching for changes. Ctrl-C stops.{FAINT:#}\n\n"));
            }
        });
    }
    Ok(ExitCode::SUCCESS)
}

fn listed(paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    paths.iter().flat_map(|path| load::files(path).unwrap_or_default())
}

fn snapshot(files: impl Iterator<Item = PathBuf>) -> Snapshot {
    files.map(|path| (path.clone(), load::read_text(&path))).collect()
}

/// All that the files `use`, or try to.
fn libraries(files: &Snapshot) -> Snapshot {
    let mut used = Vec::new();
    for (path, text) in files {
        vsm_dsl::compile(&path.to_string_lossy(), text.as_deref().unwrap_or_default(), &mut |library| {
            let text = load::read_text(Path::new(library));
            used.push((library.into(), text.clone()));
            text
        });
    }
    used
}
