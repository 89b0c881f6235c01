//! Transitions over stdio, beside a bare rmcp tool that echoes its argument.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::client::Client;
use crate::{Context, echo, table};

const COUNTER: &str = "machine Counter;
var count: 0..=999 = 0;
state Counting;
start -> Counting;
transition add(by_one: 1..=9): Counting {
    require by_one <= 5;
    count = (count + by_one) % 1000;
}
";
const ROUND: Duration = Duration::from_millis(500);

pub fn run(context: &Context) -> Result<()> {
    let machine = context.scratch.path().join("counter.vsm");
    std::fs::write(&machine, COUNTER)?;
    let mut vsm =
        Client::start(Command::new(&context.vsm).arg("serve").arg(machine).args(["--store", "memory"]))?;
    let mut bare = Client::start(&mut echo::command("echo")?)?;
    let started = vsm.call("counter_start", &json!({}))?;
    let arguments = json!({"instance": started["structuredContent"]["instance"], "by_one": 1});
    let mut rounds = Vec::new();
    // They take turns, so that a drift in the computer's speed treats them alike.
    for _ in 0..context.repeat * 5 {
        rounds.push((
            rate(&mut vsm, "counter_add", &arguments)?,
            rate(&mut bare, echo::QUERY, &json!({"text": "hello"}))?,
        ));
    }
    rounds.sort_by(|first, second| (first.0 / first.1).total_cmp(&(second.0 / second.1)));
    let (own, peer) = rounds[rounds.len() / 2];
    table::print_comparisons(&[table::rates(
        "A transition over stdio, in memory",
        own,
        ("an rmcp echo tool", peer),
    )]);
    Ok(())
}

fn rate(client: &mut Client, tool: &str, arguments: &Value) -> Result<f64> {
    let (began, mut calls) = (Instant::now(), 0);
    while began.elapsed() < ROUND {
        client.call_unread(tool, arguments)?;
        calls += 1;
    }
    Ok(f64::from(calls) / began.elapsed().as_secs_f64())
}
