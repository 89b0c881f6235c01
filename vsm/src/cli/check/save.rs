//! `vsm check --save-tests`.

use std::path::Path;

use vsm_prove::trace::Trace;
use vsm_prove::{Finding, Report};

use crate::cli::load::{self, Source};
use crate::cli::{Failure, output};

/// Adds a test to the machine's file for each counterexample that it does not have yet.
pub fn counterexamples(source: &Source, report: &Report<'_>) -> Result<(), Failure> {
    let (name, path) = (&source.path, Path::new(&source.path));
    let mut text =
        load::read_text(path).map_err(|reason| Failure::new(format!("cannot read `{name}`: {reason}")))?;
    if report
        .machine
        .sources
        .files
        .first()
        .is_none_or(|file| file.text != vsm_dsl::with_plain_line_ends(&text))
    {
        return Err(
            Failure::new(format!("`{name}` changed while it was being checked")).help("run this again")
        );
    }
    let mut count = 0;
    for each in &report.properties {
        // No test can fail by what never comes to pass.
        let Finding::Broken { trace: trace @ Trace { sequel: None, .. }, .. } = &each.finding else {
            continue;
        };
        let steps = trace.steps.iter().map(|step| (&step.call, &step.answers, step.step.instance.as_deref()));
        if let Some(test) = vsm_dsl::testing::counterexample(report.machine, each.property, steps, &text) {
            text += &test;
            count += 1;
        }
    }
    if count == 0 {
        output::eprint(format_args!("`{name}` has no new counterexample to save\n"));
        return Ok(());
    }
    // A long run of large values can pass a limit, and must not leave the file invalid.
    let extended = vsm_dsl::compile(name, &text, &mut |used| load::read_text(Path::new(used)));
    if let Some(error) = extended.diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        return Err(Failure::new(format!("a counterexample cannot be written as a test: {}", error.message))
            .help("`--json` gives it as a script"));
    }
    load::rewrite(path, &text)?;
    let tests = output::counted(count, "test", "tests");
    output::eprint(format_args!("added {tests} to `{name}`; `vsm test` fails until the machine is mended\n"));
    Ok(())
}
