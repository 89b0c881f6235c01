//! `vsm test`.

use std::path::PathBuf;
use std::process::ExitCode;

use vsm_core::{Json, Machine, Sources, Span, show};
use vsm_dsl::testing::{self, Coverage, Tally, Test};

use super::load::{self, Source};
use super::output::{self, BAD, DOUBTFUL, FAINT, GOOD, STRONG, counted};
use super::{Failure, watch};

/// Run the tests in machines' files, and report the transitions and guards that they cover.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  vsm test machines\n  vsm test machines/refund.vsm --only manager")]
pub struct Arguments {
    /// Machines, or folders of them.
    #[arg(default_value = ".", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only the tests whose names contain this.
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Fail unless every transition and guard is covered.
    #[arg(long, conflicts_with = "only")]
    deny_uncovered: bool,
    /// Report as one JSON object.
    #[arg(long)]
    json: bool,
    /// Test again whenever a file changes, until Ctrl-C.
    #[arg(long)]
    watch: bool,
}

/// What came of one machine's tests.
struct Tested<'t> {
    machine: &'t Machine,
    results: Vec<(&'t Test, Result<(), Box<testing::Failure>>)>,
    transitions: Tally,
    guards: Tally,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    if arguments.watch { watch::repeat(&arguments.paths, |_| test(&arguments)) } else { test(&arguments) }
}

fn test(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let (mut entries, mut has_failed, mut has_gaps, mut count) = (Vec::new(), false, false, 0);
    let only = arguments.only.as_deref();
    for (index, source) in load::sources(&arguments.paths)?.iter().enumerate() {
        for error in source.compilation.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()) {
            output::eprint(format_args!("{}\n\n", error.render(&source.compilation.sources, true)));
        }
        let tested = source.machine().map(|machine| Tested::new(source, machine, only.unwrap_or_default()));
        let tested = tested.map_err(Failure::report).ok();
        has_failed |= tested.as_ref().is_none_or(|tested| tested.failures().next().is_some());
        has_gaps |= tested.as_ref().is_some_and(|tested| tested.gaps().next().is_some());
        match &tested {
            _ if arguments.json => entries.push(entry(source, tested.as_ref())),
            Some(tested) if only.is_none() || !tested.results.is_empty() => {
                let is_first = if only.is_some() { count == 0 } else { index == 0 };
                output::print(if is_first { "" } else { "\n" });
                output::print(tested.text(&source.path, only.is_none()));
            }
            _ => {}
        }
        count += tested.map_or(0, |tested| tested.results.len());
    }
    if arguments.json {
        output::print_exactly(format_args!("{:#}\n", Json::object([("machines", Json::Array(entries))])));
    }
    match only {
        _ if has_failed => Ok(ExitCode::FAILURE),
        Some(only) if count == 0 => Err(Failure::new(format!("no test has `{only}` in its name"))
            .help("leave out `--only` to run them all")),
        _ if has_gaps && arguments.deny_uncovered => {
            Err(Failure::new("something is not covered, and `--deny-uncovered` was given"))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

impl<'t> Tested<'t> {
    fn new(source: &'t Source, machine: &'t Machine, only: &str) -> Self {
        let (mut coverage, mut results) = (Coverage::default(), Vec::new());
        if let Some(suite) = &source.compilation.suite {
            let chosen = suite.tests.iter().filter(|test| test.name.contains(only));
            results.extend(chosen.map(|test| (test, suite.run(test, &mut coverage))));
        }
        Self {
            machine,
            results,
            transitions: coverage.transitions(machine),
            guards: coverage.guards(machine),
        }
    }

    fn failures(&self) -> impl Iterator<Item = (&Test, &testing::Failure)> {
        self.results.iter().filter_map(|(test, result)| Some((*test, &**result.as_ref().err()?)))
    }

    fn gaps(&self) -> impl Iterator<Item = &testing::Gap> {
        self.transitions.gaps.iter().chain(&self.guards.gaps)
    }

    fn text(&self, path: &str, shows_coverage: bool) -> String {
        let (name, sources) = (&self.machine.name, &self.machine.sources);
        if self.results.is_empty() {
            return format!(
                "{STRONG}{name}{STRONG:#} ({path}) has {DOUBTFUL}no tests{DOUBTFUL:#}. \
                 Begin with `test \"it starts\" {{ call start; }}`.\n"
            );
        }
        let mut text = format!("{STRONG}{name}{STRONG:#} ({path})\n");
        for (test, result) in &self.results {
            let (style, word) = if result.is_ok() { (GOOD, "passed") } else { (BAD, "failed") };
            text += &format!("  {style}{word}{style:#}  {}\n", show::visible(&test.name));
        }
        for (test, failure) in self.failures() {
            text += &format!("\n{}", failure_text(test, failure, sources));
        }
        let failed = self.failures().count();
        if shows_coverage && failed == 0 && self.gaps().next().is_some() {
            text += "\nNot covered:\n";
            for gap in self.gaps() {
                let (line, file) = (sources.position(gap.span).line, sources.file(gap.span));
                let library = file.filter(|_| gap.span.file != 0).map(|file| format!(" of {}", file.path));
                text +=
                    &format!("  {FAINT}line {line}{}:{FAINT:#} {}\n", library.unwrap_or_default(), gap.what);
            }
        }
        let all = counted(self.results.len(), "test", "tests");
        text += &match failed {
            0 => format!("\n{all} {GOOD}passed{GOOD:#}"),
            _ => format!("\n{failed} of {all} {BAD}failed{BAD:#}"),
        };
        if shows_coverage && failed == 0 {
            let share = |tally: &Tally, one, many| {
                format!("{} of {}", tally.total - tally.gaps.len(), counted(tally.total, one, many))
            };
            let transitions = share(&self.transitions, "transition", "transitions");
            text += &format!(", covering {transitions} and {}", share(&self.guards, "guard", "guards"));
        }
        text + ".\n"
    }
}

fn failure_text(test: &Test, failure: &testing::Failure, sources: &Sources) -> String {
    let mut text = format!("{}\n", failure.diagnostic.render(sources, true).trim_end());
    for (part, value) in &failure.values {
        text += &format!("  {part} is {value}\n");
    }
    if !failure.calls.is_empty() {
        text += &format!("\n  The last calls of \"{}\":\n", show::visible(&test.name));
    }
    for (call, ending) in &failure.calls {
        text += &format!("    {call} {FAINT}{ending}{FAINT:#}\n");
    }
    text
}

fn entry(source: &Source, tested: Option<&Tested<'_>>) -> Json {
    let sources = &source.compilation.sources;
    let at = |span: Span, members: Vec<(&'static str, Json)>| {
        let (file, position) = (sources.file(span).map(|file| file.path.as_str()), sources.position(span));
        let (line, column) = (Json::number(position.line), Json::number(position.column));
        Json::object(members.into_iter().chain([("file", file.into()), ("line", line), ("column", column)]))
    };
    let test = |(test, result): &(&Test, Result<(), Box<testing::Failure>>)| {
        let mut members = vec![("name", test.name.as_str().into()), ("passed", result.is_ok().into())];
        let error = result.as_ref().err().map(|failure| &failure.diagnostic);
        members
            .extend(error.map(|it| ("failure", at(it.span, vec![("message", it.message.as_str().into())]))));
        at(test.span, members)
    };
    let tally = |tally: &Tally| {
        let gaps = tally.gaps.iter().map(|gap| at(gap.span, vec![("message", gap.what.as_str().into())]));
        let (total, covered) = (Json::number(tally.total), Json::number(tally.total - tally.gaps.len()));
        Json::object([("total", total), ("covered", covered), ("uncovered", Json::array(gaps))])
    };
    let verdict = match tested {
        None => "invalid",
        Some(tested) if tested.failures().next().is_some() => "failed",
        Some(_) => "passed",
    };
    Json::object([
        ("file", source.path.as_str().into()),
        ("name", source.compilation.name.clone().into()),
        ("verdict", verdict.into()),
        ("tests", Json::array(tested.iter().flat_map(|tested| &tested.results).map(test))),
        ("transitions", tested.map(|tested| tally(&tested.transitions)).into()),
        ("guards", tested.map(|tested| tally(&tested.guards)).into()),
    ])
}
