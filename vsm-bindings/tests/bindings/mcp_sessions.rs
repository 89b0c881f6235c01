//! Sessions with servers that vsm starts, and the lines that such a server may write.

use std::fs;
use std::time::Duration;

use crate::bound::{Bound, Folder, assert_starts};

/// `count` says how many calls this process has had, and waits while its first caller is to be held.
/// `raw` answers with the file `reply`, with its id in place of `@`.
const SERVER: &str = r#"
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
echo 'Listening on standard input'
while read -r line; do
    id=${line#*'"id":'}
    id=${id%%,*}
    case $line in
    *'"initialize"'*)
        answer '"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*)
        schema='"inputSchema":{"properties":{"note":{"maximum":1e999}}}'
        if rm not-ready 2>/dev/null; then answer '"error":{"code":-32603,"message":"warming up"}'
        else answer '"result":{"tools":[{"name":"count",'"$schema"'},{"name":"raw",'"$schema"'}]}'; fi ;;
    *'"count"'*)
        printf '%s\n' "$line" >>calls
        while [ -e hold ]; do sleep 0.02; done
        answer '"result":{"content":[{"type":"text","text":"'$((calls += 1))'"}]}' ;;
    *'"raw"'*) LC_ALL=C sed "s/@/$id/" reply ;;
    esac
done
echo stopped >>stops
"#;
const DECLARATIONS: &str = "query count(note: Option<Text>) -> Int; query raw() -> Json;";

fn bind<'f>(folder: &'f Folder, of_host: &str, of_server: &str) -> Bound<'f> {
    folder.write("server.sh", SERVER);
    folder.bind(&format!(
        "[host.'*']\nmcp = 's'\n{of_host}\n[mcp.s]\ncommand = ['sh', 'server.sh']\n{of_server}"
    ))
}

async fn counts(bound: &Bound<'_>, callers: &str) -> String {
    let mut counts = Vec::new();
    for caller in callers.split(' ') {
        counts.push(bound.call_as(caller, "count", "{}").await.replace("value ", ""));
    }
    counts.join(" ")
}

async fn until_lines(folder: &Folder, name: &str, count: usize) {
    let wait = async {
        while fs::read_to_string(folder.path(name)).unwrap_or_default().lines().count() < count {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

#[tokio::test]
async fn each_caller_has_a_process_and_the_longest_idle_makes_way() {
    let folder = Folder::declaring(DECLARATIONS);
    assert_eq!(counts(&bind(&folder, "", ""), "a a b a b").await, "1 2 1 3 2");
    assert_eq!(counts(&bind(&folder, "", "shared = true"), "a b a").await, "1 2 3");
    assert_eq!(counts(&bind(&folder, "", "max_sessions = 2"), "a b a c a b").await, "1 1 2 1 3 1");
}

#[tokio::test]
async fn a_session_in_use_is_never_closed() {
    let folder = Folder::declaring(DECLARATIONS);
    let impatient = "[host.raw]\nmcp = 's'\ntimeout = 0.2";
    let bound = bind(&folder, impatient, "max_sessions = 1\nidle_timeout = '1ms'");
    folder.write("hold", "");
    let others = async {
        until_lines(&folder, "calls", 1).await;
        let refused = bound.call_as("b", "raw", "{}").await;
        assert_eq!(
            refused,
            "not sent: the MCP server `s` is busy: other callers have all of its `max_sessions` of 1"
        );
        let release = async { fs::remove_file(folder.path("hold")).unwrap() };
        tokio::join!(counts(&bound, "c"), release).0
    };
    assert_eq!(tokio::join!(counts(&bound, "a"), others), ("1".to_owned(), "1".to_owned()));
}

#[tokio::test]
async fn idle_sessions_are_closed_but_not_a_lone_callers() {
    let folder = Folder::declaring(DECLARATIONS);
    let bound = bind(&folder, "", "idle_timeout = '10ms'");
    assert_eq!(counts(&bound, "a").await, "1");
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(counts(&bound, "a b").await, "2 1");
    until_lines(&folder, "stops", 2).await;
    assert_eq!(counts(&bound, "a").await, "1");
}

#[tokio::test]
async fn a_failed_list_of_tools_is_asked_for_again() {
    let folder = Folder::declaring(DECLARATIONS);
    let bound = bind(&folder, "", "");
    folder.write("not-ready", "");
    assert_eq!(
        bound.call("count", r#"{"note":null}"#).await,
        "not sent: the MCP server `s` was asked for its tools, and failed with error -32603: warming up"
    );
    assert_eq!(bound.call("count", r#"{"note":null}"#).await, "value 1");
    assert!(fs::read_to_string(folder.path("calls")).unwrap().contains(r#""arguments":{}"#));
}

/// With its id last, as the TypeScript SDK writes it.
fn reply(structured: &[u8]) -> Vec<u8> {
    [br#"{"result":{"content":[],"structuredContent":"#, structured, b"},\"jsonrpc\":\"2.0\",\"id\":@}\n"]
        .concat()
}

#[tokio::test]
async fn an_answer_is_mended_or_fails_its_call_at_once() {
    const UNREADABLE: &str = "unknown: the MCP server `s` gave an answer that cannot be read";
    const NUMBERS: &str =
        r#"[1,-0,1.10,1E5,1e999,98765432109876543210,0.123456789012345678901234567891,"1.10"]"#;
    let folder = Folder::declaring(DECLARATIONS);
    let bound = bind(&folder, "", "");
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let noise = concat!(
        "{\"id\":@,\"level\":\"info\"}\n{\"jsonrpc\":\"2.0\",\"id\":null,\"result\":{}}\n",
        "{\"jsonrpc\":\"2.0\",\"id\":@,\"method\":\"roots/list\",\"params\":NaN}\n",
    );
    for (line, expected) in [
        (reply(NUMBERS.as_bytes()), &*format!("value {NUMBERS}")),
        (reply(br#"["\ud83d\ude00 \\ud83d \ud83d\ud83d\ude00 \ude00"]"#), r#"value ["😀 \\ud83d �😀 �"]"#),
        (reply(b"[\"caf\xe9\"]"), r#"value ["caf�"]"#),
        ([noise.as_bytes(), &reply(b"[7]")].concat(), "value [7]"),
        (reply(br#"{"id":99,"text":"\",\"id\":98,\\","n":NaN}"#), UNREADABLE),
        (reply(deep.as_bytes()), UNREADABLE),
        (reply(b"\"two\nlines\""), UNREADABLE),
        (b"{\"jsonrpc\":\"2.0\",\"id\":@}\n".to_vec(), UNREADABLE),
        (b"{\"jsonrpc\":\"2.0\",\"id\":@,\"result\":{\"content\":7}}\n".to_vec(), UNREADABLE),
        (
            b"{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32700,\"message\":\"?\"}}\n".to_vec(),
            UNREADABLE,
        ),
    ] {
        folder.write("reply", line);
        assert_starts(bound.call("raw", "{}").await, expected);
    }
}

#[tokio::test]
async fn only_max_answer_bytes_limits_an_answer() {
    let folder = Folder::declaring(DECLARATIONS);
    folder.write("reply", reply(format!("[{}7]", " ".repeat(17 << 20)).as_bytes()));
    assert_eq!(
        bind(&folder, "max_answer_bytes = 20_000_000\ntimeout = 120", "").call("raw", "{}").await,
        "value [7]"
    );
    let bound = bind(&folder, "max_answer_bytes = 1000\ntimeout = 120", "");
    assert_eq!(
        bound.call("raw", "{}").await,
        "unknown: the answer is longer than the `max_answer_bytes` of 1000"
    );
    assert_eq!(counts(&bound, "ann").await, "1");
}
