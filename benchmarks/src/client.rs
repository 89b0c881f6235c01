//! The least that an MCP client can be, so that the times are the servers'.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

pub struct Client {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    requests: u64,
}

impl Client {
    pub fn start(command: &mut Command) -> Result<Self> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = spawned.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let mut client = Self { child, input, output: BufReader::new(output), requests: 0 };
        let identity = json!({"name": "benchmark", "version": "1"});
        client.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": identity}),
        )?;
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(client)
    }

    /// Gives the result, which must not be an error.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Result<Value> {
        Ok(serde_json::from_str::<Value>(&self.call_unread(tool, arguments)?)?["result"].take())
    }

    /// Gives the response as it came, since a longer one would otherwise cost the client more.
    pub fn call_unread(&mut self, tool: &str, arguments: &Value) -> Result<String> {
        let response =
            self.request("tools/call", format_args!(r#"{{"name":"{tool}","arguments":{arguments}}}"#))?;
        ensure!(response.contains(r#""isError":false"#), "{tool}: {response}");
        Ok(response)
    }

    fn request(&mut self, method: &str, params: impl Display) -> Result<String> {
        self.requests += 1;
        let (id, mut line) = (self.requests, String::new());
        self.send(format_args!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#))?;
        ensure!(self.output.read_line(&mut line)? > 0, "no answer to `{method}`");
        Ok(line)
    }

    fn send(&mut self, message: impl Display) -> Result<()> {
        Ok(self.input.write_all(format!("{message}\n").as_bytes())?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
