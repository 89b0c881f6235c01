//! Proved machines with their hosts and a store, as tools and as plain calls.

use std::fmt;
use std::sync::Arc;

use rmcp::handler::server::tool::{ToolCallContext, ToolRoute, ToolRouter};
use rmcp::model::{CallToolRequestParams, CallToolResponse, Tool};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use vsm_core::show::visible;
use vsm_engine::driver::{CallInterview, PromptOptions};
use vsm_engine::engine::{Engine, Request, Resolution};
use vsm_server::mcp::{Tools, admitted_caller};

use super::type_tools::TypeTool;
use super::{Builder, Call, Caller, Conversation, Pending, Report, failure};
use crate::{Error, ErrorKind, Json};

pub(super) type Identify = dyn Fn(&RequestContext<RoleServer>) -> Option<Caller> + Send + Sync;

/// Machines and derived types, ready to be called. Clones share everything, so make one and clone it into
/// each session's handler.
#[derive(Clone)]
pub struct Toolbox(pub(super) Arc<Parts>);

pub(super) struct Parts {
    pub engine: Arc<Engine>,
    pub tools: Tools,
    pub type_tools: Vec<TypeTool>,
    pub identify: Option<Box<Identify>>,
    pub prefix: String,
    pub style: Option<String>,
    pub has_machines: bool,
    pub open_links: super::relayed::OpenLinks,
}

impl Toolbox {
    /// Begins a toolbox with nothing in it.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Your router with the tools added: those of every role if callers are told apart, and otherwise an agent's.
    /// A caller can use only those of its own roles. It fails if a name is taken.
    pub fn beside<S: Send + Sync + 'static>(&self, router: ToolRouter<S>) -> Result<ToolRouter<S>, Error> {
        let has_callers = self.0.identify.is_some() || self.0.tools.settings().pages.is_some();
        self.routed(router, of_every_role(&self.0.engine, has_callers, |caller| self.tools_for(caller)))
    }

    /// The same for a handler that serves one caller, who then sees no tool of another role.
    pub fn beside_for<S: Send + Sync + 'static>(
        &self,
        caller: &Caller,
        router: ToolRouter<S>,
    ) -> Result<ToolRouter<S>, Error> {
        self.routed(router, self.tools_for(caller))
    }

    fn routed<S: Send + Sync + 'static>(
        &self,
        router: ToolRouter<S>,
        tools: Vec<Tool>,
    ) -> Result<ToolRouter<S>, Error> {
        let toolbox = self.clone();
        add_routes(router, tools, "give the toolbox a `prefix`", move |params, context| {
            let toolbox = toolbox.clone();
            async move { toolbox.call_tool(params, &context).await }
        })
    }

    /// For a handler of your own making: the tools that this request's caller may use.
    pub fn list_tools(&self, context: &RequestContext<RoleServer>) -> Vec<Tool> {
        self.caller(context).map(|caller| self.tools_for(&caller)).unwrap_or_default()
    }

    /// For a handler of your own making: runs one of these tools. Any other name is an error, so try your own first.
    pub async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let caller =
            self.caller(context).map_err(|error| ErrorData::invalid_request(error.to_string(), None))?;
        match self.0.type_tools.iter().find(|it| it.tool.name == params.name) {
            Some(tool) => tool.call(Conversation::new(&params, context).with(self), params.arguments).await,
            None if self.offers(&params.name) => {
                self.0.tools.call(&caller.for_engine(), params, &self.vouch_for(context)).await
            }
            None => {
                Err(ErrorData::invalid_params(format!("there is no tool `{}`", visible(&params.name)), None))
            }
        }
    }

    /// What a model should know before it uses the machines' tools, for your server's instructions.
    pub fn instructions(&self) -> String {
        if self.0.has_machines { self.0.tools.instructions() } else { String::new() }
    }

    /// Takes one step, with nobody to ask. A refusal is a report, not an error.
    ///
    /// A step that needs the person is refused with `awaiting_person`, and its question is stored for
    /// [`Ask::answer`](super::Ask::answer).
    pub async fn call(&self, caller: &Caller, call: Call) -> Result<Report, Error> {
        let (request, options) =
            (Request { caller: caller.for_engine(), ..call.0 }, self.styled(PromptOptions::default()));
        let step = CallInterview::new(self.engine()?, request, options);
        Box::pin(step.unattended()).await.map(Report::of).map_err(failure)
    }

    /// An instance's state and data, and the calls that can come next.
    pub async fn status(&self, caller: &Caller, instance: &str) -> Result<Report, Error> {
        self.engine()?.status(&caller.for_engine(), instance).await.map(Report::of).map_err(failure)
    }

    /// The stored questions and the steps that wait for `caller`.
    pub async fn pending(&self, caller: &Caller) -> Result<Vec<Pending>, Error> {
        self.engine()?.pending(&caller.for_engine()).await.map_err(failure)
    }

    /// Settles an effect that is in doubt, with its result or the reason that it did not happen. The journal
    /// names `operator` as the one who found out.
    pub async fn resolve(
        &self,
        operator: &str,
        instance: &str,
        outcome: Result<Json, String>,
    ) -> Result<Report, Error> {
        self.resolve_effect(operator, instance, None, outcome).await
    }

    /// Like [`resolve`](Self::resolve), for an instance with several effects in doubt. `key` is the idempotency key
    /// of the one that is meant.
    pub async fn resolve_effect(
        &self,
        operator: &str,
        instance: &str,
        key: Option<&str>,
        outcome: Result<Json, String>,
    ) -> Result<Report, Error> {
        let resolution = Resolution {
            key: key.map(str::to_owned),
            outcome,
            operator: operator.to_owned(),
            is_forced: false,
        };
        self.engine()?.resolve(instance, &resolution).await.map(Report::of).map_err(failure)
    }

    /// Begins no more effects or timers, and waits for those under way. Call it before the program ends, or an
    /// effect may be left in doubt.
    pub async fn close(&self) {
        self.0.engine.close().await;
    }

    pub(super) fn engine(&self) -> Result<&Arc<Engine>, Error> {
        let engine = self.0.has_machines.then_some(&self.0.engine);
        engine.ok_or_else(|| Error::new(ErrorKind::Setup, "this toolbox has no machine"))
    }

    /// Who made this request: as `identify` says, or the sign-in of [`Toolbox::routes`](Self).
    pub fn caller(&self, context: &RequestContext<RoleServer>) -> Result<Caller, Error> {
        identified(self.0.identify.as_deref(), context)
    }

    pub(super) fn styled(&self, options: PromptOptions) -> PromptOptions {
        let pages = self.0.tools.settings().pages.clone();
        PromptOptions { style: options.style.or_else(|| self.0.style.clone()), pages, ..options }
    }

    fn tools_for(&self, caller: &Caller) -> Vec<Tool> {
        let of_machines =
            self.0.tools.list(&caller.for_engine()).into_iter().filter(|tool| self.offers(&tool.name));
        of_machines.chain(self.0.type_tools.iter().map(|it| it.tool.clone())).collect()
    }

    /// Without a machine, there is nothing to drive or to ask the status of.
    fn offers(&self, name: &str) -> bool {
        self.0.has_machines || name.strip_prefix(&self.0.prefix) == Some("vsm_describe")
    }
}

pub(super) fn identified(
    identify: Option<&Identify>,
    context: &RequestContext<RoleServer>,
) -> Result<Caller, Error> {
    let admitted = admitted_caller(&context.extensions).map(Caller::of);
    let caller =
        admitted.or_else(|| identify.map_or_else(|| Some(Caller::local()), |identify| identify(context)));
    caller.ok_or_else(|| Error::new(ErrorKind::BadInput, "the caller is not known to this server"))
}

/// An agent's tools, and then those that only other roles have.
pub(super) fn of_every_role(
    engine: &Engine,
    has_callers: bool,
    list: impl Fn(&Caller) -> Vec<Tool>,
) -> Vec<Tool> {
    let mut tools = list(&Caller::local());
    if has_callers {
        let roles = engine.machines().flat_map(|machine| &machine.roles).map(|role| &role.name);
        let mut others = list(&Caller::new("", roles));
        others.retain(|other| tools.iter().all(|tool| tool.name != other.name));
        tools.append(&mut others);
    }
    tools
}

/// Routes each of `tools` to `call`. `help` says what to do about a name that is taken.
pub(super) fn add_routes<S, Called>(
    mut router: ToolRouter<S>,
    tools: Vec<Tool>,
    help: &str,
    call: impl Fn(CallToolRequestParams, RequestContext<RoleServer>) -> Called + Clone + Send + Sync + 'static,
) -> Result<ToolRouter<S>, Error>
where
    S: Send + Sync + 'static,
    Called: Future<Output = Result<CallToolResponse, ErrorData>> + Send + 'static,
{
    for tool in tools {
        if router.map.contains_key(&tool.name) {
            let message = format!("your server has a tool `{}` already\nhelp: {help}", tool.name);
            return Err(Error::new(ErrorKind::Setup, message));
        }
        let call = call.clone();
        router.add_route(ToolRoute::new_dyn(tool, move |made: ToolCallContext<'_, S>| {
            let mut params = CallToolRequestParams::new(made.name);
            (params.arguments, params.input_responses) = (made.arguments, made.input_responses);
            params.request_state = made.request_state;
            Box::pin(call(params, made.request_context))
        }));
    }
    Ok(router)
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machines: Vec<_> = self.0.engine.machines().map(|machine| &machine.name).collect();
        f.debug_struct("Toolbox").field("machines", &machines).finish_non_exhaustive()
    }
}
