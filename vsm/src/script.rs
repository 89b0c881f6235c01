//! Scripts as Rust tests.

use std::fmt;

use vsm_core::Json;

use crate::{Error, ErrorKind};

/// Steps on a [`Machine`](crate::Machine) with no host, person or store, as `vsm run --script` takes them.
/// `vsm log --rust` writes a test that uses one.
///
/// ```
/// # fn main() -> Result<(), vsm::Error> {
/// let door = "machine Door; state Shut; final state Open; start -> Shut; transition open: Shut -> Open;";
/// let machine = vsm::Machine::from_files([("door.vsm", door)])?;
/// let mut script = machine.script();
/// script.check(r#"{"call": "start"}"#, r#"{"state": "Shut"}"#)?;
/// script.check(r#"{"call": "open", "role": "user"}"#, r#"{"code": "wrong_role"}"#)?;
/// # Ok(()) }
/// ```
pub struct Script<'m> {
    script: vsm_core::script::Script<'m>,
    steps: usize,
}

impl<'m> Script<'m> {
    pub(crate) fn new(machine: &'m vsm_core::Machine) -> Self {
        Self { script: vsm_core::script::Script::new(machine), steps: 0 }
    }

    /// Runs one line of a script, and gives its result. A refusal or fault is a result, not an error.
    pub fn run(&mut self, step: &str) -> Result<Json, Error> {
        self.steps += 1;
        self.script.run_line(step).map_err(|error| self.error(ErrorKind::BadInput, error))
    }

    /// Runs one line, and fails unless its result has each member of the JSON object `expected`.
    pub fn check(&mut self, step: &str, expected: &str) -> Result<(), Error> {
        let result = self.run(step)?;
        let Ok(Json::Object(expected)) = Json::parse(expected) else {
            return Err(self.error(ErrorKind::BadInput, "the expected result is not a JSON object"));
        };
        for (name, wanted) in &expected {
            let got = result.get(name).unwrap_or(&Json::Null);
            if got != wanted {
                let message = format!("`{name}` is {got}, not {wanted}\n  step: {step}\nresult: {result}");
                return Err(self.error(ErrorKind::Mismatch, message));
            }
        }
        Ok(())
    }

    fn error(&self, kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error::new(kind, format!("step {}: {message}", self.steps))
    }
}

impl fmt::Debug for Script<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").field("steps", &self.steps).finish_non_exhaustive()
    }
}
