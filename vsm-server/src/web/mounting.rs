//! Routes for a program that has its own router and sign-in. None has a fallback, so they can be merged into it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{OriginalUri, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use rmcp::ServerHandler;
use url::Url;
use vsm_engine::engine::{Caller, Engine};

use super::{MCP_PATH, Problem, Settings, SignIn, Site, api, endpoint, guard, pages};

impl Site {
    pub fn mounted(engine: Arc<Engine>, url: Url, sign_in: Box<SignIn>) -> Arc<Self> {
        let address =
            SocketAddr::from((Ipv4Addr::LOCALHOST, url.port_or_known_default().unwrap_or_default()));
        let settings = Settings {
            url: Some(url),
            sign_in: Some(sign_in),
            needs_url_secret: false,
            ..Settings::default()
        };
        engine.limit_open_instances(settings.max_open_instances);
        Self::new(engine, settings, address)
    }

    pub fn mcp_routes<S, Handler: ServerHandler>(
        self: &Arc<Self>,
        handler: impl Fn(&Caller) -> Handler + Send + Sync + 'static,
    ) -> Router<S> {
        self.guarded(Router::new().route(MCP_PATH, endpoint::route(self, handler)))
    }

    /// An engine without machines would reach every instance in the store, so it gets only the pages of links.
    pub fn inbox_routes<S>(self: &Arc<Self>) -> Router<S> {
        let pages = if self.has_machines() { pages::mounted_routes(self) } else { pages::link_routes(self) };
        self.guarded(pages.route_layer(from_fn(refuse_nesting)))
    }

    pub fn api_routes<S>(self: &Arc<Self>) -> Router<S> {
        if self.has_machines() { self.guarded(api::routes()) } else { Router::new().with_state::<S>(()) }
    }

    fn has_machines(&self) -> bool {
        self.engine.machines().next().is_some()
    }

    fn guarded<S>(self: &Arc<Self>, routes: Router<Arc<Self>>) -> Router<S> {
        routes.route_layer(from_fn_with_state(self.clone(), guard::check)).with_state(self.clone())
    }
}

/// Links to the pages, and those between them, all begin with `/inbox`.
async fn refuse_nesting(request: Request, next: Next) -> Result<Response, Problem> {
    if request.extensions().get::<OriginalUri>().is_some_and(|whole| whole.path() != request.uri().path()) {
        let message = "the inbox must be at `/inbox`; add its routes with `merge`, not `nest`";
        return Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, message));
    }
    Ok(next.run(request).await)
}
