//! A toolbox in an rmcp server, with rmcp's client. `tests/clients/test_examples.py` covers forms in both eras.

use rmcp::handler::server::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams};
use rmcp::service::{RequestContext, RunningService};
use rmcp::{ErrorData, RoleClient, RoleServer, ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde_json::{Value, json};
use vsm::elicit::Valid;
use vsm::embed::{Caller, ChoiceSet, Conversation, Toolbox};
use vsm::{Elicit, ErrorKind};

use crate::hosts::{Depot, generated};

#[derive(Elicit)]
struct Parcel {
    #[elicit(range = 1..=30)]
    kilograms: u8,
}

struct Routed(ToolRouter<Self>);

#[tool_router]
impl Routed {
    #[tool]
    fn courier_start(&self, Parameters(parcel): Parameters<Valid<Parcel>>) -> String {
        parcel.kilograms.to_string()
    }

    #[tool]
    async fn misordered(
        &self,
        _: Parameters<Valid<Parcel>>,
        conversation: Conversation,
    ) -> Result<CallToolResponse, ErrorData> {
        conversation.run(async |mut ask| ask.confirm("Go on?").await).await
    }

    #[tool]
    async fn ambiguous(&self, conversation: Conversation) -> Result<CallToolResponse, ErrorData> {
        let choices = ChoiceSet::labelled("Which?", [("Oslo", "north"), (" Oslo", "south")]);
        conversation.run(async |mut ask| ask.choose(choices).await.map(str::to_owned)).await
    }
}

#[tool_handler(router = self.0)]
impl ServerHandler for Routed {}

/// A handler without a router.
struct Plain(Toolbox);

impl ServerHandler for Plain {
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.list_tools(&context)))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.0.call_tool(params, &context).await
    }
}

pub struct Client(RunningService<RoleClient, ()>);

impl Client {
    pub async fn of(server: impl ServerHandler) -> Self {
        let (near, far) = tokio::io::duplex(1 << 16);
        tokio::spawn(async move { server.serve(far).await.unwrap().waiting().await });
        Self(().serve(near).await.unwrap())
    }

    /// The structured result, or else the text of the result or of the error.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        let params =
            CallToolRequestParams::new(tool.to_owned()).with_arguments(rmcp::model::object(arguments));
        match self.0.call_tool(params).await {
            Ok(result) => {
                result.structured_content.unwrap_or(json!(result.content[0].as_text().unwrap().text))
            }
            Err(error) => json!(error.to_string()),
        }
    }
}

fn mentions(value: &Value, words: &str) -> bool {
    value.to_string().contains(words)
}

#[tokio::test]
async fn a_prefix_keeps_a_machines_tools_apart_from_the_servers() {
    let bare = generated(&Depot::default()).open("memory").await.unwrap();
    let clash = bare.beside(Routed::tool_router()).map(drop).unwrap_err();
    assert_eq!(
        clash.to_string(),
        "your server has a tool `courier_start` already\nhelp: give the toolbox a `prefix`"
    );
    let unportable = generated(&Depot::default()).prefix("my shop: ").open("memory").await;
    assert_eq!(unportable.unwrap_err().kind(), ErrorKind::Setup);

    let prefixed =
        generated(&Depot::default()).prefix("flow_").expose::<Parcel>().open("memory").await.unwrap();
    let client = Client::of(Routed(prefixed.beside(Routed::tool_router()).unwrap())).await;
    assert_eq!(client.call("courier_start", json!({"kilograms": 3})).await, "3");
    assert!(mentions(&client.call("courier_start", json!({"kilograms": 200})).await, "1..=30"));
    assert_eq!(client.call("flow_courier_start", json!({})).await["state"], "Open");
    assert_eq!(client.call("flow_elicit_parcel", json!({"value": {"kilograms": 3}})).await["outcome"], "ok");
    let types = client.call("flow_vsm_describe", json!({"topic": "types"})).await;
    assert!(mentions(&types, "Speed") && mentions(&types, "Parcel"), "{types}");
}

#[tokio::test]
async fn a_mistake_in_a_tool_that_asks_is_named() {
    let client = Client::of(Routed(Routed::tool_router())).await;
    assert!(mentions(&client.call("misordered", json!({"kilograms": 3})).await, "its first parameter"));
    assert_eq!(client.call("ambiguous", json!({})).await["message"], "two choices are labelled `Oslo`");
}

#[tokio::test]
async fn each_caller_reaches_only_its_own_instances_and_a_stranger_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("sqlite:{}", folder.path().join("store.db").display());
    let signed_in = async |name: Option<&'static str>| {
        let builder = generated(&Depot::default()).identify(move |_| name.map(Caller::agent));
        Client::of(Plain(builder.open(&store).await.unwrap())).await
    };
    let (owner, other) = (signed_in(Some("owner")).await, signed_in(Some("other")).await);
    let instance = json!({"instance": owner.call("courier_start", json!({})).await["instance"]});
    assert_eq!(owner.call("vsm_status", instance.clone()).await["state"], "Open");
    assert_eq!(other.call("vsm_status", instance.clone()).await["code"], "unknown_instance");

    let stranger = signed_in(None).await;
    assert!(mentions(&stranger.call("vsm_status", instance).await, "not known"));
    assert!(stranger.0.list_all_tools().await.unwrap().is_empty());
    assert_eq!(owner.0.list_all_tools().await.unwrap().len(), 6);
}
