//! The layout of `vsm fmt`, whatever the editor's own settings are.

use lsp_types::{Position, Range, TextEdit};

use crate::workspace::Document;

/// `None` if the text has a syntax error, which its diagnostics already show.
pub fn edits(document: &Document) -> Option<Vec<TextEdit>> {
    let new_text = vsm_dsl::format(&document.text).ok()?;
    let range = Range { start: Position::default(), end: document.lines.position(usize::MAX) };
    Some(if new_text == document.text { Vec::new() } else { vec![TextEdit { range, new_text }] })
}
