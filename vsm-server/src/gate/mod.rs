//! One machine that stands in for an existing server, unseen.
//!
//! The tools have the transitions' own names and parameters, and a result is the bare reply. The agent never
//! learns of an instance: the gate starts it, and knows whose it is.

mod arguments;
mod instances;
pub(crate) mod narrowing;
mod queue;
mod result;
mod tools;

use std::sync::Arc;

pub use instances::Sharing;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use vsm_core::model::TransitionId;
use vsm_core::show::excerpt;
use vsm_core::{Json, Machine};

use self::instances::{Instances, NoInstance};
use self::queue::Queued;
pub use self::tools::Tools;
use crate::mcp::catalogue::confirms;
use crate::mcp::{CatalogueError, Conducted, Settings};
pub use crate::pins::PinError;
use vsm_engine::driver::{Interview, Sealer, Step, Turn};
use vsm_engine::engine::{self, Acting, Caller, Dialogue, Engine, Request};

pub struct Gate {
    engine: Arc<Engine>,
    machine: Arc<Machine>,
    tools: Tools,
    instances: Instances,
    sealer: Sealer,
    settings: Settings,
}

/// The gate as one caller meets it.
#[derive(Clone)]
pub struct GateServer {
    gate: Arc<Gate>,
    caller: Caller,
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
    #[error(
        "the instance `{id}` runs another version of `{machine}`, and so would not keep these rules\n\
         help: move it to this version with `vsm migrate`, or begin afresh with another `--store`"
    )]
    OtherVersion { id: String, machine: String },
}

impl Gate {
    /// Starts or finds the instance at once where it can, so that a mistake shows before anything is served.
    pub async fn open(
        engine: Arc<Engine>,
        sharing: Sharing,
        settings: Settings,
    ) -> Result<Arc<Self>, GateError> {
        let machines: Vec<_> = engine.machines().cloned().collect();
        let [machine] = <[_; 1]>::try_from(machines).map_err(|all| GateError::NotOneMachine(all.len()))?;
        let tools = Tools::load(&machine)?;
        let sealer = settings.sealer(&engine)?;
        let instances = Instances::open(&engine, &machine, sharing).await?;
        Ok(Arc::new(Self { engine, machine, tools, instances, sealer, settings }))
    }

    /// `None` if each caller has their own.
    pub fn instance(&self) -> Option<&str> {
        self.instances.only()
    }

    pub fn list(&self, caller: &Caller) -> Vec<Tool> {
        let styles = [self.settings.style.as_deref().unwrap_or("agent"), "agent"];
        self.tools.list(&self.machine, caller, &styles)
    }

    pub fn server(self: &Arc<Self>, caller: &Caller) -> GateServer {
        GateServer { gate: self.clone(), caller: caller.clone() }
    }

    async fn call(
        &self,
        caller: &Caller,
        (id, acting): (TransitionId, Acting<'_>),
        params: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let transition = &self.machine[id];
        let session = match self.instances.of(&self.engine, &self.machine, caller).await {
            Ok(session) => session,
            Err(NoInstance::Refused(reason)) => return Ok(result::failure(reason).into()),
            Err(NoInstance::Failed(error)) => return Ok(result::of_error(&error).into()),
        };
        let sent = crate::wire::arguments(&params, context);
        let original =
            Some(vsm_engine::host::OriginalCall { tool: params.name.to_string(), arguments: sent.clone() });
        let arguments = match self.tools.arguments(&self.machine, (id, acting), &sent) {
            Ok(arguments) => arguments,
            Err(problem) => return Ok(result::bad_input(problem).into()),
        };
        let request = Request {
            caller,
            machine: Some(&self.machine.name),
            instance: Some(&session.instance),
            call: &transition.json_name,
            arguments: &arguments,
            revision: None,
            guards_effects: false,
            request_id: None,
            dialogue: &Dialogue { original, ..Dialogue::default() },
        };
        let step = Step::new(&self.engine, request, self.settings.manner(context));
        let is_new = params.request_state.is_none();
        let mut queued = Queued {
            engine: &self.engine,
            session: &session,
            step: if transition.takes_secret() { step.asking_arguments() } else { step },
            cancelled: &context.ct,
            may_be_answered: acting == Acting::ForPerson || confirms(transition),
        };
        let first = if is_new { queued.advance().await.map(Some) } else { Ok(None) };
        let ask = |first| {
            let roles = caller.roles.join(" ");
            let call = ["gate", &caller.name, &roles, &session.instance, request.call, &sent.canonical()];
            let mut exchange =
                self.settings.exchange(&params, context, &self.sealer, Json::array(call).to_string());
            // Most calls ask nothing, so this large future is kept out of theirs.
            Box::pin(async move { exchange.conduct_from(first, &mut queued).await })
        };
        let conducted = match first {
            Ok(Some(Turn::Done(report))) => Conducted::Done(report),
            Ok(Some(Turn::Ask(question))) => ask(Some(question)).await?,
            Ok(None) => ask(None).await?,
            Err(error) => Conducted::Failed(error),
        };
        Ok(match conducted {
            Conducted::Done(report) => {
                if report.text("code") == Some("unknown_instance") {
                    self.instances.forget(caller);
                }
                result::of_report(report, transition, &session.instance).into()
            }
            Conducted::Later(round) => CallToolResponse::InputRequired(round),
            Conducted::Failed(error) => result::of_error(&error).into(),
        })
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
        Box::pin(self.gate.call(&self.caller, found.ok_or_else(unknown)?, params, &context)).await
    }
}
