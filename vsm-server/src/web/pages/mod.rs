//! The inbox: where a person sees what waits for them, and answers.
//!
//! The pages have no script. No `GET` takes a step, and every `POST` carries a token of its session.

mod answering;
mod fields;
mod inbox;
mod instance;
mod layout;
mod session;
mod sign_in;

use std::sync::Arc;

pub(super) use answering::Unfinished;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
pub use sign_in::sign_in_code;

use self::fields::FormData;
use self::layout::Page;
use self::session::Session;
use super::access::Account;
use super::{Problem, Site};

pub(super) const INBOX: &str = "/inbox";
const POLICY: &str =
    "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

/// A request from someone who is signed in.
#[derive(Clone)]
struct Visit {
    session: Session,
    /// Empty for a `GET`.
    submitted: FormData,
}

pub(super) fn routes(site: &Arc<Site>) -> Router<Arc<Site>> {
    let style = async || ([(header::CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"));
    Router::new()
        .route(INBOX, get(inbox::show))
        .route("/inbox/sign-out", post(sign_in::sign_out))
        .route("/inbox/{id}", get(answering::show).post(answering::answer))
        .route_layer(from_fn_with_state(site.clone(), require_session))
        .route("/inbox/sign-in", get(sign_in::show).post(sign_in::sign_in))
        .route("/inbox/style.css", get(style))
        .route("/inbox/", get(Redirect::to(INBOX)))
        .route("/", get(Redirect::to(INBOX)))
        .layer(axum::middleware::from_fn(protect))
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
    parts.extensions.insert(Visit { session, submitted });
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
