//! The transport to a client on standard input and output.
//!
//! Requests are held back while many are running or the client is not reading, and reading stops once many are
//! held. Answers and cancellations pass the held requests, since running calls may be waiting for them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, JsonRpcMessage, JsonRpcRequest,
    RequestId, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use vsm_bindings::mcp::lines::{Line, LineReader, LineWriter};
use vsm_core::Json;

use super::read::{Incoming, Unreadable, read};
use super::{Call, WriteReceipt};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Calls that wait for the client's answer to a question do not count.
const MAX_RUNNING: usize = 64;
const MAX_UNWRITTEN_BYTES: usize = 1 << 20;
const MAX_HELD_BYTES: usize = 4 << 20;
/// About what a message takes in memory beyond its text.
const OVERHEAD_BYTES: usize = 1024;
/// How long a client that has closed its input may go without reading.
const MAX_STALL: Duration = Duration::from_secs(5);

pub struct Stdio<R> {
    input: LineReader<R>,
    output: LineWriter,
    input_ended: CancellationToken,
    held: VecDeque<Held>,
    held_bytes: usize,
    /// The errors for unreadable messages that were queued while the client was not reading.
    refused_bytes: usize,
    running: HashMap<RequestId, WriteReceipt>,
    /// vsm's own requests that the client has yet to answer.
    asked: HashSet<RequestId>,
}

struct Held {
    request: JsonRpcRequest<ClientRequest>,
    arguments: Option<Json>,
    bytes: usize,
}

impl<R: AsyncRead + Unpin> Stdio<R> {
    pub fn new((input, output): (R, impl AsyncWrite + Unpin + Send + 'static)) -> Self {
        Self {
            input: LineReader::new(input, Arc::new(MAX_MESSAGE_BYTES.into())),
            output: LineWriter::new(output),
            input_ended: CancellationToken::new(),
            held: VecDeque::new(),
            held_bytes: 0,
            refused_bytes: 0,
            running: HashMap::new(),
            asked: HashSet::new(),
        }
    }

    /// The next held request, if it may begin.
    fn release(&mut self) -> Option<ClientJsonRpcMessage> {
        let next = &self.held.front()?.request;
        let has_room = self.running.len() < MAX_RUNNING + self.asked.len() || is_ping(next);
        // Of two running requests with one id, `rmcp` would answer only one.
        if !has_room || self.running.contains_key(&next.id) {
            return None;
        }
        let Held { mut request, arguments, bytes } = self.held.pop_front()?;
        self.held_bytes -= bytes;
        let (call, receipt) = Call::new(arguments, Some(self.input_ended.clone()));
        request.request.extensions_mut().insert(call);
        self.running.insert(request.id.clone(), receipt);
        Some(JsonRpcMessage::Request(request))
    }

    /// Holds a request, and gives back any other message.
    fn accept(&mut self, line: Line) -> Option<ClientJsonRpcMessage> {
        let (incoming, bytes) = match line {
            Line::Whole(line) if line.trim_ascii().is_empty() => return None,
            Line::Whole(line) => (read(&line), line.len() + OVERHEAD_BYTES),
            Line::TooLong(outline) => (Err(Unreadable::too_long(outline, MAX_MESSAGE_BYTES)), 0),
        };
        let message = match incoming {
            Ok(Incoming { message: JsonRpcMessage::Request(request), arguments, .. }) => {
                self.hold(Held { request, arguments, bytes });
                return None;
            }
            Ok(incoming) => incoming.message,
            // An error in reply to an error could go back and forth for ever.
            Err(unreadable) if unreadable.is_response() => unreadable.as_failed_response()?,
            Err(unreadable) => {
                self.refused_bytes += OVERHEAD_BYTES;
                drop(self.output.write(&unreadable.reply()));
                return None;
            }
        };
        if let Some(id) = answered_id(&message) {
            self.asked.remove(id);
        } else if let JsonRpcMessage::Notification(received) = &message
            && let ClientNotification::CancelledNotification(cancelled) = &received.notification
            && let Some(id) = &cancelled.params.request_id
        {
            self.running.remove(id);
            self.held.retain(|held| held.request.id != *id);
            self.held_bytes = self.held.iter().map(|held| held.bytes).sum();
        }
        Some(message)
    }

    fn hold(&mut self, held: Held) {
        if self.held_bytes > MAX_HELD_BYTES {
            let error =
                ErrorData::internal_error("too many calls are waiting, so this one was not made", None);
            drop(self.output.write(&ServerJsonRpcMessage::error(error, Some(held.request.id))));
            return;
        }
        self.held_bytes += held.bytes;
        if is_ping(&held.request) { self.held.push_front(held) } else { self.held.push_back(held) }
    }
}

impl<R: AsyncRead + Unpin + Send> Transport<RoleServer> for Stdio<R> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = &message {
            self.asked.insert(request.id.clone());
        } else if let JsonRpcMessage::Notification(sent) = &message
            && let ServerNotification::CancelledNotification(cancelled) = &sent.notification
            && let Some(id) = &cancelled.params.request_id
        {
            self.asked.remove(id);
        }
        let receipt = answered_id(&message).and_then(|id| self.running.remove(id));
        let as_json = || Json::parse(&serde_json::to_string(&message).ok()?).ok();
        let written = match receipt.as_ref().and_then(|receipt| receipt.rewritten(as_json)) {
            Some(rewritten) => self.output.write_text(serde_json::to_string(&rewritten)),
            None => self.output.write_text(serde_json::to_string(&message)),
        };
        async move {
            written.await?;
            if let Some(receipt) = receipt {
                receipt.confirm();
            }
            Ok(())
        }
    }

    /// `rmcp` drops this future whenever it has something to send, so all state is in `self`.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while !self.output.is_broken() {
            let unwritten = self.output.unwritten_bytes();
            let is_read = unwritten <= MAX_UNWRITTEN_BYTES;
            if is_read {
                self.refused_bytes = 0;
                if let Some(request) = self.release() {
                    return Some(request);
                }
            }
            if !self.input_ended.is_cancelled() {
                let has_room = self.held_bytes + self.refused_bytes <= MAX_HELD_BYTES;
                // The answer that the running calls wait for may be behind any number of requests.
                let must_read = is_read && !self.asked.is_empty();
                tokio::select! {
                    () = self.output.changed() => {}
                    line = self.input.next(), if has_room || must_read => match line.map(|it| self.accept(it)) {
                        Some(Some(message)) => return Some(message),
                        Some(None) => {}
                        None => self.input_ended.cancel(),
                    },
                }
            } else if let Some(id) = self.asked.iter().next().cloned() {
                self.asked.remove(&id);
                let error = ErrorData::internal_error("the client has closed its input", None);
                return Some(JsonRpcMessage::error(error, Some(id)));
            } else if self.held.is_empty() && self.running.is_empty() && unwritten == 0 {
                break;
            } else if timeout(MAX_STALL, self.output.changed()).await.is_err() {
                if unwritten > 0 {
                    break;
                }
                // A handler that panicked never answers.
                self.running.retain(|_, receipt| !receipt.is_written.is_closed());
            }
        }
        self.running.clear();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn is_ping(request: &JsonRpcRequest<ClientRequest>) -> bool {
    matches!(request.request, ClientRequest::PingRequest(_))
}

fn answered_id<Request, Response, Notification>(
    message: &JsonRpcMessage<Request, Response, Notification>,
) -> Option<&RequestId> {
    match message {
        JsonRpcMessage::Response(response) => Some(&response.id),
        JsonRpcMessage::Error(error) => error.id.as_ref(),
        _ => None,
    }
}
