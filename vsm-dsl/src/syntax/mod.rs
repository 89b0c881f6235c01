//! From text to a syntax tree.

pub mod ast;
mod comments;
mod errors;
mod expressions;
mod items;
mod literals;
mod node;
mod operator;
mod patterns;
pub mod rules;
mod statements;
pub mod tests;
pub mod tree;

use pest::Parser as _;
use vsm_core::Span;
use vsm_core::model::{Token, TokenKind};

use crate::diagnostic::{Code, Diagnostic};
pub use comments::Scanned;
use node::{Builder, Origin};

/// What was made of one file.
pub struct Parsed {
    /// The items that could be read.
    pub file: ast::File,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether the tree holds all that the author meant, so that checking it can raise no false errors.
    pub is_complete: bool,
}

pub fn parse(file: u32, text: &str) -> Parsed {
    let origin = Origin { file, offsets: None };
    let failed =
        |diagnostic| Parsed { file: ast::File::default(), diagnostics: vec![diagnostic], is_complete: false };
    let Scanned { code, comments, docs } = match comments::blank_out(text, &origin) {
        Ok(blanked) => blanked,
        Err(diagnostic) => return failed(*diagnostic),
    };
    let root = match parse_rule(Rule::file, &code, origin.span(0..0)) {
        Ok(root) => root,
        Err(diagnostic) => return failed(*diagnostic),
    };
    let found = errors::find(&root, &origin);
    if found.is_too_deep {
        return Parsed { file: ast::File::default(), diagnostics: found.diagnostics, is_complete: false };
    }
    let mut builder = Builder::new(origin, &docs);
    builder.skips_broken_parts = !found.is_harmless;
    let mut file = builder.file(&root);
    file.tokens.extend(comments.into_iter().map(|range| {
        let is_doc = !tree::docs_within(&docs, range.clone()).is_empty();
        let kind = if is_doc { TokenKind::DocComment } else { TokenKind::Comment };
        Token { kind, span: builder.origin.span(range) }
    }));
    file.tokens.sort_by_key(|token| token.span);
    let is_complete = found.is_harmless && builder.diagnostics.is_empty();
    let mut diagnostics = found.diagnostics;
    if found.is_harmless {
        diagnostics.append(&mut builder.diagnostics);
    }
    Parsed { file, diagnostics, is_complete }
}

/// Calls `read` with the concrete syntax of `text`, errors and all, unless a text or comment is never closed.
pub fn with_tree<T>(text: &str, read: impl FnOnce(&tree::Tree<'_>, &Scanned) -> T) -> Option<T> {
    let origin = Origin { file: 0, offsets: None };
    let scanned = comments::blank_out(text, &origin).ok()?;
    let root = parse_rule(Rule::file, &scanned.code, origin.span(0..0)).ok()?;
    Some(read(&tree::Tree::new(&root, &scanned.docs), &scanned))
}

/// The concrete syntax of what a message has between `{` and `}`.
pub fn hole_tree(text: &str) -> Option<tree::Tree<'_>> {
    Some(tree::Tree::new(&parse_rule(Rule::hole, text, Span::default()).ok()?, &[]))
}

/// Where a text or comment begins that is never closed.
pub fn unclosed(text: &str) -> Option<usize> {
    let error = comments::blank_out(text, &Origin { file: 0, offsets: None }).err()?;
    Some(error.span.start as usize)
}

fn parse_rule(rule: Rule, text: &str, whole: Span) -> Result<node::Node<'_>, Box<Diagnostic>> {
    // INVARIANT: the grammar accepts every text, so this error is only a way not to panic.
    let root = grammar::Grammar::parse(rule, text).ok().and_then(|mut pairs| pairs.next());
    root.map(node::Node)
        .ok_or_else(|| Box::new(Diagnostic::new(Code::Syntax, whole, "this text cannot be parsed")))
}

pub use grammar::Rule;

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "syntax/vsm.pest"]
    pub struct Grammar;
}
