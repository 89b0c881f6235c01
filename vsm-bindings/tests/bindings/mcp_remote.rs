//! An MCP server over HTTP: its refusals, its sessions, and the bodies that it may send.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::bound::{Bound, Folder, assert_starts};

const JSON: &str = "200 OK\r\ncontent-type: application/json";
const EVENTS: &str = "200 OK\r\ncontent-type: text/event-stream";
const OK: &str = r#"{"jsonrpc":"2.0","id":@,"result":{"content":[{"type":"text","text":"1"}]}}"#;

/// A loopback server that numbers its sessions.
#[derive(Default)]
struct Script {
    /// The head and the body of the reply to a call, with `@` for its id.
    reply: (String, Vec<u8>),
    /// The body of the reply to a request that resumes a stream.
    resumed: String,
    sessions: usize,
    calls: Vec<String>,
}

struct Remote<'f> {
    script: Arc<Mutex<Script>>,
    bound: Bound<'f>,
}

impl Script {
    fn answer(&mut self, request: &str) -> (String, Vec<u8>) {
        let result = |result: &str| format!(r#"{{"jsonrpc":"2.0","id":@,"result":{result}}}"#).into_bytes();
        let mut asked = request.to_owned();
        let (head, body) = if request.contains("\"initialize\"") {
            self.sessions += 1;
            let about = r#"{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}"#;
            (format!("{JSON}\r\nmcp-session-id: s{}", self.sessions), result(about))
        } else if request.contains("tools/call") {
            self.calls.push(request.to_owned());
            self.reply.clone()
        } else if request.contains("last-event-id: e1") {
            asked = self.calls.last().unwrap().clone();
            (EVENTS.to_owned(), self.resumed.clone().into_bytes())
        } else if request.contains("\"id\"") {
            (JSON.to_owned(), result(if request.contains("tools/list") { r#"{"tools":[]}"# } else { "{}" }))
        } else {
            (if request.starts_with("POST") { "202 Accepted" } else { "405 No" }.to_owned(), Vec::new())
        };
        let id = asked.split("\"id\":").nth(1).and_then(|rest| rest.split(',').next()).unwrap_or_default();
        (head, body.split(|byte| *byte == b'@').collect::<Vec<_>>().join(id.as_bytes()))
    }
}

impl<'f> Remote<'f> {
    fn new(folder: &'f Folder) -> Self {
        let (listener, script) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Script>>::default());
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let shared = script.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let (mut stream, mut request) = (BufReader::new(stream.unwrap()), String::new());
                while stream.read_line(&mut request).unwrap_or(0) > 2 {}
                let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
                let length = length.map_or(0, |length| length.parse().unwrap());
                stream.by_ref().take(length).read_to_string(&mut request).ok();
                let (head, body) = shared.lock().unwrap().answer(&request);
                let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
                stream.get_mut().write_all(&[head.as_bytes(), &body].concat()).ok();
            }
        });
        Self { script, bound: folder.bind(&format!("[host.'*']\nmcp = 's'\n[mcp.s]\nurl = '{url}'")) }
    }

    async fn pay(&self, caller: &str, head: &str, body: impl AsRef<[u8]>) -> String {
        self.script.lock().unwrap().reply = (head.to_owned(), body.as_ref().to_vec());
        self.bound.call_as(caller, "pay", r#"{"sums":[1.10,1e999,98765432109876543210]}"#).await
    }

    fn calls(&self) -> Vec<String> {
        self.script.lock().unwrap().calls.clone()
    }
}

fn folder() -> Folder {
    Folder::declaring("effect pay(sums: Json) -> Json;")
}

#[tokio::test]
async fn only_a_refusal_at_the_door_is_not_sent() {
    let folder = folder();
    let remote = Remote::new(&folder);
    let error = |id, message| {
        format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32000,"message":"{message}"}}}}"#)
    };
    let cases = [
        ("401 No", "who?".to_owned(), "not sent: the MCP server `s` answered 401 Unauthorized: who?"),
        ("403 No", error("@", "no"), "not sent: the MCP server `s` answered 403"),
        ("413 No", String::new(), "not sent: the MCP server `s` answered 413"),
        ("429 No", String::new(), "not sent: the MCP server `s` answered 429"),
        ("404 No", String::new(), "not sent: the MCP server `s` has ended the session"),
        (
            "400 No",
            error("null", "No valid session ID"),
            "not sent: the MCP server `s` has ended the session",
        ),
        ("400 No", error("@", "too much"), "failed: too much"),
        ("500 No", error("null", "oops"), "unknown: the MCP server `s` answered 500"),
        ("502 No", String::new(), "unknown: the MCP server `s` answered 502"),
    ];
    for (head, body, expected) in &cases {
        assert_starts(remote.pay("ann", head, body).await, expected);
    }
    assert_eq!(remote.calls().len(), cases.len());
}

#[tokio::test]
async fn no_caller_reaches_the_server_before_its_retry_after() {
    let folder = folder();
    for long in ["3600", "99999999999999999", "Fri, 31 Dec 9999 23:59:59 GMT"] {
        let remote = Remote::new(&folder);
        assert_starts(remote.pay("ann", "429 No\r\nretry-after: 1", "").await, "not sent");
        assert_eq!(remote.pay("ann", JSON, OK).await, "value 1");
        assert_starts(remote.pay("ann", &format!("429 No\r\nretry-after: {long}"), "").await, "not sent");
        for caller in ["ann", "bob"] {
            let expected = "not sent: the MCP server `s` has asked for a pause; try again in ";
            assert_starts(remote.pay(caller, JSON, OK).await, expected);
        }
        assert_eq!((remote.calls().len(), remote.script.lock().unwrap().sessions), (3, 1));
    }
}

#[tokio::test]
async fn each_caller_has_a_session_and_sends_every_digit() {
    let folder = folder();
    let remote = Remote::new(&folder);
    for (caller, session) in [("ann", "s1"), ("bob", "s2"), ("ann", "s1")] {
        assert_eq!(remote.pay(caller, JSON, OK).await, "value 1");
        let call = remote.calls().pop().unwrap();
        assert!(call.contains(&format!("mcp-session-id: {session}\r")), "{call}");
        assert!(call.contains("[1.10,1e999,98765432109876543210]"), "{call}");
    }
}

#[tokio::test]
async fn an_answer_is_mended_or_fails_its_call_at_once() {
    const UNREADABLE: &str = "unknown: the MCP server `s` gave an answer that cannot be read";
    let folder = folder();
    let remote = Remote::new(&folder);
    for (head, before, after) in [(JSON, "", ""), (EVENTS, ": hello\r\n\r\nid: e0\r\ndata: ", "\r\n\r\n")] {
        for (structured, expected) in [
            (&b"[1.10,1e999,\"\\ud83d\xff\"]"[..], r#"value [1.10,1e999,"��"]"#),
            (b"NaN", UNREADABLE),
            (b"[[", UNREADABLE),
        ] {
            let start = br#"{"result":{"content":[],"structuredContent":"#;
            let body =
                [before.as_bytes(), start, structured, br#"},"jsonrpc":"2.0","id":@}"#, after.as_bytes()];
            assert_starts(remote.pay("ann", head, body.concat()).await, expected);
        }
    }
    assert_starts(remote.pay("ann", JSON, "<html>").await, UNREADABLE);
}

#[tokio::test]
async fn a_stream_that_breaks_off_is_resumed_and_the_call_is_not_repeated() {
    let folder = folder();
    let remote = Remote::new(&folder);
    remote.script.lock().unwrap().resumed =
        format!("data: {}\n\n", OK.replace(",\"result", ",\ndata: \"result"));
    assert_eq!(remote.pay("ann", EVENTS, "id: e1\nretry: 1\ndata:\n\n").await, "value 1");
    // The server refuses to resume this one.
    assert_starts(remote.pay("ann", EVENTS, "id: e2\nretry: 1\ndata:\n\n").await, "unknown");
    assert_eq!(remote.calls().len(), 2);
}
