//! `vsm import --check` and `--update`: show and take what has changed at the imported servers.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use vsm_bindings::config::Config;
use vsm_core::Machine;
use vsm_server::import::{self, Imported};

use super::failure;
use crate::cli::stored::block_on;
use crate::cli::{Failure, load, output};

#[derive(Default)]
struct Findings {
    servers: usize,
    /// The new libraries and pins.
    files: Vec<(PathBuf, String)>,
    /// The libraries whose servers could not be asked.
    unasked: Vec<String>,
    /// The machines that do not compile with the new libraries.
    broken: Vec<String>,
}

pub fn run(path: &Path, writes: bool, timeout: Duration) -> Result<ExitCode, Failure> {
    let mut findings = Findings::default();
    for source in load::sources(&[path.to_owned()])? {
        let machine = source.machine().map_err(|failure| failure.help("`vsm check` says why"))?;
        block_on(findings.add(machine, Path::new(&source.path), timeout))?;
    }
    let Findings { servers, files, unasked, broken } = findings;
    let place = path.display();
    if servers == 0 {
        return Err(Failure::new(format!("`{place}` has no imported server"))
            .help("name the folder or the machine that `vsm import` wrote"));
    }
    if writes {
        // The pins come after their library, so that a failure leaves the tools withheld.
        files.iter().try_for_each(|(path, text)| load::rewrite(path, text))?;
    }
    match (files.is_empty(), writes) {
        (true, _) if unasked.is_empty() => output::eprint("Nothing has changed.\n"),
        (true, _) => {}
        (false, true) => output::eprint(
            "Updated. `offer` takes in a new tool or argument, so see that your rules cover it.\n",
        ),
        (false, false) => {
            output::eprint(format_args!("To take these changes: vsm import --update {place}\n"))
        }
    }
    if !broken.is_empty() {
        let verb = if writes { "no longer compiles" } else { "would no longer compile" };
        return Err(Failure::new(format!("{} {verb}", broken.join(", "))).help("mend the rules shown above"));
    }
    if !unasked.is_empty() {
        return Err(Failure::new(format!("could not ask the server of {}", unasked.join(", "))));
    }
    Ok(if writes || files.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Findings {
    async fn add(&mut self, machine: &Machine, path: &Path, timeout: Duration) -> Result<(), Failure> {
        let libraries = Imported::all(machine).map_err(failure)?;
        if libraries.is_empty() {
            return Ok(());
        }
        let (config, mut sources) = (Config::parse(&Config::find(None, path)?)?, machine.sources.clone());
        let mut pins = Vec::new();
        for library in &libraries {
            let name = library.path();
            self.servers += 1;
            let live = match library.is_reconstructed() {
                true => Err(Failure::new("`--upgrade` made its pins, so there is nothing to compare")
                    .help("import the server into a new folder, and move your rules there")),
                false => library.describe(&config, timeout).await.map_err(failure),
            };
            let update = match live {
                Ok(live) => library.update(live, &mut sources),
                Err(failure) => {
                    output::eprint(format_args!("{name}: "));
                    failure.report();
                    self.unasked.push(format!("`{name}`"));
                    continue;
                }
            };
            if !update.report.is_empty() {
                output::print_exactly(format_args!("{name}\n  {}\n", update.report.join("\n  ")));
            }
            pins.extend(update.pins);
        }
        let errors = import::errors(&sources);
        errors.iter().for_each(|error| output::eprint(format_args!("{error}\n\n")));
        self.broken.extend((!errors.is_empty()).then(|| format!("`{}`", path.display())));
        let changed = sources.files.into_iter().zip(&machine.sources.files).filter(|(new, old)| new != *old);
        self.files.extend(changed.map(|(file, _)| (file.path.into(), file.text)).chain(pins));
        Ok(())
    }
}
