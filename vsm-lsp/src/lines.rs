//! Converts between the compiler's byte offsets and the protocol's lines and UTF-16 columns.

use line_index::{LineIndex, TextSize, WideEncoding, WideLineCol};
use lsp_types::{Position, Range};
use vsm_core::Span;

pub struct Lines {
    /// As the compiler sees it: without a byte-order mark, and with `\n` for every line end.
    pub text: String,
    index: LineIndex,
    /// The byte-order marks that the editor counts on the first line.
    marks: u32,
}

impl Lines {
    pub fn new(as_in_editor: &str) -> Self {
        let text = vsm_dsl::with_plain_line_ends(as_in_editor);
        Self {
            index: LineIndex::new(&text),
            text,
            marks: as_in_editor.chars().take_while(|&c| c == '\u{feff}').count() as u32,
        }
    }

    /// A position past the end of its line or of the text means that end.
    pub fn offset(&self, position: Position) -> usize {
        let Some(line) = self.index.line(position.line) else { return self.text.len() };
        let col = position.character.saturating_sub(self.first_column(position.line));
        let place = self.index.to_utf8(WideEncoding::Utf16, WideLineCol { line: position.line, col });
        let text = self.text[line].trim_end_matches('\n');
        usize::from(line.start())
            + text.floor_char_boundary(place.map_or(text.len(), |place| place.col as usize))
    }

    pub fn position(&self, offset: usize) -> Position {
        let place = self.index.try_line_col(TextSize::new(self.text.floor_char_boundary(offset) as u32));
        let place = place.and_then(|place| self.index.to_wide(WideEncoding::Utf16, place));
        let WideLineCol { line, col } = place.unwrap_or(WideLineCol { line: 0, col: 0 });
        Position { line, character: self.first_column(line) + col }
    }

    pub fn range(&self, span: Span) -> Range {
        Range { start: self.position(span.start as usize), end: self.position(span.end as usize) }
    }

    fn first_column(&self, line: u32) -> u32 {
        if line == 0 { self.marks } else { 0 }
    }
}
