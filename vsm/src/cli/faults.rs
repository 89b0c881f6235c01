//! What `vsm explore` and `vsm simulate` share: the flat system that they search, and the faults they report.

use vsm_core::model::PropertyId;
use vsm_core::{Json, Machine};
use vsm_prove::budget::Budget;
use vsm_prove::system::System;
use vsm_prove::trace::Trace;

use super::{Failure, check};

/// The work allowed for turning a machine into formulas: about a minute's.
const LOWERING_UNITS: u64 = 60_000_000;

pub fn lower<'m>(machine: &'m Machine, budget: &Budget) -> Result<System<'m>, Failure> {
    vsm_prove::lower::lower(machine, &budget.child(LOWERING_UNITS)).ok_or_else(|| {
        if budget.is_exhausted() {
            return Failure::new("interrupted before the search began");
        }
        Failure::new(format!("`{}` is too large to turn into formulas", machine.name))
            .help("make its collections smaller")
    })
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
