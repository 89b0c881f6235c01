//! Errors and warnings, and how they are shown.

mod code;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use vsm_core::source::Position;
use vsm_core::{Sources, Span};

pub use code::{Code, Severity};

use crate::limits::MAX_DIAGNOSTICS;

/// One error or warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub code: Code,
    /// The text to change.
    pub span: Span,
    pub message: String,
    /// Other places that explain it, each with its label.
    pub secondary: Vec<(Span, String)>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(code: Code, span: Span, message: impl Into<String>) -> Self {
        Self { code, span, message: message.into(), secondary: Vec::new(), help: None }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn with_secondary(mut self, span: Span, label: impl Into<String>) -> Self {
        self.secondary.push((span, label.into()));
        self
    }

    pub fn severity(&self) -> Severity {
        self.code.severity()
    }

    pub fn is_error(&self) -> bool {
        self.severity() == Severity::Error
    }

    pub fn position(&self, sources: &Sources) -> Position {
        sources.position(self.span)
    }

    /// The message, the lines that it is about, and the help, with no line end after the last line.
    pub fn render(&self, sources: &Sources, colour: bool) -> String {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let mut annotations = vec![(self.span, AnnotationKind::Primary, None)];
        annotations
            .extend(self.secondary.iter().map(|(span, label)| (*span, AnnotationKind::Context, Some(label))));
        annotations.sort_by_key(|(span, ..)| (span.file != self.span.file, span.file));
        let snippets = annotations.chunk_by(|a, b| a.0.file == b.0.file).filter_map(|in_file| {
            let file = sources.file(in_file.first()?.0).filter(|file| !file.text.is_empty())?;
            let marks = in_file.iter().filter_map(|(span, kind, label)| {
                // Only the first line is marked, which keeps a long construct from filling the screen.
                let (start, marked) =
                    (span.start as usize, file.text.get(span.start as usize..span.end as usize)?);
                Some(
                    kind.span(start..start + marked.find('\n').unwrap_or(marked.len())).label(label.cloned()),
                )
            });
            Some(Snippet::source(&file.text).path(&file.path).annotations(marks))
        });
        let unshown = sources.file(self.span).filter(|file| file.text.is_empty());
        let report = level
            .primary_title(&self.message)
            .id(self.code.as_str())
            .elements(unshown.map(|file| annotate_snippets::Origin::path(&file.path)))
            .elements(snippets)
            .elements(self.help.iter().map(|help| Level::HELP.message(visible(help))));
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[report])
    }
}

/// The renderer passes a help line through as it is, and it may quote the author's text.
fn visible(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

/// Cuts a long list down, errors before warnings, and says so on the last one kept.
pub fn keep_the_first(diagnostics: &mut Vec<Diagnostic>) {
    if diagnostics.len() <= MAX_DIAGNOSTICS {
        return;
    }
    if diagnostics.iter().any(Diagnostic::is_error) {
        diagnostics.retain(Diagnostic::is_error);
    }
    diagnostics.truncate(MAX_DIAGNOSTICS);
    if let Some(last) = diagnostics.last_mut() {
        last.message.push_str(" (more diagnostics are not shown)");
    }
}

/// The candidate that `written` is most likely a misspelling of. Its own spelling is no advice.
pub fn closest<'c>(written: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    vsm_core::spelling::closest(written, candidates.into_iter().filter(|candidate| *candidate != written))
}

/// "`a`, `b` or `c`", cut short if there are many.
pub fn listed(names: impl IntoIterator<Item = impl std::fmt::Display>, conjunction: &str) -> String {
    const MOST_LISTED: usize = 14;
    let mut names = names.into_iter();
    let mut quoted: Vec<_> = names.by_ref().take(MOST_LISTED).map(|name| format!("`{name}`")).collect();
    quoted.extend(names.next().map(|_| "others".to_owned()));
    match quoted.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => quoted.concat(),
    }
}
