//! A scripted server shows the shapes and failures here; `tests/clients/` binds servers of the official SDK.

use std::fs;

use vsm_engine::host::Host;

use crate::bound::{Bound, Folder, assert_starts, examples};

/// Logs each start and call, and answers a call with the file `reply`.
const SERVER: &str = r#"
echo started >>log
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
while read -r line; do
    id=${line#*'"id":'}
    id=${id%%,*}
    case $line in
    *'"initialize"'*)
        answer '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*)
        schema='"inputSchema":{"type":"object","properties":{"id":{},"sum":{}},"required":["id"]}'
        answer '"result":{"tools":[{"name":"get_order",'"$schema"'},{"name":"send_refund",'"$schema"'}]}' ;;
    *'"tools/call"'*)
        printf '%s\n' "$line" >>log
        case $(cat reply) in
        exit) exit ;;
        hang) sleep 60 ;;
        *) answer "$(cat reply)" ;;
        esac ;;
    esac
done
echo stopped >>log
"#;
const OK: &str = r#""result":{"content":[{"type":"text","text":"R-1"}]}"#;

fn bind<'f>(folder: &'f Folder, options: &str) -> Bound<'f> {
    folder.write("shop_server.sh", SERVER);
    folder.bind(&examples("## `mcp`", "toml")[0].replacen('\n', &format!("\n{options}\n"), 1))
}

fn log(folder: &Folder) -> Vec<String> {
    fs::read_to_string(folder.path("log")).unwrap().lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn the_manuals_example_shares_one_server_and_stops_it() {
    let folder =
        Folder::declaring("query find_order() -> Text; effect send_refund() -> Text; effect send_refunds();");
    let shop = bind(&folder, "");
    folder.write("reply", OK);
    assert_eq!(shop.call("find_order", r#"{"id":null,"sum":null}"#).await, r#"value "R-1""#);
    assert_eq!(shop.call("send_refund", r#"{"id":"A1","sum":12.5}"#).await, r#"value "R-1""#);
    let expected = "not sent: the MCP server `shop` has no tool `send_refunds`: did you mean `send_refund`?";
    assert_eq!(shop.call("send_refunds", "{}").await, expected);
    shop.bindings.close().await;
    let [started, query, effect, stopped] = log(&folder).try_into().unwrap();
    assert_eq!([started, stopped], ["started", "stopped"]);
    assert!(
        query.contains(r#""name":"get_order","arguments":{"id":null}"#) && !query.contains("key-1"),
        "{query}"
    );
    assert!(effect.contains(r#""vsm/idempotency-key":"key-1""#), "{effect}");
}

#[tokio::test]
async fn the_answer_is_found_in_every_shape_of_result() {
    for (declared, texts, structured, expected) in [
        ("Text", &["{\"a\": 1}\n"][..], r#"{"content":"x"}"#, r#"value "{\"a\": 1}\n""#),
        ("Text", &["7"], r#"{"result":"7"}"#, r#"value "7""#),
        ("Option<Text>", &[], r#"{"result":null}"#, "value null"),
        ("Int", &["7"], "", "value 7"),
        ("Order", &[r#"{"paid": 1}"#], r#"{"result":"{\"paid\": 1}"}"#, r#"value {"paid":1}"#),
        ("Order", &["Here it is."], r#"{"paid":1}"#, r#"value {"paid":1}"#),
        (
            "Order",
            &[r#"{"paid":1234567890.123456789}"#],
            r#"{"paid":1234567890.123456789}"#,
            r#"value {"paid":1234567890.123456789}"#,
        ),
        ("Sum", &[], r#"{"result":3}"#, r#"value {"result":3}"#),
        ("List<Int, 3>", &["1"], r#"{"result":[1]}"#, "value [1]"),
        ("List<Int, 3>", &["1", "2"], "", "value [1,2]"),
        ("List<Int, 3>", &[], "", "value []"),
        ("Order", &["Error: no"], r#"{"result":"Error: no"}"#, "rejected: Error: no"),
    ] {
        let types = "struct Order { paid: Int } struct Sum { result: Int }";
        let folder = Folder::declaring(&format!("{types} effect send_refund() -> {declared};"));
        let blocks: Vec<_> =
            texts.iter().map(|text| format!(r#"{{"type":"text","text":{text:?}}}"#)).collect();
        let structured = if structured.is_empty() {
            String::new()
        } else {
            format!(r#","structuredContent":{structured}"#)
        };
        folder.write("reply", format!(r#""result":{{"content":[{}]{structured}}}"#, blocks.join(",")));
        assert_eq!(bind(&folder, "").call("send_refund", "{}").await, expected);
    }
}

#[tokio::test]
async fn a_server_that_dies_or_hangs_is_replaced_and_no_call_is_repeated() {
    let folder = Folder::declaring("effect send_refund() -> Text;");
    let shop = bind(&folder, "timeout = 2");
    let steps = [
        (r#""result":{"content":[{"type":"text","text":"no"}],"isError":true}"#, "failed: no"),
        (r#""error":{"code":-32603,"message":"oops"}"#, "failed: oops"),
        ("exit", "unknown: the MCP server `shop` stopped before it answered"),
        (OK, "value"),
        ("hang", "unknown: the MCP server `shop` gave no answer"),
        (OK, "value"),
    ];
    for (reply, expected) in steps {
        folder.write("reply", reply);
        assert_starts(shop.call("send_refund", "{}").await, expected);
    }
    let (starts, calls): (Vec<_>, Vec<_>) = log(&folder).into_iter().partition(|line| line == "started");
    assert_eq!((starts.len(), calls.len()), (3, steps.len()));
}

#[tokio::test]
async fn only_the_listed_errors_are_rejections_and_only_a_query_can_be_absent() {
    let folder =
        Folder::declaring("query get_order() -> Option<Text>; effect send_refund() -> Option<Text>;");
    let shop = bind(&folder, "rejected = [-32602]\nabsent_prefix = \"ENOENT\"");
    for (call, reply, expected) in [
        ("send_refund", r#""error":{"code":-32602,"message":"bad"}"#, "rejected: bad"),
        ("send_refund", r#""error":{"code":-32603,"message":"oops"}"#, "failed: oops"),
        ("send_refund", r#""error":{"code":-32602,"message":"ENOENT: A1"}"#, "rejected: ENOENT"),
        ("get_order", r#""error":{"code":-32602,"message":"ENOENT: A1"}"#, "value null"),
        ("get_order", r#""error":{"code":-32602,"message":"EACCES: A1"}"#, "rejected: EACCES"),
    ] {
        folder.write("reply", reply);
        assert_starts(shop.call(call, "{}").await, expected);
    }
}

#[tokio::test]
async fn a_tools_error_is_a_rejection_only_if_the_stanza_says_so() {
    let folder =
        Folder::declaring("query get_order() -> Option<Text>; effect send_refund() -> Option<Text>;");
    for (options, call, error, expected) in [
        ("", "send_refund", "Error: no receipt", "failed: Error: no receipt"),
        ("rejected = 'all'", "send_refund", "No receipt", "rejected: No receipt"),
        ("rejected = [-32602, '^Not found']", "send_refund", "Not found: A1", "rejected: Not found: A1"),
        ("rejected = [-32602, '^Not found']", "send_refund", "Paid. Not found", "failed: Paid. Not found"),
        ("absent_prefix = 'ENOENT'", "get_order", "ENOENT: A1", "value null"),
        ("absent_prefix = 'ENOENT'", "send_refund", "ENOENT: A1", "failed: ENOENT: A1"),
    ] {
        let content = format!(r#"[{{"type":"text","text":"{error}"}}]"#);
        folder.write("reply", format!(r#""result":{{"content":{content},"isError":true}}"#));
        assert_eq!(bind(&folder, options).call(call, "{}").await, expected);
    }
}

#[tokio::test]
async fn a_server_that_never_gets_ready_was_never_sent_anything() {
    let folder = Folder::declaring("effect send_refund();");
    let shop = bind(&folder, "timeout = 0.5");
    for script in ["exit 1", "sleep 60"] {
        folder.write("shop_server.sh", script);
        assert_starts(shop.call("send_refund", "{}").await, "not sent: the MCP server `shop`");
    }
}
