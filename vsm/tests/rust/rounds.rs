//! Tools whose bodies run again for each answer of a modern client, round by round.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientConfig, InputRequiredResult,
    ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext, RunningService};
use rmcp::{ErrorData, RoleClient, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use vsm::embed::{Ask, Call, Caller, Conversation, Host, HostCall, Toolbox};
use vsm::{EffectError, Error, Json, Machine};

const TILL: &str = "
    machine Till;
    effect send();
    state Open;
    start -> Open;
    transition pay: Open { run send(); }
";

/// Counts the effects, the rounds and the runs of a `once`.
#[derive(Default)]
struct Counts {
    sent: AtomicUsize,
    rounds: AtomicUsize,
    onces: AtomicUsize,
    has_sent: tokio::sync::Notify,
}

impl Host for Counts {
    async fn call(&self, _: &HostCall<'_>) -> Result<Json, EffectError> {
        self.sent.fetch_add(1, Ordering::Relaxed);
        self.has_sent.notify_one();
        tokio::task::yield_now().await;
        Ok(Json::Null)
    }
}

struct Server {
    toolbox: Toolbox,
    counts: Arc<Counts>,
}

impl Server {
    async fn body(&self, tool: &str, mut ask: Ask<'static>) -> Result<CallToolResult, Error> {
        let round = self.counts.rounds.fetch_add(1, Ordering::Relaxed);
        let started = ask.call(&self.toolbox, Call::start("Till")).await?;
        let pay = Call::after(&started, "pay");
        match tool {
            "impatient" => {
                tokio::select! {
                    biased;
                    () = self.counts.has_sent.notified() => {}
                    _ = ask.call(&self.toolbox, pay) => {}
                }
                ask.confirm("Go on?").await?;
            }
            "fickle" => {
                ask.call(&self.toolbox, pay).await?;
                ask.confirm(&format!("Round {round}?")).await?;
            }
            "hasty" | "careful" => {
                let bills = crate::stored::builder(&Arc::default()).open("memory").await?;
                let step = async {
                    crate::stored::ready(&bills.client(Caller::agent("first")), 1, "40").await;
                    Ok(self.counts.onces.fetch_add(1, Ordering::Relaxed))
                };
                if tool == "hasty" {
                    step.await?
                } else {
                    ask.once(step).await?
                };
                ask.confirm("Go on?").await?;
                return Err(Caller::agent("first")
                    .in_role::<crate::stored::bill::Manager>()
                    .unwrap_err()
                    .into());
            }
            "forgetful" if round == 0 => ask.confirm("Really?").await?,
            "discreet" => {
                let long = ask.once(async { Ok("private ".repeat(1000)) }).await?;
                ask.confirm("Go on?").await?;
                assert_eq!(long.len(), 8000);
            }
            "steady" => {
                let count = async { Ok(self.counts.onces.fetch_add(1, Ordering::Relaxed) + 2) };
                for number in 0..ask.once(count).await? {
                    ask.confirm(&format!("Number {number}\u{202e}?")).await?;
                }
            }
            _ => {}
        }
        Ok(CallToolResult::structured(json!({"outcome": "ok"})))
    }
}

impl ServerHandler for Server {
    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if params.name == "cancelled" {
            // A token of its own, so that rmcp still sends the result.
            context.ct = context.ct.child_token();
            context.ct.cancel();
        }
        Conversation::new(&params, &context).run(|ask| self.body(&params.name, ask)).await
    }
}

struct Client(RunningService<RoleClient, ClientConfig>);

impl Client {
    async fn of(caller: &'static str, counts: &Arc<Counts>) -> Self {
        let builder =
            Toolbox::builder().machine(Machine::from_files([("till.vsm", TILL)]).unwrap(), counts.clone());
        let toolbox = builder.identify(move |_| Some(Caller::agent(caller))).open("memory").await.unwrap();
        let (server, (near, far)) = (Server { toolbox, counts: counts.clone() }, tokio::io::duplex(1 << 16));
        tokio::spawn(async move { server.serve(far).await.unwrap().waiting().await });
        let mut config = ClientConfig::default();
        config.capabilities = serde_json::from_value(json!({"elicitation": {"form": {}}})).unwrap();
        let modern =
            ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
        Self(config.serve_with_lifecycle(near, modern).await.unwrap())
    }

    /// Says yes to the `last` question. Gives the result, or else the next question.
    async fn round(
        &self,
        tool: &'static str,
        last: Option<InputRequiredResult>,
    ) -> Result<Value, InputRequiredResult> {
        let mut params = CallToolRequestParams::new(tool);
        if let Some(InputRequiredResult { input_requests, request_state, .. }) = last {
            let yes = json!({"action": "accept", "content": {"confirm": true}});
            params.input_responses =
                Some(input_requests.unwrap().into_keys().map(|key| (key, yes.clone())).collect());
            params.request_state = request_state;
        }
        match self.0.call_tool_once(params).await.unwrap() {
            CallToolResponse::Complete(result) => Ok(result.structured_content.unwrap()),
            CallToolResponse::InputRequired(question) => Err(question),
            other => panic!("{other:?}"),
        }
    }
}

/// The result of a tool that asks one question, and how many effects it ran.
async fn answered(tool: &'static str) -> (Value, usize) {
    let counts = Arc::default();
    let client = Client::of("owner", &counts).await;
    let question = client.round(tool, None).await.unwrap_err();
    (client.round(tool, Some(question)).await.unwrap(), counts.sent.load(Ordering::Relaxed))
}

#[tokio::test]
async fn a_step_that_the_body_stopped_waiting_for_is_not_taken_again() {
    assert_eq!(answered("impatient").await, (json!({"outcome": "ok"}), 1));
}

#[tokio::test]
async fn a_failure_after_a_step_is_no_refusal_and_names_the_instance() {
    let (result, sent) = answered("fickle").await;
    assert_eq!((&result["outcome"], sent), (&json!("error"), 1));
    assert!(result["message"].as_str().unwrap().starts_with("what is asked has changed"), "{result}");
    assert_eq!(result["instances"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_body_that_passes_over_its_answer_does_not_succeed() {
    assert_eq!(answered("forgetful").await.0["code"], "unconfirmed");
}

#[tokio::test]
async fn what_is_done_once_decides_every_round() {
    let counts = Arc::default();
    let client = Client::of("owner", &counts).await;
    let first = client.round("steady", None).await.unwrap_err();
    assert!(!json!(first.input_requests).to_string().contains('\u{202e}'));
    let second = client.round("steady", Some(first)).await.unwrap_err();
    assert_eq!(client.round("steady", Some(second)).await.unwrap()["outcome"], "ok");
    assert_eq!(counts.onces.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn the_client_does_not_carry_what_is_done_once() {
    let client = Client::of("owner", &Arc::default()).await;
    let question = client.round("discreet", None).await.unwrap_err();
    assert!(question.request_state.as_ref().unwrap().len() < 2000);
    assert_eq!(client.round("discreet", Some(question)).await.unwrap()["outcome"], "ok");
}

#[tokio::test]
async fn another_caller_cannot_go_on_from_a_step() {
    let counts = Arc::default();
    let question = Client::of("owner", &counts).await.round("steady", None).await.unwrap_err();
    let result = Client::of("other", &counts).await.round("steady", Some(question)).await.unwrap();
    assert_eq!(result["outcome"], "error");
}

#[tokio::test]
async fn a_cancelled_call_takes_no_step() {
    let result = Client::of("owner", &Arc::default()).await.round("cancelled", None).await.unwrap();
    assert!(result["message"].as_str().unwrap().starts_with("the call was cancelled"), "{result}");
    assert_eq!(result["instances"], json!([]));
}

#[tokio::test]
async fn a_typed_step_is_never_repeated_for_a_later_question_or_called_refused() {
    for (tool, code) in [("hasty", "unconfirmed"), ("careful", "wrong_role")] {
        let counts = Arc::<Counts>::default();
        let client = Client::of("first", &counts).await;
        let result = match client.round(tool, None).await {
            Err(question) => client.round(tool, Some(question)).await.unwrap(),
            Ok(result) => result,
        };
        assert_eq!((&result["outcome"], &result["code"]), (&json!("error"), &json!(code)));
        // One is the till's, and the other the bill's.
        assert_eq!(
            (result["instances"].as_array().unwrap().len(), counts.onces.load(Ordering::Relaxed)),
            (2, 1)
        );
    }
}
