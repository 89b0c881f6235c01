//! The transport to a server that vsm has started.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use tokio::process::{ChildStdin, ChildStdout};

use super::decode::{Unreadable, decode};
use super::lines::{LineReader, LineWriter};

pub(super) struct Pipes {
    input: LineReader<ChildStdout>,
    output: LineWriter,
    waiting: Vec<RequestId>,
    /// Answers that named no call. They belong to the calls that are left when the others have theirs.
    unclaimed: Vec<Unreadable>,
}

impl Pipes {
    pub fn new(stdin: ChildStdin, stdout: ChildStdout, max_bytes: Arc<AtomicUsize>) -> Self {
        let (input, output) = (LineReader::new(stdout, max_bytes), LineWriter::new(stdin));
        Self { input, output, waiting: Vec::new(), unclaimed: Vec::new() }
    }

    fn stop_waiting_for(&mut self, id: Option<&RequestId>) {
        // Some servers give a number back as a string.
        let id = id.map(RequestId::to_string);
        self.waiting.retain(|waiting| Some(waiting.to_string()) != id);
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        match &message {
            JsonRpcMessage::Request(request) => self.waiting.push(request.id.clone()),
            JsonRpcMessage::Notification(sent) => {
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification {
                    self.stop_waiting_for(cancelled.params.request_id.as_ref());
                    self.unclaimed.pop();
                }
            }
            _ => {}
        }
        self.output.write(&message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            if self.waiting.len() <= self.unclaimed.len() {
                match self.waiting.pop().zip(self.unclaimed.pop()) {
                    Some((id, problem)) => return Some(problem.answer_to(id)),
                    None => self.unclaimed.clear(),
                }
            }
            match decode(self.input.next().await?) {
                Ok(Some(message)) => {
                    match &message {
                        JsonRpcMessage::Response(response) => self.stop_waiting_for(Some(&response.id)),
                        JsonRpcMessage::Error(error) => self.stop_waiting_for(error.id.as_ref()),
                        _ => {}
                    }
                    return Some(message);
                }
                Ok(None) => {}
                Err(problem) => self.unclaimed.push(problem),
            }
        }
    }

    /// Closes the server's input. Its last words are read, since some servers crash on a broken pipe.
    async fn close(&mut self) -> io::Result<()> {
        self.output = LineWriter::new(tokio::io::sink());
        while self.input.next().await.is_some() {}
        Ok(())
    }
}
