use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use crate::bound::{Folder, assert_only_quoted, assert_starts, examples};

/// A loopback server that gives the scripted replies in turn and reports each request.
pub struct Server {
    pub url: String,
    requests: mpsc::Receiver<String>,
}

const HANG_UP: &str = "hang up";
const SILENCE: &str = "silence";

impl Server {
    /// Each reply is a status line's tail with any headers, a blank line, and a body.
    pub fn replying(replies: &[&'static str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        let replies = replies.to_vec();
        std::thread::spawn(move || {
            for reply in replies {
                let mut stream = BufReader::new(listener.accept().unwrap().0);
                let mut request = String::new();
                while stream.read_line(&mut request).unwrap() > 2 {}
                let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
                let length = length.map_or(0, |length| length.parse().unwrap());
                stream.by_ref().take(length).read_to_string(&mut request).unwrap();
                sender.send(request).ok();
                if let Some((head, body)) = reply.split_once("\n\n") {
                    write!(stream.get_mut(), "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}").unwrap();
                } else if reply == SILENCE {
                    stream.read_to_end(&mut Vec::new()).ok();
                }
            }
        });
        Self { url, requests }
    }

    pub fn request(&self) -> String {
        self.requests.try_recv().unwrap()
    }
}

#[tokio::test]
async fn the_manuals_example_escapes_its_arguments_and_sends_its_headers() {
    let server =
        Server::replying(&["200 OK\n\n{\"paid\":80.10}", "404 Not Found\n\n", "201 Created\n\n0042"]);
    let folder = Folder::documented();
    let shop = folder.bind(&examples("## `http`", "toml")[0].replace("https://shop.example", &server.url));
    assert_eq!(shop.call("find_order", r#"{"id":"../a b?c#é%2e\r\n"}"#).await, r#"value {"paid":80.10}"#);
    let request = server.request();
    assert!(!request.contains("idempotency-key"));
    assert_starts(request, "GET /orders/..%2Fa%20b%3Fc%23%C3%A9%252e%0D%0A HTTP/1.1\r\n");
    for id in ["", ".", ".."] {
        assert_starts(shop.call("find_order", &format!(r#"{{"id":"{id}"}}"#)).await, "not sent: an argument");
    }
    assert_eq!(shop.call("find_order", r#"{"id":"A9"}"#).await, "value null");
    server.request();

    let arguments = r#"{"id":"A1","sum":12345678901234567.89}"#;
    assert_eq!(shop.call("send_refund", arguments).await, r#"value "0042""#);
    let request = server.request();
    for part in [
        "POST /refunds ",
        "idempotency-key: key-1",
        "authorization: Bearer ",
        "content-type: application/json",
        arguments,
    ] {
        assert!(request.contains(part), "{request}");
    }
}

#[tokio::test]
async fn without_a_body_the_other_arguments_go_in_the_query() {
    let server = Server::replying(&["200 OK\n\n1"]);
    let folder = Folder::declaring(
        "struct Place { city: Text } query count(place: Place, tags: List<Text, 3>, page: Option<Int>) -> Int;",
    );
    let shop = folder
        .bind(&format!("[host.'*']\nhttp = '{}/{{vsm_call}}?in={{place.city}}'\nmethod = 'get'", server.url));
    assert_eq!(
        shop.call("count", r#"{"place":{"city":"a&b=c"},"tags":["x&y","z"],"page":null}"#).await,
        "value 1"
    );
    assert_starts(server.request(), "GET /count?in=a%26b%3Dc&tags=x%26y&tags=z HTTP");
}

#[tokio::test]
async fn each_call_is_one_request_whatever_comes_back() {
    let cases = [
        ("402 Payment Required\n\nThe card was declined.", "rejected: The card was declined."),
        ("404 Not Found\n\n", "rejected: the server answered 404 Not Found"),
        ("401 Unauthorized\n\nexpired", "not sent: the server answered 401 Unauthorized: expired"),
        ("413 Too Large\r\ncontent-length: 9\n\ncut", "not sent: the server answered 413"),
        ("429 Too Many Requests\n\n", "not sent: the server answered 429"),
        ("409 Conflict\n\n", "unknown: the server answered 409"),
        ("408 Request Timeout\n\n", "unknown: the server answered 408"),
        (
            "503 Service Unavailable\r\nretry-after: 0\n\nlater",
            "unknown: the server answered 503 Service Unavailable: later",
        ),
        ("307 Temporary Redirect\r\nlocation: /again\n\n", "unknown: the server answered 307"),
        ("200 OK\r\ncontent-length: 9\n\nR-", "unknown: lost touch"),
        ("200 OK\n\nlonger than thirty bytes, as this is", "unknown: the answer is longer"),
        (HANG_UP, "unknown: lost touch"),
        (SILENCE, "unknown: the server gave no answer"),
    ];
    let server = Server::replying(&cases.map(|(reply, _)| reply));
    let folder = Folder::declaring("effect pay() -> Text;");
    let shop = folder.bind(&format!(
        "[host.pay]\nhttp = '{}/?token=hidden'\nmax_answer_bytes = 30\ntimeout = 2",
        server.url
    ));
    for (_, expected) in cases {
        let outcome = shop.call("pay", "{}").await;
        assert!(!outcome.contains("hidden"));
        assert_starts(outcome, expected);
        assert_eq!(server.requests.try_iter().count(), 1);
    }
}

#[tokio::test]
async fn all_and_patterns_cover_only_the_hosts_own_errors() {
    let cases = [
        ("'all'", "500 Oops\n\n", "rejected"),
        ("'all'", "504 Gateway Timeout\n\n", "unknown"),
        ("'all'", "429 Too Many Requests\n\n", "not sent"),
        ("[429]", "429 Too Many Requests\n\n", "rejected"),
        ("['declined']", "500 Oops\n\nIt was declined.", "rejected: It was declined."),
        ("['declined']", "400 Bad Request\n\nNo receipt.", "unknown"),
        ("['declined']", "200 OK\n\nIt was not declined.", "value"),
    ];
    let server = Server::replying(&cases.map(|(_, reply, _)| reply));
    let folder = Folder::declaring("effect pay();");
    for (rejected, _, expected) in cases {
        let shop = folder.bind(&format!("[host.pay]\nhttp = '{}'\nrejected = {rejected}", server.url));
        assert_starts(shop.call("pay", "{}").await, expected);
    }
}

#[tokio::test]
async fn no_binding_sends_to_a_server_that_has_asked_for_a_pause() {
    let folder = Folder::declaring("effect pay(); query look() -> Int; query elsewhere() -> Int;");
    for reply in [
        "429 Too Many Requests\r\nretry-after: 3600\n\naccount 4242",
        "503 Service Unavailable\r\nretry-after: Fri, 31 Dec 9999 23:59:59 GMT\n\naccount 4242",
    ] {
        let (busy, other) = (Server::replying(&[reply, "200 OK\n\n1"]), Server::replying(&["200 OK\n\n2"]));
        let shop = folder.bind(&format!(
            "[host]\npay.http = '{0}/pay'\nlook.http = '{0}/look'\nelsewhere.http = '{1}'",
            busy.url, other.url
        ));
        assert_only_quoted(shop.answer("pay", "{}").await, "4242");
        for name in ["pay", "look"] {
            assert_starts(
                shop.call(name, "{}").await,
                "not sent: the server asked for a pause; try again in ",
            );
        }
        assert_eq!(shop.call("elsewhere", "{}").await, "value 2");
        assert_eq!(busy.requests.try_iter().count(), 1);
    }
}

#[tokio::test]
async fn a_refused_connection_was_never_sent() {
    // The port is the test's own, but nothing listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let folder = Folder::declaring("effect pay();");
    let shop = folder.bind(&format!("[host.pay]\nhttp = 'http://{}'", socket.local_addr().unwrap()));
    assert_starts(shop.call("pay", "{}").await, "not sent: cannot connect to the server");
}
