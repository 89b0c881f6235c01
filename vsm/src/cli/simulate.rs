//! `vsm simulate`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use clap::builder::RangedU64ValueParser;
use vsm_core::{Json, Machine};
use vsm_prove::budget::Budget;
use vsm_prove::simulate::Simulation;
use vsm_prove::trace::Trace;

use super::failure::UNKNOWN;
use super::faults::{Fault, Sample};
use super::output::{self, STRONG, counted};
use super::{Failure, load, progress};

/// A run is kept whole until the evaluator has judged it.
const MOST_STEPS: u64 = 100_000;

/// Take random valid runs through a machine of any size. This can find a fault, but proves nothing.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm simulate machines/refund.vsm --seed 7")]
pub struct Arguments {
    /// The machine.
    file: PathBuf,
    /// The same seed gives the same runs.
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many runs to take, unless one meets a fault.
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    runs: usize,
    /// The most steps in one run, counting `start`.
    #[arg(long, value_name = "N", default_value_t = 50)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MOST_STEPS))]
    steps: usize,
    #[command(flatten)]
    sample: Sample,
    /// Report as one JSON object, in whose traces each step is a line for `vsm run --script`.
    #[arg(long)]
    json: bool,
}

struct Report<'m> {
    machine: &'m Machine,
    sample: Sample,
    seed: u64,
    runs: usize,
    steps: u64,
    /// How many steps were of each transition, and how many ended in each state.
    transitions: Vec<(&'m str, u64)>,
    states: Vec<(&'m str, u64)>,
    faults: Vec<Fault>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let machine = load::machine(&arguments.file)?;
    let budget = Budget::unlimited().with_cancel_flag(progress::interrupt_flag());
    let report = Report::new(&machine, &arguments, &budget)?;
    if arguments.json {
        output::print_exactly(format_args!("{:#}\n", report.json()));
    } else {
        output::print(report.text());
    }
    if budget.is_exhausted() {
        output::eprint("interrupted: this is what was known by then\n");
    }
    Ok(ExitCode::from(if !report.faults.is_empty() {
        1
    } else if budget.is_exhausted() {
        UNKNOWN
    } else {
        0
    }))
}

impl<'m> Report<'m> {
    fn new(machine: &'m Machine, arguments: &Arguments, budget: &Budget) -> Result<Self, Failure> {
        let mut system = arguments.sample.lower(machine, budget)?;
        system.free_spare_keys();
        let (mut simulation, runs) = (Simulation::new(&system, arguments.seed), AtomicUsize::new(0));
        let status = || {
            format!("simulating {}: run {} of {}", machine.name, runs.load(Ordering::Relaxed), arguments.runs)
        };
        let faulty = progress::with_status_line(status, || {
            (1..=arguments.runs).take_while(|_| !budget.is_exhausted()).find_map(|run| {
                runs.store(run, Ordering::Relaxed);
                simulation.run(arguments.steps, budget)
            })
        });
        let breaches = faulty.iter().filter_map(Trace::fault).flat_map(|fault| &fault.breaches);
        let faults =
            breaches.filter_map(|breach| Some(Fault { property: breach.property, trace: faulty.clone()? }));
        let transitions =
            machine.transition_ids().map(|id| (machine[id].name.as_str(), simulation.times_fired(id)));
        let states = machine.state_ids().map(|id| (machine[id].name.as_str(), simulation.times_entered(id)));
        Ok(Self {
            machine,
            sample: arguments.sample,
            seed: arguments.seed,
            runs: runs.into_inner(),
            steps: simulation.steps(),
            transitions: transitions.collect(),
            states: states.collect(),
            faults: faults.collect(),
        })
    }

    fn json(&self) -> Json {
        let counts =
            |all: &[(&str, u64)]| Json::object(all.iter().map(|&(name, count)| (name, Json::number(count))));
        Json::object([
            ("name", self.machine.name.as_str().into()),
            ("seed", Json::number(self.seed)),
            ("runs", Json::number(self.runs)),
            ("steps", Json::number(self.steps)),
            ("bounds", self.sample.json(self.machine)),
            ("by_transition", counts(&self.transitions)),
            ("by_state", counts(&self.states)),
            ("faults", Json::array(self.faults.iter().map(|fault| fault.json(self.machine)))),
        ])
    }

    fn text(&self) -> String {
        let (runs, steps) =
            (counted(self.runs, "run", "runs"), counted(self.steps as usize, "step", "steps"));
        let bounds = self.sample.text(self.machine);
        let bounds = bounds.map(|it| format!("Each run has {it} (`--sample`).\n")).unwrap_or_default();
        let mut sections = vec![format!(
            "{STRONG}{}{STRONG:#}: {runs} from seed {}, {steps} in all.\n{bounds}",
            self.machine.name, self.seed
        )];
        for (title, counts) in [("Transitions taken", &self.transitions), ("States reached", &self.states)] {
            let covered = counts.iter().filter(|(_, count)| *count > 0).count();
            sections.push(format!(
                "{title}: {covered} of {}\n{}",
                counts.len(),
                output::tally(counts.iter().copied())
            ));
        }
        sections.extend(self.faults.iter().map(|fault| fault.text(self.machine)));
        if self.faults.is_empty() {
            sections.push("These runs met no fault. Others may: `vsm check` judges them all.\n".to_owned());
        }
        sections.join("\n")
    }
}
