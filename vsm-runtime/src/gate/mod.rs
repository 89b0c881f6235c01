//! One machine that stands in for an existing server, unseen.
//!
//! The tools have the transitions' own names and parameters, and a result is the bare reply. The agent never
//! learns of an instance: the gate starts it, and knows whose it is.

mod instances;
mod result;
pub(crate) mod spelling;
mod tools;

use std::sync::Arc;

pub use instances::Sharing;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use vsm_core::show::visible;
use vsm_core::{Json, Machine};

use self::instances::{Instances, NoInstance};
use crate::driver::{Manner, Sealer, Step};
use crate::engine::{self, Caller, Dialogue, Engine, Request};
use crate::mcp::{Conducted, Exchange};

pub struct Gate {
    engine: Arc<Engine>,
    machine: Arc<Machine>,
    instances: Instances,
    sealer: Sealer,
    manner: Manner,
}

/// The gate as one caller meets it.
#[derive(Clone)]
pub struct GateServer {
    pub gate: Arc<Gate>,
    pub caller: Caller,
}

#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error(transparent)]
    Engine(#[from] engine::Error),
    #[error("a gate is one machine, and these are {0}\nhelp: name the file of one")]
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
    pub async fn open(engine: Arc<Engine>, sharing: Sharing, manner: Manner) -> Result<Self, GateError> {
        let machines: Vec<_> = engine.machines().cloned().collect();
        let [machine] = <[_; 1]>::try_from(machines).map_err(|all| GateError::NotOneMachine(all.len()))?;
        let instances = Instances::open(&engine, &machine, sharing).await?;
        Ok(Self { sealer: Sealer::new(&engine), engine, machine, instances, manner })
    }

    /// `None` if each caller has their own.
    pub fn instance(&self) -> Option<&str> {
        self.instances.only()
    }

    pub fn list(&self, caller: &Caller) -> Vec<Tool> {
        tools::callable(&self.machine, caller).map(|(id, acting)| tools::describe(&self.machine, id, acting)).collect()
    }

    async fn call(
        &self,
        caller: &Caller,
        params: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = spelling::of_transition(&params.name);
        let mut callable = tools::callable(&self.machine, caller).map(|(id, _)| &self.machine[id]);
        let transition = callable.find(|transition| transition.json_name == call).ok_or_else(|| {
            ErrorData::invalid_params(format!("there is no tool `{}`", visible(&params.name)), None)
        })?;
        let instance = match self.instances.of(&self.engine, &self.machine, caller).await {
            Ok(instance) => instance,
            Err(NoInstance::Refused(reason)) => return Ok(result::failure(reason).into()),
            Err(NoInstance::Failed(error)) => return Ok(result::of_error(&error).into()),
        };
        let given = params.arguments.into_iter().flatten();
        let arguments = Json::object(given.map(|(name, value)| (spelling::of_parameter(&name), value.into())));
        let request = Request {
            caller,
            machine: Some(&self.machine.name),
            instance: Some(&instance),
            call: &call,
            arguments: &arguments,
            revision: None,
            guards_effects: false,
            request_id: None,
            dialogue: &Dialogue::default(),
        };
        let binding = Json::array(["gate", &caller.name, &instance, &call, &arguments.canonical()]).to_string();
        let (state, responses) = (params.request_state.as_deref(), params.input_responses.as_ref());
        let mut exchange = Exchange::new(context, state, responses, &self.sealer, binding);
        Ok(match exchange.conduct(&mut Step::new(&self.engine, request, self.manner.clone())).await? {
            Conducted::Done(report) => {
                let report = report.into_json();
                if report.get("code").and_then(Json::as_str) == Some("unknown_instance") {
                    self.instances.forget(caller);
                }
                result::of_report(&report, transition).into()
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
        self.gate.call(&self.caller, params, &context).await
    }
}
