//! No text makes the compiler or its renderer panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{cases, compile, rendered};

const FRAGMENTS: &[&str] = &[
    "",
    "{",
    "}",
    "(",
    ")",
    "[",
    "]",
    ";",
    ",",
    "\"",
    "\\",
    "/*",
    "//",
    "r#\"",
    "|",
    ".",
    "..=",
    "=",
    "-",
    "*",
    "#[",
    "é",
    "𝄞",
    "\0",
    "\r",
    " None ",
    " self ",
    " any ",
    " Secret ",
    " old(",
    " run ",
    " if ",
    " match ",
    " let ",
    "0",
    "1.5",
    "1h",
    "[]",
    "170141183460469231731687303715884105727",
];

#[test]
fn mutated_cases_give_a_machine_or_an_error() {
    let texts: Vec<_> =
        cases::all().into_iter().map(|(_, text)| text).chain([crate::meaning::PRELUDE.to_owned()]).collect();
    let edits =
        prop::collection::vec((any::<Index>(), prop::option::of(select(FRAGMENTS)), any::<Index>()), 1..4);
    let config =
        Config { cases: 1_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&(select(texts), edits), |(text, edits)| {
        let original: Vec<_> = text.split_inclusive([' ', '(', ';', '.']).collect();
        let mut words = original.clone();
        for (place, fragment, other) in edits {
            *place.get_mut(&mut words) = fragment.unwrap_or(original[other.index(original.len())]);
        }
        let compilation = compile(&words.concat());
        prop_assert!(
            compilation.machine.is_some()
                || compilation.is_library
                || rendered(&compilation).contains("error[")
        );
        Ok(())
    });
    outcome.unwrap();
}
