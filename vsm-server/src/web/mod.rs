//! The engine over HTTP: MCP for agents, pages for people, and calls for hosts.
//!
//! A request passes the `guard`, which asks where it comes from, and then `access`, which asks whose it is.
//! Nothing after that reads an identity from anywhere else.

mod access;
mod api;
mod config;
mod endpoint;
mod guard;
pub(crate) mod jwt;
mod listener;
mod metrics;
mod mounting;
mod pages;
mod problem;
mod settings;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
pub use listener::Listener;
pub use pages::sign_in_code;
use rmcp::ServerHandler;
pub(crate) use settings::Auth;
pub use settings::{Settings, SignIn};
use vsm_engine::digest::digest;
use vsm_engine::engine::{Caller, Engine};

use self::access::Limiter;
use self::metrics::Metrics;
use self::pages::{INBOX, Unfinished};
use self::problem::Problem;

const MCP_PATH: &str = "/mcp";

/// What the routes share.
pub struct Site {
    engine: Arc<Engine>,
    settings: Settings,
    address: SocketAddr,
    url: String,
    /// Keeps out the computer's other users where there is no `[auth]`. It lasts as long as the store.
    url_secret: Option<String>,
    limiter: Limiter,
    metrics: Metrics,
    unfinished: Unfinished,
}

/// What a token stands for.
struct Credential {
    caller: Caller,
    /// In milliseconds since 1970; `None` for a token in `[auth]`.
    expires_at: Option<i64>,
    /// The digest of a token in `[auth]`.
    fingerprint: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SiteError {
    #[error(
        "cannot listen on `{address}`: {cause}\n\
         help: give a free address of this computer, such as `127.0.0.1:8080`; port 0 takes any free one"
    )]
    Unavailable { address: String, cause: std::io::Error },
    #[error(
        "`{0}` can be reached from other computers, and there is no `[auth]` to tell callers apart\n\
         help: add `[auth]` to vsm.toml, as docs/http.md shows, or serve only `127.0.0.1`"
    )]
    Exposed(String),
}

impl Site {
    /// `address` is the one that is being listened on.
    pub fn new(engine: Arc<Engine>, settings: Settings, address: SocketAddr) -> Arc<Self> {
        let url = match &settings.url {
            Some(url) => url.origin().ascii_serialization(),
            None => format!("http://{}", reachable(address)),
        };
        if settings.url.is_none() && address.ip().is_unspecified() {
            tracing::warn!(url, "`[http]` has no `url`, so links will work only on this computer");
        }
        let is_declared = |role: &str| engine.machines().any(|machine| machine.role_named(role).is_some());
        for role in settings.auth.iter().flat_map(Auth::roles).filter(|role| !is_declared(role)) {
            tracing::warn!(role, "`[auth]` gives a role that no served machine has");
        }
        let (limiter, metrics) = (Limiter::new(settings.requests_per_minute), Metrics::default());
        let url_secret = (settings.auth.is_none() && settings.needs_url_secret)
            .then(|| format!("{:.32}", keyed_digest(&engine, ["url secret"])));
        let unfinished = Unfinished::default();
        Arc::new(Self { engine, settings, address, url, url_secret, limiter, metrics, unfinished })
    }

    /// Where others reach it, without a final slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Without the secret, so it may be logged.
    pub fn mcp_url(&self) -> String {
        format!("{}{MCP_PATH}", self.url)
    }

    pub fn inbox_url(&self) -> String {
        format!("{}{INBOX}", self.url)
    }

    /// The URL of MCP on this computer, whatever `url` says. It holds the secret.
    pub fn local_mcp_url(&self) -> String {
        format!("http://{}{MCP_PATH}{}", reachable(self.address), self.secret_segment())
    }

    /// What a client must add to the URL of MCP, if anything. It is in the path, since some clients drop a query.
    pub fn secret_segment(&self) -> String {
        self.url_secret.as_ref().map(|secret| format!("/{secret}")).unwrap_or_default()
    }

    pub fn has_auth(&self) -> bool {
        self.settings.auth.is_some() || self.settings.sign_in.is_some()
    }

    /// Every route. `handler` makes the MCP server for a caller, who is also in the extensions of each
    /// request's `http::request::Parts`.
    pub fn router<Handler: ServerHandler>(
        self: &Arc<Self>,
        handler: impl Fn(&Caller) -> Handler + Send + Sync + 'static,
    ) -> Router {
        self.engine.limit_open_instances(self.settings.max_open_instances);
        let handle = endpoint::route(self, handler);
        let mut mcp = Router::new().route(MCP_PATH, handle.clone());
        if self.url_secret.is_some() {
            mcp = mcp.route("/mcp/{secret}", handle);
        }
        let mcp = mcp
            .route("/.well-known/oauth-protected-resource", get(access::metadata))
            .route("/.well-known/oauth-protected-resource/mcp", get(access::metadata));
        self.with_common_routes(mcp, "nothing is here; MCP is at `/mcp`, and the inbox at `/inbox`")
    }

    /// For a server whose agent is on another transport.
    pub fn router_without_mcp(self: &Arc<Self>) -> Router {
        self.with_common_routes(Router::new(), "nothing is here; the inbox is at `/inbox`")
    }

    fn with_common_routes(self: &Arc<Self>, routes: Router<Arc<Self>>, if_missing: &'static str) -> Router {
        self.metrics.watch(&self.engine);
        routes
            .merge(pages::routes(self))
            .merge(api::routes())
            .route("/metrics", get(metrics::metrics))
            .fallback(async move || Problem::new(StatusCode::NOT_FOUND, if_missing))
            .layer(from_fn_with_state(self.clone(), guard::check))
            // Outside the guard, since a load balancer's probe may give any `Host`.
            .route("/healthz", get(metrics::health))
            .with_state(self.clone())
    }
}

/// A digest that only the holder of the store can work out.
fn keyed_digest<'p>(engine: &Engine, parts: impl IntoIterator<Item = &'p str>) -> String {
    digest([engine.sealing_key(), &digest(parts)])
}

/// No client can connect to "every address".
fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}
