//! MCP's streamable HTTP, in both eras.
//!
//! Each caller has a transport of their own. So a legacy session's id is worth nothing to anyone else, who
//! could otherwise read its stream or answer its questions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::response::Response;
use rmcp::ServerHandler;
use rmcp::transport::streamable_http_server::session::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use vsm_engine::engine::Caller;
use vsm_engine::lock;

use super::access::has_role;
use super::{Problem, Site};

/// For each caller. Clients often leave without ending theirs, so the one least lately used makes way.
const MOST_SESSIONS: usize = 256;
/// Many clients do not recover from losing a session, and people take long breaks.
const LONGEST_IDLE_SESSION: Duration = Duration::from_secs(8 * 60 * 60);
const CALLERS_BETWEEN_SWEEPS: usize = 64;

type MakeHandler<Handler> = Arc<dyn Fn(&Caller) -> Handler + Send + Sync>;
/// A caller's name and roles.
type Identity = (String, Vec<String>);

pub(super) struct Endpoint<Handler> {
    site: Arc<Site>,
    make_handler: MakeHandler<Handler>,
    transports: Mutex<HashMap<Identity, Arc<Transport<Handler>>>>,
}

struct Transport<Handler> {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    last_used: Mutex<HashMap<Arc<str>, Instant>>,
}

impl<Handler: ServerHandler> Endpoint<Handler> {
    pub fn new(site: Arc<Site>, make_handler: impl Fn(&Caller) -> Handler + Send + Sync + 'static) -> Self {
        Self { site, make_handler: Arc::new(make_handler), transports: Mutex::default() }
    }

    pub async fn handle(&self, request: Request) -> Result<Response, Problem> {
        let (mut parts, body) = request.into_parts();
        let caller = self.site.admit(&parts).await?;
        if has_role(&caller, "user") {
            return Err(self
                .site
                .forbid("this token is the person's own, for the inbox; give the client an `agent` token"));
        }
        if caller.roles.is_empty() {
            return Err(self.site.forbid("the token gives no role here"));
        }
        let body = self.site.read_body(body, usize::MAX).await?;
        let (transport, session) = (self.transport_of(&caller), session_of(&parts.headers));
        // The handler has no use for the token, and so cannot log it or pass it on.
        parts.headers.remove(axum::http::header::AUTHORIZATION);
        parts.extensions.insert(caller);
        if let Some(id) = &session {
            lock(&transport.last_used).entry(id.clone()).and_modify(|time| *time = Instant::now());
        }
        let service = &transport.service;
        let handle = |request| async move { service.handle(request).await.map(Body::new) };
        let response = crate::wire::http::exchange(parts, body, handle).await;
        if let Some(id) = session_of(response.headers()).filter(|_| session.is_none()) {
            transport.make_room_for(id).await;
        }
        Ok(response)
    }

    fn transport_of(&self, caller: &Caller) -> Arc<Transport<Handler>> {
        let (mut transports, identity) =
            (lock(&self.transports), (caller.name.clone(), caller.roles.clone()));
        if let Some(transport) = transports.get(&identity) {
            return transport.clone();
        }
        if transports.len().is_multiple_of(CALLERS_BETWEEN_SWEEPS) {
            transports.retain(|_, transport| Arc::strong_count(transport) > 1 || transport.has_sessions());
        }
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(LONGEST_IDLE_SESSION);
        // The guard has checked `Host` and `Origin`. Legacy sessions stay on, since pushed forms need them.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_legacy_session_mode(true)
            .with_max_request_body_bytes(self.site.settings.max_body_bytes);
        let (sessions, make_handler, caller) =
            (Arc::new(sessions), self.make_handler.clone(), caller.clone());
        let service = StreamableHttpService::new(move || Ok(make_handler(&caller)), sessions.clone(), config);
        let transport = Arc::new(Transport { service, sessions, last_used: Mutex::default() });
        transports.insert(identity, transport.clone());
        transport
    }
}

impl<Handler> Transport<Handler> {
    fn has_sessions(&self) -> bool {
        !self.sessions.sessions.try_read().is_ok_and(|sessions| sessions.is_empty())
    }

    async fn make_room_for(&self, id: Arc<str>) {
        let stalest = {
            let open = self.sessions.sessions.read().await;
            let mut last_used = lock(&self.last_used);
            last_used.retain(|id, _| open.contains_key(id));
            last_used.insert(id, Instant::now());
            let stalest = last_used.iter().min_by_key(|(_, time)| **time).map(|(id, _)| id.clone());
            stalest.filter(|_| last_used.len() > MOST_SESSIONS).inspect(|id| {
                last_used.remove(id);
            })
        };
        if let Some(id) = stalest {
            self.sessions.close_session(&id).await.ok();
        }
    }
}

fn session_of(headers: &HeaderMap) -> Option<Arc<str>> {
    headers.get("mcp-session-id")?.to_str().ok().map(Into::into)
}
