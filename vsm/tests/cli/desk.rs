//! A folder with a machine and its shell host, and a client that speaks to `vsm serve` line by line.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Finished, finish};

pub const EXPENSE: &str = r#"
/// One expense claim.
machine Expense;

/// Why it was spent.
enum Purpose {
    /// Trains and planes.
    Travel,
    Food,
}
struct Payee { name: Text(1..=20), age: Option<18..=99> }
role manager;
effect transfer(sum: 0.00..=500.00) -> Text(1..=20);

#[key] var claim: Text(1..=9);
var paid: 0.00..=500.00 = 0;
#[hidden] var risk: 0..=9999 = 7741;

state Open;
state Asked { sum: 0.00..=500.00 }
state Approved { sum: 0.00..=500.00 }
final state Closed;

invariant within_budget in Asked | Approved: paid + sum <= 500;

start(id: Text(1..=9)) -> Open { claim = id; }

/// Ask for money.
transition ask(
    /// In euros.
    sum: 0.00..=500.00,
    purpose: Purpose = Food,
): Open -> Asked {
    require paid + sum <= 500 else "Only {500 - paid} is left.";
}
transition approve: Asked -> Approved by manager;
transition lapse: Asked -> Open after 48h;
transition pay: Approved -> Open {
    confirm "Pay {sum}?";
    let receipt = run transfer(sum);
    paid += sum;
    reply receipt;
}
#[prompt("Who is claim {claim} for?")]
transition name_payee(payee: Payee, copies: List<0..=9, 2> = []): Open by user { reply payee; }
transition sign(pin: Secret): Open by user;
/// Close the claim for good.
transition close: Open -> Closed by user;
"#;

/// It notes each call, waits while the file `hold` exists, and rejects while `reject` does.
const BINDINGS: &str = r#"
[host.transfer]
command = ["sh", "-c", """
    echo "$(cat) $TOKEN" >> ledger
    while [ -e hold ]; do sleep 0.02; done
    if [ -e reject ]; then exit 65; fi
    echo R-1
"""]
env = { TOKEN = "${BANK_TOKEN}" }
"#;

pub const TOKEN: &str = "tok-93f1c2";
pub const MODERN: &str = "2026-07-28";
pub const ERAS: [&str; 3] = ["2025-06-18", "2025-11-25", MODERN];

pub struct Desk(TempDir);

impl Desk {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn new() -> Self {
        let desk = Self::empty();
        desk.write("expense.vsm", EXPENSE);
        desk.write("vsm.toml", BINDINGS);
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn ledger(&self) -> String {
        fs::read_to_string(self.path("ledger")).unwrap_or_default()
    }

    /// The default store is in the folder too.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("HOME", self.0.path()).env("XDG_DATA_HOME", self.0.path());
        command.env("BANK_TOKEN", TOKEN).env_remove("VSM_STORE").env_remove("VSM_LOG");
        command
    }

    /// `line` is split at spaces.
    pub fn vsm(&self, line: &str) -> Finished {
        finish(self.command(env!("CARGO_BIN_EXE_vsm")).args(line.split(' ')), "")
    }

    /// At a shell, where errors show among the output.
    pub fn type_in(&self, line: &str, variables: &[(&str, &str)]) -> Finished {
        let mut shell = self.command("sh");
        shell.env("VSM", env!("CARGO_BIN_EXE_vsm")).envs(variables.iter().copied());
        finish(shell.args(["-c", &format!(r#"exec 2>&1; vsm() {{ "$VSM" "$@"; }}; {line}"#)]), "")
    }

    pub fn serve(&self, era: &'static str, can_ask: bool) -> Client {
        self.serve_with("expense.vsm", era, can_ask)
    }

    pub fn serve_with(&self, line: &str, era: &'static str, can_ask: bool) -> Client {
        let mut command = self.command(env!("CARGO_BIN_EXE_vsm"));
        let log = fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        command.arg("serve").args(line.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let mut child = command.spawn().unwrap();
        let (input, output) = (child.stdin.take(), BufReader::new(child.stdout.take().unwrap()).lines());
        let capabilities = if can_ask { json!({"elicitation": {}}) } else { json!({}) };
        let mut client = Client { child, input, output, era, capabilities, forms: Vec::new() };
        if era != MODERN {
            let info = json!({"name": "test", "version": "1"});
            let greeting =
                json!({"protocolVersion": era, "capabilities": client.capabilities, "clientInfo": info});
            client.request("initialize", greeting);
            client.write(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        }
        client
    }

    /// An instance in `Approved`, at revision 3.
    pub fn approved(&self, client: &mut Client, claim: &str) -> String {
        let id = client.start(claim);
        client.call("expense_ask", json!({"instance": id, "sum": "12.50"}));
        assert_eq!(self.vsm(&format!("fire {id} approve")).json()["state"], "Approved");
        id
    }

    /// Sets off a payment, and returns once the host has it and is holding on to it.
    pub fn begin_payment(&self, client: &mut Client, id: &str) {
        self.write("hold", "");
        let before = self.ledger().lines().count();
        client
            .send("tools/call", json!({"name": "expense_pay", "arguments": {"instance": id, "revision": 3}}));
        let question = client.read();
        client.write(&json!({"jsonrpc": "2.0", "id": question["id"], "result": yes()}));
        wait_until(|| self.ledger().matches('\n').count() > before);
    }
}

pub struct Client {
    pub child: Child,
    pub input: Option<ChildStdin>,
    output: Lines<BufReader<ChildStdout>>,
    era: &'static str,
    capabilities: Value,
    /// Every form that has been shown.
    pub forms: Vec<Value>,
}

impl Client {
    /// The whole of the next message.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.read()
    }

    pub fn start(&mut self, claim: &str) -> String {
        self.call("expense_start", json!({"id": claim}))["instance"].as_str().unwrap().to_owned()
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.call_answering(tool, arguments, &[])
    }

    /// Gives each of `answers` to a form, in the way of the client's era, and then the result.
    pub fn call_answering(&mut self, tool: &str, arguments: Value, answers: &[Value]) -> Value {
        let call = json!({"name": tool, "arguments": arguments});
        let mut message = self.request("tools/call", call.clone());
        for answer in answers {
            if self.era == MODERN {
                let requests =
                    message["result"]["inputRequests"].as_object().unwrap_or_else(|| panic!("{message}"));
                self.forms.extend(requests.values().map(|request| request["params"].clone()));
                message = self.request("tools/call", answered(&call, &message, answer));
            } else {
                assert_eq!(message["method"], "elicitation/create", "{message}");
                self.forms.push(message["params"].clone());
                self.write(&json!({"jsonrpc": "2.0", "id": message["id"], "result": answer}));
                message = self.read();
            }
        }
        content(&message)
    }

    pub fn read(&mut self) -> Value {
        serde_json::from_str(&self.output.next().expect("the server has ended").unwrap()).unwrap()
    }

    pub fn send(&mut self, method: &str, mut params: Value) {
        if self.era == MODERN {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
            });
        }
        self.write(&json!({"jsonrpc": "2.0", "id": "only", "method": method, "params": params}));
    }

    pub fn write(&mut self, message: &Value) {
        self.input.as_ref().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// A tool's result, which must be the same in its text as in its structured content.
pub fn content(message: &Value) -> Value {
    let result = &message["result"];
    let text = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{message}"));
    assert_eq!(serde_json::from_str::<Value>(text).unwrap(), result["structuredContent"]);
    assert_eq!(result["isError"], result["structuredContent"]["outcome"] != "ok");
    result["structuredContent"].clone()
}

/// The modern era's second round of `call`.
pub fn answered(call: &Value, round: &Value, answer: &Value) -> Value {
    let (mut call, round) = (call.clone(), &round["result"]);
    let key = round["inputRequests"].as_object().unwrap().keys().next().unwrap();
    (call["inputResponses"], call["requestState"]) = (json!({key: answer}), round["requestState"].clone());
    call
}

pub fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

pub fn yes() -> Value {
    accept(json!({"confirm": true}))
}

pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
