//! The compiler's and the prover's diagnostics.

use lsp_types::{DiagnosticRelatedInformation, DiagnosticSeverity};
use vsm_core::Span;
use vsm_dsl::{Code, Compilation, Diagnostic};

use crate::workspace::{Document, Workspace};

pub fn diagnostics(workspace: &Workspace, document: &Document) -> Vec<lsp_types::Diagnostic> {
    let of_proof = document.verdicts().into_iter().flat_map(|verdicts| &verdicts.diagnostics);
    document
        .compilation
        .diagnostics
        .iter()
        .chain(of_proof)
        .map(|it| convert(it, workspace, document))
        .collect()
}

/// One that is in a library may be so only for this machine, so it goes on the machine's `use`.
fn convert(diagnostic: &Diagnostic, workspace: &Workspace, document: &Document) -> lsp_types::Diagnostic {
    let (sources, span) = (&document.compilation.sources, diagnostic.span);
    let (mut message, mut related) = (diagnostic.message.clone(), diagnostic.secondary.clone());
    if let Some(library) = sources.file(span).filter(|_| span.file != 0) {
        let name = library.path.rsplit(std::path::is_separator).next().unwrap_or_default();
        related.insert(0, (span, message.lines().next().unwrap_or_default().to_owned()));
        message = format!("{name}:{}: {message}", sources.position(span).line);
    }
    message.extend(diagnostic.help.iter().flat_map(|help| ["\nhelp: ", help]));
    let related = related.into_iter().filter_map(|(span, message)| {
        Some(DiagnosticRelatedInformation { location: workspace.locate(document, sources, span)?, message })
    });
    let is_error = diagnostic.is_error() && diagnostic.code != Code::Unknown;
    lsp_types::Diagnostic {
        range: document.lines.range(in_own_file(span, &document.compilation)),
        severity: Some(if is_error { DiagnosticSeverity::Error } else { DiagnosticSeverity::Warning }),
        code: Some(diagnostic.code.as_str().to_owned().into()),
        source: Some("vsm".to_owned()),
        message: message.into(),
        related_information: Some(related.collect::<Vec<_>>()).filter(|related| !related.is_empty()),
        ..Default::default()
    }
}

/// `span` itself, or the `use` through which its file came in.
fn in_own_file(mut span: Span, compilation: &Compilation) -> Span {
    while let Some(library) = compilation.sources.file(span).filter(|_| span.file != 0) {
        let first = compilation.uses.iter().find(|(path, at)| *path == library.path && at.file < span.file);
        span = first.map(|(_, at)| *at).unwrap_or_default();
    }
    span
}
