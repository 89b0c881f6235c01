//! One call of a tool that asks questions, in either era of MCP.

use std::fmt;
use std::sync::Arc;

use rmcp::handler::server::common::FromContextPart;
use rmcp::handler::server::tool::{IntoCallToolResult, ToolCallContext};
use rmcp::model::{CallToolRequestParams, CallToolResponse, InputResponses, JsonObject, Tool};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::{OnceCell, oneshot};
use vsm_engine::engine::NoAnswer;
use vsm_engine::store::{MemoryStore, Store};
use vsm_engine::wall_clock;
use vsm_server::mcp::{Exchange, PrivateSession};
use vsm_server::sealer::{Sealer, TIME_TO_ANSWER};

use super::failures::{failed, in_doubt};
use super::notes::{Found, Notes};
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
    pub notes: Notes,
    interrupt: Option<oneshot::Sender<Ending>>,
}

/// How a call ends before its body does.
pub(super) enum Ending {
    Response(Response),
    Failure(Error),
}

impl Line {
    /// The outcome that `topic` had in an earlier round. With `None`, its note is open and must be closed.
    pub async fn recall(&mut self, topic: &str, is_step: bool) -> Option<Result<Json, Error>> {
        let reason = match self.notes.open(&self.exchange.digest(topic), is_step) {
            Found::Ended(outcome) => return Some(outcome),
            Found::Open if !self.context.ct.is_cancelled() => return None,
            Found::Open => "the call was cancelled",
            // An answer is never taken for a question that it was not given to.
            Found::Changed => "what is asked has changed since it was answered",
        };
        Some(Err(self.end(Ending::Failure(Error::new(ErrorKind::Unanswered, reason))).await))
    }

    /// It returns only if the call is over already, so no body can mistake a question under way for a refusal.
    pub async fn end(&mut self, ending: Ending) -> Error {
        match self.interrupt.take().map(|interrupt| interrupt.send(ending).is_ok()) {
            Some(true) => std::future::pending().await,
            _ => Error::new(ErrorKind::Unanswered, "the tool's call has ended"),
        }
    }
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
    /// Otherwise only this process accepts them, and it does so from whoever holds them.
    pub fn with(self, toolbox: &Toolbox) -> Self {
        Self { toolbox: Some(toolbox.clone()), ..self }
    }

    /// Runs the body of the tool, and gives its response. An error becomes a result with `isError`.
    ///
    /// A modern client answers a question by calling again. The body is then dropped where it waits, and run
    /// again from the top, with each earlier question answered at once. So ask first and act last, and
    /// put whatever could change the questions into [`Ask::once`].
    pub async fn run<T: IntoCallToolResult, Body: Future<Output = Result<T, Error>>>(
        self,
        body: impl FnOnce(Ask<'static>) -> Body,
    ) -> Result<CallToolResponse, ErrorData> {
        let (mut exchange, store) = match self.exchange().await {
            Ok(opened) => opened,
            Err(error) => return error.into_call_tool_result(),
        };
        exchange.resume().await?;
        // Without its notes, the body would begin afresh and repeat what it has done.
        if let Some(error) = exchange.take_failure() {
            return failure(error).into_call_tool_result();
        }
        let notes = match Notes::load(&std::mem::take(&mut exchange.notes), &*store).await {
            Ok(Some(notes)) => notes,
            Ok(None) => {
                return in_doubt("these answers have expired, and earlier steps stand", &Notes::default());
            }
            Err(error) => {
                tracing::error!(%error, "a call's notes cannot be read");
                return in_doubt("the store failed, and earlier steps stand", &Notes::default());
            }
        };
        // The earlier answers came with it, and may hold a consent that has been acted on.
        match exchange.staleness {
            Some(NoAnswer::Replayed) => {
                return in_doubt("these answers have been used, so the call may have gone through", &notes);
            }
            Some(_) => {
                return failed(Error::new(ErrorKind::Unanswered, "these answers have expired"), &notes);
            }
            None => {}
        }
        let (interrupt, interrupted) = oneshot::channel();
        let line = Line { exchange, context: self.context, notes: notes.clone(), interrupt: Some(interrupt) };
        let ended = tokio::select! {
            biased;
            Ok(ending) = interrupted => match ending {
                Ending::Response(response @ Ok(CallToolResponse::InputRequired(_))) => {
                    return notes.save(&*store).await.map_or_else(|error| failed(error, &notes), |()| response);
                }
                Ending::Response(response) => return response,
                Ending::Failure(error) => Err(error),
            },
            ended = body(Ask::on(line, self.toolbox.as_ref())) => ended,
        };
        match ended {
            Ok(result) if notes.are_all_reached() => result.into_call_tool_result(),
            Ok(_) => in_doubt("the tool ran to its end without reading the last answer", &notes),
            Err(error) => failed(error, &notes),
        }
    }

    async fn exchange(&self) -> Result<(Exchange, Arc<dyn Store>), Error> {
        let ((store, sealer), caller) = match &self.toolbox {
            Some(toolbox) => {
                let engine = &toolbox.0.engine;
                (
                    (engine.store.clone(), Sealer::new(engine, TIME_TO_ANSWER)),
                    Some(toolbox.caller(&self.context)?.0.name),
                )
            }
            None => (store_of_this_process().await?, None),
        };
        let arguments = Json::from(serde_json::Value::from(self.arguments.clone().unwrap_or_default()));
        let binding = Json::array([caller.into(), self.tool.as_str().into(), arguments]).canonical();
        let (state, responses) = (self.request_state.as_deref(), self.input_responses.as_ref());
        let context = self.toolbox.as_ref().map(|toolbox| toolbox.vouch_for(&self.context));
        let context = context.as_ref().unwrap_or(&self.context);
        Ok((Exchange::new(context, state, responses, &sealer, binding), store))
    }
}

impl Toolbox {
    /// Without `identify` there is only one caller, so every session is private.
    pub(super) fn vouch_for(&self, context: &RequestContext<RoleServer>) -> RequestContext<RoleServer> {
        let mut context = context.clone();
        if self.0.identify.is_none() {
            context.extensions.insert(PrivateSession);
        }
        context
    }
}

impl<S: ServerHandler> FromContextPart<ToolCallContext<'_, S>> for Conversation {
    fn from_context_part(call: &mut ToolCallContext<'_, S>) -> Result<Self, ErrorData> {
        // `Parameters` takes the arguments away, and without them answers would be good for any call.
        let needs_arguments = |tool: Tool| {
            tool.input_schema.get("properties").and_then(|it| it.as_object()).is_some_and(|it| !it.is_empty())
        };
        if call.arguments.is_none() && call.service.get_tool(&call.name).is_some_and(needs_arguments) {
            let message = "send `arguments`, even if they are empty; if they were sent, the tool's author must \
                make `Conversation` its first parameter";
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

async fn store_of_this_process() -> Result<(Arc<dyn Store>, Sealer), Error> {
    static SHARED: OnceCell<(Arc<MemoryStore>, Sealer)> = OnceCell::const_new();
    let open = async || {
        let store = Arc::new(MemoryStore::default());
        Sealer::open(store.clone()).await.map(|sealer| (store, sealer))
    };
    let (store, sealer) = SHARED.get_or_try_init(open).await.map_err(failure)?;
    // Nothing else clears away the tickets and notes of old rounds.
    store.expire(wall_clock()).await.map_err(|error| failure(error.into()))?;
    Ok((store.clone(), sealer.clone()))
}
