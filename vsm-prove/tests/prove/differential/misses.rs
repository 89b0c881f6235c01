//! The known reasons for the prover to miss what the evaluator can show. A miss with none of them is a failure.

use vsm_logic::Assignment;
use vsm_prove::system::{Edge, System};
use vsm_prove::{Options, Report, prove};

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// The formulas know only a few facts about `format`, `get`, a zone's offset and a test against a computed text.
    /// So the solver can pick a result that the function never gives.
    UnknownFunction,
    /// The search for a warning has a fixed allowance of work, and says nothing if that runs out.
    OutOfWork,
}

impl Cause {
    pub const ALL: [Self; 2] = [Self::UnknownFunction, Self::OutOfWork];

    pub fn name(self) -> &'static str {
        match self {
            Self::UnknownFunction => "unknown function",
            Self::OutOfWork => "out of work",
        }
    }
}

/// Why `report`, which was made with `options`, may lack a warning with this code.
pub fn of_warning(report: &Report<'_>, options: &Options, code: &str) -> Option<Cause> {
    // These are the allowances in `src/warnings.rs`. The search for a stuck run begins with the smaller.
    let allowance = if code == "stuck" { 100_000 } else { 1_000_000 };
    let mut silent = options.clone();
    silent.warns = false;
    let spent_on_warnings = report.work - prove(report.machine, &silent).unwrap().work;
    // Enumeration is quick on any machine that the evaluator can search, so it has no excuse.
    (!options.enumerates && spent_on_warnings >= allowance).then_some(Cause::OutOfWork)
}

/// Why the step that `model` picks on `edge` may be no real step.
pub fn of_step(system: &System<'_>, edge: &Edge, model: &Assignment) -> Option<Cause> {
    let mut applications = edge.inputs.applications.iter();
    let applies = applications.any(|it| model.evaluator().formula(&system.terms, it.is_real));
    applies.then_some(Cause::UnknownFunction)
}
