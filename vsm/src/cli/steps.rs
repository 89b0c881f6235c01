//! Reads a script: a step on each line, or one JSON array of steps.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use vsm_core::Json;
use vsm_core::script::Step;

use super::Failure;

const FORM: &str = r#"a script is UTF-8 text with one step on each line, such as {"call": "start", "args": {}}, or a JSON array of steps"#;

/// Gives `take` each line's step before it reads the next, so that a program can talk to it over a pipe.
pub fn read(path: &Path, mut take: impl FnMut(Step)) -> Result<(), Failure> {
    let name = name(path);
    let reader: Box<dyn BufRead> = match path == Path::new("-") {
        true => Box::new(std::io::stdin().lock()),
        false => Box::new(BufReader::new(
            File::open(path).map_err(|error| Failure::new(format!("cannot read {name}: {error}")))?,
        )),
    };
    let unreadable = |part: &str, number: usize, error: &dyn Display| {
        Failure::new(format!("{part} {number} of {name} is no step: {error}")).help(FORM)
    };

    let (mut array, mut has_steps) = (String::new(), false);
    for (line, number) in reader.lines().zip(1..) {
        let line = line.map_err(|error| unreadable("line", number, &error))?;
        // JSON allows no bare carriage return in a string, so one here can only end a line.
        for text in line.trim_start_matches('\u{feff}').split('\r').map(str::trim) {
            if !array.is_empty() || (!has_steps && text.starts_with('[')) {
                array.extend([text, "\n"]);
            } else if !text.is_empty() {
                has_steps = true;
                take(Step::parse(text).map_err(|error| unreadable("line", number, &error))?);
            }
        }
    }
    if !array.is_empty() {
        let array = Json::parse(&array)
            .map_err(|error| Failure::new(format!("cannot read the array in {name}: {error}")).help(FORM))?;
        for (item, number) in array.as_array().unwrap_or_default().iter().zip(1..) {
            take(Step::from_json(item).map_err(|error| unreadable("item", number, &error))?);
        }
    }
    Ok(())
}

/// There must be at least one.
pub fn all(path: &Path) -> Result<Vec<Step>, Failure> {
    let mut steps = Vec::new();
    read(path, |step| steps.push(step))?;
    if steps.is_empty() {
        Err(Failure::new(format!("{} has no steps", name(path))).help(FORM))
    } else {
        Ok(steps)
    }
}

fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { format!("`{}`", path.display()) }
}
