//! One connection to a server: a process, or a session over HTTP.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, ErrorCode, Implementation, JsonObject, PingRequest,
    ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use vsm_engine::lock;

use super::failure::Failure;
use super::stdio::Pipes;
use crate::process::{Process, Program};
use crate::{Cause, Limits, closest, stderr};

/// A query needs no ping first if the remote server answered within this time.
const PING_FREE_TIME: Duration = Duration::from_secs(1);
const MAX_PING_TIME: Duration = Duration::from_secs(5);
/// How long a server has to exit by itself once its input is closed.
const EXIT_TIME: Duration = Duration::from_secs(2);
/// How long the end of a stopped server's log is waited for.
const LOG_TIME: Duration = Duration::from_millis(200);

pub(crate) enum Transport {
    Stdio(Program),
    #[cfg(feature = "http")]
    Http(Arc<super::Remote>),
}

pub(super) struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    child: Option<Child>,
    input_schemas: Mutex<HashMap<String, Option<Arc<JsonObject>>>>,
    /// `None` after a call that got no answer.
    last_answered: Mutex<Option<Instant>>,
}

struct Child {
    process: Mutex<Process>,
    /// Copies its standard error to vsm's.
    log: JoinHandle<()>,
}

impl Connection {
    /// Tries `initialize` first, since an older server may never answer `server/discover`.
    pub async fn open(transport: &Transport, max_bytes: &Arc<AtomicUsize>) -> Result<Self, Failure> {
        let mut outcome = Self::open_by(ClientLifecycleMode::Initialize, transport, max_bytes).await?;
        if matches!(outcome, Err(ClientInitializeError::JsonRpcError(_))) {
            let modern = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
            outcome = Self::open_by(modern, transport, max_bytes).await?.or(outcome);
        }
        Ok(outcome?)
    }

    /// The outer error is for a program that does not start.
    async fn open_by(
        lifecycle: ClientLifecycleMode,
        transport: &Transport,
        max_bytes: &Arc<AtomicUsize>,
    ) -> Result<Result<Self, ClientInitializeError>, Failure> {
        let identity = Implementation::new("vsm", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let (service, child) = match transport {
            Transport::Stdio(program) => {
                let (mut process, stdin, stdout) = (program.start(&[], Stdio::piped()))
                    .map_err(|reason| Failure::not_sent(format!("is not running: {reason}")))?;
                let log = tokio::spawn(stderr::copy(process.child().stderr().take()));
                let child = Child { process: Mutex::new(process), log };
                let pipes = Pipes::new(stdin, stdout, max_bytes.clone());
                (client.serve_with_lifecycle(pipes, lifecycle).await, Some(child))
            }
            #[cfg(feature = "http")]
            Transport::Http(remote) => {
                use rmcp::transport::StreamableHttpClientTransport;
                use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

                let config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str())
                    .max_concurrent_requests(256)
                    // rmcp would send the call again on the new session.
                    .reinit_on_expired_session(false);
                let http = super::remote::Client { remote: remote.clone(), max_bytes: max_bytes.clone() };
                let transport = StreamableHttpClientTransport::with_client(http, config);
                (client.serve_with_lifecycle(transport, lifecycle).await, None)
            }
        };
        let last_answered = Mutex::new(Some(Instant::now()));
        Ok(match (service, child) {
            (Ok(service), child) => {
                Ok(Self { service, child, input_schemas: Mutex::default(), last_answered })
            }
            (Err(error), Some(Child { process, log })) => {
                drop(process);
                // The log usually says why it did not start.
                timeout(LOG_TIME, log).await.ok();
                Err(error)
            }
            (Err(error), None) => Err(error),
        })
    }

    pub async fn close(self) {
        let closing = async {
            self.service.cancel().await.ok();
            if let Some(Child { process, log }) = self.child
                && let Ok(mut process) = process.into_inner()
            {
                process.child().wait().await.ok();
                timeout(LOG_TIME, log).await.ok();
            }
        };
        // Whatever has not stopped by then is killed as it is dropped.
        timeout(EXIT_TIME, closing).await.ok();
    }

    pub fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    pub fn note_health(&self, has_answered: bool) {
        *lock(&self.last_answered) = has_answered.then(Instant::now);
    }

    /// The schema of a tool's arguments; `None` if the server lists no tools.
    pub async fn input_schema(&self, tool: &str) -> Result<Option<Arc<JsonObject>>, Failure> {
        if let Some(schema) = lock(&self.input_schemas).get(tool) {
            return Ok(schema.clone());
        }
        // Until it answers, it may be hung.
        self.note_health(false);
        let tools = match self.peer().list_all_tools().await {
            Ok(tools) => tools,
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                lock(&self.input_schemas).insert(tool.to_owned(), None);
                Vec::new()
            }
            // A tool may work although the list has a shape that `rmcp` does not take.
            Err(ServiceError::UnexpectedResponse | ServiceError::ResponseDecode { .. }) => Vec::new(),
            Err(error) => {
                let mut failure = Failure::from(error);
                self.note_health(failure.keeps_session);
                failure.cause.summary.insert_str(0, "was asked for its tools, and ");
                return Err(failure);
            }
        };
        self.note_health(true);
        if tools.is_empty() {
            return Ok(None);
        }
        let mut schemas = lock(&self.input_schemas);
        schemas.extend(tools.into_iter().map(|tool| (tool.name.into_owned(), Some(tool.input_schema))));
        schemas.get(tool).cloned().ok_or_else(|| {
            let similar = closest(tool, schemas.keys().map(String::as_str));
            let hint = similar.map(|similar| format!("did you mean `{similar}`?")).unwrap_or_default();
            Failure::not_sent(Cause::quoting(format!("has no tool `{tool}`"), hint))
        })
    }

    pub async fn is_usable(&self, is_effect: bool, limits: &Limits) -> bool {
        let has_exited = |child: &Child| !matches!(lock(&child.process).child().try_wait(), Ok(None));
        if self.peer().is_transport_closed() || self.child.as_ref().is_some_and(has_exited) {
            return false;
        }
        let is_trusted = lock(&self.last_answered)
            .is_some_and(|then| self.child.is_some() || !is_effect && then.elapsed() < PING_FREE_TIME);
        if is_trusted {
            return true;
        }
        let ping = self.peer().send_request(ClientRequest::PingRequest(PingRequest::default()));
        let response = timeout(MAX_PING_TIME.min(limits.timeout / 3), ping).await;
        // A newer server has no `ping`, but its error shows that it is alive too.
        response.is_ok_and(|response| response.err().is_none_or(|error| Failure::from(error).keeps_session))
    }
}
