//! vsm's HTTP routes, in a router of your own and behind your own sign-in.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::http::request::Parts;
use rmcp::ServerHandler;
use vsm_server::web::Site;

use super::Toolbox;
use crate::{Caller, Error, ErrorKind};

/// Routes to `merge` into your axum router. They check `Host` and `Origin`, and limit rates and sizes, as those of `vsm serve` do.
pub struct Routes(Arc<Site>);

impl Toolbox {
    /// `sign_in` says who has made a request, or gives `None` for a stranger. It gives a model the role `agent`, and a
    /// person at a browser `user` or a role of the machine's, but never both: a model must not reach the inbox.
    pub fn routes(
        &self,
        sign_in: impl Fn(&Parts) -> Option<Caller> + Send + Sync + 'static,
    ) -> Result<Routes, Error> {
        let url = self.0.tools.settings().pages.as_ref().and_then(|url| url.parse().ok());
        let url = url.ok_or_else(|| {
            Error::new(
                ErrorKind::Setup,
                "the routes need to know where they are\nhelp: give the builder a `url`",
            )
        })?;
        let sign_in = move |request: &Parts| Some(sign_in(request)?.for_engine());
        Ok(Routes(Site::mounted(self.0.engine.clone(), url, Box::new(sign_in))))
    }
}

impl Routes {
    /// `/mcp`, in both eras of the protocol. No caller can use another's session. `handler` makes your server for a caller.
    pub fn mcp<S, Handler: ServerHandler>(
        &self,
        handler: impl Fn(&Caller) -> Handler + Send + Sync + 'static,
    ) -> Router<S> {
        self.0.mcp_routes(move |caller| handler(&Caller::of(caller)))
    }

    /// `/inbox`, where people answer questions, take their steps and open links.
    pub fn inbox<S>(&self) -> Router<S> {
        self.0.inbox_routes()
    }

    /// `/pending` and `/instances`, for programs in the role of `host` or one of the machine's.
    pub fn api<S>(&self) -> Router<S> {
        self.0.api_routes()
    }
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Routes").field(&self.0.url()).finish()
    }
}
