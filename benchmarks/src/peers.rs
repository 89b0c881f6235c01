//! Spin and Stateright on two-phase commit with eight participants. Their compile time is not counted.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::Context;
use crate::machines::TWO_PHASE_STATES;
use crate::process::{Measurement, measure, output_of};

pub struct Checkers {
    pub spin: Measurement,
    pub stateright: Measurement,
}

impl Checkers {
    pub fn measure(context: &Context) -> Result<Self> {
        Ok(Self { stateright: stateright(context)?, spin: spin(context)? })
    }

    pub fn fastest(&self) -> f64 {
        self.spin.seconds.min(self.stateright.seconds)
    }
}

fn spin(context: &Context) -> Result<Measurement> {
    let folder = context.scratch.path();
    let model = context.root.join("benchmarks/peers/two_phase.pml");
    output_of(Command::new("spin").arg("-a").arg(model).current_dir(folder))?;
    // The fastest exhaustive search: safety only, and no reduction, which one process cannot gain from.
    let flags = ["-O2", "-w", "-DSAFETY", "-DNOREDUCE", "-DNOFAIR", "-DNOBOUNDCHECK", "-o", "pan", "pan.c"];
    output_of(Command::new("cc").args(flags).current_dir(folder))?;
    let run =
        measure(Command::new(folder.join("pan")).args(["-n", "-w22"]).current_dir(folder), context.repeat)?;
    let is_complete = run.output.contains(&format!(" {TWO_PHASE_STATES} states, stored"));
    ensure!(is_complete && run.output.contains("errors: 0"), "Spin disagrees:\n{}", run.output);
    Ok(run)
}

fn stateright(context: &Context) -> Result<Measurement> {
    ensure!(cfg!(feature = "stateright"), "this topic needs `--features stateright`");
    let mut command = Command::new(std::env::current_exe()?);
    let run = measure(command.args(["stateright", &context.threads.to_string()]), context.repeat)?;
    ensure!(run.output.trim().parse() == Ok(TWO_PHASE_STATES), "Stateright disagrees:\n{}", run.output);
    Ok(run)
}

/// The hardware and the programs, as a sentence.
pub fn versions() -> Result<String> {
    let version = |program: &str, flag: &str| -> Result<String> {
        let output = output_of(Command::new(program).arg(flag))?;
        Ok(output.split(['(', '-', '\n']).next().unwrap_or_default().trim().to_owned())
    };
    let details = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = details.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let processor = model.map_or(std::env::consts::ARCH, |(_, name)| name);
    let (cores, system) = (std::thread::available_parallelism()?, std::env::consts::OS);
    let programs = [version("rustc", "-V")?, version("spin", "-V")?, version("z3", "--version")?].join(", ");
    Ok(format!("Measured on {cores} cores of {processor} ({system}), with {programs}."))
}
