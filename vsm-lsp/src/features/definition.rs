//! From a name to its declaration, and from a `use` to its file.

use lsp_types::{Location, Position};
use vsm_core::Span;

use crate::workspace::{Document, Workspace};

pub fn definition(workspace: &Workspace, document: &Document, position: Position) -> Option<Location> {
    let (offset, compilation) = (document.lines.offset(position), &document.compilation);
    let is_here = |span: &Span| span.file == 0 && (span.start..span.end).contains(&(offset as u32));
    if let Some((path, _)) = compilation.uses.iter().find(|(_, span)| is_here(span)) {
        let file = compilation.sources.files.iter().position(|file| file.path == *path)? as u32;
        return workspace.locate(document, &compilation.sources, Span { file, start: 0, end: 0 });
    }
    let outline = workspace.outline(document, &document.text, offset);
    workspace.locate(document, &outline.sources, outline.subject()?.1.span)
}
