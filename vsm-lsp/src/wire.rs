//! Reads messages. The reader in `lsp-server` is not used, as it stops at the first bad one and trusts any length.

use std::io::{self, BufRead, Read, Write};

use lsp_server::{ErrorCode, Message};
use serde_json::{Value, json};

/// A frame that holds no message.
pub struct Malformed {
    /// Null if there is none to be read, which a [`lsp_server::Response`] cannot say.
    id: Value,
    code: ErrorCode,
    reason: String,
}

/// `None` at the end of the input.
pub fn read(input: &mut impl BufRead) -> Option<Result<Message, Malformed>> {
    let body = body(input)?;
    let value = match serde_json::from_str::<Value>(&without_lone_surrogates(&String::from_utf8_lossy(&body)))
    {
        Ok(value) => value,
        Err(error) => {
            let reason = format!("this is not JSON: {error}");
            return Some(Err(Malformed { id: Value::Null, code: ErrorCode::ParseError, reason }));
        }
    };
    let id = value.get("id").filter(|id| id.is_number() || id.is_string()).cloned();
    // A request whose id cannot be read would pass for a notification, and never be answered.
    let message = serde_json::from_value(value)
        .ok()
        .filter(|it| id.is_none() || !matches!(it, Message::Notification(_)));
    Some(message.ok_or_else(|| Malformed {
        id: id.unwrap_or_default(),
        code: ErrorCode::InvalidRequest,
        reason: "this is not a request, a response or a notification".to_owned(),
    }))
}

fn body(input: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut length = None;
    loop {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line).ok().filter(|&count| count > 0)?;
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        // The header need not begin the line, so that one broken frame does not lose all that follow.
        if let Some((_, value)) = line.rsplit_once("content-length:") {
            length = value.trim().parse::<u64>().ok();
        } else if let Some(length) = length.filter(|_| line.trim().is_empty()) {
            let mut body = Vec::new();
            input.take(length).read_to_end(&mut body).ok().filter(|&count| count as u64 == length)?;
            return Some(body);
        }
    }
}

/// An editor's buffer may hold half of a surrogate pair, and a `String` may not. U+FFFD is as wide.
fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(backslash) = rest.find('\\') {
        let (plain, escape) = rest.split_at(backslash);
        let (length, is_lone) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, false),
            (Some(0xD800..=0xDFFF), _) => (6, true),
            _ => (if escape.starts_with(r"\\") { 2 } else { 1 }, false),
        };
        mended.extend([plain, if is_lone { "\u{fffd}" } else { &escape[..length] }]);
        rest = &escape[length..];
    }
    mended + rest
}

impl Malformed {
    pub fn answer(&self, output: &mut dyn Write) -> io::Result<()> {
        let error = json!({ "code": self.code as i32, "message": self.reason });
        let body = json!({ "jsonrpc": "2.0", "id": self.id, "error": error }).to_string();
        write!(output, "Content-Length: {}\r\n\r\n{body}", body.len())?;
        output.flush()
    }
}
