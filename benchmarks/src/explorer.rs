//! `vsm explore` beside Stateright, on the same number of threads.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::Context;
use crate::machines::{TWO_PHASE_STATES, two_phase};
use crate::peers::Checkers;
use crate::process::measure;
use crate::table::{Comparison, comparison};

pub fn beside_stateright(context: &Context, checkers: &Checkers) -> Result<Vec<Comparison>> {
    let mut command = Command::new(&context.vsm);
    command
        .args(["explore", "--json", "--threads", &context.threads.to_string()])
        .arg(two_phase(context, 8)?);
    let own = measure(&mut command, context.repeat)?;
    let report: serde_json::Value = serde_json::from_str(&own.output)?;
    ensure!(own.has_succeeded && report["states"] == TWO_PHASE_STATES, "the explorer disagrees:\n{report}");

    let (time, bytes) = (own.seconds / checkers.stateright.seconds, own.peak_bytes / TWO_PHASE_STATES as f64);
    let work = format!("Explore two_phase, N = 8, on {} threads", context.threads);
    let peer = format!("Stateright {}", checkers.stateright);
    let result = format!("{time:.2} times the time; {bytes:.0} bytes a state");
    Ok(vec![comparison([&work, &own, &peer, &result])])
}
