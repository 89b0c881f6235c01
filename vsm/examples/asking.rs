//! Three ways to ask from inside a tool, over HTTP: the agent, the person in a form, and the person at a link.
//!
//! Run it with `cargo run --example asking -- [STORE]`.

use axum::http::request::Parts;
use rmcp::handler::server::{tool::ToolRouter, wrapper::Parameters};
use rmcp::model::CallToolResponse;
use rmcp::{ErrorData, ServerHandler, tool, tool_handler, tool_router};
use vsm::embed::{Answerable, Conversation, Toolbox};
use vsm::{Caller, Elicit, Error, Secret};

#[derive(Elicit)]
#[prompt("Which database is it?")]
struct Database {
    address: std::net::IpAddr,
    #[elicit(range = 1..=65535, default = 5432)]
    port: u16,
}

#[derive(Elicit)]
#[prompt("How do you sign in to the database?")]
struct Login {
    #[elicit(length = 1..=63)]
    user: String,
    #[elicit(check(|it: &Secret| it.expose().len() >= 8, "At least 8 characters."))]
    password: Secret,
}

#[derive(Clone)]
struct Desk {
    toolbox: Toolbox,
    tools: ToolRouter<Self>,
}

#[tool_router]
impl Desk {
    /// Saves a connection. It asks you for the database, and the person for their login.
    #[tool]
    async fn save_connection(
        &self,
        conversation: Conversation,
        _: Parameters<Answerable>,
    ) -> Result<CallToolResponse, ErrorData> {
        let conversation = conversation.with(&self.toolbox);
        conversation
            .run(async |mut ask| {
                let Database { address, port } = ask.elicit_from_agent().await?;
                let Login { user, password } = ask.elicit_by_link().await?;
                let length = password.expose().len();
                Ok(format!("saved {user} at {address}, port {port}, with a password of {length} bytes"))
            })
            .await
    }

    /// Forgets a connection, if the person agrees.
    #[tool]
    async fn forget_connection(
        &self,
        conversation: Conversation,
        _: Parameters<Answerable>,
    ) -> Result<CallToolResponse, ErrorData> {
        let conversation = conversation.with(&self.toolbox);
        conversation
            .run(async |mut ask| {
                ask.confirm("Forget a connection?").await?;
                let Database { address, .. } = ask.elicit_from_agent().await?;
                ask.confirm(&format!("Forget {address}?")).await?;
                Ok(format!("forgot {address}"))
            })
            .await
    }
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Desk {}

/// This trusts a proxy in front of it to set both headers. Put your own sign-in here.
fn sign_in(request: &Parts) -> Option<Caller> {
    let header = |name| request.headers.get(name)?.to_str().ok();
    Some(Caller::new(header("x-user")?, [header("x-role")?]))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let (url, store) = (format!("http://{}", listener.local_addr()?), std::env::args().nth(1));
    let toolbox = Toolbox::builder().url(&url).open(store.as_deref().unwrap_or("memory")).await?;

    let (routes, desk) = (toolbox.routes(sign_in)?, Desk { toolbox, tools: Desk::tool_router() });
    println!("{url}");
    Ok(axum::serve(listener, routes.mcp(move |_| desk.clone()).merge(routes.inbox())).await?)
}
