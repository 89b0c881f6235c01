//! The `command` binding: arguments as JSON on standard input, the answer on standard output.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::output::Captured;
use super::process::Program;
use super::{Answer, Cause, Host, HostRequest, Limits, StatusClass, Statuses};

const MAX_STDERR_BYTES: usize = 64 << 10;
/// How long the pipes may stay open once the program has exited. Something that it left running in the
/// background may hold them for ever.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct CommandHost {
    pub program: Program,
    pub statuses: Statuses,
    pub limits: Limits,
}

#[async_trait]
impl Host for CommandHost {
    async fn call(&self, request: &HostRequest<'_>) -> Answer {
        let mut output = Captured::new(self.limits.max_answer_bytes);
        let mut errors = Captured::new(MAX_STDERR_BYTES);
        match self.run(request, &mut output, &mut errors).await {
            Ok(status) => self.judge(status, output, &errors, request),
            Err(answer) => answer,
        }
    }
}

impl CommandHost {
    async fn run(
        &self,
        request: &HostRequest<'_>,
        output: &mut Captured,
        errors: &mut Captured,
    ) -> Result<ExitStatus, Answer> {
        let variables = [
            ("VSM_MACHINE", Some(request.machine)),
            ("VSM_CALL", Some(request.name)),
            ("VSM_CALLER", Some(request.caller)),
            ("VSM_IDEMPOTENCY_KEY", request.idempotency_key),
        ];
        let (mut process, mut stdin, stdout) =
            self.program.start(request.caller, &variables, Stdio::piped()).map_err(Answer::not_sent)?;
        let stderr = process.child().stderr().take();
        let name = format!("`{}`", self.program.name);
        let lost = |error: io::Error| Answer::unknown(format!("lost touch with {name}: {error}"));

        let input = format!("{}\n", request.arguments);
        let writing = async move {
            // A program that needs no arguments may exit without reading them.
            let _ = stdin.write_all(input.as_bytes()).await;
            Ok(())
        };
        // An effect without a result may print as much as it likes.
        let reading = capture(Some(stdout), output, request.result.is_some());
        let pipes = async {
            tokio::try_join!(writing, reading, capture(stderr, errors, false)).map_err(|error| {
                let is_too_long = error.kind() == io::ErrorKind::FileTooLarge;
                if is_too_long { Answer::unknown(self.limits.too_long()) } else { lost(error) }
            })
        };
        let exit = async {
            let exit = timeout(self.limits.timeout, process.child().wait()).await;
            exit.map_err(|_| Answer::unknown(self.limits.too_slow(&name)))?.map_err(lost)
        };
        tokio::pin!(pipes, exit);
        tokio::select! {
            closed = &mut pipes => {
                closed?;
                exit.await
            }
            status = &mut exit => {
                let status = status?;
                timeout(LINGER, pipes).await.ok().transpose()?;
                Ok(status)
            }
        }
    }

    fn judge(
        &self,
        status: ExitStatus,
        output: Captured,
        errors: &Captured,
        request: &HostRequest,
    ) -> Answer {
        let name = &self.program.name;
        let Some(code) = status.code() else {
            return Answer::unknown(Cause::quoting(
                format!("`{name}` was ended by {status}"),
                errors.lossy_text().trim(),
            ));
        };
        let mut detail = errors.lossy_text();
        if detail.trim().is_empty() && !status.success() {
            detail = output.lossy_text();
        }
        let summary = format!("`{name}` exited with status {code}");
        let class = match code {
            0 => StatusClass::Success,
            1..128 => StatusClass::HostError,
            // This is how a shell reports a command that was killed, and how Windows reports a crash.
            _ => StatusClass::Unknown,
        };
        (self.statuses.judge(code, class, summary, &detail))
            .unwrap_or_else(|| output.into_answer(request.result, &self.limits))
    }
}

/// Reads to the end, so that the program never blocks on a full pipe.
async fn capture(
    pipe: Option<impl AsyncRead + Unpin>,
    captured: &mut Captured,
    must_fit: bool,
) -> io::Result<()> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    let mut chunk = Vec::with_capacity(16 << 10);
    while pipe.read_buf(&mut chunk).await? > 0 {
        captured.push(&chunk);
        chunk.clear();
        if must_fit && captured.is_cut() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
    }
    Ok(())
}
