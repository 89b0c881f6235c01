//! The language server of the vsm language. This crate is internal: run `vsm lsp`.
//!
//! One thread reads messages, one proves, and the caller's does all else, so no state is shared.

mod features;
mod lines;
mod prover;
mod server;
mod verdicts;
mod wire;
mod workspace;

use std::io::{self, BufRead, Write};
use std::path::Path;
use std::sync::mpsc;

pub struct Settings {
    /// The limits and means of each proof.
    pub proof: vsm_prove::Options,
    /// Gives the text of a library that is not open in the editor, or says why it cannot.
    pub read: fn(&Path) -> Result<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The client asked for `shutdown` before it left.
    Orderly,
    Abrupt,
}

/// What wakes the server.
enum Event {
    Received(Result<lsp_server::Message, wire::Malformed>),
    Proved(prover::Outcome),
    InputEnded,
}

/// Serves one client until it sends `exit` or its input ends.
pub fn serve(
    mut input: impl BufRead + Send + 'static,
    output: &mut dyn Write,
    settings: Settings,
) -> io::Result<Ending> {
    let (sender, events) = mpsc::channel();
    let prover = prover::Prover::start(settings.proof, sender.clone())?;
    std::thread::Builder::new().name("reader".to_owned()).spawn(move || {
        let received = std::iter::from_fn(|| wire::read(&mut input)).map(Event::Received);
        received.chain([Event::InputEnded]).try_for_each(|event| sender.send(event).ok())
    })?;
    server::Server::new(output, workspace::Workspace::new(settings.read), prover).run(&events)
}
