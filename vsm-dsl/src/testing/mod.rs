//! The tests that a machine's file holds: their model, running them, and writing one down from a run.

mod coverage;
mod host;
mod run;
mod store;
mod write;

pub use coverage::{Coverage, Gap, Tally};
pub use run::Failure;
use vsm_core::eval::RefusalCode;
use vsm_core::model::{Expr, HostCallId, LocalId, RoleId, StateId, TransitionId};
use vsm_core::{Machine, Span};
pub use write::{RecordedStep, counterexample};

/// The tests of one file.
#[derive(Debug)]
pub struct Suite {
    /// The file's machine, with the locals of the tests added.
    pub(crate) machine: Machine,
    /// What every test begins with.
    pub(crate) setup: Vec<TestAction>,
    pub tests: Vec<Test>,
}

#[derive(Debug)]
pub struct Test {
    pub name: String,
    /// The name.
    pub span: Span,
    pub(crate) steps: Vec<TestAction>,
}

impl Suite {
    /// Runs one of the tests, with no host and no person, and adds what it did to `coverage`.
    pub fn run(&self, test: &Test, coverage: &mut Coverage) -> Result<(), Box<Failure>> {
        stacker::grow(crate::STACK_BYTES, || run::run(self, test, coverage))
    }
}

#[derive(Debug)]
pub(crate) struct TestAction {
    pub kind: TestActionKind,
    pub span: Span,
}

#[derive(Debug)]
pub(crate) enum TestActionKind {
    Call(Box<Call>),
    Let(LocalId, Expr),
    Assert(Expr),
    For(LocalId, Expr, Vec<TestAction>),
    /// The host's result, if it declares one, or its rejection.
    Answer(HostPattern, Result<Option<Expr>, String>),
    Wait(Expr, Option<StateId>),
    Clock(Expr),
    /// Makes the instance of this name the current one.
    On(Expr),
}

#[derive(Debug)]
pub(crate) struct Call {
    pub transition: TransitionId,
    /// The name of the instance that takes the step, or that `start` makes.
    pub instance: Option<Expr>,
    /// One for each parameter. They go as JSON, as a caller's do, so they need not fit.
    pub arguments: Vec<Option<Expr>>,
    pub role: Option<RoleId>,
    pub caller: Option<Expr>,
    pub expectation: Expectation,
    pub reply: Option<LocalId>,
}

#[derive(Debug)]
pub(crate) enum Expectation {
    Success {
        state: Option<StateId>,
        effect: Option<HostPattern>,
    },
    /// The message is a part of the refusal's. Whoever is asked declines exactly when that is the code.
    Refusal {
        code: Option<RefusalCode>,
        rule: Option<String>,
        /// If it is given, only this role declines.
        role: Option<RoleId>,
        message: Option<String>,
    },
    NoFault,
}

/// The calls of one query or effect that have these arguments. `None` fits any.
#[derive(Debug)]
pub(crate) struct HostPattern {
    pub call: HostCallId,
    pub arguments: Vec<Option<Expr>>,
}
