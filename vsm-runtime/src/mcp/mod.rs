//! The engine as MCP tools, in both eras of the protocol.

mod catalogue;
mod envelope;
mod forms;
mod person;

use std::sync::Arc;

pub use catalogue::CatalogueError;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, RequestStateCodec, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
use vsm_core::eval::RefusalCode;
use vsm_core::model::TransitionId;
use vsm_core::show::visible;

use self::catalogue::{Catalogue, Route};
use self::envelope::Envelope;
use self::person::{Conversation, Turn};
use crate::engine::report::refused;
use crate::engine::{Caller, Engine, Error, Reply, Report, Request};
use crate::store::StoreError;

/// The tools of an engine's machines. They keep nothing between calls, so any handler may offer them
/// beside its own.
pub struct Tools {
    engine: Arc<Engine>,
    catalogue: Catalogue,
    codec: RequestStateCodec,
}

/// A server with nothing but those tools, for one caller.
#[derive(Clone)]
pub struct Server {
    pub tools: Arc<Tools>,
    pub caller: Caller,
}

impl Tools {
    pub fn new(engine: Arc<Engine>) -> Result<Self, CatalogueError> {
        let codec = RequestStateCodec::try_new(engine.sealing_key()).map_err(|_| CatalogueError::ShortKey)?;
        Ok(Self { catalogue: Catalogue::new(engine.machines())?, codec, engine })
    }

    /// The same for as long as the process lives.
    pub fn list(&self, caller: &Caller) -> Vec<Tool> {
        self.catalogue.list(caller)
    }

    pub async fn call(
        &self,
        caller: &Caller,
        mut params: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown_tool = |name: &str| {
            let message = format!("there is no tool `{}` for this caller", visible(name));
            ErrorData::invalid_params(message, None)
        };
        let route = self.catalogue.route(&params.name, caller).ok_or_else(|| unknown_tool(&params.name))?;
        let (envelope, problems) = Envelope::open(params.arguments.take().unwrap_or_default(), &route);
        let instance = envelope.instance.as_deref();
        let step = match route {
            Route::Status => None,
            Route::Step { machine, transition } => Some((machine, machine[transition].json_name.as_str())),
            Route::Retired { machine, call } => match self.has_retired(instance, call).await {
                Ok(true) => Some((machine, call)),
                Ok(false) => return Err(unknown_tool(&params.name)),
                Err(error) => return Ok(respond(Err(error))),
            },
        };
        if !problems.is_empty() {
            let members = refused(RefusalCode::BadInput, problems.join("; "));
            return Ok(respond(match instance {
                Some(id) => self.engine.status_after(caller, id, members).await,
                None => Ok(Report::without_instance(step.map(|(machine, _)| machine), members)),
            }));
        }
        let Some((machine, call)) = step else {
            return Ok(respond(self.engine.status(caller, instance.unwrap_or_default()).await));
        };
        let mut conversation = Conversation::new(self, caller, &params, &envelope, context);
        if let Some(interruption) = conversation.resume().await? {
            return Ok(respond(Err(interruption)));
        }
        loop {
            let request = Request {
                caller,
                machine: Some(&machine.name),
                instance,
                call,
                arguments: &envelope.arguments,
                revision: envelope.revision,
                guards_effects: true,
                request_id: envelope.request_id.as_deref(),
                dialogue: conversation.dialogue(),
            };
            let question = match self.engine.call(&request).await {
                Ok(Reply::Ask(question)) => question,
                Ok(Reply::Done(report)) => return Ok(respond(Ok(report))),
                Err(error) => return Ok(respond(Err(error))),
            };
            if let Turn::Later(round) = Box::pin(conversation.ask(*question)).await? {
                return Ok(CallToolResponse::InputRequired(round));
            }
        }
    }

    /// Whether the instance runs an earlier version, in which `call` is a transition.
    async fn has_retired(&self, instance: Option<&str>, call: &str) -> Result<bool, Error> {
        let found = self.engine.load(instance.unwrap_or_default()).await?;
        let earlier = found.as_ref().filter(|found| found.version.is_superseded);
        let transition = earlier.and_then(|instance| instance.machine().transition_named(call));
        Ok(transition.is_some_and(|id| id != TransitionId::START))
    }
}

/// Some clients show the model only the text, and some only the structured content, so both say it all.
fn respond(report: Result<Report, Error>) -> CallToolResponse {
    let error = match report {
        Ok(report) if report.is_ok() => {
            return CallToolResult::structured(report.into_json().into_serde()).into();
        }
        Ok(report) => return CallToolResult::structured_error(report.into_json().into_serde()).into(),
        Err(error) => error,
    };
    tracing::error!(%error, "a call failed");
    // Not a refusal, which would promise that nothing has changed. The details are for the operator.
    let (code, message) = match error {
        Error::Store(StoreError::Unconfirmed(_)) => (
            "unconfirmed",
            "the store failed, and the step may or may not have been taken; check the status before calling again"
                .to_owned(),
        ),
        Error::OutcomeNotStored { effect, .. } => (
            "unconfirmed",
            format!("`{effect}` was sent, but its outcome is not stored yet; do not repeat it, and check the status later"),
        ),
        Error::Store(StoreError::Unavailable(_)) => {
            ("unavailable", "the store is unavailable, so the step was not taken; call again later".to_owned())
        }
        _ => ("unavailable", "the stored instance cannot be used; an operator must read the server's log".to_owned()),
    };
    CallToolResult::structured_error(json!({"outcome": "error", "code": code, "message": message})).into()
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("vsm", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.tools.catalogue.instructions())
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
        self.tools.call(&self.caller, params, &context).await
    }
}
