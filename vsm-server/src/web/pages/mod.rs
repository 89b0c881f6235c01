//! The inbox: where a person sees what waits for them, and answers.
//!
//! No `GET` takes a step. Every `POST` carries a token of its session, and redirects to a page that says what came of it.
//! The only script keeps the list up to date, and all else works without it.

mod answering;
mod fields;
mod history;
mod instance;
mod layout;
mod linked;
mod list;
mod operator;
mod outcome;
mod rounds;
mod sent;
mod session;
mod sign_in;
mod values;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
pub(super) use rounds::Unfinished;
pub use sign_in::sign_in_code;

use self::fields::FormData;
use self::layout::Page;
use self::session::Session;
use super::access::Account;
use super::{Problem, Site};

pub(super) const INBOX: &str = "/inbox";
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; \
    form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

/// A request from someone who is signed in.
#[derive(Clone)]
struct Visit {
    session: Session,
    /// Empty for a `GET`.
    submitted: FormData,
    query: FormData,
}

pub(super) fn routes(site: &Arc<Site>) -> Router<Arc<Site>> {
    let signing = Router::new()
        .route("/inbox/sign-out", post(sign_in::sign_out))
        .route_layer(from_fn_with_state(site.clone(), require_session))
        .route("/inbox/sign-in", get(sign_in::show).post(sign_in::sign_in))
        .route("/", get(Redirect::to(INBOX)))
        .route_layer(axum::middleware::from_fn(protect));
    mounted_routes(site).merge(signing)
}

/// Without signing in and out.
pub(super) fn mounted_routes(site: &Arc<Site>) -> Router<Arc<Site>> {
    let script =
        async || ([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], include_str!("live.js"));
    Router::new()
        .route(INBOX, get(list::show))
        .route(operator::PATH, get(operator::show).post(operator::resolve))
        .route("/inbox/{id}", get(answering::show).post(answering::answer))
        .route_layer(from_fn_with_state(site.clone(), require_session))
        .route("/inbox/live.js", get(script))
        .route("/inbox/", get(Redirect::to(INBOX)))
        .route_layer(axum::middleware::from_fn(protect))
        .merge(link_routes(site))
}

/// What a tool needs to ask by a link.
pub(super) fn link_routes(site: &Arc<Site>) -> Router<Arc<Site>> {
    let style = async || ([(header::CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"));
    Router::new()
        .route("/inbox/ask/{id}", get(linked::show).post(linked::answer))
        .route_layer(from_fn_with_state(site.clone(), require_session))
        .route("/inbox/style.css", get(style))
        .route_layer(axum::middleware::from_fn(protect))
}

async fn protect(request: Request, next: Next) -> Response {
    // Another port of the same host counts as the same site, and so is sent the cookie.
    let sender = request.headers().get("sec-fetch-site");
    let is_foreign = sender.is_some_and(|sender| sender != "same-origin" && sender != "none");
    let mut response = if is_foreign && request.method() == Method::POST {
        Page::from(Problem::new(StatusCode::FORBIDDEN, "that form was sent from another site"))
            .into_response()
    } else {
        next.run(request).await
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        // With `no-referrer`, a form's `Origin` would be `null`.
        (header::REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn require_session(
    State(site): State<Arc<Site>>,
    request: Request,
    next: Next,
) -> Result<Response, Page> {
    let (mut parts, body) = request.into_parts();
    let Some(session) = admit(&site, &parts).await? else {
        if parts.method == Method::POST {
            let is_page = parts.uri.path() != "/inbox/sign-out";
            return Ok(
                Redirect::to(if is_page { parts.uri.path() } else { "/inbox/sign-in" }).into_response()
            );
        }
        return Err(sign_in::page(&site, parts.uri.path(), None, None));
    };
    let mut submitted = FormData::default();
    if parts.method == Method::POST {
        submitted = FormData::read(&site.read_body(body, usize::MAX).await?);
        if !session.has_issued(submitted.get("csrf").unwrap_or_default()) {
            let message = "that form is not from this session, so nothing has changed; open the page again";
            return Err(Problem::new(StatusCode::FORBIDDEN, message).into());
        }
    }
    let query = FormData::read(parts.uri.query().unwrap_or_default().as_bytes());
    parts.extensions.insert(Visit { session, submitted, query });
    Ok(next.run(Request::from_parts(parts, Default::default())).await)
}

async fn admit(site: &Site, request: &Parts) -> Result<Option<Session>, Problem> {
    let found = Session::of(site, request).await;
    site.limiter.charge(match &found {
        Ok(Some(session)) => Account::of(&session.person),
        _ => Account::stranger(request),
    })?;
    found
}
