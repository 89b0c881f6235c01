//! A proved machine in front of other tools, as a server of its own or beside your tools.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use rmcp::handler::server::tool::ToolRouter;
use rmcp::model::{CallToolRequestParams, CallToolResponse, Tool};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use vsm_engine::engine::Engine;
use vsm_engine::lock;
use vsm_server::gate::{self, GateServer};
use vsm_server::mcp::PrivateSession;

use super::Caller;
use super::toolbox::{Identify, add_routes, identified, of_every_role};
use crate::Error;

/// What `vsm serve --gate` serves: tools with bare names, arguments and results, on an instance for each caller that
/// the agent never sees. [`Builder::open_gate`](super::Builder::open_gate) makes one. Clones share everything.
#[derive(Clone)]
pub struct Gate {
    engine: Arc<Engine>,
    gate: Arc<gate::Gate>,
    identify: Option<Arc<Identify>>,
    /// The callers of this session, by name and roles.
    servers: Arc<Mutex<HashMap<Vec<String>, GateServer>>>,
}

impl Gate {
    pub(super) fn new(engine: Arc<Engine>, gate: Arc<gate::Gate>, identify: Option<Box<Identify>>) -> Self {
        Self { engine, gate, identify: identify.map(Arc::from), servers: Arc::default() }
    }

    /// The whole gate as an rmcp server, for one connection of `caller`. It does not use `identify`.
    pub fn server(&self, caller: &Caller) -> impl ServerHandler + Clone + use<> {
        self.gate.server(&caller.for_engine())
    }

    /// The same gate for another conversation, in which a `#[per_session]` machine has new instances.
    pub fn new_session(&self) -> Self {
        Self { servers: Arc::default(), ..self.clone() }
    }

    /// Your router with the tools added, as [`Toolbox::beside`](super::Toolbox::beside) does.
    pub fn beside<S: Send + Sync + 'static>(&self, router: ToolRouter<S>) -> Result<ToolRouter<S>, Error> {
        let list = |caller: &Caller| self.gate.list(&caller.for_engine());
        let (gate, tools) = (self.clone(), of_every_role(&self.engine, self.identify.is_some(), list));
        let help = "rename it, or give the gate's library a name with `use … as`";
        add_routes(router, tools, help, move |params, context| {
            let gate = gate.clone();
            async move { gate.call_tool(params, &context).await }
        })
    }

    /// For a handler of your own making: the tools that this request's caller may use.
    pub fn list_tools(&self, context: &RequestContext<RoleServer>) -> Vec<Tool> {
        let caller = identified(self.identify.as_deref(), context);
        caller.map(|caller| self.gate.list(&caller.for_engine())).unwrap_or_default()
    }

    /// For a handler of your own making: runs one of these tools. Any other name is an error, so try your own first.
    pub async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let caller = identified(self.identify.as_deref(), context)
            .map_err(|error| ErrorData::invalid_request(error.to_string(), None))?
            .for_engine();
        let key = std::iter::once(&caller.name).chain(&caller.roles).cloned().collect();
        let server = lock(&self.servers).entry(key).or_insert_with(|| self.gate.server(&caller)).clone();
        let mut context = context.clone();
        // Without `identify` there is only one caller, so every session is private.
        if self.identify.is_none() {
            context.extensions.insert(PrivateSession);
        }
        server.call_tool(params, context).await
    }

    /// The machine's doc comment, for your server's instructions.
    pub fn instructions(&self) -> String {
        self.gate.server(&Caller::local().for_engine()).get_info().instructions.unwrap_or_default()
    }

    /// Begins no more effects or timers, and waits for those under way. Call it before the program ends, or an
    /// effect may be left in doubt.
    pub async fn close(&self) {
        self.engine.close().await;
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machine = self.engine.machines().next().map(|machine| &machine.name);
        f.debug_struct("Gate").field("machine", &machine).finish_non_exhaustive()
    }
}
