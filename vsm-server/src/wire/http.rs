//! What goes on before and after `rmcp` handles an HTTP request.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Frame;
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, JSON_MIME_TYPE};
use vsm_bindings::mcp::lines::Outline;
use vsm_bindings::mcp::numbers;
use vsm_core::Json;

use super::read::read;
use super::{Call, WriteReceipt};

/// A stream of events, each in a frame of its own. The connection drops it when the client goes away.
struct EventStream {
    body: Body,
    receipt: Option<WriteReceipt>,
    has_given_answer: bool,
}

pub(crate) async fn exchange<Handled: Future<Output = Response>>(
    mut parts: Parts,
    mut body: Bytes,
    handle: impl FnOnce(Request) -> Handled,
) -> Response {
    let mut receipt = None;
    let is_json = |kind: &str| kind.trim_start().to_ascii_lowercase().starts_with(JSON_MIME_TYPE);
    if parts.method == Method::POST
        && parts.headers.get(CONTENT_TYPE).is_some_and(|it| it.to_str().is_ok_and(is_json))
    {
        match read(&body) {
            Ok(incoming) => {
                let (call, sender) = Call::new(incoming.arguments, None);
                parts.extensions.insert(call);
                (receipt, body) = (Some(sender), incoming.substitute.map_or(body, Bytes::from));
            }
            Err(unreadable) => {
                if let Some(failed) =
                    unreadable.as_failed_response().and_then(|it| serde_json::to_vec(&it).ok())
                {
                    handle(Request::from_parts(parts, failed.into())).await;
                }
                let reply = unreadable.reply().to_string();
                return (StatusCode::BAD_REQUEST, [(CONTENT_TYPE, JSON_MIME_TYPE)], reply).into_response();
            }
        }
    }
    let response = handle(Request::from_parts(parts, body.into())).await;
    // Every result comes as an event, but an error that has a status of its own does not.
    let has_type = |wanted: &str| response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == wanted);
    if has_type(EVENT_STREAM_MIME_TYPE) || (has_type(JSON_MIME_TYPE) && receipt.is_some()) {
        response.map(|body| Body::new(EventStream { body, receipt, has_given_answer: false }))
    } else {
        response
    }
}

impl HttpBody for EventStream {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        // The connection asks for more only when it has room, and so has taken the answer.
        if self.has_given_answer
            && let Some(receipt) = self.receipt.take()
        {
            receipt.confirm();
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        let unpack = |event: Bytes| {
            let is_answer = Outline::of(&event).has_outcome;
            self.has_given_answer |= is_answer;
            let mut event = numbers::unpack_text(String::from_utf8_lossy(&event).into_owned());
            if let Some(receipt) = self.receipt.as_ref().filter(|_| is_answer)
                && let Some((start, end)) = event.find('{').zip(event.rfind('}'))
                && let Some(rewritten) = receipt.rewritten(|| Json::parse(event.get(start..=end)?).ok())
            {
                event.replace_range(start..=end, &rewritten.to_string());
            }
            Bytes::from(event)
        };
        Poll::Ready(frame.map(|frame| Ok(frame?.map_data(unpack))))
    }
}
