//! `confirm by`, from the agent's call to the role's answer.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::desk::{Client, Desk, ERAS, MODERN, accept, yes};
use crate::support::finish;

const BANK: &str = r#"
machine Bank;
role manager;
role auditor;
effect transfer(sum: 0..=900) -> Text(1..=20) needs sum > 100 ==> confirmed(manager);
#[hidden] var risk: 0..=9999 = 7741;
var fee: 0..=9 = 0;
var note: Text = "own-notes";
state Open;
start -> Open;
transition raise_fee: Open { fee = 5; }
transition pay(sum: 0..=800, memo: Text = "rent"): Open {
    require fee == 0 || sum != 222 else "Not with a fee.";
    if sum > 300 { confirm "Pay {sum}?"; }
    if sum + fee > 100 { confirm by manager "Approve {sum} at risk {risk}?"; }
    if sum > 500 { confirm by auditor "Audit {sum}?"; }
    reply run transfer(sum + fee);
}
transition give(sum: 0..=800): Open by user {
    confirm by manager "Approve a gift?";
    reply run transfer(sum);
}
"#;

const MIA: &str = "--role manager --caller mia";

fn bank() -> Desk {
    let desk = Desk::new();
    desk.write("bank.vsm", BANK);
    desk
}

/// A client that can show forms, and its instance.
fn agent(desk: &Desk, era: &'static str) -> (Client, String) {
    let mut client = desk.serve_with("bank.vsm", era, true);
    let id = client.call("bank_start", json!({}))["instance"].as_str().unwrap().to_owned();
    (client, id)
}

fn payment(id: &str, sum: u32) -> Value {
    json!({"instance": id, "revision": 1, "sum": sum})
}

#[track_caller]
fn question_for(role: &str, result: &Value) -> String {
    assert_eq!(
        (&result["code"], &result["waiting_for"]),
        (&json!("awaiting_person"), &json!([role])),
        "{result}"
    );
    assert!(!result.to_string().contains("risk"), "{result}");
    result["pending"].as_str().unwrap().to_owned()
}

fn questions(desk: &Desk, role: &str) -> Vec<Value> {
    let listed = desk.vsm(&format!("pending --json --role {role}")).stdout;
    let all = listed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|it| it["kind"] != "step").collect()
}

#[test]
fn only_someone_else_with_the_role_can_answer_and_the_effect_runs_once() {
    for era in ERAS {
        let desk = bank();
        let (mut client, id) = agent(&desk, era);
        let question = question_for("manager", &client.call("bank_pay", payment(&id, 200)));
        for flags in ["--yes", "--no", "--yes --role manager"] {
            desk.vsm(&format!("answer {question} {flags}")).says(1, "`local` made this call");
        }
        for role in ["user", "auditor", "agent", "host"] {
            desk.vsm(&format!("answer {question} --yes --role {role} --caller mia"))
                .says(1, "nothing is waiting");
            assert!(questions(&desk, role).is_empty(), "{role}");
        }
        let listed = &questions(&desk, "manager")[0];
        assert_eq!(
            (&listed["owner"], &listed["args"]),
            (&json!("local"), &json!({"sum": 200, "memo": "rent"}))
        );
        desk.vsm("pending").says(0, r#"Approve 200 at risk 7741? {"sum":200"#);
        assert_eq!(desk.ledger(), "");

        let answered = desk.vsm(&format!("answer {question} --yes {MIA}"));
        answered.says(0, "local calls `pay` with");
        assert!(
            !answered.stdout.contains("R-1") && !answered.stdout.contains("own-notes"),
            "{}",
            answered.stdout
        );
        assert_eq!(client.call("bank_pay", payment(&id, 200))["reply"], "R-1");
        assert_ne!(client.call("bank_pay", payment(&id, 200))["outcome"], "ok");
        assert_eq!(desk.ledger().lines().count(), 1);
        desk.vsm(&format!("log {id} --json")).says(0, r#""approved_by":{"manager":"mia"}"#);
        desk.vsm(&format!("replay {id}")).says(0, "");
    }
}

#[test]
fn each_is_asked_once_and_in_turn() {
    for era in ["2025-11-25", MODERN] {
        let desk = bank();
        let (mut client, id) = agent(&desk, era);
        let first = question_for("manager", &client.call_answering("bank_pay", payment(&id, 600), &[yes()]));
        assert_eq!(client.forms[0]["message"], "Pay 600?");
        assert_eq!(question_for("manager", &client.call("bank_pay", payment(&id, 600))), first);
        desk.vsm(&format!("answer {first} --yes --caller mia")).says(0, "waiting for approval by `auditor`");
        let second = question_for("auditor", &client.call("bank_pay", payment(&id, 600)));
        assert_eq!(desk.ledger(), "");
        desk.vsm(&format!("answer {second} --yes --role auditor --caller al")).says(0, r#""ok""#);
        assert_eq!(client.call("bank_pay", payment(&id, 600))["reply"], "R-1");
        desk.vsm(&format!("log {id} --json")).says(0, r#""approved_by":{"manager":"mia","auditor":"al"}"#);
    }
}

#[test]
fn a_no_reaches_the_caller_and_the_journal() {
    let desk = bank();
    let (mut client, id) = agent(&desk, MODERN);
    let question = question_for("manager", &client.call("bank_pay", payment(&id, 200)));
    desk.vsm(&format!("answer {question} --no {MIA}")).says(0, "declined");
    let result = client.call("bank_pay", payment(&id, 200));
    assert_eq!(result["message"], "`manager` said no to this call, so nothing has changed");
    desk.vsm(&format!("log {id} --json --all")).says(0, r#""declined_by":{"manager":"mia"}"#);
    desk.vsm(&format!("answer {question} --yes {MIA}")).says(1, "nothing is waiting");
    assert_eq!(desk.ledger(), "");
}

#[test]
fn a_yes_is_void_once_the_effect_or_a_guard_comes_out_differently() {
    let desk = bank();
    let (mut client, id) = agent(&desk, MODERN);
    let [changed, refused] =
        [200, 222].map(|sum| question_for("manager", &client.call("bank_pay", payment(&id, sum))));
    let shared = question_for("manager", &client.call_answering("bank_pay", payment(&id, 400), &[yes()]));
    client.call("bank_raise_fee", json!({"instance": id}));
    desk.vsm(&format!("answer {changed} --yes {MIA}")).says(1, "the question has changed");
    desk.vsm(&format!("answer {refused} --yes {MIA}")).says(1, "Not with a fee.");
    // The manager must not be handed the person's own question.
    desk.vsm(&format!("answer {shared} --yes {MIA}")).says(1, "its caller must agree to it again");
    assert_eq!(questions(&desk, "user")[0]["prompt"], "Pay 400?");
    assert_eq!(desk.ledger(), "");
}

#[test]
fn the_role_sees_what_the_person_filled_in() {
    let desk = bank();
    let (mut client, id) = agent(&desk, MODERN);
    let call = json!({"instance": id, "revision": 1});
    let question = question_for(
        "manager",
        &client.call_answering("bank_give", call.clone(), &[accept(json!({"sum": 70}))]),
    );
    assert_eq!(question_for("manager", &client.call("bank_give", call.clone())), question);
    assert_eq!(questions(&desk, "manager")[0]["args"], json!({"sum": 70}));
    desk.vsm(&format!("answer {question} --yes {MIA}")).says(0, r#""ok""#);
    assert_eq!(client.call("bank_give", call)["reply"], "R-1");
    assert!(desk.ledger().contains("70"));
}

#[test]
fn an_operator_plays_the_role_only_in_a_rehearsal() {
    let desk = bank();
    let (_client, id) = agent(&desk, MODERN);
    let fired = desk.vsm(&format!(r#"fire {id} pay --args {{"sum":400}} --yes --caller mia"#));
    let question = question_for(
        "manager",
        &json!({
            "code": fired.json()["code"], "waiting_for": fired.json()["waiting_for"], "pending": fired.json()["pending"],
        }),
    );
    desk.vsm(&format!("answer {question} --yes {MIA}")).says(1, "`mia` made this call");
    let run = |flags: &[&str], input| {
        finish(desk.command(env!("CARGO_BIN_EXE_vsm")).args(["run", "bank.vsm"]).args(flags), input)
    };
    run(&[], "pay\n200\n\ny\n").says(1, "needs a `--store`");
    assert_eq!(desk.ledger(), "");
    run(&["--rehearse"], "pay\n200\n\ny\n\nR-7\n").says(0, "As manager: Approve 200");
}

#[test]
fn a_gate_says_that_a_rule_makes_the_call_wait() {
    for era in ["2025-11-25", MODERN] {
        let desk = Desk::new();
        let gate = r#"machine Gate; role manager; effect transfer(sum: 0..=900) -> Text(1..=20);
            state Open; start -> Open; offer transfer;
            rule large on transfer confirm by manager "Send {sum}?" if sum > 100;"#;
        desk.write("gate.vsm", gate);
        let mut client = desk.serve_with("gate.vsm --gate", era, true);
        let mut call = || {
            client.request("tools/call", json!({"name": "transfer", "arguments": {"sum": 200}}))["result"]
                .take()
        };
        let waiting = call();
        let text = waiting["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{waiting}"));
        assert!(
            text.contains("waiting for approval by `manager`") && text.contains("same call again"),
            "{text}"
        );
        assert_eq!((&waiting["isError"], &waiting["_meta"]["vsm/rule"]), (&json!(true), &json!("large")));
        let question = questions(&desk, "manager")[0]["id"].as_str().unwrap().to_owned();
        desk.vsm(&format!("answer {question} --yes {MIA}")).says(0, r#""ok""#);
        assert_eq!(call()["content"][0]["text"], "R-1");
        assert_eq!(desk.ledger().lines().count(), 1);
    }
}

struct Inbox {
    server: Child,
    address: String,
}

impl Inbox {
    fn send(&self, target: &str, header: &str, form: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let (length, kind) = (form.len(), "Content-Type: application/x-www-form-urlencoded");
        write!(
            stream,
            "{target} HTTP/1.0\r\nHost: localhost\r\n{header}{kind}\r\nContent-Length: {length}\r\n\r\n{form}"
        )
        .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        match response.contains("303 See Other") && !response.contains("set-cookie") {
            true => self.send(&format!("GET {}", between(&response, "location: ", "\r")), header, ""),
            false => response,
        }
    }

    /// Gives the header that carries the session.
    fn sign_in(&self, token: &str) -> String {
        let response = self.send("POST /inbox/sign-in", "", &format!("credential={token}"));
        format!("Cookie: {}\r\n", between(&response, "set-cookie: ", ";"))
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}

#[track_caller]
fn between<'t>(text: &'t str, before: &str, after: &str) -> &'t str {
    let rest = text.split_once(before).unwrap_or_else(|| panic!("no `{before}` in {text}")).1;
    rest.split_once(after).unwrap().0
}

#[test]
fn the_inbox_shows_the_role_the_call_and_nothing_else_of_the_instance() {
    let desk = bank();
    let people = [("mia", "manager"), ("local", "manager"), ("local", "user"), ("al", "auditor")];
    let token = |(name, role): (&str, &str)| format!("{name}-{role}-0123456789");
    let mut config = std::fs::read_to_string(desk.path("vsm.toml")).unwrap();
    for person @ (name, role) in people {
        config +=
            &format!("[[auth.tokens]]\ntoken = '{}'\ncaller = '{name}'\nroles = ['{role}']\n", token(person));
    }
    desk.write("vsm.toml", &config);
    let (mut client, id) = agent(&desk, MODERN);
    let question = question_for("manager", &client.call("bank_pay", payment(&id, 200)));
    let mut command = desk.command(env!("CARGO_BIN_EXE_vsm"));
    let mut server = command
        .args(["serve", "bank.vsm", "--http", "0"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let inbox = Inbox { server, address: between(&url, "http://", "/mcp").to_owned() };
    let (show, answer) = (format!("GET /inbox/{question}"), format!("POST /inbox/{question}"));

    let [mia, others @ ..] = people.map(|person| inbox.sign_in(&token(person)));
    for other in others {
        let list = inbox.send("GET /inbox", &other, "");
        assert!(
            !list.contains("Approve 200") && inbox.send(&show, &other, "").contains("Nothing here for you")
        );
        let form = format!("csrf={}", between(&list, r#"name="csrf" value=""#, "\""));
        assert!(inbox.send(&answer, &other, &form).contains("Nothing here for you"));
    }
    assert!(inbox.send("GET /inbox", &mia, "").contains("Approve 200"));
    assert!(inbox.send(&format!("GET /inbox/{id}"), &mia, "").contains("Nothing here for you"));
    let page = inbox.send(&show, &mia, "");
    assert!(
        page.contains("<strong>local</strong> asks to pay")
            && page.contains("rent")
            && !page.contains("own-notes"),
        "{page}"
    );
    let [csrf, round] =
        ["csrf", "round"].map(|name| between(&page, &format!(r#"name="{name}" value=""#), "\""));
    let button = between(&page, r#"<button class="primary" name=""#, "\"");
    for _ in 0..2 {
        let done = inbox.send(&answer, &mia, &format!("csrf={csrf}&round={round}&{button}=true"));
        assert!(done.contains("Done.") && !done.contains("R-1") && !done.contains("own-notes"), "{done}");
    }
    assert_eq!(client.call("bank_pay", payment(&id, 200))["reply"], "R-1");
    assert_eq!(desk.ledger().lines().count(), 1);
}
