//! The code of [`machine!`](crate::machine), from a build script.
//!
//! ```no_run
//! // build.rs
//! fn main() -> Result<(), vsm::build::BuildError> {
//!     vsm::build::machine("machines/refund.vsm").generate()?;
//!     Ok(())
//! }
//! ```
//!
//! The crate then has `include!(concat!(env!("OUT_DIR"), "/refund.rs"));`, which declares the module.

use std::fmt;
use std::path::{Path, PathBuf};

/// Begins with the file at `path`, from the crate's root.
pub fn machine(path: impl AsRef<Path>) -> Build {
    Build { paths: vec![path.as_ref().to_owned()], options: vsm_codegen::Options::default() }
}

/// One machine to check, prove and generate.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `generate` is called"]
pub struct Build {
    paths: Vec<PathBuf>,
    options: vsm_codegen::Options,
}

/// The machine is invalid or not proved, or its code could not be written.
pub struct BuildError(String);

impl Build {
    /// Adds a machine to the same file of code. The types of a library that both use are the same Rust types.
    pub fn and(mut self, path: impl AsRef<Path>) -> Self {
        self.paths.push(path.as_ref().to_owned());
        self
    }

    /// Sets the prover's budget, in units of about a microsecond of an optimised build.
    pub fn work(mut self, units: u64) -> Self {
        self.options.work = units;
        self
    }

    /// Accepts a machine that is neither proved nor refuted. Its steps check every property as they run.
    pub fn allow_unproved(mut self) -> Self {
        self.options.allows_unproved = true;
        self
    }

    /// Writes the code into `OUT_DIR`, has Cargo watch the machine's files, and gives the code's path.
    pub fn generate(self) -> Result<PathBuf, BuildError> {
        let folder = std::env::var_os("OUT_DIR")
            .ok_or_else(|| BuildError("`OUT_DIR` is not set; call this from a build script".to_owned()))?;
        let failure = |error: vsm_codegen::Error| BuildError(error.to_string());
        let mut machines = Vec::new();
        for path in &self.paths {
            let loaded = vsm_codegen::load(Path::new(""), path).map_err(failure)?;
            for file in &loaded.files {
                println!("cargo::rerun-if-changed={}", file.display());
            }
            let is_proved = vsm_codegen::judge(&loaded.machine, &self.options).map_err(failure)?;
            machines.push((loaded, is_proved));
        }
        vsm_codegen::Modules::new(Path::new(""), &machines)
            .and_then(|all| all.write(Path::new(&folder)))
            .map_err(failure)
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The message as it is, since this is what a `main` that returns the error prints.
impl fmt::Debug for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BuildError {}
