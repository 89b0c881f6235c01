//! Reads a client's message. Nothing is mended, since the rules must judge what the agent sent.

use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, CallToolRequestMethod, CallToolRequestParams, ClientJsonRpcMessage, ClientRequest,
    JsonRpcMessage, JsonRpcVersion2_0, RequestId,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use vsm_bindings::mcp::lines::Outline;
use vsm_core::Json;

pub(super) struct Incoming {
    pub message: ClientJsonRpcMessage,
    pub arguments: Option<Json>,
    /// The text for `rmcp` to read, if it cannot read the client's.
    #[cfg_attr(not(feature = "web"), expect(dead_code, reason = "only HTTP passes text on"))]
    pub substitute: Option<String>,
}

pub(super) struct Unreadable {
    outline: Outline,
    error: ErrorData,
}

#[derive(Deserialize)]
struct Envelope<'t> {
    #[serde(borrow)]
    params: Params<'t>,
}

#[derive(Deserialize)]
struct Params<'t> {
    #[serde(borrow)]
    arguments: Option<&'t RawValue>,
}

pub(super) fn read(bytes: &[u8]) -> Result<Incoming, Box<Unreadable>> {
    parse(bytes).map_err(|error| Box::new(Unreadable { outline: Outline::of(bytes), error }))
}

fn parse(bytes: &[u8]) -> Result<Incoming, ErrorData> {
    let text = str::from_utf8(bytes).map_err(|error| unparsed("the message", &error))?;
    let text = text.trim_start_matches('\u{feff}');
    let written = serde_json::from_str::<Envelope>(text).ok().and_then(|it| it.params.arguments);
    let arguments = written.map(Json::from_raw).transpose();
    let arguments = arguments.map_err(|error| unparsed("the arguments", &error))?;
    let (message, substitute) = match (message_in(text), written.zip(arguments.as_ref())) {
        // A number may be too large for a double. The handler reads the exact arguments, and not these.
        (Err(_), Some((written, arguments))) => {
            let text = text.replacen(written.get(), &arguments.clone().into_serde().to_string(), 1);
            (serde_json::from_str(&text), Some(text))
        }
        (message, _) => (message, None),
    };
    let message = message.map_err(|error| match error.is_data() {
        true => ErrorData::invalid_request("this is not a JSON-RPC 2.0 message", None),
        false => unparsed("the message", &error),
    })?;
    Ok(Incoming { message, arguments, substitute })
}

/// Nearly every message is a tool call, and `rmcp` would copy it and try each other kind of request first.
fn message_in(text: &str) -> serde_json::Result<ClientJsonRpcMessage> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct ToolCall {
        #[serde(rename = "jsonrpc")]
        _version: JsonRpcVersion2_0,
        #[serde(rename = "method")]
        _method: CallToolRequestMethod,
        id: RequestId,
        params: CallToolRequestParams,
    }

    let Ok(ToolCall { id, params, .. }) = serde_json::from_str(text) else {
        return serde_json::from_str(text);
    };
    let mut request = CallToolRequest::new(params);
    if let Some(meta) = request.params.meta.take() {
        request.extensions.insert(meta);
    }
    Ok(JsonRpcMessage::request(ClientRequest::CallToolRequest(request), id))
}

fn unparsed(what: &str, error: &dyn std::error::Error) -> ErrorData {
    ErrorData::parse_error(format!("cannot read {what}, so nothing was done: {error}"), None)
}

impl Unreadable {
    pub fn too_long(outline: Outline, max_bytes: usize) -> Box<Self> {
        let message = format!("a message may have at most {max_bytes} bytes, so nothing was done");
        Box::new(Self { outline, error: ErrorData::invalid_request(message, None) })
    }

    /// The error for the client, under the id as it was written.
    pub fn reply(&self) -> Json {
        let error = serde_json::to_value(&self.error).unwrap_or_default();
        let id = self.outline.id.clone().filter(|_| !self.is_response()).map(|id| ("id", id));
        Json::object([("jsonrpc", "2.0".into())].into_iter().chain(id).chain([("error", error.into())]))
    }

    /// If the message answered a request of vsm's, an error that ends that request's wait.
    pub fn as_failed_response(&self) -> Option<ClientJsonRpcMessage> {
        let id = self.outline.id.as_ref().filter(|_| self.is_response())?;
        Some(JsonRpcMessage::error(self.error.clone(), Some(serde_json::from_str(&id.to_string()).ok()?)))
    }

    pub fn is_response(&self) -> bool {
        self.outline.has_outcome && !self.outline.has_method
    }
}
