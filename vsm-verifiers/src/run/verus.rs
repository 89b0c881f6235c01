//! Reads one run of Verus on a whole file.
//!
//! Verus names only the functions that fail, and counts the rest. So a function passes if the counts account for
//! every function, and every error is placed in another.

use std::collections::BTreeMap;

use vsm_core::show::visible;

use super::{Finished, Outcome};
use crate::File;

pub fn read(finished: &Finished, file: &File, functions: &[&str]) -> Vec<Outcome> {
    let (mut errors, mut is_understood) = (BTreeMap::<&str, Vec<&str>>::new(), true);
    let mut lines = finished.output.lines().map(str::trim).peekable();
    while let Some(line) = lines.next() {
        if line.starts_with("error") && !line.starts_with("error: aborting due to") {
            match lines.peek().and_then(|place| function_at(file, place)).filter(|it| functions.contains(it))
            {
                Some(function) => errors.entry(function).or_default().push(line),
                None => is_understood = false,
            }
        }
    }
    let is_whole = counts(finished).is_some_and(|(verified, failed)| {
        failed == errors.len() && verified + failed >= functions.len() && finished.is_success == (failed == 0)
    });
    let outcome = |function| match errors.get(function) {
        Some(own) => match own.iter().find(|error| !error.contains("rlimit")) {
            // Without its counts Verus never got to verifying, and the error is the compiler's.
            Some(error) if counts(finished).is_some_and(|(_, failed)| failed > 0) => {
                Outcome::Failed(visible(error))
            }
            error => Outcome::Unknown(visible(error.unwrap_or(&own[0]))),
        },
        None if is_understood && is_whole => Outcome::Passed,
        None => Outcome::Unknown(finished.complaint()),
    };
    functions.iter().map(outcome).collect()
}

/// From a line such as `verification results:: 8 verified, 1 errors`.
fn counts(finished: &Finished) -> Option<(usize, usize)> {
    let summary = finished.output.rsplit_once("verification results::")?.1.lines().next()?;
    let mut numbers = summary.split_whitespace().filter_map(|word| word.parse().ok());
    numbers.next().zip(numbers.next())
}

/// From a line such as `--> refund.rs:120:9`.
fn function_at<'f>(file: &'f File, place: &str) -> Option<&'f str> {
    let place = place.strip_prefix("--> ")?.strip_prefix(&file.path)?;
    let above = file.text.lines().take(place.split(':').nth(1)?.parse().ok()?);
    let head = above.filter(|line| line.starts_with("pub ")).last()?;
    head.strip_prefix("pub fn ")?.split('(').next()
}
