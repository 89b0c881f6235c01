//! A bare rmcp server, on the same transport and kind of runtime as `vsm serve`, which are rmcp's fastest.

use std::process::Command;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;

/// Both tools give back their `text`. Only this one says that it is read-only.
pub const QUERY: &str = "echo";
pub const EFFECT: &str = "announce";

pub fn command() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("echo");
    Ok(command)
}

pub fn serve() -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        Echo.serve(rmcp::transport::io::stdio_pipes()).await?.waiting().await?;
        Ok(())
    })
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
