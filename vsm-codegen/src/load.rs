//! Reading and proving a machine while a crate is being built.

use std::fmt;
use std::path::{Path, PathBuf};

use vsm_core::Machine;
use vsm_prove::Verdict;

pub struct Loaded {
    pub machine: Machine,
    /// Every file that was read, for the build to watch.
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The prover's budget. It is work and not time, so a busy computer builds what an idle one does.
    pub work: u64,
    pub allows_unproved: bool,
}

#[derive(Debug)]
pub struct Error(pub(crate) String);

impl Default for Options {
    fn default() -> Self {
        Self { work: vsm_prove::Options::USUAL_WORK, allows_unproved: false }
    }
}

/// The machine keeps `path` as it is written, so that its code is the same wherever `root` is.
pub fn load(root: &Path, path: &Path) -> Result<Loaded, Error> {
    let (mut files, name) = (Vec::new(), path.to_string_lossy());
    let mut read = |path: &str| {
        files.push(root.join(path));
        std::fs::read_to_string(root.join(path)).map_err(|error| error.to_string())
    };
    let text = read(&name).map_err(|cause| {
        Error(format!("cannot read `{name}`: {cause}\nhelp: the path goes from the folder of `Cargo.toml`"))
    })?;
    let compilation = vsm_dsl::compile(&name, &text, &mut read);
    let errors = compilation.diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
    let errors: Vec<_> = errors.map(|error| error.render(&compilation.sources, false)).collect();
    match compilation.machine {
        _ if !errors.is_empty() => Err(Error(format!("`{name}` is invalid\n\n{}", errors.join("\n\n")))),
        Some(machine) => Ok(Loaded { machine, files }),
        None => {
            Err(Error(format!("`{name}` is a library\nhelp: name a file that has a `machine Name;` line")))
        }
    }
}

/// Whether the machine is proved. One that is refuted is always an error.
pub fn judge(machine: &Machine, options: &Options) -> Result<bool, Error> {
    let mut limits = vsm_prove::Options::with_work(options.work);
    limits.warns = false;
    let report = vsm_prove::prove(machine, &limits).map_err(|error| Error(error.to_string()))?;
    match report.verdict() {
        Verdict::Proved => Ok(true),
        Verdict::Unknown if options.allows_unproved => Ok(false),
        Verdict::Unknown => Err(Error(format!(
            "{}\nhelp: raise `work` from {}, or add `allow_unproved`: every property is still checked at each step",
            report.objections(),
            options.work
        ))),
        Verdict::Refuted => Err(Error(report.objections())),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.trim_end())
    }
}

impl std::error::Error for Error {}
