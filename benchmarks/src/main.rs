//! Measures the `vsm` binary beside its peers, and prints the tables of docs/benchmarks.md.

mod calls;
mod client;
mod durability;
mod explorer;
mod footprint;
mod machines;
mod peers;
mod process;
mod prover;
#[cfg(feature = "stateright")]
mod stateright_model;
mod table;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use clap::{Parser, Subcommand};
use tempfile::TempDir;

#[derive(Parser)]
struct Arguments {
    /// How many times each program is run. The median is reported.
    #[arg(long, global = true, default_value = "3")]
    repeat: NonZero<usize>,
    #[command(subcommand)]
    topic: Topic,
}

#[derive(Subcommand)]
enum Topic {
    /// The prover and the explorer beside Spin, Stateright and z3.
    Verification {
        /// Stop z3 after this long.
        #[arg(long, value_name = "SECONDS", default_value_t = 30)]
        z3_timeout: u64,
    },
    /// Durable steps on SQLite beside bare commits. `TMPDIR` picks the disk.
    Durability,
    /// Transitions over stdio beside a bare rmcp tool.
    Calls,
    /// That tool.
    #[command(hide = true)]
    Echo,
    /// The crates and the build time that `vsm` adds to a crate that depends on it.
    Footprint,
    /// Stateright as a process of its own, so that its time and memory can be measured.
    #[cfg(feature = "stateright")]
    #[command(hide = true)]
    Stateright { threads: usize },
}

/// What every topic needs.
pub struct Context {
    /// The workspace.
    pub root: PathBuf,
    /// A release build.
    pub vsm: PathBuf,
    pub scratch: TempDir,
    pub repeat: usize,
    pub threads: usize,
}

fn main() -> Result<()> {
    let Arguments { repeat, topic } = Arguments::parse();
    match topic {
        Topic::Verification { z3_timeout } => verification(&Context::new(repeat)?, z3_timeout),
        Topic::Durability => durability::run(repeat.get()),
        Topic::Calls => calls::run(&Context::new(repeat)?),
        Topic::Footprint => footprint::run(root()?),
        Topic::Echo => calls::serve_echo(),
        #[cfg(feature = "stateright")]
        Topic::Stateright { threads } => stateright_model::check(threads),
    }
}

fn verification(context: &Context, z3_timeout: u64) -> Result<()> {
    let checkers = peers::Checkers::measure(context)?;
    let mut rows = prover::beside_checkers(context, &checkers)?;
    rows.extend(prover::beside_spacer(context, z3_timeout)?);
    rows.extend(explorer::beside_stateright(context, &checkers)?);
    rows.extend(prover::scaling(context)?);
    table::print(["Work", "vsm", "Compared with", "Result", "Target", "Met"], &rows);
    println!("\n{}", peers::versions()?);
    Ok(())
}

fn root() -> Result<&'static Path> {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace")
}

impl Context {
    fn new(repeat: NonZero<usize>) -> Result<Self> {
        anyhow::ensure!(
            !cfg!(debug_assertions),
            "the peers in this binary must be optimised: pass `--release`"
        );
        let root = root()?.to_owned();
        let cargo = std::env::var_os("CARGO").unwrap_or("cargo".into());
        let build =
            Command::new(cargo).args(["build", "--release", "-p", "vsm"]).current_dir(&root).status()?;
        anyhow::ensure!(build.success(), "`vsm` did not build");
        let vsm = std::env::current_exe()?.with_file_name(format!("vsm{}", std::env::consts::EXE_SUFFIX));
        let threads = std::thread::available_parallelism()?.get();
        Ok(Self { root, vsm, scratch: tempfile::tempdir()?, repeat: repeat.get(), threads })
    }
}
