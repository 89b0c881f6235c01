//! What `vsm explore` and `vsm simulate` share: the flat system that they search, and the faults they report.

use clap::builder::RangedU64ValueParser;
use vsm_core::model::PropertyId;
use vsm_core::{Json, Machine, Type};
use vsm_prove::budget::Budget;
use vsm_prove::lower::{Extent, lower_to};
use vsm_prove::system::System;
use vsm_prove::trace::Trace;

use super::output::counted;
use super::{Failure, check};

/// The work allowed for turning a machine into formulas: about a minute's.
const LOWERING_UNITS: u64 = 60_000_000;
/// Each instance of a sample is judged after each step of every other, so the formulas grow with its square.
const LARGEST_SAMPLE: u64 = 32;

/// The bound on what a machine may have any number of.
#[derive(clap::Args, Clone, Copy)]
pub struct Sample {
    /// The most instances that share data, keys of each open type, and different times in each tally.
    #[arg(long = "sample", value_name = "N", default_value_t = 3)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=LARGEST_SAMPLE))]
    size: usize,
}

impl Sample {
    /// A system whose runs are the machine's runs within the bounds.
    pub fn lower<'m>(self, machine: &'m Machine, budget: &Budget) -> Result<System<'m>, Failure> {
        lower_to(machine, Extent::Sample(self.size), &budget.child(LOWERING_UNITS)).ok_or_else(|| {
            if budget.is_exhausted() {
                return Failure::new("interrupted before the search began");
            }
            let or_else = if self.text(machine).is_some() { ", or lower `--sample`" } else { "" };
            Failure::new(format!("`{}` is too large to turn into formulas", machine.name))
                .help(format!("make its collections smaller{or_else}"))
        })
    }

    /// The bounds that apply to `machine`, each as its name in JSON and in words.
    fn bounds(self, machine: &Machine) -> Vec<(&'static str, String)> {
        let has = |test: fn(&Type) -> bool| machine.variables.iter().any(|it| test(&it.field.ty));
        let all = [
            (machine.has_shared_variables(), "instances", "instance", "instances"),
            (has(|ty| ty.as_open().is_some()), "keys", "key of each open type", "keys of each open type"),
            (
                has(|ty| ty.tally().is_some()),
                "tally_times",
                "time in each tally",
                "different times in each tally",
            ),
        ];
        let applying = all.into_iter().filter(|(applies, ..)| *applies);
        applying.map(|(_, name, one, many)| (name, counted(self.size, one, many))).collect()
    }

    /// Such as "at most 3 instances". `None` if nothing is bounded.
    pub fn text(self, machine: &Machine) -> Option<String> {
        let words: Vec<String> = self.bounds(machine).into_iter().map(|(_, words)| words).collect();
        match words.split_last()? {
            (only, []) => Some(format!("at most {only}")),
            (last, earlier) => Some(format!("at most {} and {last}", earlier.join(", "))),
        }
    }

    pub fn json(self, machine: &Machine) -> Json {
        Json::object(self.bounds(machine).into_iter().map(|(name, _)| (name, Json::number(self.size))))
    }
}

/// A property, with a run whose last step the evaluator found to break it.
pub struct Fault {
    pub property: PropertyId,
    pub trace: Trace,
}

impl Fault {
    pub fn text(&self, machine: &Machine) -> String {
        check::breach_text(machine, self.property, &self.trace).unwrap_or_default()
    }

    pub fn json(&self, machine: &Machine) -> Json {
        let message = self.trace.fault().map(|fault| fault.message(machine));
        let details = [("message", message.into()), ("trace", check::steps_json(&self.trace))];
        Json::object(name_members(machine, self.property).into_iter().chain(details))
    }
}

pub fn name_members(machine: &Machine, property: PropertyId) -> [(&'static str, Json); 2] {
    [("kind", machine[property].kind.as_str().into()), ("name", machine[property].name.as_str().into())]
}
