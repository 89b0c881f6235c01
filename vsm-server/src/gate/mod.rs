//! One machine that stands in for an existing server, unseen.
//!
//! The tools have the transitions' own names and parameters, and a result is the bare reply. The agent never
//! learns of an instance: the gate starts it, and knows whose it is.

mod arguments;
mod instances;
pub(crate) mod narrowing;
mod result;
mod tools;

use std::sync::Arc;

pub use instances::Audience;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use vsm_core::model::TransitionId;
use vsm_core::show::excerpt;
use vsm_core::{Json, Machine};
use vsm_engine::engine::{self, Acting, Caller, Engine, Request};
use vsm_engine::host::OriginalCall;

use self::instances::{Session, instance_of};
pub use self::tools::Tools;
use crate::mcp::{CatalogueError, Conducted, Settings};
pub use crate::pins::PinError;
use crate::sealer::Sealer;
use crate::wire;

pub struct Gate {
    engine: Arc<Engine>,
    machine: Arc<Machine>,
    tools: Tools,
    /// `None` if each caller has their own.
    instance: Option<String>,
    sealer: Sealer,
    settings: Settings,
}

/// The gate as one caller meets it.
#[derive(Clone)]
pub struct GateServer {
    gate: Arc<Gate>,
    caller: Caller,
    session: Arc<Session>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GateError {
    #[error(transparent)]
    Engine(#[from] engine::Error),
    #[error(transparent)]
    Catalogue(#[from] CatalogueError),
    #[error(transparent)]
    Pins(#[from] PinError),
    #[error("a gate is one machine, and here are {0}\nhelp: name the file of one")]
    NotOneMachine(usize),
    #[error(
        "the gate cannot start `{machine}`: {reason}\n\
         help: let `start` run as `agent` or `host` with no arguments or questions, or name an instance with `--instance`"
    )]
    CannotStart { machine: String, reason: String },
    #[error("there is no instance `{id}` of `{machine}`\nhelp: `vsm instances` lists those in a store")]
    UnknownInstance { id: String, machine: String },
    #[error(
        "the instance `{id}` belongs to `{owner}`, and the caller here is `{caller}`\n\
         help: serve it with `--http`, to a token of its owner"
    )]
    AnothersInstance { id: String, owner: String, caller: String },
}

impl Gate {
    /// Starts or finds the instance at once where it can, so that a mistake shows before anything is served.
    pub async fn open(
        engine: Arc<Engine>,
        audience: Audience,
        settings: Settings,
    ) -> Result<Arc<Self>, GateError> {
        let machines: Vec<_> = engine.machines().cloned().collect();
        let [machine] = <[_; 1]>::try_from(machines).map_err(|all| GateError::NotOneMachine(all.len()))?;
        let tools = Tools::load(&machine)?;
        let sealer = settings.sealer(&engine)?;
        let instance = audience.only_instance(&engine, &machine).await?;
        Ok(Arc::new(Self { engine, machine, tools, instance, sealer, settings }))
    }

    /// `None` if each caller has their own.
    pub fn instance(&self) -> Option<&str> {
        self.instance.as_deref()
    }

    pub fn list(&self, caller: &Caller) -> Vec<Tool> {
        let styles = [self.settings.style.as_deref().unwrap_or("agent"), "agent"];
        self.tools.list(&self.machine, caller, &styles)
    }

    pub fn server(self: &Arc<Self>, caller: &Caller) -> GateServer {
        GateServer { gate: self.clone(), caller: caller.clone(), session: Arc::default() }
    }
}

impl GateServer {
    async fn call(
        &self,
        (id, acting): (TransitionId, Acting<'_>),
        params: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (Gate { engine, machine, tools, sealer, settings, .. }, caller) = (&*self.gate, &self.caller);
        let (transition, sent) = (&machine[id], wire::arguments(&params, context));
        let arguments = match tools.arguments(machine, (id, acting), &sent) {
            Ok(arguments) => arguments,
            Err(problem) => return Ok(result::bad_input(problem).into()),
        };
        let instance = match self.instance(context).await {
            Ok(instance) => instance,
            Err(GateError::Engine(error)) => return Ok(result::of_error(&error).into()),
            Err(GateError::CannotStart { reason, .. }) => return Ok(result::failure(reason).into()),
            Err(error) => return Ok(result::failure(error.to_string()).into()),
        };
        let request = Request {
            machine: Some(machine.name.clone()),
            arguments,
            asks_arguments: transition.takes_secret(),
            original: Some(OriginalCall {
                tool: params.name.to_string(),
                arguments: sent.clone(),
                is_pinned: tools.pin(id).is_some(),
            }),
            ..Request::on(caller.clone(), &instance, &transition.json_name)
        };
        let binding = || {
            let roles = caller.roles.join(" ");
            Json::array(["gate", &caller.name, &roles, &instance, &transition.json_name, &sent.canonical()])
                .to_string()
        };
        Ok(match settings.conduct((engine, sealer), request, (&params, context), binding).await? {
            Conducted::Done(report) => result::of_report(report, machine, transition).into(),
            Conducted::Later(round) => CallToolResponse::InputRequired(round),
            Conducted::Failed(error) => result::of_error(&error).into(),
        })
    }

    async fn instance(&self, context: &RequestContext<RoleServer>) -> Result<String, GateError> {
        if let Some(only) = &self.gate.instance {
            return Ok(only.clone());
        }
        let has_session = context.protocol_version().is_none_or(|version| version.has_initialize());
        let session = has_session.then_some(&*self.session);
        Box::pin(instance_of(&self.gate.engine, &self.gate.machine, &self.caller, session)).await
    }
}

impl ServerHandler for GateServer {
    fn get_info(&self) -> ServerConfig {
        let machine = &self.gate.machine;
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(machine.name.as_str(), env!("CARGO_PKG_VERSION")));
        info.instructions = machine.doc.as_deref().map(|doc| doc.trim().to_owned());
        info
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.gate.list(&self.caller)))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let found = self.gate.tools.find(&self.gate.machine, &self.caller, &params.name);
        let unknown =
            || ErrorData::invalid_params(format!("there is no tool `{}`", excerpt(&params.name)), None);
        Box::pin(self.call(found.ok_or_else(unknown)?, params, &context)).await
    }
}
