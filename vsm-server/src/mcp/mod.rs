//! The engine as MCP tools, in both eras of the protocol.

mod agent;
pub(crate) mod catalogue;
pub(crate) mod definitions;
mod describe;
mod driving;
mod envelope;
mod exchange;
mod forms;
mod links;
mod sessions;
mod status;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use agent::question_json;
pub use catalogue::CatalogueError;
pub use exchange::{Conducted, Exchange};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, InputResponses, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
pub(crate) use sessions::is_private;
pub use sessions::{PrivateSession, PrivateSessions, admitted_caller};
use vsm_core::eval::RefusalCode;
use vsm_core::model::TransitionId;
use vsm_core::show::visible;
use vsm_core::{Json, Machine};
use vsm_engine::driver::{CallInterview, Interview, PromptOptions, Turn};
use vsm_engine::engine::{Caller, Engine, Error, Outcome, PublicError, Report, Request};

use self::catalogue::{Catalogue, Route};
use self::envelope::Envelope;
use self::links::OpenedLinks;
use crate::sealer::{Sealer, TIME_TO_ANSWER};
use crate::wire;

/// How long a call waits for a link to be finished, if progress keeps the client's time-out away.
const PATIENCE_WITH_PROGRESS: Duration = Duration::from_secs(45);

/// The tools of an engine's machines. What lasts between calls is in the store, so any handler may offer
/// them beside its own.
pub struct Tools {
    engine: Arc<Engine>,
    catalogue: Catalogue,
    sealer: Sealer,
    settings: Settings,
    opened_links: OpenedLinks,
}

#[derive(Clone, Default)]
pub struct Settings {
    /// Put before the name of every tool.
    pub prefix: String,
    /// The address under which vsm serves its pages. Without it, no `Secret` can be asked for.
    pub pages: Option<String>,
    /// The style of prompt to prefer to each audience's own.
    pub style: Option<String>,
    /// Whatever declares further types for `vsm_describe` to explain.
    pub types: Vec<Arc<Machine>>,
    /// By machine, the verdict on each of its properties, in their order.
    pub verdicts: HashMap<String, Vec<&'static str>>,
    /// How long a person has to answer a form, in place of 15 minutes.
    pub time_to_answer: Option<Duration>,
    /// Takes every client for one without elicitation, since some declare it and then decline unseen.
    pub never_elicits: bool,
}

/// A server with nothing but those tools, for one caller.
#[derive(Clone)]
pub struct Server {
    pub tools: Arc<Tools>,
    pub caller: Caller,
}

/// One `tools/call`, with its arguments sorted.
#[derive(Clone, Copy)]
struct ToolCall<'c> {
    caller: &'c Caller,
    params: &'c CallToolRequestParams,
    envelope: &'c Envelope,
    context: &'c RequestContext<RoleServer>,
    /// If so, nothing reads the response before the transport does.
    is_last_handler: bool,
}

/// The tools that an agent is offered for `machine`.
pub fn tools_of(machine: Arc<Machine>) -> Result<Vec<Tool>, CatalogueError> {
    Ok(Catalogue::new([&machine].into_iter(), &Settings::default())?.list(&Caller::agent("")))
}

impl Settings {
    pub(crate) fn sealer(&self, engine: &Engine) -> Result<Sealer, CatalogueError> {
        if engine.sealing_key().len() < 32 {
            return Err(CatalogueError::ShortKey);
        }
        Ok(Sealer::new(engine, self.time_to_answer.unwrap_or(TIME_TO_ANSWER)))
    }

    pub fn prompt_options(&self, context: &RequestContext<RoleServer>) -> PromptOptions {
        let options = PromptOptions {
            style: self.style.clone(),
            pages: self.pages.clone(),
            via: Some(vsm_engine::engine::Via::Client),
            ..PromptOptions::default()
        };
        match context.meta.get_progress_token() {
            Some(_) => PromptOptions { patience: PATIENCE_WITH_PROGRESS, ..options },
            None => options,
        }
    }

    /// Takes a call to its result, or to a question that a modern client is to come back from. `binding` is as in
    /// [`Exchange::new`].
    async fn conduct(
        &self,
        (engine, sealer): (&Arc<Engine>, &Sealer),
        request: Request,
        (params, context): (&CallToolRequestParams, &RequestContext<RoleServer>),
        binding: impl FnOnce() -> String,
    ) -> Result<Conducted<Report>, ErrorData> {
        let round = (params.request_state.as_deref(), params.input_responses.as_ref());
        let exchange = || self.exchange(round, context, sealer, binding());
        let mut conducted = self
            .interview(engine, request, (context, round.0.is_none()), exchange, wire::abandoned(context))
            .await?;
        if let Conducted::Done(report) = &mut conducted {
            confirm_when_written(report, context);
        }
        Ok(conducted)
    }

    /// The same, but the delivery is left unconfirmed. A call that `is_new` is given up once it is `abandoned`, unless
    /// it has asked something by then.
    pub(crate) async fn interview(
        &self,
        engine: &Arc<Engine>,
        request: Request,
        (context, is_new): (&RequestContext<RoleServer>, bool),
        exchange: impl FnOnce() -> Exchange,
        abandoned: impl Future<Output = ()>,
    ) -> Result<Conducted<Report>, ErrorData> {
        let mut call = CallInterview::new(engine, request, self.prompt_options(context)).for_remote_caller();
        let mut first = None;
        if is_new {
            let turn = tokio::select! {
                biased;
                turn = call.advance() => turn,
                () = abandoned => return Err(ErrorData::internal_error("the call was cancelled", None)),
            };
            match turn {
                Ok(Turn::Ask(question)) => first = Some(question),
                Ok(Turn::Done(report)) => return Ok(Conducted::Done(report)),
                Err(error) => return Ok(Conducted::Failed(error)),
            }
        }
        // Most calls ask nothing, so this large future is kept out of theirs.
        let mut exchange = Box::new(exchange());
        exchange.first = first;
        Box::pin(exchange.conduct(&mut call)).await
    }

    pub(crate) fn exchange(
        &self,
        (state, responses): (Option<&str>, Option<&InputResponses>),
        context: &RequestContext<RoleServer>,
        sealer: &Sealer,
        binding: String,
    ) -> Exchange {
        let mut exchange = Exchange::new(context, state, responses, sealer, binding);
        exchange.may_elicit = !self.never_elicits;
        exchange
    }
}

impl Tools {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn with(engine: Arc<Engine>, settings: Settings) -> Result<Self, CatalogueError> {
        let sealer = settings.sealer(&engine)?;
        let catalogue = Catalogue::new(engine.machines(), &settings)?;
        Ok(Self { engine, catalogue, sealer, settings, opened_links: OpenedLinks::default() })
    }

    /// The same for as long as the process lives.
    pub fn list(&self, caller: &Caller) -> Vec<Tool> {
        self.catalogue.list(caller)
    }

    /// Whether `name` is one of these tools, for any caller.
    pub fn owns(&self, name: &str) -> bool {
        self.catalogue.has(name)
    }

    /// What a model should know before it uses the tools.
    pub fn instructions(&self) -> String {
        self.catalogue.instructions()
    }

    pub async fn call(
        &self,
        caller: &Caller,
        params: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.answer(caller, params, context, false).await
    }

    async fn answer(
        &self,
        caller: &Caller,
        mut params: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
        is_last_handler: bool,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown_tool = |name: &str| {
            let message = format!("there is no tool `{}` for this caller", visible(name));
            ErrorData::invalid_params(message, None)
        };
        let route = self.catalogue.route(&params.name, caller).ok_or_else(|| unknown_tool(&params.name))?;
        let exact = wire::arguments(&params, context);
        let (envelope, problems) =
            Envelope::open(params.arguments.take().unwrap_or_default(), &exact, &route);
        let call = ToolCall { caller, params: &params, envelope: &envelope, context, is_last_handler };
        if let Route::Retired { call, .. } = route {
            match Box::pin(self.has_retired(envelope.instance.as_deref(), call)).await {
                Ok(true) => {}
                Ok(false) => return Err(unknown_tool(&params.name)),
                Err(error) => return Ok(respond(Err(error))),
            }
        }
        // Only a step is on the hot path, so the other futures are kept out of this one.
        match route {
            _ if !problems.is_empty() => Ok(Box::pin(self.bad_input(call, route, problems.join("; "))).await),
            Route::Step { machine, transition } => {
                let transition = &machine[transition];
                self.step(call, machine, &transition.json_name, transition.takes_secret()).await
            }
            Route::Retired { machine, call: name } => Box::pin(self.step(call, machine, name, false)).await,
            Route::Status => Ok(respond(Box::pin(self.status(caller, &envelope)).await)),
            Route::Drive => Box::pin(self.drive(call)).await,
            Route::Describe => Ok(self.describe(caller, &envelope)),
        }
    }

    async fn step(
        &self,
        call: ToolCall<'_>,
        machine: &Machine,
        name: &str,
        has_secret: bool,
    ) -> Result<CallToolResponse, ErrorData> {
        let ToolCall { caller, params, envelope, context, is_last_handler } = call;
        let request = Request {
            instance: envelope.instance.clone(),
            call: name.to_owned(),
            arguments: envelope.arguments.clone(),
            asks_arguments: has_secret,
            revision: envelope.revision,
            needs_revision: true,
            request_id: envelope.request_id.clone(),
            ..Request::start(caller.clone(), &machine.name)
        };
        let binding = || envelope.binding(caller, &params.name);
        match self.settings.conduct((&self.engine, &self.sealer), request, (params, context), binding).await?
        {
            Conducted::Done(report) if !report.is_ok() => {
                Box::pin(self.refuse_or_require_link(call, name, report)).await
            }
            Conducted::Done(report) if is_last_handler => write_success(report, context),
            conducted => Ok(conducted.into_response()),
        }
    }

    /// The machine of this name, in any letter case and with any word separators.
    fn machine_named(&self, name: &str) -> Option<&Arc<Machine>> {
        let exact = self.engine.machine_named(name);
        exact.or_else(|| self.engine.machines().find(|machine| describe::is_alike(&machine.name, name)))
    }

    async fn bad_input(&self, call: ToolCall<'_>, route: Route<'_>, problem: String) -> CallToolResponse {
        let outcome = Outcome::refused(RefusalCode::BadInput, problem);
        respond(match (&call.envelope.instance, route) {
            (Some(id), _) => self.engine.status_with(call.caller, id, outcome).await,
            (None, Route::Step { machine, .. } | Route::Retired { machine, .. }) => {
                Ok(Report::without_instance(Some(machine), outcome))
            }
            (None, _) => Ok(Report::without_instance(None, outcome)),
        })
    }

    /// Whether the instance runs an earlier version, in which `call` is a transition.
    async fn has_retired(&self, instance: Option<&str>, call: &str) -> Result<bool, Error> {
        let found = self.engine.load(instance.unwrap_or_default()).await?;
        let earlier = found.as_ref().filter(|found| found.version.is_superseded);
        let transition = earlier.and_then(|instance| instance.machine().transition_named(call));
        Ok(transition.is_some_and(|id| id != TransitionId::START))
    }
}

/// Tells the engine once the result has been written out, so that it stops keeping it for a repeat of the call.
pub(crate) fn confirm_when_written(report: &mut Report, context: &RequestContext<RoleServer>) {
    if let Some(delivery) = report.take_delivery().filter(|_| !wire::is_abandoned(context)) {
        let written = wire::written(context);
        tokio::spawn(async move { written.await.then(|| delivery.confirm()) });
    }
}

/// Some clients show the model only the text, and some only the structured content, so both say it all.
pub fn respond(report: Result<Report, Error>) -> CallToolResponse {
    let error = match report {
        Ok(report) if report.is_ok() => {
            return CallToolResult::structured(report.into_json().into_serde()).into();
        }
        Ok(report) => return CallToolResult::structured_error(report.into_json().into_serde()).into(),
        Err(error) => error,
    };
    let PublicError { code, message } = error.for_caller();
    CallToolResult::structured_error(json!({"outcome": "error", "code": code, "message": message})).into()
}

/// What [`respond`] gives, without the copy in `rmcp`'s types.
fn write_success(
    report: Report,
    context: &RequestContext<RoleServer>,
) -> Result<CallToolResponse, ErrorData> {
    let mut structured = report.into_json();
    structured.fit_to_doubles();
    let block = Json::object([("type", "text".into()), ("text", structured.to_string().into())]);
    let result =
        [("content", Json::array([block])), ("structuredContent", structured), ("isError", false.into())];
    wire::answer_with(Json::object(result), CallToolResult::success(Vec::new()), context).map(Into::into)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("vsm", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.tools.instructions())
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.list(&self.caller)))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // rmcp moves this future several times in spawning it, and it has many kilobytes.
        Box::pin(self.tools.answer(&self.caller, params, &context, true)).await
    }
}
