//! The flags of every command that proves.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use vsm_core::Machine;
use vsm_engine::engine::Admission;
use vsm_prove::solver::Outside;
use vsm_prove::{Options, Report};

use super::cache;

const USUAL_MEMORY: ByteSize = ByteSize::gb(1);
/// About what all the engines together get through in the usual `--timeout`.
const WORK_TO_RUN: u64 = 100_000_000;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Proving")]
pub struct ProofFlags {
    /// Give up on a machine after this long [default: 20, but none with --work or for a machine that is to run].
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Give up on a machine after this much work, in units of about a microsecond. The report then does not
    /// depend on timing.
    #[arg(long, value_name = "UNITS")]
    work: Option<u64>,
    /// Give up on a machine once its proof takes this much memory [default: 1GB].
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_limit: Option<ByteSize>,
    /// Who decides the proof obligations.
    #[arg(long, value_enum, default_value_t)]
    solver: SolverName,
    /// Never settle a property by visiting every configuration, so that each proof has a certificate.
    #[arg(long)]
    no_enumeration: bool,
    /// Neither try the lemmas of the machine's last proof, nor keep those of this one.
    #[arg(long)]
    no_cache: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum SolverName {
    #[default]
    Builtin,
    Z3,
    Cvc5,
}

impl ProofFlags {
    pub fn options(&self) -> Options {
        let mut options = self.work.map_or_else(Options::default, Options::with_work);
        options.timeout = self.timeout.or(options.timeout);
        options.memory = usize::try_from(self.memory_limit.unwrap_or(USUAL_MEMORY).as_u64()).ok();
        options.enumerates = !self.no_enumeration;
        options.solver = match self.solver {
            SolverName::Builtin => None,
            SolverName::Z3 => Some(Outside::Z3),
            SolverName::Cvc5 => Some(Outside::Cvc5),
        };
        options
    }

    /// With `--work` the report is to be the same every time, so nothing is recalled.
    pub(super) fn options_to_check(&self, machine: &Machine) -> Options {
        let mut options = self.options();
        options.recalled = (!self.no_cache && self.work.is_none()).then(|| cache::read(machine)).flatten();
        options
    }

    /// Whether a machine may run must not depend on how busy the computer is, so the limit is on work.
    pub fn options_to_run(&self, machine: &Machine) -> Options {
        let mut options = self.options();
        if self.timeout.is_none() {
            (options.timeout, options.work) = (None, self.work.or(Some(WORK_TO_RUN)));
        }
        options.recalled = (!self.no_cache).then(|| cache::read(machine)).flatten();
        // Someone is waiting, and the search for warnings changes nothing about what is run.
        options.warns = false;
        options
    }

    /// For a machine that runs whatever the verdict, and so is not worth a long wait.
    pub(super) fn options_to_try(&self, machine: &Machine) -> Options {
        let mut options = self.options_to_run(machine);
        options.work = self.work.or(options.work.and(Some(Options::USUAL_WORK)));
        options
    }

    pub fn admission(&self, machine: Arc<Machine>) -> Admission {
        let options = self.options_to_run(&machine);
        vsm::admission::by_proof(machine, options)
    }

    pub(super) fn keep_lemmas(&self, report: &Report<'_>) {
        if !self.no_cache {
            cache::write(report);
        }
    }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds, such as `30` or `0.5`")
}

pub fn size(text: &str) -> Result<ByteSize, &'static str> {
    // A bare number would be bytes, which nobody means.
    let size = text.parse().ok().filter(|_| text.ends_with(|last: char| last.is_ascii_alphabetic()));
    size.ok_or("expected a size with its unit, such as `500MB` or `8GB`")
}
