//! Random machines, each with one random edit, whose verdicts must agree with brute force by the evaluator.
//!
//! `VSM_MACHINES` sets how many machines are taken, and `VSM_FIRST_SEED` where they begin.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test's helpers may panic as it does")]

mod brute_force;
mod edits;
mod policies;
mod policy_verdicts;
mod rules;
mod verdicts;

use std::collections::BTreeMap;

use brute_force::search;
use test_random::{Profile, Random, compile, generate, seeds};
use vsm_core::{Json, Machine};
use vsm_review::{Diff, Limits, Shift};

const DEFAULT_MACHINES: u64 = 10;
const EDITS: usize = 4;
const LIMITS: Limits = Limits { work: 400_000, timeout: None };
/// Brute force gives up after this many steps.
const MOST_STEPS: usize = 2500;

#[test]
fn verdicts_agree_with_brute_force() {
    compare_with_brute_force(|seed| generate(seed, Profile::Finite), edits::edit, ("nothing new", 66));
}

#[test]
fn verdicts_on_open_tallied_and_shared_data_agree_with_brute_force() {
    compare_with_brute_force(policies::generate, policies::edit, ("nothing new so far", 50));
}

/// Of the edits in which brute force finds `no_gain`, so many must pass. An edit to a property changes no run.
fn compare_with_brute_force(
    generate: fn(u64) -> String,
    edit: fn(&str, &mut Random) -> String,
    (no_gain, least_percent): (&str, usize),
) {
    let (mut tally, mut failures) = (BTreeMap::<_, usize>::new(), Vec::new());
    for seed in seeds(DEFAULT_MACHINES) {
        let (source, mut random) = (generate(seed), Random(seed));
        let original = compile(&source);
        for _ in 0..EDITS {
            let edited =
                std::iter::repeat_with(|| edit(&source, &mut random)).find_map(|text| valid(&text).ok());
            let edited = edited.unwrap();
            let (old, new) = if random.chance(50) { (&original, &edited) } else { (&edited, &original) };
            let diff = Diff::new(old, new, LIMITS);
            match check(old, new, &diff) {
                Ok(truth) => *tally.entry((diff.shift().as_str(), truth)).or_default() += 1,
                Err(why) => failures.push(format!(
                    "seed {seed}: {why}\n{source}\n{}",
                    diff.text(|shift| shift.as_str().to_owned())
                )),
            }
        }
    }
    println!("{tally:?}");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    // Saying `unknown` to everything would pass all the above.
    let share = |verdicts: [&str; 2], truth: &str| {
        let count = |verdict| tally.get(&(verdict, truth)).copied().unwrap_or(0);
        let all: usize = ["same", "stricter", "unknown", "looser", "both"].map(count).iter().sum();
        100 * verdicts.map(count).iter().sum::<usize>() / all
    };
    assert!(share(["same", "stricter"], no_gain) >= least_percent);
    assert!(share(["looser", "both"], "allows more") >= 33);
    let unknown: usize =
        tally.iter().filter(|((verdict, _), _)| *verdict == "unknown").map(|(_, count)| count).sum();
    assert!(2 * unknown <= tally.values().sum(), "most verdicts are unknown");
}

/// Gives what brute force found.
fn check(old: &Machine, new: &Machine, diff: &Diff<'_>) -> Result<&'static str, String> {
    let (forward, shift) = (search(new, old, MOST_STEPS), diff.shift());
    if matches!(shift, Shift::Same | Shift::Stricter)
        && let Some(step) = forward.gain.as_ref().or(forward.difference.as_ref())
    {
        return Err(format!("the new version is not within the old at {step}"));
    }
    if shift == Shift::Same
        && let Some(step) = search(old, new, MOST_STEPS).gain
    {
        return Err(format!("{step} is no longer allowed"));
    }
    let json = diff.json();
    let mut examples = json
        .get("changes")
        .unwrap()
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|change| change.get("newly_allowed"));
    let has_run = examples.any(|example| example.get("both_get_there") == Some(&Json::Bool(true)));
    match (forward.gain, forward.difference) {
        (Some(_), _) => Ok("allows more"),
        (None, _) if has_run && forward.is_complete => Err("no run allows more".to_owned()),
        (None, Some(_)) => Ok("does something else"),
        (None, None) => Ok(if forward.is_complete { "nothing new" } else { "nothing new so far" }),
    }
}

fn valid(source: &str) -> Result<Machine, String> {
    let compilation =
        vsm_dsl::compile("random.vsm", source, &mut |_| Err("there are no libraries".to_owned()));
    match compilation.diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        Some(error) => Err(error.render(&compilation.sources, false)),
        None => compilation.machine.ok_or_else(String::new),
    }
}
