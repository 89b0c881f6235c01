//! Reads a server's message. What is slightly broken is mended, and what cannot be read fails its call.

use std::borrow::Cow;
use std::error::Error;
use std::sync::LazyLock;

use rmcp::model::{
    CustomRequest, CustomResult, ErrorCode, JsonRpcVersion2_0, RequestId, ServerJsonRpcMessage as Message,
    ServerRequest, ServerResult,
};
use rmcp::{ErrorData, ServiceError};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use vsm_core::Json;

use super::client::Ability;
use super::lines::{Line, Outline};
use super::numbers;

const AS_TEXT: &str = "vsm/text";

/// The `data` of the errors that vsm makes up, which no server can guess.
static OWN_ERROR: LazyLock<Value> = LazyLock::new(|| uuid::Uuid::new_v4().to_string().into());

/// Why an answer could not be read. It reaches the waiting call in the form of a JSON-RPC error.
#[derive(Clone)]
pub(super) enum Unreadable {
    TooLong,
    /// The reason may quote the server.
    Malformed(String),
}

impl Unreadable {
    pub fn answer_to(self, id: RequestId) -> Message {
        let data = Some(OWN_ERROR.clone());
        let error = match self {
            Self::TooLong => ErrorData::internal_error("the answer is too long", data),
            Self::Malformed(reason) => ErrorData::parse_error(reason, data),
        };
        Message::error(error, Some(id))
    }

    /// `None` if the error is the server's own.
    pub fn of(error: &ErrorData) -> Option<Self> {
        (error.data.as_ref() == Some(&*OWN_ERROR)).then(|| match error.code {
            ErrorCode::PARSE_ERROR => Self::Malformed(error.message.to_string()),
            _ => Self::TooLong,
        })
    }
}

/// `None` for a line that is no message, such as a banner. It fails for an answer that names no call.
pub(super) fn decode(line: Line) -> Result<Option<Message>, Unreadable> {
    let (outline, problem) = match line {
        Line::TooLong(outline) => (outline, Unreadable::TooLong),
        Line::Whole(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            let text = text.trim_start_matches('\u{feff}').trim();
            // A server may print something without a line end before its message, or put the message in a batch.
            let Some((before, _)) = text.split_once('{') else { return Ok(None) };
            let text = text[before.len()..].trim_end_matches(|last| last == ']' && before.ends_with('['));
            if text == "{" && before.is_empty() {
                return Err(Unreadable::Malformed("a message must be on one line".to_owned()));
            }
            match parse(&without_lone_surrogates(text)) {
                Ok(Message::Error(it)) if it.id.is_none() => {
                    return Err(Unreadable::Malformed(it.error.message.into_owned()));
                }
                Ok(message) => return Ok(Some(message)),
                Err(error) => (Outline::of(text.as_bytes()), Unreadable::Malformed(error.to_string())),
            }
        }
    };
    match outline.id.as_ref().and_then(|id| serde_json::from_str::<RequestId>(&id.to_string()).ok()) {
        // `rmcp` answers an unknown method with an error, so the server does not wait either.
        Some(id) if outline.has_method => {
            Ok(serde_json::from_value(json!({"jsonrpc": "2.0", "id": id, "method": "unreadable"})).ok())
        }
        Some(id) if outline.has_outcome || outline.has_version => Ok(Some(problem.answer_to(id))),
        None if (outline.has_outcome || (outline.has_version && !outline.has_method)) && outline.is_cut() => {
            Err(problem)
        }
        _ => Ok(None),
    }
}

/// rmcp's types drop what they do not know, and round numbers. So a result or a question travels through it as text.
fn parse(text: &str) -> Result<Message, Box<dyn Error>> {
    #[derive(Deserialize)]
    struct Parts<'t> {
        #[serde(borrow)]
        result: Option<&'t RawValue>,
        #[serde(borrow)]
        params: Option<&'t RawValue>,
        error: Option<Json>,
    }

    if let Some(message) = tool_result(text) {
        return Ok(message);
    }
    let mut message = match serde_json::from_str(text) {
        Ok(message) => message,
        // A number may be too large for a double.
        Err(_) => serde_json::from_str(&Json::parse(text)?.into_serde().to_string())?,
    };
    let parts = || serde_json::from_str::<Parts>(text);
    match &mut message {
        Message::Response(response) => match response.result {
            ServerResult::InitializeResult(_)
            | ServerResult::DiscoverResult(_)
            | ServerResult::ListToolsResult(_) => {}
            _ => {
                response.result = as_text(parts()?.result);
            }
        },
        Message::Request(received)
            if Ability::for_request(received.request.method(), &Json::Null).is_some() =>
        {
            let params = json!({"method": received.request.method(), AS_TEXT: parts()?.params.map_or("{}", RawValue::get)});
            received.request = ServerRequest::CustomRequest(CustomRequest::new(AS_TEXT, Some(params)));
        }
        Message::Error(failure) => {
            failure.error.data = parts()?.error.and_then(|error| error.get("data").map(numbers::pack));
        }
        _ => {}
    }
    Ok(message)
}

/// Nearly every message is one, and `rmcp` would copy it and try each other kind of result first.
fn tool_result(text: &str) -> Option<Message> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Response<'t> {
        #[serde(rename = "jsonrpc")]
        _version: JsonRpcVersion2_0,
        id: RequestId,
        #[serde(borrow)]
        result: &'t RawValue,
    }
    #[derive(Deserialize)]
    struct OfTool {
        #[serde(rename = "content")]
        _content: IgnoredAny,
    }

    let Response { id, result, .. } = serde_json::from_str(text).ok()?;
    serde_json::from_str::<OfTool>(result.get()).ok().map(|_| Message::response(as_text(Some(result)), id))
}

fn as_text(result: Option<&RawValue>) -> ServerResult {
    ServerResult::CustomResult(CustomResult(json!({AS_TEXT: result.map(RawValue::get)})))
}

/// A result as the server wrote it.
pub(super) fn result(result: ServerResult) -> Result<Json, ServiceError> {
    let result = match result {
        ServerResult::CustomResult(CustomResult(wrapped)) => unwrap(&wrapped),
        typed => serde_json::to_value(typed).ok().map(Json::from),
    };
    result.filter(|result| matches!(result, Json::Object(_))).ok_or(ServiceError::UnexpectedResponse)
}

/// The method and parameters of a question, as the server wrote them.
pub(super) fn question(request: &ServerRequest) -> Option<(String, Json)> {
    let ServerRequest::CustomRequest(CustomRequest { params: Some(wrapped), .. }) = request else {
        return None;
    };
    Some((wrapped.get("method")?.as_str()?.to_owned(), unwrap(wrapped)?))
}

fn unwrap(wrapped: &Value) -> Option<Json> {
    let text = wrapped.get(AS_TEXT)?.as_str()?;
    Json::parse(text).ok().or_else(|| serde_json::from_str::<Value>(text).ok().map(Json::from))
}

/// JavaScript writes half of a surrogate pair when it cuts a text in the middle of an emoji.
fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    let unit_at = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::Borrowed(text), 0);
    for (at, _) in text.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match unit_at(at) {
            Some(0xD800..=0xDBFF) if matches!(unit_at(at + 6), Some(0xDC00..=0xDFFF)) => next = at + 12,
            Some(0xD800..=0xDFFF) => mended.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    mended
}
