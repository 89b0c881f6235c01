//! A request that is turned away before it reaches the engine.

use axum::Json;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use vsm_engine::engine::Error;
use vsm_engine::store::StoreError;

pub(super) struct Problem {
    pub status: StatusCode,
    pub message: String,
    pub header: Option<(HeaderName, HeaderValue)>,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), header: None }
    }

    pub fn with_header(self, name: HeaderName, value: String) -> Self {
        Self { header: HeaderValue::try_from(value).ok().map(|value| (name, value)), ..self }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error.for_caller().message)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}

/// In the shape of OAuth's errors, which MCP clients show to their users.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let error = self.status.canonical_reason().unwrap_or("error").to_lowercase().replace(' ', "_");
        let body = Json(json!({"error": error, "error_description": self.message}));
        (self.status, self.header.map(|header| [header]), body).into_response()
    }
}
