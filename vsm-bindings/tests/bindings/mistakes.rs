use vsm_core::Json;
use vsm_engine::host::{Answer, Host, HostRequest};

use crate::bound::Folder;

fn report(folder: &Folder, toml: &str) -> String {
    format!("{toml}\n\n{}", folder.try_bind(toml).err().unwrap())
}

#[test]
fn every_mistake_of_form_is_reported_in_one_run() {
    let toml = r#"[host.a]
command = "./shop find"
idempotnet = true
timeout = "soon"
rejected = [404]
[host.b]
comand = ["true"]
[host.c]
http = "http://localhost"
file = "x.json"
[host.Shop.d]
command = ["true"]
[host.e]
sql = "SELECT 1"
assume_offset = "EST"
round = "yes"
method = "GET"
[host.f]
[hosts.g]"#;
    insta::assert_snapshot!(report(&Folder::documented(), toml));
}

#[test]
fn bad_syntax_and_an_unknown_server_are_pointed_at() {
    let tomls =
        ["[host.a]\ncommand = [./shop]", "[host.a]\nmcp = 'airlin'\n[mcp.airline]\ncommand = ['true']"];
    insta::assert_snapshot!(tomls.map(|toml| report(&Folder::documented(), toml)).join("\n\n"));
}

#[test]
fn what_differs_for_each_caller_is_checked() {
    let tomls = [
        "[host.a]\nhttp = 'http://localhost'\nheaders = { Authorization = '{vsm_credential}' }",
        "[host.a]\ncommand = ['true']\ncredentials = { ann = 'x' }",
        "[mcp.a]\ncommand = ['true']\nenv = { USER = '{vsm_caller}' }\nshared = true\nroots = true",
        "[host.'*']\ncommand = ['true']\nenv = { USER = '${vsm_caller}' }",
    ];
    insta::assert_snapshot!(tomls.map(|toml| report(&Folder::documented(), toml)).join("\n\n"));
}

#[test]
fn a_rule_for_errors_that_could_mislead_is_refused() {
    let toml = r#"[host]
a = { mcp = "shop", rejected = "^Not found" }
b = { mcp = "shop", rejected = ["all"] }
c = { mcp = "shop", rejected = [-32602, "(Not found"] }
d = { mcp = "shop", rejected = ["Not found|"] }
e = { mcp = "shop", rejected = [true] }
f = { mcp = "shop", unknown = "failed" }"#;
    insta::assert_snapshot!(report(&Folder::documented(), toml));
}

#[test]
fn an_unknown_outcome_counts_as_done_only_where_the_stanza_says_so() {
    let folder = Folder::declaring("effect pay();");
    for (option, expected) in [("", false), ("unknown = 'doubt'", false), ("unknown = 'done'", true)] {
        let shop = folder.bind(&format!("[host.pay]\ncommand = ['true']\n{option}"));
        assert_eq!(shop.bindings.policy("Shop", "pay").counts_unknown_as_done, expected);
    }
}

#[test]
fn what_is_unbound_gets_its_stanza() {
    insta::assert_snapshot!(report(&Folder::documented(), "[host.find_ordr]\ncommand = ['true']"));
}

#[test]
fn a_stanza_is_checked_against_its_declaration_and_the_disk() {
    let queries = "abcdefghijk".chars().map(|name| format!("query {name}(order_id: Text) -> Int;\n"));
    let folder = Folder::declaring(&(queries.collect::<String>() + "effect pay();"));
    folder.write("plain.sh", "");
    folder.write("shop.db", "");
    folder.write("broken.json", "{\n\"a\": 1,\n}");
    let toml = r#"[host]
a.command = ["./missing"]
b.command = ["./plain.sh"]
c.command = ["plain.sh"]
d.http = "http://localhost/${NO_SUCH_VARIABLE_IS_SET}"
e.http = "http://localhost/{orderid}"
f.http = "http://{order_id}.localhost/"
g = { http = "http://localhost", method = "PSOT" }
h = { database = "sqlite:shop.db", sql = "SELECT :id" }
i = { database = "sqlite:missing.db", sql = "SELECT 1" }
j.file = "broken.json"
k.http = "http://localhost{order_id}"
pay.file = "broken.json""#;
    insta::assert_snapshot!(report(&folder, toml));
}

#[tokio::test]
async fn the_most_particular_stanza_wins_and_unused_ones_need_nothing() {
    let folder = Folder::declaring("query a() -> Text; query b() -> Text; query c() -> Text;");
    let stanzas = ["*", "Shop.*", "a", "b", "Shop.a", "Other.b"].map(|name| {
        let program = if ["*", "Other.b"].contains(&name) { "${NO_SUCH_VARIABLE_IS_SET}" } else { "echo" };
        format!("[host.'{name}']\ncommand = ['{program}', '{name}']\n")
    });
    let shop = folder.bind(&stanzas.concat());
    for (name, stanza) in [("a", "Shop.a"), ("b", "b"), ("c", "Shop.*")] {
        assert_eq!(shop.call(name, "{}").await, format!("value \"{stanza}\""));
    }
}

#[tokio::test]
async fn a_lenient_binding_fails_only_when_called() {
    let folder = Folder::declaring("effect pay();");
    let config = folder.config("[host.pay]\ncommand = ['./missing']\nidempotent = true").unwrap();
    let bindings = config.bind_leniently(&[&folder.machine]);
    let request = HostRequest {
        machine: "Shop",
        name: "pay",
        arguments: &Json::Null,
        secrets: &[],
        result: None,
        check: None,
        idempotency_key: Some("k"),
        session: "ann",
        caller: "ann",
        instance: None,
        original: None,
        relay: None,
    };
    assert_eq!(bindings.call(&request).await, Answer::not_sent("there is no program `./missing`"));
    assert!(bindings.policy("Shop", "pay").is_idempotent);
}

#[test]
fn a_notice_needs_one_place_to_go_and_a_webhook_a_secret() {
    let tomls = [
        "[notify]",
        "[notify]\nurl = 'https://hooks.test'",
        "[notify]\nurl = 'https://hooks.test'\nsecret = 'short'",
        "[notify]\nurl = 'https://hooks.test'\ncommand = ['true']",
        "[notify]\ncommand = ['./absent']",
    ];
    let report = |toml| {
        let folder = Folder::documented();
        let notifier = folder.config(toml).and_then(|it| it.notifier().map_err(|error| error.to_string()));
        notifier.err().unwrap().replace(folder.path("vsm.toml").to_str().unwrap(), "vsm.toml")
    };
    insta::assert_snapshot!(tomls.map(report).join("\n\n"));
}
