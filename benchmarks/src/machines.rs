//! The machines that are measured.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::Context;

/// The configurations of two-phase commit with eight participants, on which all three checkers must agree.
pub const TWO_PHASE_STATES: u64 = 1_745_408;

pub fn two_phase(context: &Context, participants: usize) -> Result<PathBuf> {
    resized(context, "protocols", "two_phase", participants)
}

/// A copy of a case with another `N`.
pub fn resized(context: &Context, folder: &str, name: &str, size: usize) -> Result<PathBuf> {
    let text = std::fs::read_to_string(context.root.join(format!("tests/cases/{folder}/{name}.vsm")))?;
    let declaration = text.lines().find(|line| line.starts_with("const N = ")).context("no `N`")?;
    write(context, &format!("{name}_{size}"), &text.replace(declaration, &format!("const N = {size};")))
}

/// A ring of states, each with a transition that moves money. It is far too large to enumerate, and its
/// invariant rests on `paid + held <= budget`, which must be inferred for every state.
pub fn ring(context: &Context, states: usize) -> Result<PathBuf> {
    let mut text = "machine Ring;
type Money = 0..=1_000_000_000;
var budget: Money;
var held: Money = 0;
var paid: Money = 0;
invariant within_budget: paid <= budget;
start(granted: Money) -> Stage0 { budget = granted; }
"
    .to_owned();
    for stage in 0..states {
        let body = match stage % 3 {
            0 => "require amount <= budget - paid - held; held += amount;",
            1 => "require amount <= held; held -= amount; paid += amount;",
            _ => "require amount <= held; held -= amount;",
        };
        let next = (stage + 1) % states;
        text += &format!("state Stage{stage};\n");
        text += &format!("transition step{stage}(amount: Money): Stage{stage} -> Stage{next} {{ {body} }}\n");
    }
    write(context, &format!("ring_{states}"), &text)
}

fn write(context: &Context, name: &str, text: &str) -> Result<PathBuf> {
    let path = context.scratch.path().join(format!("{name}.vsm"));
    std::fs::write(&path, text)?;
    Ok(path)
}
