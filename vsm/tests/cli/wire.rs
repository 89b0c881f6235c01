//! A gate between a client and a server that both write their own lines.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::desk::{Desk, wait_until};
use crate::support::finish;

const MACHINE: &str = "machine Mirror; state Open; start -> Open; query echo(value: Json) -> Json;
    transition echo(value: Json): Open { reply echo(value); }";

/// It logs `$1` lines for each message, and answers a call with its arguments.
const SERVER: &str = r#"
while read -r line; do
    yes 'a line of the log that is about as long as such lines usually are' | head -n "$1" >&2
    id=${line#*'"id":'}
    answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%,*}" "$1"; }
    case $line in
    *'"initialize"'*) answer '{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) answer '{"tools":[]}' ;;
    *'"tools/call"'*) arguments=${line#*'"arguments":'}; answer '{"content":[],"structuredContent":'"${arguments%%]*}"']}}' ;;
    esac
done
"#;

const ARGUMENTS: &str = r#"{"value":[1.10,1e999,98765432109876543210,0.123456789012345678901234567891]}"#;

fn gate(desk: &Desk, log_lines: usize) -> Command {
    desk.write("mirror.vsm", MACHINE);
    desk.write("server.sh", SERVER);
    desk.write(
        "vsm.toml",
        &format!("[host.'*']\nmcp = 's'\n[mcp.s]\ncommand = ['sh', 'server.sh', '{log_lines}']"),
    );
    let mut command = desk.command(env!("CARGO_BIN_EXE_vsm"));
    command.args(["serve", "mirror.vsm", "--gate", "--log-level", "debug"]);
    command
}

fn call() -> String {
    let meta = r#"{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}"#;
    format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"_meta":{meta},"name":"echo","arguments":{ARGUMENTS}}}}}"#
    )
}

#[test]
fn long_numbers_pass_both_ways_and_the_servers_log_is_passed_on() {
    let desk = Desk::new();
    let ended = finish(&mut gate(&desk, 1), &call());
    ended.says(0, &format!(r#""structuredContent":{ARGUMENTS}"#));
    ended.says(0, "a line of the log");
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_the_start_nor_a_call_nor_the_exit() {
    let desk = Desk::new();
    let (_unread, log) = std::io::pipe().unwrap();
    let mut filler = log.try_clone().unwrap();
    std::thread::spawn(move || filler.write_all(&vec![b'.'; 4 << 20]));
    let mut server =
        gate(&desk, 20_000).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    writeln!(server.stdin.take().unwrap(), "{}", call()).unwrap();
    wait_until(|| server.try_wait().unwrap().is_some());
    let answer = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(server.wait().unwrap().success() && answer.contains(ARGUMENTS), "{answer}");
}
