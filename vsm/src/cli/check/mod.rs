//! `vsm check`, and the proving that other commands do before they start.

mod cache;
mod flags;
mod json;
mod save;
mod text;
mod verifiers;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use flags::{ProofFlags, seconds, size};
pub use json::steps as steps_json;
pub use text::breach_text;
use vsm::admission;
use vsm_core::{Json, Machine};
use vsm_dsl::{Code, Diagnostic};
use vsm_engine::engine::Deployment;
use vsm_engine::host::BoundHost;
use vsm_prove::{Mutation, Options, Progress, Report, Verdict};

use super::failure::UNKNOWN;
use super::load::{self, Source};
use super::{Failure, output, progress, watch};

/// Parse, type-check, check the state graph, and prove every property.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vsm check machines/refund.vsm --explain\n  vsm check machines/refund.vsm --watch"
)]
pub struct Arguments {
    /// Machines, or folders of them.
    #[arg(default_value = ".", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Report as one JSON object, in whose traces each step is a line for `vsm run --script`.
    #[arg(long)]
    json: bool,
    /// Fail if there is any warning.
    #[arg(long)]
    deny_warnings: bool,
    /// Also show the lemmas that were inferred, and a run that meets each `reachable`.
    #[arg(long)]
    explain: bool,
    /// Drop or weaken each guard and update in turn, and list those that no property notices.
    #[arg(long)]
    mutate: bool,
    /// Add each counterexample to the end of its machine's file, as a test.
    #[arg(long, conflicts_with = "watch")]
    save_tests: bool,
    /// Check again whenever a file changes, until Ctrl-C.
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    proof: ProofFlags,
    #[command(flatten)]
    verifiers: verifiers::VerifierFlags,
}

/// All that was found out about one file.
struct Checked<'c> {
    source: &'c Source,
    /// The compiler's and the prover's.
    diagnostics: Vec<Diagnostic>,
    /// `None` if the file is invalid or a library.
    report: Option<Report<'c>>,
    lemmas: Vec<(String, Vec<vsm_core::model::StateId>)>,
    mutations: Option<Vec<Mutation>>,
    opinions: Vec<verifiers::VerifierResult>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    if arguments.watch {
        return watch::repeat(&arguments.paths, |is_stale| check(&arguments, is_stale));
    }
    check(&arguments, progress::interrupt_flag())
}

fn check(arguments: &Arguments, interrupt: Arc<AtomicBool>) -> Result<ExitCode, Failure> {
    let mut options = arguments.proof.options();
    options.cancel = Some(interrupt.clone());
    let (mut entries, mut worst) = (Vec::new(), Verdict::Proved);
    for (index, source) in load::sources(&arguments.paths)?.iter().enumerate() {
        let mut checked = Checked::new(source, &arguments.proof, |machine| {
            let mut options = arguments.proof.options_to_check(machine);
            options.cancel = Some(interrupt.clone());
            options
        })?;
        if let Some(report) =
            checked.report.as_ref().filter(|report| arguments.mutate && report.verdict() == Verdict::Proved)
        {
            let status = || format!("mutating {}", report.machine.name);
            checked.mutations =
                Some(progress::with_status_line(status, || vsm_prove::mutate(report.machine, &options))?);
        }
        if let Some(report) = &checked.report {
            checked.opinions = arguments.verifiers.ask(report.machine, &options)?;
        }
        if arguments.watch && interrupt.load(Ordering::Relaxed) {
            return Ok(ExitCode::from(UNKNOWN));
        }
        let is_denied =
            arguments.deny_warnings && checked.verdict().is_some() && !checked.diagnostics.is_empty();
        worst = worst.max(checked.verdict().filter(|_| !is_denied).unwrap_or(Verdict::Refuted));
        worst = checked.opinions.iter().map(verifiers::VerifierResult::verdict).fold(worst, Verdict::max);
        if arguments.json {
            entries.push(json::entry(&checked));
        } else {
            output::print(if index == 0 { "" } else { "\n" });
            output::eprint(text::diagnostics(&checked));
            output::print(text::report(&checked, arguments.explain));
            checked.opinions.iter().for_each(|opinion| output::print(opinion.text()));
            output::eprint(if is_denied {
                "error: there are warnings, and `--deny-warnings` was given\n"
            } else {
                ""
            });
        }
        if let Some(report) = checked.report.as_ref().filter(|_| arguments.save_tests) {
            save::counterexamples(source, report)?;
        }
    }
    if arguments.json {
        output::print_exactly(format_args!("{:#}\n", Json::object([("machines", Json::Array(entries))])));
    }
    if interrupt.load(Ordering::Relaxed) && !arguments.watch {
        output::eprint("interrupted: this is what was known by then\n");
    }
    Ok(match worst {
        Verdict::Proved => ExitCode::SUCCESS,
        Verdict::Unknown => ExitCode::from(UNKNOWN),
        Verdict::Refuted => ExitCode::FAILURE,
    })
}

/// A machine that is fit to be run.
pub struct Proved {
    pub machine: Arc<Machine>,
    /// On each of its properties, in their order.
    pub verdicts: Vec<&'static str>,
}

impl Proved {
    pub fn file(&self) -> &Path {
        Path::new(self.machine.sources.files.first().map_or("", |file| &file.path))
    }

    pub fn deploy(&self, host: BoundHost, flags: &ProofFlags) -> Deployment {
        let admission = match self.verdicts.iter().all(|verdict| *verdict == Verdict::Proved.as_str()) {
            true => flags.admission(self.machine.clone()),
            false => admission::by_invariants(self.machine.clone()),
        };
        Deployment { machine: self.machine.clone(), host, admission }
    }
}

/// Loads and proves machines in order to run them, and shows what was proved on standard error.
pub fn proved_machines(
    paths: &[PathBuf],
    allow_unproved: bool,
    flags: &ProofFlags,
) -> Result<Vec<Proved>, Failure> {
    let mut machines = Vec::new();
    let options = if allow_unproved { ProofFlags::options_to_try } else { ProofFlags::options_to_run };
    for source in load::sources(paths)? {
        let checked = Checked::new(&source, flags, |machine| options(flags, machine))?;
        output::eprint(format_args!("{}{}", text::diagnostics(&checked), text::report(&checked, false)));
        let path = &source.path;
        match checked.verdict() {
            Some(Verdict::Refuted) => {
                return Err(Failure::new(format!("`{path}` is refuted, so it is not served"))
                    .help("mend what is shown above"));
            }
            Some(Verdict::Unknown) if !allow_unproved => {
                let help =
                    "see above, or pass `--allow-unproved`: every property is still checked at each step";
                let failure = Failure::new(format!("`{path}` is not proved, so it is not served"));
                machines.push(Err(failure.help(help).status(UNKNOWN)));
            }
            _ => {
                let properties = checked.report.iter().flat_map(|report| &report.properties);
                let verdicts = properties.map(|property| property.finding.verdict().as_str()).collect();
                machines.push(Ok(Proved { machine: Arc::new(source.machine()?.clone()), verdicts }));
            }
        }
    }
    // Only now, since a refuted or invalid machine is the worse news.
    machines.into_iter().collect()
}

/// Proves one machine, showing progress on a terminal.
pub fn prove(machine: &Machine, mut options: Options) -> Result<Report<'_>, Failure> {
    let latest = Arc::new(Mutex::new(None));
    let shared = latest.clone();
    options.on_progress =
        Some(Arc::new(move |progress| drop(shared.lock().map(|mut latest| *latest = Some(progress)))));
    let status = || match latest.lock().ok().and_then(|latest| *latest) {
        Some(Progress { settled, properties, searched_length, lemmas, .. }) => {
            format!(
                "proving {}: {settled} of {properties} settled, {searched_length} steps deep, {lemmas} lemmas",
                machine.name
            )
        }
        None => format!("proving {}", machine.name),
    };
    Ok(progress::with_status_line(status, || vsm_prove::prove(machine, &options))?)
}

impl<'c> Checked<'c> {
    fn new(
        source: &'c Source,
        flags: &ProofFlags,
        options: impl Fn(&Machine) -> Options,
    ) -> Result<Self, Failure> {
        let mut report = source.machine().ok().map(|machine| prove(machine, options(machine))).transpose()?;
        report.iter().for_each(|report| flags.keep_lemmas(report));
        let mut diagnostics = source.compilation.diagnostics.clone();
        diagnostics.extend(report.iter().flat_map(|report| &report.warnings).filter_map(|warning| {
            Some(
                Diagnostic::new(Code::from_name(warning.code)?, warning.span, &warning.message)
                    .with_help(&warning.help),
            )
        }));
        let lemmas = report.as_mut().map(Report::lemmas).unwrap_or_default();
        Ok(Self { source, diagnostics, report, lemmas, mutations: None, opinions: Vec::new() })
    }

    /// `None` if the file is invalid. A library has no properties, so none of them fails.
    fn verdict(&self) -> Option<Verdict> {
        let verdict = self.report.as_ref().map_or(Verdict::Proved, Report::verdict);
        (!self.source.compilation.has_errors()).then_some(verdict)
    }
}

/// The run behind one of the prover's warnings.
fn trace_of<'r>(
    diagnostic: &Diagnostic,
    report: Option<&'r Report<'_>>,
) -> Option<&'r vsm_prove::trace::Trace> {
    let mut warnings = report?.warnings.iter();
    warnings
        .find(|warning| (warning.code, warning.span) == (diagnostic.code.as_str(), diagnostic.span))?
        .trace
        .as_ref()
}
