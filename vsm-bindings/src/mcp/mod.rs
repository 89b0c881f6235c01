//! The `mcp` binding: a tool of another MCP server.

pub mod arguments;
mod result;
pub mod schema;
mod server;
mod uses;
pub mod whole;

use std::pin::Pin;
use std::sync::Arc;

use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResponse, JsonObject, MetaObject, RequestMetaObject};
use tokio::time::{Instant, timeout_at};
use vsm_core::Machine;

use super::{Answer, Host, Limits, PendingAnswer, Request};
pub(crate) use server::Transport;
pub use server::{Offer, Server};

/// The member of a request's `_meta` that holds an effect's idempotency key.
const IDEMPOTENCY_KEY: &str = "vsm/idempotency-key";

pub(crate) struct McpHost {
    pub server: Arc<Server>,
    pub tool: String,
    pub machine: Arc<Machine>,
    /// The JSON-RPC error codes by which this server says that nothing happened.
    pub rejected: Vec<i32>,
    pub limits: Limits,
}

impl Host for McpHost {
    fn call<'a>(&'a self, request: &'a Request<'a>) -> PendingAnswer<'a> {
        Box::pin(async move { self.call_tool(request).await.unwrap_or_else(Answer::not_sent) })
    }

    fn close(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(self.server.close())
    }
}

impl McpHost {
    /// Fails if the call was not sent.
    async fn call_tool(&self, request: &Request<'_>) -> Result<Answer, String> {
        let who = format!("the MCP server `{}`", self.server.name);
        let deadline = Instant::now() + self.limits.timeout;
        let ready = async {
            let connection = self.server.connection(request.idempotency_key.is_some(), &self.limits).await?;
            let schema = connection.input_schema(&self.tool).await?;
            Ok((connection, schema))
        };
        let (connection, schema) =
            (timeout_at(deadline, ready).await.map_err(|_| self.limits.too_slow(&who))?)
                .map_err(|reason: String| format!("{who} {reason}"))?;

        let mut call = CallToolRequestParams::new(self.tool.clone());
        let arguments = arguments::spell(request, &self.machine, &self.tool, schema.as_deref())?;
        call.arguments = serde_json::from_str(&arguments.to_string()).map_err(|error| error.to_string())?;
        call.meta = request.idempotency_key.map(|key| {
            RequestMetaObject(MetaObject(JsonObject::from_iter([(IDEMPOTENCY_KEY.to_owned(), key.into())])))
        });

        let response = timeout_at(deadline, connection.peer().call_tool_once(call)).await;
        connection.note_health(matches!(response, Ok(Ok(_) | Err(ServiceError::McpError(_)))));
        Ok(match response {
            Ok(Ok(CallToolResponse::Complete(result))) => result::read(result, request.result, &self.limits),
            Ok(Ok(_)) => {
                Answer::unknown(format!("{who} asked for input or began a task instead of answering"))
            }
            Ok(Err(ServiceError::McpError(error))) if self.rejected.contains(&error.code.0) => {
                Answer::Rejected(error.message.into_owned())
            }
            // Some servers give even "invalid params" after the tool has run, for a result that they refuse.
            Ok(Err(ServiceError::McpError(error))) => {
                Answer::unknown(format!("{who} failed with error {}: {}", error.code.0, error.message))
            }
            Ok(Err(error)) => Answer::unknown(format!("lost touch with {who}: {}", server::describe(error))),
            Err(_) => Answer::unknown(self.limits.too_slow(&who)),
        })
    }
}
