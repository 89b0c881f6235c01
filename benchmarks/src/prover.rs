//! `vsm check`, with no lemmas given, beside model checkers and z3's Spacer.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::peers::Checkers;
use crate::process::{Measurement, measure, output_of};
use crate::table::{Comparison, comparison};
use crate::{Context, machines};

pub fn beside_checkers(context: &Context, checkers: &Checkers) -> Result<Vec<Comparison>> {
    let peers = format!("N = 8: Spin {}; Stateright {}", checkers.spin, checkers.stateright);
    let row = |participants| {
        let own = check(context, &machines::two_phase(context, participants)?)?;
        let (work, speed) =
            (format!("Prove two_phase, N = {participants}"), checkers.fastest() / own.seconds);
        Ok(comparison([&work, &own, &peers, &times_as_fast(speed)]))
    };
    [8, 64].into_iter().map(row).collect()
}

pub fn beside_spacer(context: &Context, timeout: u64) -> Result<Vec<Comparison>> {
    let order = ("Prove order", "order", context.root.join("tests/cases/arithmetic/order.vsm"));
    let ledger = ("Prove ledger, N = 8", "ledger", machines::resized(context, "arithmetic", "ledger", 8)?);
    let row = |(work, name, machine): (&str, &str, std::path::PathBuf)| {
        let own = check(context, &machine)?;
        let (peer, seconds, prefix) = match spacer(context, name, timeout)? {
            Some(peer) => (format!("Spacer {peer}"), peer.seconds, ""),
            None => (format!("Spacer: no answer in {timeout} s"), timeout as f64, "over "),
        };
        let result = format!("{prefix}{}", times_as_fast(seconds / own.seconds));
        Ok(comparison([&work, &own, &peer, &result]))
    };
    [order, ledger].into_iter().map(row).collect()
}

/// z3 only checks the obligations, which vsm has already worked out and exported.
pub fn airline(context: &Context) -> Result<Comparison> {
    let own = check(context, &context.root.join("machines/airline"))?;
    let mut export = Command::new(&context.vsm);
    export.args(["gen", "smt"]).arg(context.root.join("machines/airline/airline.vsm"));
    output_of(export.arg("--out").arg(context.scratch.path()))?;
    let script = context.scratch.path().join("airline.smt2");
    let peer = measure(Command::new("z3").arg(script), context.repeat)?;
    ensure!(peer.output.lines().all(|answer| answer == "unsat"), "z3 did not agree:\n{}", peer.output);
    let (compared, result) =
        (format!("z3 on its obligations {peer}"), times_as_fast(peer.seconds / own.seconds));
    Ok(comparison([&"Check machines/airline", &own, &compared, &result]))
}

pub fn scaling(context: &Context) -> Result<Vec<Comparison>> {
    let small = check(context, &machines::ring(context, 100)?)?;
    let large = check(context, &machines::ring(context, 1000)?)?;
    let (time, memory) = (large.seconds / small.seconds, large.peak_bytes / small.peak_bytes);
    let (peer, result) =
        (format!("100 states: {small}"), format!("{time:.1} times the time, {memory:.1} times the memory"));
    let work = "Prove a ring of 1,000 states and transitions";
    Ok(vec![comparison([&work, &large, &peer, &result])])
}

fn check(context: &Context, machine: &Path) -> Result<Measurement> {
    let mut command = Command::new(&context.vsm);
    let run = measure(
        command.args(["check", "--json", "--no-cache", "--timeout", "120"]).arg(machine),
        context.repeat,
    )?;
    ensure!(run.has_succeeded, "`{}` was not proved:\n{}", machine.display(), run.output);
    Ok(run)
}

/// `None` if it ran out of time.
fn spacer(context: &Context, name: &str, timeout: u64) -> Result<Option<Measurement>> {
    let mut z3 = Command::new("z3");
    z3.arg(format!("-T:{timeout}")).arg(context.root.join(format!("benchmarks/peers/{name}.smt2")));
    let first = measure(&mut z3, 1)?;
    if first.output.trim() == "timeout" {
        return Ok(None);
    }
    ensure!(first.output.trim() == "sat", "z3 did not prove `{name}`:\n{}", first.output);
    measure(&mut z3, context.repeat).map(Some)
}

fn times_as_fast(speed: f64) -> String {
    format!("{speed:.1} times as fast")
}
