//! Playing a script, without proving and without a real host.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::ExitCode;

use vsm_core::Machine;
use vsm_core::eval::Outcome;
use vsm_core::script::{Script, Step};

use crate::cli::{Failure, output};

pub fn run(machine: &Machine, path: &Path) -> Result<ExitCode, Failure> {
    let is_piped = path == Path::new("-");
    let name = if is_piped { "standard input".to_owned() } else { format!("`{}`", path.display()) };
    let reader: Box<dyn BufRead> = match is_piped {
        true => Box::new(std::io::stdin().lock()),
        false => Box::new(BufReader::new(
            File::open(path).map_err(|error| Failure::new(format!("cannot read {name}: {error}")))?,
        )),
    };

    let (mut script, mut has_faulted) = (Script::new(machine), false);
    for (index, line) in reader.lines().enumerate() {
        let unreadable = |error: &dyn std::fmt::Display| {
            Failure::new(format!("line {} of {name} is no step: {error}", index + 1)).help(
                r#"a script is UTF-8 text with one step on each line, such as {"call": "start", "args": {}}"#,
            )
        };
        let line = line.map_err(|error| unreadable(&error))?;
        // JSON allows no bare carriage return in a string, so one here can only end a line.
        for text in
            line.trim_start_matches('\u{feff}').split('\r').map(str::trim).filter(|text| !text.is_empty())
        {
            let step = Step::parse(text).map_err(|error| unreadable(&error))?;
            let outcome = script.run(&step);
            has_faulted |= matches!(outcome, Outcome::Fault(_));
            output::print_exactly(format_args!("{}\n", script.result(&step, &outcome)));
        }
    }
    Ok(if has_faulted { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
