//! Reads what a program printed, a server sent or a file holds.

use std::io;

use vsm_core::{Json, Type};

use super::{Answer, Limits};

/// The first bytes of a stream, up to a limit.
pub(super) struct Captured {
    bytes: Vec<u8>,
    limit: usize,
    is_cut: bool,
}

impl Captured {
    pub fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit, is_cut: false }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let (kept, dropped) = chunk.split_at(chunk.len().min(self.limit - self.bytes.len()));
        self.bytes.extend_from_slice(kept);
        self.is_cut |= !dropped.is_empty();
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// For messages, where a stray byte does no harm.
    pub fn lossy_text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// The answer of a host that has reported success.
    pub fn into_answer(self, result: Option<&Type>, limits: &Limits) -> Answer {
        match result {
            None => Answer::Value(read_output(&self.lossy_text(), None)),
            Some(_) if self.is_cut => Answer::unknown(limits.too_long()),
            Some(_) => decode_text(self.bytes).map_or_else(
                |_| Answer::unknown("the answer is not UTF-8".to_owned()),
                |text| Answer::Value(read_output(&text, result)),
            ),
        }
    }
}

/// Output that is not JSON is a string, without its last line end. Where text is expected, so is output
/// that only happens to read as a number or a Boolean, such as the receipt `1042`.
pub(super) fn read_output(output: &str, result: Option<&Type>) -> Json {
    let wants_text = result.is_some_and(|ty| matches!(required(ty), Type::Text(_)));
    if output.trim().is_empty() && !matches!(result.map(Type::base), Some(Type::Text(_))) {
        return Json::Null;
    }
    match Json::parse(output) {
        Ok(json) if !(wants_text && matches!(json, Json::Number(_) | Json::Bool(_))) => json,
        _ => output.strip_suffix('\n').map_or(output, |line| line.strip_suffix('\r').unwrap_or(line)).into(),
    }
}

/// The type behind any aliases and any `Option`.
pub fn required(ty: &Type) -> &Type {
    match ty.base() {
        Type::Option(inner) => inner.base(),
        base => base,
    }
}

/// Reads UTF-8, or the UTF-16 that Windows' own tools write, and drops a byte-order mark.
pub fn decode_text(bytes: Vec<u8>) -> io::Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let units: Vec<_> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty()).ok_or("it is not valid UTF-16".to_owned())
    };
    let utf8 = |bytes: Vec<u8>| {
        String::from_utf8(bytes).map_err(|error| {
            let before = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
            let line = before.filter(|&&byte| byte == b'\n').count() + 1;
            format!("line {line} is not UTF-8; save the file in that encoding")
        })
    };
    let text = match bytes.as_slice() {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] => utf8(rest.to_vec()),
        _ => utf8(bytes),
    };
    text.map_err(|reason| io::Error::new(io::ErrorKind::InvalidData, reason))
}
