//! Reads a server's message. What is slightly broken is mended, and what cannot be read fails its call.

use std::borrow::Cow;
use std::error::Error;
use std::sync::LazyLock;

use rmcp::ErrorData;
use rmcp::model::{ErrorCode, RequestId, ServerJsonRpcMessage as Message, ServerResult};
use serde::Deserialize;
use serde_json::{Value, json};
use vsm_core::Json;

use super::lines::{Line, Outline};
use super::numbers;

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

fn parse(text: &str) -> Result<Message, Box<dyn Error>> {
    #[derive(Deserialize)]
    struct Response {
        result: Structured,
    }
    #[derive(Deserialize)]
    struct Structured {
        #[serde(rename = "structuredContent")]
        content: Json,
    }

    let mut message = match serde_json::from_str(text) {
        Ok(message) => message,
        // A number may be too large for a double.
        Err(_) => serde_json::from_str(&Json::parse(text)?.into_serde().to_string())?,
    };
    if let Message::Response(response) = &mut message
        && let ServerResult::CallToolResult(result) = &mut response.result
        && let Some(content) = &mut result.structured_content
    {
        *content = numbers::pack(&serde_json::from_str::<Response>(text)?.result.content);
    }
    Ok(message)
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
