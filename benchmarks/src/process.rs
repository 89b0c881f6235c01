//! The time and memory of whole processes.

use std::fmt;
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context as _, Result};
use wait4::Wait4;

pub struct Measurement {
    /// From start to exit, by the wall clock.
    pub seconds: f64,
    /// In user and kernel mode, with the processes that it waited for.
    pub cpu_seconds: f64,
    /// The most that was resident at once.
    pub peak_bytes: f64,
    pub has_succeeded: bool,
    pub output: String,
}

/// The run of median time.
pub fn measure(command: &mut Command, repeat: usize) -> Result<Measurement> {
    let mut runs = (0..repeat).map(|_| measure_once(command)).collect::<Result<Vec<_>>>()?;
    runs.sort_by(|first, second| first.seconds.total_cmp(&second.seconds));
    let median = runs.swap_remove(repeat / 2);
    eprintln!("{median}: {command:?}");
    Ok(median)
}

/// The output of a command that must succeed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let run = measure_once(command)?;
    anyhow::ensure!(run.has_succeeded, "{command:?} failed:\n{}", run.output);
    Ok(run.output)
}

fn measure_once(command: &mut Command) -> Result<Measurement> {
    let began = Instant::now();
    let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
    let mut child =
        spawned.with_context(|| format!("cannot run {:?}; is it installed?", command.get_program()))?;
    let mut output = String::new();
    child.stdout.take().context("no pipe")?.read_to_string(&mut output)?;
    let usage = child.wait4()?;
    let seconds = began.elapsed().as_secs_f64();
    Ok(Measurement {
        seconds,
        cpu_seconds: (usage.rusage.utime + usage.rusage.stime).as_secs_f64(),
        peak_bytes: usage.rusage.maxrss as f64,
        has_succeeded: usage.status.success(),
        output,
    })
}

impl fmt::Display for Measurement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if self.seconds < 1.0 { 3 } else { 2 };
        write!(formatter, "{:.decimals$} s, {:.0} MB", self.seconds, self.peak_bytes / 1e6)
    }
}
