//! What vsm's own transports know about a call beyond what `rmcp` passes on: its exact arguments and result,
//! and whether its answer reaches the client.
//!
//! On an embedder's transport, these functions know only what `rmcp` does.

#[cfg(feature = "web")]
pub(crate) mod http;
mod read;
mod stdio;

use std::sync::{Arc, Mutex};

use rmcp::model::CallToolRequestParams;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde::de::DeserializeOwned;
pub use stdio::Stdio;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use vsm_core::Json;
use vsm_engine::lock;

/// It travels in a request's extensions.
#[derive(Clone)]
struct Call {
    arguments: Option<Arc<Json>>,
    result: Arc<Mutex<Option<Json>>>,
    is_written: watch::Receiver<bool>,
    input_ended: Option<CancellationToken>,
}

/// The transport's end of a [`Call`]. Dropping it unconfirmed says that the answer will never be written.
struct WriteReceipt {
    is_written: watch::Sender<bool>,
    result: Arc<Mutex<Option<Json>>>,
}

/// The arguments as the client wrote them, with every digit.
pub fn arguments(params: &CallToolRequestParams, context: &RequestContext<RoleServer>) -> Json {
    match Call::of(context).and_then(|call| call.arguments.as_deref()) {
        Some(exact) => exact.clone(),
        None => serde_json::Value::from(params.arguments.clone().unwrap_or_default()).into(),
    }
}

/// What a handler should return so that the client gets `result`, with every digit and every member that `rmcp` does
/// not know. vsm's transports write it in place of `stand_in`.
pub(crate) fn answer_with<T: DeserializeOwned>(
    result: Json,
    stand_in: T,
    context: &RequestContext<RoleServer>,
) -> Result<T, ErrorData> {
    match Call::of(context) {
        Some(call) => {
            *lock(&call.result) = Some(result);
            Ok(stand_in)
        }
        None => serde_json::from_value(result.into_serde()).map_err(|_| {
            ErrorData::internal_error("the server's result has a shape that cannot be passed on", None)
        }),
    }
}

/// With every digit, if the transport is vsm's own.
pub(crate) fn value(json: Json, context: &RequestContext<RoleServer>) -> serde_json::Value {
    if Call::of(context).is_some() { vsm_bindings::mcp::numbers::pack(&json) } else { json.into_serde() }
}

/// Ends when a client on stdio has closed its input.
pub(crate) async fn input_ended(context: &RequestContext<RoleServer>) {
    match Call::of(context).and_then(|call| call.input_ended.as_ref()) {
        Some(ended) => ended.cancelled().await,
        None => std::future::pending().await,
    }
}

/// Whether the client has cancelled the call, closed either pipe, or dropped the call's connection.
pub fn is_abandoned(context: &RequestContext<RoleServer>) -> bool {
    let is_cut_off = |call: &Call| {
        call.is_written.has_changed().is_err()
            || call.input_ended.as_ref().is_some_and(CancellationToken::is_cancelled)
    };
    context.ct.is_cancelled() || Call::of(context).is_some_and(is_cut_off)
}

/// Ends once the answer can no longer be sent. The end of the input is not enough, since a client may write
/// all its calls before it reads.
pub async fn abandoned(context: &RequestContext<RoleServer>) {
    tokio::select! {
        () = context.ct.cancelled() => {}
        false = written(context) => {}
    }
}

/// Tells, after the handler has returned, whether its answer was written out. Spawn it just before returning.
pub fn written(context: &RequestContext<RoleServer>) -> impl Future<Output = bool> + Send + use<> {
    let is_written = Call::of(context).map(|call| call.is_written.clone());
    let is_awaited = !context.ct.is_cancelled();
    async move {
        match is_written {
            Some(mut is_written) => is_written.wait_for(|is_written| *is_written).await.is_ok(),
            None => is_awaited,
        }
    }
}

impl Call {
    fn new(arguments: Option<Json>, input_ended: Option<CancellationToken>) -> (Self, WriteReceipt) {
        let (receipt, is_written) = watch::channel(false);
        let receipt = WriteReceipt { is_written: receipt, result: Arc::default() };
        (
            Self {
                arguments: arguments.map(Arc::new),
                result: receipt.result.clone(),
                is_written,
                input_ended,
            },
            receipt,
        )
    }

    fn of(context: &RequestContext<RoleServer>) -> Option<&Self> {
        #[cfg(feature = "web")]
        if let Some(parts) = context.extensions.get::<axum::http::request::Parts>() {
            return parts.extensions.get();
        }
        context.extensions.get()
    }
}

impl WriteReceipt {
    fn confirm(self) {
        self.is_written.send_replace(true);
    }

    /// The response with the handler's [own result](answer_with), if it gave one. What `rmcp` has added for the
    /// client's era is kept.
    fn rewritten(&self, response: impl FnOnce() -> Option<Json>) -> Option<Json> {
        const OF_THE_ERA: [&str; 3] = ["resultType", "ttlMs", "cacheScope"];
        let is_of_era = |(name, _): &(String, Json)| OF_THE_ERA.contains(&name.as_str());
        let (Json::Object(own), Json::Object(mut members)) = (lock(&self.result).take()?, response()?) else {
            return None;
        };
        let (_, Json::Object(result)) = members.iter_mut().find(|(name, _)| name == "result")? else {
            return None;
        };
        result.retain(is_of_era);
        result.extend(own.into_iter().filter(|member| !is_of_era(member)));
        Some(Json::Object(members))
    }
}
