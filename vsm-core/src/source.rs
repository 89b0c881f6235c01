//! The text that a machine was compiled from, and positions in it.

/// The files of one machine: its own first, then the libraries that it uses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    pub files: Vec<SourceFile>,
}

/// One file, without a byte-order mark and with `\n` for every line end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    pub path: String,
    pub text: String,
}

/// A range of bytes in one of a machine's [`Sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

/// A position as people count it: from 1, with columns in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Sources {
    pub fn file(&self, span: Span) -> Option<&SourceFile> {
        self.files.get(span.file as usize)
    }

    /// The text under `span`, exactly as written.
    pub fn text(&self, span: Span) -> &str {
        self.file(span).and_then(|file| file.text.get(span.start as usize..span.end as usize)).unwrap_or("")
    }

    /// The text under `span` on one line, for quoting in a message.
    pub fn quote(&self, span: Span) -> String {
        self.text(span).lines().map(str::trim).collect::<Vec<_>>().join(" ")
    }

    /// Where `span` begins.
    pub fn position(&self, span: Span) -> Position {
        let before = self.text(Span { start: 0, end: span.start, ..span });
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Position {
            line: before.bytes().filter(|&byte| byte == b'\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
        }
    }
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn through(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }

    pub fn contains(self, inner: Span) -> bool {
        self.file == inner.file && self.start <= inner.start && inner.end <= self.end
    }
}

/// The length of the comment that begins `text`, if it is closed. Such comments nest.
pub fn block_comment_length(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (0_usize, 0);
    loop {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return Some(at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
}

/// The length of the string literal that begins `text`, if it is closed.
pub fn string_length(text: &str) -> Option<usize> {
    let opening = text.find('"')? + 1;
    if text.starts_with('r') {
        let closing = format!("\"{}", &text[1..opening - 1]);
        return Some(opening + text[opening..].find(&closing)? + closing.len());
    }
    let mut at = opening;
    loop {
        match text.as_bytes().get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}
