//! Turns away requests that a browser was tricked into making, and bodies that are too large or too slow.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use tokio::time::timeout;
use url::Url;

use super::{MCP_PATH, Problem, Site};

const TIME_FOR_BODY: Duration = Duration::from_secs(60);
const TIME_TO_DISCARD: Duration = Duration::from_secs(5);

pub(super) async fn check(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match site.foreign_origin(&request) {
        Err(problem) => {
            discard(request.into_body());
            problem.into_response()
        }
        Ok(None) => next.run(request).await,
        Ok(Some(origin)) => with_cors(origin, request, next).await,
    };
    site.metrics.note_response(response.status());
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// CORS, for an MCP client that runs in a page of one of `allowed_origins`. Cookies are never shared.
async fn with_cors(origin: HeaderValue, request: Request, next: Next) -> Response {
    let mut response = if request.method() == Method::OPTIONS {
        let methods = [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE")];
        let asked = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS);
        let headers = asked.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone())]);
        (StatusCode::NO_CONTENT, methods, headers, ()).into_response()
    } else {
        next.run(request).await
    };
    let exposed = HeaderValue::from_static("Mcp-Session-Id, WWW-Authenticate, Retry-After");
    response.headers_mut().extend([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed),
        (header::VARY, header::ORIGIN.into()),
    ]);
    response
}

impl Site {
    /// The request's origin, if that is another site's and is allowed.
    fn foreign_origin(&self, request: &Request) -> Result<Option<HeaderValue>, Problem> {
        let forbidden = |message| Problem::new(StatusCode::FORBIDDEN, message);
        let host =
            single_header(request.headers(), header::HOST)?.and_then(|host| host.parse::<Authority>().ok());
        let host = host.filter(|host| !host.as_str().contains('@'));
        let Some(host) = host.filter(|host| self.is_own_host(&host.host().to_ascii_lowercase())) else {
            return Err(forbidden(
                "this server does not go by that `Host`; see `url` and `allowed_hosts` in `[http]`",
            ));
        };
        let Some(origin) = single_header(request.headers(), header::ORIGIN)? else { return Ok(None) };
        if self.is_own_origin(origin, &host) {
            return Ok(None);
        }
        let path = request.uri().path();
        let is_for_clients = path.starts_with(MCP_PATH) || path.starts_with("/.well-known/");
        if is_for_clients && self.settings.allowed_origins.iter().any(|allowed| allowed == origin) {
            return Ok(request.headers().get(header::ORIGIN).cloned());
        }
        Err(forbidden("requests from that `Origin` are not allowed; see `allowed_origins` in `[http]`"))
    }

    /// Against DNS rebinding: a domain's owner can point it at this server, which cannot be done with an IP address.
    fn is_own_host(&self, host: &str) -> bool {
        is_loopback(host)
            || self.settings.names().any(|name| name == host)
            || (self.has_auth() && ip_address(host).is_some())
    }

    fn is_own_origin(&self, origin: &str, host: &Authority) -> bool {
        let after_scheme = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
        let is_this_socket = |url: Url| {
            url.host_str().is_some_and(is_loopback)
                && url.port_or_known_default() == Some(self.address.port())
        };
        origin == self.url
            || after_scheme.is_some_and(|rest| host == rest)
            || origin.parse().is_ok_and(is_this_socket)
    }

    /// Routes call this once they know the caller, so that a stranger's body is never kept.
    pub(super) async fn read_body(&self, mut body: Body, most_bytes: usize) -> Result<Bytes, Problem> {
        let most_bytes = most_bytes.min(self.settings.max_body_bytes);
        let read = async {
            let mut bytes = Vec::new();
            while bytes.len() as u64 + body.size_hint().lower() <= most_bytes as u64 {
                let Some(frame) = body.frame().await else { return Ok(bytes.into()) };
                let frame =
                    frame.map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the body was cut short"))?;
                bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            }
            discard(body);
            Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("a body may have at most {most_bytes} bytes"),
            ))
        };
        let too_slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive");
        timeout(TIME_FOR_BODY, read).await.map_err(too_slow)?
    }
}

/// Closing a connection with data unread resets it, and the client would never see why it was refused.
fn discard(mut body: Body) {
    tokio::spawn(timeout(TIME_TO_DISCARD, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

/// A header that may be given once. Proxies differ in which of several they believe.
pub(super) fn single_header(headers: &HeaderMap, name: HeaderName) -> Result<Option<&str>, Problem> {
    let mut values = headers.get_all(&name).into_iter().map(HeaderValue::to_str);
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err(Problem::new(StatusCode::BAD_REQUEST, format!("`{name}` must be given once, in ASCII"))),
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    host == "localhost" || ip_address(host).is_some_and(|address| address.to_canonical().is_loopback())
}

fn ip_address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}
