//! Keeps a legacy HTTP session to the caller that opened it.
//!
//! rmcp does not say who sent the answer to a request, and lets anyone with a session's id read its streams. So
//! only the HTTP layer can keep other callers out, and a form is pushed only where it has said that it does.

use std::pin::Pin;
use std::sync::{Arc, LazyLock, Once};
use std::task::{Context, Poll};

use http::request::Parts;
use http::{HeaderValue, Request, Response};
use rmcp::model::Extensions;
use tower_service::Service;
use uuid::Uuid;
use vsm_engine::digest::digest;

const SESSION_HEADER: &str = "mcp-session-id";

/// Sessions live in one process, so their key does too.
static KEY: LazyLock<String> = LazyLock::new(|| Uuid::new_v4().to_string());

/// Among a request's extensions, or those of its HTTP request, it says that no other caller can use the session.
#[derive(Clone, Copy)]
pub struct PrivateSession;

/// Wraps rmcp's `StreamableHttpService`, so that a session is known only to the caller that opened it.
#[derive(Clone)]
pub struct PrivateSessions<S> {
    service: S,
    caller_of: Arc<CallerOf>,
}

type CallerOf = dyn Fn(&Parts) -> Option<String> + Send + Sync;

/// Who made this request, if it came through vsm's own HTTP endpoint.
pub fn admitted_caller(extensions: &Extensions) -> Option<&vsm_engine::engine::Caller> {
    extensions.get::<Parts>()?.extensions.get()
}

/// Whether the answer to a request that is pushed during this call can only come from its caller.
pub(crate) fn is_private(extensions: &Extensions) -> bool {
    static WARNING: Once = Once::new();
    let is_private = extensions.get::<PrivateSession>().is_some()
        || extensions.get::<Parts>().is_none_or(|http| http.extensions.get::<PrivateSession>().is_some());
    if !is_private {
        WARNING.call_once(|| {
            tracing::warn!(
                "no form is sent, since another caller could answer it; wrap the HTTP service in `PrivateSessions`"
            );
        });
    }
    is_private
}

impl<S> PrivateSessions<S> {
    /// `caller_of` names who made a request, as the toolbox's `identify` does. It gives `None` for a stranger.
    pub fn new(service: S, caller_of: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { service, caller_of: Arc::new(caller_of) }
    }
}

/// A client sees each session's id with a signature for its caller added, so there is no table to keep.
impl<S, In, Out> Service<Request<In>> for PrivateSessions<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<S::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut parts, body) = request.into_parts();
        let caller = (self.caller_of)(&parts);
        if let Some(given) = parts.headers.remove(SESSION_HEADER) {
            // No session has this id, so rmcp answers as it does for one that has ended.
            let id = verified(&given, caller.as_deref()).unwrap_or(HeaderValue::from_static("unknown"));
            parts.headers.insert(SESSION_HEADER, id);
        }
        if caller.is_some() {
            parts.extensions.insert(PrivateSession);
        }
        let responding = self.service.call(Request::from_parts(parts, body));
        Box::pin(async move {
            let mut response = responding.await?;
            if let Some(id) = response.headers_mut().get_mut(SESSION_HEADER)
                && let Some(signed) = id.to_str().ok().map(|id| signed(id, caller.as_deref()))
                && let Ok(signed) = HeaderValue::try_from(signed)
            {
                *id = signed;
            }
            Ok(response)
        })
    }
}

fn signed(id: &str, caller: Option<&str>) -> String {
    format!("{id}.{}", digest([KEY.as_str(), &digest([id].into_iter().chain(caller))]))
}

fn verified(given: &HeaderValue, caller: Option<&str>) -> Option<HeaderValue> {
    let given = given.to_str().ok()?;
    let (id, _) = given.rsplit_once('.')?;
    // Digests are compared, so that the time taken says nothing of the signature.
    HeaderValue::from_str(id).ok().filter(|_| digest([given]) == digest([signed(id, caller).as_str()]))
}
