//! Why a command could not do its job.

use std::process::ExitCode;

use super::output::{self, BAD, STRONG};

/// The exit status when nothing is refuted but something is unknown.
pub const UNKNOWN: u8 = 3;

#[derive(Debug)]
pub struct Failure {
    text: String,
    status: u8,
}

impl Failure {
    pub fn new(message: impl std::fmt::Display) -> Self {
        Self::rendered(format!("{BAD}error{BAD:#}{STRONG}: {message}{STRONG:#}"))
    }

    /// Text that already says `error`.
    pub fn rendered(text: impl Into<String>) -> Self {
        Self { text: text.into(), status: 1 }
    }

    /// Adds the way out.
    #[must_use]
    pub fn help(self, help: impl std::fmt::Display) -> Self {
        Self { text: format!("{}\n{STRONG}help{STRONG:#}: {help}", self.text.trim_end()), ..self }
    }

    #[must_use]
    pub fn status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    pub fn report(self) -> ExitCode {
        output::eprint(format_args!("{}\n", self.text.trim_end()));
        ExitCode::from(self.status)
    }
}

impl From<vsm_prove::solver::OutsideError> for Failure {
    fn from(error: vsm_prove::solver::OutsideError) -> Self {
        Self::new(&error).help(error.help())
    }
}
