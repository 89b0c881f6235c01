//! Whose a request is, and whether they have made too many.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Json;
use axum::extract::{ConnectInfo, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use serde_json::json;
use vsm_core::script::DEFAULT_CALLER;
use vsm_engine::digest::digest;
use vsm_engine::engine::Caller;

use super::guard::single_header;
use super::jwt::Rejection;
use super::{Credential, MCP_PATH, Problem, Site};

const REQUESTS_BETWEEN_SWEEPS: u32 = 4096;

pub(super) struct Limiter {
    allowances: DefaultKeyedRateLimiter<Account>,
    requests: AtomicU32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Account {
    /// An agent that runs wild does not use up the allowance of its person.
    Caller {
        name: String,
        is_agent: bool,
    },
    Stranger(Option<IpAddr>),
}

impl Site {
    /// The caller of a request that is not a page's. Without `[auth]`, that is the local agent.
    pub(super) async fn admit(&self, request: &Parts) -> Result<Caller, Problem> {
        let found = match bearer(request)? {
            _ if let Some(sign_in) = &self.settings.sign_in => sign_in(request).ok_or_else(|| {
                self.challenge(StatusCode::UNAUTHORIZED, None, "the caller is not known here")
            }),
            token if !self.has_auth() => self.admit_local(request, token),
            Some(token) => self.identify(token).await.map(|credential| credential.caller),
            None => Err(self.challenge(StatusCode::UNAUTHORIZED, None, "send `Authorization: Bearer TOKEN`")),
        };
        self.limiter.charge(found.as_ref().map_or_else(|_| Account::stranger(request), Account::of))?;
        found
    }

    /// The secret may end the path or be the bearer token.
    fn admit_local(&self, request: &Parts, token: Option<&str>) -> Result<Caller, Problem> {
        let mut given = request.uri.path().strip_prefix("/mcp/").into_iter().chain(token);
        // Digests are compared, so that the time taken says nothing of the secret.
        if self.url_secret.as_deref().is_none_or(|secret| given.any(|it| digest([it]) == digest([secret]))) {
            return Ok(Caller::agent(DEFAULT_CALLER));
        }
        // Not 401, which would send an MCP client to look for an authorization server.
        let message = "the secret is missing or wrong; use the whole address that `vsm serve` printed";
        Err(Problem::new(StatusCode::FORBIDDEN, message))
    }

    pub(super) async fn identify(&self, token: &str) -> Result<Credential, Problem> {
        let fingerprint = digest([token]);
        if let Some(caller) = self.settings.holder_of(&fingerprint).cloned() {
            return Ok(Credential { caller, expires_at: None, fingerprint: Some(fingerprint) });
        }
        let verified = match self.settings.issuer() {
            Some(issuer) => issuer.verify(token, &self.mcp_url()).await,
            None => Err(Rejection::Invalid("the token is not known here")),
        };
        verified.map_err(|rejection| match rejection {
            Rejection::Invalid(why) => self.challenge(StatusCode::UNAUTHORIZED, Some("invalid_token"), why),
            Rejection::NoRole => self.forbid("the token gives no role here"),
            Rejection::NoKeys => Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the issuer's keys cannot be fetched; try again later",
            ),
        })
    }

    pub(super) fn forbid(&self, message: &str) -> Problem {
        self.challenge(StatusCode::FORBIDDEN, Some("insufficient_scope"), message)
    }

    /// RFC 6750, with the pointer of RFC 9728 from which an MCP client finds out where to get a token.
    fn challenge(&self, status: StatusCode, error: Option<&str>, message: &str) -> Problem {
        let mut challenge = "Bearer realm=\"vsm\"".to_owned();
        if let Some(error) = error {
            challenge += &format!(", error=\"{error}\"");
        }
        if let Some(issuer) = self.settings.issuer() {
            challenge += &format!(
                ", resource_metadata=\"{}/.well-known/oauth-protected-resource{MCP_PATH}\"",
                self.url
            );
            if let Some(scope) = issuer.agent_scope() {
                challenge += &format!(", scope={scope:?}");
            }
        }
        Problem::new(status, message).with_header(header::WWW_AUTHENTICATE, challenge)
    }
}

pub(super) async fn metadata(State(site): State<Arc<Site>>) -> Result<Json<serde_json::Value>, Problem> {
    let Some(issuer) = site.settings.issuer() else {
        return Err(Problem::new(StatusCode::NOT_FOUND, "this server has no `[auth.jwt]`"));
    };
    let mut metadata = json!({
        "resource": site.mcp_url(),
        "resource_name": "vsm",
        "authorization_servers": [issuer.name],
        "bearer_methods_supported": ["header"],
    });
    // Clients ask for every scope that is listed, so those of other roles are not.
    if let Some(scope) = issuer.agent_scope() {
        metadata["scopes_supported"] = json!([scope]);
    }
    Ok(Json(metadata))
}

pub(super) fn bearer(request: &Parts) -> Result<Option<&str>, Problem> {
    let words =
        single_header(&request.headers, header::AUTHORIZATION)?.and_then(|value| value.split_once(' '));
    Ok(words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim()))
}

pub(super) fn has_role(caller: &Caller, role: &str) -> bool {
    caller.roles.iter().any(|held| held == role)
}

impl Account {
    pub fn of(caller: &Caller) -> Self {
        Self::Caller { name: caller.name.clone(), is_agent: has_role(caller, "agent") }
    }

    pub fn stranger(request: &Parts) -> Self {
        Self::Stranger(request.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip()))
    }
}

impl Limiter {
    pub fn new(per_minute: NonZeroU32) -> Self {
        Self { allowances: RateLimiter::keyed(Quota::per_minute(per_minute)), requests: AtomicU32::new(1) }
    }

    pub fn charge(&self, account: Account) -> Result<(), Problem> {
        if self.requests.fetch_add(1, Ordering::Relaxed).is_multiple_of(REQUESTS_BETWEEN_SWEEPS) {
            self.allowances.retain_recent();
        }
        self.allowances.check_key(&account).map_err(|not_until| {
            let seconds = not_until.wait_time_from(self.allowances.clock().now()).as_secs() + 1;
            Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("too many requests; try again in {seconds} s"),
            )
            .with_header(header::RETRY_AFTER, seconds.to_string())
        })
    }
}
