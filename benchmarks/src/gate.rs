//! The delay that the gate adds to a direct call.
//!
//! The server behind it does no work, and the machine is the one that `vsm import` writes for it.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::client::Client;
use crate::process::output_of;
use crate::{Context, echo, table};

const CALLS_IN_A_ROUND: usize = 100;

pub fn run(context: &Context) -> Result<()> {
    let (folder, server) = (context.scratch.path().join("gate"), echo::command()?);
    let mut import = Command::new(&context.vsm);
    output_of(
        import
            .args(["import", "--out"])
            .arg(&folder)
            .arg("--")
            .arg(server.get_program())
            .args(server.get_args()),
    )?;
    let gate = |store: &str| {
        Client::start(Command::new(&context.vsm).arg("serve").arg(&folder).args(["--gate", "--store", store]))
    };
    let sqlite = format!("sqlite:{}", folder.join("store.db").display());
    let mut clients = [Client::start(&mut echo::command()?)?, gate("memory")?, gate(&sqlite)?];
    let mut rows = Vec::new();
    for (work, tool, bytes) in [
        ("A query", echo::QUERY, 10),
        ("An effect", echo::EFFECT, 10),
        ("A query, with 10 kB each way", echo::QUERY, 10_000),
        ("An effect, with 10 kB each way", echo::EFFECT, 10_000),
    ] {
        let [direct, memory, sqlite] =
            milliseconds(&mut clients, tool, &"x".repeat(bytes), context.repeat * 3)?;
        let added = |time: f64| format!("{:+.3} ms", time - direct);
        rows.push([work.to_owned(), format!("{direct:.3} ms"), added(memory), added(sqlite)]);
    }
    table::print(["Call", "Direct", "Gate, in memory", "Gate, on SQLite"], &rows);
    Ok(())
}

/// Each client's median call.
fn milliseconds<const N: usize>(
    clients: &mut [Client; N],
    tool: &str,
    text: &str,
    rounds: usize,
) -> Result<[f64; N]> {
    let (arguments, mut times) = (json!({"text": text}), [const { Vec::new() }; N]);
    // They take turns, so that a drift in the computer's speed treats them alike.
    for _ in 0..rounds {
        for (client, times) in clients.iter_mut().zip(&mut times) {
            for _ in 0..CALLS_IN_A_ROUND {
                let began = Instant::now();
                let result = client.call(tool, &arguments)?;
                times.push(began.elapsed());
                ensure!(result["content"][0]["text"] == text, "`{tool}` gave {result}");
            }
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1e3
    }))
}
