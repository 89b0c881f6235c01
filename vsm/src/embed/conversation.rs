//! One call of a tool that asks questions, in either era of MCP.

use std::fmt;
use std::sync::Arc;

use rmcp::handler::server::common::FromContextPart;
use rmcp::handler::server::tool::{IntoCallToolResult, ToolCallContext};
use rmcp::model::{CallToolRequestParams, CallToolResponse, InputResponses, JsonObject, Tool};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::{OnceCell, oneshot};
use vsm_engine::driver::{Interview, InterviewState};
use vsm_engine::engine::NoAnswer;
use vsm_engine::store::{MemoryStore, Store};
use vsm_engine::wall_clock;
use vsm_server::mcp::{Conducted, Exchange, PrivateSession};
use vsm_server::sealer::{Sealer, TIME_TO_ANSWER};

use super::answerable::ANSWER;
use super::failures::{failed, in_doubt};
use super::notes::{Found, Notes};
use super::relayed::{self, Relayed};
use super::{Ask, Toolbox, failure};
use crate::typed::support::Key;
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
    /// The agent's answer, which is no part of the arguments.
    answer: Option<serde_json::Value>,
    /// Whether the tool has the parameter for one, as far as is known.
    is_answerable: bool,
}

/// What an [`Ask`] needs of the call that it is in.
pub(super) struct Line {
    pub exchange: Exchange,
    pub context: RequestContext<RoleServer>,
    pub notes: Notes,
    /// A secret that is the same in every round. The client carries it, and the store never has it.
    pub key: String,
    pub tool: String,
    pub is_answerable: bool,
    pub toolbox: Option<Toolbox>,
    interrupt: Option<oneshot::Sender<Ending>>,
}

/// How a call ends before its body does.
pub(super) enum Ending {
    Response(Response),
    Failure(Error),
    /// With the sealed round.
    Relayed(Relayed, String),
}

struct Opened {
    exchange: Exchange,
    store: Arc<dyn Store>,
    /// A digest of the caller, the tool and the arguments.
    call: String,
    /// The conversation's key, if the call goes on from a relayed question.
    key: Option<String>,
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

    /// Puts the interview's questions to the client. It does not return if the client is to call again.
    pub async fn conduct<I: Interview>(&mut self, interview: &mut I) -> Result<I::Output, Error> {
        self.exchange.notes = [self.notes.carried(), vec![self.key.as_str().into()]].concat();
        let response = match Box::pin(self.exchange.conduct(interview)).await {
            Ok(Conducted::Done(output)) => return Ok(output),
            Ok(Conducted::Failed(error)) => return Err(failure(error)),
            Ok(Conducted::Later(round)) => Ok(CallToolResponse::InputRequired(round)),
            Err(error) => Err(error),
        };
        Err(self.end(Ending::Response(response)).await)
    }

    /// Ends the call with something for the agent, and leaves the open note for its next call.
    pub async fn relay(&mut self, relayed: Relayed, state: &InterviewState) -> Error {
        self.exchange.notes = self.notes.carried();
        let sealed = self.exchange.set_aside(state);
        self.end(Ending::Relayed(relayed, sealed)).await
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
        let mut arguments = params.arguments.clone();
        Self {
            answer: take_answer(&mut arguments),
            is_answerable: true,
            context: context.clone(),
            tool: params.name.to_string(),
            arguments,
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
        let Opened { mut exchange, store, call, key } = match self.open().await {
            Ok(opened) => opened,
            Err(error) => return error.into_call_tool_result(),
        };
        exchange.resume().await?;
        // Without its notes, the body would begin afresh and repeat what it has done.
        if let Some(error) = exchange.take_failure() {
            return failure(error).into_call_tool_result();
        }
        let carried = std::mem::take(&mut exchange.notes);
        let key = key.or_else(|| Some(carried.get(1)?.as_str()?.to_owned()));
        let key = key.unwrap_or_else(|| Key::default().get().to_owned());
        let notes = match Notes::load(&carried, &*store).await {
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
        let Self { context, tool, is_answerable, toolbox, .. } = self;
        let (interrupt, own) = (Some(interrupt), toolbox.clone());
        let line = Line {
            exchange,
            context,
            notes: notes.clone(),
            key: key.clone(),
            tool,
            is_answerable,
            toolbox: own,
            interrupt,
        };
        let ended = tokio::select! {
            biased;
            Ok(ending) = interrupted => match ending {
                Ending::Response(Ok(CallToolResponse::InputRequired(_))) | Ending::Relayed(..) if notes.would_repeat_a_step() => {
                    tracing::error!("a tool took a typed step and then asked; ask first, or put the step into `Ask::once`");
                    return in_doubt("the tool took a step and then had a question, so going on would repeat the step", &notes);
                }
                Ending::Response(response @ Ok(CallToolResponse::InputRequired(_))) => {
                    return notes.save(&*store).await.map_or_else(|error| failed(error, &notes), |()| response);
                }
                Ending::Response(response) => return response,
                Ending::Failure(error) => Err(error),
                Ending::Relayed(relayed, sealed) => match async { notes.save(&*store).await?; relayed::keep(&*store, &key, sealed).await }.await {
                    Ok(id) => {
                        if let (Relayed::Link { .. }, Some(toolbox)) = (&relayed, &toolbox) {
                            toolbox.0.open_links.keep(call, id.clone());
                        }
                        return Ok(relayed.into_result(&id, is_answerable).into());
                    }
                    Err(error) => Err(error),
                },
            },
            ended = notes.watching(body(Ask::on(line))) => ended,
        };
        match ended {
            Ok(result) if notes.are_all_reached() => result.into_call_tool_result(),
            Ok(_) => in_doubt("the tool ran to its end without reading the last answer", &notes),
            Err(error) => failed(error, &notes),
        }
    }

    async fn open(&self) -> Result<Opened, Error> {
        let ((store, sealer), caller) = match &self.toolbox {
            Some(toolbox) => {
                let engine = &toolbox.0.engine;
                (
                    (engine.store.clone(), Sealer::new(engine, TIME_TO_ANSWER)),
                    Some(toolbox.caller(&self.context)?.name().to_owned()),
                )
            }
            None => (store_of_this_process().await?, None),
        };
        let arguments = Json::from(serde_json::Value::from(self.arguments.clone().unwrap_or_default()));
        let binding = Json::array([caller.into(), self.tool.as_str().into(), arguments]).canonical();
        let (state, responses) = (self.request_state.as_deref(), self.input_responses.as_ref());
        let context = self.toolbox.as_ref().map(|toolbox| toolbox.vouch_for(&self.context));
        let context = context.as_ref().unwrap_or(&self.context);
        let (call, mut key) = (sealer.digest(&binding), None);
        let mut exchange = Exchange::new(context, state, responses, &sealer, binding);
        // In a later round of one call, the answer that came with its first has been used.
        let answered = self.answer.as_ref().filter(|_| state.is_none()).and_then(relayed::read_answer);
        let links = self.toolbox.as_ref().filter(|_| state.is_none()).map(|it| &it.0.open_links);
        let open_link = links.and_then(|links| links.take(&call, answered.as_ref().map(|(id, _)| &**id)));
        if let Some((id, answer)) = answered.or(open_link.map(|id| (id, None))) {
            let unknown =
                format!("{ANSWER}.id: there is no such question; leave `{ANSWER}` out to begin again");
            let (own, sealed) = relayed::recall(&*store, &id)
                .await?
                .ok_or_else(|| Error::new(ErrorKind::BadInput, unknown))?;
            exchange.take_up(sealed, answer);
            key = Some(own);
        }
        Ok(Opened { exchange, store, call, key })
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
            tool.input_schema
                .get("properties")
                .and_then(|it| it.as_object())
                .is_some_and(|it| it.keys().any(|name| name != ANSWER))
        };
        if call.arguments.is_none() && call.service.get_tool(&call.name).is_some_and(needs_arguments) {
            let message = "send `arguments`, even if they are empty; if they were sent, the tool's author must \
                make `Conversation` its first parameter";
            return Err(ErrorData::invalid_params(message, None));
        }
        let has_answer =
            |tool: Tool| tool.input_schema.get("properties").is_some_and(|it| it.get(ANSWER).is_some());
        Ok(Self {
            answer: take_answer(&mut call.arguments),
            is_answerable: call.service.get_tool(&call.name).is_none_or(has_answer),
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

fn take_answer(arguments: &mut Option<JsonObject>) -> Option<serde_json::Value> {
    arguments.as_mut()?.remove(ANSWER)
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
