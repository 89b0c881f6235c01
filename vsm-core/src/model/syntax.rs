//! What the compiler saw in the text: its tokens, its items, and the item that each name refers to.
//!
//! The diff and the review page read these records, so that nothing but the compiler parses a machine.

use std::collections::BTreeSet;

use crate::source::Span;

/// Each list is in the order of the text, file by file.
#[derive(Debug, Default)]
pub struct Syntax {
    /// Punctuation that means nothing, such as a trailing comma, is left out. An empty token ends each arm of a `match`.
    pub tokens: Vec<Token>,
    /// Every declaration, but no `use`, `offer` or test. One in a file with several names is there once for each.
    pub items: Vec<Item>,
    pub references: Vec<Reference>,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: TokenKind,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A name, keyword, number or sign.
    Code,
    String,
    DocComment,
    Comment,
}

#[derive(Debug)]
pub struct Item {
    /// `state`, `fn` and so on. For `start` it is `transition`, and for an enum or struct `type`.
    pub kind: &'static str,
    pub name: String,
    /// It includes the doc comments and attributes.
    pub span: Span,
}

/// A place whose meaning depends on another item. Most are names, but `any` also refers to the states that it
/// stands for, and `start` to every variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub span: Span,
    /// A position in [`Syntax::items`].
    pub item: usize,
}

impl Syntax {
    /// The tokens that overlap `span`. One that reaches past it is cut to fit.
    pub fn tokens_in(&self, span: Span) -> impl Iterator<Item = Token> {
        let first = self.tokens.partition_point(|it| (it.span.file, it.span.end) <= (span.file, span.start));
        let overlaps = move |token: &&Token| token.span.file == span.file && token.span.start < span.end;
        self.tokens[first..].iter().take_while(overlaps).map(move |token| {
            let (start, end) = (token.span.start.max(span.start), token.span.end.min(span.end));
            Token { span: Span { start, end, ..span }, ..*token }
        })
    }

    /// The items that the text under `span` refers to, directly or through other items.
    pub fn dependencies(&self, span: Span) -> impl Iterator<Item = &Item> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![span]);
        while let Some(span) = pending.pop() {
            let first =
                self.references.partition_point(|it| (it.span.file, it.span.start) < (span.file, span.start));
            let is_inside = |it: &&Reference| it.span.file == span.file && it.span.start < span.end;
            for reference in self.references[first..].iter().take_while(is_inside) {
                if found.insert(reference.item) {
                    pending.push(self.items[reference.item].span);
                }
            }
        }
        found.into_iter().map(|position| &self.items[position])
    }
}
