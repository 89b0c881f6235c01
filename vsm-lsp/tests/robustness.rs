//! No text, position or frame ends the server or makes it panic. `tests/clients/node/lsp.test.ts` tests the features.

#![expect(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

use std::io::Cursor;
use std::path::Path;

use serde_json::{Value, json};
use vsm_lsp::{Ending, Settings};

const MACHINES: [&str; 5] = ["refund", "blackjack", "deploy", "link_account", "airline/policy"];
const PIECES: [&str; 20] = [
    "\"", "r#\"", "/*", "{", "}", "(", ")", "[", ".", "::", ";", "|", "\\", "é", "😀", "\r", "\u{feff}",
    "\u{a0}", " state ", " match ",
];

fn frame(body: impl ToString) -> String {
    let body = body.to_string();
    format!("Content-Length: {}\r\n\r\n{body}", body.len())
}

fn request(method: &str, params: Value) -> String {
    frame(json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }))
}

fn notification(method: &str, params: Value) -> String {
    frame(json!({ "jsonrpc": "2.0", "method": method, "params": params }))
}

/// What the server sends between its answers to `initialize` and `shutdown`.
fn exchange(frames: &str) -> Vec<Value> {
    let input = request("initialize", json!({})) + frames + &request("shutdown", Value::Null);
    let read = |path: &Path| std::fs::read_to_string(path).map_err(|error| error.to_string());
    let (settings, mut output) = (Settings { proof: vsm_prove::Options::with_work(1), read }, Vec::new());
    assert_eq!(vsm_lsp::serve(Cursor::new(input), &mut output, settings).unwrap(), Ending::Orderly);
    let output = String::from_utf8(output).unwrap();
    let bodies = output.split("Content-Length: ").filter_map(|frame| frame.split_once("\r\n\r\n"));
    let messages = bodies.map(|(_, body)| serde_json::from_str::<Value>(body).unwrap());
    messages.skip(1).take_while(|message| message["id"] != "shutdown").collect()
}

/// The text with a slip or two, and the character at which the last one is.
fn damaged(text: &str, random: &mut fastrand::Rng) -> (Vec<char>, usize) {
    let (mut text, mut at): (Vec<_>, _) = (text.chars().collect(), 0);
    for _ in 0..random.usize(1..=2) {
        at = random.usize(..=text.len());
        let end = text.len().min(at + random.usize(1..30));
        match random.u8(..4) {
            0 => text.truncate(at),
            1 => drop(text.drain(at..end)),
            _ => drop(text.splice(at..at, PIECES[random.usize(..PIECES.len())].chars())),
        }
    }
    (text, at)
}

#[test]
fn every_request_about_a_damaged_machine_is_answered() {
    let seeds = std::env::var("VSM_DAMAGED_TEXTS").map_or(25, |count| count.parse().unwrap());
    let mut answered = std::collections::HashSet::new();
    for (seed, name) in (0..seeds).zip(MACHINES.iter().cycle()) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../machines/{name}.vsm"));
        let mut random = fastrand::Rng::with_seed(seed);
        let (text, slip) = damaged(&std::fs::read_to_string(&path).unwrap(), &mut random);
        let uri = url::Url::from_file_path(path).unwrap().to_string();
        let opened =
            json!({ "uri": uri, "languageId": "vsm", "version": 1, "text": String::from_iter(&text) });
        let mut frames = vec![notification("textDocument/didOpen", json!({ "textDocument": opened }))];
        for at in [slip, (slip + 1).min(text.len()), random.usize(..=text.len()), random.usize(..=text.len())]
        {
            let line = text[..at].iter().filter(|&&c| c == '\n').count();
            let character = text[..at].iter().rev().take_while(|&&c| c != '\n').count();
            let params = json!({ "textDocument": { "uri": uri }, "position": { "line": line, "character": character } });
            frames.extend(
                ["hover", "definition", "completion"]
                    .map(|it| request(&format!("textDocument/{it}"), params.clone())),
            );
        }
        let params =
            json!({ "textDocument": { "uri": uri }, "options": { "tabSize": 4, "insertSpaces": true } });
        frames.extend(
            ["documentSymbol", "formatting"].map(|it| request(&format!("textDocument/{it}"), params.clone())),
        );

        let mut answers = exchange(&frames.concat());
        answers.retain(|message| message["method"] != "textDocument/publishDiagnostics");
        assert_eq!(answers.len(), frames.len() - 1, "seed {seed}");
        for answer in answers {
            let result = answer.get("result").unwrap_or_else(|| panic!("seed {seed}: {answer}"));
            answered.extend((!result.is_null() && *result != json!([])).then(|| answer["id"].to_string()));
        }
    }
    assert_eq!(answered.len(), 5, "only {answered:?} ever had something to say");
}

#[test]
fn a_frame_without_a_message_is_refused_and_the_next_is_read() {
    let frames = [
        frame("{"),
        frame(""),
        frame("[1]"),
        frame(r#"{"id": 7, "method": 5}"#),
        frame(r#"{"id": 1.5, "method": "shutdown"}"#),
        frame("[".repeat(100_000)),
        frame(r#""\ud83d\\ud83d\u"#),
        "Content-Length: many\r\n\r\n{}".to_owned(),
        request("nothing", Value::Null),
    ];
    let refusals: Vec<_> =
        exchange(&frames.concat()).iter().map(|it| json!([it["id"], it["error"]["code"]])).collect();
    let expected = json!([
        [null, -32700],
        [null, -32700],
        [null, -32600],
        [7, -32600],
        [1.5, -32600],
        [null, -32700],
        [null, -32700],
        ["nothing", -32601]
    ]);
    assert_eq!(json!(refusals), expected);
}
