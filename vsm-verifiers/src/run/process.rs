//! Runs a verifier to its end, or stops it with all that it started.

use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use process_wrap::std::CommandWrap;

use super::Limits;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Finished {
    pub is_success: bool,
    /// Both streams, as they were written.
    pub output: String,
}

/// Fails with the reason, as a clause, if the program did not run to its end.
pub fn run(words: &[&str], folder: &Path, limits: &Limits) -> Result<Finished, String> {
    let (program, arguments) = words.split_first().ok_or("there is no command")?;
    let failed = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::NotFound => format!("`{program}` is not on PATH"),
        _ => format!("`{program}` cannot be run: {error}"),
    };
    let is_cancelled = || limits.cancel.load(Ordering::Relaxed);
    if is_cancelled() {
        return Err("interrupted".to_owned());
    }
    // A pipe would stay open for as long as any solver that the verifier left behind.
    let mut log = tempfile::tempfile().map_err(failed)?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).env("CARGO_TERM_COLOR", "never").env("NO_COLOR", "1");
    command
        .stdin(Stdio::null())
        .stdout(log.try_clone().map_err(failed)?)
        .stderr(log.try_clone().map_err(failed)?);
    let mut command = CommandWrap::from(command);
    #[cfg(unix)]
    command.wrap(process_wrap::std::ProcessGroup::leader());
    let (mut child, began) = (command.spawn().map_err(failed)?, Instant::now());
    let status = loop {
        if let Some(status) = child.inner_mut().try_wait().map_err(failed)? {
            break status;
        }
        if is_cancelled() || began.elapsed() > limits.timeout {
            child.kill().ok();
            let seconds = limits.timeout.as_secs_f64();
            return Err(if is_cancelled() {
                "interrupted".to_owned()
            } else {
                format!("no answer in {seconds} s")
            });
        }
        std::thread::sleep(POLL_INTERVAL);
    };
    let mut bytes = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut bytes)).map_err(failed)?;
    Ok(Finished { is_success: status.success(), output: String::from_utf8_lossy(&bytes).into_owned() })
}

impl Finished {
    /// The line that is likeliest to say what went wrong.
    pub fn complaint(&self) -> String {
        let mut lines = self.output.lines().map(str::trim).filter(|line| !line.is_empty());
        let error = lines.clone().find(|line| line.to_lowercase().starts_with("error"));
        vsm_core::show::visible(error.or(lines.next_back()).unwrap_or("it printed nothing"))
    }
}
