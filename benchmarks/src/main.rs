//! Measures the `vsm` binary beside its peers, and prints the tables of docs/benchmarks.md.

mod calls;
mod client;
mod durability;
mod echo;
mod explorer;
mod footprint;
mod gate;
mod in_process;
mod inbox;
mod keys;
mod machines;
mod peers;
mod policies;
mod postgres;
mod process;
mod prover;
#[cfg(feature = "stateright")]
mod stateright_model;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use benchmarks::table;
use clap::{Parser, Subcommand};
use tempfile::TempDir;

/// As in the command. The bare peers are this program, so they have it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const Z3_TIMEOUT: u64 = 30;
const KEYS: usize = 1_000_000;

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
    /// Every topic in turn. It needs what each of them does.
    All,
    /// The prover and the explorer beside Spin, Stateright and z3.
    Verification {
        /// Stop z3 after this long.
        #[arg(long, value_name = "SECONDS", default_value_t = Z3_TIMEOUT)]
        z3_timeout: u64,
    },
    /// Durable steps on SQLite beside bare commits. `TMPDIR` picks the disk.
    Durability,
    /// Durable steps on PostgreSQL beside bare commits.
    Postgres,
    /// Rules about earlier calls beside Dogwood.
    Policies,
    /// A step on a large open collection beside one on a small one. `TMPDIR` picks the disk.
    Keys {
        /// The size of the large one.
        #[arg(long, default_value_t = KEYS)]
        keys: usize,
    },
    /// The inbox and `vsm pending`, with few items waiting and with many. `TMPDIR` picks the disk.
    Inbox,
    /// Transitions over stdio beside a bare rmcp tool.
    Calls,
    /// The gate beside a bare proxy. `TMPDIR` picks the disk.
    Gate,
    /// Generated code and the evaluator beside a hand-written `match` and XState.
    Steps,
    /// The bare rmcp server.
    #[command(hide = true)]
    Echo,
    /// The bare rmcp proxy.
    #[command(hide = true)]
    Proxy,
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
    run(topic, repeat)
}

fn run(topic: Topic, repeat: NonZero<usize>) -> Result<()> {
    match topic {
        Topic::All => {
            let verification = Topic::Verification { z3_timeout: Z3_TIMEOUT };
            let topics = [
                verification,
                Topic::Steps,
                Topic::Durability,
                Topic::Postgres,
                Topic::Policies,
                Topic::Keys { keys: KEYS },
                Topic::Inbox,
                Topic::Calls,
                Topic::Gate,
                Topic::Footprint,
            ];
            topics.into_iter().try_for_each(|topic| run(topic, repeat).map(|()| println!()))
        }
        Topic::Verification { z3_timeout } => verification(&Context::new(repeat)?, z3_timeout),
        Topic::Durability => durability::run(repeat.get()),
        Topic::Postgres => postgres::run(repeat.get()),
        Topic::Policies => policies::run(&mut Command::new(beside("dogwood-benchmark")?)),
        Topic::Keys { keys } => keys::run(keys, repeat),
        Topic::Inbox => inbox::run(&Context::new(repeat)?),
        Topic::Calls => calls::run(&Context::new(repeat)?),
        Topic::Footprint => footprint::run(root()?),
        Topic::Gate => gate::run(&Context::new(repeat)?),
        // A program of its own, since it counts allocations and would slow every other measurement.
        Topic::Steps => {
            process::output_of(&mut Command::new(beside("steps")?)).map(|table| print!("{table}"))
        }
        Topic::Echo => echo::serve(),
        Topic::Proxy => echo::proxy(),
        #[cfg(feature = "stateright")]
        Topic::Stateright { threads } => stateright_model::check(threads),
    }
}

fn verification(context: &Context, z3_timeout: u64) -> Result<()> {
    let checkers = peers::Checkers::measure(context)?;
    let mut rows = prover::beside_checkers(context, &checkers)?;
    rows.extend(prover::beside_spacer(context, z3_timeout)?);
    rows.push(prover::airline(context)?);
    rows.extend(explorer::beside_stateright(context, &checkers)?);
    rows.extend(prover::scaling(context)?);
    table::print_comparisons(&rows);
    println!("\n{}", peers::versions()?);
    Ok(())
}

fn root() -> Result<&'static Path> {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace")
}

/// Another program of the same build.
fn beside(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(format!("{name}{}", std::env::consts::EXE_SUFFIX));
    anyhow::ensure!(
        !cfg!(debug_assertions) && path.exists(),
        "it takes a release build: use `benchmarks/run.sh`"
    );
    Ok(path)
}

impl Context {
    fn new(repeat: NonZero<usize>) -> Result<Self> {
        let (root, vsm) = (root()?.to_owned(), beside("vsm")?);
        let threads = std::thread::available_parallelism()?.get();
        Ok(Self { root, vsm, scratch: tempfile::tempdir()?, repeat: repeat.get(), threads })
    }
}
