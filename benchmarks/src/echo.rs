//! A bare rmcp server and proxy, on the same transport and kind of runtime as `vsm serve`, which are rmcp's fastest.

use std::process::{Command, Stdio};

use anyhow::{Context as _, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleClient, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;

use crate::in_process::runtime;

/// Both tools give back their `text`. Only this one says that it is read-only.
pub const QUERY: &str = "echo";
pub const EFFECT: &str = "announce";

pub fn command(role: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(role);
    Ok(command)
}

pub fn serve() -> Result<()> {
    runtime()?.block_on(answer(Echo))
}

/// It checks nothing and stores nothing.
pub fn proxy() -> Result<()> {
    runtime()?.block_on(async {
        let mut server = tokio::process::Command::from(command("echo")?);
        let mut child = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let client = ().serve(child.stdout.take().zip(child.stdin.take()).context("no pipes")?).await?;
        answer(Proxy(client.peer().clone())).await
    })
}

async fn answer(handler: impl ServerHandler) -> Result<()> {
    handler.serve(rmcp::transport::io::stdio_pipes()).await?.waiting().await?;
    Ok(())
}

struct Proxy(Peer<RoleClient>);

impl ServerHandler for Proxy {
    fn get_info(&self) -> ServerConfig {
        Echo.get_info()
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = self.0.call_tool(params).await;
        result.map(Into::into).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

struct Echo;

impl ServerHandler for Echo {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema =
            json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
        let tools = [QUERY, EFFECT].map(|name| {
            Tool::new(name, "Gives back its text.", schema.as_object().cloned().unwrap_or_default())
                .with_annotations(ToolAnnotations::new().read_only(name == QUERY))
        });
        Ok(ListToolsResult::with_all_items(tools.into()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let text = params.arguments.as_ref().and_then(|arguments| arguments.get("text")?.as_str());
        Ok(CallToolResult::success(vec![ContentBlock::text(text.unwrap_or_default())]).into())
    }
}
