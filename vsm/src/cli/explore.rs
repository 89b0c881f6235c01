//! `vsm explore`.

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytesize::ByteSize;
use vsm_core::model::PropertyId;
use vsm_core::{Json, Machine};
use vsm_prove::budget::Budget;
use vsm_prove::explore::{Explorer, NotFinite, Stop};
use vsm_prove::system::{Aim, System};
use vsm_prove::trace::Trace;

use super::check::size;
use super::failure::UNKNOWN;
use super::faults::{self, Fault, Sample};
use super::output::{self, STRONG, counted};
use super::{Failure, load, progress};

/// The work between two updates of the status line.
const UNITS_PER_UPDATE: u64 = 100_000;

/// Visit and count every reachable configuration of a finite machine.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm explore machines/deploy.vsm")]
pub struct Arguments {
    /// The machine.
    file: PathBuf,
    /// Report as one JSON object, in whose traces each step is a line for `vsm run --script`.
    #[arg(long)]
    json: bool,
    /// How many threads search. The report is the same for any number [default: one for each core].
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Stop before the configurations take more memory than this, such as `500MB` or `8GB`.
    #[arg(long, value_name = "SIZE", default_value = "2GB", value_parser = size)]
    memory_limit: ByteSize,
    #[command(flatten)]
    sample: Sample,
}

struct Exploration<'m> {
    machine: &'m Machine,
    sample: Sample,
    explorer: Explorer,
    stop: Stop,
    faults: Vec<Fault>,
    /// Properties that the flat system breaks by a path that the evaluator could not follow.
    doubts: Vec<PropertyId>,
    /// The `reachable`s that no run so far has met.
    unmet: Vec<PropertyId>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let machine = load::machine(&arguments.file)?;
    let budget = Budget::unlimited().with_cancel_flag(progress::interrupt_flag());
    let exploration = Exploration::new(&arguments.sample.lower(&machine, &budget)?, &arguments, &budget)?;
    if arguments.json {
        output::print_exactly(format_args!("{:#}\n", exploration.json()));
    } else {
        output::print(exploration.text());
    }
    match exploration.stop {
        Stop::Complete if exploration.is_complete() => {}
        Stop::Complete => output::eprint(format_args!(
            "stopped: this is only a sample, since the machine can have any number of instances\n\
             {STRONG}help{STRONG:#}: raise `--sample`, or use `vsm check`, which judges any number\n"
        )),
        Stop::OutOfBudget => output::eprint("interrupted: this is what was known by then\n"),
        Stop::OutOfMemory => output::eprint(format_args!(
            "stopped: more configurations do not fit in {}\n\
             {STRONG}help{STRONG:#}: raise `--memory-limit`, or use `vsm check`, which need not visit them\n",
            arguments.memory_limit.display().si()
        )),
    }
    let is_settled = exploration.is_complete() && exploration.doubts.is_empty();
    Ok(ExitCode::from(if !exploration.faults.is_empty() {
        1
    } else if is_settled {
        0
    } else {
        UNKNOWN
    }))
}

impl<'m> Exploration<'m> {
    fn new(system: &System<'m>, arguments: &Arguments, budget: &Budget) -> Result<Self, Failure> {
        let is_property = |&goal: &usize| matches!(system.goals[goal].aim, Aim::Fault(_) | Aim::Witness(_));
        let goals: Vec<usize> = (0..system.goals.len()).filter(is_property).collect();
        let threads = arguments.threads.or_else(|| std::thread::available_parallelism().ok());
        let mut explorer = NotFinite::check_data(system)
            .and_then(|()| Explorer::new(system, &goals))
            .map_err(|error| {
                Failure::new(format!("cannot explore `{}`: {error}", system.machine.name)).help(error.help())
            })?
            .with_threads(threads.map_or(1, NonZero::get))
            .with_memory_limit(usize::try_from(arguments.memory_limit.as_u64()).unwrap_or(usize::MAX));
        let stop = search(&mut explorer, system.machine, budget);

        let (mut faults, mut doubts, mut unmet) = (Vec::new(), Vec::new(), Vec::new());
        for goal in goals {
            match system.goals[goal].aim {
                Aim::Witness(property) if !explorer.has_met(goal) => unmet.push(property),
                Aim::Fault(property) if explorer.has_met(goal) => {
                    let trace = explorer.path_to(goal).and_then(|path| Trace::of_path(system, &path));
                    match trace.filter(|trace| {
                        trace.fault().is_some_and(|fault| fault.breach_of(property).is_some())
                    }) {
                        Some(trace) => faults.push(Fault { property, trace }),
                        None => doubts.push(property),
                    }
                }
                _ => {}
            }
        }
        Ok(Self { machine: system.machine, sample: arguments.sample, explorer, stop, faults, doubts, unmet })
    }

    fn is_complete(&self) -> bool {
        self.stop == Stop::Complete && !self.machine.has_shared_variables()
    }

    fn json(&self) -> Json {
        let (machine, explorer) = (self.machine, &self.explorer);
        let by_state =
            machine.state_ids().map(|id| (machine[id].name.as_str(), Json::number(explorer.states_in(id))));
        let named = |all: &[PropertyId]| {
            Json::array(all.iter().map(|&id| Json::object(faults::name_members(machine, id))))
        };
        let stopped = match self.stop {
            Stop::Complete if self.is_complete() => None,
            Stop::Complete => Some("sample"),
            Stop::OutOfBudget => Some("interrupted"),
            Stop::OutOfMemory => Some("memory_limit"),
        };
        Json::object([
            ("states", Json::number(explorer.states())),
            ("name", machine.name.as_str().into()),
            ("complete", stopped.is_none().into()),
            ("stopped", stopped.into()),
            ("bounds", self.sample.json(machine)),
            ("depth", Json::number(explorer.depth())),
            ("by_state", Json::object(by_state)),
            ("faults", Json::array(self.faults.iter().map(|fault| fault.json(machine)))),
            ("unknown", named(&self.doubts)),
            ("unmet", named(&self.unmet)),
        ])
    }

    fn text(&self) -> String {
        let (machine, explorer, has_ended) = (self.machine, &self.explorer, self.stop == Stop::Complete);
        let bounds = self.sample.text(machine).map(|it| format!(" with {it}")).unwrap_or_default();
        let (states, depth) = (
            counted(explorer.states(), "configuration", "configurations"),
            counted(explorer.depth(), "step", "steps"),
        );
        let mut text = format!("{STRONG}{}{STRONG:#} has ", machine.name);
        text += &if has_ended {
            format!("{states}{bounds}, all within {depth}.\n")
        } else {
            format!("at least {states}{bounds}.\n")
        };
        if machine.has_shared_variables() {
            text += "By the state of the first instance:\n";
        }
        text += &output::tally(
            machine.state_ids().map(|id| (machine[id].name.as_str(), explorer.states_in(id) as u64)),
        );
        self.faults.iter().for_each(|fault| text += &format!("\n{}", fault.text(machine)));

        let runs =
            if has_ended { format!("No run{bounds}") } else { format!("No run of up to {depth}{bounds}") };
        let title = |id: &PropertyId| format!("{} `{}`", machine[*id].kind.as_str(), machine[*id].name);
        text += "\n";
        self.unmet.iter().for_each(|id| text += &format!("{runs} meets {}.\n", title(id)));
        for id in &self.doubts {
            text += &format!("A run may break {}, but no text was found that shows it.\n", title(id));
        }
        let other = if self.faults.is_empty() && self.doubts.is_empty() { "a" } else { "any other" };
        let left_out = if machine.liveness.is_empty() { "" } else { ", leaving liveness to `vsm check`" };
        text + &format!("{runs} breaks {other} property{left_out}.\n")
    }
}

fn search(explorer: &mut Explorer, machine: &Machine, budget: &Budget) -> Stop {
    let (states, depth) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let status = || {
        let (states, depth) = (states.load(Ordering::Relaxed), depth.load(Ordering::Relaxed));
        format!("exploring {}: {states} configurations, {depth} steps deep", machine.name)
    };
    progress::with_status_line(status, || {
        loop {
            let stop = explorer.run(&budget.child(UNITS_PER_UPDATE));
            if stop != Stop::OutOfBudget || budget.is_exhausted() {
                return stop;
            }
            states.store(explorer.states(), Ordering::Relaxed);
            depth.store(explorer.depth(), Ordering::Relaxed);
        }
    })
}
