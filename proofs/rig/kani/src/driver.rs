//! The `main` of a program that is built round one machine's harnesses.
//!
//! Each line of input is a harness's position and a tape. The answer to it is what the transition returns, a
//! tab, and how the harness ends. A last line for each harness then says what sampling made of it.

use std::fmt::Write as _;

use crate::{Stop, Tape, play};

pub struct Entry {
    pub harness: fn(),
    /// Calls the transition alone. Gives nothing for a refusal, 0 and the property for a fault, or 1 and the data.
    pub step: fn() -> Tape,
}

/// Takes `samples` more tapes for each harness.
pub fn serve(entries: &[Entry], samples: usize) -> Result<(), Box<dyn std::error::Error>> {
    std::panic::set_hook(Box::new(|_| {}));
    let (mut admitted, mut numbers, mut output) =
        (vec![Vec::new(); entries.len()], Vec::new(), String::new());
    for line in std::io::stdin().lines() {
        let mut tape: Tape = line?.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let position = usize::try_from(tape.remove(0))?;
        let Entry { harness, step } = entries[position];
        match play(&tape, step) {
            Ok((scalars, _)) => scalars.iter().try_for_each(|scalar| write!(output, "{scalar} "))?,
            Err(_) => output += "panic",
        }
        let ending = play(&tape, harness);
        writeln!(output, "\t{}", describe(&ending))?;
        numbers.extend(&tape);
        admitted[position].extend(ending.is_ok().then_some(tape));
    }
    numbers.sort_unstable();
    numbers.dedup();
    for (entry, tapes) in entries.iter().zip(admitted) {
        writeln!(output, "{}", sample(entry.harness, tapes, &numbers, samples))?;
    }
    print!("{output}");
    Ok(())
}

fn describe(ending: &Result<((), bool), Stop>) -> String {
    match ending {
        Ok((_, true)) => "covered".to_owned(),
        Ok((_, false)) => "passed".to_owned(),
        Err(Stop::Excluded) => "excluded".to_owned(),
        Err(Stop::Failed(message)) => format!("failed: {}", message.escape_debug()),
    }
}

/// Drifts from tapes that passed to others that the assumptions admit, whether or not any run gets there.
/// Gives how many were admitted, a tab, and the first failure.
fn sample(harness: fn(), mut tapes: Vec<Tape>, numbers: &[i128], samples: usize) -> String {
    let (mut random, mut count) = (fastrand::Rng::with_seed(1), 0);
    tapes.retain(|tape| !tape.is_empty());
    for _ in 0..samples {
        let Some(mut tape) = random.choice(&tapes).cloned() else { break };
        for _ in 0..random.usize(1..=3) {
            let (at, other) = (random.usize(..tape.len()), tape[random.usize(..tape.len())]);
            let base = match random.u8(..16) {
                0 => [i128::MIN, i128::MAX][random.usize(..2)],
                1..=3 => other,
                4 => tape[at].saturating_sub(other),
                5..=9 => numbers[random.usize(..numbers.len())],
                _ => tape[at],
            };
            tape[at] = base.saturating_add(random.i128(-1..=1));
        }
        match play(&tape, harness) {
            Err(Stop::Excluded) => continue,
            Err(Stop::Failed(message)) => return format!("{count}\t{} on {tape:?}", message.escape_debug()),
            Ok((_, true)) => tapes.push(tape),
            Ok((_, false)) => tapes.extend((random.u8(..8) == 0).then_some(tape)),
        }
        count += 1;
    }
    format!("{count}\t")
}
