//! The HTTP requests to a remote server.
//!
//! `rmcp` runs the protocol above these. Its own client would round numbers, drop a message that it cannot
//! parse, and hide the status of a refusal.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::stream::{self, BoxStream, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::http_header::{
    EVENT_STREAM_MIME_TYPE, HEADER_LAST_EVENT_ID, HEADER_SESSION_ID, JSON_MIME_TYPE,
};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
};
use sse_stream::Sse;
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;

use super::decode::{Unreadable, decode};
use super::failure::Failure;
use super::lines::{Line, LineReader};
use super::numbers;
use crate::callers::CallerValues;
use crate::http::{Endpoint, root_cause};
use crate::{Cause, RetryAfter};

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type Outcome<T> = Result<T, StreamableHttpError<Failure>>;

/// A remote server, as all sessions share it.
pub(crate) struct Remote {
    endpoint: Endpoint,
    pub(super) per_caller: CallerValues,
    pub(super) url: Url,
    pub(super) retry_after: RetryAfter,
}

#[derive(Clone)]
pub(super) struct Client {
    pub remote: Arc<Remote>,
    /// Those of the session's caller.
    pub headers: HeaderMap,
    pub max_bytes: Arc<AtomicUsize>,
}

impl Remote {
    pub fn new(endpoint: Endpoint, url: Url, per_caller: CallerValues) -> Arc<Self> {
        Arc::new(Self { endpoint, per_caller, url, retry_after: RetryAfter::default() })
    }

    fn request(&self, method: Method, session: Option<&str>, headers: Headers) -> RequestBuilder {
        let mut request = self.endpoint.client.request(method, self.url.clone());
        request = request.headers(self.endpoint.headers.clone());
        for (name, value) in headers {
            // A header may repeat an argument.
            let text = String::from_utf8_lossy(value.as_bytes()).into_owned();
            request = request.header(name, numbers::unpack_text(text));
        }
        if let Some(session) = session {
            request = request.header(HEADER_SESSION_ID, session);
        }
        request.header(ACCEPT, format!("{EVENT_STREAM_MIME_TYPE}, {JSON_MIME_TYPE}"))
    }

    async fn send(&self, request: RequestBuilder) -> Outcome<Response> {
        if let Some(seconds) = self.retry_after.seconds_left() {
            return Err(StreamableHttpError::Client(Failure::paused(seconds)));
        }
        let response = request.send().await.map_err(lost)?;
        if let Some(pause) =
            header(&response, RETRY_AFTER.as_str()).filter(|_| !response.status().is_success())
        {
            self.retry_after.note(pause);
        }
        Ok(response)
    }
}

impl Client {
    fn request(&self, method: Method, session: Option<&str>, headers: Headers) -> RequestBuilder {
        self.remote.request(method, session, headers).headers(self.headers.clone())
    }

    /// `None` if it is too long.
    async fn body(&self, mut response: Response) -> Outcome<Option<Vec<u8>>> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if body.len() + chunk.len() > self.max_bytes.load(Ordering::Relaxed) {
                return Ok(None);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Some(body))
    }

    /// `id` is the request that the stream answers, if that is known.
    fn events(&self, response: Response, id: Option<RequestId>) -> Events {
        let body = StreamReader::new(Box::pin(response.bytes_stream().map_err(io::Error::other)));
        let state = (LineReader::new(body, self.max_bytes.clone()), self.max_bytes.clone(), id);
        Box::pin(stream::unfold(state, |(mut lines, max_bytes, id)| async move {
            let (mut event, decoded) = next_event(&mut lines, &max_bytes).await?;
            let message = decoded.unwrap_or_else(|problem| Some(problem.answer_to(id.clone()?)));
            event.data = message.and_then(|message| serde_json::to_string(&message).ok());
            Some((Ok(event), (lines, max_bytes, id)))
        }))
    }

    /// What a status other than success means. It may come with the server's own error for the request `id`.
    async fn refusal(&self, response: Response, id: Option<RequestId>, has_session: bool) -> Outcome<Posted> {
        let status = response.status();
        let body = self.body(response).await.ok().flatten().unwrap_or_default();
        let text = String::from_utf8_lossy(&body).trim().to_owned();
        let answered = Cause::quoting(format!("answered {status}"), &text);
        let ended = || Failure::not_sent(Cause::quoting("has ended the session", &text));
        let failure = match (status.as_u16(), decode(Line::Whole(body))) {
            (401 | 403, _) => Failure::not_sent(answered),
            (413 | 429, _) => Failure { keeps_session: true, ..Failure::not_sent(answered) },
            (404, _) if has_session => ended(),
            (_, Ok(Some(JsonRpcMessage::Error(it))))
                if id.is_some() && (it.id == id || !has_session && status.is_client_error()) =>
            {
                return Ok(Posted::Json(JsonRpcMessage::error(it.error, id), None));
            }
            // Many servers say this in place of the 404 that the protocol asks for.
            (400, _) if has_session && text.to_lowercase().contains("no valid session") => ended(),
            _ => Failure::unknown(answered),
        };
        Err(StreamableHttpError::Client(failure))
    }
}

impl StreamableHttpClient for Client {
    type Error = Failure;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<Posted> {
        let id =
            if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        let request = self.request(Method::POST, session.as_deref(), headers);
        let body = numbers::unpack_text(serde_json::to_string(&message)?);
        let response = self.remote.send(request.header(CONTENT_TYPE, JSON_MIME_TYPE).body(body)).await?;
        if !response.status().is_success() {
            return self.refusal(response, id, session.is_some()).await;
        }
        let Some(id) = id else { return Ok(Posted::Accepted) };
        let session = header(&response, HEADER_SESSION_ID).map(str::to_owned);
        if is_event_stream(&response) {
            return Ok(Posted::Sse(self.events(response, Some(id)), session));
        }
        let decoded =
            self.body(response).await?.ok_or(Unreadable::TooLong).and_then(|it| decode(Line::Whole(it)));
        let answer = match decoded {
            Ok(Some(JsonRpcMessage::Response(it))) if it.id.to_string() == id.to_string() => {
                JsonRpcMessage::response(it.result, id)
            }
            Ok(Some(JsonRpcMessage::Error(it))) => JsonRpcMessage::error(it.error, Some(id)),
            Ok(_) => Unreadable::Malformed("it is no JSON-RPC response to the call".to_owned()).answer_to(id),
            Err(problem) => problem.answer_to(id),
        };
        Ok(Posted::Json(answer, session))
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        id: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<()> {
        // A server that does not hear of it ends the session by itself.
        self.remote.send(self.request(Method::DELETE, Some(&id), headers)).await.ok();
        Ok(())
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<Events> {
        let mut request = self.request(Method::GET, session.as_deref(), headers);
        if let Some(id) = last_event {
            request = request.header(HEADER_LAST_EVENT_ID, id);
        }
        let response = self.remote.send(request).await?;
        match response.status() {
            status if status.is_success() && is_event_stream(&response) => Ok(self.events(response, None)),
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(StreamableHttpError::Client(Failure::unknown(format!("answered {status}"))))
            }
            // `rmcp` stops trying, and a call that waits on this stream ends as unknown.
            _ => Err(StreamableHttpError::ServerDoesNotSupportSse),
        }
    }
}

/// The next server-sent event, and the message in its data.
async fn next_event(
    lines: &mut LineReader<impl AsyncRead + Unpin>,
    max_bytes: &AtomicUsize,
) -> Option<(Sse, Result<Option<ServerJsonRpcMessage>, Unreadable>)> {
    let (mut event, mut data) = (Sse::default(), Vec::new());
    loop {
        let line = match lines.next().await? {
            Line::Whole(line) => line,
            too_long => return Some((event, decode(too_long))),
        };
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii_end();
        if line.is_empty() {
            return Some((event, decode(Line::Whole(data))));
        } else if let Some(more) = line.strip_prefix(b"data:") {
            if data.len() + more.len() > max_bytes.load(Ordering::Relaxed) {
                return Some((event, Err(Unreadable::TooLong)));
            }
            data.extend_from_slice(more);
            data.push(b'\n');
        } else {
            match String::from_utf8_lossy(line).split_once(':').map(|(name, value)| (name, value.trim())) {
                Some(("event", name)) => event.event = Some(name.to_owned()),
                Some(("id", id)) => event.id = Some(id.to_owned()),
                Some(("retry", milliseconds)) => event.retry = milliseconds.parse().ok(),
                _ => {}
            }
        }
    }
}

fn is_event_stream(response: &Response) -> bool {
    header(response, CONTENT_TYPE.as_str())
        .is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENT_STREAM_MIME_TYPE))
}

fn header<'r>(response: &'r Response, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

/// Leaves out the URL, which may hold a credential.
fn lost(error: reqwest::Error) -> StreamableHttpError<Failure> {
    let is_unsent = error.is_connect() || error.is_builder();
    let reason = root_cause(&error.without_url());
    StreamableHttpError::Client(if is_unsent {
        Failure::not_sent(Cause::quoting("cannot be reached", reason))
    } else {
        Failure::unknown(Cause::quoting("broke off the connection", reason))
    })
}
