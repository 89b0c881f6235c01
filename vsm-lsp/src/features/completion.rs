//! What can be written at the cursor. The editor narrows the list to what has been typed.

use std::collections::HashSet;

use lsp_types::{CompletionItem, CompletionItemKind, Position};
use vsm_dsl::outline::{Kind, Outline};

use super::hover::markdown;
use crate::workspace::{Document, Workspace};

pub fn completion(
    workspace: &Workspace,
    document: &Document,
    position: Position,
    is_triggered: bool,
) -> Vec<CompletionItem> {
    let (before, after) = document.lines.text.split_at(document.lines.offset(position));
    // The `.` of a number or range and the `:` before a type are no reason to interrupt.
    let is_member = before.strip_suffix('.').is_some_and(|it| !it.ends_with('.') && !ends_in_number(it));
    if is_triggered && !is_member && !before.ends_with("::") {
        return Vec::new();
    }
    // A letter at the cursor makes a name of whatever is there, and the parser says what belongs in its place.
    let with = |rest: &str| workspace.outline(document, &format!("{before}X{rest}"), before.len());
    let is_guess = |outline: &Outline| outline.mention.as_ref().map(|mention| mention.is_guess);
    let mut outline = with(after);
    if is_guess(&outline) == Some(true) {
        // A statement has no types while a call lacks its bracket, or an `if` its block.
        let below = after.find('\n').map_or("", |end| &after[end..]);
        let finished = with(&format!("{} {{}}{below}", closers(before)));
        if is_guess(&finished) == Some(false) {
            outline = finished;
        }
    }
    let declared = outline.candidates().map(|symbol| CompletionItem {
        detail: Some(outline.type_of(symbol).map_or_else(|| symbol.summary.clone(), ToString::to_string)),
        documentation: (!symbol.doc.is_empty()).then(|| markdown(symbol.doc.clone()).into()),
        ..item(symbol.kind, &symbol.name)
    });
    let words =
        outline.mention.iter().flat_map(|mention| &mention.words).map(|&(kind, word)| item(kind, word));
    let mut seen = HashSet::new();
    let distinct = declared.chain(words).filter(|item| seen.insert(item.label.clone()));
    distinct
        .enumerate()
        .map(|(rank, item)| CompletionItem { sort_text: Some(format!("{rank:06}")), ..item })
        .collect()
}

/// What closes the round and square brackets that the last statement of `text` leaves open.
fn closers(text: &str) -> String {
    let mut open = Vec::new();
    for character in text.rsplit(';').next().unwrap_or_default().chars() {
        match character {
            '(' => open.push(')'),
            '[' => open.push(']'),
            ')' | ']' => drop(open.pop()),
            _ => {}
        }
    }
    open.into_iter().rev().collect()
}

fn ends_in_number(text: &str) -> bool {
    let word = text.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next();
    word.is_some_and(|word| word.starts_with(|c: char| c.is_ascii_digit()))
}

fn item(kind: Kind, label: &str) -> CompletionItem {
    let kind = match kind {
        Kind::Machine | Kind::Test | Kind::LibraryName => CompletionItemKind::Module,
        Kind::Constant => CompletionItemKind::Constant,
        Kind::Alias => CompletionItemKind::TypeParameter,
        Kind::Enum => CompletionItemKind::Enum,
        Kind::Variant => CompletionItemKind::EnumMember,
        Kind::Struct => CompletionItemKind::Struct,
        Kind::Field | Kind::StateField => CompletionItemKind::Field,
        Kind::Variable | Kind::Parameter | Kind::Local => CompletionItemKind::Variable,
        Kind::State => CompletionItemKind::Class,
        Kind::Prop | Kind::Property | Kind::RuleItem => CompletionItemKind::Property,
        Kind::Role => CompletionItemKind::Interface,
        Kind::Query | Kind::Function => CompletionItemKind::Function,
        Kind::Effect => CompletionItemKind::Event,
        Kind::Transition | Kind::Method => CompletionItemKind::Method,
        Kind::Keyword => CompletionItemKind::Keyword,
    };
    CompletionItem { label: label.to_owned(), kind: Some(kind), ..Default::default() }
}
