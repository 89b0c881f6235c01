//! Another MCP server, as all the bindings that name it share it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rmcp::model::{ClientRequest, CustomRequest, Tool};
use serde_json::json;
use tokio::time::Instant;
use vsm_core::Json;
use vsm_core::script::DEFAULT_CALLER;
use vsm_engine::host::{HostRequest, Relay};

use super::client::{Ability, Client};
use super::connection::{Connection, Transport};
use super::decode;
use super::drift::Pins;
use super::failure::Failure;
use super::pinned::Method;
use super::sessions::{Lease, SessionSettings, Sessions};
use crate::Limits;
use crate::callers::CallerValues;
use crate::credentials::Credentials;

/// A message may hold its answer twice, as text and as structured content, and escapes lengthen both.
const MESSAGE_BYTES_PER_ANSWER_BYTE: usize = 8;
/// Leaves room for the list of tools, however short the answers must be.
const MIN_MESSAGE_BYTES: usize = 16 << 20;

/// What a server says of itself.
#[derive(Default)]
pub struct ServerInfo {
    pub name: String,
    pub instructions: Option<String>,
    pub tools: Vec<Tool>,
    /// What it answers besides calls of tools.
    pub requests: Vec<Method>,
    /// How the addresses of its resources begin.
    pub schemes: Vec<String>,
}

pub struct Server {
    pub(super) name: String,
    pub(super) transport: Transport,
    pub(super) options: ServerOptions,
    pub(super) credentials: Arc<Credentials>,
    pub(super) sessions: Arc<Sessions>,
    pub(crate) pins: Pins,
    /// No more of one message is buffered. It grows to suit the largest `max_answer_bytes` in use.
    pub(super) max_message_bytes: Arc<AtomicUsize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ServerOptions {
    /// The stanza's `roots`, if it has one.
    pub passes_roots: Option<bool>,
    pub sends_caller: bool,
}

/// For whom a connection is made or used.
#[derive(Clone, Default)]
pub(super) struct Visitor {
    pub session: String,
    pub caller: String,
    /// `None` unless a gate's client is waiting for the call.
    pub client: Option<Client>,
    /// What the server may ask.
    pub abilities: BTreeSet<Ability>,
    relay: Option<Relay>,
}

impl Visitor {
    pub fn roots_relay(&self) -> Option<&Relay> {
        self.relay.as_ref().filter(|_| self.abilities.contains(&Ability::Roots))
    }
}

impl Server {
    pub(crate) fn new(
        name: &str,
        transport: Transport,
        (settings, options): (SessionSettings, ServerOptions),
        credentials: Arc<Credentials>,
    ) -> Self {
        let (sessions, max_message_bytes) = (Sessions::new(settings), Arc::new(MIN_MESSAGE_BYTES.into()));
        let pins = Pins::default();
        Self { name: name.to_owned(), transport, options, credentials, sessions, pins, max_message_bytes }
    }

    /// Fails for a caller who has no credential.
    pub(super) fn visitor(&self, request: &HostRequest<'_>) -> Result<Visitor, String> {
        self.per_caller().of(request.caller)?;
        let session = match self.per_caller().is_empty() {
            true => request.session.to_owned(),
            false => Json::array([request.session, request.caller]).to_string(),
        };
        let (client, is_shared) = (Client::of(request.relay), self.sessions.settings.is_shared);
        let mut abilities = match &client {
            Some(client) if !is_shared => client.abilities.clone(),
            // The session will serve clients that are not known yet.
            _ => Ability::ALL.into_iter().filter(|_| request.relay.is_some()).collect(),
        };
        // Some servers let roots replace the folders that they were started with, and those are this computer's.
        let is_harmless = !matches!(self.transport, Transport::Stdio(_)) || request.caller == DEFAULT_CALLER;
        if is_shared || client.is_none() || !self.options.passes_roots.unwrap_or(is_harmless) {
            abilities.remove(&Ability::Roots);
        }
        Ok(Visitor {
            session,
            caller: request.caller.to_owned(),
            client,
            abilities,
            relay: request.relay.cloned(),
        })
    }

    fn per_caller(&self) -> &CallerValues {
        match &self.transport {
            Transport::Stdio(program) => &program.per_caller,
            #[cfg(feature = "http")]
            Transport::Http(remote) => &remote.per_caller,
        }
    }

    /// A connection that seems to work. It is checked before the call, in case the server has restarted:
    /// once a call has been sent and lost, nobody can tell whether it ran.
    pub(super) async fn connection(
        &self,
        session: &Lease<'_>,
        visitor: &Visitor,
        is_effect: bool,
        limits: &Limits,
    ) -> Result<Arc<Connection>, Failure> {
        let needed = limits.max_answer_bytes.saturating_mul(MESSAGE_BYTES_PER_ANSWER_BYTE);
        self.max_message_bytes.fetch_max(needed, Ordering::Relaxed);
        let known = session.slot.lock().await.clone();
        // A legacy server learns only at the start what its client can answer, so an abler client needs a new session.
        let declared =
            known.as_ref().filter(|known| !known.is_modern()).and_then(|known| known.abilities.clone());
        let is_outgrown = visitor.client.is_some()
            && declared.as_ref().is_some_and(|it| !it.is_superset(&visitor.abilities));
        if let Some(connection) = known.as_ref().filter(|_| !is_outgrown)
            && connection.is_usable(is_effect, limits).await
        {
            return Ok(Arc::clone(connection));
        }
        let mut current = session.slot.lock().await;
        // Another call may have replaced it meanwhile.
        current.take_if(|current| known.is_some_and(|known| Arc::ptr_eq(current, &known)));
        match &*current {
            Some(connection) => Ok(Arc::clone(connection)),
            None => {
                self.pins.first_comparison().await;
                let abilities =
                    visitor.abilities.iter().copied().chain(declared.into_iter().flatten()).collect();
                let connection = self.connect(&Visitor { abilities, ..visitor.clone() }).await?;
                Ok(Arc::clone(current.insert(Arc::new(connection))))
            }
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
        // Some servers list a tool only to a client that can answer its questions.
        let caller = self.per_caller().any_caller().to_owned();
        let visitor = Visitor { caller, abilities: Ability::ALL.into(), ..Visitor::default() };
        let connection = self.connect(&visitor).await.map_err(|failure| failure.to_string())?;
        let (tools, info) = (connection.list_tools().await, connection.peer().peer_info());
        let requests: Vec<_> =
            Method::ALL.into_iter().filter(|it| connection.declares(it.capability())).collect();
        let has_resources = requests.contains(&Method::ReadResource);
        let schemes = if has_resources { schemes(&connection).await } else { Vec::new() };
        let has_tools = requests.is_empty() || connection.declares("/tools");
        connection.close().await;
        let tools = tools.or_else(|error| match has_tools {
            true => Err(format!("was asked for its tools, and {}", Failure::from(error))),
            false => Ok(Vec::new()),
        })?;
        let name = info.as_ref().and_then(|info| Some(info.server_info.as_ref()?.name.clone()));
        let instructions = info.and_then(|info| info.instructions.clone());
        Ok(ServerInfo { name: name.unwrap_or_default(), instructions, tools, requests, schemes })
    }

    pub async fn close(&self) {
        self.sessions.close_idle(Duration::ZERO).await;
    }

    async fn connect(&self, visitor: &Visitor) -> Result<Connection, Failure> {
        // Few calls connect, so this large future is kept out of the others.
        Box::pin(Connection::open(self, visitor)).await
    }
}

/// Those on the first page of its resources and of its templates.
async fn schemes(connection: &Connection) -> Vec<String> {
    let mut addresses = Vec::new();
    for (method, list, member) in [
        (Method::ListResources, "resources", "uri"),
        (Method::ListTemplates, "resourceTemplates", "uriTemplate"),
    ] {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method.as_str(), Some(json!({}))));
        let page = connection.peer().send_request(request).await.and_then(decode::result).unwrap_or_default();
        let items = page.get(list).and_then(Json::as_array).unwrap_or_default();
        addresses.extend(items.iter().filter_map(|item| item.get(member)?.as_str().map(str::to_owned)));
    }
    let schemes =
        addresses.iter().filter_map(|address| Some(address.split_once(':')?.0.to_ascii_lowercase()));
    schemes.filter(|scheme| !scheme.contains('{')).collect::<BTreeSet<_>>().into_iter().collect()
}
