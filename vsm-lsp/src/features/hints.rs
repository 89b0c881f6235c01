//! Verdicts beside the machine's name and its written properties.

use lsp_types::{InlayHint, Position, Range};
use vsm_core::Span;
use vsm_core::model::PropertyKind;

use super::hover::{markdown, verdict};
use crate::workspace::{Document, Proof};

pub fn hints(document: &Document, range: Range) -> Vec<InlayHint> {
    let Some(machine) = &document.compilation.machine else { return Vec::new() };
    let hint = |span: Span, label: &str, tooltip: Option<String>| {
        let (lines, line) = (&document.lines, document.lines.range(span).end.line);
        InlayHint {
            position: lines.position(lines.offset(Position { line, character: u32::MAX })),
            label: label.to_owned().into(),
            kind: None,
            text_edits: None,
            tooltip: tooltip.map(|text| markdown(text).into()),
            padding_left: Some(true),
            padding_right: None,
            data: None,
        }
    };
    let mut hints = match &document.proof {
        Proof::Absent => Vec::new(),
        Proof::Running(_) => vec![hint(machine.span, "proving…", None)],
        Proof::Done(verdicts) => {
            let written =
                verdicts.claims.iter().filter(|it| it.span.file == 0 && it.kind != PropertyKind::Range);
            let each = written.map(|it| hint(it.span, it.verdict, Some(verdict(it, &machine.sources))));
            each.chain([hint(machine.span, &verdicts.summary, None)]).collect()
        }
    };
    hints.retain(|hint| (range.start..=range.end).contains(&hint.position));
    hints.sort_by_key(|hint| hint.position);
    hints
}
