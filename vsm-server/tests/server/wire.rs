//! vsm's transports, under a handler that shows what they tell it.

use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CustomRequest, ServerCapabilities, ServerConfig,
    ServerRequest,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};
use vsm_bindings::mcp::numbers;
use vsm_server::wire;

const HELLO: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}"#;
const NUMBERS: &str = r#"{"a":[1.10,1e999,98765432109876543210,0.123456789012345678901234567891]}"#;

/// Each tool gives its arguments back, after it has waited for what its name says.
#[derive(Clone)]
struct Echo(UnboundedSender<String>);

impl ServerHandler for Echo {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let notes = self.0.clone();
        notes.send("began".to_owned()).ok();
        match &*params.name {
            "abandoned" => wire::abandoned(&context).await,
            "end" => {
                while !wire::is_abandoned(&context) {
                    sleep(Duration::from_millis(5)).await;
                }
                assert!(timeout(Duration::from_millis(20), wire::abandoned(&context)).await.is_err());
            }
            "answer" => {
                let question = ServerRequest::CustomRequest(CustomRequest::new("question", None));
                let answer = context.peer.send_request(question).await;
                notes.send(format!("answered {}", answer.is_ok())).ok();
            }
            _ => {}
        }
        let (is_abandoned, written) = (wire::is_abandoned(&context), wire::written(&context));
        tokio::spawn(
            async move { notes.send(format!("abandoned {is_abandoned}, written {}", written.await)) },
        );
        Ok(CallToolResult::structured(numbers::pack(&wire::arguments(&params, &context))).into())
    }
}

struct Notes(UnboundedReceiver<String>);

impl Notes {
    fn new() -> (Echo, Self) {
        let (sender, receiver) = unbounded_channel();
        (Echo(sender), Self(receiver))
    }

    async fn next(&mut self) -> String {
        soon(self.0.recv()).await.unwrap()
    }

    async fn expect(&mut self, notes: &[&str]) {
        for note in notes {
            assert_eq!(self.next().await, *note);
        }
    }
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(60), work).await.unwrap()
}

fn call(id: usize, tool: &str, arguments: &str) -> String {
    format!(
        r#"{{"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}},"jsonrpc":"2.0","id":{id}}}"#
    )
}

/// Each is the request 7, with the code of its error.
fn unreadable_requests() -> [(Vec<u8>, i32); 6] {
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    let latin = call(7, "now", r#"{"a":"?"}"#).bytes().map(|it| if it == b'?' { 0xe9 } else { it }).collect();
    [
        (call(7, "now", r#"{"a":"cut \ud83d"}"#).into(), -32700),
        (call(7, "now", r#"{"a":NaN}"#).into(), -32700),
        (call(7, "now", r#"{"a":1,"a":2}"#).into(), -32700),
        (call(7, "now", &deep).into(), -32700),
        (latin, -32700),
        (br#"{"jsonrpc":"2.0","id":7,"method":5}"#.into(), -32600),
    ]
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{text}");
}

struct Pipes {
    input: DuplexStream,
    output: BufReader<DuplexStream>,
    notes: Notes,
}

impl Pipes {
    async fn open() -> Self {
        let ((input, stdin), (output, stdout), (echo, notes)) =
            (duplex(1 << 16), duplex(1 << 16), Notes::new());
        tokio::spawn(
            async move { echo.serve(wire::Stdio::new((stdin, stdout))).await.unwrap().waiting().await },
        );
        let mut pipes = Self { input, output: BufReader::new(output), notes };
        pipes.write(HELLO).await;
        pipes.read().await;
        pipes
    }

    async fn write(&mut self, line: impl AsRef<[u8]>) {
        soon(self.input.write_all(&[line.as_ref(), b"\n"].concat())).await.unwrap();
    }

    async fn read(&mut self) -> String {
        let mut line = String::new();
        soon(self.output.read_line(&mut line)).await.unwrap();
        line
    }
}

#[tokio::test]
async fn an_unreadable_request_gets_an_error_under_its_id_and_numbers_keep_their_digits() {
    let mut pipes = Pipes::open().await;
    let overlong = call(7, "now", &format!("{{{}}}", " ".repeat(17 << 20)));
    for (request, code) in unreadable_requests().into_iter().chain([(overlong.into(), -32600)]) {
        pipes.write(request).await;
        assert_has(&pipes.read().await, &format!(r#""id":7,"error":{{"code":{code}"#));
    }
    pipes.write(call(8, "now", NUMBERS)).await;
    assert_has(&pipes.read().await, &format!(r#""structuredContent":{NUMBERS}"#));
    pipes.notes.expect(&["began", "abandoned false, written true"]).await;
}

#[tokio::test]
async fn an_unreadable_answer_ends_the_wait_for_it() {
    let mut pipes = Pipes::open().await;
    pipes.write(call(1, "answer", "{}")).await;
    assert_has(&pipes.read().await, r#""id":0,"method":"question""#);
    pipes.write(r#"{"jsonrpc":"2.0","id":0,"result":{"name":"\ud83d"}}"#).await;
    pipes.notes.expect(&["began", "answered false"]).await;
}

#[tokio::test]
async fn a_call_knows_when_its_client_has_left() {
    let mut pipes = Pipes::open().await;
    pipes.write(call(1, "abandoned", "{}")).await;
    pipes.write(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}"#).await;
    pipes.notes.expect(&["began", "abandoned true, written false"]).await;

    pipes.write(call(2, "end", "{}")).await;
    pipes.input.shutdown().await.unwrap();
    pipes.notes.expect(&["began", "abandoned true, written true"]).await;
    assert_has(&pipes.read().await, r#""id":2,"result""#);
    assert_eq!(pipes.read().await, "");

    let mut pipes = Pipes::open().await;
    pipes.write(call(1, "abandoned", "{}")).await;
    pipes.write(r#"{"jsonrpc":"2.0","id":2,"method":"ping"}"#).await;
    drop(pipes.output);
    pipes.notes.expect(&["began", "abandoned true, written false"]).await;
}

#[tokio::test]
async fn a_client_that_does_not_read_is_held_up_and_loses_nothing() {
    const CALLS: usize = 400;
    let Pipes { mut input, output, mut notes } = Pipes::open().await;
    let arguments = format!(r#"{{"a":"{}"}}"#, "x".repeat(20_000));
    let calls: String = (1..=CALLS).map(|id| call(id, "now", &arguments) + "\n").collect();
    let writing = tokio::spawn(async move { input.write_all(calls.as_bytes()).await });
    let mut begun = 0;
    while let Ok(note) = timeout(Duration::from_millis(500), notes.0.recv()).await {
        begun += usize::from(note.unwrap() == "began");
    }
    assert!(begun < CALLS / 3 && !writing.is_finished(), "{begun}");
    let (mut lines, mut results) = (output.lines(), 0);
    while let Some(line) = soon(lines.next_line()).await.unwrap() {
        results += usize::from(line.contains("structuredContent"));
    }
    assert_eq!(results, CALLS);
}

#[tokio::test]
async fn answers_and_cancellations_pass_any_number_of_waiting_calls() {
    let mut pipes = Pipes::open().await;
    pipes.write(call(1, "answer", "{}")).await;
    assert_has(&pipes.read().await, "question");
    for id in 2..4200 {
        pipes.write(call(id, "abandoned", "{}")).await;
    }
    pipes.write(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}"#).await;
    assert_has(&pipes.read().await, "too many calls are waiting");
    while pipes.notes.next().await != "abandoned true, written false" {}
    pipes.write(r#"{"jsonrpc":"2.0","id":0,"result":{}}"#).await;
    while pipes.notes.next().await != "answered true" {}
}

#[cfg(feature = "web")]
mod http {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpStream;
    use vsm_engine::engine::Options;
    use vsm_engine::store::{IfMissing, StoreAddress};
    use vsm_server::web::{Listener, Settings, Site};

    use super::*;

    struct Session {
        url: url::Url,
        header: String,
        notes: Notes,
    }

    impl Session {
        async fn open() -> Self {
            let store = StoreAddress::Memory.open(IfMissing::Create).await.unwrap();
            let options = Options::new(store, vsm_dsl::recompile, vsm_bindings::config::bind_file);
            let listener = Listener::bind("127.0.0.1:0", &Settings::default()).await.unwrap();
            let site =
                Site::new(vsm_engine::open(options).await.unwrap(), Settings::default(), listener.address());
            let (echo, notes) = Notes::new();
            tokio::spawn(listener.serve(site.router(move |_| echo.clone()), Default::default()));
            let mut session =
                Self { url: site.local_mcp_url().parse().unwrap(), header: String::new(), notes };
            let hello = session.post(HELLO).await;
            session.header =
                format!("{}\r\n", hello.lines().find(|it| it.starts_with("mcp-session-id")).unwrap());
            session.post(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#).await;
            session
        }

        async fn send(&self, body: impl AsRef<[u8]>) -> TcpStream {
            let (host, path, body) =
                (self.url.authority(), &self.url[url::Position::BeforePath..], body.as_ref());
            let head = format!(
                "POST {path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\ncontent-type: application/json\r\n\
                 accept: application/json, text/event-stream\r\ncontent-length: {}\r\n{}\r\n",
                body.len(),
                self.header
            );
            let mut stream = TcpStream::connect(host).await.unwrap();
            stream.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
            stream
        }

        async fn post(&self, body: impl AsRef<[u8]>) -> String {
            let mut response = String::new();
            soon(self.send(body).await.read_to_string(&mut response)).await.unwrap();
            response
        }
    }

    #[tokio::test]
    async fn an_unreadable_message_gets_an_error_and_numbers_keep_their_digits() {
        let mut session = Session::open().await;
        for (request, code) in unreadable_requests() {
            assert_has(&session.post(request).await, &format!(r#""id":7,"error":{{"code":{code}"#));
        }
        assert_has(
            &session.post(call(8, "now", NUMBERS)).await,
            &format!(r#""structuredContent":{NUMBERS}"#),
        );
        session.notes.expect(&["began", "abandoned false, written true"]).await;

        let mut events = BufReader::new(session.send(call(9, "answer", "{}")).await).lines();
        while !soon(events.next_line()).await.unwrap().unwrap().contains("question") {}
        assert_has(&session.post(r#"{"jsonrpc":"2.0","id":0,"result":{"name":"\ud83d"}}"#).await, "-32700");
        session.notes.expect(&["began", "answered false"]).await;
    }

    #[tokio::test]
    async fn a_call_knows_when_its_connection_is_dropped_in_either_era() {
        let mut session = Session::open().await;
        let legacy = call(1, "abandoned", "{}");
        let meta = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}},"name""#;
        for request in [legacy.clone(), legacy.replace("\"name\"", meta)] {
            let connection = session.send(request).await;
            session.notes.expect(&["began"]).await;
            drop(connection);
            session.notes.expect(&["abandoned true, written false"]).await;
            session.header =
                "mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: abandoned\r\n"
                    .to_owned();
        }
    }
}
