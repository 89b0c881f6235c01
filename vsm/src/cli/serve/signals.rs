//! Stopping when asked to, without abandoning an effect.

use std::io;
use std::process::ExitCode;

use vsm_engine::engine::Engine;

use crate::cli::Failure;

/// Lets `serving` run until it ends or a signal comes. It then waits for the effects under way, calls `stop`,
/// and waits for `serving` to end, unless another signal insists.
pub async fn until_stopped(
    serving: impl Future<Output = Result<(), String>>,
    stop: impl FnOnce(),
    engine: &Engine,
    mut signals: Signals,
) -> Result<ExitCode, Failure> {
    let mut serving = std::pin::pin!(serving);
    let served = tokio::select! {
        served = &mut serving => Some(served),
        () = signals.next() => None,
    };
    tracing::info!("stopping");
    // Clients close the pipe and then send a signal. That is one request to stop, not two.
    let signals_to_ignore = usize::from(served.is_some());
    let insisted = async {
        for _ in 0..=signals_to_ignore {
            signals.next().await;
        }
    };
    let closed = async {
        engine.close().await;
        stop();
        if let Some(served) = served { served } else { serving.await }
    };
    tokio::select! {
        served = closed => served.map(|()| ExitCode::SUCCESS).map_err(|cause| Failure::new(format!("cannot serve: {cause}"))),
        () = insisted => Err(Failure::new("stopped without waiting for the effects under way")
            .help("`vsm instances --in-doubt` lists any that were cut off")),
    }
}

/// The requests to stop.
#[cfg(unix)]
pub struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

/// The requests to stop.
#[cfg(windows)]
pub struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}
