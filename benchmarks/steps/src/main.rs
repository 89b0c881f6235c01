//! Generated code beside a hand-written `match`, and the evaluator beside XState.
//!
//! It is a program of its own because it counts allocations, which would slow the other benchmarks' peers.

mod contenders;

use std::process::Command;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use benchmarks::table;

const ROUNDS: usize = 9;
const NATIVE_STEPS: usize = 64_000_000;
const EVALUATED_STEPS: usize = 1_600_000;
const XSTATE_STEPS: usize = 80_000;

fn main() -> Result<()> {
    ensure!(!cfg!(debug_assertions), "the times mean nothing unoptimised: pass `--release`");
    let machine = contenders::compile()?;
    let (generated, hand_written) = median_pair(
        || rate(NATIVE_STEPS, contenders::generated),
        || rate(NATIVE_STEPS, contenders::hand_written),
    )?;
    let allocations = allocation_counter::measure(|| drop(contenders::generated(NATIVE_STEPS))).count_total;
    let evaluator = |reads_json| {
        median_pair(
            || rate(EVALUATED_STEPS, |steps| contenders::evaluated(&machine, steps, reads_json)),
            xstate,
        )
    };
    let ((evaluated, xstate), (from_json, xstate_again)) = (evaluator(false)?, evaluator(true)?);

    let rows = [
        table::comparison([
            &"A generated step",
            &format!("{:.2} ns, {allocations} allocations in all", 1e9 / generated),
            &format!("a hand-written `match`: {:.2} ns", 1e9 / hand_written),
            &format!("{:.2}× the time", hand_written / generated),
        ]),
        table::rates("The evaluator's steps", evaluated, ("XState", xstate)),
        table::rates("The same, each call read from JSON", from_json, ("XState", xstate_again)),
    ];
    table::print_comparisons(&rows);
    Ok(())
}

/// They take turns, so that a drift in the computer's speed treats them alike.
fn median_pair(own: impl Fn() -> Result<f64>, peer: impl Fn() -> Result<f64>) -> Result<(f64, f64)> {
    let mut rounds = (0..ROUNDS).map(|_| Ok((own()?, peer()?))).collect::<Result<Vec<_>>>()?;
    rounds.sort_by(|first, second| (first.0 / first.1).total_cmp(&(second.0 / second.1)));
    Ok(rounds[ROUNDS / 2])
}

/// Steps a second.
fn rate(steps: usize, contender: impl Fn(usize) -> Result<i64>) -> Result<f64> {
    let (began, mut count) = (Instant::now(), Ok(0));
    allocation_counter::opt_out(|| count = contender(steps));
    checked_rate(steps, count?, began.elapsed().as_secs_f64())
}

fn checked_rate(steps: usize, count: i64, seconds: f64) -> Result<f64> {
    // Sixteen events add the weights from 1 to 8, but for 7.
    ensure!(count == i64::try_from(steps / 16 * 29)?, "{steps} steps ended with the wrong count, {count}");
    Ok(steps as f64 / seconds)
}

fn xstate() -> Result<f64> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/clients/node/peers/toggle.ts");
    let mut node = Command::new("node");
    let run = node.arg(script).arg(XSTATE_STEPS.to_string()).env("NODE_ENV", "production").output();
    let run = run.context("cannot run `node`; XState needs 22.18 or later")?;
    let complaint = String::from_utf8_lossy(&run.stderr);
    ensure!(run.status.success(), "XState failed; was `npm ci --prefix tests/clients` run?\n{complaint}");
    let (count, seconds) = serde_json::from_slice(&run.stdout)?;
    checked_rate(XSTATE_STEPS, count, seconds)
}
