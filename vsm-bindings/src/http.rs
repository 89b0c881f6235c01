//! The `http` binding: one request, never redirected and never repeated.

use std::error::Error;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, StatusCode, Url};
use tokio::time::{Instant, timeout_at};
use vsm_core::Json;

use super::callers::CallerValues;
use super::output::Captured;
use super::template::{Part, Placeholder, Template, plain_text};
use super::{Answer, Host, HostRequest, Limits, RetryAfter, StatusClass, Statuses};

const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);
/// Shorter than common servers keep an idle connection, so that they seldom close one as it is reused.
const MAX_IDLE_TIME: Duration = Duration::from_secs(1);

pub(crate) struct HttpHost {
    pub endpoint: Endpoint,
    pub per_caller: CallerValues,
    pub url: UrlTemplate,
    pub method: Method,
    pub statuses: Statuses,
    pub retry_after: Arc<RetryAfter>,
    pub limits: Limits,
}

/// A client for one server, and the headers to send it.
pub struct Endpoint {
    pub client: Client,
    pub headers: HeaderMap,
}

/// An address whose placeholders are all in its path and query, so that no argument can pick the server.
pub(crate) struct UrlTemplate {
    template: Template,
    origin: Url,
}

#[async_trait]
impl Host for HttpHost {
    async fn call(&self, request: &HostRequest<'_>) -> Answer {
        let has_body = ![Method::GET, Method::DELETE].contains(&self.method);
        let (url, headers) =
            match (self.url.fill(request, has_body), self.per_caller.headers_of(request.caller)) {
                (Ok(url), Ok(headers)) => (url, headers),
                (Err(reason), _) | (_, Err(reason)) => return Answer::not_sent(reason),
            };
        let deadline = Instant::now() + self.limits.timeout;
        if let Err(seconds) = self.retry_after.wait(deadline).await {
            return Answer::not_sent(format!("the server asked for a pause; try again in {seconds}s"));
        }
        match timeout_at(deadline, self.exchange((url, headers), has_body, request)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) if error.is_connect() || error.is_builder() => Answer::not_sent(format!(
                "cannot connect to the server: {}",
                root_cause(&error.without_url())
            )),
            Ok(Err(error)) => {
                Answer::unknown(format!("lost touch with the server: {}", root_cause(&error.without_url())))
            }
            Err(_) => Answer::unknown(self.limits.too_slow("the server")),
        }
    }
}

impl HttpHost {
    async fn exchange(
        &self,
        (url, headers): (Url, HeaderMap),
        has_body: bool,
        request: &HostRequest<'_>,
    ) -> reqwest::Result<Answer> {
        let mut message = self.endpoint.client.request(self.method.clone(), url);
        message = message.header(ACCEPT, "application/json, */*;q=0.5");
        if let Some(key) = request.idempotency_key {
            message = message.header("Idempotency-Key", key);
        }
        if has_body {
            message = message.header(CONTENT_TYPE, "application/json").body(request.arguments.to_string());
        }
        let mut response = message.headers(self.endpoint.headers.clone()).headers(headers).send().await?;
        let status = response.status();
        if [StatusCode::PAYLOAD_TOO_LARGE, StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE]
            .contains(&status)
            && let Some(header) = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok())
        {
            self.retry_after.note(header);
        }
        let (class, mut body) = (classify(status), Captured::new(self.limits.max_answer_bytes));
        while !body.is_cut() {
            match response.chunk().await {
                Ok(Some(chunk)) => body.push(&chunk),
                Err(error) if class == StatusClass::Success => return Err(error),
                // A server that turns a request away often hangs up early. Its status still counts.
                Ok(None) | Err(_) => break,
            }
        }
        let note = match self.retry_after.seconds_left() {
            _ if status.is_redirection() => ", and vsm follows no redirect".to_owned(),
            Some(seconds) if class == StatusClass::NotSent => format!("; try again in {seconds}s"),
            _ => String::new(),
        };
        let summary = format!("the server answered {status}{note}");
        let judged = self.statuses.judge(status.as_u16().into(), class, summary, &body.lossy_text());
        Ok(judged.unwrap_or_else(|| body.into_answer(request.result, &self.limits)))
    }
}

fn classify(status: StatusCode) -> StatusClass {
    match status.as_u16() {
        200..300 => StatusClass::Success,
        401 | 407 | 413 | 429 => StatusClass::NotSent,
        408 | 499 => StatusClass::Unknown,
        400..=501 => StatusClass::HostError,
        // From 502 on, it is usually a proxy that speaks, and it does not know what the host did.
        _ => StatusClass::Unknown,
    }
}

impl Endpoint {
    pub fn new(
        url: &Url,
        headers: HeaderMap,
        keeps_connections: bool,
        timeout: Duration,
    ) -> Result<Self, String> {
        let mut builder = Client::builder()
            .user_agent(concat!("vsm/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // Giving up on a connection first is what tells "never sent" from "no answer".
            .connect_timeout(MAX_CONNECT_TIME.min(timeout.mul_f32(0.9)))
            .pool_idle_timeout(MAX_IDLE_TIME)
            .tls_backend_preconfigured(tls(url).map_err(|error| format!("cannot set up TLS: {error}"))?);
        if !keeps_connections {
            builder = builder.pool_max_idle_per_host(0);
        }
        if leads_to_this_computer(url) {
            builder = builder.no_proxy();
        }
        let client =
            builder.build().map_err(|error| format!("cannot set up HTTP: {}", root_cause(&error)))?;
        Ok(Self { client, headers })
    }
}

impl UrlTemplate {
    pub fn new(template: Template) -> Result<Self, String> {
        let fixed = match template.parts.first() {
            Some(Part::Literal(text)) => text.as_str(),
            _ => "",
        };
        let authority_ends = fixed.split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '?']));
        if template.parts.len() > 1 && !authority_ends {
            return Err("an argument can go only in the path or the query, not in the server's name".into());
        }
        Ok(Self { origin: parse_url(fixed)?, template })
    }

    pub fn origin(&self) -> &Url {
        &self.origin
    }

    /// Without a body, the arguments that the address does not mention join its query.
    fn fill(&self, request: &HostRequest, has_body: bool) -> Result<Url, String> {
        let text = self.template.fill(request, vsm_core::show::percent_encoded);
        // No escape keeps `..` from climbing the path, and an empty segment names a whole collection.
        let plain = self.template.fill(request, |_| "x".to_owned());
        if odd_segments(&text) != odd_segments(&plain) {
            return Err("an argument that is empty, `.` or `..` cannot be part of a URL's path".to_owned());
        }
        let mut url = parse_url(&text)?;
        for (name, value) in request.arguments.members().iter().filter(|_| !has_body) {
            let is_mentioned = self.template.placeholders().any(
                |placeholder| matches!(placeholder, Placeholder::Argument(path) if path.first() == Some(name)),
            );
            let values = match value {
                _ if is_mentioned => &[],
                Json::Null => &[],
                Json::Array(items) => items.as_slice(),
                other => std::slice::from_ref(other),
            };
            for value in values {
                url.query_pairs_mut().append_pair(name, &plain_text(value));
            }
        }
        Ok(url)
    }
}

pub fn parse_url(text: &str) -> Result<Url, String> {
    if !["http://", "https://"].iter().any(|scheme| text.to_ascii_lowercase().starts_with(scheme)) {
        return Err("expected an address that begins with `http://` or `https://` and a server's name".into());
    }
    Url::parse(text).map_err(|error| format!("this is not a URL: {error}"))
}

/// The innermost error, which says what happened; the outer ones say only where.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

fn odd_segments(url: &str) -> usize {
    let before_query = url.split(['?', '#']).next().unwrap_or(url);
    before_query.split('/').filter(|segment| ["", ".", ".."].contains(segment)).count()
}

pub fn leads_to_this_computer(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    let address = host.parse().map(|address: IpAddr| address.to_canonical());
    address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
        || host == "localhost"
        || host.ends_with(".localhost")
}

fn tls(url: &Url) -> Result<rustls::ClientConfig, rustls::Error> {
    static SYSTEM_ROOTS: LazyLock<Arc<rustls::RootCertStore>> = LazyLock::new(|| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Arc::new(roots)
    });
    // Reading the system's roots slows start-up, and plain loopback never needs them.
    let is_plain = url.scheme() == "http" && leads_to_this_computer(url);
    let roots = if is_plain { Arc::new(rustls::RootCertStore::empty()) } else { Arc::clone(&SYSTEM_ROOTS) };
    #[expect(deprecated, reason = "the post-quantum provider adds minutes of C to every build")]
    let builder =
        rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}
