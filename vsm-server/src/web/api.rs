//! Plain HTTP for programs in the role of `host`, or in one that a machine declares.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use vsm_core::Json;
use vsm_core::eval::RefusalCode;
use vsm_engine::driver::{CallInterview, Pending, PromptOptions};
use vsm_engine::engine::{self, Caller, Report};

use super::access::has_role;
use super::guard::single_header;
use super::{Problem, Site};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/pending", get(pending))
        .route("/instances/{instance}", get(status))
        .route("/instances/{instance}/{transition}", post(fire))
}

async fn status(
    State(site): State<Arc<Site>>,
    Path(instance): Path<String>,
    request: Parts,
) -> Result<Response, Problem> {
    let caller = admit(&site, &request).await?;
    Ok(respond(site.engine.status(&caller, &instance).await?))
}

/// The body holds the arguments.
async fn fire(
    State(site): State<Arc<Site>>,
    Path((instance, call)): Path<(String, String)>,
    request: Request,
) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let caller = admit(&site, &parts).await?;
    let arguments = read_arguments(&site.read_body(body, usize::MAX).await?)?;
    let (revision, request_id) = (read_revision(&parts)?, single_header(&parts.headers, IDEMPOTENCY_KEY)?);
    let request = engine::Request {
        arguments,
        revision,
        needs_revision: request_id.is_none(),
        request_id: request_id.map(str::to_owned),
        ..engine::Request::on(caller, instance, call)
    };
    // A program cannot agree to a `confirm`. The question is stored for a person.
    let options = PromptOptions { pages: Some(site.url.clone()), ..PromptOptions::default() };
    Ok(respond(CallInterview::new(&site.engine, request, options).unattended().await?))
}

/// What waits for the caller's roles. A provider's callback finds its instance here, by the `url`.
async fn pending(State(site): State<Arc<Site>>, request: Parts) -> Result<Response, Problem> {
    let caller = admit(&site, &request).await?;
    let all = site.engine.pending(&caller).await?;
    Ok(axum::Json(Json::array(all.iter().map(Pending::to_json))).into_response())
}

async fn admit(site: &Site, request: &Parts) -> Result<Caller, Problem> {
    let caller = site.admit(request).await?;
    if caller.roles.is_empty() || has_role(&caller, "agent") || has_role(&caller, "user") {
        return Err(site
            .forbid("this needs a token from `[auth]` for `host` or another role that is not the client's"));
    }
    Ok(caller)
}

fn read_arguments(body: &[u8]) -> Result<Json, Problem> {
    let bad = |why: String| Problem::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {why}"));
    match str::from_utf8(body).map_err(|error| bad(error.to_string()))?.trim_start_matches('\u{feff}').trim()
    {
        "" => Ok(Json::Null),
        text => Json::parse(text).map_err(|error| bad(error.to_string())),
    }
}

fn read_revision(request: &Parts) -> Result<Option<i64>, Problem> {
    let Some(query) = request.uri.query().filter(|query| !query.is_empty()) else { return Ok(None) };
    let revision = query.strip_prefix("revision=").and_then(|number| number.parse().ok());
    let help = "the query may only be `revision=NUMBER`; arguments go in the body";
    revision.map(Some).ok_or_else(|| Problem::new(StatusCode::BAD_REQUEST, help))
}

fn respond(report: Report) -> Response {
    let status = match report.code() {
        _ if report.is_ok() => StatusCode::OK,
        Some(RefusalCode::UnknownInstance | RefusalCode::UnknownCall) => StatusCode::NOT_FOUND,
        Some(RefusalCode::WrongRole) => StatusCode::FORBIDDEN,
        Some(RefusalCode::BadInput) => StatusCode::BAD_REQUEST,
        // Senders of webhooks try again after these.
        Some(RefusalCode::Busy | RefusalCode::HostError | RefusalCode::NeedsMigration) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        _ => StatusCode::CONFLICT,
    };
    (status, [(header::CONTENT_TYPE, "application/json")], report.into_json().to_string()).into_response()
}
