//! A name's declaration, its doc comment, and the verdicts on the properties within it.

use lsp_types::{Hover, MarkupContent, MarkupKind, Position};
use vsm_core::Sources;
use vsm_core::model::PropertyKind;
use vsm_dsl::outline::{Kind, Outline, Symbol, contains};

use crate::verdicts::Claim;
use crate::workspace::{Document, Workspace};

pub fn hover(workspace: &Workspace, document: &Document, position: Position) -> Option<Hover> {
    let outline = workspace.outline(document, &document.text, document.lines.offset(position));
    let (name, symbol) = outline.subject()?;
    let mut parts = vec![fenced("vsm", &declaration(symbol, &outline))];
    parts.extend((!symbol.doc.is_empty()).then(|| symbol.doc.clone()));
    // A library may have changed on disk without the editor saying so.
    if let Some(verdicts) = document.verdicts().filter(|_| outline.sources == document.compilation.sources) {
        parts.extend((symbol.kind == Kind::Machine).then(|| verdicts.summary.clone()));
        if matches!(
            symbol.kind,
            Kind::Property | Kind::Transition | Kind::Effect | Kind::Query | Kind::RuleItem
        ) {
            let mut within: Vec<_> =
                verdicts.claims.iter().filter(|it| contains(symbol.whole, it.span)).collect();
            within.sort_by_key(|claim| (claim.kind == PropertyKind::Range, claim.span));
            parts.extend(within.into_iter().map(|claim| verdict(claim, &outline.sources)));
        }
    }
    Some(Hover { contents: markdown(parts.join("\n\n")).into(), range: Some(document.lines.range(name)) })
}

/// With the type of a local, and with the aliases that it names, since those hide bounds.
fn declaration(symbol: &Symbol, outline: &Outline) -> String {
    let header = match outline.type_of(symbol) {
        Some(ty) => format!("{}: {ty}", symbol.name),
        None => outline.sources.text(symbol.header).to_owned(),
    };
    let words: Vec<_> = header.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let is_named =
        |it: &&Symbol| it.kind == Kind::Alias && it.span != symbol.span && words.contains(&&*it.name);
    let aliases: Vec<_> =
        outline.symbols.iter().filter(is_named).map(|it| outline.sources.text(it.header)).collect();
    format!("{header}\n\n{}", aliases.join("\n"))
}

pub fn verdict(claim: &Claim, sources: &Sources) -> String {
    let subject = match claim.kind {
        PropertyKind::Needs | PropertyKind::Assert => {
            format!("{} (line {})", claim.kind.as_str(), sources.position(claim.span).line)
        }
        kind => kind.as_str().to_owned(),
    };
    let line = format!("{subject}: **{}** ({})", claim.verdict, claim.method);
    if claim.run.is_empty() { line } else { format!("{line}\n\n{}", fenced("text", &claim.run)) }
}

pub fn markdown(value: String) -> MarkupContent {
    MarkupContent { kind: MarkupKind::Markdown, value }
}

fn fenced(language: &str, code: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", code.trim_end())
}
