//! One machine that stands in for an existing server, unseen.
//!
//! The tools have the transitions' own names and parameters, and a result is the bare reply. The agent never
//! learns of an instance: the gate starts it, and knows whose it is.

mod arguments;
mod call;
mod handler;
mod instances;
pub(crate) mod narrowing;
mod questions;
mod relaying;
mod resources;
mod result;
mod sources;
mod tools;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub use instances::Audience;
use rmcp::RoleServer;
use rmcp::model::Tool;
use rmcp::service::RequestContext;
use tokio_util::sync::DropGuard;
use vsm_core::Machine;
use vsm_core::model::TransitionId;
use vsm_engine::engine::{self, Caller, Engine};

use self::call::Parked;
use self::instances::instance_of;
use self::sources::Source;
pub use self::tools::Tools;
use crate::mcp::{CatalogueError, Settings};
pub use crate::pins::PinError;
use crate::sealer::Sealer;

pub struct Gate {
    engine: Arc<Engine>,
    machine: Arc<Machine>,
    tools: Tools,
    sources: Vec<Source>,
    parked: Parked,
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

/// What lasts for one client's connection. A modern client over HTTP has a new one for each request.
#[derive(Default)]
struct Session {
    instance: instances::Session,
    #[expect(deprecated, reason = "clients still use logging")]
    log_level: Arc<Mutex<Option<rmcp::model::LoggingLevel>>>,
    roots_version: Mutex<String>,
    /// By address. Dropping a guard ends the subscription.
    subscriptions: Mutex<HashMap<String, DropGuard>>,
    list_watches: Mutex<HashMap<TransitionId, DropGuard>>,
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
        let sources = sources::of_machine(&machine)?;
        let sealer = settings.sealer(&engine)?;
        let instance = audience.only_instance(&engine, &machine).await?;
        Ok(Arc::new(Self {
            engine,
            machine,
            tools,
            sources,
            parked: Parked::default(),
            instance,
            sealer,
            settings,
        }))
    }

    /// `None` if each caller has their own.
    pub fn instance(&self) -> Option<&str> {
        self.instance.as_deref()
    }

    pub fn list(&self, caller: &Caller) -> Vec<Tool> {
        let styles = [self.settings.style.as_deref().unwrap_or("agent"), "agent"];
        let mut tools = self.tools.list(&self.machine, caller, &styles);
        let is_request =
            |tool: &Tool| self.request_steps().any(|step| self.machine[step].json_name == tool.name);
        tools.retain(|tool| !is_request(tool));
        tools
    }

    /// The transitions that stand for resources and prompts, and so are not tools.
    fn request_steps(&self) -> impl Iterator<Item = TransitionId> {
        self.sources.iter().flat_map(|source| source.steps.values().copied())
    }

    pub fn server(self: &Arc<Self>, caller: &Caller) -> GateServer {
        GateServer { gate: self.clone(), caller: caller.clone(), session: Arc::default() }
    }
}

impl GateServer {
    async fn instance(&self, context: &RequestContext<RoleServer>) -> Result<String, GateError> {
        if let Some(only) = &self.gate.instance {
            return Ok(only.clone());
        }
        let has_session = context.protocol_version().is_none_or(|version| version.has_initialize());
        let session = has_session.then_some(&self.session.instance);
        Box::pin(instance_of(&self.gate.engine, &self.gate.machine, &self.caller, session)).await
    }
}
