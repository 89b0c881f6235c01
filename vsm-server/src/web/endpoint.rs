//! MCP's streamable HTTP, in both eras.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{MethodRouter, any, any_service};
use rmcp::ServerHandler;
use rmcp::transport::streamable_http_server::session::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use vsm_engine::digest::digest;
use vsm_engine::engine::Caller;
use vsm_engine::lock;

use super::access::has_role;
use super::{Problem, Site};
use crate::mcp::PrivateSessions;

/// For each caller. Clients often leave without ending theirs, so the one least lately used makes way.
const MOST_SESSIONS: usize = 256;
/// Many clients do not recover from losing a session, and people take long breaks.
const LONGEST_IDLE_SESSION: Duration = Duration::from_secs(8 * 60 * 60);

struct Endpoint {
    site: Arc<Site>,
    sessions: Arc<LocalSessionManager>,
    /// By session: whose it is, and when it was last used.
    uses: Mutex<HashMap<Arc<str>, (String, Instant)>>,
}

pub(super) fn route<Handler: ServerHandler>(
    site: &Arc<Site>,
    make_handler: impl Fn(&Caller) -> Handler + Send + Sync + 'static,
) -> MethodRouter<Arc<Site>> {
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(LONGEST_IDLE_SESSION);
    let endpoint =
        Arc::new(Endpoint { site: site.clone(), sessions: sessions.into(), uses: Mutex::default() });
    let make_handler = Arc::new(make_handler);
    let handle: MethodRouter = any(async move |Extension(caller): Extension<Caller>, request: Request| {
        endpoint.handle(identity(&caller), request, move || Ok(make_handler(&caller))).await
    });
    let private = PrivateSessions::new(handle, |request| request.extensions.get().map(identity));
    any_service(private).layer(from_fn_with_state(site.clone(), admit))
}

async fn admit(State(site): State<Arc<Site>>, request: Request, next: Next) -> Result<Response, Problem> {
    let (mut parts, body) = request.into_parts();
    let caller = site.admit(&parts).await?;
    if has_role(&caller, "user") {
        return Err(
            site.forbid("this token is the person's own, for the inbox; give the client an `agent` token")
        );
    }
    if caller.roles.is_empty() {
        return Err(site.forbid("the token gives no role here"));
    }
    // The handler has no use for the token, and so cannot log it or pass it on.
    parts.headers.remove(header::AUTHORIZATION);
    parts.extensions.insert(caller);
    Ok(next.run(Request::from_parts(parts, body)).await)
}

impl Endpoint {
    async fn handle<Handler: ServerHandler>(
        &self,
        owner: String,
        request: Request,
        make_handler: impl Fn() -> std::io::Result<Handler> + Send + Sync + 'static,
    ) -> Result<Response, Problem> {
        let (parts, body) = request.into_parts();
        let (body, session) = (self.site.read_body(body, usize::MAX).await?, session_of(&parts.headers));
        if let Some(id) = &session {
            lock(&self.uses).entry(id.clone()).and_modify(|(_, time)| *time = Instant::now());
        }
        // The guard has checked `Host` and `Origin`. Legacy sessions stay on, since pushed forms need them.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_legacy_session_mode(true)
            .with_max_request_body_bytes(self.site.settings.max_body_bytes);
        let service = StreamableHttpService::new(make_handler, self.sessions.clone(), config);
        let handle = |request| async move { service.handle(request).await.map(Body::new) };
        let response = crate::wire::http::exchange(parts, body, handle).await;
        if let Some(id) = session_of(response.headers()).filter(|_| session.is_none())
            && let Some(stalest) = self.add_session(id, owner).await
        {
            self.sessions.close_session(&stalest).await.ok();
        }
        Ok(response)
    }

    /// Gives the session that must make way for it, if its owner now has too many.
    async fn add_session(&self, id: Arc<str>, owner: String) -> Option<Arc<str>> {
        let open = self.sessions.sessions.read().await;
        let mut uses = lock(&self.uses);
        uses.retain(|id, _| open.contains_key(id));
        uses.insert(id, (owner.clone(), Instant::now()));
        let own = uses.iter().filter(|(_, (whose, _))| *whose == owner);
        let stalest = own.clone().min_by_key(|(_, (_, time))| *time)?.0.clone();
        (own.count() > MOST_SESSIONS).then_some(stalest).inspect(|id| drop(uses.remove(id)))
    }
}

/// A session keeps the roles that it was opened with, so a token with other roles is another caller's.
fn identity(caller: &Caller) -> String {
    digest(std::iter::once(&caller.name).chain(&caller.roles).map(String::as_str))
}

fn session_of(headers: &HeaderMap) -> Option<Arc<str>> {
    headers.get("mcp-session-id")?.to_str().ok().map(Into::into)
}
