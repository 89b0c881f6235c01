//! A durable claims service: agents file and collect claims over MCP, and managers approve them over HTTP or in the inbox.
//!
//! Run it with `cargo run --example claims -- sqlite:claims.db ledger.txt`.

use std::io::Write;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{StatusCode, request::Parts};
use claim::{Money, Number, Permit, Transfer, stored};
use rmcp::handler::server::{tool::ToolRouter, wrapper::Parameters};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use vsm::elicit::Valid;
use vsm::embed::Toolbox;
use vsm::{Caller, Client, EffectError, Elicit, Error, Origin};

vsm::machine!("examples/claim.vsm");

/// A file stands for the bank.
struct Bank(String);

impl claim::ServedHost for Bank {
    fn transfer(&self, origin: &Origin, permit: Permit<'_, Transfer>) -> Result<Arc<str>, EffectError> {
        let mut ledger = std::fs::File::options().create(true).append(true).open(&self.0)?;
        writeln!(ledger, "{} for {} to {}", permit.sum(), permit.claim(), origin.caller())?;
        Ok(permit.idempotency_key().into())
    }
}

#[derive(Elicit)]
struct Filing {
    number: Number,
    sum: Money,
}

struct Desk {
    client: Client,
    tools: ToolRouter<Self>,
}

#[tool_router]
impl Desk {
    /// Files a claim, or looks at it again, and pays it as soon as it is approved.
    #[tool]
    async fn file_claim(&self, Parameters(filing): Parameters<Valid<Filing>>) -> Result<String, Error> {
        let Filing { number, sum } = filing.into_inner();
        Ok(match stored::start(&self.client, number, sum).await? {
            stored::State::Waiting(claim) => {
                format!("{} is waiting for a manager", claim.variables().amount())
            }
            stored::State::Approved(claim) => format!("paid, with receipt {}", claim.pay().await?.receipt()),
            stored::State::Paid(claim) => format!("paid before, with receipt {}", claim.receipt()),
            stored::State::Rejected(_) => "rejected".to_owned(),
        })
    }
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Desk {}

/// This trusts a proxy in front of it to set both headers. Put your own sign-in here.
fn sign_in(request: &Parts) -> Option<Caller> {
    let header = |name| request.headers.get(name)?.to_str().ok();
    Some(Caller::new(header("x-user")?, [header("x-role")?]))
}

async fn approve(
    State(toolbox): State<Toolbox>,
    Path(number): Path<Number>,
    request: Parts,
) -> Result<String, StatusCode> {
    let caller = sign_in(&request).ok_or(StatusCode::UNAUTHORIZED)?;
    let manager = caller.in_role().map_err(|_| StatusCode::FORBIDDEN)?;
    let status =
        |error: Error| error.refusal().map_or(StatusCode::SERVICE_UNAVAILABLE, |_| StatusCode::CONFLICT);
    match stored::find(&toolbox.client(caller), number).await.map_err(status)? {
        Some(stored::State::Waiting(claim)) => {
            Ok(format!("approved {}", claim.approve(&manager).await.map_err(status)?.variables().amount()))
        }
        Some(_) => Err(StatusCode::CONFLICT),
        None => Err(StatusCode::NOT_FOUND),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let argument = |position, otherwise: &str| std::env::args().nth(position).unwrap_or(otherwise.to_owned());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let (url, bank) = (format!("http://{}", listener.local_addr()?), Bank(argument(2, "ledger.txt")));
    let toolbox =
        Toolbox::builder().generated(claim::bind(bank)).url(&url).open(&argument(1, "memory")).await?;

    let (routes, tools, shared) =
        (toolbox.routes(sign_in)?, toolbox.beside(Desk::tool_router())?, toolbox.clone());
    let app = axum::Router::new()
        .route("/claims/{number}/approve", axum::routing::post(approve))
        .merge(routes.mcp(move |caller| Desk { client: shared.client(caller.clone()), tools: tools.clone() }))
        .merge(routes.inbox())
        .with_state(toolbox.clone());
    println!("{url}");
    axum::serve(listener, app).with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) }).await?;
    toolbox.close().await;
    Ok(())
}
