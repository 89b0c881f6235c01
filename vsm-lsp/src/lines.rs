//! Between the compiler's offsets and the protocol's lines and UTF-16 columns.

use lsp_types::{Position, Range};
use vsm_core::Span;

pub struct Lines {
    /// As the compiler sees it: without a byte-order mark, and with `\n` for every line end.
    pub text: String,
    starts: Vec<usize>,
    /// The byte-order marks that the editor counts on the first line.
    marks: u32,
}

impl Lines {
    pub fn new(as_in_editor: &str) -> Self {
        let text = vsm_dsl::with_plain_line_ends(as_in_editor);
        let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { text, starts, marks: as_in_editor.chars().take_while(|&c| c == '\u{feff}').count() as u32 }
    }

    /// A position past the end of its line or of the text means that end.
    pub fn offset(&self, position: Position) -> usize {
        let Some(&start) = self.starts.get(position.line as usize) else { return self.text.len() };
        let mut column = self.first_column(position.line as usize);
        let end = self.text[start..].char_indices().find(|&(_, character)| {
            column += character.len_utf16() as u32;
            character == '\n' || column > position.character
        });
        end.map_or(self.text.len(), |(length, _)| start + length)
    }

    pub fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.starts.partition_point(|&start| start <= offset) - 1;
        let units = self.text[self.starts[line]..offset].encode_utf16().count() as u32;
        Position { line: line as u32, character: self.first_column(line) + units }
    }

    pub fn range(&self, span: Span) -> Range {
        Range { start: self.position(span.start as usize), end: self.position(span.end as usize) }
    }

    fn first_column(&self, line: usize) -> u32 {
        if line == 0 { self.marks } else { 0 }
    }
}
