//! A gate inside a program, with rmcp's client.

use std::sync::{Arc, Mutex};

use rmcp::handler::server::tool::ToolRouter;
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use serde_json::json;
use vsm::embed::{Builder, Caller, Host, HostCall, Toolbox};
use vsm::{EffectError, ErrorKind, Json, Machine};

use crate::tools::Client;

const BUDGET: &str = r#"
    machine Budget;
    effect pay(sum: 1..=100) -> Text;
    var spent: 0..=1_000 = 0;
    state Open;
    start -> Open;
    offer pay;
    rule cap on pay require spent + sum <= 100 else "Only {100 - spent} is left." then { spent += sum; };
    invariant capped: spent <= 100;
"#;

#[derive(Default)]
struct Bank(Mutex<Vec<String>>);

impl Host for Bank {
    async fn call(&self, call: &HostCall<'_>) -> Result<Json, EffectError> {
        self.0.lock().unwrap().push(call.arguments().to_string());
        Ok("paid".into())
    }
}

struct Desk(ToolRouter<Self>);

#[tool_router]
impl Desk {
    #[tool]
    fn opening_hours(&self) -> String {
        "9 to 5".to_owned()
    }
}

#[tool_handler(router = self.0)]
impl ServerHandler for Desk {}

fn machine(source: &str) -> Machine {
    Machine::from_files([("budget.vsm", source)]).unwrap()
}

fn builder(source: &str, bank: &Arc<Bank>) -> Builder {
    Toolbox::builder().machine(machine(source), bank.clone())
}

#[tokio::test]
async fn a_gate_keeps_each_callers_limit_across_connections() {
    let bank = Arc::default();
    let gate =
        builder(BUDGET, &bank).identify(|_| Some(Caller::agent("first"))).open_gate("memory").await.unwrap();
    let whole = Client::of(gate.server(&Caller::agent("first"))).await;
    assert_eq!(whole.call("pay", json!({"sum": 70})).await, "paid");

    let beside = Client::of(Desk(gate.new_session().beside(Desk::tool_router()).unwrap())).await;
    assert_eq!(beside.call("opening_hours", json!({})).await, "9 to 5");
    assert_eq!(beside.call("pay", json!({"sum": 40})).await, "Only 30 is left.");
    let other = Client::of(gate.server(&Caller::agent("second"))).await;
    assert_eq!(other.call("pay", json!({"sum": 40})).await, "paid");
    assert_eq!(*bank.0.lock().unwrap(), [r#"{"sum":70}"#, r#"{"sum":40}"#]);

    let twice = gate.beside(gate.beside(Desk::tool_router()).unwrap()).map(drop).unwrap_err();
    assert!(twice.to_string().starts_with("your server has a tool `pay` already"), "{twice}");
}

#[tokio::test]
async fn a_per_session_machine_begins_afresh_in_each_new_session() {
    let gate =
        builder(&format!("#[per_session]{BUDGET}"), &Arc::default()).open_gate("memory").await.unwrap();
    for _ in 0..2 {
        let client = Client::of(Desk(gate.new_session().beside(Desk::tool_router()).unwrap())).await;
        assert_eq!(client.call("pay", json!({"sum": 70})).await, "paid");
        assert_eq!(client.call("pay", json!({"sum": 70})).await, "Only 30 is left.");
    }
}

#[tokio::test]
async fn a_gate_is_proved_first_and_refuses_an_unknown_caller() {
    let (bank, broken) = (Arc::default(), BUDGET.replace("capped: spent <= 100", "capped: spent <= 99"));
    assert_eq!(builder(&broken, &bank).open_gate("memory").await.unwrap_err().kind(), ErrorKind::Refuted);
    assert_eq!(
        builder(BUDGET, &bank).prefix("x_").open_gate("memory").await.unwrap_err().kind(),
        ErrorKind::Setup
    );
    assert_eq!(
        builder(BUDGET, &bank).report_only().open("memory").await.unwrap_err().kind(),
        ErrorKind::Setup
    );

    let gate = builder(BUDGET, &bank).identify(|_| None).open_gate("memory").await.unwrap();
    let client = Client::of(Desk(gate.beside(Desk::tool_router()).unwrap())).await;
    assert!(client.call("pay", json!({"sum": 1})).await.to_string().contains("not known"));
    assert!(bank.0.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_gate_takes_its_hosts_from_a_file_and_can_only_report() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("vsm.toml");
    let open = || Toolbox::builder().configured(machine(BUDGET), &config).report_only().open_gate("memory");
    assert!(open().await.unwrap_err().to_string().contains("cannot read"));

    std::fs::write(&config, "[host.pay]\ncommand = [\"echo\", \"done\"]").unwrap();
    let client = Client::of(open().await.unwrap().server(&Caller::agent("first"))).await;
    for _ in 0..2 {
        assert_eq!(client.call("pay", json!({"sum": 70})).await, "done");
    }
}
