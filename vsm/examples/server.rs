//! An rmcp server with tools of its own beside the refund machine's, on stdio.
//!
//! Run it with `cargo run --example server -- [STORE]`. The store is `memory` unless another is named.

use std::sync::Arc;

use refund::{Order, OrderId, Permit, SendRefund};
use rmcp::handler::server::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResponse, ServerCapabilities, ServerConfig};
use rmcp::{ErrorData, ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde_json::json;
use tokio::sync::Mutex;
use vsm::elicit::Valid;
use vsm::embed::{Call, Conversation, Toolbox};
use vsm::{EffectError, Elicit, Origin, QueryError};

vsm::machine!("../machines/refund.vsm");

#[derive(Clone, Default)]
struct Shop {
    sent: Arc<Mutex<Vec<String>>>,
}

impl refund::AsyncServedHost for Shop {
    async fn find_order(&self, _: &Origin, id: OrderId) -> Result<Option<Order>, QueryError> {
        let paid = "80.00".parse()?;
        Ok(id.get().starts_with('A').then(|| Order::new(id, paid)))
    }

    async fn send_refund(&self, _: &Origin, permit: Permit<'_, SendRefund>) -> Result<Arc<str>, EffectError> {
        let mut sent = self.sent.lock().await;
        sent.push(format!("{} for {}", permit.sum(), permit.id()));
        Ok(format!("R-{}", sent.len()).into())
    }
}

#[derive(Elicit)]
struct Complaint {
    #[elicit(length = 1..=40)]
    order_id: String,
}

#[derive(Clone)]
struct Desk {
    shop: Shop,
    toolbox: Toolbox,
    tools: ToolRouter<Self>,
}

#[tool_router]
impl Desk {
    /// Lists the refunds that the shop has sent.
    #[tool]
    async fn refunds_sent(&self) -> String {
        self.shop.sent.lock().await.join("\n")
    }

    /// Lets the customer take a refund from here on, by answering forms.
    #[tool]
    async fn hand_to_customer(
        &self,
        conversation: Conversation,
        Parameters(complaint): Parameters<Valid<Complaint>>,
    ) -> Result<CallToolResponse, ErrorData> {
        let start = Call::start("Refund").arguments(json!({"order_id": complaint.order_id}));
        let conversation = conversation.with(&self.toolbox);
        conversation
            .run(async move |mut ask| {
                let started = ask.call(&self.toolbox, start).await?;
                match started.instance() {
                    Some(instance) => ask.drive(&self.toolbox, instance).await,
                    None => Ok(started),
                }
            })
            .await
    }
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Desk {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_instructions(self.toolbox.instructions())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (shop, store) = (Shop::default(), std::env::args().nth(1).unwrap_or("memory".to_owned()));
    let toolbox = Toolbox::builder().generated(refund::bind_async(shop.clone())).prefix("shop_");
    let toolbox = toolbox.open(&store).await?;
    let desk = Desk { shop, tools: toolbox.beside(Desk::tool_router())?, toolbox: toolbox.clone() };
    desk.serve(rmcp::transport::stdio()).await?.waiting().await?;
    toolbox.close().await;
    Ok(())
}
