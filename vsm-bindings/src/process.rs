//! Programs that bindings start.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::{ChildStdin, ChildStdout, Command};

use crate::callers::CallerValues;
use crate::inherited;

/// A program that was found, with all that it is started with.
pub(crate) struct Program {
    /// As written in `vsm.toml`, for messages.
    pub name: String,
    path: PathBuf,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    pub per_caller: CallerValues,
    folder: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum MissingProgramError {
    #[error("there is no program `{0}`")]
    WrongPath(String),
    #[error("there is no program `{0}` on the `PATH`")]
    UnknownName(String),
    #[error("the file `{0}` is not executable")]
    NotExecutable(String),
}

/// A started program. Dropping it before it has been waited for kills it and all that it started.
pub(super) struct Process(Box<dyn ChildWrapper>);

impl Program {
    /// Looks for `program` from `folder` if it has a slash, and otherwise on the `PATH`.
    pub fn find(
        name: &str,
        program: &str,
        arguments: Vec<String>,
        environment: Vec<(String, String)>,
        folder: &Path,
    ) -> Result<Self, MissingProgramError> {
        let name = name.to_owned();
        let own_path = environment.iter().find(|(name, _)| name == "PATH").map(|(_, value)| value.into());
        let path = match which::which_in(program, own_path.or_else(|| env::var_os("PATH")), folder) {
            Ok(path) => path,
            Err(_) if !program.contains(std::path::is_separator) => {
                return Err(MissingProgramError::UnknownName(name));
            }
            Err(_) if folder.join(program).is_file() => return Err(MissingProgramError::NotExecutable(name)),
            Err(_) => return Err(MissingProgramError::WrongPath(name)),
        };
        Ok(Self {
            name,
            path,
            arguments,
            environment,
            per_caller: CallerValues::default(),
            folder: folder.to_owned(),
        })
    }

    /// Starts the program on pipes of its own, since the server's standard streams carry MCP.
    pub(super) fn start(
        &self,
        caller: &str,
        variables: &[(&str, Option<&str>)],
        stderr: Stdio,
    ) -> Result<(Process, ChildStdin, ChildStdout), String> {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).current_dir(&self.folder);
        command.env_clear().envs(inherited::environment(|name| env::var_os(name)));
        command.envs(self.environment.iter().cloned()).envs(self.per_caller.of(caller)?);
        for (name, value) in variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).kill_on_drop(true);
        let mut command = CommandWrap::from(command);
        // A group of its own is out of reach of a terminal's Ctrl-C, and can be killed whole.
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        let started = command.spawn().map(Process).and_then(|mut process| {
            let pipes = process.child().stdin().take().zip(process.child().stdout().take());
            let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
            Ok((process, stdin, stdout))
        });
        started.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if self.path.is_file() => format!(
                "cannot start `{}`: the interpreter on its first line is missing, or that line ends in CRLF",
                self.name
            ),
            _ => format!("cannot start `{}`: {error}", self.name),
        })
    }
}

impl MissingProgramError {
    pub fn advice(&self) -> String {
        match self {
            Self::WrongPath(_) => "a path is relative to the folder of this file".to_owned(),
            Self::UnknownName(name) if name.contains(' ') => {
                "give each argument as a string of its own".to_owned()
            }
            Self::UnknownName(name) => format!("for a program beside this file, write `./{name}`"),
            Self::NotExecutable(_) => "run `chmod +x` on it, or name its interpreter first".to_owned(),
        }
    }
}

impl Process {
    /// The program itself. Waiting for its group would also wait for what it has left running.
    pub fn child(&mut self) -> &mut dyn ChildWrapper {
        self.0.inner_mut()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // INVARIANT: the child has an id only until it is reaped, so the group is still ours.
        if self.0.id().is_some() {
            self.0.start_kill().ok();
        }
    }
}
