//! What vsm's own transports know about a call beyond what `rmcp` passes on: its exact arguments, and whether
//! its answer reaches the client.
//!
//! On an embedder's transport, these functions know only what `rmcp` does.

#[cfg(feature = "web")]
pub(crate) mod http;
mod read;
mod stdio;

use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::CallToolRequestParams;
use rmcp::service::RequestContext;
pub use stdio::Stdio;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use vsm_core::Json;

/// It travels in a request's extensions.
#[derive(Clone)]
struct Call {
    arguments: Option<Arc<Json>>,
    is_written: watch::Receiver<bool>,
    input_ended: Option<CancellationToken>,
}

/// The transport's end of a [`Call`]. Dropping it unconfirmed says that the answer will never be written.
struct WriteReceipt(watch::Sender<bool>);

/// The arguments as the client wrote them, with every digit.
pub fn arguments(params: &CallToolRequestParams, context: &RequestContext<RoleServer>) -> Json {
    match Call::of(context).and_then(|call| call.arguments.as_deref()) {
        Some(exact) => exact.clone(),
        None => serde_json::Value::from(params.arguments.clone().unwrap_or_default()).into(),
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
        (Self { arguments: arguments.map(Arc::new), is_written, input_ended }, WriteReceipt(receipt))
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
        self.0.send_replace(true);
    }
}
