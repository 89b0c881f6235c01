//! One call of a tool that asks questions, in either era of MCP.

use std::fmt;
use std::sync::Arc;

use rmcp::handler::server::common::FromContextPart;
use rmcp::handler::server::tool::{IntoCallToolResult, ToolCallContext};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, InputResponses, JsonObject, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
use tokio::sync::{OnceCell, oneshot};
use vsm_runtime::driver::Sealer;
use vsm_runtime::engine::wall_clock;
use vsm_runtime::mcp::Exchange;
use vsm_runtime::store::{MemoryStore, Store};

use super::{Ask, Toolbox, failure};
use crate::{Error, ErrorKind, Json};

pub(super) type Response = Result<CallToolResponse, ErrorData>;

/// The way to the person from inside a tool. Take it as the tool's first parameter, and [`run`](Self::run) it.
#[must_use]
pub struct Conversation {
    context: RequestContext<RoleServer>,
    tool: String,
    arguments: Option<JsonObject>,
    request_state: Option<String>,
    input_responses: Option<InputResponses>,
    toolbox: Option<Toolbox>,
}

/// What an [`Ask`] needs of the call that it is in.
pub(super) struct Line {
    pub exchange: Exchange,
    pub context: RequestContext<RoleServer>,
    /// How many of the exchange's notes this round has gone through.
    pub position: usize,
    /// Ends the call at once, with this response.
    pub interrupt: Option<oneshot::Sender<Response>>,
}

impl Conversation {
    /// For a handler that has no router.
    pub fn new(params: &CallToolRequestParams, context: &RequestContext<RoleServer>) -> Self {
        Self {
            context: context.clone(),
            tool: params.name.to_string(),
            arguments: params.arguments.clone(),
            request_state: params.request_state.clone(),
            input_responses: params.input_responses.clone(),
            toolbox: None,
        }
    }

    /// Ties the answers to the toolbox's caller, and lets them outlive a restart or reach another replica.
    /// Otherwise only this process accepts them.
    pub fn with(self, toolbox: &Toolbox) -> Self {
        Self { toolbox: Some(toolbox.clone()), ..self }
    }

    /// Runs the body of the tool, and gives its response. An error becomes a result with `isError`.
    ///
    /// A modern client answers a question by calling again. The body is then dropped where it waits, and run
    /// again from the top, with each earlier question answered at once. So ask first and act last.
    pub async fn run<T: IntoCallToolResult, Body: Future<Output = Result<T, Error>>>(
        self,
        body: impl FnOnce(Ask<'static>) -> Body,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut exchange = match self.exchange().await {
            Ok(exchange) => exchange,
            Err(error) => return error.into_call_tool_result(),
        };
        exchange.resume().await?;
        // The earlier answers came with it, and may hold a consent that has been acted on.
        if exchange.is_stale() {
            let message = "these answers have expired or been used; make the call again without them";
            return Error::new(ErrorKind::Unanswered, message).into_call_tool_result();
        }
        let (interrupt, interrupted) = oneshot::channel();
        let line = Line { exchange, context: self.context, position: 0, interrupt: Some(interrupt) };
        tokio::select! {
            biased;
            Ok(response) = interrupted => response,
            ended = body(Ask::on(line, self.toolbox.as_ref())) => ended.into_call_tool_result(),
        }
    }

    async fn exchange(&self) -> Result<Exchange, Error> {
        let (sealer, caller) = match &self.toolbox {
            Some(toolbox) => (Sealer::new(&toolbox.0.engine), Some(toolbox.caller(&self.context)?.0.name)),
            None => (sealer_of_this_process().await?, None),
        };
        let arguments = Json::from(serde_json::Value::from(self.arguments.clone().unwrap_or_default()));
        let binding = Json::array([caller.into(), self.tool.as_str().into(), arguments]).canonical();
        let (state, responses) = (self.request_state.as_deref(), self.input_responses.as_ref());
        Ok(Exchange::new(&self.context, state, responses, &sealer, binding))
    }
}

impl<S: ServerHandler> FromContextPart<ToolCallContext<'_, S>> for Conversation {
    fn from_context_part(call: &mut ToolCallContext<'_, S>) -> Result<Self, ErrorData> {
        // `Parameters` takes the arguments away, and without them answers would be good for any call.
        let needs_arguments = |tool: Tool| {
            tool.input_schema.get("required").and_then(|it| it.as_array()).is_some_and(|it| !it.is_empty())
        };
        if call.arguments.is_none() && call.service.get_tool(&call.name).is_some_and(needs_arguments) {
            let message = "this tool needs arguments; if they were sent, its author must make \
                `Conversation` its first parameter";
            return Err(ErrorData::invalid_params(message, None));
        }
        Ok(Self {
            context: call.request_context.clone(),
            tool: call.name.to_string(),
            arguments: call.arguments.clone(),
            request_state: call.request_state.take(),
            input_responses: call.input_responses.take(),
            toolbox: None,
        })
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conversation").field("tool", &self.tool).finish_non_exhaustive()
    }
}

/// A result with `isError`, in the shape of the machines' own. What concerns only the operator goes to the log.
impl IntoCallToolResult for Error {
    fn into_call_tool_result(self) -> Response {
        let (outcome, code, message) = match self.kind() {
            ErrorKind::BadInput => ("refused", "bad_input", self.to_string()),
            ErrorKind::Declined => ("refused", "declined", self.to_string()),
            ErrorKind::Unanswered => ("refused", "awaiting_person", self.to_string()),
            ErrorKind::Custom => ("error", "failed", self.to_string()),
            kind => {
                tracing::error!(error = %self, "a call failed");
                let (code, message) = match kind {
                    ErrorKind::Unconfirmed => {
                        ("unconfirmed", "a step may have been taken; check the status first")
                    }
                    _ => ("unavailable", "the call failed; an operator must read the server's log"),
                };
                ("error", code, message.to_owned())
            }
        };
        Ok(CallToolResult::structured_error(json!({"outcome": outcome, "code": code, "message": message}))
            .into())
    }
}

async fn sealer_of_this_process() -> Result<Sealer, Error> {
    static SHARED: OnceCell<(Arc<MemoryStore>, Sealer)> = OnceCell::const_new();
    let open = async || {
        let store = Arc::new(MemoryStore::default());
        Sealer::open(store.clone()).await.map(|sealer| (store, sealer))
    };
    let (store, sealer) = SHARED.get_or_try_init(open).await.map_err(failure)?;
    // Nothing else clears away the tickets of old rounds.
    store.expire(wall_clock()).await.map_err(|error| failure(error.into()))?;
    Ok(sealer.clone())
}
