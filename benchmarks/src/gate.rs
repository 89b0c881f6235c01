//! The delay that the gate adds to a direct call, and the time to prove the airline's policy.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use crate::process::{measure, output_of};
use crate::{Context, table};

const AIRLINE: &str = "machines/airline";
const CALLS_IN_A_ROUND: usize = 200;

pub fn run(context: &Context) -> Result<()> {
    let folder = context.root.join(AIRLINE);
    let gate = |store: &str| {
        let mut command = Command::new(&context.vsm);
        Client::start(command.arg("serve").arg(&folder).args(["--gate", "--store", store]))
    };
    let mut clients = [
        Client::start(Command::new("python3").args(["backend/server.py", "data"]).current_dir(&folder))?,
        gate("memory")?,
        gate(&format!("sqlite:{}", context.scratch.path().join("gate.db").display()))?,
    ];
    for client in &mut clients {
        client.call("get_user_details", &json!({"user_id": "regular_1"}))?;
    }
    let calls = [
        ("A query, passed on", "calculate", json!({"expression": "1 + 1"})),
        ("An effect, passed on", "transfer_to_human_agents", json!({"summary": "none"})),
        ("A read under rules 1 and 11", "get_reservation_details", json!({"reservation_id": "RETURN"})),
    ];
    let mut rows = Vec::new();
    for (work, tool, arguments) in calls {
        let mut times = [const { Vec::new() }; 3];
        // They take turns, so that a drift in the computer's speed treats them alike.
        for _ in 0..context.repeat {
            for (client, times) in clients.iter_mut().zip(&mut times) {
                for _ in 0..CALLS_IN_A_ROUND {
                    times.push(client.call(tool, &arguments)?);
                }
            }
        }
        let [direct, memory, sqlite] = times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[times.len() / 2] * 1e3
        });
        let added = |time: f64| format!("+{:.2} ms", time - direct);
        rows.push([work.to_owned(), format!("{direct:.2} ms"), added(memory), added(sqlite)]);
    }
    table::print(["Call", "Direct", "Gate, in memory", "Gate, on SQLite"], &rows);
    println!();
    table::print(["Work", "vsm", "Compared with"], &[proving(context)?]);
    Ok(())
}

fn proving(context: &Context) -> Result<[String; 3]> {
    let vsm = |arguments: &[&str]| {
        let mut command = Command::new(&context.vsm);
        command.args(arguments).current_dir(&context.root);
        command
    };
    let check = measure(&mut vsm(&["check", AIRLINE]), context.repeat)?;
    ensure!(check.has_succeeded, "the airline is not proved:\n{}", check.output);
    let script = output_of(vsm(&["gen", "smt", AIRLINE, "--out"]).arg(context.scratch.path()))?;
    let z3 = measure(Command::new("z3").arg(script.trim()), context.repeat)?;
    ensure!(z3.has_succeeded && !z3.output.lines().any(|line| line == "sat"), "z3 disagrees:\n{}", z3.output);
    Ok([format!("`vsm check {AIRLINE}`"), check.to_string(), format!("z3 on the finished obligations: {z3}")])
}

/// The least that an MCP client can be, so that the times are the servers'.
struct Client {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    requests: u64,
}

impl Client {
    fn start(command: &mut Command) -> Result<Self> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = spawned.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let mut client = Self { child, input, output: BufReader::new(output), requests: 0 };
        let identity = json!({"name": "benchmark", "version": "1"});
        client.request("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": identity}))?;
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(client)
    }

    /// Gives the seconds that it took.
    fn call(&mut self, tool: &str, arguments: &Value) -> Result<f64> {
        let began = Instant::now();
        let response = self.request("tools/call", json!({"name": tool, "arguments": arguments}))?;
        let seconds = began.elapsed().as_secs_f64();
        ensure!(response["result"].is_object() && response["result"]["isError"] != true, "{tool}: {response}");
        Ok(seconds)
    }

    fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.requests += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}))?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        serde_json::from_str(&line).with_context(|| format!("no answer to `{method}`"))
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self.input.write_all(format!("{message}\n").as_bytes())?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // A backend stops by itself once its input closes.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
