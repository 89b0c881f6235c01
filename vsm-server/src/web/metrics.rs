//! `/metrics` and `/healthz`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::time::timeout;
use vsm_engine::engine::{Engine, Observation};

use super::{Problem, Site};

const TIME_FOR_THE_STORE: Duration = Duration::from_secs(3);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Counters<const LABELS: usize> = Family<[(&'static str, String); LABELS], Counter>;

pub(super) struct Metrics {
    registry: Registry,
    steps: Counters<3>,
    refusals: Counters<3>,
    responses: Counters<1>,
}

impl Default for Metrics {
    fn default() -> Self {
        let (steps, refusals, responses) = (Counters::default(), Counters::default(), Counters::default());
        let mut registry = Registry::with_prefix("vsm");
        registry.register("steps", "Calls and timers, by how they ended", steps.clone());
        registry.register("refusals", "Refused steps, by why", refusals.clone());
        registry.register("http_responses", "HTTP responses", responses.clone());
        Self { registry, steps, refusals, responses }
    }
}

impl Metrics {
    pub fn watch(&self, engine: &Engine) {
        let (steps, refusals) = (self.steps.clone(), self.refusals.clone());
        engine.observe(move |Observation { machine, transition, outcome, code }| {
            let labels = |last| {
                [("machine", machine), ("transition", transition), last]
                    .map(|(name, value)| (name, value.to_owned()))
            };
            steps.get_or_create(&labels(("outcome", outcome))).inc();
            if !code.is_empty() {
                refusals.get_or_create(&labels(("code", code))).inc();
            }
        });
    }

    pub fn note_response(&self, status: StatusCode) {
        self.responses.get_or_create(&[("status", status.as_str().to_owned())]).inc();
    }
}

pub(super) async fn metrics(
    State(site): State<Arc<Site>>,
    request: Parts,
) -> Result<impl IntoResponse, Problem> {
    site.admit(&request).await?;
    let mut text = String::new();
    encode(&mut text, &site.metrics.registry)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}

/// Whether a load balancer should send calls here.
pub(super) async fn health(State(site): State<Arc<Site>>) -> (StatusCode, &'static str) {
    if site.engine.is_closing() {
        return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n");
    }
    match timeout(TIME_FOR_THE_STORE, site.engine.store.record("health")).await {
        Ok(Ok(_)) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the store is unavailable\n"),
    }
}
