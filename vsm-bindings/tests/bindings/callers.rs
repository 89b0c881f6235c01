//! A host learns who is calling, and gets that caller's own credential.

use crate::bound::{Folder, assert_starts, examples};
use crate::http::Server;

const CREDENTIALS: &str =
    "credentials = { ann = 'token-of-ann', bob = 'token-of-bob', eve = '${UNSET_FOR_EVE:-}' }";
const REFUSED: &str = "not sent: the caller `eve` has no credential";

/// Its one tool tells its token, the token's last word, and the caller that the request names.
const SERVER: &str = r#"
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
while read -r line; do
    id=${line#*'"id":'}
    id=${id%%,*}
    case $line in
    *'"initialize"'*)
        answer '"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) answer '"error":{"code":-32601,"message":"no"}' ;;
    *'"tools/call"'*)
        name=${line#*'"vsm/caller":"'}
        answer '"result":{"content":[{"type":"text","text":"'"$TOKEN ${TOKEN##*-} ${name%%\"*}"'"}]}' ;;
    esac
done
"#;

#[tokio::test]
async fn a_program_gets_its_callers_credential_and_cannot_repeat_it() {
    let folder = Folder::declaring("query whoami() -> Text;");
    folder.write("server.sh", SERVER);
    let command = r#"[host.whoami]
        command = ['sh', '-c', 'echo "$TOKEN $${TOKEN##*-} $VSM_CALLER"']"#;
    let server = "[host.whoami]\nmcp = 's'\n[mcp.s]\ncommand = ['sh', 'server.sh']\nsend_caller = true";
    for stanza in [command, server] {
        let bound =
            folder.bind(&format!("{stanza}\nenv = {{ TOKEN = '{{vsm_credential}}' }}\n{CREDENTIALS}"));
        for caller in ["ann", "bob", "ann"] {
            let expected = format!(r#"value "[secret] {caller} {caller}""#);
            assert_eq!(bound.call_as(caller, "whoami", "{}").await, expected);
        }
        assert_starts(bound.call_as("eve", "whoami", "{}").await, REFUSED);
        assert_starts(bound.call_as("Ann", "whoami", "{}").await, "not sent: the caller `Ann` has no");
    }
}

#[tokio::test]
async fn the_manuals_example_sends_each_callers_headers() {
    let server =
        Server::replying(&["200 OK\n\nR-1", "403 Forbidden\n\nbad token token-of-bob", "401 No\n\n"]);
    let folder = Folder::declaring("effect send_refund() -> Text; query find_order() -> Text;");
    let example = examples("## Who is calling", "toml")[0]
        .replace("https://shop.example", &server.url)
        .replace("${ANN_SHOP_TOKEN}", "token-of-ann")
        .replace("${BOB_SHOP_TOKEN}", "token-of-bob");
    let remote = format!(
        "[host.find_order]\nmcp = 's'\n[mcp.s]\nurl = '{}'\nheaders = {{ Authorization = 'Bearer {{vsm_credential}}' }}",
        server.url
    );
    let shop = folder.bind(&format!("{example}\n{remote}\n{CREDENTIALS}"));
    assert_eq!(shop.call_as("ann", "send_refund", "{}").await, r#"value "R-1""#);
    let request = server.request();
    assert!(request.contains("authorization: Bearer token-of-ann\r\n"), "{request}");
    assert!(request.contains("x-user: ann\r\n"), "{request}");
    assert_eq!(shop.call_as("bob", "send_refund", "{}").await, "rejected: bad token [secret]");
    assert!(server.request().contains("Bearer token-of-bob\r\n"));
    for call in ["send_refund", "find_order"] {
        assert_starts(shop.call_as("eve", call, "{}").await, REFUSED);
    }
    assert_starts(shop.call_as("bob", "find_order", "{}").await, "not sent: the MCP server `s` answered 401");
    assert!(server.request().contains("Bearer token-of-bob\r\n"));
}

#[tokio::test]
async fn a_name_that_a_header_would_change_is_not_sent() {
    let (server, folder) = (Server::replying(&[]), Folder::declaring("effect pay();"));
    let shop = folder
        .bind(&format!("[host.pay]\nhttp = '{}'\nheaders = {{ X-User = '{{vsm_caller}}' }}", server.url));
    for caller in ["ann ", "ann\r\nX-Admin: yes"] {
        assert_starts(shop.call_as(caller, "pay", "{}").await, "not sent: the caller's name");
    }
}
