//! Runs the verifiers that are installed.
//!
//! An obligation passes only on the verifier's own word for that obligation. An exit status is not enough,
//! and output that is not understood leaves it unknown.

mod process;
mod verus;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use process::Finished;
use vsm_core::Json;
use vsm_core::show::visible;

use crate::{Export, ExportError, Obligation, Subject, Verifier};

pub struct Limits {
    /// For each time that a verifier is started.
    pub timeout: Duration,
    pub cancel: Arc<AtomicBool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    /// Nothing fails, but no call of the transition is ever committed.
    Vacuous,
    Unknown(String),
    Failed(String),
}

impl Verifier {
    /// Why it cannot be run, if it cannot.
    pub fn absence(self, limits: &Limits) -> Option<String> {
        let probe: &[&str] = match self {
            Self::Kani => &["cargo", "kani", "--version"],
            Self::Verus => &["verus", "--version"],
            Self::Creusot => &["cargo", "creusot", "--help"],
        };
        match process::run(probe, &std::env::temp_dir(), limits) {
            Ok(finished) if finished.is_success => None,
            Ok(finished) => Some(format!("`{}` failed: {}", probe.join(" "), finished.complaint())),
            Err(reason) => Some(reason),
        }
    }
}

impl Export {
    /// Writes the verifier's files to a temporary folder, and runs it there.
    pub fn verify(
        &self,
        verifier: Verifier,
        limits: &Limits,
    ) -> Result<Vec<(Obligation, Outcome)>, ExportError> {
        let temporary =
            tempfile::tempdir().map_err(|error| ExportError::Unwritable(std::env::temp_dir(), error))?;
        let folder = temporary.path();
        self.write(verifier, folder)?;
        let run = |words: &[&str]| process::run(words, folder, limits);
        let is_asked = |each: &&Obligation| match each.subject {
            Subject::Transition(..) => true,
            Subject::Reachable(_) => verifier == Verifier::Kani,
            Subject::Helper => verifier != Verifier::Kani,
        };
        let asked: Vec<_> = self.obligations.iter().filter(is_asked).cloned().collect();
        let functions: Vec<_> = asked.iter().map(|each| each.function.as_str()).collect();
        let harness = |each: &Obligation| {
            run(&["cargo", "kani", "--exact", "--harness", &format!("proofs::{}", each.function)])
                .map_or_else(Outcome::Unknown, |finished| read_kani(&finished, &each.subject))
        };
        let outcomes = match verifier {
            Verifier::Kani => Ok(asked.iter().map(harness).collect()),
            Verifier::Verus => {
                let file = &self.files(verifier)[0];
                run(&["verus", &file.path]).map(|finished| verus::read(&finished, file, &functions))
            }
            Verifier::Creusot => run(&["cargo", "creusot"]).map(|finished| {
                let proofs = folder.join(format!("verif/{}_creusot_rlib", self.stem));
                functions.iter().map(|function| read_creusot(&finished, &proofs, function)).collect()
            }),
        };
        let outcomes = outcomes.unwrap_or_else(|reason| vec![Outcome::Unknown(reason); asked.len()]);
        Ok(asked.into_iter().zip(outcomes).collect())
    }
}

fn read_kani(finished: &Finished, subject: &Subject) -> Outcome {
    let lines = || finished.output.lines().map(str::trim);
    let failures: Vec<_> =
        lines().filter_map(|line| line.strip_prefix("Failed Checks:")).map(str::trim).collect();
    if !failures.is_empty() {
        return Outcome::Failed(visible(&failures.join("; ")));
    }
    let says = |start: &str| lines().any(|line| line.starts_with(start));
    match subject {
        _ if !finished.is_success || !says("VERIFICATION:- SUCCESSFUL") => {
            Outcome::Unknown(finished.complaint())
        }
        _ if says("** 1 of 1 cover properties satisfied") => Outcome::Passed,
        _ if !says("** 0 of 1 cover properties satisfied") => {
            Outcome::Unknown("its cover check has no result".to_owned())
        }
        Subject::Reachable(_) => Outcome::Failed("no inputs to the run meet it".to_owned()),
        _ => Outcome::Vacuous,
    }
}

/// Why3find writes a tree of proofs for each function, with `null` for a goal that it did not prove.
fn read_creusot(finished: &Finished, proofs: &Path, function: &str) -> Outcome {
    fn has(tree: &Json, test: &dyn Fn(&Json) -> bool) -> bool {
        let mut parts =
            tree.members().iter().map(|(_, part)| part).chain(tree.as_array().unwrap_or_default());
        test(tree) || parts.any(|part| has(part, test))
    }
    let text = std::fs::read_to_string(proofs.join(function).join("proof.json")).unwrap_or_default();
    match Json::parse(&text).ok().as_ref().and_then(|record| record.get("proofs")) {
        Some(tree) if has(tree, &Json::is_null) => Outcome::Failed("a goal was not proved".to_owned()),
        Some(tree) if has(tree, &|goal| goal.get("prover").is_some()) => Outcome::Passed,
        _ => Outcome::Unknown(format!("no proof was recorded: {}", finished.complaint())),
    }
}
