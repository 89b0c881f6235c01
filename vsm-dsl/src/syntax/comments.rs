//! Blanks out comments before parsing, so that the grammar need not know them and offsets stay as they are.

use std::ops::Range;

use vsm_core::source::{block_comment_length, string_length};

use super::node::Origin;
use crate::diagnostic::{Code, Diagnostic};

/// One `///` line.
pub struct DocLine {
    pub offset: usize,
    pub text: String,
}

/// A text with its comments set apart, in order.
pub struct Scanned {
    /// The text, with a space for each byte of a comment.
    pub code: String,
    pub comments: Vec<Range<usize>>,
    pub docs: Vec<DocLine>,
}

pub fn blank_out(text: &str, origin: &Origin) -> Result<Scanned, Box<Diagnostic>> {
    let mut code = String::with_capacity(text.len());
    let (mut comments, mut docs) = (Vec::new(), Vec::new());
    let mut first_string_over_lines = None;
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let offset = code.len();
        let (length, is_code) = if rest.starts_with("//") {
            let length = rest.find('\n').unwrap_or(rest.len());
            if let Some(doc) = rest[..length].strip_prefix("///").filter(|doc| !doc.starts_with('/')) {
                docs.push(DocLine {
                    offset,
                    text: doc.strip_prefix(' ').unwrap_or(doc).trim_end().to_owned(),
                });
            }
            (length, false)
        } else if rest.starts_with("/*") {
            let unclosed = || {
                Diagnostic::new(Code::Syntax, origin.span(offset..offset + 2), "this comment is never closed")
                    .with_help("end it with `*/`; comments nest, so each `/*` inside it needs one too")
            };
            (block_comment_length(rest).ok_or_else(unclosed)?, false)
        } else if first == '"' || (first == 'r' && rest[1..].trim_start_matches('#').starts_with('"')) {
            let Some(length) = string_length(rest) else {
                // A lost quote pairs every later quote wrongly, so the first text over two lines is the likely cause.
                let start = first_string_over_lines.unwrap_or(offset);
                let error =
                    Diagnostic::new(Code::Syntax, origin.span(start..start + 1), "this text is never closed");
                return Err(Box::new(error.with_help("end it with `\"`")));
            };
            if rest[..length].contains('\n') {
                first_string_over_lines.get_or_insert(offset);
            }
            (length, true)
        } else if first.is_alphanumeric() || first == '_' {
            (rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()), true)
        } else {
            (first.len_utf8(), true)
        };
        let (piece, after) = rest.split_at(length);
        if is_code {
            code.push_str(piece);
        } else {
            comments.push(offset..offset + length);
            code.extend(piece.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
        }
        rest = after;
    }
    Ok(Scanned { code, comments, docs })
}
