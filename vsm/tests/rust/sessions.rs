//! A toolbox inside an embedder's own HTTP service, with two callers and a client that has a session.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use axum::Router;
use axum::http::request::Parts;
use rmcp::model::{CallToolRequestParams, CallToolResponse};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use vsm::Machine;
use vsm::embed::{Builder, Caller, Conversation, PrivateSessions, Toolbox};
use vsm_server::web::{Listener, Settings};

const DOOR: &str = r#"machine Door; final state Open; start -> Open { confirm "Open it?"; }"#;
const TOOLS: [&str; 3] = ["door_start", "ask_with_toolbox", "ask_alone"];

struct Desk(Toolbox);

impl ServerHandler for Desk {
    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let conversation = match &*params.name {
            "ask_alone" => Conversation::new(&params, &context),
            "ask_with_toolbox" => Conversation::new(&params, &context).with(&self.0),
            _ => return self.0.call_tool(params, &context).await,
        };
        conversation.run(async |mut ask| ask.confirm("Open it?").await.map(|_| "Open".to_owned())).await
    }
}

fn name_in(request: &Parts) -> Option<String> {
    Some(request.headers.get("x-caller")?.to_str().ok()?.to_owned())
}

fn with_callers() -> Builder {
    Toolbox::builder().identify(|context| name_in(context.extensions.get()?).map(Caller::agent))
}

async fn service(builder: Builder) -> StreamableHttpService<Desk, LocalSessionManager> {
    let machine = Machine::from_files([("door.vsm", DOOR)]).unwrap();
    let toolbox = builder.machine(machine, ()).open("memory").await.unwrap();
    StreamableHttpService::new(move || Ok(Desk(toolbox.clone())), Arc::default(), Default::default())
}

/// Serves `router` on a free port while `client` runs.
async fn visit(router: Router, client: impl FnOnce(SocketAddr) + Send + 'static) {
    let listener = Listener::bind("0", &Settings::default()).await.unwrap();
    let address = listener.address();
    tokio::spawn(listener.serve(router, Default::default()));
    tokio::task::spawn_blocking(move || client(address)).await.unwrap();
}

struct Session {
    address: SocketAddr,
    id: Option<String>,
}

struct Reply(BufReader<TcpStream>);

impl Session {
    fn open(address: SocketAddr, caller: &str) -> Self {
        let params = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"elicitation": {}},
            "clientInfo": {"name": "test", "version": "1"},
        });
        let mut session = Self { address, id: None };
        let mut reply = session.post(caller, json!({"id": 0, "method": "initialize", "params": params}));
        session.id = Some(reply.after("mcp-session-id: "));
        reply.message();
        assert_eq!(session.post(caller, json!({"method": "notifications/initialized"})).status(), "202");
        session
    }

    fn call(&self, caller: &str, tool: &str) -> Reply {
        self.post(caller, json!({"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": {}}}))
    }

    fn agree(&self, caller: &str, question: &Value) -> String {
        let field = &question["params"]["requestedSchema"]["required"][0];
        let result = json!({"action": "accept", "content": {field.as_str().unwrap(): true}});
        self.post(caller, json!({"id": question["id"], "result": result})).status()
    }

    fn post(&self, caller: &str, mut message: Value) -> Reply {
        message["jsonrpc"] = "2.0".into();
        self.send("POST", caller, &message.to_string())
    }

    fn send(&self, method: &str, caller: &str, body: &str) -> Reply {
        let mut stream = TcpStream::connect(self.address).unwrap();
        let session = self.id.as_ref().map(|id| format!("Mcp-Session-Id: {id}\r\n")).unwrap_or_default();
        let request = format!(
            "{method} /mcp HTTP/1.0\r\nHost: localhost\r\nX-Caller: {caller}\r\n{session}\
             Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        Reply(BufReader::new(stream))
    }
}

impl Reply {
    fn after(&mut self, start: &str) -> String {
        (&mut self.0).lines().find_map(|line| Some(line.unwrap().strip_prefix(start)?.to_owned())).unwrap()
    }

    fn status(mut self) -> String {
        self.after("HTTP/1.0 ")[..3].to_owned()
    }

    fn message(&mut self) -> Value {
        serde_json::from_str(&format!("{{{}", self.after("data: {"))).unwrap()
    }
}

#[tokio::test]
async fn no_form_goes_into_a_session_that_another_caller_could_use() {
    let router = Router::new().route_service("/mcp", service(with_callers()).await);
    visit(router, |address| {
        for tool in TOOLS {
            let session = Session::open(address, "ann");
            let mut call = session.call("ann", tool);
            let mut message = call.message();
            if message["method"] == "elicitation/create" {
                session.agree("bob", &message);
                message = call.message();
            }
            assert_eq!(message["result"]["isError"], true, "{tool}: {message}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_private_session_takes_answers_from_its_caller_alone() {
    let service = PrivateSessions::new(service(with_callers()).await, name_in);
    visit(Router::new().route_service("/mcp", service), |address| {
        for tool in TOOLS {
            let session = Session::open(address, "ann");
            let mut call = session.call("ann", tool);
            let question = call.message();
            let unsigned = Session { address, id: Some(session.id.as_ref().unwrap()[..36].to_owned()) };
            for session in [&session, &unsigned] {
                assert_eq!(session.agree("bob", &question), "404");
                assert_eq!(session.send("GET", "bob", "").status(), "404");
                session.send("DELETE", "bob", "").status();
            }
            assert_eq!(session.agree("ann", &question), "202");
            assert_eq!(call.message()["result"]["isError"], false, "{tool}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_toolbox_with_one_caller_sends_its_forms() {
    visit(Router::new().route_service("/mcp", service(Toolbox::builder()).await), |address| {
        for tool in &TOOLS[..2] {
            let session = Session::open(address, "ann");
            let mut call = session.call("ann", tool);
            session.agree("ann", &call.message());
            assert_eq!(call.message()["result"]["isError"], false, "{tool}");
        }
    })
    .await;
}
