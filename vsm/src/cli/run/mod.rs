//! `vsm run`: drive one instance in the terminal, or play a script.

mod rehearsal;
mod script;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use vsm_bindings::config::Config;
use vsm_core::Machine;
use vsm_core::eval::RefusalCode;
use vsm_core::script::{DEFAULT_CALLER, Step};
use vsm_engine::driver::{Drive, DriveReport, DriveStatus, PromptOptions, Subject, conduct};
use vsm_engine::engine::{Caller, Deployment, Engine, NoAnswer, Options, Outcome};
use vsm_engine::host::BoundHost;
use vsm_engine::store::{IfMissing, MemoryStore, Store, StoreAddress};

use self::rehearsal::Rehearsal;
use super::check::{ProofFlags, proved_machines};
use super::stored::{block_on, engine_options, exit_code, parse_clock};
use super::terminal::{Terminal, show_problem};
use super::{Failure, load, output};
use vsm::admission;

/// Drive one instance in the terminal, in every role; or run a script of steps
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  vsm run machines/deploy.vsm --record steps.jsonl\n  \
                        vsm run machines/deploy.vsm --script steps.jsonl")]
pub struct Arguments {
    /// The machine
    file: PathBuf,
    /// Steps as JSON Lines, or `-` for standard input, run without proving and without a real host
    #[arg(long, value_name = "STEPS.jsonl")]
    #[arg(conflicts_with_all = ["record", "rehearse", "style", "config", "store", "clock"])]
    script: Option<PathBuf>,
    /// Save the steps, with the host's answers, as a script
    #[arg(long, value_name = "STEPS.jsonl")]
    record: Option<PathBuf>,
    /// Play the host and the timers yourself, and skip the proof [default when there is no vsm.toml]
    #[arg(long, conflicts_with_all = ["config", "store"])]
    rehearse: bool,
    /// The style of prompt to prefer to `human`
    #[arg(long, value_name = "NAME")]
    style: Option<String>,
    /// The bindings of queries and effects [default: the vsm.toml beside the machine]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Keep the instance: `sqlite:PATH` or `postgres://…` [default: memory]
    #[arg(long, value_name = "URL", value_parser = super::stored::StoreParser)]
    store: Option<StoreAddress>,
    /// Fix what `now()` gives, such as 2026-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_clock)]
    clock: Option<i64>,
    /// Use real bindings although some properties are neither proved nor refuted
    #[arg(long)]
    allow_unproved: bool,
    #[command(flatten)]
    proof: ProofFlags,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let machine = load::machine(&arguments.file)?;
    if let Some(script) = &arguments.script {
        return script::run(&machine, script);
    }
    load::check_style(arguments.style.as_deref(), [&machine])?;
    block_on(async {
        let deployment = arguments.deploy(machine)?;
        let options = PromptOptions {
            style: arguments.style.clone(),
            takes_secrets: true,
            skips_time: deployment.host.file.is_none(),
            plays_roles: deployment.host.file.is_none(),
            ..PromptOptions::default()
        };
        // Opened first, so that nobody answers a whole run and then finds that it cannot be saved.
        let record = arguments.record.as_deref().map(Record::open).transpose()?;
        let name = deployment.machine.name.clone();
        let store: Arc<dyn Store> = match arguments.store.clone().unwrap_or(StoreAddress::Memory) {
            // The record is written from the journal, which must then be whole.
            StoreAddress::Memory if record.is_some() => Arc::new(MemoryStore::with_journal_limit(usize::MAX)),
            address => address.open(IfMissing::Create).await?,
        };
        let setup =
            Options { deployments: vec![deployment], fixed_time: arguments.clock, ..engine_options(store) };
        let engine = vsm_engine::open(setup).await?;
        engine.rollouts().filter(|it| it.is_news()).for_each(|it| output::eprint(format_args!("{it}.\n")));
        let mut instance = None;
        let last = drive(&engine, &name, options, &mut instance).await;
        engine.close().await;
        if let Some((record, instance)) = record.zip(instance.as_deref()) {
            record.write(&engine, instance).await?;
        }
        Ok(conclude(&last?, arguments.store.is_some()))
    })
}

impl Arguments {
    fn deploy(&self, machine: Machine) -> Result<Deployment, Failure> {
        let source = Config::find(self.config.as_deref(), &self.file)?;
        let has_host = !(machine.queries.is_empty() && machine.effects.is_empty());
        let is_for_real = self.store.is_some() || self.config.is_some() || (has_host && source.path.exists());
        let machine = Arc::new(machine);
        if self.rehearse || !is_for_real {
            output::eprint(format_args!("Rehearsing {}: nothing is proved, stored or sent.\n", machine.name));
            let host = BoundHost { host: Arc::new(Rehearsal(machine.clone())), file: None };
            return Ok(Deployment { host, admission: admission::by_invariants(machine.clone()), machine });
        }
        let way_out = |failure: Failure| failure.help("`--rehearse` runs it without a proof or a real host");
        let paths = std::slice::from_ref(&self.file);
        let proved = proved_machines(paths, self.allow_unproved, &self.proof).map_err(way_out)?.pop();
        let proved = proved.ok_or_else(|| Failure::new("the file has no machine"))?;
        let host = Config::parse(&source)?.bind(&[&proved.machine]).map_err(|error| way_out(error.into()))?;
        output::eprint(format_args!("Effects are real: they are bound by `{}`.\n", source.path.display()));
        Ok(proved.deploy(BoundHost { host: Arc::new(host), file: Some(source.file()) }, &self.proof))
    }
}

/// Goes on after a refusal, for as long as the person has something to answer and is still there.
async fn drive(
    engine: &Arc<Engine>,
    machine: &str,
    options: PromptOptions,
    instance: &mut Option<String>,
) -> Result<DriveReport, Failure> {
    let caller = Caller::operator(DEFAULT_CALLER, None);
    loop {
        let (known, mut terminal) = (instance.clone(), Terminal::default());
        let subject = known.as_deref().map_or(Subject::Machine(machine), Subject::Instance);
        let mut drive = Drive::new(engine, &caller, subject, options.clone());
        let report = conduct(&mut drive, &mut terminal).await;
        *instance = drive.instance().map(str::to_owned);
        let last = report?;
        let outcome = &last.report.outcome;
        if last.report.is_ok() || outcome.person() == Some(NoAnswer::Cancelled) {
            return Ok(last);
        }
        show_problem(outcome.message());
        if outcome.person() == Some(NoAnswer::AwaitingApproval) {
            return Ok(last);
        }
        let is_stuck =
            matches!(outcome, Outcome::Fault { .. }) || outcome.code() == Some(RefusalCode::InDoubt);
        let is_refused_start = instance.is_none() && outcome.code() == Some(RefusalCode::Declined);
        if is_stuck || is_refused_start || terminal.questions == 0 {
            return Ok(last);
        }
    }
}

fn conclude(DriveReport { report, status, waiting_for, .. }: &DriveReport, is_stored: bool) -> ExitCode {
    let awaited = waiting_for.as_deref().unwrap_or_default();
    let summary = match (&report.state, status) {
        (None, _) => "Nothing was started.".to_owned(),
        (Some(state), DriveStatus::Ended) => format!("Ended in {state}."),
        (Some(state), DriveStatus::Waiting) if awaited.is_empty() => {
            format!("No step can be taken in {state}.")
        }
        (Some(state), DriveStatus::Waiting) => format!("In {state}, waiting for: {}.", awaited.join(", ")),
        (Some(state), _) => format!("Stopped in {state}."),
    };
    if report.person() == Some(NoAnswer::AwaitingApproval) {
        let lost = "Someone else must answer, so the question needs a `--store`; with `--rehearse` you play the role.";
        output::eprint(format_args!("{}\n", report.help.as_deref().filter(|_| is_stored).unwrap_or(lost)));
    }
    let instance = report.instance.as_ref().filter(|_| is_stored).map(|id| format!(" The instance is {id}."));
    output::print(format_args!("{summary}{}\n", instance.unwrap_or_default()));
    exit_code(report.is_ok() || report.person() == Some(NoAnswer::Cancelled))
}

struct Record<'r> {
    path: &'r Path,
    file: File,
}

impl<'r> Record<'r> {
    /// What the file holds stays until there are steps to put in its place.
    fn open(path: &'r Path) -> Result<Self, Failure> {
        let file = File::options().create(true).append(true).open(path);
        Ok(Self { path, file: file.map_err(|error| Self::failure(path, &error))? })
    }

    async fn write(mut self, engine: &Engine, instance: &str) -> Result<(), Failure> {
        let (mut script, mut from) = (String::new(), 1);
        loop {
            let page = engine.log(instance, from).await?;
            let Some(last) = page.last() else { break };
            from = last.sequence + 1;
            for entry in page.iter().filter(|entry| entry.is_step()) {
                script += &format!("{}\n", Step::from_json(&entry.json).map_err(Failure::new)?.to_json());
            }
        }
        let is_regular = self.file.metadata().is_ok_and(|about| about.is_file());
        let emptied = if is_regular { self.file.set_len(0) } else { Ok(()) };
        let written = emptied.and_then(|()| self.file.write_all(script.as_bytes()));
        written.map_err(|error| Self::failure(self.path, &error))
    }

    fn failure(path: &Path, error: &std::io::Error) -> Failure {
        Failure::new(format!("cannot write `{}`: {error}", path.display()))
    }
}
