//! A call through the gate, beside a direct one and one through a bare proxy.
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
const RULES: usize = 100;

pub fn run(context: &Context) -> Result<()> {
    let (folder, server) = (context.scratch.path().join("gate"), echo::command("echo")?);
    let mut import = Command::new(&context.vsm);
    output_of(
        import
            .args(["import", "--out"])
            .arg(&folder)
            .arg("--")
            .arg(server.get_program())
            .args(server.get_args()),
    )?;
    let imported = std::fs::read_to_string(folder.join("rmcp.vsm"))?;
    let gate = |rules: usize, is_durable: bool| {
        let (machine, store) = (folder.join(format!("gate_{rules}.vsm")), folder.join(format!("{rules}.db")));
        std::fs::write(&machine, imported.clone() + &(0..rules).map(rule).collect::<String>())?;
        let store = if is_durable { format!("sqlite:{}", store.display()) } else { "memory".to_owned() };
        Client::start(
            Command::new(&context.vsm).arg("serve").arg(machine).args(["--gate", "--store", &store]),
        )
    };
    let bare = |role| Client::start(&mut echo::command(role)?);
    let (mut clients, rounds) =
        ([bare("echo")?, bare("proxy")?, gate(0, false)?, gate(0, true)?], context.repeat * 5);
    let mut rows = Vec::new();
    for (work, tool, bytes) in [
        ("A read", echo::QUERY, 10),
        ("An effect", echo::EFFECT, 10),
        ("A read, with 10 kB each way", echo::QUERY, 10_000),
        ("An effect, with 10 kB each way", echo::EFFECT, 10_000),
    ] {
        let [direct, proxy, memory, sqlite] = milliseconds(&mut clients, tool, &"x".repeat(bytes), rounds)?;
        let beside_proxy = |time: f64| format!("{time:.3} ms, {:.1}×", time / proxy);
        let (direct, proxy) = (format!("{direct:.3} ms"), format!("{proxy:.3} ms"));
        rows.push([work.to_owned(), direct, proxy, beside_proxy(memory), beside_proxy(sqlite)]);
    }
    table::print(["Call", "Direct", "Bare proxy", "Gate, in memory", "Gate, on SQLite"], &rows);
    let [one, many] =
        milliseconds(&mut [gate(1, true)?, gate(RULES, true)?], echo::QUERY, "xxxxxxxxxx", rounds)?;
    println!();
    table::print_comparisons(&[table::comparison([
        &format!("A read that {RULES} rules judge, on SQLite"),
        &format!("{many:.3} ms"),
        &format!("one rule: {one:.3} ms"),
        &format!("{:.2}× the time", many / one),
    ])]);
    Ok(())
}

fn rule(number: usize) -> String {
    format!("rule ban_{number} on echo, announce require text != \"word {number}\" else \"Not that.\";\n")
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
                let result = client.call_unread(tool, &arguments)?;
                times.push(began.elapsed());
                ensure!(result.contains(text), "`{tool}` gave {result}");
            }
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1e3
    }))
}
