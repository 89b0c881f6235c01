//! The `mcp` binding: a tool of another MCP server, or its resources and prompts.

pub mod arguments;
pub mod client;
mod connection;
mod decode;
pub mod drift;
mod exchange;
mod failure;
mod handler;
pub mod lines;
pub mod numbers;
pub mod pinned;
#[cfg(feature = "http")]
mod remote;
mod result;
mod router;
pub mod schema;
mod server;
mod sessions;
mod stdio;
mod uses;
mod watching;
pub mod whole;

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::ErrorData;
use rmcp::model::RequestMetaObject;
use tokio::time::{Instant, timeout_at};
use vsm_core::{Json, Machine};
use vsm_engine::host::Access;

use self::client::Ability;
use self::connection::Connection;
use self::exchange::{Exchange, NoResult};
use self::failure::Failure;
use self::pinned::Target;
use self::server::Visitor;
use super::{Answer, Cause, Host, HostRequest, Limits, Rejections};
pub(crate) use connection::Transport;
#[cfg(feature = "http")]
pub(crate) use remote::Remote;
pub(crate) use server::ServerOptions;
pub use server::{Server, ServerInfo};
pub(crate) use sessions::SessionSettings;

/// The members of a request's `_meta` that hold an effect's idempotency key, and the caller's name.
const IDEMPOTENCY_KEY: &str = "vsm/idempotency-key";
const CALLER: &str = "vsm/caller";

pub(crate) struct McpHost {
    pub server: Arc<Server>,
    pub target: Target,
    pub machine: Arc<Machine>,
    /// The errors by which this server says that nothing happened.
    pub rejected: Rejections,
    pub limits: Limits,
}

#[async_trait]
impl Host for McpHost {
    async fn call(&self, request: &HostRequest<'_>) -> Answer {
        match self.send(request).await.unwrap_or_else(Answer::not_sent) {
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
    async fn send(&self, request: &HostRequest<'_>) -> Result<Answer, Cause> {
        let (server, limits) = (&self.server, &self.limits);
        let deadline = Instant::now() + limits.timeout;
        // A call that was sent with no time left would end in doubt for nothing.
        let latest_start = deadline - limits.timeout / 4;

        let visitor = server.visitor(request)?;
        server.wait_out_pause(deadline).await.map_err(|failure| self.named(failure))?;
        let session =
            timeout_at(latest_start, server.sessions.lease(&visitor.session)).await.map_err(|_| {
                let most = server.sessions.settings.max_sessions;
                format!("{} is busy: other callers have all of its `max_sessions` of {most}", self.who())
            })?;
        let ready = async {
            let connection =
                server.connection(&session, &visitor, request.idempotency_key.is_some(), limits).await;
            let connection = connection.map_err(|failure| self.named(failure))?;
            let message = self.message(&connection, request).await?;
            connection.adopt(&visitor).await;
            server.wait_out_pause(deadline).await.map_err(|failure| self.named(failure))?;
            Ok::<_, Cause>((connection, message))
        };
        let (connection, (method, params)) =
            timeout_at(deadline, ready).await.map_err(|_| limits.too_slow(&self.who()))??;
        if request.relay.is_some_and(|relay| relay.is_cancelled()) {
            return Err("the caller has cancelled the call".into());
        }

        let mut registration = connection.router.register(request);
        let exchange = Exchange {
            connection: &connection,
            key: registration.key,
            relay: request.relay,
            method,
            meta: self.meta(&connection, request, &visitor),
            is_effect: request.idempotency_key.is_some(),
            may_ask_roots: visitor.abilities.contains(&Ability::Roots),
        };
        let reply = match self.target {
            Target::Request(method) => {
                let hears_list_changes =
                    visitor.client.as_ref().is_some_and(|client| client.hears_list_changes);
                Box::pin(watching::request(&exchange, (method, &params), hears_list_changes, deadline)).await
            }
            _ => exchange.run(&params, deadline).await,
        };
        registration.has_reply = !matches!(reply, Err(NoResult::TooSlow | NoResult::Failure(_)));
        let answer = self.answer(reply, &connection, request);
        registration.has_succeeded = matches!(answer, Answer::Value(_));
        Ok(answer)
    }

    /// The request's method and parameters.
    async fn message(
        &self,
        connection: &Connection,
        request: &HostRequest<'_>,
    ) -> Result<(&'static str, Json), Cause> {
        let tool = match &self.target {
            Target::Tool(tool) | Target::TypedOutput(tool) => tool,
            Target::Request(method) => {
                let given = request.arguments.members().iter().filter(|(_, value)| !value.is_null());
                return Ok((method.as_str(), Json::object(given.cloned())));
            }
        };
        let definition = connection.tool(tool).await.map_err(|failure| self.named(failure))?;
        if definition.is_none() && request.original.is_some_and(|original| original.is_pinned) {
            let who = self.who();
            return Err(format!(
                "{who} gave no readable list of tools, so nobody knows which defaults it would apply"
            )
            .into());
        }
        if definition.as_ref().is_some_and(|live| self.server.pins.withholds(&self.server.name, live)) {
            return Err(format!(
                "the tool `{}` has changed since it was imported, so it is withheld until an operator runs `vsm import --update`",
                vsm_core::show::excerpt(tool)
            )
            .into());
        }
        let schema = definition.as_ref().map(|definition| &*definition.input_schema);
        let arguments = arguments::spell(request, &self.machine, tool, schema)?;
        Ok(("tools/call", Json::object([("name", tool.as_str().into()), ("arguments", arguments)])))
    }

    fn meta(
        &self,
        connection: &Connection,
        request: &HostRequest<'_>,
        visitor: &Visitor,
    ) -> RequestMetaObject {
        let is_passed_on = request.relay.is_some_and(|relay| relay.access() != Access::Closed);
        let clients = visitor.client.iter().filter(|_| is_passed_on).flat_map(|client| client.meta.clone());
        let caller = self.server.options.sends_caller.then_some(request.caller);
        let own = [(IDEMPOTENCY_KEY, request.idempotency_key), (CALLER, caller)];
        let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.into())));
        let mut meta = exchange::meta(clients.chain(own));
        if let Some(client) = visitor.client.as_ref().filter(|_| connection.is_modern()) {
            meta.set_client_capabilities(Ability::declare(&visitor.abilities));
            client.log_level.into_iter().for_each(|level| meta.set_log_level(level));
        }
        meta
    }

    fn answer(
        &self,
        reply: Result<Json, NoResult>,
        connection: &Connection,
        request: &HostRequest<'_>,
    ) -> Answer {
        let limits = &self.limits;
        connection.note_health(match &reply {
            Err(NoResult::Failure(failure)) => failure.keeps_session,
            other => !matches!(other, Err(NoResult::TooSlow)),
        });
        let is_request = matches!(self.target, Target::Request(_));
        let is_whole = is_request || request.result.is_some_and(whole::is_whole_result);
        let leave = |kind: &str, remainder: &dyn Fn() -> Json| {
            let Some(relay) = request.relay.filter(|_| is_whole) else { return };
            let remainder = connection.router.credentials.mask_json(remainder());
            let is_kept =
                !remainder.members().is_empty() && remainder.to_string().len() <= limits.max_answer_bytes;
            relay
                .leave_remainder(is_kept.then(|| {
                    Json::object([(kind, remainder), ("server", self.server.name.as_str().into())])
                }));
        };
        match reply.map(whole::without_protocol_members) {
            Ok(result) if is_request => result::limited(result, limits),
            Ok(result) => match result::read(&result, request.result, limits) {
                Ok(answer) => {
                    leave("result", &|| whole::remainder(&result));
                    answer
                }
                Err(failure) => Answer::Unknown(self.named(failure)),
            },
            Err(NoResult::Error(error)) => {
                leave("error", &|| error_json(&error));
                match self.rejected.codes.contains(&error.code.0) {
                    true => Answer::Rejected(error.message.into_owned()),
                    // Some servers give even "invalid params" after the tool has run, for a result that they refuse.
                    false => Answer::Failed(error.message.into_owned()),
                }
            }
            Err(NoResult::Unanswered) => {
                Answer::unknown(format!("{} asked for input that it could not be given", self.who()))
            }
            Err(NoResult::TooLong) => Answer::unknown(limits.too_long()),
            Err(NoResult::TooSlow) => Answer::unknown(limits.too_slow(&self.who())),
            Err(NoResult::Failure(failure)) if failure.may_have_run => Answer::Unknown(self.named(failure)),
            Err(NoResult::Failure(failure)) => Answer::NotSent(self.named(failure)),
        }
    }

    fn who(&self) -> String {
        format!("the MCP server `{}`", self.server.name)
    }

    fn named(&self, Failure { cause, .. }: Failure) -> Cause {
        Cause { summary: format!("{} {}", self.who(), cause.summary), ..cause }
    }
}

fn error_json(error: &ErrorData) -> Json {
    numbers::unpack(serde_json::to_value(error).unwrap_or_default())
}
