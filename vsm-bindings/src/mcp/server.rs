//! Another MCP server, as all the bindings that name it share it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rmcp::model::Tool;
use tokio::time::Instant;

use super::connection::{Connection, Transport};
use super::failure::Failure;
use super::sessions::{Lease, SessionSettings, Sessions};
use crate::Limits;

/// A message may hold its answer twice, as text and as structured content, and escapes lengthen both.
const MESSAGE_BYTES_PER_ANSWER_BYTE: usize = 8;
/// Leaves room for the list of tools, however short the answers must be.
const MIN_MESSAGE_BYTES: usize = 16 << 20;

/// What a server says of itself.
pub struct ServerInfo {
    pub name: String,
    pub instructions: Option<String>,
    pub tools: Vec<Tool>,
}

pub struct Server {
    pub(super) name: String,
    transport: Transport,
    pub(super) sessions: Arc<Sessions>,
    /// No more of one message is buffered. It grows to suit the largest `max_answer_bytes` in use.
    max_message_bytes: Arc<AtomicUsize>,
}

impl Server {
    pub(crate) fn new(name: &str, transport: Transport, settings: SessionSettings) -> Self {
        let (sessions, max_message_bytes) = (Sessions::new(settings), Arc::new(MIN_MESSAGE_BYTES.into()));
        Self { name: name.to_owned(), transport, sessions, max_message_bytes }
    }

    /// A connection that seems to work. It is checked before the call, in case the server has restarted:
    /// once a call has been sent and lost, nobody can tell whether it ran.
    pub(super) async fn connection(
        &self,
        session: &Lease<'_>,
        is_effect: bool,
        limits: &Limits,
    ) -> Result<Arc<Connection>, Failure> {
        let needed = limits.max_answer_bytes.saturating_mul(MESSAGE_BYTES_PER_ANSWER_BYTE);
        self.max_message_bytes.fetch_max(needed, Ordering::Relaxed);
        let known = session.slot.lock().await.clone();
        if let Some(connection) = &known
            && connection.is_usable(is_effect, limits).await
        {
            return Ok(Arc::clone(connection));
        }
        let mut current = session.slot.lock().await;
        // Another call may have replaced it meanwhile.
        current.take_if(|current| known.is_some_and(|known| Arc::ptr_eq(current, &known)));
        match &*current {
            Some(connection) => Ok(Arc::clone(connection)),
            None => Ok(Arc::clone(current.insert(Arc::new(self.connect().await?)))),
        }
    }

    /// Waits for the time that the server's `Retry-After` named, if that leaves enough before `deadline`.
    pub(super) async fn wait_out_pause(&self, deadline: Instant) -> Result<(), Failure> {
        match (&self.transport, deadline) {
            (Transport::Stdio(_), _) => Ok(()),
            #[cfg(feature = "http")]
            (Transport::Http(remote), deadline) => {
                remote.retry_after.wait(deadline).await.map_err(Failure::paused)
            }
        }
    }

    /// All that the server says of itself, in a session that no caller has.
    pub async fn describe(&self) -> Result<ServerInfo, String> {
        let connection = self.connect().await.map_err(|failure| failure.to_string())?;
        let (tools, info) = (connection.peer().list_all_tools().await, connection.peer().peer_info());
        connection.close().await;
        let tools =
            tools.map_err(|error| format!("was asked for its tools, and {}", Failure::from(error)))?;
        let name = info.as_ref().and_then(|info| Some(info.server_info.as_ref()?.name.clone()));
        let instructions = info.and_then(|info| info.instructions.clone());
        Ok(ServerInfo { name: name.unwrap_or_default(), instructions, tools })
    }

    pub async fn close(&self) {
        self.sessions.close_idle(Duration::ZERO).await;
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        // Few calls connect, so this large future is kept out of the others.
        Box::pin(Connection::open(&self.transport, &self.max_message_bytes)).await
    }
}
