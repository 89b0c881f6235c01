//! The `mcp` binding: a tool of another MCP server.

pub mod arguments;
mod connection;
mod decode;
mod failure;
pub mod lines;
pub mod numbers;
#[cfg(feature = "http")]
mod remote;
mod result;
pub mod schema;
mod server;
mod sessions;
mod stdio;
mod uses;
pub mod whole;

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResponse, JsonObject, MetaObject, RequestMetaObject};
use tokio::time::{Instant, timeout_at};
use vsm_core::Machine;

use self::decode::Unreadable;
use self::failure::Failure;
use super::{Answer, Cause, Host, HostRequest, Limits, Rejections};
pub(crate) use connection::Transport;
#[cfg(feature = "http")]
pub(crate) use remote::Remote;
pub use server::{Server, ServerInfo};
pub(crate) use sessions::SessionSettings;

/// The member of a request's `_meta` that holds an effect's idempotency key.
const IDEMPOTENCY_KEY: &str = "vsm/idempotency-key";

pub(crate) struct McpHost {
    pub server: Arc<Server>,
    pub tool: String,
    pub machine: Arc<Machine>,
    /// The errors by which this server says that nothing happened.
    pub rejected: Rejections,
    pub limits: Limits,
}

#[async_trait]
impl Host for McpHost {
    async fn call(&self, request: &HostRequest<'_>) -> Answer {
        match self.call_tool(request).await.unwrap_or_else(Answer::not_sent) {
            Answer::Failed(text) if self.rejected.covers(&text) => Answer::Rejected(text),
            answer => answer,
        }
    }

    async fn close(&self) {
        self.server.close().await;
    }
}

impl McpHost {
    /// Fails if the call was not sent.
    async fn call_tool(&self, request: &HostRequest<'_>) -> Result<Answer, Cause> {
        let (server, limits) = (&self.server, &self.limits);
        let who = format!("the MCP server `{}`", server.name);
        let named = |Failure { cause, .. }| Cause { summary: format!("{who} {}", cause.summary), ..cause };
        let deadline = Instant::now() + limits.timeout;
        // A call that was sent with no time left would end in doubt for nothing.
        let latest_start = deadline - limits.timeout / 4;

        server.wait_out_pause(deadline).await.map_err(named)?;
        let session =
            timeout_at(latest_start, server.sessions.lease(request.session)).await.map_err(|_| {
                let most = server.sessions.settings.max_sessions;
                format!("{who} is busy: other callers have all of its `max_sessions` of {most}")
            })?;
        let ready = async {
            let connection = server.connection(&session, request.idempotency_key.is_some(), limits).await?;
            let schema = connection.input_schema(&self.tool).await?;
            server.wait_out_pause(deadline).await?;
            Ok((connection, schema))
        };
        let (connection, schema) =
            timeout_at(deadline, ready).await.map_err(|_| limits.too_slow(&who))?.map_err(named)?;

        if schema.is_none() && request.original.is_some_and(|original| original.is_pinned) {
            return Err(format!(
                "{who} gave no readable list of tools, so nobody knows which defaults it would apply"
            )
            .into());
        }
        let mut call = CallToolRequestParams::new(self.tool.clone());
        let arguments = arguments::spell(request, &self.machine, &self.tool, schema.as_deref())?;
        call.arguments = Some(numbers::pack_members(&arguments));
        call.meta = request.idempotency_key.map(|key| {
            RequestMetaObject(MetaObject(JsonObject::from_iter([(IDEMPOTENCY_KEY.to_owned(), key.into())])))
        });

        let response = timeout_at(deadline, connection.peer().call_tool_once(call)).await;
        connection.note_health(response.is_ok());
        Ok(match response {
            Ok(Ok(CallToolResponse::Complete(result))) => result::read(result, request.result, &self.limits),
            Ok(Ok(_)) => {
                Answer::unknown(format!("{who} asked for input or began a task instead of answering"))
            }
            Ok(Err(ServiceError::McpError(error))) => match Unreadable::of(&error) {
                Some(Unreadable::TooLong) => Answer::unknown(limits.too_long()),
                Some(_) => Answer::Unknown(named(ServiceError::McpError(error).into())),
                None if self.rejected.codes.contains(&error.code.0) => {
                    Answer::Rejected(error.message.into_owned())
                }
                // Some servers give even "invalid params" after the tool has run, for a result that they refuse.
                None => Answer::Failed(error.message.into_owned()),
            },
            Ok(Err(error)) => {
                let failure = Failure::from(error);
                connection.note_health(failure.keeps_session);
                if failure.may_have_run {
                    Answer::Unknown(named(failure))
                } else {
                    Answer::NotSent(named(failure))
                }
            }
            Err(_) => Answer::unknown(limits.too_slow(&who)),
        })
    }
}
