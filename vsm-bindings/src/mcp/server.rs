//! The connection to another MCP server, made on first use and made again when it is lost.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, Implementation, JsonObject, PingRequest,
    ProtocolVersion, Tool,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::DynamicTransportError;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::time::timeout;

use crate::process::{Process, Program};
use crate::{Limits, closest};

/// A remote server that answered this recently is taken to be there still, for a query.
const RECENTLY: Duration = Duration::from_secs(1);
const MAX_PING_TIME: Duration = Duration::from_secs(5);
/// How long a server has to exit by itself once its input is closed.
const EXIT_TIME: Duration = Duration::from_secs(2);

/// What a server says of itself.
pub struct Offer {
    pub name: String,
    pub instructions: Option<String>,
    pub tools: Vec<Tool>,
}

pub struct Server {
    pub(super) name: String,
    transport: Transport,
    current: tokio::sync::Mutex<Option<Arc<Connection>>>,
}

pub(crate) enum Transport {
    Stdio(Program),
    #[cfg(feature = "http")]
    Http(crate::http::Endpoint, reqwest::Url),
}

pub(super) struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    process: Option<Mutex<Process>>,
    input_schemas: Mutex<HashMap<String, Option<Arc<JsonObject>>>>,
    /// `None` after a call that got no answer.
    last_answered: Mutex<Option<Instant>>,
}

enum ConnectError {
    Start(String),
    Handshake(Box<ClientInitializeError>),
}

impl Server {
    pub(crate) fn new(name: &str, transport: Transport) -> Self {
        Self { name: name.to_owned(), transport, current: tokio::sync::Mutex::default() }
    }

    /// A connection that is believed to work. Finding out first is the only safe way to survive a restart:
    /// once a call has been sent and lost, nobody can tell whether it ran.
    pub(super) async fn connection(
        &self,
        is_effect: bool,
        limits: &Limits,
    ) -> Result<Arc<Connection>, String> {
        let known = self.current.lock().await.clone();
        if let Some(connection) = &known
            && connection.is_usable(is_effect, limits).await
        {
            return Ok(Arc::clone(connection));
        }
        let mut current = self.current.lock().await;
        // Another call may have replaced it meanwhile.
        current.take_if(|current| known.is_some_and(|known| Arc::ptr_eq(current, &known)));
        match &*current {
            Some(connection) => Ok(Arc::clone(connection)),
            None => Ok(Arc::clone(current.insert(Arc::new(self.connect().await?)))),
        }
    }

    /// All that the server says of itself.
    pub async fn offer(&self) -> Result<Offer, String> {
        let connection = Arc::clone(self.current.lock().await.insert(Arc::new(self.connect().await?)));
        let tools = connection.peer().list_all_tools().await;
        let tools = tools.map_err(|error| format!("did not list its tools: {}", describe(error)))?;
        let info = connection.peer().peer_info();
        let name = info.as_ref().and_then(|info| Some(info.server_info.as_ref()?.name.clone()));
        let instructions = info.and_then(|info| info.instructions.clone());
        Ok(Offer { name: name.unwrap_or_default(), instructions, tools })
    }

    pub async fn close(&self) {
        let Some(connection) = self.current.lock().await.take().and_then(Arc::into_inner) else { return };
        let closing = async {
            let _ = connection.service.cancel().await;
            if let Some(mut process) = connection.process.and_then(|process| process.into_inner().ok()) {
                let _ = process.child.wait().await;
            }
        };
        // Whatever has not stopped by then is killed as it is dropped.
        let _ = timeout(EXIT_TIME, closing).await;
    }

    /// Tries the handshake first, since an older server may meet `server/discover` with silence.
    async fn connect(&self) -> Result<Connection, String> {
        let mut outcome = self.connect_by(ClientLifecycleMode::Initialize).await;
        if matches!(&outcome, Err(ConnectError::Handshake(error))
            if matches!(**error, ClientInitializeError::JsonRpcError(_)))
        {
            let modern = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
            outcome = self.connect_by(modern).await.or(outcome);
        }
        outcome.map_err(|error| match error {
            ConnectError::Start(reason) => format!("is not running: {reason}"),
            ConnectError::Handshake(error) => match *error {
                ClientInitializeError::TransportError { error, .. } => {
                    format!("cannot be reached: {}", describe_transport(error))
                }
                ClientInitializeError::ConnectionClosed(_) => "stopped before it was ready".to_owned(),
                other => format!("refused to begin: {other}"),
            },
        })
    }

    async fn connect_by(&self, lifecycle: ClientLifecycleMode) -> Result<Connection, ConnectError> {
        let identity = Implementation::new("vsm", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let (service, process) = match &self.transport {
            Transport::Stdio(program) => {
                let (process, stdin, stdout) =
                    program.start(&[], Stdio::inherit()).map_err(ConnectError::Start)?;
                (client.serve_with_lifecycle((stdout, stdin), lifecycle).await, Some(Mutex::new(process)))
            }
            #[cfg(feature = "http")]
            Transport::Http(endpoint, url) => {
                use rmcp::transport::StreamableHttpClientTransport;
                use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

                let headers = endpoint.headers.iter().map(|(name, value)| (name.clone(), value.clone()));
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.collect())
                    .max_concurrent_requests(256)
                    // rmcp would send the call again on the new session.
                    .reinit_on_expired_session(false);
                let transport = StreamableHttpClientTransport::with_client(endpoint.client.clone(), config);
                (client.serve_with_lifecycle(transport, lifecycle).await, None)
            }
        };
        Ok(Connection {
            service: service.map_err(|error| ConnectError::Handshake(Box::new(error)))?,
            process,
            input_schemas: Mutex::default(),
            last_answered: Mutex::new(Some(Instant::now())),
        })
    }
}

impl Connection {
    pub fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    pub fn note_health(&self, has_answered: bool) {
        *locked(&self.last_answered) = has_answered.then(Instant::now);
    }

    /// The schema of a tool's arguments; `None` if the server lists no tools.
    pub async fn input_schema(&self, tool: &str) -> Result<Option<Arc<JsonObject>>, String> {
        if let Some(schema) = locked(&self.input_schemas).get(tool) {
            return Ok(schema.clone());
        }
        // Until it answers, it may be hung.
        self.note_health(false);
        let tools = match self.peer().list_all_tools().await {
            Ok(tools) => tools,
            Err(error) if is_answer(&error) => Vec::new(),
            Err(error) => return Err(format!("cannot be reached: {}", describe(error))),
        };
        self.note_health(true);
        let mut schemas = locked(&self.input_schemas);
        if tools.is_empty() {
            schemas.insert(tool.to_owned(), None);
        }
        schemas.extend(tools.into_iter().map(|tool| (tool.name.into_owned(), Some(tool.input_schema))));
        schemas.get(tool).cloned().ok_or_else(|| match closest(tool, schemas.keys().map(String::as_str)) {
            Some(similar) => format!("has no tool `{tool}`; did you mean `{similar}`?"),
            None => format!("has no tool `{tool}`"),
        })
    }

    async fn is_usable(&self, is_effect: bool, limits: &Limits) -> bool {
        let has_exited = |process| !matches!(locked::<Process>(process).child.try_wait(), Ok(None));
        if self.peer().is_transport_closed() || self.process.as_ref().is_some_and(has_exited) {
            return false;
        }
        let is_trusted = locked(&self.last_answered)
            .is_some_and(|then| self.process.is_some() || !is_effect && then.elapsed() < RECENTLY);
        if is_trusted {
            return true;
        }
        let ping = self.peer().send_request(ClientRequest::PingRequest(PingRequest::default()));
        let response = timeout(MAX_PING_TIME.min(limits.timeout / 3), ping).await;
        // A modern server has no `ping`, but saying so proves as much.
        response.is_ok_and(|response| response.err().is_none_or(|error| is_answer(&error)))
    }
}

/// Whether the server itself replied, however unhelpfully.
fn is_answer(error: &ServiceError) -> bool {
    matches!(
        error,
        ServiceError::McpError(_) | ServiceError::UnexpectedResponse | ServiceError::ResponseDecode { .. }
    )
}

pub(super) fn describe(error: ServiceError) -> String {
    match error {
        ServiceError::TransportSend(error) => describe_transport(error),
        ServiceError::TransportClosed => "it has stopped".to_owned(),
        other => other.to_string(),
    }
}

/// Leaves out the URL, which may hold a credential.
fn describe_transport(error: DynamicTransportError) -> String {
    #[cfg(feature = "http")]
    {
        use rmcp::transport::streamable_http_client::StreamableHttpError;

        if let Some(StreamableHttpError::<reqwest::Error>::Client(error)) = error.error.downcast_ref() {
            return std::error::Error::source(error)
                .map_or("the request failed".to_owned(), crate::http::root_cause);
        }
    }
    error.error.to_string()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
