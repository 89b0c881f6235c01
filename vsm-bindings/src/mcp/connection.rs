//! One connection to a server: a process, or a session over HTTP.

use std::collections::{BTreeSet, HashMap};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmcp::model::{
    ClientConfig, ClientNotification, ClientRequest, CustomNotification, CustomRequest, ErrorCode,
    Implementation, PingRequest, ProtocolVersion, Tool,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use vsm_engine::lock;

use super::client::Ability;
use super::failure::Failure;
use super::handler::{Handler, Roots, Routed};
use super::router::Router;
use super::server::{Server, Visitor};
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
/// How long a call waits for the server to take its client's log level, or roots.
const ADOPTION_TIME: Duration = Duration::from_secs(2);
/// A server does not say when it has put new roots to use.
const AFTER_NEW_ROOTS: Duration = Duration::from_millis(100);

/// A server may change its tools without a word, so its list is trusted only this long.
const LIST_LIFE: Duration = Duration::from_secs(60);

pub(crate) enum Transport {
    Stdio(Program),
    #[cfg(feature = "http")]
    Http(Arc<super::Remote>),
}

pub(super) struct Connection {
    service: RunningService<RoleClient, Handler>,
    pub router: Arc<Router>,
    /// What the server was told that its client can answer. `None` if no client was there to say.
    pub abilities: Option<BTreeSet<Ability>>,
    /// Its receivers learn when the connection has gone.
    pub closed: watch::Sender<()>,
    roots: Arc<Roots>,
    log_level: Mutex<Value>,
    child: Option<Child>,
    tools: Mutex<HashMap<String, Option<Arc<Tool>>>>,
    listed_at: Mutex<Instant>,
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
    pub async fn open(server: &Server, visitor: &Visitor) -> Result<Self, Failure> {
        let mut outcome = Self::open_by(ClientLifecycleMode::Initialize, server, visitor).await?;
        if matches!(outcome, Err(ClientInitializeError::JsonRpcError(_))) {
            let modern = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
            outcome = Self::open_by(modern, server, visitor).await?.or(outcome);
        }
        Ok(outcome?)
    }

    /// The outer error is for a program that does not start.
    async fn open_by(
        lifecycle: ClientLifecycleMode,
        server: &Server,
        visitor: &Visitor,
    ) -> Result<Result<Self, ClientInitializeError>, Failure> {
        let identity = Implementation::new("vsm", env!("CARGO_PKG_VERSION"));
        let config = ClientConfig::new(Ability::declare(&visitor.abilities), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let router = Arc::new(Router::new(&server.name, server.credentials.clone()));
        let roots = Arc::new(Roots { relay: visitor.roots_relay().cloned().into(), ..Roots::default() });
        let client = Handler { config, router: router.clone(), roots: roots.clone() };
        let max_bytes: &Arc<AtomicUsize> = &server.max_message_bytes;
        let (service, child) = match &server.transport {
            Transport::Stdio(program) => {
                let (mut process, stdin, stdout) = (program.start(&visitor.caller, &[], Stdio::piped()))
                    .map_err(|reason| Failure::not_sent(format!("is not running: {reason}")))?;
                let log = tokio::spawn(stderr::copy(process.child().stderr().take()));
                let child = Child { process: Mutex::new(process), log };
                let transport = Pipes::new(stdin, stdout, max_bytes.clone());
                let routed = Routed { transport, router: router.clone(), roots: roots.clone() };
                (client.serve_with_lifecycle(routed, lifecycle).await, Some(child))
            }
            #[cfg(feature = "http")]
            Transport::Http(remote) => {
                use rmcp::transport::StreamableHttpClientTransport;
                use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

                let config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str())
                    .max_concurrent_requests(256)
                    // rmcp would send the call again on the new session.
                    .reinit_on_expired_session(false);
                let headers = remote.per_caller.headers_of(&visitor.caller).map_err(Failure::not_sent)?;
                let http =
                    super::remote::Client { remote: remote.clone(), headers, max_bytes: max_bytes.clone() };
                let transport = StreamableHttpClientTransport::with_client(http, config);
                let routed = Routed { transport, router: router.clone(), roots: roots.clone() };
                (client.serve_with_lifecycle(routed, lifecycle).await, None)
            }
        };
        let last_answered = Mutex::new(Some(Instant::now()));
        Ok(match (service, child) {
            (Ok(service), child) => {
                let abilities = visitor.client.is_some().then(|| visitor.abilities.clone());
                let (closed, log_level, tools) = Default::default();
                let listed_at = Mutex::new(Instant::now());
                Ok(Self {
                    service,
                    router,
                    abilities,
                    closed,
                    roots,
                    log_level,
                    child,
                    tools,
                    listed_at,
                    last_answered,
                })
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

    pub fn is_modern(&self) -> bool {
        self.peer().peer_info().is_some_and(|info| !info.protocol_version.has_initialize())
    }

    /// Whether a request is cancelled by closing its stream, so that no reply can come afterwards.
    pub fn cancels_by_closing(&self) -> bool {
        self.child.is_none() && self.is_modern()
    }

    /// Whether the server has declared the capability at this JSON pointer.
    pub fn declares(&self, pointer: &str) -> bool {
        let declared = self.peer().peer_info().and_then(|info| serde_json::to_value(&info.capabilities).ok());
        declared.is_some_and(|declared| declared.pointer(pointer).is_some_and(|value| value != false))
    }

    /// Tells a legacy server what is new about its client. A modern one is told in each request.
    pub async fn adopt(&self, visitor: &Visitor) {
        let Some(client) = visitor.client.as_ref().filter(|_| !self.is_modern()) else { return };
        let level = json!(client.log_level);
        if !level.is_null()
            && std::mem::replace(&mut *lock(&self.log_level), level.clone()) != level
            && self.declares("/logging")
        {
            let request = CustomRequest::new("logging/setLevel", Some(json!({"level": level})));
            timeout(ADOPTION_TIME, self.peer().send_request(ClientRequest::CustomRequest(request)))
                .await
                .ok();
        }
        *lock(&self.roots.relay) = visitor.roots_relay().cloned();
        if visitor.roots_relay().is_some() {
            let known = lock(&self.roots.version).replace(client.roots_version.clone());
            if known.as_ref() != Some(&client.roots_version) {
                timeout(ADOPTION_TIME, Box::pin(self.await_roots(known.is_some()))).await.ok();
            }
        }
    }

    /// A server asks for roots when it starts and when they change. The call should find them in place.
    async fn await_roots(&self, have_changed: bool) {
        let mut requests = self.roots.requests.subscribe();
        let before = if have_changed { requests.borrow().0 } else { 0 };
        if have_changed {
            let notice = CustomNotification::new("notifications/roots/list_changed", None);
            self.peer().send_notification(ClientNotification::CustomNotification(notice)).await.ok();
        }
        // By the time of its answer, the server has had its chance to ask.
        self.peer().send_request(ClientRequest::PingRequest(PingRequest::default())).await.ok();
        let has_asked =
            requests.wait_for(|(come, answered)| come == answered).await.is_ok_and(|it| it.0 > before);
        if has_asked {
            sleep(AFTER_NEW_ROOTS).await;
        }
    }

    /// If a name is listed twice, its first definition counts, so that a call is compared with what an import pins.
    pub async fn list_tools(&self) -> Result<Vec<Tool>, ServiceError> {
        let (mut tools, mut names) = (self.peer().list_all_tools().await?, BTreeSet::new());
        tools.retain(|tool| names.insert(tool.name.clone()));
        Ok(tools)
    }

    /// The server's present definition of a tool; `None` if it lists no tools.
    pub async fn tool(&self, tool: &str) -> Result<Option<Arc<Tool>>, Failure> {
        if self.router.has_new_tools.swap(false, Ordering::Relaxed)
            || lock(&self.listed_at).elapsed() > LIST_LIFE
        {
            *lock(&self.listed_at) = Instant::now();
            lock(&self.tools).clear();
        }
        if let Some(definition) = lock(&self.tools).get(tool) {
            return Ok(definition.clone());
        }
        // Until it answers, it may be hung.
        self.note_health(false);
        let tools = match self.list_tools().await {
            Ok(tools) => tools,
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                lock(&self.tools).insert(tool.to_owned(), None);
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
        let mut known = lock(&self.tools);
        known.extend(tools.into_iter().map(|tool| (tool.name.to_string(), Some(Arc::new(tool)))));
        known.get(tool).cloned().ok_or_else(|| {
            let similar = closest(tool, known.keys().map(String::as_str));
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
